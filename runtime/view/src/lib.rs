//! A session's records folded into calls, jobs and notices, for every front end.
//!
//! Give each record to a [`SessionView`], in order. It returns the [`ViewChange`]s that the record
//! causes, and the front end only has to draw them. The view does no I/O, and keeps only the calls
//! that are open, so a front end that shows history stores the ended calls itself.
//!
//! A follower may start at any record. It then gets [`ViewChange::CallEnded`] for some calls that
//! it never saw start, as every follower does for a call that was never run.

mod call;
mod change;
mod notice;
mod session;
#[cfg(test)]
mod tests;

pub use call::{CallAgent, CallJob, CallStatus, CallView, UserWait};
pub use change::{UserAsk, ViewChange};
pub use notice::{Notice, NoticeKind, NoticeTone, format_token_count};
pub use session::SessionView;
pub use troupe_core::call_label;
