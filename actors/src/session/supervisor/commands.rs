//! The public messages.

use std::sync::Arc;

use ractor::RpcReplyPort;
use troupe_core::state::Phase;
use troupe_core::{Autonomy, Event, ModelName};

use super::run::Purpose;
use super::{Handled, Internal, Supervision};
use crate::session::opening;
use crate::{Answer, Error, Prompt, Resume, RunResult, SessionHandle, SessionMsg, SessionOptions};

/// Sends an answer, whether or not anyone still waits for it.
pub(super) fn send<T>(reply: RpcReplyPort<T>, answer: T) -> Handled {
    let _ = reply.send(answer);
    Ok(())
}

impl Supervision {
    pub(super) fn obey(&mut self, message: SessionMsg) -> Handled {
        match message {
            SessionMsg::Internal(Internal(report)) => self.hear(report),
            SessionMsg::Prompt(..)
            | SessionMsg::Finish(_)
            | SessionMsg::Steer(..)
            | SessionMsg::Compact(_) => self.vet(message),
            SessionMsg::HasKey(key, reply) => send(reply, self.has_key(&key)),
            SessionMsg::Interrupt => self.interrupt(),
            SessionMsg::Approve { approval, decision, reply } => {
                let was_open = self.decide_approval(approval, decision)?;
                send(reply, was_open.then_some(()).ok_or(Error::NoSuchApproval(approval)))
            }
            SessionMsg::Respond { question, answer, reply } => {
                let was_open = self.settle_question(question, answer)?;
                send(reply, was_open.then_some(()).ok_or(Error::NoSuchQuestion(question)))
            }
            SessionMsg::SetAuto(auto, reply) => {
                self.set_auto(auto)?;
                send(reply, Ok(self.auto()))
            }
            SessionMsg::SetModel(model, reply) => send(reply, self.set_model(model)),
            SessionMsg::StopJob(id, reply) => {
                let call = self.log.state().jobs.running().find(|it| it.id == id).map(|it| it.call);
                call.map_or(Ok(()), |call| self.cancel(call))?;
                send(reply, call.map(drop).ok_or(Error::NoSuchJob(id)))
            }
            SessionMsg::Status(reply) => send(reply, self.status()),
            SessionMsg::Fork(reply) => {
                self.fork(reply);
                Ok(())
            }
            SessionMsg::Subscribe(cursor, reply) => {
                send(reply, self.log.subscribe(cursor).map_err(Error::from))
            }
            SessionMsg::Inspect(reply) => {
                self.inspect(reply);
                Ok(())
            }
            SessionMsg::Stop(reply) => {
                self.closing.ask(reply);
                self.interrupt()
            }
        }
    }

    /// Obeys a message that may begin or steer a run.
    pub(super) fn begin(&mut self, message: SessionMsg) -> Handled {
        match message {
            SessionMsg::Prompt(_, reply)
            | SessionMsg::Finish(reply)
            | SessionMsg::Compact(reply)
                if self.closing.is_asked() =>
            {
                send(reply, Err(Error::Gone))
            }
            SessionMsg::Prompt(Prompt { key: Some(key), .. }, reply) if self.has_key(&key) => {
                self.repeat(key, reply)
            }
            SessionMsg::Prompt(_, reply) | SessionMsg::Finish(reply) if self.run.is_some() => {
                send(reply, Err(Error::Busy))
            }
            SessionMsg::Prompt(prompt, reply) if prompt.text.trim().is_empty() => {
                send(reply, Err(Error::EmptyPrompt))
            }
            SessionMsg::Prompt(prompt, reply) => self.prepare_run(Purpose::Prompt(prompt), reply),
            SessionMsg::Finish(reply) => self.finish(Purpose::Finish, reply),
            SessionMsg::Steer(prompt, reply) => {
                let steered = self.steer(prompt)?;
                send(reply, steered)
            }
            SessionMsg::Compact(reply) => self.compact(reply),
            other => self.obey(other),
        }
    }

    pub(super) fn has_had(&self, prompt: &Prompt) -> bool {
        prompt.key.as_ref().is_some_and(|key| self.has_key(key))
    }

    pub(super) fn finish(&mut self, purpose: Purpose, reply: Answer<RunResult>) -> Handled {
        let state = self.log.state();
        let resolved_model = &self.settings.resolved_model;
        if state.prompts.is_empty() && !(state.refusal.is_some() && state.phase != Phase::Idle) {
            send(reply, Err(Error::EmptyPrompt))
        } else if self.lacks_rights_to_recover() {
            send(reply, Err(Error::NeedsAutonomy(state.auto)))
        } else if self.budget_for(&purpose).limits().cost.is_some()
            && resolved_model.profile.prices.is_none()
        {
            send(reply, Err(Error::NoPrice(resolved_model.setup.model.clone())))
        } else {
            self.prepare_run(purpose, reply)
        }
    }

    fn steer(
        &mut self,
        prompt: Prompt,
    ) -> Result<Result<(), Error>, troupe_core::journal::JournalError> {
        self.briefed(None)?;
        if prompt.text.trim().is_empty() {
            return Ok(Err(Error::EmptyPrompt));
        } else if self.has_had(&prompt) {
            return Ok(Ok(()));
        } else if !self.is_working() || self.log.state().run.only_compacts {
            return Ok(Err(Error::NotRunning));
        }
        self.record_prompt(prompt)?;
        self.record_hook_notes()?;
        // The model should not sit out a long wait before it reads this.
        self.stop_all_waiting().map(Ok)
    }

    fn compact(&mut self, reply: Answer<RunResult>) -> Handled {
        self.briefed(None)?;
        let (state, is_working) = (self.log.state(), self.is_working());
        match &mut self.run {
            Some(run) if is_working => {
                run.replies.push(reply);
                self.record(Event::CompactionAsked { alone: false })
            }
            Some(_) => send(reply, Err(Error::Busy)),
            None if state.phase != Phase::Idle
                || !state.context.compactable
                || state.total.turns == 0 =>
            {
                send(reply, Err(Error::NothingToCompact))
            }
            None => self.prepare_run(Purpose::Compact, reply),
        }
    }

    fn fork(&self, reply: Answer<SessionHandle>) {
        let (services, settings) = (Arc::clone(&self.services), &self.settings);
        let original = Resume::Fork(self.log.files().id().to_string());
        let options = SessionOptions::default().resume(original).auto(self.auto());
        let options = options.budget(settings.budget.given);
        let options = match &settings.candidates {
            Some(candidates) => SessionOptions {
                effort: candidates.effort,
                tool_mode: candidates.tool_mode,
                ..options.model(ModelName::auto())
            },
            None => options.model(settings.resolved_model.setup.model.clone()),
        };
        let cwd = self.log.state().worktree.is_none().then(|| settings.cwd.clone());
        let (approvals, interactive) = (settings.approvals, settings.interactive);
        let options = SessionOptions { cwd, approvals, interactive, ..options };
        tokio::spawn(async {
            send(reply, opening::open(services, options, None, Default::default()).await)
        });
    }

    /// Between runs there is nothing to record: the next says what it began with.
    fn set_auto(&mut self, auto: Autonomy) -> Handled {
        self.workspace.rights.set_auto(auto);
        if self.is_working() && self.auto() != self.log.state().auto {
            self.record(Event::AutonomySet { auto: self.auto() })?;
            self.record_news(Some(self.environment()))?;
        }
        Ok(())
    }
}
