//! Resolves a model's name to a usable model, from the presets, the config and the environment.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use reqwest::Url;
use troupe_config::Config;
use troupe_core::model::Profile;
use troupe_core::{Digest, ModelName, Secrets, text};

use crate::credentials::{CredentialCaches, SourceContext, WritableFolders};
use crate::env::Env;
use crate::error::{ProviderError, malformed};
use crate::hosts::preset::{Cloud, PRESETS};
use crate::hosts::{Host, KeyState};
use crate::http::HttpClient;
use crate::model::Model;
use crate::models::custom::{self, CustomModel, Provider, RespondFn};
use crate::models::remote::RemoteModel;
use crate::models::remote::probe::{self, ProbeResult};
use crate::models::scripted::ScriptedModel;
use crate::web_search::WebSearcher;

const SCRIPTED: &str = "scripted";
/// Stands for any model of a provider whose models are not known.
const ANY_MODEL: &str = "*";
/// A header whose name contains one of these words is treated as a secret.
const CREDENTIAL_WORDS: [&str; 7] =
    ["auth", "key", "token", "secret", "password", "cookie", "credential"];

/// The providers that one runtime can reach. They share one pool of connections.
pub struct Catalog {
    config: Arc<Config>,
    env: Env,
    http: Arc<HttpClient>,
    custom: BTreeMap<String, Arc<RespondFn>>,
    secrets: OnceLock<Secrets>,
    credentials: CredentialCaches,
    writable_folders: WritableFolders,
}

impl Catalog {
    /// Reads keys, base URLs, proxies and root certificates from `env`.
    pub fn new(config: Arc<Config>, env: BTreeMap<String, String>) -> Self {
        let env = Env(env);
        Self {
            config,
            http: HttpClient::new(&env).into(),
            env,
            custom: BTreeMap::new(),
            secrets: OnceLock::new(),
            credentials: CredentialCaches::default(),
            writable_folders: WritableFolders::default(),
        }
    }

    /// Registers `provider` for every model called `name/…`.
    pub fn register(&mut self, name: String, provider: impl Provider) {
        self.custom.insert(name, custom::erase_type(provider));
    }

    /// Adds the real paths of folders that confined agents can write. From then on, the programs
    /// that print credentials are not looked for in them, and neither is their code.
    pub fn add_writable_folders(&self, folders: impl IntoIterator<Item = PathBuf>) {
        self.writable_folders.extend(folders);
    }

    /// The configured model, or the default model of the first provider whose key is present.
    pub fn default_model(&self) -> Result<ModelName, ProviderError> {
        if let Some(model) = &self.config.model {
            return Ok(model.clone());
        }
        if let Some(model) = self.usable_models().into_iter().next() {
            return Ok(model);
        }

        let mut variables = Vec::new();
        // Vertex AI has no key that lasts, so its variable is not suggested.
        let with_key = PRESETS.iter().filter(|preset| preset.cloud != Some(Cloud::Vertex));
        for preset in with_key.filter(|preset| !preset.models.is_empty()) {
            let configured = self.host(&preset.name).config.api_key_env;
            variables.push(configured.unwrap_or(preset.api_key_env.clone()));
        }
        Err(ProviderError::NoModel { variables: variables.join(", ") })
    }

    /// Whether the environment variable `name` holds some provider's key, or its headers.
    pub fn is_secret_variable(&self, name: &str) -> bool {
        self.holds_key(name) || header_variables().any(|variable| variable == name)
    }

    fn holds_key(&self, name: &str) -> bool {
        let mut configured = self.config.providers.values();
        PRESETS.iter().any(|preset| preset.key_variables().any(|variable| variable == name))
            || configured.any(|provider| provider.api_key_env.as_deref() == Some(name))
            || self.config.web_search.key_variable() == Some(name)
    }

    /// The API keys and the user's credential headers. Credentials that are fetched are added when
    /// they arrive.
    pub fn secrets(&self) -> Secrets {
        self.secrets.get_or_init(|| self.collect_secrets()).clone()
    }

