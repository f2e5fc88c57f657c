//! Checks a call's permissions, journals the decision, and asks the user if necessary.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::json;
use troupe_core::{Autonomy, Event, Leave, Permission};
use troupe_permissions::{Demand, Verdict};
use troupe_process::resources::WorkKind;

use super::context::record_event;
use super::{Asker, Context, Plea, Signal};
use crate::changes::may_discard_work;
use crate::commands::confinement::{AskUser, CallLink};
use crate::error::ToolError;
use crate::journal_sync::{not_run, sync_journal};

/// A longer command is checked on a blocking thread.
const QUICK_COMMAND_BYTES: usize = 1000;

/// Waits until the call is allowed all of `requests`, or fails if it is denied any.
pub(crate) async fn require(
    context: &Context,
    requests: Vec<Demand>,
) -> Result<Verdict, ToolError> {
    require_with_diff(context, requests, async { Ok(None) }).await
}

/// Requires permission to read the file or folder that the model calls `name`, or else the project.
pub(crate) async fn require_read(context: &Context, name: Option<&str>) -> Result<(), ToolError> {
    let path = context.workspace.absolute(name.unwrap_or("."));
    require(context, vec![Demand::Read(path)]).await?;
    Ok(())
}

/// Like [`require`], but shows the user a `diff`, which is computed only if the user is asked.
pub(super) async fn require_with_diff(
    context: &Context,
    requests: Vec<Demand>,
    diff: impl Future<Output = Result<Option<String>, ToolError>>,
) -> Result<Verdict, ToolError> {
    let verdict = if requests.iter().any(is_slow_to_check) {
        let requests = requests.clone();
        let work = move |context: &Context| Ok(check(context, &requests));
        context.clone().run_blocking(WorkKind::FileTool, work).await?
    } else {
        check(context, &requests)
    };

    let approver = context.approver.as_ref().filter(|_| verdict.leave == Leave::Ask);
    let decision = match verdict.leave {
        Leave::Ask if approver.is_none() => Leave::Deny,
        decision => decision,
    };
    let permission = Permission::new(
        context.call,
        decision,
        verdict.rule.clone(),
        verdict.subject.clone(),
        verdict.needs,
    );
    let recorded = context.record(Event::Permission(permission.into()));

    if decision == Leave::Deny {
        return Err(denial(context, verdict));
    }
    if let Some(approver) = approver {
        let approval_request = Plea {
            needs: verdict.level,
            reason: verdict.reason.clone(),
            always: always_allow_scope(context, &requests, &verdict),
            diff: diff.await?,
        };
        ask_user(context, approver, approval_request).await?;
    }

    if requests.iter().any(has_immediate_effect) {
        recorded.await.or(Err(ToolError::Cancelled))?;
        // A call that a resume can safely run again needs no record that survives a power cut.
        if verdict.needs > Autonomy::ReadOnly && !context.toolbox.is_resumable(&context.tool) {
            prepare_for_side_effects(context, &requests).await?;
        }
    }
    Ok(verdict)
}

/// Evaluates `requests` without journalling the verdict or asking the user.
pub(crate) fn check(context: &Context, requests: &[Demand]) -> Verdict {
    let permissions = &context.workspace.rights;
    let mut verdict = permissions.checker().decide(&context.tool, requests);
    if requests.iter().any(|request| matches!(request, Demand::Command { .. })) {
        verdict = permissions.fail_closed(verdict);
    }

    if verdict.leave == Leave::Allow
        && let Some(hook) = &context.asking_hook
    {
        verdict.leave = Leave::Ask;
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

/// Whether checking `request` may parse a long command, expand a glob or run git.
fn is_slow_to_check(request: &Demand) -> bool {
    let Demand::Command { text, .. } = request else { return false };
    text.len() > QUICK_COMMAND_BYTES || text.contains(['*', '?', '[']) || text.contains("git ")
}

/// A read changes nothing, and a file change waits for a later record of its own.
fn has_immediate_effect(request: &Demand) -> bool {
    !matches!(request, Demand::Read(_) | Demand::Write(_) | Demand::Level(Autonomy::ReadOnly))
}

fn denial(context: &Context, verdict: Verdict) -> ToolError {
    let more_autonomy_helps =
        verdict.leave == Leave::Ask && verdict.needs > context.workspace.rights.auto();
    ToolError::Refused {
        reason: verdict.reason,
        needs: more_autonomy_helps.then_some(verdict.needs),
    }
}

async fn ask_user(
    context: &Context,
    approver: &Asker,
    approval_request: Plea,
) -> Result<(), ToolError> {
    (context.signal)(Signal::Pause);
    match context.cancel.run_until_cancelled(approver(approval_request)).await.flatten() {
        Some(true) => Ok(()),
        Some(false) => {
            let reason = "the user was asked, and did not allow it".into();
            Err(ToolError::Refused { reason, needs: None })
        }
        None => Err(ToolError::Cancelled),
    }
}

/// Takes any snapshot that is due, and syncs the journal, so that the call never runs twice.
async fn prepare_for_side_effects(context: &Context, requests: &[Demand]) -> Result<(), ToolError> {
    let discards_work = requests.iter().any(|request| match request {
        Demand::Command { text, .. } => may_discard_work(text),
        _ => false,
    });
    Box::pin(context.before_change(discards_work)).await?;
    sync_journal(&context.workspace.files).await.map_err(not_run)?;
    context.check_cancelled()
}

/// Describes what "always allow" would cover. Later calls are matched by this exact text, so it
/// includes everything that the verdict depends on. Approval that a hook requires cannot be waived.
fn always_allow_scope(context: &Context, requests: &[Demand], verdict: &Verdict) -> Option<String> {
    if context.asking_hook.is_some() {
        return None;
    }
    let is_edit = requests.iter().all(|request| matches!(request, Demand::Write(_)));
    if is_edit && verdict.needs == Autonomy::Low && verdict.rule.starts_with("auto ") {
        return Some("edit files in the project".into());
    }

    let mut parts = Vec::from_iter(requests.iter().map(|request| describe(context, request)));
    parts.dedup();
    Some(parts.join(", "))
}

fn describe(context: &Context, request: &Demand) -> String {
    let quoted = |path| json!(context.workspace.relative(path));
    match request {
        Demand::Level(_) => format!("call {}", context.tool),
        Demand::Read(path) => format!("read {}", quoted(path)),
        Demand::Write(path) => format!("change {}", quoted(path)),
        Demand::Command { text, folder } if folder == context.project() => {
            format!("run {}", json!(text))
        }
        Demand::Command { text, folder } => format!("run {} in {}", json!(text), quoted(folder)),
        Demand::Connect { destination, .. } => format!("connect to {destination}"),
        Demand::Fetch { host, port, .. }
        | Demand::FetchUnlisted { host, port }
        | Demand::FetchUnseen { host, port } => format!("fetch from {host}:{port}"),
    }
}
