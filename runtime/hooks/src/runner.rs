//! Selects the hooks for a hook point, and runs one hook.

use serde_json::{Value, json};
use troupe_core::policy::{Hook, SettingsFormat};
use troupe_core::{Autonomy, CallId, HookOutcome, HookPoint, HookResults};

use crate::reply::HookReply;
use crate::tool_names::claude_agent_type;
use crate::{HookHost, HookLaunchError, HookSession, ScopedHook};

/// Whether any hook at `point` matches `name`, which is a trigger or an agent type.
pub fn has_hooks(host: &dyn HookHost, point: HookPoint, name: Option<&str>) -> bool {
    hooks_at(host, point).iter().any(|scoped| matches_name(scoped.hook, name))
}

/// Runs the hooks at `point` that match `name`, the user's first. Each hook gets `fields` besides
/// the fields that all hooks get.
pub async fn run_hooks(
    host: &dyn HookHost,
    point: HookPoint,
    name: Option<&str>,
    fields: Value,
) -> HookResults {
    let mut results = HookResults::default();
    for scoped in hooks_at(host, point) {
        if matches_name(scoped.hook, name) && !results.is_prevented() {
            let reply = run_hook(host, scoped, None, fields.clone()).await;
            results.add(reply.run, reply.context);
        }
    }
    results
}

pub(crate) fn hooks_at(host: &dyn HookHost, point: HookPoint) -> Vec<ScopedHook<'_>> {
    let mut hooks = Vec::new();
    for set in host.hook_sets() {
        for hook in set.hooks.iter().filter(|hook| hook.point == point) {
            hooks.push(ScopedHook { hook, project: set.project.as_ref() });
        }
    }
    hooks
}

/// Runs one hook, and parses its reply.
pub(crate) async fn run_hook(
    host: &dyn HookHost,
    scoped: ScopedHook<'_>,
    call: Option<CallId>,
    mut fields: Value,
) -> HookReply {
    let hook = scoped.hook;
    let session = host.session();
    add_common_fields(&session, hook, &mut fields);
    session.secrets.mask_json(&mut fields);

    let mut reply = HookReply::passed(hook, call);
    let mut fails_closed = hook.fail_closed;
    match host.run_command(scoped, &fields, call).await {
        Ok(exit) => {
            // A PreToolUse hook that failed only because of the sandbox must not allow the call.
            fails_closed |= exit.hit_sandbox_limit && hook.point == HookPoint::PreToolUse;
            reply.parse_exit(&exit);
        }
        // This blocks, or else an agent could disable a hook by editing the hook's script.
        Err(error @ HookLaunchError::UntrustedFile(_)) => {
            reply.set(HookOutcome::Blocked, error.to_string())
        }
        Err(HookLaunchError::Io(error)) => reply.set(HookOutcome::Failed, error.to_string()),
    }

    if hook.only_observes {
        reply.discard_decisions();
    } else if fails_closed && reply.run.outcome == HookOutcome::Failed {
        reply.set(HookOutcome::Blocked, format!("The hook failed: {}", reply.run.message));
    }
    reply.mask_and_clip(session.secrets);
    reply
}

fn add_common_fields(session: &HookSession<'_>, hook: &Hook, fields: &mut Value) {
    let is_claude_hook = hook.written_for == SettingsFormat::Claude;
    fields["hook_event_name"] = json!(hook.point);
    fields["session_id"] = json!(session.files.id());
    fields["transcript_path"] = json!(session.files.journal_path().to_string_lossy());
    fields["cwd"] = json!(session.project.to_string_lossy());
    fields["permission_mode"] = match session.autonomy {
        autonomy if !is_claude_hook => json!(autonomy),
        Autonomy::ReadOnly => json!("default"),
        Autonomy::High => json!("bypassPermissions"),
        _ => json!("acceptEdits"),
    };

    if let Some(agent_type) = session.agent_type {
        fields["agent_type"] = json!(agent_type_name(hook, agent_type));
        fields["agent_id"] = json!(session.files.id());
        fields["agent_transcript_path"] = fields["transcript_path"].clone();
    }
}

/// The name by which `hook` knows an agent type: Troupe's or Claude Code's.
fn agent_type_name<'a>(hook: &Hook, troupe_name: &'a str) -> &'a str {
    let Some(claude_name) = claude_agent_type(troupe_name) else { return troupe_name };
    let matches_only_claude_name =
        !hook.point.is_for_tool_call() && !hook.matches(troupe_name) && hook.matches(claude_name);
    if hook.written_for == SettingsFormat::Claude || matches_only_claude_name {
        claude_name
    } else {
        troupe_name
    }
}

fn matches_name(hook: &Hook, name: Option<&str>) -> bool {
    let Some(name) = name else { return true };
    hook.matches(name)
        || claude_agent_type(name).is_some_and(|claude_name| hook.matches(claude_name))
}
