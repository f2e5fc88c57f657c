//! What the provider's prompt cache should hold for a session.

use serde::{Deserialize, Serialize};

use crate::{Event, FailureKind, Fingerprint, Record, Reply, Rewrite, Timestamp};

/// A provider that does not report its cache writes never caches a shorter prompt.
const MIN_CACHED_TOKENS: u64 = 1024;

/// The cache entry that the last answered request left.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cache {
    /// The checksums of that request.
    pub sent: Option<Fingerprint>,
    /// How many tokens the next request should read from the cache.
    pub tokens: u64,
    /// When the entry was last read or written. Its lifetime counts from the start of a request.
    #[serde(rename = "used")]
    pub used: Timestamp,
    /// When the latest request started.
    #[serde(rename = "asked")]
    pub asked: Timestamp,
    /// Whether the provider has reported any caching.
    pub is_reported: bool,
    /// Why the next request will not extend the last, if it will not.
    #[serde(rename = "rewrite")]
    pub rewrite: Option<Rewrite>,
    /// How often the entry has been renewed.
    pub renewals: u32,
}

impl Cache {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Request { .. } => self.asked = record.at,
            Event::Configured(_) => {
                self.rewrite = Some(Rewrite::Setup);
                self.is_reported = false;
            }
            Event::Compacted { .. } => self.rewrite = self.rewrite.or(Some(Rewrite::Compaction)),
            Event::RequestFailed { failure, .. } if failure.kind == FailureKind::StaleReasoning => {
                self.rewrite = self.rewrite.or(Some(Rewrite::StaleReasoning));
            }
            Event::CacheRenewed { .. } => {
                self.used = record.at;
                self.renewals += 1;
            }
            Event::Response(reply) => self.apply_response(reply),
            _ => {}
        }
    }

    fn apply_response(&mut self, response: &Reply) {
        let usage = response.usage;
        let written = usage.cache_creation_input_tokens;
        let reported = usage.cache_read_input_tokens.saturating_add(written);
        // A provider that reports no write is assumed to have cached the whole prompt.
        let is_cached_whole = written == 0 && usage.prompt_tokens() >= MIN_CACHED_TOKENS;

        self.sent = response.cache.map(|check| check.sent);
        self.tokens = if is_cached_whole { usage.prompt_tokens() } else { reported };
        self.used = self.asked;
        self.is_reported |= reported > 0;
        self.rewrite = response.withdrawn.then_some(Rewrite::Refusal);
        self.renewals = 0;
    }
}
