//! Keeps a credential for all the sessions of a runtime, and decides when to fetch it again.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use troupe_core::Secrets;

use super::{Credential, CredentialSource, FetchError, SourceContext};
use crate::api_error::{ApiError, ErrorKind};

/// How long the outcome of a fetch stands, so that many sessions do not each repeat it.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a renewal may hold up requests that could still use the old credential.
const RENEWAL_WAIT: Duration = Duration::from_secs(3);

/// A runtime's caches, each under a name for its provider and audience.
#[derive(Default)]
pub(crate) struct CredentialCaches(Mutex<HashMap<String, Arc<CredentialCache>>>);

pub(crate) struct CredentialCache {
    pub(crate) source: Arc<dyn CredentialSource>,
    secrets: Secrets,
    state: watch::Sender<CacheState>,
    /// A fetch has its own task, so that it outlives a request that is cancelled.
    fetch_task: Mutex<JoinSet<()>>,
}

/// The result of one successful fetch.
pub(crate) struct CachedCredential {
    pub(crate) credential: Credential,
    pub(crate) fetched_at: Instant,
}

#[derive(Default)]
struct CacheState {
    latest: Option<Arc<CachedCredential>>,
    /// Why and when the last fetch failed, unless one has succeeded since.
    failure: Option<(FetchError, Instant)>,
    fetching_since: Option<Instant>,
}

impl CredentialCaches {
    /// Returns the cache called `name`. A new one fetches while the session is still being set up.
    pub(crate) fn get_or_start<S: CredentialSource + 'static>(
        &self,
        name: String,
        context: SourceContext,
        make_source: impl FnOnce(SourceContext) -> S,
    ) -> Arc<CredentialCache> {
        let mut caches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cache = caches.entry(name).or_insert_with(|| {
            // Until a project is known, so that its folders can be avoided, no program may run.
            let may_start = !context.writable_folders.is_empty();
            let cache = CredentialCache {
                secrets: context.secrets.clone(),
                source: Arc::new(make_source(context)),
                state: watch::Sender::default(),
                fetch_task: Mutex::default(),
            };
            if may_start && tokio::runtime::Handle::try_current().is_ok() {
                cache.fetch_if(CacheState::needs_fetch);
            }
            Arc::new(cache)
        });
        cache.clone()
    }
}

impl CredentialCache {
    /// Returns a credential to send, renewing it first if it is about to expire.
    pub(crate) async fn current(&self) -> Result<Arc<CachedCredential>, ApiError> {
        if let Some(started) = self.fetch_if(CacheState::needs_fetch) {
            let _ = timeout_at(started + RENEWAL_WAIT, self.fetch_ended()).await;
        }
        if let Some(unexpired) = self.state.borrow().unexpired() {
            return Ok(unexpired);
        }
        self.fetch_ended().await;
        self.state.borrow().last_outcome()
    }

    /// Fetches again after the provider has rejected `refused`, unless another request has done
    /// that already. Returns the new credential, or `None` if the source has no other.
    pub(crate) async fn replace(
        &self,
        refused: &Arc<CachedCredential>,
    ) -> Result<Option<Arc<CachedCredential>>, ApiError> {
        self.fetch_if(|state| state.unexpired().is_none_or(|held| Arc::ptr_eq(&held, refused)));
        self.fetch_ended().await;

        let is_different = |other: &Arc<CachedCredential>| {
            other.credential.secret.id() != refused.credential.secret.id()
        };
        let state = self.state.borrow();
        match state.unexpired().filter(is_different) {
            Some(replacement) => Ok(Some(replacement)),
            None => state.last_outcome().map(|latest| Some(latest).filter(is_different)),
        }
    }

    /// Starts a fetch if one is needed and none is under way. Returns the start of the fetch that
    /// is then under way.
    fn fetch_if(&self, is_needed: impl FnOnce(&CacheState) -> bool) -> Option<Instant> {
        let starts = self.state.send_if_modified(|state| {
            let starts = state.fetching_since.is_none() && !state.just_failed() && is_needed(state);
            if starts {
                state.fetching_since = Some(Instant::now());
            }
            starts
        });
        if starts {
            let mut task = self.fetch_task.lock().unwrap_or_else(PoisonError::into_inner);
            while task.try_join_next().is_some() {}
            task.spawn(fetch(self.source.clone(), self.secrets.clone(), self.state.clone()));
        }
        self.state.borrow().fetching_since
    }

    async fn fetch_ended(&self) {
        let mut changes = self.state.subscribe();
        let awaited = changes.borrow().fetching_since;
        if awaited.is_some() {
            let _ = changes.wait_for(|state| state.fetching_since != awaited).await;
        }
    }
}

async fn fetch(
    source: Arc<dyn CredentialSource>,
    secrets: Secrets,
    state: watch::Sender<CacheState>,
) {
    // Requests wait for this task, so even a panic must end the fetch.
    let result = AssertUnwindSafe(source.fetch()).catch_unwind().await;
    let result = result.unwrap_or_else(|_| Err(FetchError::new("fetching credentials panicked")));
    match &result {
        Ok(Credential { secret, expires_at: None, .. }) => secrets.add_keys(secret.texts()),
        Ok(Credential { secret, .. }) => secrets.add_temporary_keys(secret.texts()),
        Err(_) => {}
    }
    tracing::debug!(succeeded = result.is_ok(), "fetched {}", source.name());

    state.send_modify(|state| {
        let now = Instant::now();
        state.fetching_since = None;
        match result {
            Ok(credential) => {
                state.latest = Some(Arc::new(CachedCredential { credential, fetched_at: now }));
                state.failure = None;
            }
            Err(mut error) => {
                secrets.mask(&mut error.message);
                state.failure = Some((error, now));
            }
        }
    });
}

impl CacheState {
    fn unexpired(&self) -> Option<Arc<CachedCredential>> {
        self.latest.clone().filter(|latest| !has_passed(latest.credential.expires_at))
    }

    fn needs_fetch(&self) -> bool {
        self.unexpired().is_none_or(|held| {
            has_passed(held.credential.renew_at) && held.fetched_at.elapsed() >= MIN_FETCH_INTERVAL
        })
    }

    fn just_failed(&self) -> bool {
        self.failure.as_ref().is_some_and(|(_, time)| time.elapsed() < MIN_FETCH_INTERVAL)
    }

    /// What the last fetch gave. A credential that came expired is still tried, since the fault may
    /// be this machine's clock.
    fn last_outcome(&self) -> Result<Arc<CachedCredential>, ApiError> {
        let Some((error, _)) = &self.failure else {
            let missing = || ApiError::new(ErrorKind::NoCredentials, "no credentials were fetched");
            return self.latest.clone().ok_or_else(missing);
        };
        // A source that has worked before may work again, so its failure is waited out.
        let kind = if error.is_transient || self.latest.is_some() {
            ErrorKind::CredentialsUnavailable
        } else {
            ErrorKind::NoCredentials
        };
        Err(ApiError::new(kind, &error.message))
    }
}

/// Expiries are on the wall clock, which keeps running while the machine sleeps.
fn has_passed(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}