    fn collect_secrets(&self) -> Secrets {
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

    /// The base URL of `provider`, if it has one. A cloud provider may use other URLs for other
    /// models.
    pub fn provider_base_url(&self, provider: &str) -> Option<String> {
        let model = self.host(provider).preset.and_then(|preset| preset.models.first());
        let model = model.map_or(ANY_MODEL, String::as_str);
        self.model_base_url(&format!("{provider}/{model}").parse().ok()?)
    }

    /// The base URL of the model called `name`, if it is a remote model.
    pub fn model_base_url(&self, name: &ModelName) -> Option<String> {
        if !self.is_remote(name.provider()) {
            return None;
        }
        let host = self.host(name.provider());
        let base = host.endpoint(name.model(), &self.config.profile(name))?.ok()?.base;

        // Without its user name, `https://a.example@b.example` cannot pass for `a.example`.
        let Ok(mut url) = Url::parse(base.trim()) else { return Some(base) };
        let _ = url.set_username("");
        let _ = url.set_password(None);
        Some(url.as_str().trim_end_matches('/').into())
    }

    /// Returns a factory of HTTP client builders that have the providers' proxies and root
    /// certificates, but none of their keys.
    pub fn http_client_factory(
        &self,
    ) -> impl Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync + use<> {
        let http = self.http.clone();
        move || {
            http.proxies.all().map_err(|error| error.to_string())?;
            http.builder()
        }
    }

    /// Resolves a scripted model's relative path against `folder`. Other names are unchanged.
    pub fn with_absolute_path(name: ModelName, folder: &Path) -> ModelName {
        if name.provider() != SCRIPTED {
            return name;
        }
        match std::path::absolute(folder.join(name.model())) {
            Ok(path) => format!("{SCRIPTED}/{}", path.display()).parse().unwrap_or(name),
            Err(_) => name,
        }
    }

    /// The profile of the model called `name`, with the prices of the endpoint that it uses.
    pub fn profile(&self, name: &ModelName) -> Profile {
        let profile = self.config.profile(name);
        match self.host(name.provider()).price_factor(&profile) {
            1.0 => profile,
            factor => self.config.profile_with_price_factor(name, factor),
        }
    }

    /// The model called `name`. Nothing is sent to it yet, but its credential may be fetched.
    pub fn model(&self, name: &ModelName) -> Result<Arc<dyn Model>, ProviderError> {
        let provider = name.provider();
        if let Some(respond) = self.custom.get(provider).cloned() {
            return Ok(Arc::new(CustomModel { respond, prices: self.config.profile(name).prices }));
        }
        if provider == SCRIPTED {
            return Ok(Arc::new(ScriptedModel::load(name.model().as_ref())?));
        }
        Ok(Arc::new(self.remote_model(name)?))
    }

    /// The web search of the sessions whose model is called `name`. Nothing is sent yet.
    pub fn web_searcher(&self, name: &ModelName) -> WebSearcher {
        let model = || self.is_remote(name.provider()).then(|| self.remote_model(name).ok())?;
        let config = &self.config.web_search;
        WebSearcher::new(config, name.provider(), model, &self.env, &self.http, self.secrets())
    }

    /// The presets' models and the user's own, ordered by provider. A provider with no known model
    /// is listed as `NAME/*`.
    pub fn known_models(&self) -> Vec<ModelName> {
        let presets = PRESETS.iter().map(|preset| &preset.name);
        let user_providers = self.config.providers.keys().chain(self.custom.keys());
        let named = Vec::from_iter(self.config.named_models());
        let mut known: Vec<ModelName> = Vec::new();
        for provider in presets.chain(user_providers) {
            let user_models = named.iter().filter(|name| name.provider() == provider).cloned();
            let mut names = Vec::from_iter(preset_models(&self.host(provider)).chain(user_models));
            if names.is_empty() {
                names.extend(format!("{provider}/{ANY_MODEL}").parse());
            }
            for name in names {
                if !known.contains(&name) {
                    known.push(name);
                }
            }
        }
        known
    }

    /// The listed models of the hosted presets whose key is present, each preset's default first.
    pub fn usable_models(&self) -> Vec<ModelName> {
        let hosts = PRESETS.iter().map(|preset| self.host(&preset.name));
        hosts.filter(|host| self.has_key(host)).flat_map(|host| preset_models(&host)).collect()
    }

    /// A cloud's credentials usually exist for other purposes, so they count only if the config
    /// mentions the provider.
    fn has_key(&self, host: &Host<'_>) -> bool {
        let profile = Profile::default();
        // This also spares other users the search for a cloud's identities.
        if host.cloud().is_some() && !host.is_configured && !self.is_selected(host) {
            return host.key(&profile).is_some()
                && matches!(host.key_state(&profile), KeyState::Present(_));
        }
        !matches!(host.key_state(&profile), KeyState::Missing(_) | KeyState::NotNeeded)
    }

    /// Whether the default model, or one of the router's models, belongs to `host`.
    fn is_selected(&self, host: &Host<'_>) -> bool {
        let mut chosen = self.config.model.iter().chain(&self.config.router.models);
        chosen.any(|model| model.provider() == host.name)
    }

    /// Whether the model called `name` has its key.
    pub fn key_state(&self, name: &ModelName) -> KeyState {
        if self.custom.contains_key(name.provider()) {
            KeyState::NotNeeded
        } else {
            self.host(name.provider()).key_state(&self.config.profile(name))
        }
    }

    /// Identifies the account behind a model. Models that share a rate limit have the same digest,
    /// even in different catalogs.
    pub fn account_id(&self, name: &ModelName) -> Digest {
        let host = self.host(name.provider());
        let profile = self.config.profile(name);
        let command = host.key_command().map(|command| command.value);
        let key = command.or_else(|| Some(host.key(&profile)?.value));
        // The headers may name a workspace, which has its own rate limits, as a project has.
        let headers = host.headers_variable().and_then(|variable| self.env.var(variable));
        let account = (host.name, self.model_base_url(name), key, headers, host.project(&profile));
        Digest::of(format!("{account:?}"))
    }

    /// One model of each provider that the user has given a key, a table or a local URL.
    pub fn providers_in_use(&self) -> Vec<ModelName> {
        // Claude on Azure may have a key and a resource of its own.
        let claude_on_azure = "azure/claude-opus-5-6".parse().ok();
        let chosen = self.config.model.clone().filter(|name| !name.is_auto());
        let all = chosen.into_iter().chain(self.known_models()).chain(claude_on_azure);
        let mut models = Vec::from_iter(all.filter(|name| self.is_in_use(name)));
        models.sort_by_key(|name| matches!(self.key_state(name), KeyState::Missing(_)));
        let mut seen = HashSet::new();
        models.retain(|name| seen.insert(name.provider().to_owned()));
        models
    }

    fn is_in_use(&self, name: &ModelName) -> bool {
        let host = self.host(name.provider());
        let is_set_up = match self.key_state(name) {
            KeyState::Present(_) => true,
            KeyState::NotNeeded => host.user_base_url().is_some(),
            KeyState::EntraIdentity => host.key(&self.config.profile(name)).is_some(),
            _ => false,
        };
        self.is_remote(host.name) && (is_set_up || host.is_configured || self.is_selected(&host))
    }

    /// Checks that the provider of `name` is reachable and accepts its key. No tokens are spent.
    pub async fn probe(&self, name: &ModelName) -> ProbeResult {
        match self.remote_model(name) {
            Ok(remote) => probe::probe(&remote).await,
            Err(error) => ProbeResult::Failed(error.to_string()),
        }
    }

    /// Checks the proxy settings, and reports which proxies are used.
    pub fn probe_proxies(&self) -> ProbeResult {
        match self.http.proxies.all() {
            Ok(proxies) if proxies.is_empty() => ProbeResult::Passed("none".into()),
            Ok(proxies) => {
                let mut names = Vec::from_iter(proxies.iter().map(ToString::to_string));
                names.dedup();
                ProbeResult::Passed(names.join(" and "))
            }
            Err(error) => ProbeResult::Failed(error.to_string()),
        }
    }

    /// Checks that the root certificates can be loaded. This blocks.
    pub fn probe_roots(&self) -> ProbeResult {
        let mut sources = vec!["the system's".to_owned()];
        for source in self.http.root_sources() {
            match source.load() {
                Ok(certificates) => sources.push(format!(
                    "{} from {}",
                    text::count(certificates.len(), "certificate"),
                    source.variable
                )),
                Err(problem) => {
                    return ProbeResult::Failed(format!("{problem}. Correct or unset it"));
                }
            }
        }
        match self.http.load_roots() {
            Ok(()) => ProbeResult::Passed(sources.join(", ")),
            Err(error) => ProbeResult::Failed(format!(
                "{error}. Install your system's ca-certificates, or set SSL_CERT_FILE"
            )),
        }
    }

    fn host<'a>(&'a self, provider: &'a str) -> Host<'a> {
        Host::new(provider, self.config.providers.get(provider), &self.env)
    }

    fn is_remote(&self, provider: &str) -> bool {
        provider != SCRIPTED && !self.custom.contains_key(provider)
    }

    fn remote_model(&self, name: &ModelName) -> Result<RemoteModel, ProviderError> {
        let provider = name.provider();
        let mut profile = self.profile(name);
        let host = self.host(provider);
        let endpoint = host
            .endpoint(name.model(), &profile)
            .ok_or_else(|| self.unknown_provider(provider))??;
        let url = endpoint.parse_url(&endpoint.url)?;
        let key_check =
            endpoint.key_check.as_ref().map(|url| endpoint.parse_url(url)).transpose()?;

        if let KeyState::Missing(variable) = host.key_state(&profile) {
            return Err(ProviderError::NoKey { provider: provider.into(), variable });
        }
        let authenticator =
            host.authenticator(&endpoint, &profile, &self.credentials, || self.source_context());
        let key = host.key(&profile).filter(|_| authenticator.is_none());
        let headers = host.headers(&endpoint, key.as_ref())?;
        let headers_variable = host.headers_variable();

        profile.body.extend(endpoint.body);
        profile.body.extend(host.config.body);
        let body_betas = if endpoint.uses_event_stream {
            take_betas(provider, &mut profile)?
        } else {
            Vec::new()
        };
        let preset_has_late_tools = host.preset.is_some_and(|preset| preset.late_tools);

        Ok(RemoteModel {
            name: name.clone(),
            api: endpoint.api,
            url,
            url_setting: endpoint.setting,
            key_check,
            key,
            authenticator,
            headers,
            headers_variable,
            uses_event_stream: endpoint.uses_event_stream,
            body_betas,
            optional_feature_rejected: false.into(),
            profile,
            raw_tools: host.config.raw_tools.unwrap_or(true),
            late_tools: host.config.late_tools.unwrap_or(preset_has_late_tools),
            http: self.http.clone(),
            secrets: self.secrets(),
        })
    }

    fn source_context(&self) -> SourceContext {
        SourceContext {
            env: self.env.clone(),
            http: self.http.clone(),
            secrets: self.secrets(),
            writable_folders: self.writable_folders.clone(),
        }
    }

    fn unknown_provider(&self, provider: &str) -> ProviderError {
        let presets = PRESETS.iter().map(|preset| preset.name.as_str()).chain([SCRIPTED]);
        let names = presets
            .chain(self.config.providers.keys().chain(self.custom.keys()).map(String::as_str));
        let names: Vec<_> = names.filter(|name| *name != provider).collect();
        let hint = match text::nearest(provider, names.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`? Use that"),
            None => format!("use one of {}", names.join(", ")),
        };
        ProviderError::UnknownProvider { provider: provider.into(), hint }
    }
}

fn header_variables() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().filter_map(|preset| preset.headers_env.as_deref())
}

/// Removes the user's betas from the body, so that they can be sent in one list with Troupe's.
fn take_betas(provider: &str, profile: &mut Profile) -> Result<Vec<String>, ProviderError> {
    let listed = profile.body.shift_remove("anthropic_beta").unwrap_or_default();
    let betas: Option<Vec<String>> = serde_json::from_value(listed).map_err(|_| {
        malformed(&format!("providers.{provider}.body.anthropic_beta"), "is not a list of names")
    })?;
    Ok(betas.unwrap_or_default())
}

fn preset_models(host: &Host<'_>) -> impl Iterator<Item = ModelName> + use<> {
    host.preset.into_iter().flat_map(|preset| {
        preset.models.iter().filter_map(|model| format!("{}/{model}", preset.name).parse().ok())
    })
}
