//! The traits through which a session sends requests to a model.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use troupe_core::model::Profile;
use troupe_core::rules::ModelOutput;
use troupe_core::{Failure, Reply, Setup, Transcript};
use troupe_journal::SessionFiles;

/// A model that sessions can talk to.
pub trait Model: Send + Sync {
    /// Starts a conversation for the session that is stored in `files`.
    fn converse(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation>;

    /// The output limits of one response to a request that begins with `setup`.
    fn output(&self, _setup: &Setup, profile: &Profile) -> ModelOutput {
        ModelOutput::of(profile)
    }

    /// Whether tools can be declared later in a conversation without invalidating the cache.
    fn takes_late_tools(&self) -> bool {
        false
    }
}

/// One session's requests to a model. Messages are encoded once, so the work of a request depends
/// only on its new messages.
pub trait Conversation: Send {
    /// Prepares one attempt to get a response to `transcript`. Dropping the future cancels the
    /// attempt.
    fn request(&mut self, transcript: &Transcript, on_delta: Live) -> Attempt;

    /// Prepares a repeat of the last request with minimal output, which renews its cache entry.
    fn renew(&mut self, _: &Transcript) -> Option<Attempt> {
        None
    }
}

/// One attempt at one request.
pub type Attempt = BoxFuture<'static, Result<Reply, Failure>>;

/// A callback that receives the progress of a streaming response.
pub type Live = Arc<dyn Fn(Delta) + Send + Sync>;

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
