//! What the sandbox holds commands to.

use bytesize::ByteSize;
use serde::Deserialize;

/// The `[confinement]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfinementConfig {
    /// Whether commands are confined. Unset, they are where the system can.
    pub mode: Option<ConfinementMode>,
    /// What builds may write, in place of the built-in list of tools' caches.
    pub caches: Option<Vec<ListedPath>>,
    /// Folders that may be written as the project is.
    pub writable: Vec<ListedPath>,
    /// Files and folders that no tool and no confined command may read.
    pub hidden: Vec<ListedPath>,
    /// Paths that are taken out of the built-in hidden ones.
    pub readable: Vec<ListedPath>,
    /// The secret variables that commands get after all, by name. `*` stands for any text.
    pub env: Vec<String>,
    /// What commands may connect to at `medium`.
    pub network: Option<NetworkMode>,
    /// The most memory that one command may use, with all that it starts.
    pub memory: Option<ByteSize>,
}

impl ConfinementConfig {
    /// Adds a trusted project's settings. Its lists add to these, and its other settings count only
    /// where these have none.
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

/// What commands may connect to at `medium`, beside their own servers. The order is from least to most.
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
pub struct ListedPath(String);

impl ListedPath {
    /// An absolute `path`, in which nothing is special.
    #[doc(hidden)]
    pub fn exactly(path: &std::path::Path) -> Self {
        Self(path.to_string_lossy().into())
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ListedPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = text.trim().trim_end_matches("/**").replace("${", "$").replace('}', "");
        match path.starts_with(['/', '$']) || path == "~" || path.starts_with("~/") {
            true if !path.contains('*') => Ok(Self(path)),
            _ => Err(format!(
                "`{text}` must be a path that starts with /, ~/ or $VARIABLE, with no wildcard"
            )),
        }
    }
}

/// Whether commands are confined below `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConfinementMode {
    /// Where the system can.
    #[default]
    On,
    /// Where it cannot, no command runs.
    Required,
    /// Never.
    Off,
}
