//! The model APIs. Provider formats appear here and nowhere else.
//!
//! A [`Model`] turns a session's transcript into a request, and the streamed response into one
//! complete reply or a classified failure. The supervisor decides about retries: a model resends a
//! request only with a renewed credential, or without an optional feature that its server has
//! rejected. Programs embed `troupe-actors`; this crate is one of its internals.

mod api;
mod api_error;
mod aws;
mod catalog;
mod credentials;
mod env;
mod error;
mod hosts;
mod http;
mod model;
mod models;
mod web_search;

pub use api::stream::decode_stream;
pub use catalog::Catalog;
pub use error::ProviderError;
pub use hosts::KeyState;
pub use model::{AttemptFuture, Conversation, Delta, DeltaSink, Model};
pub use models::custom::{Provider, Request};
pub use models::remote::probe::ProbeResult;
pub use web_search::{PageAccess, SearchAnswer, SearchResult, WebSearcher};
