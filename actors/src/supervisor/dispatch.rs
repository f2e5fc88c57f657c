//! The one path of every tool call, from the model or from a Script: journal it, run it in an actor
//! of its own, and journal exactly one result.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use ractor::{ActorCell, ActorRef};
use serde_json::Value;
use troupe_core::rules::NOT_RUN;
use troupe_core::{CallId, Event, JobId, Output, Record, turn};
use troupe_sandbox::{Limits, Program};
use troupe_tools::control::{JOBS, SCRIPT, ScriptInput};
use troupe_tools::{Access, Capture, Signal, call_label};

use super::{Handled, Supervision};
use crate::script::{IsolateMsg, ScriptIsolate};
use crate::tool_executor::{Assignment, ExecutorMsg, ToolExecutor};
use crate::tree::{spawn_child, tell};
use crate::watchdog::Alarm;

/// From telling a call to stop to killing its actor. A command's own grace fits inside.
const ABANDON_AFTER: Duration = Duration::from_secs(3);

/// All calls that have begun and have not ended.
#[derive(Default)]
pub(super) struct Work {
    pub(super) running: BTreeMap<CallId, Worker>,
    /// File changes run one at a time, so that two to one file land in the order they were made.
    writing: Option<CallId>,
    queued_writes: VecDeque<(CallId, String, Value)>,
    /// Calls of `Jobs` that wait for one job, or for any.
    pub(super) waits: BTreeMap<CallId, Option<JobId>>,
}

pub(super) struct Worker {
    actor: WorkerRef,
    pub(super) tool: String,
    pub(super) label: String,
    pub(super) capture: Capture,
    /// For a Script: how many calls it has made, and what it has said of those it left running.
    pub(super) calls: usize,
    pub(super) remark: String,
    cancelled: bool,
}

enum WorkerRef {
    Tool(ActorRef<ExecutorMsg>),
    Script(ActorRef<IsolateMsg>),
}

impl WorkerRef {
    fn cell(&self) -> &ActorCell {
        match self {
            Self::Tool(actor) => actor,
            Self::Script(actor) => actor,
        }
    }
}

impl Work {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Passes the record of a result to the Script that made the call, if one did.
    pub(super) fn pass_to_script(&self, call: CallId, record: &Arc<Record>) {
        let script = call.parent().and_then(|script| self.running.get(&script));
        if let Some(Worker { actor: WorkerRef::Script(actor), .. }) = script {
            tell(actor, IsolateMsg::Recorded(record.clone()));
        }
    }
}

impl Supervision {
    pub(super) fn call_from_model(&mut self, call: CallId) -> Handled {
        let open = self.ledger.state().calls.iter().find(|open| open.id == call);
        let Some(written) = open.map(|open| &open.call) else { return Ok(()) };
        let tool = written.name.clone();
        match turn::read_call(written, &self.setup, self.shared.toolbox.access(&tool).is_some()) {
            Ok(input) => self.dispatch(call, tool, input),
            Err(mistake) => self.give_result(call, tool, Output::error(mistake.to_string())),
        }
    }

    pub(super) fn call_from_script(&mut self, call: CallId, tool: String, input: Value) -> Handled {
        let script = call.parent().and_then(|script| self.work.running.get_mut(&script));
        match script {
            Some(script) if !script.cancelled => {
                script.calls += 1;
                self.dispatch(call, tool, input)
            }
            _ => self.give_result(call, tool, Output::error(NOT_RUN)),
        }
    }

    fn dispatch(&mut self, call: CallId, tool: String, input: Value) -> Handled {
        self.record(Event::ToolCall { call, tool: tool.clone(), input: input.clone() })?;
        match (tool.as_str(), call.parent()) {
            (SCRIPT, None) => return self.start_script(call, input),
            (JOBS, None) => return self.call_jobs(call, input),
            _ if self.shared.toolbox.access(&tool) == Some(Access::WritesFiles) => {
                self.work.queued_writes.push_back((call, tool, input));
                self.start_next_write();
            }
            _ => self.start_tool(call, tool, input),
        }
        Ok(())
    }

    fn start_next_write(&mut self) {
        if self.work.writing.is_none()
            && let Some((call, tool, input)) = self.work.queued_writes.pop_front()
        {
            self.work.writing = Some(call);
            self.start_tool(call, tool, input);
        }
    }

    fn start_tool(&mut self, call: CallId, tool: String, input: Value) {
        let parent = call.parent().map(|script| self.script_span(script));
        let parent = parent.as_ref().unwrap_or(&self.span);
        let span = tracing::info_span!(parent: parent, "tool_executor", %call, tool);
        let (label, workspace) = (call_label(&tool, &input), self.workspace.clone());
        self.start_worker(call, tool.clone(), label, span, |assignment, parent| {
            WorkerRef::Tool(spawn_child(ToolExecutor, (assignment, workspace, tool, input), parent))
        });
    }

