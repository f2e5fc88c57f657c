//! What users and programs ask of a session.

use troupe_core::state::Phase;
use troupe_core::{Event, HookResults, JobId, Note, Outcome, StopReason};

use super::run_end::{kill_suspended_work, stop_for_hook, wind_down};
use super::run_start::{
    begin_pending_run, budget_for, lacks_autonomy_to_recover, prepare_run, record_prompt,
};
use super::{Closing, DiskWait, Parts};
use crate::context::Context;
use crate::parts::{CommandHookVerdict, RunKind};
use crate::{
    Command, DiskRequest, Effect, HookStage, PromptInput, Rejection, ReplyId, ReplyValue,
    RunCommand,
};

pub(crate) fn on_command(parts: &mut Parts, command: Command, context: &mut Context) {
    match command {
        Command::Run(command, reply) => {
            parts.commands.push_back((command, reply));
            run_queued_commands(parts, context);
        }
        Command::Interrupt => interrupt(parts, context),
        Command::Close => {
            if parts.closing == Closing::NotAsked {
                parts.closing = Closing::Asked;
            }
            interrupt(parts, context);
        }
        Command::HasKey(key, reply) => {
            let has_key = has_key(parts, &key, context);
            context.reply(reply, ReplyValue::Bool(has_key));
        }
        Command::Approve { approval, allowed, always, reply } => {
            let was_open = if always {
                parts.approvals.allow_always(approval, context)
            } else {
                parts.approvals.answer_approval(approval, allowed, context)
            };
            reply_done_or(was_open, Rejection::NoSuchApproval(approval), reply, context);
        }
        Command::Respond { question, answer, reply } => {
            let was_open = parts.approvals.answer_question(question, answer, context);
            reply_done_or(was_open, Rejection::NoSuchQuestion(question), reply, context);
        }
        Command::AutonomyChanged(reply) => {
            record_autonomy(parts, context);
            context.reply(reply, ReplyValue::Done);
        }
        Command::SetModel(reply) if parts.run.is_active() || context.settings().has_owner => {
            context.reject(reply, Rejection::Busy);
        }
        Command::SetModel(reply) => {
            context.emit(DiskRequest::ChooseModel(reply, context.state().clone().into()));
            parts.disk_wait = Some(DiskWait::SetModel(reply));
        }
        Command::StopJob(job, reply) => stop_job(parts, job, reply, context),
        Command::Flush(reply) => context.reply(reply, ReplyValue::Done),
    }
}

fn reply_done_or(is_done: bool, rejection: Rejection, reply: ReplyId, context: &mut Context) {
    if is_done {
        context.reply(reply, ReplyValue::Done);
    } else {
        context.reject(reply, rejection);
    }
}

/// Between runs there is nothing to record, since each run's first record has its autonomy.
fn record_autonomy(parts: &Parts, context: &mut Context) {
    let auto = context.environment.autonomy();
    if parts.run.is_working() && auto != context.state().auto {
        context.record(Event::AutonomySet { auto });
        context.record_note_if_new(context.environment.environment_note(context.now.timestamp));
    }
}

fn stop_job(parts: &mut Parts, id: JobId, reply: ReplyId, context: &mut Context) {
    let call = context.state().jobs.running().find(|job| job.id == id).map(|job| job.call);
    if let Some(call) = call {
        parts.calls.stop_job(call, context);
    }
    reply_done_or(call.is_some(), Rejection::NoSuchJob(id), reply, context);
}

/// A prompt that its hooks have not passed yet is not taken.
fn interrupt(parts: &mut Parts, context: &mut Context) {
    parts.hooks.cancel(HookStage::Command, context);
    for (_, reply) in std::mem::take(&mut parts.commands) {
        context.reject(reply, Rejection::Interrupted);
    }
    begin_pending_run(parts, context);
    kill_suspended_work(parts, context);
    let message = "interrupted".into();
    wind_down(parts, Outcome::Stopped { reason: StopReason::Interrupted, message }, context);
}

