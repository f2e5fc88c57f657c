//! The hooks around a run. A sub-agent has only those for its own start and stop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::rules::{self, Ruling};
use troupe_core::{Event, HookPoint, HookRun, Note, Outcome, StopReason, Topic};
use troupe_tools::Heard;

use super::commands::send;
use super::compaction_hooks::DueHooks;
use super::{Handled, InternalMsg, Supervision};
use crate::base::actor::send_to;
use crate::{Error, RunResult, SessionMsg};

#[derive(Default)]
pub(super) struct Hooking {
    /// The messages that may begin or steer a run, while the hooks run for the first of them.
    held: VecDeque<SessionMsg>,
    /// How many times hooks have been started, and the task of the latest.
    round: u64,
    before: Option<AbortOnDropHandle<()>>,
    /// The Stop hooks, and the last record that the answer which they were given goes with.
    stop: Option<(u64, AbortOnDropHandle<()>)>,
    has_started: bool,
    /// Whether it has been asked to run since it was opened, and the SessionEnd hooks have yet to.
    owes_end: bool,
    end: Option<AbortOnDropHandle<()>>,
    /// What they had for the model, until its prompt is recorded.
    notes: Vec<Note>,
}

impl Supervision {
    /// Obeys `message` once its hooks have run, and after those that came before it.
    pub(super) fn vet(&mut self, message: SessionMsg) -> Handled {
        self.hooking.held.push_back(message);
        self.vet_next()
    }

