//! The two ways in which a run ends.
//!
//! Winding down cancels all work, and waits until each call has a result.
//!
//! A suspension is for a provider that is unavailable. Nothing new begins, and what a resume could
//! not take up is let finish: the response under way, and the tools that the model or a Script waits
//! for. Scripts, sub-agents and jobs are then killed with no result, as a crash would kill them, so
//! that a resume goes on with each.

use troupe_core::rules::RuleOutcome;
use troupe_core::{Event, HookRun, Outcome};

use super::{Parts, records, run_start};
use crate::context::Context;
use crate::parts::{close_open_work, stopped_by};
use crate::{BudgetEffect, Effect, HookStage, TaskEffect, TimerEffect};

/// Records what a rule has decided, and ends the run if the rule says so.
pub(crate) fn apply_rule_outcome(
    parts: &mut Parts,
    rule_outcome: RuleOutcome,
    context: &mut Context,
) {
    for event in rule_outcome.events {
        match &event {
            Event::Compacted { summary, .. } => {
                tracing::info!("history replaced by a summary");
                parts.hooks.expect_compaction(summary, context);
            }
            Event::Note(note) => tracing::info!(cause = ?note.cause, "note for the model"),
            Event::RequestFailed { retry_in_ms: Some(retry_in_ms), .. } => {
                tracing::info!(retry_in_ms, "request will be retried")
            }
            Event::Asleep => tracing::info!("model sleeps until a job ends"),
            _ => {}
        }
        context.record(event);
    }
    if let Some(outcome) = rule_outcome.end {
        wind_down(parts, outcome, context);
    }
}

/// Cancels all work. The run ends with `outcome` once the work has reported.
pub(crate) fn wind_down(parts: &mut Parts, outcome: Outcome, context: &mut Context) {
    let is_done = outcome == Outcome::Done;
    if parts.run.wind_down(outcome) {
        drop_next_step(parts, context);
        parts.approvals.withdraw_all(context);
        if is_done {
            parts.calls.stop_all(context);
        } else {
            parts.calls.cancel_all(context);
        }
    }
}

/// Stops this run, and that of the top session, which would otherwise carry on with the task.
pub(crate) fn stop_for_hook(parts: &mut Parts, hook: &HookRun, context: &mut Context) {
    if context.settings().depth > 0 {
        context.emit(Effect::StopTopSession(stopped_by(hook)));
    }
    wind_down(parts, stopped_by(hook), context);
}

/// Lets nothing more begin. The run ends with `outcome` once its work can be left for a resume.
pub(crate) fn suspend(parts: &mut Parts, outcome: Outcome, context: &mut Context) {
    run_start::begin_pending_run(parts, context);
    if parts.run.suspend(outcome) {
        drop_next_step(parts, context);
    }
}

/// Kills the remaining work, if the run is being suspended.
pub(crate) fn kill_suspended_work(parts: &mut Parts, context: &mut Context) {
    if parts.run.is_suspending() {
        parts.run.mark_work_killed();
        parts.calls.kill_all(context);
        parts.approvals.withdraw_all(context);
    }
}

/// Ends the run if nothing is left that it waits for.
pub(crate) fn end_run_if_ready(parts: &mut Parts, context: &mut Context) {
    if let Some(outcome) = parts.run.suspension_outcome().cloned() {
        if !parts.run.has_killed_work() {
            let tasks = parts.calls.delegating_calls();
            let are_agents_suspended = parts.children.suspend_agents(tasks, &outcome, context);
            let is_busy = context.is_streaming() || parts.calls.has_work_to_finish(context);
            if !are_agents_suspended || is_busy {
                return;
            }
            kill_suspended_work(parts, context);
        }
        // The last messages of killed calls must not reach those of a resume, which have the same ids.
        if parts.calls.is_empty() && !awaits_final_snapshot(parts, context) {
            end_run(parts, outcome, true, context);
        }
    } else if let Some(outcome) = parts.run.wind_down_outcome().cloned()
        && parts.calls.is_empty()
        && !awaits_final_snapshot(parts, context)
    {
        // What is still open has never begun, and so has no log.
        close_open_work(&Default::default(), &Default::default(), context);
        end_run(parts, outcome, false, context);
    }
}

/// A request that has been sent keeps its room in the budgets until it has been charged.
fn drop_next_step(parts: &mut Parts, context: &mut Context) {
    if parts.requests.is_queued() {
        parts.requests.release(context);
    }
    parts.hooks.cancel(HookStage::Compaction, context);
    parts.hooks.cancel(HookStage::Finish, context);
    parts.verifier.cancel(context);
}

/// Whether a run that has no work left must wait to learn which files it has changed.
fn awaits_final_snapshot(parts: &mut Parts, context: &mut Context) -> bool {
    if !parts.run.is_taking_final_snapshot() && context.environment.needs_final_snapshot() {
        parts.run.set_taking_final_snapshot(true);
        context.emit(TaskEffect::TakeFinalSnapshot);
    }
    parts.run.is_taking_final_snapshot()
}

fn end_run(parts: &mut Parts, outcome: Outcome, is_suspended: bool, context: &mut Context) {
    parts.requests.close_requests(is_suspended, context);
    records::react_to_new_records(parts, context);
    context.emit(TaskEffect::EndRun);
    context.emit(TimerEffect::ClearAll);
    parts.notes.end_run(context);

    let total = context.state().total;
    context.record(Event::RunEnded { outcome: outcome.clone(), total, suspended: is_suspended });
    records::react_to_new_records(parts, context);

    parts.requests.end_run(context);
    parts.children.end_run();
    context.emit(BudgetEffect::Close);
    parts.run.end(&outcome, is_suspended, context);
}
