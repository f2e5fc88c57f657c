//! Where the run stands, and who waits for its result.

use std::time::Duration;

use troupe_core::{CallId, Outcome};

use crate::context::Context;
use crate::{PromptInput, ReplyId, ReplyValue, RunInputs};

/// What a run is for.
#[derive(Debug)]
pub(crate) enum RunKind {
    Prompt(PromptInput),
    /// To go on with the last run.
    Finish,
    /// To go on with the last run, because its prompt's key has come again.
    Repeat,
    /// To replace the history by a summary.
    Compact,
}

/// A run that has not been journalled yet.
pub(crate) struct PendingRun {
    pub(crate) kind: RunKind,
    pub(crate) inputs: RunInputs,
}

#[derive(Default)]
enum RunPhase {
    #[default]
    Idle,
    /// The run gives `git status` a moment before its first record.
    Starting(Box<PendingRun>),
    Working,
    /// All work has been cancelled. The run ends with this outcome once the work has reported.
    WindingDown(Outcome),
    /// Work that a resume could not take up is finishing.
    Suspending(Outcome),
    /// The rest of the work has been killed, and its actors are ending.
    KilledForSuspension(Outcome),
}

#[derive(Default)]
pub(crate) struct RunLifecycle {
    phase: RunPhase,
    /// How many runs there have been since the session was opened.
    number: u64,
    /// When the run was asked for, as uptime.
    started: Duration,
    /// The first call after the prompt that began the run, if a prompt did.
    first_prompted_call: Option<CallId>,
    replies: Vec<ReplyId>,
    is_taking_final_snapshot: bool,
}

impl RunLifecycle {
    /// Whether there is a run, in any phase.
    pub(crate) fn is_active(&self) -> bool {
        !matches!(self.phase, RunPhase::Idle)
    }

