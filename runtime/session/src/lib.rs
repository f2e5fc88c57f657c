//! A session's decisions, with no I/O, clock or async.
//!
//! [`SessionCore::handle`] takes one [`Input`] and the time, and gives [`Effect`]s. The Supervisor
//! actor runs those effects in order, and feeds their results back as inputs. Programs embed
//! `troupe-actors`; this crate is one of its internals.
//!
//! The code has three layers, and each calls only the layers below it:
//!
//! 1. `session_core` routes each input.
//! 2. `flows` has the steps that involve several parts, such as starting or ending a run.
//! 3. `parts` has the state. A part has private fields, and calls no other part.

mod alarm;
mod context;
mod effect;
mod environment;
mod flows;
mod input;
mod parts;
mod session_core;
#[cfg(test)]
mod testing;

pub use alarm::Alarm;
pub use context::{Now, Settings};
pub use effect::{
    AgentStart, BudgetEffect, CallEffect, DiskRequest, Effect, HookCall, HookStage, JournalEffect,
    Progress, PublishEffect, Rejection, ReplyValue, RequestEffect, TaskEffect, TimerEffect,
    ToolStart, TurnLoopEffect,
};
pub use environment::{ControlTool, Environment, SessionModel, ToolKind};
pub use input::{
    AgentInput, BudgetDecision, CallInput, Command, DiskResult, Input, Outage, PromptInput,
    ReplyId, RequestInput, RunCommand, RunInputs, StreamPart, TaskInput, UnansweredRecord,
    UnfinishedWork, VerifyResult,
};
pub use session_core::{SessionCore, WaitingFor};
