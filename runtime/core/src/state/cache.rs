//! What the provider's prompt cache should hold for a session.

use serde::{Deserialize, Serialize};

use crate::{
    CacheBreakCause, Event, FailureKind, ModelResponse, Record, RequestFingerprint, Timestamp,
};

/// A provider that does not report its cache writes never caches a shorter prompt.
const MIN_CACHED_TOKENS: u64 = 1024;

/// The cache entry that the last answered request left.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CacheState {
    /// The checksums of that request.
    pub sent: Option<RequestFingerprint>,
    /// How many tokens the next request should read from the cache.
    pub tokens: u64,
    /// When the entry was last read or written. Its lifetime counts from the start of a request.
    pub last_used_at: Timestamp,
    /// When the latest request started.
    pub last_request_at: Timestamp,
    /// Whether the provider has reported any caching.
    pub is_reported: bool,
    /// Why the next request will not extend the last, if it will not.
    pub break_cause: Option<CacheBreakCause>,
    /// How often the entry has been renewed.
    pub renewals: u32,
}

impl CacheState {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Request { .. } => self.last_request_at = record.at,
            Event::Configured(_) => {
                self.break_cause = Some(CacheBreakCause::Setup);
                self.is_reported = false;
            }
            Event::Compacted { .. } => {
                self.break_cause = self.break_cause.or(Some(CacheBreakCause::Compaction))
            }
            Event::RequestFailed { failure, .. } if failure.kind == FailureKind::StaleReasoning => {
                self.break_cause = self.break_cause.or(Some(CacheBreakCause::StaleReasoning));
            }
            Event::CacheRenewed { .. } => {
                self.last_used_at = record.at;
                self.renewals += 1;
            }
            Event::Response(reply) => self.apply_response(reply),
            _ => {}
        }
    }

    fn apply_response(&mut self, response: &ModelResponse) {
        let usage = response.usage;
        let written = usage.cache_creation_input_tokens;
        let reported = usage.cache_read_input_tokens.saturating_add(written);
        // A provider that reports no write is assumed to have cached the whole prompt.
        let is_cached_whole = written == 0 && usage.prompt_tokens() >= MIN_CACHED_TOKENS;

        self.sent = response.cache.map(|check| check.sent);
        self.tokens = if is_cached_whole { usage.prompt_tokens() } else { reported };
        self.last_used_at = self.last_request_at;
        self.is_reported |= reported > 0;
        self.break_cause = response.withdrawn.then_some(CacheBreakCause::Refusal);
        self.renewals = 0;
    }
}
