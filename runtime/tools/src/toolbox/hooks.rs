//! Runs the hooks around a call, journals their results, and applies their decisions.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;
use troupe_core::{
    Autonomy, Event, HookOutcome, HookPoint, HookResults, Note, NoteKind, Output, Permission,
    PermissionDecision,
};
use troupe_hooks::{CallHooks, InputOrigin, PatchFile, render_replaced};

use super::Context;
use super::rule_variant::rule_variant;
use crate::error::ToolError;
use crate::patch::{self, Operation};

/// Keeps a Script with hundreds of calls from filling the context window with hooks' notes.
const MAX_NOTES_PER_REQUEST: u32 = 10;

/// Runs the PreToolUse hooks, and returns the input to go on with. Stores in `context` what the
/// later steps of the call need.
pub(super) async fn before_call(
    context: &mut Context,
    mut input: Value,
    origin: InputOrigin,
) -> Result<Value, ToolError> {
    let hooks = call_hooks(context);
    if hooks.has_hooks(HookPoint::PreToolUse) {
        let running = Box::pin(hooks.run_before(&input, origin));
        let (results, rewritten) =
            context.cancel.run_until_cancelled(running).await.ok_or(ToolError::Cancelled)?;
        record_results(context, &results);

        if let Some(hook) = results.blocking_hook() {
            let rule = format!("hook {}", hook.command);
            let subject = context.tool.to_string();
            let denied = Permission::new(
                context.call,
                PermissionDecision::Deny,
                rule,
                subject,
                Autonomy::ReadOnly,
            );
            drop(context.record(Event::Permission(denied.into())));
            return Err(ToolError::Blocked(hook.message.clone()));
        }
        if rewritten != input {
            record_rewrite(context, rewritten.clone()).await?;
            input = rewritten;
        }
        let asking_hook = results.runs.into_iter().find(|run| run.outcome == HookOutcome::Asked);
        context.asking_hook = asking_hook.map(Arc::new);
    }

    keep_input_for_hooks(context, &input);
    Ok(input)
}

/// Stores `input` in `context` if a hook needs it after the call.
pub(super) fn keep_input_for_hooks(context: &mut Context, input: &Value) {
    let hooks = call_hooks(context);
    let is_needed =
        hooks.has_hooks(HookPoint::PostToolUse) || hooks.has_hooks(HookPoint::PostToolUseFailure);
    context.input_for_hooks = is_needed.then(|| input.clone().into());
}

/// Runs the PostToolUse hooks, and returns their replacement for `value`, if any. The call has
/// already happened, so a hook that blocks only adds a note for the model.
pub(super) async fn after_call(context: &Context, input: &Value, value: Value) -> Option<Value> {
    let hooks = call_hooks(context);
    let mut results = HookResults::default();
    let mut replacement = None;
    let running = Box::pin(hooks.run_after(input, &value, &mut results, &mut replacement));
    context.cancel.run_until_cancelled(running).await;
    record_results(context, &results);

    // A non-zero exit code is an ordinary result in Troupe, but a failure in Claude Code.
    if &*context.tool == "Execute" && value["exit_code"] != 0 {
        after_failure(context, input, render_replaced(&context.tool, &value)).await;
    }
    replacement
}

/// Runs `work`, and then the PostToolUseFailure hooks if the tool itself failed.
pub(super) async fn with_failure_hooks<F>(
    context: Context,
    work: impl FnOnce(Context) -> F,
) -> Result<Output, ToolError>
where
    F: Future<Output = Result<Output, ToolError>>,
{
    let saved = context.input_for_hooks.clone().map(|input| (Box::new(context.clone()), input));
    let result = work(context).await;
    if let Some((context, input)) = saved
        && let Err(error) = &result
        && !matches!(error, ToolError::Refused { .. } | ToolError::Cancelled)
    {
        after_failure(&context, &input, error.to_string()).await;
    }
    result
}

async fn after_failure(context: &Context, input: &Value, error: String) {
    let hooks = call_hooks(context);
    let mut results = HookResults::default();
    let running = Box::pin(hooks.run_after_failure(input, &error, &mut results));
    context.cancel.run_until_cancelled(running).await;
    record_results(context, &results);
}

fn call_hooks(context: &Context) -> CallHooks<'_> {
    CallHooks {
        host: &*context.workspace,
        call: context.call,
        tool: &context.tool,
        parse_patch,
        rule_variant,
    }
}

fn parse_patch(input: &str) -> Option<Vec<PatchFile>> {
    let mut files = Vec::new();
    for patch in patch::parse(input).ok()? {
        let (old_text, new_text) = patch.old_and_new_text();
        let file = |path: &str, is_added| PatchFile {
            path: path.into(),
            is_added,
            old_text: old_text.clone(),
            new_text: new_text.clone(),
        };
        files.push(file(patch.path, patch.operation == Operation::Add));
        if let Operation::Update { move_to: Some(target) } = patch.operation {
            files.push(file(target, true));
        }
    }
    Some(files)
}

async fn record_rewrite(context: &Context, mut input: Value) -> Result<(), ToolError> {
    context.workspace.host_env.secrets.mask_json(&mut input);
    let event = Event::InputRewritten { call: context.call, input };
    context.record(event).await.or(Err(ToolError::Cancelled))
}

/// Journals the hooks' runs, and adds a note for each message that is meant for the model.
fn record_results(context: &Context, results: &HookResults) {
    for run in &results.runs {
        drop(context.record(Event::Hook(run.clone().into())));
    }
    for text in &results.context {
        add_note(context, text);
    }
    for run in &results.runs {
        if run.outcome == HookOutcome::Blocked && !run.point.can_block() && !run.stops_run {
            add_note(context, &run.message);
        }
    }
}

fn add_note(context: &Context, text: &str) {
    let text = match context.workspace.hook_note_count.fetch_add(1, Ordering::Relaxed) {
        ..MAX_NOTES_PER_REQUEST => {
            format!("A hook says of {} (call {}): {text}", context.tool, context.call)
        }
        MAX_NOTES_PER_REQUEST => "Hooks' messages about further calls are left out.".into(),
        _ => return,
    };
    drop(context.record(Event::Note(Note::new(NoteKind::Hook, text))));
}
