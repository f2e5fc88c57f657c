//! What a client follows. Nothing is queued for the client: each `next` reads on from where the last ended.

mod registry;
mod session_follower;
mod view_fold;

pub(crate) use registry::Subscriptions;
pub(crate) use session_follower::SessionFollower;
