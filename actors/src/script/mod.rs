//! One Script. It stands between the sandbox, which knows nothing of tools, and the supervisor,
//! which dispatches the program's calls like any others.

mod account;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use account::status_line;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::SessionFiles;
use troupe_core::{CallId, Event, Output, Record, Timestamp};
use troupe_sandbox::{self as sandbox, Ending, Input, Isolate, Program};
use troupe_tools::call_label;

use self::account::Account;
use crate::supervisor::Report;
use crate::tool_executor::Assignment;
use crate::tree::{retire, tell};

pub(crate) struct ScriptIsolate;

pub(crate) enum IsolateMsg {
    /// From the engine's thread.
    Program(sandbox::Event),
    /// The engine's thread has ended.
    EngineGone,
    /// One of the program's calls has its result.
    Recorded(Arc<Record>),
    /// From its own timer.
    Tick(u64),
    /// End early, and report what there is.
    Cancel,
}

pub(crate) struct Script {
    assignment: Assignment,
    files: SessionFiles,
    unstarted: Option<Program>,
    isolate: Option<Box<dyn Isolate>>,
    timer: Option<AbortOnDropHandle<()>>,
    /// The labels and inputs of the calls that have no result yet.
    in_flight: HashMap<CallId, (String, String)>,
    account: Account,
    ending: Option<Ending>,
}

impl Actor for ScriptIsolate {
    type Msg = IsolateMsg;
    type State = Script;
    type Arguments = (Assignment, SessionFiles, Program);

    async fn pre_start(
        &self,
        _: ActorRef<IsolateMsg>,
        (assignment, files, program): Self::Arguments,
    ) -> Result<Script, ActorProcessingErr> {
        let account = Account::new(assignment.capture.clone());
        let (isolate, timer, in_flight, ending) = Default::default();
        Ok(Script {
            assignment,
            files,
            unstarted: Some(program),
            isolate,
            timer,
            in_flight,
            account,
            ending,
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<IsolateMsg>,
        script: &mut Script,
    ) -> Result<(), ActorProcessingErr> {
        let Some(program) = script.unstarted.take() else { return Ok(()) };
        let link = EngineLink(myself);
        let events = Box::new(move |event| link.pass(event));
        script.isolate = Some(script.assignment.shared.engine.start(program, events)?);
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<IsolateMsg>,
        message: IsolateMsg,
        script: &mut Script,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            IsolateMsg::Program(event) => script.hear(event, &myself),
            IsolateMsg::EngineGone if script.ending.is_some() => {}
            IsolateMsg::EngineGone => {
                let error = Some("The JavaScript engine crashed.".into());
                script.end(Ending { error, ..Ending::default() });
            }
            IsolateMsg::Recorded(record) => {
                if let Event::ToolResult { call, output, .. } = &record.event {
                    script.settle(*call, output, record.at);
                }
            }
            IsolateMsg::Tick(due) => {
                script.send(Input::Tick { now: due.max(script.assignment.shared.now().0) });
            }
            IsolateMsg::Cancel => script.isolate.iter().for_each(|isolate| isolate.halt()),
        }
        // The report waits for calls in flight, so that it tells the truth about what changed.
        if let Some(ending) = script.ending.take_if(|_| script.in_flight.is_empty()) {
            script.assignment.finish(script.account.close(ending));
            retire(&myself);
        }
        Ok(())
    }
}

impl Script {
    fn hear(&mut self, event: sandbox::Event, myself: &ActorRef<IsolateMsg>) {
        match event {
            sandbox::Event::Call { call, tool, input } => {
                let call = self.assignment.call.child(call);
                // Only a value nested too deeply fails to parse, and every tool then refuses it.
                let value = serde_json::from_str(&input).unwrap_or(Value::Null);
                self.in_flight.insert(call, (call_label(&tool, &value), input));
                self.assignment.report(Report::Called { call, tool, input: value });
            }
            sandbox::Event::Print(lines) => self.assignment.capture.push(lines.as_bytes()),
            sandbox::Event::Image(json) => self.account.show(&json, &self.files),
            sandbox::Event::Store { key, json } => {
                let value = serde_json::from_str(&json).unwrap_or(Value::Null);
                self.assignment.report(Report::Stored { key, value });
            }
            sandbox::Event::WakeAt(due) => {
                let wait =
                    Duration::from_millis(due.saturating_sub(self.assignment.shared.now().0));
                let myself = myself.clone();
                self.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    tokio::time::sleep(wait).await;
                    tell(&myself, IsolateMsg::Tick(due));
                })));
            }
            sandbox::Event::Returned => self.linger("The Script returned."),
            sandbox::Event::Ended(ending) => self.end(ending),
        }
    }

    fn settle(&mut self, call: CallId, output: &Output, at: Timestamp) {
        let Some((number, (label, input))) = call.number().zip(self.in_flight.remove(&call)) else {
            return;
        };
        let result = match &output.value {
            Some(value) => {
                self.files.json(value).map_err(|error| format!("Its result was lost: {error}"))
            }
            None => Err(output.text.clone()),
        };
        self.account.enter(number, &label, &input, output, &result);
        self.send(Input::Settled { call: number, result, now: at.0 });
    }

    fn send(&self, input: Input) {
        if let Some(isolate) = &self.isolate {
            isolate.send(input);
        }
    }

    fn end(&mut self, ending: Ending) {
        self.linger(ending.error.as_deref().unwrap_or_default());
        (self.ending, self.isolate, self.timer) = (Some(ending), None, None);
    }

    /// Says that nothing but calls which the program gave up on are keeping the model waiting.
    fn linger(&self, why: &str) {
        let mut labels: Vec<_> = self.in_flight.values().map(|(label, _)| label.as_str()).collect();
        labels.sort_unstable();
        labels.truncate(5);
        if !labels.is_empty() {
            let why = troupe_core::text::clip(why, account::ERROR_CHARS);
            let remark = format!("{why}\nStill running, and not awaited: {}", labels.join("; "));
            self.assignment.report(Report::Lingering { call: self.assignment.call, remark });
        }
    }
}

/// The engine's end of the boundary. Its drop is how a crash of the engine is noticed.
struct EngineLink(ActorRef<IsolateMsg>);

impl EngineLink {
    fn pass(&self, event: sandbox::Event) {
        tell(&self.0, IsolateMsg::Program(event));
    }
}

impl Drop for EngineLink {
    fn drop(&mut self) {
        tell(&self.0, IsolateMsg::EngineGone);
    }
}
