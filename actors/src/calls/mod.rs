//! Running tool calls and Scripts. Each runs in an actor of its own, and reports to its session
//! through [`CallEvent`]s.

mod delegation;
mod event;
mod script;
mod tool_executor;

pub(crate) use delegation::{DelegationTarget, SubAgent};
pub(crate) use event::{CallContext, CallEvent, CallEventSender};
pub(crate) use script::{IsolateMsg, Recording, Recordings, ScriptDeps, ScriptIsolate};
pub(crate) use tool_executor::{Approver, ExecutorMsg, ToolDeps, ToolExecutor, ToolInvocation};
