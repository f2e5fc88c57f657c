//! From a model's name to a way of reaching it: presets, config and the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use troupe_core::config::{Api, Config, ProviderConfig};
use troupe_core::{ModelName, Secrets, text};

use crate::custom::{self, Custom, Provider, Respond};
use crate::http::Http;
use crate::remote::{Key, Remote};
use crate::scripted::Scripted;
use crate::{Model, api};

const SCRIPTED: &str = "scripted";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Preset {
    name: String,
    api: Api,
    base_url: String,
    api_key_env: String,
    #[serde(default)]
    late_tools: bool,
    /// Hosted providers have some, and need a key. The first is the default.
    #[serde(default)]
    models: Vec<String>,
}

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let tables = toml::from_str::<BTreeMap<String, Vec<Preset>>>(include_str!("presets.toml"));
    tables.expect("the tests parse the presets").into_values().flatten().collect()
});

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// No model was named, and there is no key to choose one by.
    #[error(
        "no API key found; set one of {variables}, or name a local model with \
         -m ollama/MODEL. `troupe demo` needs no key"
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
    config: Arc<Config>,
    env: BTreeMap<String, String>,
    http: Arc<Http>,
    custom: BTreeMap<String, Arc<Respond>>,
}

impl Catalog {
    /// Takes keys and base URLs from `env`.
    pub fn new(config: Arc<Config>, env: BTreeMap<String, String>) -> Self {
        Self { config, env, http: Arc::default(), custom: BTreeMap::new() }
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
                let variables: Vec<_> = hosted.map(|preset| self.key_variable(preset)).collect();
                ProviderError::NoModel { variables: variables.join(", ") }
            },
        )
    }

    /// The listed models of the hosted presets whose key is present, each preset's default first.
    pub fn usable_models(&self) -> Vec<ModelName> {
        let keyed = PRESETS.iter().filter(|preset| self.var(self.key_variable(preset)).is_some());
        let names =
            keyed.flat_map(|it| it.models.iter().map(|model| format!("{}/{model}", it.name)));
        names.filter_map(|name| name.parse().ok()).collect()
    }

    /// Whether the environment variable `name` holds some provider's key.
    pub fn is_secret(&self, name: &str) -> bool {
        let mut configured = self.config.providers.values();
        PRESETS.iter().any(|preset| preset.api_key_env == name)
            || configured.any(|provider| provider.api_key_env.as_deref() == Some(name))
    }

    /// The keys, and the configured headers that are as good as one.
    pub fn secrets(&self) -> Secrets {
        let keys = self.env.iter().filter(|(name, _)| self.is_secret(name));
        let is_credential = |name: &str| {
            ["auth", "key", "token", "secret"].iter().any(|it| name.to_lowercase().contains(it))
        };
        let headers = self
            .config
            .providers
            .values()
            .flat_map(|it| &it.headers)
            .filter(|(name, _)| is_credential(name));
        // The token alone is a secret too, without its scheme.
        Secrets::new(keys.chain(headers).filter_map(|(_, value)| value.split_whitespace().last()))
    }

    /// The base URL of `provider`, if it is reached at one.
    pub fn endpoint(&self, provider: &str) -> Option<String> {
        let preset = PRESETS.iter().find(|preset| preset.name == provider);
        let config = self.config.providers.get(provider).cloned().unwrap_or_default();
        let (_, base) = self
            .base_url(provider, &config, preset)
            .filter(|_| !self.custom.contains_key(provider))?;
        // Written out in full, `https://a.example@b.example` no longer looks like the first.
        let Ok(mut url) = Url::parse(base.trim()) else { return Some(base) };
        let _ = (url.set_username(""), url.set_password(None));
        Some(url.as_str().trim_end_matches('/').into())
    }

    /// Makes HTTP clients that share the providers' root certificates, and none of their keys.
    pub fn web(&self) -> impl Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync + use<> {
        let http = self.http.clone();
        move || http.builder()
    }

    /// `name`, made to mean the same from any folder.
    pub fn anchored(name: ModelName) -> ModelName {
        let path = (name.provider() == SCRIPTED).then(|| std::path::absolute(name.model()).ok());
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
        let preset = PRESETS.iter().find(|preset| preset.name == provider);
        let config = self.config.providers.get(provider).cloned().unwrap_or_default();
        let api = config.api.or(preset.map(|preset| preset.api));
        let Some((api, (url_setting, base))) = api.zip(self.base_url(provider, &config, preset))
        else {
            return Err(self.unknown(provider));
        };
        let dialect = api::dialect(api);
        let url = Url::parse(&dialect.url(base.trim().trim_end_matches('/'))).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            malformed(&url_setting, format!("is not an http:// or https:// URL: `{base}`"))
        })?;
        let key = self.key(provider, &config, preset)?;

        let mut headers = HeaderMap::new();
        for (header, value) in dialect.headers(key.as_ref().map(|key| key.value.as_str())) {
            let variable = key.as_ref().map_or("", |key| &key.variable);
            add_header(&mut headers, header, &value)
                .ok_or_else(|| malformed(variable, "holds characters that no key has"))?;
        }
        for (header, value) in &config.headers {
            add_header(&mut headers, header, value).ok_or_else(|| {
                malformed(
                    &format!("providers.{provider}.headers.{header}"),
                    "is not a valid header",
                )
            })?;
        }

        let mut profile = self.config.profile(name);
        profile.body.extend(config.body);
        let (name, http, raw_tools) = (name.clone(), self.http.clone(), config.raw_tools);
        let raw_tools = raw_tools.unwrap_or(true);
        let late_tools = config.late_tools.unwrap_or(preset.is_some_and(|it| it.late_tools));
        Ok(Arc::new(Remote {
            name,
            api,
            url,
            url_setting,
            key,
            headers,
            profile,
            raw_tools,
            late_tools,
            http,
        }))
    }

    /// The setting that gives the base URL, or would, and the URL.
    fn base_url(
        &self,
        provider: &str,
        config: &ProviderConfig,
        preset: Option<&Preset>,
    ) -> Option<(String, String)> {
        if let Some(url) = &config.base_url {
            return Some((format!("providers.{provider}.base_url"), url.clone()));
        }
        let variable = format!("{}_BASE_URL", provider.to_uppercase());
        match (self.var(&variable), self.var("OLLAMA_HOST").filter(|_| provider == "ollama")) {
            (None, Some(host)) => Some(("OLLAMA_HOST".into(), ollama_url(host))),
            (url, _) => Some((variable, url.unwrap_or(&preset?.base_url).into())),
        }
    }

    fn key(
        &self,
        provider: &str,
        config: &ProviderConfig,
        preset: Option<&Preset>,
    ) -> Result<Option<Key>, ProviderError> {
        let variable = config.api_key_env.as_ref().or(preset.map(|preset| &preset.api_key_env));
        let Some(variable) = variable.cloned() else { return Ok(None) };
        let needed = config.api_key_env.is_some() || preset.is_some_and(|it| !it.models.is_empty());
        match self.var(&variable) {
            Some(value) => Ok(Some(Key { value: value.into(), variable })),
            None if needed => Err(ProviderError::NoKey { provider: provider.into(), variable }),
            None => Ok(None),
        }
    }

    fn key_variable<'a>(&'a self, preset: &'a Preset) -> &'a str {
        let configured = self.config.providers.get(&preset.name);
        configured.and_then(|config| config.api_key_env.as_deref()).unwrap_or(&preset.api_key_env)
    }

    fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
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

/// Ollama's own variable may leave out the scheme, and then the port.
fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/');
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match (host.contains("://"), has_port) {
        (true, _) => format!("{host}/v1"),
        (false, true) => format!("http://{host}/v1"),
        (false, false) => format!("http://{host}:11434/v1"),
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).ok()?, value);
    Some(())
}

fn malformed(setting: &str, problem: impl Into<String>) -> ProviderError {
    ProviderError::Malformed { setting: setting.into(), problem: problem.into() }
}
