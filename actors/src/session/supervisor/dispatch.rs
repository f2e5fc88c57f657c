//! The one path of every tool call, from the model or from a Script: journal it, run it in an actor
//! of its own, and journal exactly one result.

use std::collections::BTreeSet;
use std::time::Duration;

use ractor::{ActorCell, ActorRef};
use serde_json::Value;
use troupe_core::rules::NOT_RUN;
use troupe_core::{CallId, Event, Output, turn};
use troupe_sandbox::{Limits, Program};
use troupe_tools::control::{JOBS, SCRIPT, ScriptInput};
use troupe_tools::{Access, Capture, Signal, call_label};

use super::work::{Queued, Worker, WorkerRef};
use super::{Handled, InternalMsg, Supervision};
use crate::SessionMsg;
use crate::base::actor::{send_to, spawn_child};
use crate::calls::{
    Approver, CallContext, CallEventSender, Recording, ScriptDeps, ScriptIsolate, ToolDeps,
    ToolExecutor, ToolInvocation,
};
use crate::session::sub_agent::ChildRefSender;
use crate::session::watchdog::Alarm;

/// From telling a call to stop to killing its actor. A command's own grace fits inside.
const ABANDON_AFTER: Duration = Duration::from_secs(3);
/// A sub-agent has calls of its own to stop, and perhaps a worktree to commit. A Script waits for it.
const ABANDON_AGENT_AFTER: Duration = Duration::from_secs(60);

const QUEUED: &str = "This command is queued: `ulimit -n` or `ulimit -u` leaves it no room until \
                      other background commands end.";

fn call_event_sender(supervisor: &ActorRef<SessionMsg>) -> CallEventSender {
    let supervisor = supervisor.clone();
    CallEventSender::new(move |event| send_to(&supervisor, InternalMsg::Call(event).into()))
}

impl Supervision {
    pub(super) fn call_from_model(&mut self, call: CallId) -> Handled {
        let Some(written) = self.log.state().open_call(call).map(|open| &open.call) else {
            return Ok(());
        };
        let (resolved_model, named) = (&self.settings.resolved_model, written.name.clone());
        match turn::read_call(written, &resolved_model.setup, |tool| {
            resolved_model.toolbox.offered(tool)
        }) {
            Ok((tool, input)) => self.dispatch(call, tool, input),
            Err(mistake) => self.give_result(call, named, Output::error(mistake.to_string())),
        }
    }

    pub(super) fn call_from_script(&mut self, call: CallId, tool: String, input: Value) -> Handled {
        // The Script makes the call again when it is replayed.
        let script = call.parent().and_then(|script| self.work.running.get(&script));
        let is_cancelled = script.is_some_and(|script| script.cancelled);
        if self.run.is_none() || (self.suspension().is_some() && !is_cancelled) {
            return Ok(());
        }
        let script = call.parent().and_then(|script| self.work.running.get_mut(&script));
        match script {
            Some(script) if !script.cancelled => {
                script.calls = call.number().unwrap_or_default() as usize;
                self.dispatch(call, tool, input)
            }
            _ => self.give_result(call, tool, Output::error(NOT_RUN)),
        }
    }

    fn dispatch(&mut self, call: CallId, tool: String, input: Value) -> Handled {
        self.record(Event::ToolCall { call, tool: tool.clone(), input: input.clone() })?;
        self.start(call, tool, input)
    }

    /// Runs a call that is in the journal.
    pub(super) fn start(&mut self, call: CallId, tool: String, input: Value) -> Handled {
        match (tool.as_str(), call.parent()) {
            (SCRIPT, None) => self.start_script(call, input, Recording::default()),
            (JOBS, None) => self.call_jobs(call, input),
            _ => {
                self.work.queue.push_back(Queued { call, tool, input });
                self.start_queued();
                Ok(())
            }
        }
    }

