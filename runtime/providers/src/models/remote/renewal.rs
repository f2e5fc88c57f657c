//! Sends a request again, with a new credential, when the provider has refused the old one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::time::Instant;
use troupe_core::{Failure, ModelResponse, Usage};

use super::RemoteModel;
use super::explain::explain;
use crate::DeltaSink;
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

    /// Like [`Self::send_once`], but a refused credential is replaced. The session sees nothing of
    /// that, so it uses up no retry.
    pub(super) async fn send_with_renewal(
        &self,
        body: Bytes,
        beta: Option<&'static str>,
        with_optional: bool,
        on_delta: &DeltaSink,
    ) -> Result<Result<ModelResponse, FailedAttempt>, Failure> {
        let Some((authenticator, mut cached)) =
            self.authenticator.as_ref().zip(self.credential().await?)
        else {
            return self.send_once(body, beta, with_optional, None, on_delta).await;
        };

        let mut first_refusal = None;
        loop {
            let sent = self.send_once(body.clone(), beta, with_optional, Some(&cached), on_delta);
            let mut failed = match sent.await? {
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
