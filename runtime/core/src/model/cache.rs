//! How well requests used the provider's prompt cache.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of comparing one answered request with the previous request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CacheCheck {
    /// Whether the cache was read, and if not, why.
    #[serde(flatten)]
    pub finding: CacheStatus,
    /// Tokens that the provider had been sent before, and did not read from its cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lost_tokens: u64,
    /// The request's checksums, stored so that any process can compare the next request with them.
    #[doc(hidden)]
    pub sent: RequestFingerprint,
}

/// Checksums of the parts of a request as it was sent, without cache markers and the output limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequestFingerprint {
    /// The checksums of the model, the tools, the system prompt and the settings, in that order.
    pub head: [u32; 4],
    /// The length of the encoded messages, in bytes.
    pub bytes: usize,
    /// The checksum of the encoded messages.
    pub messages: u32,
}

/// Whether a request read the prompt cache, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum CacheStatus {
    /// There was no earlier request.
    First,
    /// The request extended the previous one, and the provider read its cache as expected.
    Appended,
    /// The request extended the previous one, but the cache entry had expired.
    Expired {
        /// How long the entry had been unused, in milliseconds.
        idle_ms: u64,
    },
    /// The request extended the previous one in time, but the provider did not read its cache.
    Missed,
    /// The request did not extend the previous one.
    Broke {
        /// The first part that differs.
        part: RequestPart,
        /// The reason that the journal gives. Unset if the change was not intended.
        cause: Option<CacheBreakCause>,
    },
}

/// A part of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestPart {
    /// The provider and its model.
    Model,
    /// The tools that are declared up front.
    Tools,
    /// The system prompt.
    System,
    /// The effort, and any other field of the body.
    Settings,
    /// The conversation.
    Messages,
}

impl RequestPart {
    /// The parts that precede the messages, ordered from the most costly to change to the least.
    #[doc(hidden)]
    pub const BEFORE_MESSAGES: [Self; 4] = [Self::Model, Self::Tools, Self::System, Self::Settings];
}

/// Why a session deliberately changed the start of its requests, which loses the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CacheBreakCause {
    /// The user or the router chose another model, effort or tool mode.
    Setup,
    /// A summary replaced the history.
    Compaction,
    /// The provider rejected earlier reasoning, which was then left out.
    StaleReasoning,
    /// The model refused a turn, which was then left out.
    Refusal,
}

impl CacheCheck {
    /// Creates a check from the comparison of bytes alone. The rules add the lost tokens later.
    #[doc(hidden)]
    pub fn new(finding: CacheStatus, sent: RequestFingerprint) -> Self {
        Self { finding, lost_tokens: 0, sent }
    }
}

impl fmt::Display for CacheStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::First => write!(f, "it was the first request"),
            Self::Appended => write!(f, "the request extended the last"),
            Self::Expired { idle_ms } => {
                let idle = humantime::format_duration(Duration::from_secs(idle_ms / 1000));
                write!(f, "the entry had expired after {idle}; the request extended the last")
            }
            Self::Missed => {
                write!(f, "the provider missed it, though the request extended the last")
            }
            Self::Broke { part, cause } => {
                let part = match part {
                    RequestPart::Model => "the model",
                    RequestPart::Tools => "the tools",
                    RequestPart::System => "the system prompt",
                    RequestPart::Settings => "the request's settings",
                    RequestPart::Messages => "earlier messages",
                };
                let cause = match cause {
                    Some(CacheBreakCause::Setup) => ", as was asked for",
                    Some(CacheBreakCause::Compaction) => " in a compaction",
                    Some(CacheBreakCause::StaleReasoning) => {
                        ", since the provider rejected their reasoning"
                    }
                    Some(CacheBreakCause::Refusal) => ", since a refused turn was left out",
                    None => {
                        ", though the session did not: its config, its files or Troupe itself did"
                    }
                };
                write!(f, "{part} changed{cause}")
            }
        }
    }
}

/// Prompt cache statistics over many requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct CacheStats {
    /// Requests that extended the previous request, whether or not the cache was read.
    #[serde(skip_serializing_if = "is_zero")]
    pub appended: u32,
    /// The appended requests for which the provider did not read its cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub missed: u32,
    /// The appended requests that came after the cache entry had expired.
    #[serde(skip_serializing_if = "is_zero")]
    pub expired: u32,
    /// Requests that changed earlier content for a known reason.
    #[serde(skip_serializing_if = "is_zero")]
    pub rewritten: u32,
    /// Requests that changed earlier content for no known reason.
    #[serde(skip_serializing_if = "is_zero")]
    pub broken: u32,
    /// Requests that were sent only to keep a cache entry alive.
    #[serde(skip_serializing_if = "is_zero")]
    pub renewals: u32,
    /// The US dollars that the cache saved, where prices are known.
    #[serde(skip_serializing_if = "is_zero")]
    pub saved_usd: f64,
}

impl CacheStats {
    pub(crate) fn for_request(status: Option<CacheStatus>, saved_usd: f64) -> Self {
        let base = Self { saved_usd, ..Self::default() };
        match status {
            None | Some(CacheStatus::First) => base,
            Some(CacheStatus::Appended) => Self { appended: 1, ..base },
            Some(CacheStatus::Missed) => Self { appended: 1, missed: 1, ..base },
            Some(CacheStatus::Expired { .. }) => Self { appended: 1, expired: 1, ..base },
            Some(CacheStatus::Broke { cause: Some(_), .. }) => Self { rewritten: 1, ..base },
            Some(CacheStatus::Broke { cause: None, .. }) => Self { broken: 1, ..base },
        }
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u32::saturating_sub, self.saved_usd - earlier.saved_usd)
    }

    fn combine(self, other: Self, counts: fn(u32, u32) -> u32, saved_usd: f64) -> Self {
        Self {
            appended: counts(self.appended, other.appended),
            missed: counts(self.missed, other.missed),
            expired: counts(self.expired, other.expired),
            rewritten: counts(self.rewritten, other.rewritten),
            broken: counts(self.broken, other.broken),
            renewals: counts(self.renewals, other.renewals),
            saved_usd,
        }
    }
}

impl AddAssign for CacheStats {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u32::saturating_add, self.saved_usd + other.saved_usd);
    }
}

pub(super) fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
