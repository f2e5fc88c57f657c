//! The three kinds of [`Model`](crate::Model): behind an HTTP API, scripted by a file, or supplied
//! by the embedding program.

pub(crate) mod custom;
pub(crate) mod remote;
pub(crate) mod scripted;
