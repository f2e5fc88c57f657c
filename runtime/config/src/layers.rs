//! Parses and merges the layers of config, with errors that name the exact line or setting.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::{Table, Value};
use troupe_core::text;
use troupe_journal::disk;

use super::Config;

/// Why the config cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file exists but cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The I/O error.
        source: io::Error,
    },
    /// A line of the file is invalid.
    #[error("{}, {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The line and its problem.
        source: LineError,
    },
    /// One of Claude Code's settings files is invalid, so its deny rules are not known.
    #[error(
        "cannot use {}: {problem}. Correct it, since its deny rules would not hold otherwise",
        path.display()
    )]
    ClaudeSettings {
        /// The file.
        path: PathBuf,
        /// What is wrong with the file.
        problem: String,
    },
    /// A project's config has a key command. That runs outside the sandbox at every renewal, and an
    /// agent could change the project's scripts that it runs.
    #[error(
        "a project's .troupe/config.toml cannot set providers.{provider}.api_key_command; move it \
         to {}, or give it with --set",
        user_config.display()
    )]
    ProjectKeyCommand {
        /// The provider that the command is for.
        provider: String,
        /// The user's own config file.
        user_config: PathBuf,
    },
    /// A `KEY=VALUE` setting is invalid.
    #[error("--set {key}: {problem}")]
    Setting {
        /// The setting's key.
        key: String,
        /// What is wrong with the setting.
        problem: String,
    },
}

/// The tables whose lists every layer adds to, so that none can take away another's rules.
const ADDITIVE_TABLES: [&str; 2] = ["permissions", "hooks"];

/// One valid config file.
#[derive(Clone, Debug, Default)]
pub struct ConfigLayer {
    table: Table,
    /// The settings of this file alone.
    pub config: Config,
}

impl ConfigLayer {
    /// Parses the `bytes` of the file at `path`.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, ConfigError> {
        let source = text::decode(bytes);
        let in_file = |source| ConfigError::File { path: path.into(), source };
        Ok(Self {
            table: parse_toml(&source).map_err(in_file)?,
            config: parse_toml(&source).map_err(in_file)?,
        })
    }
}

/// Merges the user's file, the project's layer and the settings, in that order.
pub(super) fn load(
    home: &Path,
    project: Option<&ConfigLayer>,
    settings: &[String],
) -> Result<Config, ConfigError> {
    let path = home.join("config.toml");
    let ConfigLayer { mut table, mut config } = match disk::read(&path) {
        Ok(bytes) => ConfigLayer::parse(&path, &bytes)?,
        Err(error) if error.kind() == ErrorKind::NotFound => ConfigLayer::default(),
        Err(source) => return Err(ConfigError::Unreadable { path, source }),
    };
    let users_hooks = config.hooks.clone();

    if let Some(project) = project {
        let mut providers = project.config.providers.iter();
        if let Some((name, _)) = providers.find(|(_, provider)| provider.api_key_command.is_some())
        {
            return Err(ConfigError::ProjectKeyCommand {
                provider: name.clone(),
                user_config: path,
            });
        }

        let mut project_table = project.table.clone();
        project_table.retain(|key, _| key != "confinement" && !ADDITIVE_TABLES.contains(&key));
        merge(&mut table, project_table, false);
        config = table.clone().try_into().map_err(|error| {
            let key = "with the project's config".into();
            ConfigError::File { path, source: LineError { line: 1, key, problem: explain(&error) } }
        })?;
    }
    for setting in settings {
        (table, config) = apply_setting(&table, setting)?;
    }

    config.hooks.mark_users_hooks(&users_hooks);
    Ok(config)
}

/// An invalid line in a TOML file.
#[derive(Debug, thiserror::Error)]
#[error("line {line} (`{key}`): {problem}")]
pub struct LineError {
    line: usize,
    key: String,
    problem: String,
}

impl LineError {
    /// Returns the line number and the rest of the message.
    pub fn into_parts(self) -> (usize, String) {
        (self.line, format!("`{}`: {}", self.key, self.problem))
    }
}

/// Parses TOML, with an error that a person can act on.
pub fn parse_toml<T: DeserializeOwned>(source: &str) -> Result<T, LineError> {
    toml::from_str(source).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let index = source.bytes().take(start).filter(|&byte| byte == b'\n').count();
        // The value stays out of the message, since a header may hold a secret.
        let key = source.lines().nth(index).and_then(|line| line.split('=').next());
        let key = text::first_line(key.unwrap_or_default(), 60);
        LineError { line: index + 1, key, problem: explain(&error) }
    })
}

fn apply_setting(table: &Table, setting: &str) -> Result<(Table, Config), ConfigError> {
    let Some((key, value)) = setting.split_once('=') else {
        let problem = "write it as KEY=VALUE".into();
        return Err(ConfigError::Setting { key: setting.into(), problem });
    };
    let attempt = |value: &Value| -> Result<_, toml::de::Error> {
        let mut table = table.clone();
        merge(&mut table, format!("{key} = {value}").parse()?, false);
        Ok((table.clone(), table.try_into()?))
    };
    // A value may look like TOML and still be meant as text, as in a header's `123`.
    let as_text = || attempt(&value.trim().into());
    let result = match value.trim().parse() {
        Ok(typed) => attempt(&typed).or_else(|error| as_text().map_err(|_| error)),
        Err(_) => as_text(),
    };
    result.map_err(|error| ConfigError::Setting { key: key.into(), problem: explain(&error) })
}

fn explain(error: &toml::de::Error) -> String {
    text::with_suggestion(error.message())
}

/// Merges `layer` into `base`. Lists replace earlier lists, except inside the additive tables.
fn merge(base: &mut Table, layer: Table, is_additive: bool) {
    for (key, value) in layer {
        let is_additive = is_additive || ADDITIVE_TABLES.contains(&key.as_str());
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(layer)) => merge(inner, layer, is_additive),
            (Some(Value::Array(list)), Value::Array(more)) if is_additive => list.extend(more),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}
