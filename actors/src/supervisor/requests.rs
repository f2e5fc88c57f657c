//! The Session's steps, and what becomes of its requests.

use troupe_core::state::Phase;
use troupe_core::turn::Step;
use troupe_core::{Event, Failure, FailureKind, Reply, rules};
use troupe_providers::Delta;

use super::{Handled, Supervision};
use crate::Update;
use crate::watchdog::Alarm;

impl Supervision {
    pub(super) fn review(&mut self, step: Step) -> Handled {
        match step {
            _ if !self.is_working() => Ok(()),
            Step::Ask => self.decide(rules::before_asking),
            Step::Call(call) => self.call_from_model(call),
            Step::Finish => self.decide(rules::before_finishing),
        }
    }

    pub(super) fn streamed(&mut self, request: u64, delta: Delta) -> Handled {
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
        match result {
            Ok(reply) if self.ledger.state().run.summary.is_some() => {
                self.decide(|it| rules::after_summary(it, &reply))
            }
            Ok(reply) => self.record(Event::Response(reply.into())),
            Err(failure) => self.decide(|it| rules::after_failure(it, failure, fastrand::f64())),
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
        match self.ledger.state().phase {
            Phase::BackingOff if self.is_working() => self.decide(rules::before_retrying),
            _ => Ok(()),
        }
    }

    fn awaits(&self, request: u64) -> bool {
        self.ledger.state().phase == Phase::Streaming(request)
    }
}