    /// Whether new work may begin.
    pub(crate) fn is_working(&self) -> bool {
        matches!(self.phase, RunPhase::Working)
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn started(&self) -> Duration {
        self.started
    }

    pub(crate) fn waiters(&self) -> &[ReplyId] {
        &self.replies
    }

    /// The kind of a run that is about to begin.
    pub(crate) fn pending_kind(&self) -> Option<&RunKind> {
        match &self.phase {
            RunPhase::Starting(pending) => Some(&pending.kind),
            _ => None,
        }
    }

    /// How the run will end, if it is winding down.
    pub(crate) fn wind_down_outcome(&self) -> Option<&Outcome> {
        match &self.phase {
            RunPhase::WindingDown(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// How the run will end, if it is being suspended.
    pub(crate) fn suspension_outcome(&self) -> Option<&Outcome> {
        match &self.phase {
            RunPhase::Suspending(outcome) | RunPhase::KilledForSuspension(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(crate) fn is_suspending(&self) -> bool {
        self.suspension_outcome().is_some()
    }

    pub(crate) fn has_killed_work(&self) -> bool {
        matches!(self.phase, RunPhase::KilledForSuspension(_))
    }

    /// Whether `call` was made before the prompt that began this run.
    pub(crate) fn is_before_prompt(&self, call: CallId) -> bool {
        self.first_prompted_call.is_some_and(|first| call < first)
    }

    pub(crate) fn start(&mut self, pending: PendingRun, reply: ReplyId, context: &Context) {
        let is_prompted = matches!(pending.kind, RunKind::Prompt(_));
        let next_turn = context.state().total.turns + 1;
        *self = Self {
            phase: RunPhase::Starting(pending.into()),
            number: self.number + 1,
            started: context.now.uptime,
            first_prompted_call: is_prompted.then(|| CallId::new(next_turn, 0)),
            replies: vec![reply],
            is_taking_final_snapshot: false,
        };
    }

    /// Has another sender get the run's result.
    pub(crate) fn join(&mut self, reply: ReplyId) {
        self.replies.push(reply);
    }

    /// Moves a run that is starting on to its work, and gives what it starts with.
    pub(crate) fn begin_work(&mut self) -> Option<PendingRun> {
        match std::mem::replace(&mut self.phase, RunPhase::Working) {
            RunPhase::Starting(pending) => Some(*pending),
            other => {
                self.phase = other;
                None
            }
        }
    }

    /// Gives false, and changes nothing, unless the run was working. The first outcome stands.
    pub(crate) fn wind_down(&mut self, outcome: Outcome) -> bool {
        let was_working = self.is_working();
        if was_working {
            tracing::debug!(?outcome, "run winding down");
            self.phase = RunPhase::WindingDown(outcome);
        }
        was_working
    }

    /// Gives false, and changes nothing, unless the run was working.
    pub(crate) fn suspend(&mut self, outcome: Outcome) -> bool {
        let was_working = self.is_working();
        if was_working {
            tracing::info!(?outcome, "run suspending");
            self.phase = RunPhase::Suspending(outcome);
        }
        was_working
    }

    /// Notes that the work of a run that is being suspended has been killed.
    pub(crate) fn mark_work_killed(&mut self) {
        if let RunPhase::Suspending(outcome) = &self.phase {
            self.phase = RunPhase::KilledForSuspension(outcome.clone());
        }
    }

    pub(crate) fn is_taking_final_snapshot(&self) -> bool {
        self.is_taking_final_snapshot
    }

    pub(crate) fn set_taking_final_snapshot(&mut self, is_taking: bool) {
        self.is_taking_final_snapshot = is_taking;
    }

    /// Forgets the run, and returns the senders that waited for it.
    pub(crate) fn reset(&mut self) -> Vec<ReplyId> {
        let idle = Self { number: self.number, ..Self::default() };
        std::mem::replace(self, idle).replies
    }

    /// Gives the result to every sender that waits for it.
    pub(crate) fn end(&mut self, outcome: &Outcome, is_suspended: bool, context: &mut Context) {
        let duration = context.now.uptime.saturating_sub(self.started);
        tracing::info!(?outcome, turns = context.state().run.tally.turns, "run over");
        for reply in self.reset() {
            let outcome = outcome.clone();
            context.reply(reply, ReplyValue::RunEnded { outcome, is_suspended, duration });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Fixture, interrupted};

    fn starting(fixture: &mut Fixture, kind: RunKind) -> RunLifecycle {
        let mut run = RunLifecycle::default();
        run.start(
            PendingRun { kind, inputs: RunInputs::default() },
            ReplyId(1),
            &fixture.context(),
        );
        run
    }

    #[test]
    fn a_run_begins_its_work_only_once() {
        let mut run = starting(&mut Fixture::new(), RunKind::Finish);
        assert!(run.is_active() && !run.is_working());

        assert!(run.begin_work().is_some());
        assert!(run.begin_work().is_none());
        assert!(run.is_working());
        assert!(RunLifecycle::default().begin_work().is_none());
    }

    #[test]
    fn the_first_reason_to_end_stands() {
        let mut run = starting(&mut Fixture::new(), RunKind::Finish);
        run.begin_work();

        assert!(run.wind_down(Outcome::Done));
        assert!(!run.wind_down(interrupted()));
        assert!(!run.suspend(interrupted()));
        assert_eq!(run.wind_down_outcome(), Some(&Outcome::Done));
    }

    #[test]
    fn every_sender_gets_the_result_with_the_time_since_the_start() {
        let mut fixture = Fixture::new();
        let mut run = starting(&mut fixture, RunKind::Finish);
        run.join(ReplyId(2));
        fixture.advance(Duration::from_secs(7));

        run.end(&Outcome::Done, false, &mut fixture.context());

        let ended = || ReplyValue::RunEnded {
            outcome: Outcome::Done,
            is_suspended: false,
            duration: Duration::from_secs(7),
        };
        assert_eq!(fixture.replies(), [(ReplyId(1), &ended()), (ReplyId(2), &ended())]);
        assert!(!run.is_active());
    }

    #[test]
    fn only_a_prompted_run_has_calls_from_before_its_prompt() {
        let mut fixture = Fixture::new();
        let earlier_call = CallId::new(0, 0);
        let prompted = starting(&mut fixture, RunKind::Prompt(PromptInput::default()));

        assert!(prompted.is_before_prompt(earlier_call));
        assert!(!prompted.is_before_prompt(CallId::new(1, 0)));
        assert!(!starting(&mut fixture, RunKind::Finish).is_before_prompt(earlier_call));
    }
}
