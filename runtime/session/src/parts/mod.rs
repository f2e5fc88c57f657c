//! The state of a session, in parts. No part calls another: `flows` joins them.

mod approvals;
mod call_table;
mod children;
mod context_notes;
mod hooks;
mod request_driver;
mod run_lifecycle;
mod turn_loop_monitor;
mod verifier;

pub(crate) use approvals::Approvals;
pub(crate) use call_table::{CallTable, close_open_work, open_calls};
pub(crate) use children::{AgentChoice, Children};
pub(crate) use context_notes::{ContextNotes, GitStatusTrigger};
pub(crate) use hooks::{CommandHookVerdict, Hooks, stopped_by};
pub(crate) use request_driver::{RequestDecision, RequestDriver};
pub(crate) use run_lifecycle::{PendingRun, RunKind, RunLifecycle};
pub(crate) use turn_loop_monitor::TurnLoopMonitor;
pub(crate) use verifier::Verifier;
