//! Converts a server's tools and their results to the toolbox's types.

pub(crate) mod list;
pub(crate) mod result;
mod schema;
