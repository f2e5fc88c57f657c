//! The connected clients, and the tokens that admit new ones.

mod client;
mod deferred_opens;
mod registry;
mod tokens;

pub(crate) use client::ClientState;
pub(crate) use deferred_opens::OpenRequest;
pub(crate) use registry::ClientRegistry;
pub(crate) use tokens::Tokens;
