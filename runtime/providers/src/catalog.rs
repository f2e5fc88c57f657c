//! From a model's name to a way of reaching it: presets, config and the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use reqwest::Url;
use troupe_config::Config;
use troupe_core::model::Profile;
use troupe_core::{ModelName, Secrets, text};

use crate::aws::{Chain, Signer};
use crate::custom::{
    Custom, Provider, Respond, {self},
};
use crate::env::Env;
use crate::hosts::Host;
use crate::http::Http;
use crate::preset::PRESETS;
use crate::remote::Remote;
use crate::scripted::Scripted;
use crate::{KeyState, Model};

const SCRIPTED: &str = "scripted";
/// A header with one of these in its name is as good as a key.
const CREDENTIAL_WORDS: [&str; 7] =
    ["auth", "key", "token", "secret", "password", "cookie", "credential"];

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
        /// The variables that were looked at.
        variables: String,
    },
    /// The provider's key is not in the environment.
    #[error("no API key for {provider}; set {variable}")]
    NoKey {
        /// The provider.
        provider: String,
        /// Where its key belongs.
        variable: String,
    },
    /// The provider is neither a preset nor fully configured.
    #[error(
        "unknown provider `{provider}`; {hint}, or set providers.{provider}.api and \
         providers.{provider}.base_url"
    )]
    Unknown {
        /// The provider.
        provider: String,
        /// What may have been meant.
        hint: String,
    },
    /// A cloud has not been told where the user's models are.
    #[error("{provider} needs a {what}; set {settings}")]
    Unset {
        /// The provider.
        provider: String,
        /// What it needs.
        what: &'static str,
        /// Where that may be given.
        settings: &'static str,
    },
    /// A URL, header or key is malformed.
    #[error("{setting} {problem}")]
    Malformed {
        /// The config key or environment variable.
        setting: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A scripted model's file is missing or wrong.
    #[error("cannot use the scripted model {}: {problem}", path.display())]
    Script {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}

/// The providers that one runtime can reach. They share one pool of connections.
pub struct Catalog {
    pub(crate) config: Arc<Config>,
    pub(crate) env: Env,
    pub(crate) http: Arc<Http>,
    pub(crate) custom: BTreeMap<String, Arc<Respond>>,
    secrets: OnceLock<Secrets>,
    aws: OnceLock<Arc<Chain>>,
}

impl Catalog {
    /// Takes keys, base URLs, proxies and roots from `env`.
    pub fn new(config: Arc<Config>, env: BTreeMap<String, String>) -> Self {
        let (env, (custom, secrets, aws)) = (Env(env), Default::default());
        Self { config, http: Http::new(&env).into(), env, custom, secrets, aws }
    }

    /// Has `provider` answer for every model called `name/…`.
    pub fn add(&mut self, name: String, provider: impl Provider) {
        self.custom.insert(name, custom::erase(provider));
    }

    /// The configured model, or that of the first provider whose key is present.
    pub fn default_model(&self) -> Result<ModelName, ProviderError> {
        self.config.model.clone().or_else(|| self.usable_models().into_iter().next()).ok_or_else(
            || {
                let hosted = PRESETS.iter().filter(|preset| !preset.models.is_empty());
                let variables = hosted.map(|preset| {
                    self.host(&preset.name).config.api_key_env.unwrap_or(preset.api_key_env.clone())
                });
                ProviderError::NoModel { variables: Vec::from_iter(variables).join(", ") }
            },
        )
    }

    /// Whether the environment variable `name` holds some provider's key, or its headers.
    pub fn is_secret(&self, name: &str) -> bool {
        self.holds_key(name) || header_variables().any(|variable| variable == name)
    }

    fn holds_key(&self, name: &str) -> bool {
        let mut configured = self.config.providers.values();
        PRESETS.iter().any(|preset| preset.key_variables().any(|it| it == name))
            || configured.any(|provider| provider.api_key_env.as_deref() == Some(name))
    }

    /// The keys, and the user's headers that are as good as one. AWS credentials join them once
    /// a model that signs with them is chosen.
    pub fn secrets(&self) -> Secrets {
        self.secrets.get_or_init(|| self.given_secrets()).clone()
    }

    fn given_secrets(&self) -> Secrets {
        let mut values = Vec::new();
        for (name, value) in &self.env.0 {
            if self.holds_key(name) {
                values.push(value.as_str());
            }
        }
        let configured = self.config.providers.values().flat_map(|provider| &provider.headers);
        let configured = configured.map(|(name, value)| (name.as_str(), value.as_str()));
        let from_env = header_variables().flat_map(|variable| self.env.headers(variable)).flatten();
        for (name, value) in configured.chain(from_env) {
            let name = name.to_lowercase();
            if CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) {
                values.push(value);
            }
        }
        // The token alone is a secret too, without its scheme.
        Secrets::new(values.into_iter().filter_map(|value| value.split_whitespace().last()))
    }

    /// The base URL of `provider`, if it is reached at one. A cloud may have others.
    pub fn endpoint(&self, provider: &str) -> Option<String> {
        let model = self.host(provider).preset.and_then(|preset| preset.models.first());
        self.model_endpoint(&format!("{provider}/{}", model.map_or("*", |it| it)).parse().ok()?)
    }

    /// The base URL of the model called `name`, if it is reached at one.
    pub fn model_endpoint(&self, name: &ModelName) -> Option<String> {
        let host = self.is_remote(name.provider()).then(|| self.host(name.provider()))?;
        let base = host.address(name.model(), &self.config.profile(name))?.ok()?.base;
        // Written out in full, `https://a.example@b.example` no longer looks like the first.
        let Ok(mut url) = Url::parse(base.trim()) else { return Some(base) };
        let _ = (url.set_username(""), url.set_password(None));
        Some(url.as_str().trim_end_matches('/').into())
    }

    /// Makes HTTP clients that share the providers' proxies and roots, and none of their keys.
    pub fn web(&self) -> impl Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync + use<> {
        let http = self.http.clone();
        move || http.proxies.all().map_err(|bad| bad.to_string()).and_then(|_| http.builder())
    }

    /// `name`, made to mean the same from any folder as from `folder`.
    pub fn anchored(name: ModelName, folder: &std::path::Path) -> ModelName {
        let file = || std::path::absolute(folder.join(name.model())).ok();
        let path = (name.provider() == SCRIPTED).then(file);
        path.flatten()
            .and_then(|path| format!("{SCRIPTED}/{}", path.display()).parse().ok())
            .unwrap_or(name)
    }

    /// The model called `name`. Nothing is sent yet.
    pub fn model(&self, name: &ModelName) -> Result<Arc<dyn Model>, ProviderError> {
        let provider = name.provider();
        if let Some(respond) = self.custom.get(provider).cloned() {
            return Ok(Arc::new(Custom { respond, prices: self.config.profile(name).prices }));
        } else if provider == SCRIPTED {
            return Ok(Arc::new(Scripted::load(name.model().as_ref())?));
        }
        Ok(Arc::new(self.remote(name)?))
    }

    pub(crate) fn host<'a>(&'a self, provider: &'a str) -> Host<'a> {
        Host::new(provider, self.config.providers.get(provider), &self.env)
    }

    pub(crate) fn is_remote(&self, provider: &str) -> bool {
        provider != SCRIPTED && !self.custom.contains_key(provider)
    }

    pub(crate) fn remote(&self, name: &ModelName) -> Result<Remote, ProviderError> {
        let (provider, mut profile) = (name.provider(), self.config.profile(name));
        let host = self.host(provider);
        let address =
            host.address(name.model(), &profile).ok_or_else(|| self.unknown(provider))??;
        let url = address.parse(&address.url)?;
        let key_check = address.key_check.as_ref().map(|url| address.parse(url)).transpose()?;
        if let KeyState::Missing(variable) = host.key_state(&profile) {
            return Err(ProviderError::NoKey { provider: provider.into(), variable });
        }
        let key = host.key(&profile);
        let headers = host.headers(&address, key.as_ref())?;
        let headers_variable = host.headers_variable();

        let signer = address.scope.filter(|_| key.is_none()).map(|scope| {
            let (region, profile) = (scope.region.clone(), host.config.aws_profile.as_deref());
            let start =
                || Chain::start(&self.env, profile, region, self.http.clone(), self.secrets());
            Signer { scope, chain: self.aws.get_or_init(start).clone() }
        });
        profile.body.extend(address.body.into_iter().chain(host.config.body));
        let body_betas = match address.is_framed {
            true => take_betas(provider, &mut profile)?,
            false => Vec::new(),
        };
        Ok(Remote {
            name: name.clone(),
            api: address.api,
            url,
            url_setting: address.setting,
            key_check,
            key,
            signer,
            headers,
            headers_variable,
            is_framed: address.is_framed,
            body_betas,
            refuses_optional: false.into(),
            profile,
            raw_tools: host.config.raw_tools.unwrap_or(true),
            late_tools: host
                .config
                .late_tools
                .unwrap_or(host.preset.is_some_and(|it| it.late_tools)),
            http: self.http.clone(),
            secrets: self.secrets(),
        })
    }

    fn unknown(&self, provider: &str) -> ProviderError {
        let presets = PRESETS.iter().map(|preset| preset.name.as_str()).chain([SCRIPTED]);
        let names = presets
            .chain(self.config.providers.keys().chain(self.custom.keys()).map(String::as_str));
        let names: Vec<_> = names.filter(|name| *name != provider).collect();
        let hint = match text::nearest(provider, names.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`? Use that"),
            None => format!("use one of {}", names.join(", ")),
        };
        ProviderError::Unknown { provider: provider.into(), hint }
    }
}

fn header_variables() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().filter_map(|preset| preset.headers_env.as_deref())
}

/// Takes the user's betas out of the body, so that they can be sent in one list with ours.
fn take_betas(provider: &str, profile: &mut Profile) -> Result<Vec<String>, ProviderError> {
    let listed = profile.body.shift_remove("anthropic_beta").unwrap_or_default();
    let betas: Option<Vec<String>> = serde_json::from_value(listed).map_err(|_| {
        malformed(&format!("providers.{provider}.body.anthropic_beta"), "is not a list of names")
    })?;
    Ok(betas.unwrap_or_default())
}

pub(crate) fn malformed(setting: &str, problem: impl Into<String>) -> ProviderError {
    ProviderError::Malformed { setting: setting.into(), problem: problem.into() }
}
