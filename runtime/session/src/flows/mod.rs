//! The steps that involve several parts. A module calls only the modules listed before it: `records`,
//! `run_start`, `run_end`, then `requests`, `calls`, `agents` and `commands`, and last `alarms`.

pub(crate) mod agents;
pub(crate) mod alarms;
pub(crate) mod calls;
pub(crate) mod commands;
pub(crate) mod records;
pub(crate) mod requests;
pub(crate) mod run_end;
pub(crate) mod run_start;

use troupe_core::CallId;

use crate::parts::{
    AgentChoice, Approvals, CallTable, Children, ContextNotes, Hooks, RequestDriver, RunKind,
    RunLifecycle, TurnLoopMonitor, Verifier,
};
use crate::{PromptInput, ReplyId, RunCommand};

/// All of a session's state that is not in its journal.
pub(crate) struct Parts {
    pub(crate) run: RunLifecycle,
    pub(crate) requests: RequestDriver,
    pub(crate) calls: CallTable,
    pub(crate) approvals: Approvals,
    pub(crate) children: Children,
    pub(crate) notes: ContextNotes,
    pub(crate) hooks: Hooks,
    pub(crate) verifier: Verifier,
    pub(crate) turn_loop: TurnLoopMonitor,
    /// The commands that wait while hooks run for the first of them.
    commands: std::collections::VecDeque<(RunCommand, ReplyId)>,
    pub(crate) disk_wait: Option<DiskWait>,
    closing: Closing,
}

/// What goes on when the result of a [`DiskRequest`](crate::DiskRequest) comes. No other input is
/// handled meanwhile, so whatever was checked before the request still holds after it.
pub(crate) enum DiskWait {
    StartRun(RunKind, ReplyId),
    Steer(PromptInput, ReplyId),
    SetModel(ReplyId),
    ResumeAgent(CallId, AgentChoice, ReplyId),
}

#[derive(PartialEq)]
enum Closing {
    NotAsked,
    Asked,
    Begun,
}

impl Parts {
    pub(crate) fn new(last_seq: u64) -> Self {
        Self {
            run: RunLifecycle::default(),
            requests: RequestDriver::default(),
            calls: CallTable::default(),
            approvals: Approvals::default(),
            children: Children::default(),
            notes: ContextNotes::default(),
            hooks: Hooks::default(),
            verifier: Verifier::default(),
            turn_loop: TurnLoopMonitor::new(last_seq),
            commands: Default::default(),
            disk_wait: None,
            closing: Closing::NotAsked,
        }
    }
}
