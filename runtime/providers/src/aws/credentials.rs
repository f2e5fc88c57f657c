//! AWS's default credential chain. Credentials are prefetched, and refreshed before they expire.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::profile::{self, ProfileSet};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_types::os_shim_internal::{
    Fs, {self as shim},
};
use futures_util::FutureExt;
use tokio::sync::Mutex;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use troupe_core::Secrets;

use super::transport;
use crate::api_error::{ApiError, ErrorKind};
use crate::env::Env;
use crate::http::HttpClient;

/// Long enough for a `credential_process` that waits for the user to touch a security key.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long before their expiry credentials are refreshed.
const REFRESH_MARGIN: Duration = Duration::from_mins(5);
/// Keeps many concurrent sessions from each fetching credentials.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);

const SECRET_VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub(crate) struct CredentialChain {
    env: shim::Env,
    region: String,
    http: Arc<HttpClient>,
    secrets: Secrets,
    cache: Mutex<CachedCredentials>,
}

/// The last credentials that were found, and how the last fetch went.
#[derive(Default)]
struct CachedCredentials {
    credentials: Option<Credentials>,
    fetched_at: Option<SystemTime>,
    failure: Option<String>,
}

impl CachedCredentials {
    fn is_valid_at(&self, time: SystemTime) -> bool {
        let Some(credentials) = &self.credentials else { return false };
        credentials.expiry().is_none_or(|expiry| expiry > time)
    }

    fn differs_from(&self, other: &Credentials) -> bool {
        let Some(credentials) = &self.credentials else { return false };
        credentials.access_key_id() != other.access_key_id()
    }
}

impl CredentialChain {
    /// Starts to fetch credentials in the background, while the session is still being set up.
    pub(crate) fn start(
        env: &Env,
        profile: Option<&str>,
        region: String,
        http: Arc<HttpClient>,
        secrets: Secrets,
    ) -> Arc<Self> {
        // These secrets are known before any fetch, and the first prompt may contain them.
        secrets.add_temporary_keys(SECRET_VARIABLES.iter().filter_map(|name| env.var(name)));
        let env = sdk_environment(env, profile);
        let chain = Arc::new(Self { env, region, http, secrets, cache: Mutex::default() });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let chain = chain.clone();
            runtime.spawn(async move { chain.current().await.is_ok() });
        }
        chain
    }

    /// Returns usable credentials, refreshing them if they are about to expire.
    pub(crate) async fn current(&self) -> Result<Credentials, ApiError> {
        let mut cache = self.cache.lock().await;
        let now = SystemTime::now();
        let is_recent = cache.fetched_at.is_some_and(|time| now < time + MIN_FETCH_INTERVAL);
        if !is_recent && !cache.is_valid_at(now + REFRESH_MARGIN) {
            self.refresh(&mut cache).await;
        }

        let failure = cache.failure.as_deref().unwrap_or_default();
        match &cache.credentials {
            Some(credentials) if cache.failure.is_none() || cache.is_valid_at(now) => {
                Ok(credentials.clone())
            }
            // A source that has worked before may work again, so its failure is transient.
            Some(_) => Err(ApiError::new(ErrorKind::Transient, failure)),
            None => Err(ApiError::new(ErrorKind::NoCredentials, failure)),
        }
    }

    /// Refreshes the credentials after `refused` were rejected. Returns whether different
    /// credentials are available.
    pub(crate) async fn replace(&self, refused: &Credentials) -> bool {
        let mut cache = self.cache.lock().await;
        if !cache.differs_from(refused) {
            self.refresh(&mut cache).await;
        }
        cache.differs_from(refused)
    }

    async fn refresh(&self, cache: &mut CachedCredentials) {
        // The SDK would log the responses that contain the credentials.
        let fetch = Box::pin(self.fetch()).with_subscriber(NoSubscriber::new());
        let result = match tokio::time::timeout(FETCH_TIMEOUT, fetch).await {
            Ok(result) => result,
            Err(_) => Err(CredentialsError::provider_timed_out(FETCH_TIMEOUT)),
        };

        match result {
            Ok(credentials) => {
                let secret_key = credentials.secret_access_key();
                self.secrets.add_temporary_keys(
                    credentials.session_token().into_iter().chain([secret_key]),
                );
                cache.credentials = Some(credentials);
                cache.failure = None;
            }
            Err(error) => cache.failure = Some(describe_error(&error)),
        }
        cache.fetched_at = Some(SystemTime::now());
    }

    async fn fetch(&self) -> Result<Credentials, CredentialsError> {
        // With a mistyped profile, the SDK would fall back to the machine's role, which is a
        // different identity. It also would not report where a config file is malformed.
        if self.env.get("AWS_PROFILE").is_ok() || self.env.get("AWS_ACCESS_KEY_ID").is_err() {
            load_profiles(&self.env).map_err(CredentialsError::invalid_configuration)?;
        }
        let config = aws_config::defaults(BehaviorVersion::latest())
            .env(self.env.clone())
            .region(Region::new(self.region.clone()))
            .http_client(transport::client(self.http.clone()));
        let provider = config.load().await.credentials_provider();
        provider.ok_or_else(CredentialsError::not_loaded_no_source)?.provide_credentials().await
    }
}

