//! The settings of the sandbox that confines commands.

use bytesize::ByteSize;
use serde::Deserialize;

/// The `[confinement]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfinementConfig {
    /// Whether commands are confined. By default they are, where the system supports it.
    pub mode: Option<ConfinementMode>,
    /// What builds may write, in place of the built-in list of tools' caches.
    pub caches: Option<Vec<ConfigPath>>,
    /// Folders that may be written like the project.
    pub writable: Vec<ConfigPath>,
    /// Files and folders that no tool and no confined command may read.
    pub hidden: Vec<ConfigPath>,
    /// Paths that are exempt from the built-in list of hidden paths.
    pub readable: Vec<ConfigPath>,
    /// The names of the secret variables that commands still get. `*` stands for any text.
    pub env: Vec<String>,
    /// What commands may connect to at `medium`.
    pub network: Option<NetworkMode>,
    /// The most memory that one command may use, with all that it starts.
    pub memory: Option<ByteSize>,
}

impl ConfinementConfig {
    /// Adds a trusted project's settings. Its lists extend these lists, and its other settings
    /// apply only where none is set here.
    #[doc(hidden)]
    pub fn add_project(&mut self, project: &Self) {
        let Self { mode, caches, writable, hidden, readable, env, network, memory } =
            project.clone();
        self.mode = self.mode.or(mode);
        self.caches = self.caches.take().or(caches);
        self.network = self.network.or(network);
        self.memory = self.memory.or(memory);
        self.writable.extend(writable);
        self.hidden.extend(hidden);
        self.readable.extend(readable);
        self.env.extend(env);
    }
}

/// What commands may connect to at `medium`, besides their own servers, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NetworkMode {
    /// What a `Network` rule allows.
    Listed,
    /// Also public hosts and the user's mirrors, for package managers and build tools.
    #[default]
    Packages,
    /// Anything that no rule denies.
    Open,
}

/// A path that means the same in any project: it starts with `/`, `~` or a variable.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ConfigPath(String);

impl ConfigPath {
    /// Wraps an absolute `path` without checking or normalizing it.
    #[doc(hidden)]
    pub fn literal(path: &std::path::Path) -> Self {
        Self(path.to_string_lossy().into())
    }

    /// Returns the path's text, with `~` and variables not expanded.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ConfigPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = text.trim().trim_end_matches("/**").replace("${", "$").replace('}', "");
        let is_absolute = path.starts_with(['/', '$']) || path == "~" || path.starts_with("~/");
        if !is_absolute || path.contains('*') {
            return Err(format!(
                "`{text}` must be a path that starts with /, ~/ or $VARIABLE, with no wildcard"
            ));
        }
        Ok(Self(path))
    }
}

/// Whether commands are confined below `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConfinementMode {
    /// Commands are confined where the system supports it.
    #[default]
    On,
    /// Commands are confined, and do not run where the system cannot confine them.
    Required,
    /// Commands are never confined.
    Off,
}
