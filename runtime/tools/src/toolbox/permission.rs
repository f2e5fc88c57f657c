//! Checks a call's permissions, journals the decision, and asks the user if necessary.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::json;
use troupe_core::{Autonomy, Event, Permission, PermissionDecision};
use troupe_permissions::{PermissionRequest, PermissionVerdict};
use troupe_process::resources::WorkKind;

use super::context::record_event;
use super::{ApprovalFn, ApprovalRequest, CallSignal, Context, alternatives};
use crate::changes::may_discard_work;
use crate::commands::confinement::{AskUser, CallLink};
use crate::error::ToolError;
use crate::journal_sync::{not_run, sync_journal};

/// A longer command is checked on a blocking thread.
const QUICK_COMMAND_BYTES: usize = 1000;

/// Waits until the call is allowed all of `requests`, or fails if it is denied any.
pub(crate) async fn require(
    context: &Context,
    requests: Vec<PermissionRequest>,
) -> Result<PermissionVerdict, ToolError> {
    require_with_diff(context, requests, async { Ok(None) }).await
}

/// Requires permission to read the file or folder that the model calls `name`, or else the project.
pub(crate) async fn require_read(context: &Context, name: Option<&str>) -> Result<(), ToolError> {
    let path = context.workspace.absolute(name.unwrap_or("."));
    require(context, vec![PermissionRequest::Read(path)]).await?;
    Ok(())
}

/// Like [`require`], but shows the user a `diff`, which is computed only if the user is asked.
pub(super) async fn require_with_diff(
    context: &Context,
    requests: Vec<PermissionRequest>,
    diff: impl Future<Output = Result<Option<String>, ToolError>>,
) -> Result<PermissionVerdict, ToolError> {
    let verdict = if requests.iter().any(is_slow_to_check) {
        let requests = requests.clone();
        let work = move |context: &Context| Ok(check(context, &requests));
        context.clone().run_blocking(WorkKind::FileTool, work).await?
    } else {
        check(context, &requests)
    };

    let approver =
        context.approver.as_ref().filter(|_| verdict.decision == PermissionDecision::Ask);
    let decision = match verdict.decision {
        PermissionDecision::Ask if approver.is_none() => PermissionDecision::Deny,
        decision => decision,
    };
    let mut permission = Permission::new(
        context.call,
        decision,
        verdict.rule.clone(),
        verdict.subject.clone(),
        verdict.required_level,
    );
    permission.role = verdict.role;
    let recorded = context.record(Event::Permission(permission.into()));

    if decision == PermissionDecision::Deny {
        return Err(Box::pin(denial(context, requests, verdict)).await);
    }
    if let Some(approver) = approver {
        let approval_request = ApprovalRequest {
            required_autonomy: verdict.confinement_level,
            reason: verdict.reason.clone(),
            always_allow_scope: always_allow_scope(context, &requests, &verdict),
            diff: diff.await?,
        };
        ask_user(context, approver, approval_request).await?;
    }

    if requests.iter().any(has_immediate_effect) {
        recorded.await.or(Err(ToolError::Cancelled))?;
        // A call that a resume can safely run again needs no record that survives a power cut.
        if verdict.required_level > Autonomy::ReadOnly
            && !context.toolbox.is_resumable(&context.tool)
        {
            prepare_for_side_effects(context, &requests).await?;
        }
    }
    Ok(verdict)
}

/// Evaluates `requests` without journalling the verdict or asking the user.
pub(crate) fn check(context: &Context, requests: &[PermissionRequest]) -> PermissionVerdict {
    let permissions = &context.workspace.permissions;
    let mut verdict = permissions.checker().decide(&context.tool, requests);
    if requests.iter().any(|request| shell_text(request).is_some()) {
        verdict = permissions.fail_closed(verdict);
    }

    if verdict.decision == PermissionDecision::Allow
        && let Some(hook) = &context.asking_hook
    {
        verdict.decision = PermissionDecision::Ask;
        verdict.rule = format!("hook {}", hook.command);
        verdict.reason = format!("a hook wants the user to be asked ({})", hook.message);
    }
    verdict
}

/// Lets a command's network gate journal its decisions, and ask the user while the call still runs.
pub(crate) fn link_to_call(context: &Arc<Context>) -> CallLink {
    let signal = context.signal.clone();
    let weak_context = Arc::downgrade(context);
    let ask_user: Arc<AskUser> = Arc::new(move |request| {
        let context = weak_context.upgrade().filter(|context| context.approver.is_some())?;
        Some(async move { require(&context, vec![request]).await.map(drop) }.boxed())
    });
    CallLink {
        agent: context.workspace.files.id().clone(),
        call: context.call,
        record: Arc::new(move |event| record_event(&*signal, event)),
        ask_user,
    }
}