/// The `region` of the chosen AWS profile, or of one that it takes its credentials from.
pub(crate) fn profile_region(env: &Env, profile: Option<&str>) -> Result<Option<String>, String> {
    let profiles = load_profiles(&sdk_environment(env, profile))?;
    let sources =
        std::iter::successors(profiles.get_profile(profiles.selected_profile()), |profile| {
            profiles.get_profile(profile.get("source_profile")?)
        });
    // A profile may be its own source.
    Ok(sources.take(8).find_map(|profile| profile.get("region")).map(Into::into))
}

fn load_profiles(env: &shim::Env) -> Result<ProfileSet, String> {
    let fs = Fs::real();
    let files = Default::default();
    // The SDK reads the files synchronously, so the future is ready at once.
    let loading = profile::load(&fs, env, &files, None).with_subscriber(NoSubscriber::new());
    let profiles = loading.now_or_never().ok_or("it cannot be read")?.map_err(|error| {
        let message = error_chain(&error).replace(":\n ", ":");
        if message.contains("on line 1:") {
            format!("{message}. It must be UTF-8, with no byte order mark")
        } else {
            message
        }
    })?;
    let name = profiles.selected_profile();
    if name == "default" || profiles.get_profile(name).is_some() {
        Ok(profiles)
    } else {
        Err(format!("there is no profile `{name}`"))
    }
}

/// The environment for the SDK. A profile named in Troupe's config overrides the environment's
/// credentials.
fn sdk_environment(env: &Env, profile: Option<&str>) -> shim::Env {
    let set = env.0.keys().filter_map(|name| Some((name.clone(), env.var(name)?.to_owned())));
    let mut variables = HashMap::from_iter(set);
    if let Some(profile) = profile {
        variables.remove("AWS_ACCESS_KEY_ID");
        variables.insert("AWS_PROFILE".into(), profile.into());
    }
    variables.into()
}

/// Joins an error's causes, since the SDK's outermost errors say only that something failed.
fn error_chain(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(error.source().or(Some(error)), |&error| error.source());
    let mut messages = Vec::from_iter(chain.map(|cause| cause.to_string().trim().to_owned()));
    messages.dedup();
    messages.join(": ")
}

fn describe_error(error: &CredentialsError) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return "no AWS credentials found; set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or \
                AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            .into();
    }
    let causes = error_chain(error);
    if causes.contains("credentials-login") {
        return "a profile made by `aws login` cannot be read; first run `eval \"$(aws configure \
                export-credentials --format env)\"`"
            .into();
    }
    format!(
        "cannot get AWS credentials. Check your AWS profile, and with SSO run `aws sso login`: \
         {causes}"
    )
}
