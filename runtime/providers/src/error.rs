//! Errors in the choice or the configuration of a model.

use std::path::PathBuf;

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// No model was named, and there is no key to choose one by.
    #[error(
        "no API key found; set one of {variables}, or name a local model, such as ollama/MODEL, \
         with -m or the setting `model`. `troupe demo` needs no key"
    )]
    NoModel {
        /// The environment variables that were checked.
        variables: String,
    },
    /// The provider's key is not in the environment.
    #[error("no API key for {provider}; set {variable}")]
    NoKey {
        /// The provider.
        provider: String,
        /// The environment variable that should hold the key.
        variable: String,
    },
    /// The provider is neither a preset nor fully configured.
    #[error(
        "unknown provider `{provider}`; {hint}, or set providers.{provider}.api and \
         providers.{provider}.base_url"
    )]
    UnknownProvider {
        /// The provider.
        provider: String,
        /// A suggestion of valid provider names.
        hint: String,
    },
    /// A cloud provider lacks a setting, such as its region.
    #[error("{provider} needs a {what}; set {settings}")]
    MissingSetting {
        /// The provider.
        provider: String,
        /// The missing value.
        what: &'static str,
        /// The settings that can supply the value.
        settings: &'static str,
    },
    /// A URL, header or key is malformed.
    #[error("{setting} {problem}")]
    Malformed {
        /// The config key or environment variable.
        setting: String,
        /// What is wrong with the value.
        problem: String,
    },
    /// A scripted model's file is missing or wrong.
    #[error("cannot use the scripted model {}: {problem}", path.display())]
    InvalidScript {
        /// The file.
        path: PathBuf,
        /// What is wrong with the file.
        problem: String,
    },
}

pub(crate) fn malformed(setting: &str, problem: impl Into<String>) -> ProviderError {
    ProviderError::Malformed { setting: setting.into(), problem: problem.into() }
}
