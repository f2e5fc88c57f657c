//! What a hook's exit code and output mean, as Claude Code and Droid both have it.

use serde_json::Value;
use troupe_core::{HookOutcome, HookPoint};

/// Gives what came of it and why, and adds to `context` what it has for the model.
pub(super) fn read(
    point: HookPoint,
    code: i32,
    stdout: &str,
    stderr: &str,
    context: &mut Vec<String>,
) -> (HookOutcome, String) {
    let or_none =
        |reason: &str| if reason.trim().is_empty() { "(it gave no reason)" } else { reason }.into();
    match code {
        0 => {}
        2 => return (HookOutcome::Blocked, or_none(stderr)),
        _ => return (HookOutcome::Failed, format!("exit {code}. {stderr}")),
    }
    let Some(reply) = serde_json::from_str(stdout).ok().filter(Value::is_object) else {
        if stdout.contains("\"decision\"") || stdout.contains("\"permissionDecision\"") {
            return (
                HookOutcome::Failed,
                "its output has a decision, but is not one JSON object".into(),
            );
        } else if matches!(point, HookPoint::SessionStart | HookPoint::UserPromptSubmit) {
            context.push(stdout.into());
        }
        return (HookOutcome::Passed, String::new());
    };
    let specific = &reply["hookSpecificOutput"];
    let text = |value: &Value| or_none(value.as_str().unwrap_or_default());
    context.extend(specific["additionalContext"].as_str().map(Into::into));
    match specific["permissionDecision"].as_str() {
        // It wants no more work done, which is what a stop comes to anyway.
        _ if reply["continue"] == false && point == HookPoint::Stop => {
            (HookOutcome::Passed, String::new())
        }
        _ if reply["continue"] == false => (HookOutcome::Blocked, text(&reply["stopReason"])),
        _ if reply["decision"] == "block" => (HookOutcome::Blocked, text(&reply["reason"])),
        Some("deny") => (HookOutcome::Blocked, text(&specific["permissionDecisionReason"])),
        Some("ask") => (HookOutcome::Asked, text(&specific["permissionDecisionReason"])),
        Some(other) if other != "allow" => {
            (HookOutcome::Failed, format!("`{other}` is not allow, ask or deny"))
        }
        _ if !specific["updatedInput"].is_null() => {
            (HookOutcome::Failed, "a hook cannot change a call's input".into())
        }
        _ => (HookOutcome::Passed, String::new()),
    }
}
