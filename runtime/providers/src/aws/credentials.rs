//! AWS's default credential chain.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use aws_config::profile::{self, ProfileSet};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_types::os_shim_internal::{
    Fs, {self as shim},
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::transport;
use crate::credentials::{
    Credential, CredentialSource, FetchError, RENEWAL_MARGIN, Secret, SourceContext,
};
use crate::env::Env;
use crate::http::HttpClient;

/// Long enough for a `credential_process` that waits for the user to touch a security key.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

const SECRET_VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub(crate) struct CredentialChain {
    env: shim::Env,
    region: String,
    http: Arc<HttpClient>,
}

impl CredentialSource for CredentialChain {
    fn fetch(&self) -> BoxFuture<'_, Result<Credential, FetchError>> {
        self.fetch_credential().boxed()
    }

    fn name(&self) -> String {
        "your AWS credentials".into()
    }

    fn advice(&self) -> &'static str {
        "Renew them, and see whose they are with `aws sts get-caller-identity`"
    }
}

impl CredentialChain {
    pub(crate) fn new(context: SourceContext, profile: Option<&str>, region: String) -> Self {
        let SourceContext { env, http, secrets, .. } = context;
        // These secrets are known before any fetch, and the first prompt may contain them.
        secrets.add_keys(SECRET_VARIABLES.iter().filter_map(|name| env.var(name)));
        Self { env: sdk_environment(&env, profile), region, http }
    }

    async fn fetch_credential(&self) -> Result<Credential, FetchError> {
        // The SDK would log the responses that contain the credentials.
        let fetch = Box::pin(self.ask_sdk()).with_subscriber(NoSubscriber::new());
        let keys = tokio::time::timeout(FETCH_TIMEOUT, fetch)
            .await
            .unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(FETCH_TIMEOUT)))
            .map_err(|error| FetchError::new(describe_error(&error)))?;

        let expires_at = keys.expiry();
        // AWS issues credentials for 15 minutes or more, so the whole margin always applies.
        let renew_at = expires_at.and_then(|expiry| expiry.checked_sub(RENEWAL_MARGIN));
        Ok(Credential { renew_at, ..Credential::new(Secret::Aws(keys), expires_at) })
    }

    async fn ask_sdk(&self) -> Result<Credentials, CredentialsError> {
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
