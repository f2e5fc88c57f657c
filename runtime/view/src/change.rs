//! What a record changes in the view.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Approval, CallId, Output, Question, SessionId};

use crate::{CallView, Notice};

/// One thing that a record changes. A change of a call carries the call's whole state, so a front
/// end can insert or replace the call by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ViewChange {
    /// A call has started.
    CallStarted {
        /// The call.
        call: CallView,
    },
    /// A running call has a new job, sub-agent, report from its sub-agent, or wait for the user.
    CallUpdated {
        /// The call.
        call: CallView,
    },
    /// The caller has been given an interim result, and the call runs on as a job.
    CallDetached {
        /// The call.
        call: CallView,
    },
    /// A call has its final result or was cut short. This may be the call's only change.
    CallEnded {
        /// The call.
        call: CallView,
    },
    /// A call that was cut short is open again, because a new run has started.
    CallResumed {
        /// The call.
        call: CallView,
    },
    /// An approval or a question waits for the user.
    AskOpened {
        /// The `seq` of the record that asks, which an answer must name.
        seq: u64,
        /// What is asked.
        ask: UserAsk,
    },
    /// An approval or a question has been answered or withdrawn.
    AskClosed {
        /// The `seq` of the record that asked.
        seq: u64,
        /// What was asked.
        ask: UserAsk,
        /// Whether it was an approval that the user granted.
        allowed: bool,
    },
    /// The runtime did something that the user may want to know.
    Notice {
        /// What to show.
        notice: Notice,
    },
    /// Everything that came from the record `to` or a later record no longer counts.
    Rewound {
        /// The `seq` of the first record that was taken back.
        to: u64,
    },
    /// A change that a later release added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl ViewChange {
    /// The call that has changed, if this is a change of a call.
    pub fn call(&self) -> Option<&CallView> {
        match self {
            Self::CallStarted { call }
            | Self::CallUpdated { call }
            | Self::CallDetached { call }
            | Self::CallEnded { call }
            | Self::CallResumed { call } => Some(call),
            _ => None,
        }
    }

    /// The call and its result, if this change gives a caller its result. For a background call
    /// that is the interim result, and not the end of the job.
    pub fn result_for_caller(&self) -> Option<(&CallView, &Output)> {
        let call = match self {
            Self::CallDetached { call } => call,
            Self::CallEnded { call } if call.job.is_none() => call,
            _ => return None,
        };
        Some((call, call.output.as_deref()?))
    }
}

/// Something that a session or one of its sub-agents asks of the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum UserAsk {
    /// Permission for a call.
    Approval(Arc<Approval>),
    /// A question from the model.
    Question(Arc<Question>),
}

impl UserAsk {
    /// The session that asks, and the call within that session.
    pub(crate) fn source(&self) -> (&SessionId, CallId) {
        match self {
            Self::Approval(approval) => (&approval.agent, approval.call),
            Self::Question(question) => (&question.agent, question.call),
        }
    }
}
