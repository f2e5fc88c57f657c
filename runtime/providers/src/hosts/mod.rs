//! Finds a provider's URLs, key and headers from its preset, its config and the environment.

mod authenticator;
mod azure;
mod bedrock;
pub(crate) mod preset;
mod vertex;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use troupe_config::ProviderConfig;
use troupe_core::model::{Api, Profile};

pub(crate) use self::authenticator::Authenticator;
use self::preset::{Cloud, PRESETS, Preset};
use crate::aws::SigningScope;
use crate::env::{Env, Setting};
use crate::error::malformed;
use crate::{ProviderError, api};

/// One provider, with all the sources of its settings.
pub(crate) struct Host<'a> {
    pub(crate) name: &'a str,
    pub(crate) config: ProviderConfig,
    pub(crate) preset: Option<&'static Preset>,
    /// Whether the config has a table for this provider.
    pub(crate) is_configured: bool,
    env: &'a Env,
}

/// How one model is reached.
pub(crate) struct Endpoint {
    pub(crate) api: Api,
    /// The base URL, which policies are checked against.
    pub(crate) base: String,
    /// The config key or variable that sets the base URL.
    pub(crate) setting: String,
    pub(crate) url: String,
    /// A URL whose GET request needs the key and costs nothing.
    pub(crate) key_check: Option<String>,
    /// Body fields that this host requires. A null removes a field that the host rejects.
    pub(crate) body: Map<String, Value>,
    /// The scope of request signatures, on AWS.
    pub(crate) scope: Option<SigningScope>,
    /// Whether the response is an AWS event stream.
    pub(crate) uses_event_stream: bool,
}

/// An API key, and the environment variable that holds it.
pub(crate) struct ApiKey {
    pub(crate) variable: String,
    pub(crate) value: String,
}

/// Whether a model has the key that it needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", content = "variable", rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyState {
    /// The named environment variable holds the key.
    Present(String),
    /// The named environment variable should hold the key, but is not set.
    Missing(String),
    /// The model needs no key.
    NotNeeded,
    /// Requests are signed, with credentials that are not looked for until they are needed.
    AwsCredentials,
    /// The provider's `api_key_command` prints the key. It is not run until the key is needed.
    Command,
    /// Entra tokens are fetched for an identity that the machine or the environment has.
    EntraIdentity,
    /// Tokens are fetched with Google's credentials, which are not looked for until they are needed.
    GoogleCredentials,
}

impl Endpoint {
    fn new(api: Api, base: Setting, url: String) -> Self {
        Self {
            api,
            base: base.value,
            setting: base.name,
            url,
            key_check: None,
            body: Map::new(),
            scope: None,
            uses_event_stream: false,
        }
    }

    /// Parses one of this endpoint's URLs.
    pub(crate) fn parse_url(&self, url: &str) -> Result<Url, ProviderError> {
        match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            _ => {
                let problem = format!("is not an http:// or https:// URL: `{}`", self.base);
                Err(malformed(&self.setting, problem))
            }
        }
    }
}

impl<'a> Host<'a> {
    pub(crate) fn new(name: &'a str, config: Option<&ProviderConfig>, env: &'a Env) -> Self {
        let is_configured = config.is_some();
        let config = config.cloned().unwrap_or_default();
        let mut host = Self { name, config, preset: None, is_configured, env };
        // A provider with its own API and URL is user-defined, even if it has a cloud's name.
        let is_user_defined = host.config.api.is_some() && host.user_base_url().is_some();
        host.preset = PRESETS
            .iter()
            .find(|preset| preset.name == name && !(is_user_defined && preset.cloud.is_some()));
        host
    }

    pub(crate) fn cloud(&self) -> Option<Cloud> {
        self.preset?.cloud
    }

