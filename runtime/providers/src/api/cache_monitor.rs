//! Detects cache breaks by comparing each request with the last one that was answered.
//!
//! Only checksums of that request are kept, in the journal, so the check works across processes.

use serde_json::{Map, Value};
use troupe_core::{CacheCheck, CacheStatus, ModelName, RequestFingerprint, RequestPart};

use super::body::OUTPUT_LIMIT_FIELDS;

/// Tracks the checksums of one append-only list of messages.
#[derive(Default)]
pub(crate) struct CacheMonitor {
    /// The checksums of the parts that precede the messages, in the order of `RequestPart::BEFORE_MESSAGES`.
    head: [u32; 4],
    /// The length of a prefix of the list whose checksum is known, so only new bytes are hashed.
    prefix_length: usize,
    prefix_checksum: u32,
}

impl CacheMonitor {
    /// Creates a monitor for a body with these `fields`, whose list begins with `preamble`.
    pub(crate) fn new(model: &ModelName, mut fields: Map<String, Value>, preamble: &[u8]) -> Self {
        // The output limit may change without affecting the cache.
        fields.retain(|key, _| key != "model" && !OUTPUT_LIMIT_FIELDS.contains(&key.as_str()));
        let mut take = |key| fields.shift_remove(key).unwrap_or_default().to_string().into_bytes();
        let tools = take("tools");
        let system = [&take("system"), &take("instructions"), preamble].concat();
        let settings = Value::Object(fields).to_string().into_bytes();

        let parts = [model.to_string().into_bytes(), tools, system, settings];
        Self { head: parts.map(|bytes| crc32fast::hash(&bytes)), ..Self::default() }
    }

    /// Compares the request whose messages are `list` with the `previous` request.
    pub(crate) fn check(
        &mut self,
        list: &[u8],
        previous: Option<RequestFingerprint>,
    ) -> CacheCheck {
        let finding = match previous {
            Some(previous) => self.compare(list, &previous),
            None => CacheStatus::First,
        };
        let fingerprint = RequestFingerprint {
            head: self.head,
            bytes: list.len(),
            messages: self.checksum(list),
        };
        CacheCheck::new(finding, fingerprint)
    }

    fn compare(&mut self, list: &[u8], previous: &RequestFingerprint) -> CacheStatus {
        let mut extends_previous = false;
        if let Some(prefix) = list.get(..previous.bytes) {
            self.prefix_checksum = self.checksum(prefix);
            self.prefix_length = prefix.len();
            extends_previous = self.prefix_checksum == previous.messages;
        }

        for (index, part) in RequestPart::BEFORE_MESSAGES.into_iter().enumerate() {
            if self.head[index] != previous.head[index] {
                return CacheStatus::Broke { part, cause: None };
            }
        }
        if extends_previous {
            CacheStatus::Appended
        } else {
            CacheStatus::Broke { part: RequestPart::Messages, cause: None }
        }
    }

    /// The checksum of `bytes`, which must be a prefix of the list.
    fn checksum(&self, bytes: &[u8]) -> u32 {
        let Some(new_bytes) = bytes.get(self.prefix_length..) else {
            return crc32fast::hash(bytes);
        };
        let mut hasher = crc32fast::Hasher::new_with_initial(self.prefix_checksum);
        hasher.update(new_bytes);
        hasher.finalize()
    }
}
