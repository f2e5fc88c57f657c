//! Reading the layers of config, and saying exactly what is wrong with one.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::Config;
use crate::{disk, text};

/// Why the config cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file is there but cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// A line of the file is wrong.
    #[error("{}, {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The line.
        source: LineError,
    },
    /// One of Claude Code's settings files is wrong, so its deny rules are not known.
    #[error(
        "cannot use {}: {problem}. Correct it, since its deny rules would not hold otherwise",
        path.display()
    )]
    ClaudeSettings {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A `KEY=VALUE` setting is wrong.
    #[error("--set {key}: {problem}")]
    Setting {
        /// Its key.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
}

/// The tables whose lists every layer adds to, so that none can take away another's rules.
const ADDITIVE: [&str; 2] = ["permissions", "hooks"];

/// One file of config, found to be right.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    table: Table,
    /// What it says by itself.
    pub config: Config,
}

impl Layer {
    /// `bytes` are those of the file at `path`.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, ConfigError> {
        let source = text::decode(bytes);
        let parsed =
            parse_toml(&source).and_then(|table| Ok(Self { table, config: parse_toml(&source)? }));
        parsed.map_err(|source| ConfigError::File { path: path.into(), source })
    }
}

impl Config {
    /// Reads `config.toml` in `home`, if it is there, then applies `KEY=VALUE` settings in order.
    pub fn load(home: &Path, settings: &[String]) -> Result<Self, ConfigError> {
        Self::load_with(home, None, settings)
    }

    /// The same, with a project's layer in between. Its rules, confinement and hooks are left out,
    /// since they hold for the sessions in that project and not for a whole runtime.
    #[doc(hidden)]
    pub fn load_with(
        home: &Path,
        project: Option<&Layer>,
        settings: &[String],
    ) -> Result<Self, ConfigError> {
        let path = home.join("config.toml");
        let Layer { mut table, mut config } = match disk::read(&path) {
            Ok(bytes) => Layer::parse(&path, &bytes)?,
            Err(error) if error.kind() == ErrorKind::NotFound => Layer::default(),
            Err(source) => return Err(ConfigError::Unreadable { path, source }),
        };
        let users_hooks = config.hooks.clone();
        if let Some(mut layer) = project.map(|it| it.table.clone()) {
            layer.retain(|key, _| key != "confinement" && !ADDITIVE.contains(&key));
            merge(&mut table, layer, false);
            config = table.clone().try_into().map_err(|error| {
                let (key, problem) = ("with the project's config".into(), explain(&error));
                ConfigError::File { path, source: LineError { line: 1, key, problem } }
            })?;
        }
        for setting in settings {
            (table, config) = apply_setting(&table, setting)?;
        }
        config.hooks.mark_users(&users_hooks);
        Ok(config)
    }
}

/// A wrong line in a TOML file.
#[derive(Debug, thiserror::Error)]
#[error("line {line} (`{key}`): {problem}")]
pub struct LineError {
    line: usize,
    key: String,
    problem: String,
}

impl LineError {
    /// Its line, and all else that it says.
    pub fn into_parts(self) -> (usize, String) {
        (self.line, format!("`{}`: {}", self.key, self.problem))
    }
}

/// Parses TOML that a person wrote.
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

fn merge(base: &mut Table, layer: Table, adds: bool) {
    for (key, value) in layer {
        let adds = adds || ADDITIVE.contains(&&*key);
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(layer)) => merge(inner, layer, adds),
            (Some(Value::Array(list)), Value::Array(more)) if adds => list.extend(more),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