    fn vet_next(&mut self) -> Handled {
        while self.hooking.before.is_none()
            && let Some(message) = self.hooking.held.pop_front()
        {
            let due = [self.start_hooks(&message), self.prompt_hooks(&message)];
            let due = due
                .map(|hooks| hooks.filter(|hooks| !self.closing.is_asked() && self.has_any(hooks)));
            self.hooking.owes_end |= self.position.depth == 0 && !self.closing.is_asked();
            if due.iter().all(Option::is_none) {
                self.begin(message)?;
                continue;
            }
            self.hooking.round += 1;
            let (workspace, myself, round) =
                (self.workspace.clone(), self.myself.clone(), self.hooking.round);
            self.hooking.held.push_front(message);
            self.hooking.before = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let mut heard = Box::<[Heard; 2]>::default();
                for (slot, hooks) in heard.iter_mut().zip(due) {
                    if let Some(DueHooks { point, name, fields }) = hooks {
                        *slot = workspace.run_hooks(point, name.as_deref(), fields).await;
                    }
                }
                send_to(&myself, InternalMsg::Vetted { round, heard }.into());
            })));
        }
        Ok(())
    }

    /// The hooks for the start of a session or a sub-agent, if `message` is that.
    fn start_hooks(&self, message: &SessionMsg) -> Option<DueHooks> {
        if self.hooking.has_started || matches!(message, SessionMsg::Steer(..)) {
            return None;
        }
        if let Some(kind) = &self.workspace.agent_type {
            let is_new = matches!(message, SessionMsg::Prompt(prompt, _) if !self.has_had(prompt));
            let point = HookPoint::SubagentStart;
            return is_new.then(|| DueHooks { point, name: Some(kind.clone()), fields: json!({}) });
        }
        let source = if self.log.state().setup.is_some() { "resume" } else { "startup" };
        let fields = json!({"source": source, "model": self.settings.resolved_model.setup.model});
        Some(DueHooks { point: HookPoint::SessionStart, name: Some(source.into()), fields })
    }

    /// The hooks for a prompt of the user's, if `message` is one that will be taken.
    fn prompt_hooks(&self, message: &SessionMsg) -> Option<DueHooks> {
        let prompt = match message {
            _ if self.position.depth > 0 => return None,
            SessionMsg::Prompt(prompt, _) if self.run.is_none() => prompt,
            SessionMsg::Steer(prompt, _) if self.run.is_some() => prompt,
            _ => return None,
        };
        let point = HookPoint::UserPromptSubmit;
        let is_due = self.workspace.has_hooks(point, None) && !self.has_had(prompt);
        is_due.then(|| DueHooks { point, name: None, fields: json!({"prompt": prompt.text}) })
    }

    fn has_any(&self, hooks: &DueHooks) -> bool {
        self.workspace.has_hooks(hooks.point, hooks.name.as_deref())
    }

    /// A hook for a start cannot object, but it can ask for the run to stop.
    pub(super) fn vetted(&mut self, round: u64, [start, prompt]: [Heard; 2]) -> Handled {
        if round != self.hooking.round || self.hooking.before.take().is_none() {
            return Ok(());
        }
        let Some(message) = self.hooking.held.pop_front() else { return Ok(()) };
        self.hooking.has_started = start.stop_request().is_none();
        self.record_runs(&start)?;
        self.record_runs(&prompt)?;
        self.hooking.notes.extend(background_note(&start));
        match start.stop_request().or(prompt.objection()) {
            Some(hook) => {
                self.turn_away(message, StopReason::Hook, &hook.message)?;
                if hook.stops_run {
                    self.stop_for_hook(hook)?;
                }
            }
            None => {
                self.hooking.notes.extend(note_of(Topic::Hook, &prompt));
                self.begin(message)?;
            }
        }
        self.vet_next()
    }

    /// Ends the hooks that are running. A prompt that they had not passed is not taken.
    pub(super) fn interrupt_hooks(&mut self) -> Handled {
        self.hooking.before = None;
        let held = std::mem::take(&mut self.hooking.held);
        held.into_iter()
            .try_for_each(|it| self.turn_away(it, StopReason::Interrupted, "interrupted"))
    }

    fn turn_away(&self, message: SessionMsg, reason: StopReason, why: &str) -> Handled {
        let blocked = Error::Blocked(why.into());
        match message {
            SessionMsg::Steer(_, reply) if reason == StopReason::Hook => send(reply, Err(blocked)),
            SessionMsg::Steer(_, reply) => send(reply, Err(Error::NotRunning)),
            SessionMsg::Prompt(_, reply)
            | SessionMsg::Finish(reply)
            | SessionMsg::Compact(reply) => {
                let message =
                    if reason == StopReason::Hook { blocked.to_string() } else { why.into() };
                let last = self.result(Outcome::Stopped { reason, message }, Duration::ZERO);
                let (answer, files_changed, refused, tally) = Default::default();
                send(reply, Ok(RunResult { answer, files_changed, refused, tally, ..last }))
            }
            _ => Ok(()),
        }
    }

    /// Ends the run if the rules and the Stop hooks let it end.
    pub(super) fn try_to_finish(&mut self) -> Handled {
        if self.hooking.stop.as_ref().is_some_and(|(seen, _)| *seen == self.forwarded) {
            return Ok(());
        }
        let ruling = self.consult(rules::before_finishing);
        let due = (ruling.end == Some(Outcome::Done)).then(|| self.finishing_hooks()).flatten();
        let Some(DueHooks { point, name, fields }) = due.filter(|hooks| self.has_any(hooks)) else {
            return self.decide(|_| ruling);
        };
        let (workspace, myself, seen) =
            (self.workspace.clone(), self.myself.clone(), self.forwarded);
        let task = tokio::spawn(async move {
            let heard = workspace.run_hooks(point, name.as_deref(), fields).await.into();
            send_to(&myself, InternalMsg::StopHeard { seen, heard }.into());
        });
        self.hooking.stop = Some((seen, AbortOnDropHandle::new(task)));
        Ok(())
    }

    fn finishing_hooks(&mut self) -> Option<DueHooks> {
        let run = &self.log.state().run;
        if run.only_compacts {
            return self.compaction_hooks.take_untold();
        }
        let name = self.workspace.agent_type.clone();
        let point = if name.is_some() { HookPoint::SubagentStop } else { HookPoint::Stop };
        let fields = self.workspace.has_hooks(point, name.as_deref()).then(|| {
            json!({"stop_hook_active": run.stop_blocks > 0, "last_assistant_message": run.answer})
        })?;
        Some(DueHooks { point, name, fields })
    }

    pub(super) fn stop_heard(&mut self, seen: u64, heard: &Heard) -> Handled {
        if self.hooking.stop.take_if(|(awaited, _)| *awaited == seen).is_none() {
            return Ok(());
        }
        self.record_runs(heard)?;
        let may_object = |run: &&HookRun| run.point.is_gate() && heard.stop_request().is_none();
        match heard.objection().filter(may_object) {
            // The user has said more meanwhile, so that was not the end.
            _ if seen != self.forwarded || !self.is_working() => Ok(()),
            Some(hook) => self.decide(|it| rules::after_stop_hook(it, &hook.message)),
            None => self.decide(|_| Ruling::from(Outcome::Done)),
        }
    }

    pub(super) fn abandon_stop_hooks(&mut self) {
        self.hooking.stop = None;
    }

    /// Records the run of a hook for a call, and stops if it asks for that.
    pub(super) fn record_call_hook(&mut self, run: Arc<HookRun>) -> Handled {
        self.record(Event::Hook(run.clone()))?;
        if run.stops_run { self.stop_for_hook(&run) } else { Ok(()) }
    }

    /// Stops this run, and that of the top session, which would otherwise carry on with the task.
    fn stop_for_hook(&mut self, run: &HookRun) -> Handled {
        if self.position.depth > 0 {
            send_to(&self.position.top_actor, InternalMsg::StoppedByHook(stopped_by(run)).into());
        }
        self.wind_down(stopped_by(run))
    }

    /// Starts the SessionEnd hooks if they are due, and gives whether they are running.
    pub(super) fn awaits_end_hooks(&mut self) -> bool {
        const REASON: &str = "other";
        let point = HookPoint::SessionEnd;
        if std::mem::take(&mut self.hooking.owes_end)
            && self.workspace.has_hooks(point, Some(REASON))
        {
            let (workspace, myself) = (self.workspace.clone(), self.myself.clone());
            self.hooking.end = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let heard =
                    workspace.run_hooks(point, Some(REASON), json!({"reason": REASON})).await;
                send_to(&myself, InternalMsg::EndHooksRan(heard.into()).into());
            })));
        }
        self.hooking.end.is_some()
    }

    pub(super) fn end_hooks_ran(&mut self, heard: &Heard) -> Handled {
        self.hooking.end = None;
        self.record_runs(heard)
    }

    pub(super) fn record_runs(&mut self, heard: &Heard) -> Handled {
        heard.runs.iter().try_for_each(|run| self.record(Event::Hook(run.clone().into())))
    }

    /// Records what hooks had for the model to read with a prompt.
    pub(super) fn record_hook_notes(&mut self) -> Handled {
        let notes = std::mem::take(&mut self.hooking.notes);
        notes.into_iter().try_for_each(|note| match note.topic.is_background() {
            true => self.record_news(Some(note)),
            false => self.record(Event::Note(note)),
        })
    }
}

/// How a run ends that the hook of `run` has stopped.
pub(super) fn stopped_by(run: &HookRun) -> Outcome {
    let message = format!("a {:?} hook stopped the run: {}", run.point, run.message);
    Outcome::Stopped { reason: StopReason::Hook, message }
}

/// What hooks for a start have for the model, which needs no answer.
pub(super) fn background_note(heard: &Heard) -> Option<Note> {
    note_of(Topic::Start, heard)
}

fn note_of(topic: Topic, heard: &Heard) -> Option<Note> {
    let text = format!("From the user's hooks:\n{}", heard.context.join("\n"));
    (!heard.context.is_empty()).then(|| Note::new(topic, text))
}