    fn start_script(&mut self, call: CallId, input: Value) -> Handled {
        let label = call_label(SCRIPT, &input);
        let ScriptInput { script, background } = match ScriptInput::parse(input) {
            Ok(input) => input,
            Err(error) => {
                return self.give_result(call, SCRIPT.into(), Output::error(error.to_string()));
            }
        };
        let (limits, store) = (&self.shared.config.limits, &self.ledger.state().store);
        let program = Program {
            source: script,
            tools: self.shared.toolbox.names().map(str::to_owned).collect(),
            store: store.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
            seed: fastrand::u32(..),
            now: self.shared.now().0,
            limits: Limits {
                cpu: limits.script_cpu,
                memory: limits.script_memory.as_u64() as usize,
                concurrency: limits.script_concurrency.get(),
            },
        };
        self.set_alarm(Alarm::Patience(call), limits.script_wait);
        let files = self.ledger.files().clone();
        self.start_worker(
            call,
            SCRIPT.into(),
            label,
            self.script_span(call),
            |assignment, parent| {
                WorkerRef::Script(spawn_child(ScriptIsolate, (assignment, files, program), parent))
            },
        );
        if background { self.detach(call, true) } else { Ok(()) }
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
        spawn: impl FnOnce(Assignment, ActorCell) -> WorkerRef,
    ) {
        let (supervisor, shared) = (self.myself.clone(), self.shared.clone());
        let chars = shared.config.limits.output_chars.get();
        let capture = Capture::new(chars, self.ledger.files().log(call, "log"));
        let assignment = Assignment { supervisor, shared, call, capture: capture.clone(), span };
        let actor = spawn(assignment, self.myself.get_cell());
        let (calls, remark, cancelled) = Default::default();
        self.work
            .running
            .insert(call, Worker { actor, tool, label, capture, calls, remark, cancelled });
    }

    pub(super) fn signalled(&mut self, call: CallId, signal: Signal) -> Handled {
        match signal {
            _ if !self.work.running.contains_key(&call) => Ok(()),
            Signal::Record(event, written) => {
                self.record(*event)?;
                let _ = written.send(());
                Ok(())
            }
            Signal::Detach { wake } => self.detach(call, wake),
        }
    }

    pub(super) fn finished(&mut self, call: CallId, output: Output) -> Handled {
        let Some(worker) = self.work.running.remove(&call) else { return Ok(()) };
        if worker.cancelled {
            self.clear_alarm(Alarm::Abandon(call));
        }
        if matches!(worker.actor, WorkerRef::Script(_)) {
            self.clear_alarm(Alarm::Patience(call));
        }
        match self.ledger.state().jobs.of_call(call) {
            Some(job) => self.job_ended(job.id, output)?,
            None => self.give_result(call, worker.tool, output)?,
        }
        self.work.writing.take_if(|writing| *writing == call);
        self.start_next_write();
        Ok(())
    }

    pub(super) fn give_result(&mut self, call: CallId, tool: String, output: Output) -> Handled {
        self.record(Event::ToolResult { call, tool, output, delivers: None })
    }

    pub(super) fn cancel_all(&mut self) -> Handled {
        for call in Vec::from_iter(self.work.waits.keys().copied()) {
            self.stop_waiting(call)?;
        }
        self.cancel_where(|_, _| true)
    }

    /// Tells `target` to stop, with the calls that it waits for. Jobs that it started go on.
    pub(super) fn cancel(&mut self, target: CallId) -> Handled {
        self.cancel_where(|call, open| call == target || (open && call.parent() == Some(target)))
    }

    /// `chosen` is given each call, and whether its caller still waits for it.
    fn cancel_where(&mut self, chosen: impl Fn(CallId, bool) -> bool) -> Handled {
        let state = self.ledger.state();
        for (&call, worker) in &mut self.work.running {
            if chosen(call, state.is_open(call)) && !std::mem::replace(&mut worker.cancelled, true)
            {
                match &worker.actor {
                    WorkerRef::Tool(actor) => tell(actor, ExecutorMsg::Cancel),
                    WorkerRef::Script(actor) => tell(actor, IsolateMsg::Cancel),
                }
                let alarm = crate::watchdog::WatchdogMsg::Set(Alarm::Abandon(call), ABANDON_AFTER);
                tell(&self.watchdog, alarm);
            }
        }
        let queued = std::mem::take(&mut self.work.queued_writes);
        let (dropped, kept) = queued.into_iter().partition(|(call, ..)| chosen(*call, true));
        self.work.queued_writes = kept;
        dropped
            .into_iter()
            .try_for_each(|(call, tool, _)| self.give_result(call, tool, Output::error(NOT_RUN)))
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
        let Some(worker) = self.work.running.get(&call) else { return Ok(()) };
        worker.actor.cell().kill();
        let (tool, so_far) = (&worker.tool, worker.capture.take());
        let text = format!("{tool} {fate}; outcome unknown.\n{so_far}");
        let changed = self.shared.toolbox.access(tool) != Some(Access::Reads);
        self.cancel(call)?;
        self.finished(call, Output { changed, ..Output::error(text.trim_end()) })
    }
}
