//! The model APIs. Provider formats appear here and nowhere else.
//!
//! A [`Model`] turns a session's [`Transcript`] into a request, and the streamed answer into one
//! whole [`Reply`] or a classified [`Failure`]. Retrying is the supervisor's decision: a model
//! sends a request again only to leave out an optional feature that its server has refused.
//! Programs embed `troupe-actors`; this crate is one of its internals.

mod api;
mod aws;
mod body;
mod catalog;
mod custom;
mod env;
mod hosts;
mod http;
mod listing;
mod monitor;
mod optional;
mod preset;
mod probe;
mod problem;
mod remote;
mod roots;
mod scripted;
mod stream;

use std::sync::Arc;

pub use catalog::{Catalog, ProviderError};
pub use custom::{Provider, Request};
use futures_util::future::BoxFuture;
pub use listing::KeyState;
pub use probe::Probed;
pub use stream::decode_stream;
use troupe_core::model::Profile;
use troupe_core::rules::ModelOutput;
use troupe_core::{Failure, Reply, Setup, Transcript};
use troupe_journal::SessionFiles;

/// A model that sessions can talk to.
pub trait Model: Send + Sync {
    /// Begins to follow the session that is kept in `files`.
    fn converse(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation>;

    /// How much it writes in one response to a request that begins with `setup`.
    fn output(&self, _setup: &Setup, profile: &Profile) -> ModelOutput {
        ModelOutput::of(profile)
    }

    /// Whether a tool can be declared to it later, at no cost to the cache.
    fn takes_late_tools(&self) -> bool {
        false
    }
}

/// One session's dealings with a model. It remembers what it has encoded, so that a request costs
/// only what is new in it.
pub trait Conversation: Send {
    /// Prepares one attempt at answering `transcript`. Dropping the future abandons it.
    fn request(&mut self, transcript: &Transcript, live: Live) -> Attempt;

    /// Prepares the last request again with next to no output, which renews its cache entry.
    fn renew(&mut self, _: &Transcript) -> Option<Attempt> {
        None
    }
}

/// One attempt at one request.
pub type Attempt = BoxFuture<'static, Result<Reply, Failure>>;

/// Told of a response while it arrives.
pub type Live = Arc<dyn Fn(Delta) + Send + Sync>;

/// A sign of life from a response. None of it is kept.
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
    /// So many more bytes of a call's input.
    CallInput(usize),
}
