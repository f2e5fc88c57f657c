//! Sends a request again, with a new credential, when the provider has refused the old one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use troupe_core::{Failure, Usage};

use super::RemoteModel;
use super::explain::explain;
use crate::api::stream::FailedAttempt;
use crate::api_error::{ApiError, ErrorKind};
use crate::credentials::{CachedCredential, Secret};

/// How far the provider's clock may be ahead of this machine's.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

impl RemoteModel {
    /// The fetched credential for the next request, if the model uses one.
    pub(super) async fn credential(&self) -> Result<Option<Arc<CachedCredential>>, Failure> {
        let Some(authenticator) = &self.authenticator else { return Ok(None) };
        authenticator.cache.current().await.map(Some).map_err(|error| explain(self, error))
    }

    /// Calls `send` with the credential, and again with a new one if that is refused. The session
    /// sees nothing of that, so it uses up no retry. The outer error means that no server was reached.
    pub(super) async fn with_renewal<T, Sending>(
        &self,
        send: impl Fn(Option<Arc<CachedCredential>>) -> Sending,
    ) -> Result<Result<T, FailedAttempt>, Failure>
    where
        Sending: Future<Output = Result<Result<T, FailedAttempt>, Failure>>,
    {
        let Some((authenticator, mut cached)) =
            self.authenticator.as_ref().zip(self.credential().await?)
        else {
            return send(None).await;
        };

        let mut first_refusal = None;
        loop {
            let mut failed = match send(Some(cached.clone())).await? {
                Err(failed) if is_refusal(&failed.error, &cached.credential.secret) => failed,
                other => return Ok(other),
            };
            // A credential that was fetched after the first refusal cannot be merely stale.
            if first_refusal.is_some_and(|time| cached.fetched_at >= time) {
                return Ok(Err(failed));
            }
            first_refusal.get_or_insert_with(Instant::now);

            match authenticator.cache.replace(&cached).await {
                Ok(Some(replacement)) if failed.usage == Usage::default() => {
                    cached = replacement;
                    continue;
                }
                // The attempt's cost must be journalled, so the retry is left to the supervisor.
                Ok(Some(_)) => failed.error.kind = ErrorKind::Unusable,
                // A source with a cache of its own gives a new credential only after the expiry.
                Ok(None) if is_about_to_expire(&cached) => {
                    failed.error.kind = ErrorKind::CredentialsUnavailable;
                }
                Ok(None) => {}
                Err(error) => failed.error = error,
            }
            return Ok(Err(failed));
        }
    }
}

/// Whether another credential might fare better. Some gateways answer an expired key with a plain
/// 403, which on the clouds means a missing permission.
fn is_refusal(error: &ApiError, secret: &Secret) -> bool {
    let is_forbidden = error.kind == ErrorKind::Denied && error.status == Some(403);
    error.kind == ErrorKind::BadKey || (is_forbidden && matches!(secret, Secret::Key(_)))
}

fn is_about_to_expire(cached: &CachedCredential) -> bool {
    let now = SystemTime::now();
    cached.credential.expires_at.is_some_and(|expiry| (now..now + CLOCK_SKEW).contains(&expiry))
}
