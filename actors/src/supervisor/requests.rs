//! The Session's steps, and what becomes of its requests.

use tokio_util::task::AbortOnDropHandle;
use troupe_core::gate::Lesson;
use troupe_core::state::Phase;
use troupe_core::turn::{self, Step};
use troupe_core::{Event, Failure, FailureKind, Reply, Tally, Usage, rules};
use troupe_providers::Delta;

use super::{Handled, Report, Supervision};
use crate::Update;
use crate::admission::{Admission, Application};
use crate::tree::tell;
use crate::watchdog::Alarm;

/// What a response is taken to have, until it has come.
const LIKELY_OUTPUT_TOKENS: u64 = 1_000;

/// Where a run's next or current request stands.
pub(super) enum Standing {
    None,
    Waiting { _task: AbortOnDropHandle<()> },
    Admitted(Admission),
}

impl Supervision {
    pub(super) fn review(&mut self, step: Step) -> Handled {
        match step {
            _ if !self.is_working() => Ok(()),
            Step::Ask => {
                if !self.is_queued() {
                    self.move_up_if_stuck()?;
                }
                self.apply();
                Ok(())
            }
            Step::Call(call) => self.call_from_model(call),
            Step::Finish => self.try_to_finish(),
        }
    }

    /// Asks for admission, unless that has been done.
    fn apply(&mut self) {
        let (Some(purse), false) = (self.purse().cloned(), self.is_queued()) else { return };
        let cast = &self.terms.cast;
        let request = Application {
            seat: self.rank.seat.clone(),
            purse,
            estimate: self.estimate(),
            model: cast.setup.model.clone(),
            top: self.rank.top.clone(),
            prefix: cast.prefix,
        };
        self.applications += 1;
        let (shared, myself, application) =
            (self.shared.clone(), self.myself.clone(), self.applications);
        let _task = AbortOnDropHandle::new(tokio::spawn(async move {
            let admission = request.wait(&shared).await.into();
            tell(&myself, Report::Admitted { application, admission }.into());
        }));
        self.set_standing(Standing::Waiting { _task });
    }

    /// What one request is likely to spend, with none of its input cached.
    pub(super) fn estimate(&self) -> Tally {
        let input_tokens = self.ledger.state().context.tokens;
        let usage = Usage { input_tokens, output_tokens: LIKELY_OUTPUT_TOKENS, ..Usage::default() };
        Tally::new(
            1,
            usage,
            self.terms.cast.profile.prices.as_ref().map(|prices| prices.cost(usage)),
        )
    }

    /// The rules are asked only now, since much may have been spent or said during the wait.
    pub(super) fn admitted(&mut self, application: u64, admission: Admission) -> Handled {
        if application != self.applications || !self.is_queued() {
            return Ok(());
        }
        self.set_standing(Standing::None);
        let state = self.ledger.state();
        if state.phase == Phase::BackingOff {
            self.decide(rules::before_retrying)?;
        } else if turn::next(state) == Some(Step::Ask) {
            self.tell_of_servers()?;
            self.decide(rules::before_asking)?;
        }
        if self.is_working() && matches!(self.ledger.state().phase, Phase::Streaming(_)) {
            self.set_standing(Standing::Admitted(admission));
        }
        Ok(())
    }

    pub(super) fn is_queued(&self) -> bool {
        self.run.as_ref().is_some_and(|run| matches!(run.standing, Standing::Waiting { .. }))
    }

    /// Makes room for another request, if this session's is over.
    pub(super) fn release_admission(&mut self) {
        if !matches!(self.ledger.state().phase, Phase::Streaming(_)) && self.admission().is_some() {
            self.set_standing(Standing::None);
        }
    }

    pub(super) fn admission(&mut self) -> Option<&mut Admission> {
        match &mut self.run.as_mut()?.standing {
            Standing::Admitted(admission) => Some(admission),
            _ => None,
        }
    }

    fn set_standing(&mut self, standing: Standing) {
        if let Some(run) = &mut self.run {
            run.standing = standing;
        }
    }

    pub(super) fn streamed(&mut self, request: u64, delta: Delta) -> Handled {
        if self.awaits(request)
            && let Some(admission) = self.admission()
        {
            admission.began();
        }
        // The model takes longer to write a Script than a worker takes to start.
        let setup = self.ledger.state().setup.as_ref();
        if matches!(delta, Delta::Began)
            && setup.is_some_and(|setup| setup.tool_mode != crate::ToolMode::Direct)
        {
            self.shared.engine.prepare();
        }
        match delta {
            _ if !self.awaits(request) || self.ledger.state().run.summary.is_some() => {}
            Delta::Text(text) if !text.is_empty() => self.ledger.publish(Update::Text(text.into())),
            Delta::Reasoning(text) => self.ledger.publish(Update::Reasoning(text.into())),
            Delta::Text(_) | Delta::Bytes | Delta::Began => {}
        }
        Ok(())
    }

    pub(super) fn answered(&mut self, request: u64, result: Result<Reply, Failure>) -> Handled {
        if !self.awaits(request) {
            return Ok(());
        }
        self.clear_alarm(Alarm::Silence(request));
        self.clear_alarm(Alarm::Deadline(request));
        if let Some(admission) = self.admission() {
            admission.learn(Lesson::of(&result));
        }
        match result {
            Ok(reply) if self.ledger.state().run.summary.is_some() => {
                self.decide(|it| rules::after_summary(it, &reply))
            }
            Ok(reply) => {
                let reply =
                    rules::check_cache(self.ledger.state(), &self.terms.cast.profile, reply);
                self.record(Event::Response(reply.into()))
            }
            Err(failure) => self.request_failed(failure),
        }
    }

    pub(super) fn fell_silent(&mut self, request: u64) -> Handled {
        let limit = humantime::format_duration(self.shared.config.limits.stream_silence);
        let message = format!("the model sent nothing for {limit} (limits.stream_silence)");
        self.answered(request, Err(Failure::new(FailureKind::Passing, message)))
    }

    pub(super) fn ran_too_long(&mut self, request: u64) -> Handled {
        let limit = humantime::format_duration(self.shared.config.limits.response_deadline);
        let message = format!("the response took over {limit} (limits.response_deadline)");
        self.answered(request, Err(Failure::new(FailureKind::Deadline, message)))
    }

    pub(super) fn retry(&mut self) -> Handled {
        if self.ledger.state().phase == Phase::BackingOff && self.is_working() {
            self.apply();
        }
        Ok(())
    }

    fn awaits(&self, request: u64) -> bool {
        self.ledger.state().phase == Phase::Streaming(request)
    }
}
