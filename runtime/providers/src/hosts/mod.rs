//! Where a provider's models are, and which key opens them: its preset, its config and the environment.

mod azure;
mod bedrock;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use troupe_config::ProviderConfig;
use troupe_core::model::{Api, Profile};

use crate::aws::Scope;
use crate::catalog::malformed;
use crate::env::Env;
use crate::preset::{Cloud, PRESETS, Preset};
use crate::remote::Key;
use crate::{KeyState, ProviderError, api};

/// One provider.
pub(crate) struct Host<'a> {
    pub(crate) name: &'a str,
    pub(crate) config: ProviderConfig,
    pub(crate) preset: Option<&'static Preset>,
    /// Whether the config has a table for it.
    pub(crate) is_configured: bool,
    env: &'a Env,
}

/// How one model is reached.
pub(crate) struct Address {
    pub(crate) api: Api,
    /// What a policy is asked about.
    pub(crate) base: String,
    /// The config key or variable that sets it.
    pub(crate) setting: String,
    pub(crate) url: String,
    /// Something that takes the key to GET, and costs nothing.
    pub(crate) key_check: Option<String>,
    /// What this host needs in the body, and, as nulls, what it refuses there.
    pub(crate) body: Map<String, Value>,
    /// What a signature is made for, on AWS.
    pub(crate) scope: Option<Scope>,
    /// Whether the response is an AWS event stream.
    pub(crate) is_framed: bool,
}

impl Address {
    fn new(api: Api, (setting, base): (String, String), url: String) -> Self {
        let (key_check, body, scope, is_framed) = Default::default();
        Self { api, base, setting, url, key_check, body, scope, is_framed }
    }

    /// Parses one of its URLs.
    pub(crate) fn parse(&self, url: &str) -> Result<Url, ProviderError> {
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(
            || {
                malformed(
                    &self.setting,
                    format!("is not an http:// or https:// URL: `{}`", self.base),
                )
            },
        )
    }
}

impl<'a> Host<'a> {
    pub(crate) fn new(name: &'a str, config: Option<&ProviderConfig>, env: &'a Env) -> Self {
        let (is_configured, config) = (config.is_some(), config.cloned().unwrap_or_default());
        let mut host = Self { name, config, preset: None, is_configured, env };
        // With an API and a URL it is the user's own provider, even under a cloud's name.
        let is_own = host.config.api.is_some() && host.chosen_url().is_some();
        host.preset = PRESETS.iter().find(|it| it.name == name && !(is_own && it.cloud.is_some()));
        host
    }

    pub(crate) fn cloud(&self) -> Option<Cloud> {
        self.preset?.cloud
    }

    /// Nothing if the provider is neither a preset nor fully configured.
    pub(crate) fn address(
        &self,
        model: &str,
        profile: &Profile,
    ) -> Option<Result<Address, ProviderError>> {
        match self.cloud() {
            Some(Cloud::Bedrock) => Some(bedrock::address(self, model, profile)),
            Some(Cloud::Azure) => Some(azure::address(self, model, profile)),
            None => self.plain_address().map(Ok),
        }
    }

    fn plain_address(&self) -> Option<Address> {
        let api = self.config.api.or(self.preset.and_then(|preset| preset.api))?;
        let usual = || Some((self.url_variable(), self.preset?.base_url.clone()?));
        let (setting, base) = self.chosen_url().or_else(usual)?;
        let url = api::dialect(api).url(&base);
        let key_check = match self.preset.and_then(|preset| preset.key_check.as_ref()) {
            Some(path) => format!("{base}/{path}"),
            None if api == Api::Messages => format!("{}/v1/models", base.trim_end_matches("/v1")),
            None => format!("{base}/models"),
        };
        Some(Address { key_check: Some(key_check), ..Address::new(api, (setting, base), url) })
    }

    /// The base URL that the user has given, and the setting that gives it.
    pub(crate) fn chosen_url(&self) -> Option<(String, String)> {
        let ollama = || {
            let host = self.env.var("OLLAMA_HOST").filter(|_| self.name == "ollama")?;
            Some(("OLLAMA_HOST".into(), ollama_url(host)))
        };
        let configured = self.setting("base_url", &self.config.base_url);
        configured.or_else(|| self.env.first(&[&self.url_variable()])).or_else(ollama).map(tidy)
    }

    fn url_variable(&self) -> String {
        format!("{}_BASE_URL", self.name.to_uppercase())
    }

