//! What a hook's exit code and output mean, as Claude Code and Droid both have it.

use serde_json::Value;
use troupe_core::config::Hook;
use troupe_core::{CallId, HookOutcome, HookPoint, HookRun};

use super::launch::HookExit;

/// Output with one of these was meant to decide something.
const DECISION_KEYS: [&str; 5] = [
    "\"decision\"",
    "\"permissionDecision\"",
    "\"updatedInput\"",
    "\"updatedToolOutput\"",
    "\"continue\"",
];

/// All that one hook had to say.
pub(super) struct HookReply {
    pub(super) run: HookRun,
    /// What it has for the model.
    pub(super) context: Option<String>,
    pub(super) updated_input: Option<Value>,
    pub(super) updated_output: Option<Value>,
}

impl HookReply {
    pub(super) fn passed(hook: &Hook, call: Option<CallId>) -> Self {
        let run = HookRun::passed(hook.point, hook.command.clone(), call);
        Self { run, context: None, updated_input: None, updated_output: None }
    }

    pub(super) fn set(&mut self, outcome: HookOutcome, message: impl Into<String>) {
        let message = message.into();
        self.run.outcome = outcome;
        self.run.message =
            if message.trim().is_empty() { "(it gave no reason)".into() } else { message };
    }

    /// A reply in JSON counts whatever the exit code, but nothing in it undoes a code of 2.
    pub(super) fn read(&mut self, exit: &HookExit) {
        let HookExit { code, stdout, stderr, .. } = exit;
        match serde_json::from_str(stdout).ok().filter(Value::is_object) {
            Some(reply) => self.read_json(&reply),
            None if *code == 0 => self.read_text(stdout),
            None => {}
        }
        match (code, self.run.outcome) {
            (0, _) | (_, HookOutcome::Blocked) => {}
            (2, _) => self.set(HookOutcome::Blocked, stderr),
            (_, HookOutcome::Passed) => {
                self.set(HookOutcome::Failed, format!("exit {code}. {stderr}"))
            }
            _ => {}
        }
    }

    /// Leaves only what it has to tell.
    pub(super) fn withhold_decisions(&mut self) {
        self.run.stops_run = false;
        self.updated_input = None;
        self.updated_output = None;
        if self.run.outcome != HookOutcome::Passed {
            self.run.outcome = HookOutcome::Failed;
        }
    }

    fn read_text(&mut self, stdout: &str) {
        if DECISION_KEYS.iter().any(|key| stdout.contains(key)) {
            self.set(HookOutcome::Failed, "its output has a decision, but is not one JSON object");
        } else if matches!(self.run.point, HookPoint::SessionStart | HookPoint::UserPromptSubmit) {
            self.context = Some(stdout.into());
        }
    }

    fn read_json(&mut self, reply: &Value) {
        let specific = &reply["hookSpecificOutput"];
        // People also write these fields at the top.
        let field =
            |name: &str| [&specific[name], &reply[name]].into_iter().find(|value| !value.is_null());
        let text = |name: &str| field(name).and_then(Value::as_str);
        self.context = text("additionalContext").map(Into::into);
        self.run.notice = text("systemMessage").unwrap_or_default().into();
        self.updated_input = field("updatedInput").cloned();
        self.updated_output = field("updatedToolOutput").or(field("updatedMCPToolOutput")).cloned();

        let reason = text("permissionDecisionReason").or(text("reason")).unwrap_or_default();
        let is_at_the_end = matches!(self.run.point, HookPoint::Stop | HookPoint::SubagentStop);
        match text("permissionDecision") {
            // It wants no more work done, which is what a stop comes to anyway.
            _ if reply["continue"] == false && is_at_the_end => {
                let stop_reason = text("stopReason").unwrap_or_default();
                self.run.notice = format!("{}\n{stop_reason}", self.run.notice);
                self.run.stops_run = true;
            }
            _ if reply["continue"] == false => {
                self.set(HookOutcome::Blocked, text("stopReason").unwrap_or(reason));
                self.run.stops_run = true;
            }
            _ if matches!(text("decision"), Some("block" | "deny")) => {
                self.set(HookOutcome::Blocked, reason);
            }
            Some("deny") => self.set(HookOutcome::Blocked, reason),
            Some("ask" | "defer") => self.set(HookOutcome::Asked, reason),
            Some("allow") | None => {}
            Some(other) => {
                self.set(HookOutcome::Failed, format!("`{other}` is not allow, ask or deny"))
            }
        }
    }
}
