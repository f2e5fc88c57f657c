//! The Session's steps, and what becomes of its requests.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use troupe_core::gate::Lesson;
use troupe_core::rules::{self, Ruling};
use troupe_core::state::Phase;
use troupe_core::turn::{self, Step};
use troupe_core::{Event, Failure, FailureKind, Outcome, Reply};
use troupe_providers::Delta;

use super::{Handled, InternalMsg, Supervision};
use crate::Update;
use crate::base::actor::send_to;
use crate::limits::{Admission, AdmissionRequest};
use crate::session::watchdog::Alarm;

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
        let (Some(shared_budget), false) = (self.shared_budget().cloned(), self.is_queued()) else {
            return;
        };
        let resolved_model = &self.settings.resolved_model;
        let listener = self.myself.clone();
        let request = AdmissionRequest {
            slot: self.position.slot.clone(),
            shared_budget,
            need: self.request_need(),
            model: resolved_model.setup.model.clone(),
            top: self.position.top.clone(),
            prefix: resolved_model.prefix,
            on_outage: Arc::new(move |outage| send_to(&listener, InternalMsg::Held(outage).into())),
        };
        self.applications += 1;
        let (services, myself, application) =
            (self.services.clone(), self.myself.clone(), self.applications);
        let _task = AbortOnDropHandle::new(tokio::spawn(async move {
            let admission = request.wait(&services.limits).await.into();
            send_to(&myself, InternalMsg::Admitted { application, admission }.into());
        }));
        self.set_standing(Standing::Waiting { _task });
        self.stop_clock();
    }

    /// Gives up its place in line, and takes one for the model that it has now.
    pub(super) fn apply_again(&mut self) {
        self.set_standing(Standing::None);
        self.apply();
    }

    /// The rules are asked only now, since much may have been spent or said during the wait.
    pub(super) fn admitted(&mut self, application: u64, admission: Admission) -> Handled {
        if application != self.applications || !self.is_queued() {
            return Ok(());
        }
        let due = self.take_due_compaction_hooks(|this| match this.log.state().phase {
            Phase::BackingOff => this.consult(rules::before_retrying),
            _ => this.consult(rules::before_asking),
        });
        if !due.is_empty() {
            let _task = self.start_compaction_hooks(due, application, admission);
            self.set_standing(Standing::Waiting { _task });
            return Ok(());
        }
        self.set_standing(Standing::None);
        if self.log.state().phase == Phase::BackingOff {
            self.backing_off(false)?;
        } else {
            self.start_clock()?;
        }
        let state = self.log.state();
        let ruling = if state.phase == Phase::BackingOff {
            self.consult(rules::before_retrying)
        } else if turn::next(state) == Some(Step::Ask) {
            self.tell_of_servers()?;
            self.consult(rules::before_asking)
        } else {
            return Ok(());
        };
        if let Some(run) = &mut self.run {
            run.streamed_bytes = 0;
        }
        self.decide(|_| within_budget(ruling, &admission))?;
        if self.is_working() && matches!(self.log.state().phase, Phase::Streaming(_)) {
            self.set_standing(Standing::Admitted(admission));
        }
        Ok(())
    }

    pub(super) fn is_queued(&self) -> bool {
        self.run.as_ref().is_some_and(|run| matches!(run.standing, Standing::Waiting { .. }))
    }

    /// Makes room for another request, if this session's is over.
    pub(super) fn release_admission(&mut self) {
        if !matches!(self.log.state().phase, Phase::Streaming(_)) && self.admission().is_some() {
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
            admission.response_started();
        }
        if self.awaits(request) {
            self.count_streamed(&delta)?;
        }
        // The model takes longer to write a Script than a worker takes to start.
        let setup = self.log.state().setup.as_ref();
        if matches!(delta, Delta::Began)
            && setup.is_some_and(|setup| setup.tool_mode != crate::ToolMode::Direct)
        {
            self.services.engine.prepare();
        }
        match delta {
            _ if !self.awaits(request) || self.log.state().run.summary.is_some() => {}
            Delta::Text(text) if !text.is_empty() => self.log.publish(Update::Text(text.into())),
            Delta::Reasoning(text) => self.log.publish(Update::Reasoning(text.into())),
            Delta::Text(_) | Delta::CallInput(_) | Delta::Bytes | Delta::Began => {}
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
            admission.set_feedback(Lesson::of(&result));
        }
        let result = match result {
            Ok(reply) => {
                self.provider_answered()?;
                rules::check_response(
                    self.log.state(),
                    &self.settings.resolved_model.profile,
                    reply,
                )
            }
            Err(failure) => Err(self.with_streamed_output(failure)),
        };
        match result {
            Ok(reply) if self.log.state().run.summary.is_some() => {
                self.decide(|it| rules::after_summary(it, &reply))
            }
            Ok(reply) => {
                let reply = rules::check_cache(
                    self.log.state(),
                    &self.settings.resolved_model.profile,
                    reply,
                );
                self.record(Event::Response(reply.into()))
            }
            Err(failure) => self.request_failed(failure),
        }
    }

    pub(super) fn fell_silent(&mut self, request: u64) -> Handled {
        let limit = humantime::format_duration(self.services.config.limits.stream_silence);
        let message = format!("the model sent nothing for {limit} (limits.stream_silence)");
        self.answered(request, Err(self.abandoned(Failure::new(FailureKind::Passing, message))))
    }

    pub(super) fn ran_too_long(&mut self, request: u64) -> Handled {
        let limit = humantime::format_duration(self.services.config.limits.response_deadline);
        let message = format!("the response took over {limit} (limits.response_deadline)");
        self.answered(request, Err(self.abandoned(Failure::new(FailureKind::Deadline, message))))
    }

    pub(super) fn retry(&mut self) -> Handled {
        if self.log.state().phase == Phase::BackingOff && self.is_working() {
            self.apply();
        }
        Ok(())
    }

    fn awaits(&self, request: u64) -> bool {
        self.log.state().phase == Phase::Streaming(request)
    }
}

/// Gives the request in `ruling` the output limit that was reserved for it, or ends the run instead.
fn within_budget(mut ruling: Ruling, admission: &Admission) -> Ruling {
    match &admission.budget {
        Err((reason, message)) if ruling.end.is_none() => {
            return Outcome::Stopped { reason: *reason, message: message.clone() }.into();
        }
        Ok(limit) => {
            if let Some(Event::Request { output_limit, .. }) = ruling.events.last_mut() {
                *output_limit = *limit;
            }
        }
        Err(_) => {}
    }
    ruling
}