/// Closes the session, if that has been asked for and its run is over. The SessionEnd hooks run
/// first, while any worktree is still there.
pub(crate) fn close_if_ready(parts: &mut Parts, context: &mut Context) {
    if parts.closing == Closing::Asked
        && !parts.run.is_active()
        && !parts.hooks.start_for_close(context)
    {
        parts.closing = Closing::Begun;
        context.emit(Effect::Close);
    }
}

/// Carries out the queued commands in order, until one must wait for hooks or for the disk.
pub(crate) fn run_queued_commands(parts: &mut Parts, context: &mut Context) {
    while !parts.hooks.is_running(HookStage::Command)
        && parts.disk_wait.is_none()
        && let Some((command, reply)) = parts.commands.pop_front()
    {
        let takes_prompt = match &command {
            RunCommand::Prompt(prompt) => {
                !parts.run.is_active() && !is_repeat(parts, prompt, context)
            }
            RunCommand::Steer(prompt) => {
                parts.run.is_active() && !is_repeat(parts, prompt, context)
            }
            RunCommand::Finish | RunCommand::Compact => false,
        };
        let is_open = parts.closing == Closing::NotAsked;
        if is_open && parts.hooks.start_for_command(&command, takes_prompt, context) {
            parts.commands.push_front((command, reply));
        } else {
            run_command(parts, command, reply, context);
        }
    }
}

pub(crate) fn on_command_hooks(
    parts: &mut Parts,
    round: u64,
    results: Vec<HookResults>,
    context: &mut Context,
) {
    let Some(verdict) = parts.hooks.finish_for_command(round, results, context) else { return };
    let Some((command, reply)) = parts.commands.pop_front() else { return };
    match verdict {
        CommandHookVerdict::Proceed => run_command(parts, command, reply, context),
        CommandHookVerdict::Blocked(hook) => {
            context.reject(reply, Rejection::BlockedByHook(hook.message.clone()));
            if hook.stops_run {
                stop_for_hook(parts, &hook, context);
            }
        }
    }
    run_queued_commands(parts, context);
}

fn run_command(parts: &mut Parts, command: RunCommand, reply: ReplyId, context: &mut Context) {
    match command {
        RunCommand::Steer(prompt) => steer(parts, prompt, reply, context),
        _ if parts.closing != Closing::NotAsked => context.reject(reply, Rejection::Closing),
        RunCommand::Compact => compact(parts, reply, context),
        RunCommand::Prompt(PromptInput { key: Some(key), .. }) if has_key(parts, &key, context) => {
            repeat_prompt(parts, key, reply, context);
        }
        _ if parts.run.is_active() => context.reject(reply, Rejection::Busy),
        RunCommand::Prompt(prompt) if prompt.text.trim().is_empty() => {
            context.reject(reply, Rejection::EmptyPrompt);
        }
        RunCommand::Prompt(prompt) => prepare_run(parts, RunKind::Prompt(prompt), reply, context),
        RunCommand::Finish => finish_last_run(parts, RunKind::Finish, reply, context),
    }
}

fn finish_last_run(parts: &mut Parts, kind: RunKind, reply: ReplyId, context: &mut Context) {
    let state = context.state();
    let model = context.model();
    let is_unfinished = state.phase != Phase::Idle;
    let has_task = !state.prompts.is_empty() || (is_unfinished && state.refusal.is_some());
    let counts_dollars = budget_for(&kind, context).limits().cost.is_some();

    if !has_task {
        context.reject(reply, Rejection::EmptyPrompt);
    } else if lacks_autonomy_to_recover(context) {
        context.reject(reply, Rejection::NeedsAutonomy(state.auto));
    } else if counts_dollars && model.profile().prices.is_none() {
        context.reject(reply, Rejection::NoPrice(model.setup().model.clone()));
    } else {
        prepare_run(parts, kind, reply, context);
    }
}