    fn start_queued(&mut self) {
        while self.work.writing.is_none()
            && let Some(Queued { call, tool, input }) = self.work.queue.pop_front()
        {
            let access = self.settings.resolved_model.toolbox.access(&tool);
            self.work.writing = (access == Some(Access::WritesFiles)).then_some(call);
            let parent = call.parent().map(|script| self.script_span(script));
            let parent = parent.as_ref().unwrap_or(&self.span);
            let span = tracing::info_span!(parent: parent, "tool_executor", %call, tool);
            let (label, workspace) = (call_label(&tool, &input), self.workspace.clone());
            let plan = self.log.state().plans.get(&call).cloned();
            let rewritten = self.log.state().rewritten_inputs.get(&call).cloned();
            let is_rewritten = rewritten.is_some();
            let input = rewritten.unwrap_or(input);
            let task = ToolInvocation { tool: tool.clone(), input, is_rewritten, plan };
            let delegates = access == Some(Access::Delegates);
            let agent = delegates.then(ChildRefSender::default);
            let approver = self.settings.approvals.then(|| Approver {
                top_session: call_event_sender(&self.position.top_actor),
                agent: self.log.files().id().clone(),
            });
            let means = ToolDeps {
                toolbox: self.settings.resolved_model.toolbox.clone(),
                workspace,
                approver,
            };
            let worker = self.start_worker(call, tool, label, span, |context, parent| {
                WorkerRef::Tool(spawn_child(ToolExecutor, (context, means, task), parent))
            });
            worker.agent = agent;
        }
    }

    /// Runs a Script, which first does again all that `recording` says it did.
    pub(super) fn start_script(
        &mut self,
        call: CallId,
        input: Value,
        recording: Recording,
    ) -> Handled {
        let label = call_label(SCRIPT, &input);
        let ScriptInput { script, background } = match ScriptInput::parse(input) {
            Ok(input) => input,
            Err(error) => {
                return self.give_result(call, SCRIPT.into(), Output::error(error.to_string()));
            }
        };
        let config = self.services.config.clone();
        if !self.log.state().scripts.contains_key(&call) {
            let (seed, concurrency) = (fastrand::u32(..), config.limits.script_concurrency.get());
            self.record(Event::ScriptStarted { call, seed, concurrency })?;
        }
        let start = &self.log.state().scripts[&call];
        let toolbox = &self.settings.resolved_model.toolbox;
        let servers = toolbox.servers(&self.workspace).map(|it| format!("{}.", it.name()));
        let program = Program {
            source: script,
            // Of a server and a tool with one name, the later is kept.
            tools: servers.chain(toolbox.names().map(str::to_owned)).collect(),
            store: start
                .store
                .iter()
                .map(|(key, value)| (key.clone(), value.to_string()))
                .collect(),
            seed: start.seed,
            now: start.started.0,
            limits: Limits {
                cpu: config.limits.script_cpu,
                memory: config.limits.script_memory.as_u64() as usize,
                concurrency: start.concurrency,
            },
        };
        let (files, read, calls) = (self.log.files().clone(), start.read, recording.calls());
        let span = self.script_span(call);
        let deps = ScriptDeps {
            files,
            engine: self.services.engine.clone(),
            resources: self.services.machine.resources.clone(),
            clock: self.services.clock,
            depth: self.position.depth,
        };
        let worker = self.start_worker(call, SCRIPT.into(), label, span, |context, parent| {
            context.capture.skip(read);
            WorkerRef::Script(spawn_child(
                ScriptIsolate,
                (context, deps, program, recording),
                parent,
            ))
        });
        worker.calls = calls;
        self.set_alarm(Alarm::Patience(call), config.limits.script_wait);
        // A crash may have come between its becoming a job and the model's being told.
        let is_job = background || self.log.state().jobs.of_call(call).is_some();
        if is_job { self.detach(call, true) } else { Ok(()) }
    }

    fn script_span(&self, call: CallId) -> tracing::Span {
        tracing::info_span!(parent: &self.span, "script_isolate", %call)
    }

    fn start_worker(
        &mut self,
        call: CallId,
        tool: String,
        label: String,
        span: tracing::Span,
        spawn: impl FnOnce(CallContext, ActorCell) -> WorkerRef,
    ) -> &mut Worker {
        let events = call_event_sender(&self.myself);
        let chars = self.services.config.limits.output_chars.get();
        let capture = Capture::new(chars, self.log.files().log(call, "log"));
        let context = CallContext { events, call, capture: capture.clone(), span };
        let actor = spawn(context, self.myself.get_cell());
        self.work.running.entry(call).or_insert(Worker::new(actor, tool, label, capture))
    }

    /// What a command has left running may connect after its call has ended, and that is journalled too.
    fn is_late_connection(&self, signal: &Signal) -> bool {
        let Signal::Record(event, _) = signal else { return false };
        self.run.is_some() && matches!(**event, Event::Permission(_) | Event::CallRefused(_))
    }

