//! AWS's usual chain of credentials, fetched ahead of need and again before they expire.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::profile::{
    ProfileSet, {self},
};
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
use crate::env::Env;
use crate::http::Http;
use crate::problem::{Cause, Problem};

/// Time for a `credential_process` to have the user touch a security key.
const DEADLINE: Duration = Duration::from_secs(60);
/// How long before their end credentials are replaced.
const MARGIN: Duration = Duration::from_mins(5);
/// The least time between two fetches, so that a crowd of sessions makes one.
const PAUSE: Duration = Duration::from_secs(2);

const SECRET_VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub(crate) struct Chain {
    env: shim::Env,
    region: String,
    http: Arc<Http>,
    secrets: Secrets,
    last: Mutex<Last>,
}

/// The last credentials that were found, and how the last fetch went.
#[derive(Default)]
struct Last {
    credentials: Option<Credentials>,
    fetched: Option<SystemTime>,
    failure: Option<String>,
}

impl Chain {
    /// Begins to fetch them, while the session is still being set up.
    pub(crate) fn start(
        env: &Env,
        profile: Option<&str>,
        region: String,
        http: Arc<Http>,
        secrets: Secrets,
    ) -> Arc<Self> {
        // These are known already, and the first prompt may hold them.
        secrets.learn(SECRET_VARIABLES.iter().filter_map(|name| env.var(name)));
        let env = environment(env, profile);
        let chain = Arc::new(Self { env, region, http, secrets, last: Mutex::default() });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let chain = chain.clone();
            runtime.spawn(async move { chain.current().await.is_ok() });
        }
        chain
    }

    pub(crate) async fn current(&self) -> Result<Credentials, Problem> {
        let mut last = self.last.lock().await;
        let now = SystemTime::now();
        let lasts = |it: &Credentials, time| it.expiry().is_none_or(|end| end > now + time);
        let is_recent = last.fetched.is_some_and(|fetched| now < fetched + PAUSE);
        if !is_recent && !last.credentials.as_ref().is_some_and(|it| lasts(it, MARGIN)) {
            self.refresh(&mut last).await;
        }
        match (&last.credentials, &last.failure) {
            (Some(good), failure) if failure.is_none() || lasts(good, Duration::ZERO) => {
                Ok(good.clone())
            }
            // A source that has worked before may well work again.
            (old, failure) => Err(Problem::new(
                if old.is_some() { Cause::Passing } else { Cause::NoCredentials },
                failure.as_deref().unwrap_or_default(),
            )),
        }
    }

    /// Whether there are others to be had, now that `refused` have been refused.
    pub(crate) async fn replace(&self, refused: &Credentials) -> bool {
        let mut last = self.last.lock().await;
        let is_other = |last: &Last| {
            last.credentials
                .as_ref()
                .is_some_and(|it| it.access_key_id() != refused.access_key_id())
        };
        if !is_other(&last) {
            self.refresh(&mut last).await;
        }
        is_other(&last)
    }

    async fn refresh(&self, last: &mut Last) {
        // The SDK's log would hold the responses that credentials come in.
        let fetch = Box::pin(self.fetch()).with_subscriber(NoSubscriber::new());
        let late = |_| Err(CredentialsError::provider_timed_out(DEADLINE));
        last.failure = match tokio::time::timeout(DEADLINE, fetch).await.unwrap_or_else(late) {
            Ok(found) => {
                self.secrets
                    .learn(found.session_token().into_iter().chain([found.secret_access_key()]));
                last.credentials = Some(found);
                None
            }
            Err(CredentialsError::CredentialsNotLoaded(_)) => Some(
                "no AWS credentials found; set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .into(),
            ),
            Err(error) if causes(&error).contains("credentials-login") => Some(
                "a profile made by `aws login` cannot be read; first run `eval \"$(aws configure \
                 export-credentials --format env)\"`"
                    .into(),
            ),
            Err(error) => Some(format!(
                "cannot get AWS credentials. Check your AWS profile, and with SSO run `aws sso \
                 login`: {}",
                causes(&error)
            )),
        };
        last.fetched = Some(SystemTime::now());
    }

    async fn fetch(&self) -> Result<Credentials, CredentialsError> {
        // For a mistyped profile the SDK would go on to the machine's role, which is someone else.
        // Nor would it say where a file is wrong.
        if self.env.get("AWS_PROFILE").is_ok() || self.env.get("AWS_ACCESS_KEY_ID").is_err() {
            profiles(&self.env).map_err(CredentialsError::invalid_configuration)?;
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
    let all = profiles(&environment(env, profile))?;
    let sources = std::iter::successors(all.get_profile(all.selected_profile()), |profile| {
        all.get_profile(profile.get("source_profile")?)
    });
    // A profile may be its own source.
    Ok(sources.take(8).find_map(|profile| profile.get("region")).map(Into::into))
}

fn profiles(env: &shim::Env) -> Result<ProfileSet, String> {
    let (fs, files) = (Fs::real(), Default::default());
    // It is async in name only, and reads its files on the spot.
    let loading = profile::load(&fs, env, &files, None).with_subscriber(NoSubscriber::new());
    let all = loading.now_or_never().ok_or("it cannot be read")?.map_err(|error| {
        let said = causes(&error).replace(":\n ", ":");
        match said.contains("on line 1:") {
            true => format!("{said}. It must be UTF-8, with no byte order mark"),
            false => said,
        }
    })?;
    let name = all.selected_profile();
    match name == "default" || all.get_profile(name).is_some() {
        true => Ok(all),
        false => Err(format!("there is no profile `{name}`")),
    }
}

/// A profile that the config names wins over all that the environment says.
fn environment(env: &Env, profile: Option<&str>) -> shim::Env {
    let set = env.0.keys().filter_map(|name| Some((name.clone(), env.var(name)?.to_owned())));
    let mut variables = HashMap::from_iter(set);
    if let Some(profile) = profile {
        variables.remove("AWS_ACCESS_KEY_ID");
        variables.insert("AWS_PROFILE".into(), profile.into());
    }
    variables.into()
}

/// The SDK's outermost errors say only that something failed.
fn causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(error.source().or(Some(error)), |&error| error.source());
    let mut said = Vec::from_iter(causes.map(|it| it.to_string().trim().to_owned()));
    said.dedup();
    said.join(": ")
}
