//! One session: its supervisor and turn loop, how it is opened, and the messages that it takes.

mod attachment;
mod child_session;
mod handle;
pub(crate) mod inspection;
#[allow(unnameable_types, reason = "no other crate may make an `Internal` message")]
mod internal_message;
mod mcp_prompts;
mod message;
mod model_adapter;
mod model_stream;
pub(crate) mod opening;
mod result;
mod services;
mod sub_agent;
mod supervisor;
mod turn_loop;
mod updates;
mod watchdog;

pub use attachment::Attachment;
pub(crate) use child_session::ChildSession;
pub use handle::SessionHandle;
pub use inspection::{Activity, AgentNode, RunningJob, Status};
pub use message::{Decision, Prompt, ReplyPort, SessionMsg};
pub use opening::{Resume, SessionOptions};
pub use result::{RunResult, StopReport};
pub(crate) use services::Services;
pub(crate) use supervisor::open;
pub use updates::{Cursor, Update, Updates};
