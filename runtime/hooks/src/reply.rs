//! Interprets a hook's exit code and output, as Claude Code and Droid both do.

use serde_json::Value;
use troupe_core::policy::Hook;
use troupe_core::{CallId, HookOutcome, HookPoint, HookRun, Secrets, text};

use crate::HookExit;

/// The most that the model or the user is shown of one message from a hook.
const MAX_MESSAGE_CHARS: usize = 10_000;
/// Output that contains one of these keys was meant as a decision.
const DECISION_KEYS: [&str; 5] = [
    "\"decision\"",
    "\"permissionDecision\"",
    "\"updatedInput\"",
    "\"updatedToolOutput\"",
    "\"continue\"",
];

/// The parsed reply of one hook.
pub(crate) struct HookReply {
    pub(crate) run: HookRun,
    /// Additional context for the model.
    pub(crate) context: Option<String>,
    pub(crate) updated_input: Option<Value>,
    pub(crate) updated_output: Option<Value>,
}

impl HookReply {
    pub(crate) fn passed(hook: &Hook, call: Option<CallId>) -> Self {
        let run = HookRun::passed(hook.point, hook.command.clone(), call);
        Self { run, context: None, updated_input: None, updated_output: None }
    }

    pub(crate) fn set(&mut self, outcome: HookOutcome, message: impl Into<String>) {
        let message = message.into();
        self.run.outcome = outcome;
        self.run.message =
            if message.trim().is_empty() { "(it gave no reason)".into() } else { message };
    }

    /// Reads the reply from the command's exit. A JSON reply counts whatever the exit code, but
    /// cannot override an exit code of 2.
    pub(crate) fn parse_exit(&mut self, exit: &HookExit) {
        let HookExit { code, stdout, stderr, .. } = exit;
        match serde_json::from_str(stdout).ok().filter(Value::is_object) {
            Some(reply) => self.parse_json(&reply),
            None if *code == 0 => self.parse_text(stdout),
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

    /// Keeps the reply's messages and drops its decisions, for a hook that only observes.
    pub(crate) fn discard_decisions(&mut self) {
        self.run.stops_run = false;
        self.updated_input = None;
        self.updated_output = None;
        if self.run.outcome != HookOutcome::Passed {
            self.run.outcome = HookOutcome::Failed;
        }
    }

    /// Masks secrets first, because clipping could leave an unrecognisable part of a secret.
    pub(crate) fn mask_and_clip(&mut self, secrets: &Secrets) {
        secrets.mask(&mut self.run.command);
        for message in
            [&mut self.run.message, &mut self.run.notice].into_iter().chain(&mut self.context)
        {
            secrets.mask(message);
            *message = text::clip(message.trim(), MAX_MESSAGE_CHARS);
        }
        self.context.take_if(|context| context.is_empty());
    }

    fn parse_text(&mut self, stdout: &str) {
        if DECISION_KEYS.iter().any(|key| stdout.contains(key)) {
            self.set(HookOutcome::Failed, "its output has a decision, but is not one JSON object");
        } else if matches!(self.run.point, HookPoint::SessionStart | HookPoint::UserPromptSubmit) {
            self.context = Some(stdout.into());
        }
    }

    fn parse_json(&mut self, reply: &Value) {
        let specific = &reply["hookSpecificOutput"];
        // People also write these fields at the top level.
        let field =
            |name: &str| [&specific[name], &reply[name]].into_iter().find(|value| !value.is_null());
        let text = |name: &str| field(name).and_then(Value::as_str);
        self.context = text("additionalContext").map(Into::into);
        self.run.notice = text("systemMessage").unwrap_or_default().into();
        self.updated_input = field("updatedInput").cloned();
        self.updated_output = field("updatedToolOutput").or(field("updatedMCPToolOutput")).cloned();

        let reason = text("permissionDecisionReason").or(text("reason")).unwrap_or_default();
        let is_stop_hook = matches!(self.run.point, HookPoint::Stop | HookPoint::SubagentStop);
        match text("permissionDecision") {
            // The run is ending anyway, so there is nothing to block.
            _ if reply["continue"] == false && is_stop_hook => {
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
