//! Runs the user's `verify` command on each answer, before a run ends as done.

use troupe_core::rules;
use troupe_core::state::VerifyState;
use troupe_core::{Event, Outcome};

use crate::context::Context;
use crate::{TaskEffect, VerifyResult};

#[derive(Default)]
pub(crate) struct Verifier {
    step: VerifyStep,
}

#[derive(Default, PartialEq)]
enum VerifyStep {
    #[default]
    Idle,
    /// The command must not depend on the agent's servers, nor find their ports taken.
    StoppingJobs,
    /// The command runs since the record with this `seq`.
    Running(u64),
}

impl Verifier {
    /// Whether the run's answer has yet to pass the command.
    pub(crate) fn is_due(context: &Context) -> bool {
        let state = context.state();
        state.verify.is_some()
            && state.run.verify == VerifyState::Pending
            && !state.run.only_compacts
    }

    /// Gives whether the verification is new, so that the caller must stop the run's jobs.
    pub(crate) fn request(&mut self) -> bool {
        let is_new = self.step == VerifyStep::Idle;
        if is_new {
            self.step = VerifyStep::StoppingJobs;
        }
        is_new
    }

    /// Starts the command if it was requested. The caller knows that no call is running.
    pub(crate) fn start_if_requested(&mut self, context: &mut Context) {
        if self.step == VerifyStep::StoppingJobs
            && let Some(verification) = &context.state().verify
        {
            let command = verification.command.clone();
            let seq = context.record(Event::VerifyStarted { command: command.clone() });
            self.step = VerifyStep::Running(seq);
            context.emit(TaskEffect::RunVerify { seq, command });
        }
    }

    pub(crate) fn cancel(&mut self, context: &mut Context) {
        if let VerifyStep::Running(_) = std::mem::take(&mut self.step) {
            context.emit(TaskEffect::CancelVerify);
        }
    }

    /// Journals the result. Gives the run's outcome if no answer could change that result.
    pub(crate) fn finish(
        &mut self,
        seq: u64,
        result: VerifyResult,
        context: &mut Context,
    ) -> Option<Outcome> {
        if self.step != VerifyStep::Running(seq) {
            return None;
        }
        self.step = VerifyStep::Idle;

        let problem = match result {
            VerifyResult::Passed => None,
            VerifyResult::Failed(problem) => Some(problem),
            VerifyResult::NotStarted(problem) => {
                let command = &context.state().verify.as_ref()?.command;
                return Some(rules::verify_failure_outcome(command, &problem));
            }
        };
        context.record(Event::VerifyEnded { problem });
        None
    }
}
