//! The ways in which a request to a model fails.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// An attempt at a request that gave no complete response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The class of the failure, which decides whether the request is retried.
    pub kind: FailureKind,
    /// The cause and, where there is one, the fix.
    pub message: String,
    /// How long the server asked clients to wait.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// Set if a permanent failure lies with the provider, and not with the request.
    #[serde(skip)]
    #[doc(hidden)]
    pub provider_fault: Option<ProviderFault>,
    /// The tokens that the failed attempt used.
    pub usage: Usage,
    /// The cost of those tokens in US dollars, if known.
    pub cost_usd: Option<f64>,
}

impl Failure {
    /// Sets the tokens that the attempt used, and their cost in US dollars.
    pub fn with_usage(self, usage: Usage, cost_usd: Option<f64>) -> Self {
        Self { usage, cost_usd, ..self }
    }

    /// Sets how long the provider asked clients to wait.
    pub fn with_retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    /// Creates a failure that used no tokens.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            provider_fault: None,
            usage: Usage::default(),
            cost_usd: Some(0.0),
        }
    }

    /// Creates a permanent failure that another provider may not have, such as an unknown model.
    #[doc(hidden)]
    pub fn from_provider_fault(fault: ProviderFault, message: impl Into<String>) -> Self {
        Self { provider_fault: Some(fault), ..Self::new(FailureKind::Permanent, message) }
    }
}

/// The classes of failure, each of which is handled differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// A transient failure, such as an overloaded server or a broken or silent stream.
    Passing,
    /// The account is over its rate limit.
    Throttled,
    /// No connection could be made.
    Unreachable,
    /// The response ran past its deadline.
    Deadline,
    /// The request does not fit the model's window.
    Overflow,
    /// The server truncated the request and answered the rest. `usage` has the tokens that it read.
    PromptCut,
    /// The response needed more output than the budget had reserved for it.
    OutputLimited,
    /// The provider rejected replayed reasoning.
    StaleReasoning,
    /// The provider answered, but the response cannot be used. The request is retried, and this
    /// does not count as an outage.
    Unusable,
    /// The response to a summary request is not a usable summary.
    UnusableSummary,
    /// The account's quota or credit is spent.
    Quota,
    /// The provider rejects the credentials, or has withdrawn their access to the model.
    Unauthorized,
    /// The provider's policy blocks the request. The request is not sent again, to any provider.
    Blocked,
    /// A retry cannot help, as with an unknown model or a malformed request.
    Permanent,
}

/// Why a provider rejected a request that has no known fault of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderFault {
    /// The server that answered is not the model's API.
    WrongServer,
    /// The provider does not serve the model, or not to this account.
    Denied,
}

impl FailureKind {
    /// Whether the failure is transient, and so should end without anyone's action.
    #[doc(hidden)]
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Passing | Self::Throttled | Self::Unreachable)
    }

    /// Whether the provider or the account is at fault and not the request, so that the same
    /// request can succeed later.
    #[doc(hidden)]
    pub fn is_unavailability(self) -> bool {
        self.is_transient() || matches!(self, Self::Quota | Self::Unauthorized)
    }

    /// Whether the request was too long for the model.
    #[doc(hidden)]
    pub fn is_too_long(self) -> bool {
        matches!(self, Self::Overflow | Self::PromptCut)
    }
}