/// The text of `request` that may run as a command.
fn shell_text(request: &PermissionRequest) -> Option<&str> {
    match request {
        PermissionRequest::Command { text, .. } | PermissionRequest::TerminalInput { text, .. } => {
            Some(text)
        }
        _ => None,
    }
}

/// Whether checking `request` may parse a long command, expand a glob or run git.
fn is_slow_to_check(request: &PermissionRequest) -> bool {
    let Some(text) = shell_text(request) else { return false };
    text.len() > QUICK_COMMAND_BYTES || text.contains(['*', '?', '[']) || text.contains("git ")
}

/// A read changes nothing, and a file change waits for a later record of its own.
fn has_immediate_effect(request: &PermissionRequest) -> bool {
    !matches!(
        request,
        PermissionRequest::Read(_)
            | PermissionRequest::Write(_)
            | PermissionRequest::Level(Autonomy::ReadOnly)
    )
}

async fn denial(
    context: &Context,
    requests: Vec<PermissionRequest>,
    verdict: PermissionVerdict,
) -> ToolError {
    let describe = move |context: &Context| Ok(alternatives::describe(context, &requests));
    let allowed = context.clone().run_blocking(WorkKind::FileTool, describe).await;
    let more_autonomy_helps = verdict.decision == PermissionDecision::Ask
        && verdict.required_level > context.workspace.permissions.autonomy();
    ToolError::Refused {
        reason: verdict.reason,
        needs: more_autonomy_helps.then_some(verdict.required_level),
        allowed: allowed.ok().flatten(),
    }
}

async fn ask_user(
    context: &Context,
    approver: &ApprovalFn,
    approval_request: ApprovalRequest,
) -> Result<(), ToolError> {
    (context.signal)(CallSignal::Pause);
    match context.cancel.run_until_cancelled(approver(approval_request)).await.flatten() {
        Some(true) => Ok(()),
        Some(false) => {
            let reason = "the user was asked, and did not allow it".into();
            Err(ToolError::Refused { reason, needs: None, allowed: None })
        }
        None => Err(ToolError::Cancelled),
    }
}

/// Takes any snapshot that is due, and syncs the journal, so that the call never runs twice.
async fn prepare_for_side_effects(
    context: &Context,
    requests: &[PermissionRequest],
) -> Result<(), ToolError> {
    let discards_work = requests.iter().filter_map(shell_text).any(may_discard_work);
    Box::pin(context.before_change(discards_work)).await?;
    sync_journal(&context.workspace.files).await.map_err(not_run)?;
    context.check_cancelled()
}

/// Describes what "always allow" would cover. Later calls are matched by this exact text, so it
/// includes everything that the verdict depends on. Approval that a hook requires cannot be waived.
fn always_allow_scope(
    context: &Context,
    requests: &[PermissionRequest],
    verdict: &PermissionVerdict,
) -> Option<String> {
    if context.asking_hook.is_some() {
        return None;
    }
    let is_edit = requests.iter().all(|request| matches!(request, PermissionRequest::Write(_)));
    if is_edit && verdict.required_level == Autonomy::Low && verdict.rule.starts_with("auto ") {
        return Some("edit files in the project".into());
    }

    if let [PermissionRequest::TerminalInput { command, level, .. }] = requests
        && verdict.required_level == *level
        && (verdict.rule.starts_with("auto ") || verdict.rule == "no confinement")
    {
        return Some(format!("type into {} at `{level}`", json!(command)));
    }

    let mut parts = Vec::from_iter(requests.iter().map(|request| describe(context, request)));
    parts.dedup();
    Some(parts.join(", "))
}

fn describe(context: &Context, request: &PermissionRequest) -> String {
    let quoted = |path| json!(context.workspace.relative(path));
    match request {
        PermissionRequest::Level(_) => format!("call {}", context.tool),
        PermissionRequest::Read(path) => format!("read {}", quoted(path)),
        PermissionRequest::Write(path) => format!("change {}", quoted(path)),
        PermissionRequest::Command { text, folder } if folder == context.project() => {
            format!("run {}", json!(text))
        }
        PermissionRequest::Command { text, folder } => {
            format!("run {} in {}", json!(text), quoted(folder))
        }
        PermissionRequest::Terminal => "on a terminal".into(),
        PermissionRequest::TerminalInput { text, command, level, .. } => {
            format!("type {} into {} at `{level}`", json!(text), json!(command))
        }
        PermissionRequest::Connect { destination, .. } => format!("connect to {destination}"),
        PermissionRequest::Fetch { host, port, .. }
        | PermissionRequest::FetchUnlisted { host, port }
        | PermissionRequest::FetchViaProxy { host, port } => format!("fetch from {host}:{port}"),
    }
}