    /// The endpoint of `model`, or `None` if the provider is neither a preset nor fully configured.
    pub(crate) fn endpoint(
        &self,
        model: &str,
        profile: &Profile,
    ) -> Option<Result<Endpoint, ProviderError>> {
        match self.cloud() {
            Some(Cloud::Bedrock) => Some(bedrock::endpoint(self, model, profile)),
            Some(Cloud::Azure) => Some(azure::endpoint(self, model, profile)),
            Some(Cloud::Vertex) => Some(vertex::endpoint(self, model, profile)),
            None => self.standard_endpoint().map(Ok),
        }
    }

    fn standard_endpoint(&self) -> Option<Endpoint> {
        let api = self.config.api.or(self.preset.and_then(|preset| preset.api))?;
        let default = || Some(Setting::new(self.url_variable(), self.preset?.base_url.clone()?));
        let base_url = self.user_base_url().or_else(default)?;
        let base = &base_url.value;
        let url = api::dialect(api).url(base);
        let key_check = match self.preset.and_then(|preset| preset.key_check.as_ref()) {
            Some(path) => format!("{base}/{path}"),
            None if api == Api::Messages => format!("{}/v1/models", base.trim_end_matches("/v1")),
            None => format!("{base}/models"),
        };
        Some(Endpoint { key_check: Some(key_check), ..Endpoint::new(api, base_url, url) })
    }

    /// The base URL that the user has set, in the config or else in the environment.
    pub(crate) fn user_base_url(&self) -> Option<Setting> {
        let ollama = || {
            let host = self.env.var("OLLAMA_HOST").filter(|_| self.name == "ollama")?;
            Some(Setting::new("OLLAMA_HOST", ollama_url(host)))
        };
        let configured = self.setting("base_url", &self.config.base_url);
        configured
            .or_else(|| self.env.first_set(&[&self.url_variable()]))
            .or_else(ollama)
            .map(trim_url)
    }

    fn url_variable(&self) -> String {
        format!("{}_BASE_URL", self.name.to_uppercase())
    }

    /// A key of this provider's config table under its full name, if the key is set.
    fn setting(&self, key: &str, value: &Option<String>) -> Option<Setting> {
        Some(Setting::new(format!("providers.{}.{key}", self.name), value.clone()?))
    }

    /// The factor on the prices of a model with this profile, which depends on where it runs.
    pub(crate) fn price_factor(&self, profile: &Profile) -> f64 {
        match self.cloud() {
            Some(Cloud::Vertex) => vertex::price_factor(self, profile),
            _ => 1.0,
        }
    }

    /// The Google Cloud project in which a model with this profile runs, if that is known.
    pub(crate) fn project(&self, profile: &Profile) -> Option<String> {
        self.cloud().filter(|&cloud| cloud == Cloud::Vertex)?;
        Some(vertex::find_project(self, profile)?.value)
    }

    /// A blank command counts as unset, so that a later layer of the config can take one back.
    pub(crate) fn key_command(&self) -> Option<Setting> {
        let command = self.setting("api_key_command", &self.config.api_key_command);
        command.filter(|command| !command.value.trim().is_empty())
    }

    /// Whether a model with this profile has the key that it needs.
    pub(crate) fn key_state(&self, profile: &Profile) -> KeyState {
        if self.key_command().is_some() {
            return KeyState::Command;
        }
        let may_use_entra = self.cloud() == Some(Cloud::Azure) && self.config.api_key_env.is_none();
        if may_use_entra && azure::uses_entra_identity(self, profile) {
            return KeyState::EntraIdentity;
        }

        let is_hosted =
            self.preset.is_some_and(|preset| !preset.models.is_empty() || preset.cloud.is_some());
        let default = self.preset.map(|preset| &preset.api_key_env);
        match (self.key(profile), self.config.api_key_env.as_ref().or(default)) {
            (Some(key), _) => KeyState::Present(key.variable),
            (None, Some(configured)) if self.config.api_key_env.is_some() => {
                KeyState::Missing(configured.clone())
            }
            (None, _) if self.cloud() == Some(Cloud::Bedrock) => KeyState::AwsCredentials,
            (None, _) if self.cloud() == Some(Cloud::Vertex) => KeyState::GoogleCredentials,
            (None, Some(default)) if is_hosted => KeyState::Missing(default.clone()),
            (None, _) => KeyState::NotNeeded,
        }
    }

