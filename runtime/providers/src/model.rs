//! The traits through which a session sends requests to a model.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use troupe_core::model::Profile;
use troupe_core::rules::OutputCapacity;
use troupe_core::{Failure, ModelResponse, RequestPrefix, Transcript};
use troupe_journal::SessionFiles;

/// A model that sessions can talk to.
pub trait Model: Send + Sync {
    /// Starts a conversation for the session that is stored in `files`.
    fn start_conversation(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation>;

    /// The output limits of one response to a request that begins with `setup`.
    fn output_limits(&self, _setup: &RequestPrefix, profile: &Profile) -> OutputCapacity {
        OutputCapacity::from_profile(profile)
    }

    /// Whether tools can be declared later in a conversation without invalidating the cache.
    fn supports_late_tools(&self) -> bool {
        false
    }
}

/// One session's requests to a model. Messages are encoded once, so the work of a request depends
/// only on its new messages.
pub trait Conversation: Send {
    /// Prepares one attempt to get a response to `transcript`. Dropping the future cancels the
    /// attempt.
    fn request(&mut self, transcript: &Transcript, on_delta: DeltaSink) -> AttemptFuture;

    /// Prepares a repeat of the last request with minimal output, which renews its cache entry.
    fn renew_cache(&mut self, _: &Transcript) -> Option<AttemptFuture> {
        None
    }
}

/// One attempt at one request.
pub type AttemptFuture = BoxFuture<'static, Result<ModelResponse, Failure>>;

/// A callback that receives the progress of a streaming response.
pub type DeltaSink = Arc<dyn Fn(Delta) + Send + Sync>;

/// Progress of a streaming response. Deltas are never stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    /// Some bytes arrived.
    Bytes,
    /// The provider has read the request, and its response has begun.
    Began,
    /// More text.
    Text(String),
    /// More reasoning.
    Reasoning(String),
    /// The number of bytes added to a tool call's input.
    CallInput(usize),
}