    pub(super) fn signalled(&mut self, call: CallId, signal: Signal) -> Handled {
        match signal {
            _ if !self.work.running.contains_key(&call) && !self.is_late_connection(&signal) => {
                Ok(())
            }
            Signal::Record(event, written) => {
                match *event {
                    Event::Note(note) if note.topic.is_background() => self.record_news(Some(note)),
                    Event::Hook(run) => self.record_call_hook(run),
                    event => self.record(event),
                }?;
                let _ = written.send(());
                Ok(())
            }
            Signal::Detach { wake, is_queued } => {
                self.detach_with_note(call, wake, if is_queued { QUEUED } else { "" })
            }
            Signal::Pause => {
                self.let_others_by(call);
                Ok(())
            }
            Signal::Ask(question, reply) => {
                send_to(
                    &self.position.top_actor,
                    InternalMsg::Questioning { question, reply }.into(),
                );
                Ok(())
            }
        }
    }

    pub(super) fn finished(&mut self, call: CallId, mut output: Output) -> Handled {
        let Some(worker) = self.work.running.remove(&call) else { return Ok(()) };
        if worker.cancelled {
            self.clear_alarm(Alarm::Abandon(call));
        }
        if matches!(worker.actor, WorkerRef::Script(_)) {
            self.clear_alarm(Alarm::Patience(call));
        }
        self.note_refusal(call, &worker, &mut output)?;
        self.work.note_news(call, &worker.label, &output);
        match self.log.state().jobs.of_call(call) {
            Some(job) => self.job_ended(job.id, output)?,
            None => self.give_result(call, worker.tool, output)?,
        }
        self.let_others_by(call);
        self.withdraw_abandoned()
    }

    fn let_others_by(&mut self, call: CallId) {
        self.work.writing.take_if(|writing| *writing == call);
        self.start_queued();
    }

    pub(super) fn give_result(&mut self, call: CallId, tool: String, output: Output) -> Handled {
        self.record(Event::ToolResult { call, tool, output, delivers: None })
    }

    pub(super) fn cancel_all(&mut self) -> Handled {
        self.stop_all_waiting()?;
        self.cancel_where(|_, _| true)
    }

    /// Tells `target` to stop, with the calls that it waits for. Jobs that it started go on.
    pub(super) fn cancel(&mut self, target: CallId) -> Handled {
        self.cancel_where(|call, open| call == target || (open && call.parent() == Some(target)))
    }

    /// `chosen` is given each call, and whether its caller still waits for it.
    fn cancel_where(&mut self, chosen: impl Fn(CallId, bool) -> bool) -> Handled {
        let tasks = self.work.running.iter().filter(|(_, worker)| worker.agent.is_some());
        let patient = BTreeSet::from_iter(
            tasks.flat_map(|(&call, _)| call.parent().into_iter().chain([call])),
        );
        let running = self.work.running.keys().copied();
        for call in Vec::from_iter(running.filter(|&it| chosen(it, self.log.state().is_open(it)))) {
            self.work.running.entry(call).and_modify(Worker::cancel);
            let has_agent = patient.contains(&call);
            self.set_alarm(
                Alarm::Abandon(call),
                if has_agent { ABANDON_AGENT_AFTER } else { ABANDON_AFTER },
            );
        }
        let queue = std::mem::take(&mut self.work.queue);
        let (dropped, kept) = queue.into_iter().partition(|queued| chosen(queued.call, true));
        self.work.queue = kept;
        let not_run =
            |Queued { call, tool, .. }| self.give_result(call, tool, Output::error(NOT_RUN));
        dropped.into_iter().try_for_each(not_run)
    }

    pub(super) fn abandon(&mut self, call: CallId) -> Handled {
        self.write_off(call, "did not stop when told to, and was killed")
    }

    pub(super) fn worker_crashed(&mut self, child: &ActorCell, reason: &str) -> Handled {
        let mut workers = self.work.running.iter();
        let found = workers.find(|(_, worker)| worker.actor.cell().get_id() == child.get_id());
        let Some((&call, _)) = found else { return Ok(()) };
        tracing::warn!(%call, reason, "a worker crashed");
        self.write_off(call, &format!("crashed ({})", troupe_core::text::first_line(reason, 300)))
    }

    /// Makes a result for a call whose actor will give none.
    fn write_off(&mut self, call: CallId, fate: &str) -> Handled {
        if self.forget_if_killed(call) {
            return Ok(());
        }
        let Some(worker) = self.work.running.get(&call) else { return Ok(()) };
        worker.actor.cell().kill();
        let (tool, so_far) = (&worker.tool, worker.capture.take());
        let text = format!("{tool} {fate}; outcome unknown.\n{so_far}");
        let changed = self.settings.resolved_model.toolbox.access(tool) != Some(Access::Reads);
        self.cancel(call)?;
        self.finished(call, Output { changed, unknown: changed, ..Output::error(text.trim_end()) })
    }
}