    /// A key of its table by its full name, with its value.
    fn setting(&self, key: &str, value: &Option<String>) -> Option<(String, String)> {
        Some((format!("providers.{}.{key}", self.name), value.clone()?))
    }

    /// Whether a model with this profile has the key that it needs.
    pub(crate) fn key_state(&self, profile: &Profile) -> KeyState {
        let is_hosted = self.preset.is_some_and(|it| !it.models.is_empty() || it.cloud.is_some());
        let usual = self.preset.map(|preset| &preset.api_key_env);
        match (self.key(profile), self.config.api_key_env.as_ref().or(usual)) {
            (Some(key), _) => KeyState::Present(key.variable),
            (None, Some(own)) if self.config.api_key_env.is_some() => {
                KeyState::Missing(own.clone())
            }
            (None, _) if self.cloud() == Some(Cloud::Bedrock) => KeyState::AwsCredentials,
            (None, Some(usual)) if is_hosted => KeyState::Missing(usual.clone()),
            (None, _) => KeyState::NotNeeded,
        }
    }

    pub(crate) fn key(&self, profile: &Profile) -> Option<Key> {
        let (variable, value) = match (&self.config.api_key_env, self.cloud()) {
            (Some(own), _) => self.env.first(&[own]),
            (None, Some(Cloud::Azure)) => azure::key(self, profile),
            (None, Some(Cloud::Bedrock)) if self.config.aws_profile.is_some() => None,
            (None, _) => self.env.first(&Vec::from_iter(self.preset?.key_variables())),
        }?;
        Some(Key { variable, value })
    }

    /// The variable in which the user may give more headers.
    pub(crate) fn headers_variable(&self) -> Option<&'static str> {
        self.preset?.headers_env.as_deref()
    }

    /// All headers for `address`. The environment's win over ours, and the config's over both.
    pub(crate) fn headers(
        &self,
        address: &Address,
        key: Option<&Key>,
    ) -> Result<HeaderMap, ProviderError> {
        let mut headers = HeaderMap::new();
        for (header, value) in self.required_headers(address, key) {
            let variable = key.map_or("", |key| &key.variable);
            add_header(&mut headers, header, &value)
                .ok_or_else(|| malformed(variable, "holds characters that no key has"))?;
        }
        if let Some(variable) = self.headers_variable() {
            for (index, line) in self.env.headers(variable).into_iter().enumerate() {
                // The line may hold a secret, so the message only says which it is.
                let problem =
                    || format!("needs a `Name: value` on each line; see header {}", index + 1);
                line.and_then(|(header, value)| add_header(&mut headers, header, value))
                    .ok_or_else(|| malformed(variable, problem()))?;
            }
        }
        for (header, value) in &self.config.headers {
            let setting = || format!("providers.{}.headers.{header}", self.name);
            add_header(&mut headers, header, value)
                .ok_or_else(|| malformed(&setting(), "is not a valid header"))?;
        }
        Ok(headers)
    }

    /// The headers that `address` needs, with `key` among them.
    fn required_headers(
        &self,
        address: &Address,
        key: Option<&Key>,
    ) -> Vec<(&'static str, String)> {
        let dialect = api::dialect(address.api);
        let token_variable = self.preset.and_then(|preset| preset.token_env.as_ref());
        let credential = match self.cloud() {
            None if key.is_some_and(|key| Some(&key.variable) == token_variable) => key.map(bearer),
            None => return dialect.headers(key.map(|key| key.value.as_str())),
            Some(Cloud::Azure) => key.map(|key| azure::credential(address.api, key)),
            Some(Cloud::Bedrock) => key.map(bearer),
        };
        let others = if address.is_framed { Vec::new() } else { dialect.headers(None) };
        credential.into_iter().chain(others).collect()
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).ok()?, value);
    Some(())
}

fn bearer(key: &Key) -> (&'static str, String) {
    ("authorization", format!("Bearer {}", key.value.trim_start_matches("Bearer ")))
}

fn tidy((setting, url): (String, String)) -> (String, String) {
    (setting, url.trim().trim_end_matches('/').into())
}

/// `text` as one segment of a path, or a value in a query.
fn escaped(text: &str) -> String {
    String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes())).replace('+', "%20")
}

/// A value that becomes part of a host's name.
fn label((setting, value): (String, String), example: &str) -> Result<String, ProviderError> {
    match !value.is_empty() && value.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-') {
        true => Ok(value),
        false => Err(malformed(&setting, format!("is `{value}`, not a name such as {example}"))),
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

#[cfg(test)]
mod tests;
