//! What a Troupe session is made of, with no actors, sockets or clocks in it.
//!
//! A session is the fold of its [`journal`] of [`Event`]s into a [`State`] and a [`Transcript`].
//! The [`turn`] loop proposes the next step from that state, and the [`rules`] decide what comes
//! of it. Programs embed `troupe-actors`; this crate is one of its internals.

pub mod config;
mod event;
mod id;
pub mod journal;
mod model;
mod output;
pub mod rules;
mod setup;
pub mod state;
pub mod text;
mod transcript;
pub mod turn;
mod usage;

pub use event::{Event, Note, Outcome, Record, StopReason, Timestamp, Todo, TodoStatus, Topic};
pub use id::{CallId, Digest, JobId, SessionId};
pub use model::{Block, CallForm, Failure, FailureKind, Reply, Stop, ToolCall};
pub use output::{FileVersion, Image, Output, Payload};
pub use setup::{Autonomy, Effort, ModelName, ParseError, Setup, ToolMode, ToolSpec};
pub use state::State;
pub use transcript::{Message, Transcript, UserTurn};
pub use usage::{Tally, Usage};