    pub(crate) fn key(&self, profile: &Profile) -> Option<ApiKey> {
        let setting = match (&self.config.api_key_env, self.cloud()) {
            (Some(configured), _) => self.env.first_set(&[configured]),
            (None, Some(Cloud::Azure)) => azure::key(self, profile),
            (None, Some(Cloud::Bedrock)) if self.config.aws_profile.is_some() => None,
            (None, _) => self.env.first_set(&Vec::from_iter(self.preset?.key_variables())),
        }?;
        Some(ApiKey { variable: setting.name, value: setting.value })
    }

    /// The variable in which the user may give more headers.
    pub(crate) fn headers_variable(&self) -> Option<&'static str> {
        self.preset?.headers_env.as_deref()
    }

    /// All headers for `endpoint`. The environment overrides the defaults, and the config overrides
    /// both.
    pub(crate) fn headers(
        &self,
        endpoint: &Endpoint,
        key: Option<&ApiKey>,
    ) -> Result<HeaderMap, ProviderError> {
        let mut headers = HeaderMap::new();
        for (header, value) in self.required_headers(endpoint, key) {
            let variable = key.map_or("", |key| &key.variable);
            add_header(&mut headers, header, &value)
                .ok_or_else(|| malformed(variable, "holds characters that no key has"))?;
        }
        // On Vertex AI the variable is Anthropic's, and so is meant only for Claude.
        let takes_variable = self.cloud() != Some(Cloud::Vertex) || endpoint.api == Api::Messages;
        if let Some(variable) = self.headers_variable().filter(|_| takes_variable) {
            for (index, line) in self.env.headers(variable).into_iter().enumerate() {
                // The line may hold a secret, so the message gives only its number.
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

    /// The headers that `endpoint` needs, with `key` among them.
    fn required_headers(
        &self,
        endpoint: &Endpoint,
        key: Option<&ApiKey>,
    ) -> Vec<(&'static str, String)> {
        let dialect = api::dialect(endpoint.api);
        let token_variable = self.preset.and_then(|preset| preset.token_env.as_ref());
        let bearer = key.map(|key| bearer_header(&key.value));
        let auth_header = match self.cloud() {
            None if key.is_some_and(|key| Some(&key.variable) == token_variable) => bearer,
            None => return dialect.headers(key.map(|key| key.value.as_str())),
            Some(Cloud::Azure) => key.map(|key| azure::auth_header(endpoint.api, key)),
            Some(Cloud::Bedrock | Cloud::Vertex) => bearer,
        };
        let has_version_in_body = endpoint.body.contains_key("anthropic_version");
        let others = if has_version_in_body { Vec::new() } else { dialect.headers(None) };
        auth_header.into_iter().chain(others).collect()
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).ok()?, value);
    Some(())
}

fn bearer_header(token: &str) -> (&'static str, String) {
    ("authorization", format!("Bearer {}", token.trim_start_matches("Bearer ")))
}

fn trim_url(url: Setting) -> Setting {
    Setting::new(url.name, url.value.trim().trim_end_matches('/'))
}

/// Encodes `text` for use as a path segment or a query value.
fn percent_encode(text: &str) -> String {
    String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes())).replace('+', "%20")
}

/// Checks a value that becomes part of a host name, so that it cannot change the domain.
fn check_dns_label(Setting { name, value }: &Setting, example: &str) -> Result<(), ProviderError> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if value.is_empty() || !value.bytes().all(is_allowed) {
        return Err(malformed(name, format!("is `{value}`, not a name such as {example}")));
    }
    Ok(())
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