/// Whether there is a run whose model can be told something. A run that still waits for git begins.
fn takes_input(parts: &mut Parts, context: &mut Context) -> bool {
    begin_pending_run(parts, context);
    parts.run.is_working() && !context.state().run.only_compacts
}

fn steer(parts: &mut Parts, prompt: PromptInput, reply: ReplyId, context: &mut Context) {
    let takes_input = takes_input(parts, context);
    if prompt.text.trim().is_empty() {
        context.reject(reply, Rejection::EmptyPrompt);
    } else if is_repeat(parts, &prompt, context) {
        context.reply(reply, ReplyValue::Done);
    } else if !takes_input {
        context.reject(reply, Rejection::NotRunning);
    } else if prompt.has_attachments {
        context.emit(DiskRequest::SaveAttachments(reply));
        parts.disk_wait = Some(DiskWait::Steer(prompt, reply));
    } else {
        record_steering(parts, prompt, Vec::new(), reply, context);
    }
}

pub(crate) fn record_steering(
    parts: &mut Parts,
    prompt: PromptInput,
    attachments: Vec<Result<Note, String>>,
    reply: ReplyId,
    context: &mut Context,
) {
    record_prompt(prompt, attachments, context);
    parts.hooks.record_pending_notes(context);
    // The model should not sit out a long wait before it reads the prompt.
    parts.calls.end_job_waits_of_model(context);
    context.reply(reply, ReplyValue::Done);
}

fn compact(parts: &mut Parts, reply: ReplyId, context: &mut Context) {
    begin_pending_run(parts, context);
    let state = context.state();
    if parts.run.is_working() {
        parts.run.join(reply);
        context.record(Event::CompactionAsked { alone: false });
    } else if parts.run.is_active() {
        context.reject(reply, Rejection::Busy);
    } else if state.phase != Phase::Idle || !state.context.compactable || state.total.turns == 0 {
        context.reject(reply, Rejection::NothingToCompact);
    } else {
        prepare_run(parts, RunKind::Compact, reply, context);
    }
}

/// Whether a prompt with `key` is in the journal, or is about to be.
fn has_key(parts: &Parts, key: &str, context: &Context) -> bool {
    let is_pending = match parts.run.pending_kind() {
        Some(RunKind::Prompt(prompt)) => prompt.key.as_deref() == Some(key),
        _ => false,
    };
    is_pending || context.state().prompt_keys.contains(key)
}

fn is_repeat(parts: &Parts, prompt: &PromptInput, context: &Context) -> bool {
    prompt.key.as_ref().is_some_and(|key| has_key(parts, key, context))
}

/// A key that has come before gets the result of the prompt that first had it.
fn repeat_prompt(parts: &mut Parts, key: String, reply: ReplyId, context: &mut Context) {
    let state = context.state();
    let is_latest_run = match parts.run.pending_kind() {
        Some(RunKind::Prompt(prompt)) => prompt.key.as_ref() == Some(&key),
        Some(RunKind::Compact) => false,
        None if parts.run.is_active() && state.run.only_compacts => false,
        _ => state.latest_keys.contains(&key),
    };
    if is_latest_run && parts.run.is_active() {
        parts.run.join(reply);
    } else if is_latest_run && was_cut_short(context) {
        finish_last_run(parts, RunKind::Repeat, reply, context);
    } else {
        context.reply(reply, ReplyValue::StoredResult { key });
    }
}

/// Whether the last run was ended from outside: by a crash, a suspension, an interrupt, or a budget
/// that it shared.
fn was_cut_short(context: &Context) -> bool {
    let state = context.state();
    if state.phase != Phase::Idle {
        return true;
    }
    match &state.outcome {
        None | Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }) => true,
        Some(Outcome::Stopped {
            reason: StopReason::MaxCost | StopReason::MaxTokens | StopReason::MaxTurns,
            ..
        }) => {
            let is_own_budget_spent = state.budget.limits().is_reached(&state.run.budget_spent());
            context.settings().has_owner && !is_own_budget_spent
        }
        Some(_) => false,
    }
}
