//! The sessions: those in memory, those on disk, and how a client finds and opens them.
//!
//! Each session id has a fair lock. Requests take it before they act, so they keep their order even
//! while the session is being reopened or rewound. Only a prompt that waits for an MCP server lets
//! later requests pass.

mod live;
mod lookup;
mod opening;
mod registry;
mod stored;

pub(crate) use live::{FollowerGuard, LiveSession, send_message};
pub(crate) use lookup::SessionLookup;
pub(crate) use opening::SessionOpener;
pub(crate) use registry::{SessionGuard, SessionRegistry};
