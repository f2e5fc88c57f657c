//! The start of a run: read what it needs from the disk, give git a moment, then journal it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use troupe_core::limits::RunBudget;
use troupe_core::state::Phase;
use troupe_core::{Event, Note, NoteKind, rules};

use super::{DiskWait, Parts};
use crate::context::Context;
use crate::parts::{GitStatusTrigger, PendingRun, RunKind, close_open_work, open_calls};
use crate::{
    Alarm, BudgetEffect, DiskRequest, JournalEffect, PromptInput, Rejection, ReplyId, RunInputs,
};

pub(crate) fn prepare_run(parts: &mut Parts, kind: RunKind, reply: ReplyId, context: &mut Context) {
    parts.notes.refresh_git_status(GitStatusTrigger::RunStart, context);
    let state = context.state();
    let unfinished = (state.phase != Phase::Idle).then(|| Box::new(state.clone()));
    context.emit(DiskRequest::PrepareRun {
        reply,
        unfinished,
        open_calls: open_calls(state),
        describes_project: !state.background_notes.contains_key(&NoteKind::Environment),
    });
    parts.disk_wait = Some(DiskWait::StartRun(kind, reply));
}

pub(crate) fn on_run_prepared(
    parts: &mut Parts,
    kind: RunKind,
    reply: ReplyId,
    inputs: RunInputs,
    context: &mut Context,
) {
    let git_wait = inputs.git_wait;
    parts.run.start(PendingRun { kind, inputs }, reply, context);
    if git_wait.is_zero() {
        begin_pending_run(parts, context);
    } else {
        context.set_alarm(Alarm::GitStatus, git_wait);
    }
}

/// A status that comes after the run has begun joins the next request.
pub(crate) fn on_git_status(parts: &mut Parts, git_note: Option<Note>, context: &mut Context) {
    if !parts.notes.finish_git_status(context) {
        return;
    }
    if let Some(pending) = parts.run.begin_work() {
        begin_run(parts, pending, git_note, context);
    } else if let Some(note) = git_note.filter(|_| parts.run.is_active()) {
        context.record_note_if_new(note);
    }
}

/// Begins a run that still waits for git, if there is one.
pub(crate) fn begin_pending_run(parts: &mut Parts, context: &mut Context) {
    if let Some(pending) = parts.run.begin_work() {
        begin_run(parts, pending, None, context);
    }
}

fn begin_run(parts: &mut Parts, run: PendingRun, git_note: Option<Note>, context: &mut Context) {
    let PendingRun { kind, inputs } = run;
    context.clear_alarm(Alarm::GitStatus);
    // The autonomy may have been lowered since the command was checked.
    if matches!(kind, RunKind::Finish | RunKind::Repeat) && lacks_autonomy_to_recover(context) {
        for reply in parts.run.reset() {
            context.reject(reply, Rejection::NeedsAutonomy(context.state().auto));
        }
        return;
    }
    parts.hooks.begin_run();
    parts.turn_loop.start_if_stopped(context);

    // These two look at the last run, so they come before this run's first record.
    let can_recover = can_recover(context);
    let abandoned_request = parts.requests.abandoned_request(context);
    record_run_started(&kind, context);
    if let Some(event) = abandoned_request {
        context.record(event);
    }

    let prompt_text = match &kind {
        RunKind::Prompt(prompt) => Some(prompt.text.as_str()),
        _ => None,
    };
    parts.requests.route_run(prompt_text, context);
    if can_recover {
        parts.calls.recover(inputs.unfinished, &inputs.logs, prompt_text.is_some(), context);
    } else {
        close_open_work(&BTreeSet::new(), &inputs.logs, context);
    }
    if let Some(time_left) = context.evaluate(rules::time_left) {
        context.set_alarm(Alarm::RunTimeLimit(parts.run.number()), time_left);
    }

    parts.notes.record_opening_notes(inputs.instructions, inputs.project, git_note, context);
    match kind {
        RunKind::Prompt(prompt) => record_prompt(prompt, inputs.attachments, context),
        RunKind::Compact => _ = context.record(Event::CompactionAsked { alone: true }),
        RunKind::Finish | RunKind::Repeat => {}
    }
    parts.hooks.record_pending_notes(context);
}

/// This is a run's first record, since it tells the turn loop that no old request is under way.
fn record_run_started(kind: &RunKind, context: &mut Context) {
    let state = context.state();
    let (schema, verify) = match kind {
        RunKind::Prompt(prompt) => (prompt.schema.clone(), prompt.verify.clone()),
        _ => (state.schema.clone(), state.verify.clone()),
    };
    let recovered = !matches!(kind, RunKind::Prompt(_)) && state.phase != Phase::Idle;
    let auto = context.environment.autonomy();
    tracing::info!(%auto, recovered, "run started");
    context.record(Event::RunStarted {
        cwd: context.settings().cwd.clone(),
        auto,
        recovered,
        schema,
        verify,
        restrictions: context.environment.restriction_names(),
        budget: budget_for(kind, context),
    });

    // A person may open a session only to look, so theirs becomes the latest only when it runs.
    if context.settings().is_watched {
        context.emit(JournalEffect::MarkLatest(project_folder(context)));
    }
    let state = context.state();
    let limits = state.budget.limits();
    let spent = state.run.budget_spent();
    context.emit(BudgetEffect::Open { limits, spent });
}

pub(crate) fn record_prompt(
    prompt: PromptInput,
    attachments: Vec<Result<Note, String>>,
    context: &mut Context,
) {
    context.record(Event::Prompt { text: prompt.text, key: prompt.key });
    if prompt.has_image && !context.model().profile().vision {
        context.warn("the model is not shown the image, since its profile has no `vision`");
    }
    for attachment in attachments {
        match attachment {
            Ok(note) => _ = context.record(Event::Note(note)),
            Err(error) => context.warn(format!("an image is left out: {error}")),
        }
    }
}

pub(crate) fn budget_for(kind: &RunKind, context: &Context) -> RunBudget {
    let budget = context.settings().budget;
    match kind {
        RunKind::Prompt(_) => budget,
        RunKind::Repeat => rules::budget_to_finish(context.state(), budget, true),
        RunKind::Finish | RunKind::Compact => {
            rules::budget_to_finish(context.state(), budget, false)
        }
    }
}

/// Whether going on would throw away work that the last run's autonomy could finish.
pub(crate) fn lacks_autonomy_to_recover(context: &Context) -> bool {
    let state = context.state();
    let has_work = !state.scripts.is_empty() || !state.plans.is_empty();
    state.phase != Phase::Idle && has_work && context.environment.autonomy() < state.auto
}

/// Whether the last run crashed or was suspended, and this one has its folder and its autonomy.
fn can_recover(context: &Context) -> bool {
    let state = context.state();
    state.phase != Phase::Idle
        && context.environment.autonomy() >= state.auto
        && context.settings().cwd == state.cwd
}

/// The folder that the session works in, or the one that its worktree was made from.
fn project_folder(context: &Context) -> PathBuf {
    match &context.state().worktree {
        Some(worktree) => worktree.main_checkout().join(&worktree.project).components().collect(),
        None => context.settings().cwd.clone(),
    }
}
