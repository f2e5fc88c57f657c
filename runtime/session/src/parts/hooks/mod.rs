//! Which of the user's hooks run around a session, its prompts, its summaries and the end of a run.
//! A sub-agent has only the hooks for its own start and stop. The hooks of a call are the call's own
//! business.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde_json::{Value, json};
use troupe_core::rules::{self, RuleOutcome};
use troupe_core::state::Phase;
use troupe_core::{
    Event, HookPoint, HookResults, HookRun, Note, NoteKind, Outcome, State, StopReason,
};

use crate::context::Context;
use crate::{HookCall, HookStage, RunCommand, TaskEffect};

/// What the hooks before a command have decided.
#[derive(Debug, PartialEq)]
pub(crate) enum CommandHookVerdict {
    Proceed,
    Blocked(HookRun),
}

/// The hooks of one stage that are running.
struct RunningHooks {
    round: u64,
    points: Vec<HookPoint>,
    /// The turn loop's latest record when they were started.
    turn_seq: u64,
}

#[derive(Default)]
pub(crate) struct Hooks {
    running: HashMap<HookStage, RunningHooks>,
    /// How many groups of hooks have been started. A result for an earlier round is stale.
    rounds: u64,
    /// Whether the SessionStart or SubagentStart hooks have let the session run.
    has_started: bool,
    /// Whether the session has been asked to run, so that its SessionEnd hooks are due.
    needs_end_hooks: bool,
    /// What hooks have for the model, until its prompt has been recorded.
    pending_notes: Vec<Note>,
    /// Whether the PreCompact hooks have run for the summary that is being asked for.
    has_run_pre_compact: bool,
    /// The PostCompact hooks that have yet to run.
    post_compact: Option<HookCall>,
    /// The `seq` of the latest compaction after which the SessionStart hooks have run.
    restarted_after: Option<u64>,
}

impl Hooks {
    pub(crate) fn is_running(&self, stage: HookStage) -> bool {
        self.running.contains_key(&stage)
    }

    pub(crate) fn cancel(&mut self, stage: HookStage, context: &mut Context) {
        if self.running.remove(&stage).is_some() {
            context.emit(TaskEffect::CancelHooks(stage));
        }
    }

    /// Starts the hooks that must run before `command`, and gives whether there are any.
    /// `takes_prompt` says that the command has a prompt which the session will take.
    pub(crate) fn start_for_command(
        &mut self,
        command: &RunCommand,
        takes_prompt: bool,
        context: &mut Context,
    ) -> bool {
        let settings = context.settings();
        self.needs_end_hooks |= settings.depth == 0;

        let mut hooks = Vec::new();
        if !self.has_started && !matches!(command, RunCommand::Steer(_)) {
            match &settings.agent_type {
                Some(kind) if takes_prompt => {
                    hooks.push(hook_call(HookPoint::SubagentStart, Some(kind), json!({})));
                }
                Some(_) => {}
                None => {
                    let source = if context.state().setup.is_some() { "resume" } else { "startup" };
                    let fields = json!({"source": source, "model": context.model().setup().model});
                    hooks.push(hook_call(HookPoint::SessionStart, Some(source), fields));
                }
            }
        }
        if let RunCommand::Prompt(prompt) | RunCommand::Steer(prompt) = command
            && takes_prompt
            && settings.depth == 0
        {
            let fields = json!({"prompt": prompt.text});
            hooks.push(hook_call(HookPoint::UserPromptSubmit, None, fields));
        }
        self.start(HookStage::Command, hooks, context)
    }

    /// A hook for a start cannot object, but it can ask for the run to stop. The result is `None` if
    /// the round is stale.
    pub(crate) fn finish_for_command(
        &mut self,
        round: u64,
        results: Vec<HookResults>,
        context: &mut Context,
    ) -> Option<CommandHookVerdict> {
        let running = self.finish(HookStage::Command, round, &results, context)?;
        let mut start = HookResults::default();
        let mut prompt = HookResults::default();
        for (point, result) in running.points.into_iter().zip(results) {
            match point {
                HookPoint::UserPromptSubmit => prompt = result,
                _ => start = result,
            }
        }

        self.has_started = start.stop_request().is_none();
        self.pending_notes.extend(note_for_model(NoteKind::Start, &start));
        if let Some(hook) = start.stop_request().or(prompt.blocking_hook()) {
            return Some(CommandHookVerdict::Blocked(hook.clone()));
        }
        self.pending_notes.extend(note_for_model(NoteKind::Hook, &prompt));
        Some(CommandHookVerdict::Proceed)
    }

    /// Records what hooks had for the model to read with a prompt.
    pub(crate) fn record_pending_notes(&mut self, context: &mut Context) {
        for note in std::mem::take(&mut self.pending_notes) {
            if note.topic.is_background() {
                context.record_note_if_new(note);
            } else {
                context.record(Event::Note(note));
            }
        }
    }

    /// Whether the hooks before the end of the run are running for the answer as it is now.
    pub(crate) fn is_checking_answer(&self, context: &Context) -> bool {
        let running = self.running.get(&HookStage::Finish);
        running.is_some_and(|running| running.turn_seq == context.last_turn_seq())
    }

    /// Starts the hooks that must run before a run ends as done, and gives whether there are any.
    pub(crate) fn start_for_finish(&mut self, context: &mut Context) -> bool {
        let run = &context.state().run;
        let hook = if run.only_compacts {
            self.post_compact.take()
        } else {
            let name = context.settings().agent_type.as_deref();
            let point = if name.is_some() { HookPoint::SubagentStop } else { HookPoint::Stop };
            let fields = json!({
                "stop_hook_active": run.stop_blocks > 0,
                "last_assistant_message": run.answer,
            });
            Some(hook_call(point, name, fields))
        };
        self.start(HookStage::Finish, Vec::from_iter(hook), context)
    }

    /// What becomes of the run. It is `None` if the user has said more while the hooks ran.
    pub(crate) fn finish_for_finish(
        &mut self,
        round: u64,
        results: Vec<HookResults>,
        context: &mut Context,
    ) -> Option<RuleOutcome> {
        let running = self.finish(HookStage::Finish, round, &results, context)?;
        if running.turn_seq != context.last_turn_seq() {
            return None;
        }
        let result = results.first()?;
        Some(match result.blocking_hook() {
            Some(hook) if hook.point.can_block() && result.stop_request().is_none() => {
                context.evaluate(|input| rules::after_stop_hook(input, &hook.message))
            }
            _ => Outcome::Done.into(),
        })
    }

    /// A run that was cut short may have left its summary unmade.
    pub(crate) fn begin_run(&mut self) {
        self.has_run_pre_compact = false;
    }

    /// Takes note of a summary that is about to be recorded.
    pub(crate) fn expect_compaction(&mut self, summary: &str, context: &Context) {
        let trigger = compaction_trigger(context.state());
        let fields = json!({"trigger": trigger, "compact_summary": summary});
        let is_top_session = context.settings().depth == 0;
        self.has_run_pre_compact = false;
        self.post_compact = Some(hook_call(HookPoint::PostCompact, Some(trigger), fields))
            .filter(|hook| is_top_session && is_configured(hook, context));
    }

    /// Starts the hooks that must run before the next request, and gives whether there are any.
    pub(crate) fn start_for_compaction(&mut self, context: &mut Context) -> bool {
        if context.settings().depth > 0 {
            return false;
        }
        let state = context.state();
        let mut hooks = Vec::from_iter(self.post_compact.take());

        if let Some(compaction) = state.fresh_compaction
            && !state.run.only_compacts
            && self.restarted_after.replace(compaction) != Some(compaction)
        {
            let fields = json!({"source": "compact"});
            hooks.push(hook_call(HookPoint::SessionStart, Some("compact"), fields));
        }

        let trigger = compaction_trigger(state);
        if !self.has_run_pre_compact
            && context.environment.has_hooks(HookPoint::PreCompact, Some(trigger))
            && is_summary_next(context)
        {
            self.has_run_pre_compact = true;
            let fields = json!({"trigger": trigger, "custom_instructions": ""});
            hooks.push(hook_call(HookPoint::PreCompact, Some(trigger), fields));
        }
        self.start(HookStage::Compaction, hooks, context)
    }

    /// Gives `Err` if a hook stops the run, and `None` if the round is stale. A run cannot go on
    /// without a summary that it needs, so an objection stops only a run that is for nothing else.
    pub(crate) fn finish_for_compaction(
        &mut self,
        round: u64,
        results: Vec<HookResults>,
        context: &mut Context,
    ) -> Option<Result<(), Outcome>> {
        let running = self.finish(HookStage::Compaction, round, &results, context)?;
        let mut all = HookResults::default();
        for (point, mut result) in running.points.into_iter().zip(results) {
            if point != HookPoint::SessionStart {
                result.context.clear();
            }
            all.extend(result);
        }
        if let Some(note) = note_for_model(NoteKind::Start, &all) {
            context.record_note_if_new(note);
        }

        let only_compacts = context.state().run.only_compacts;
        let objection =
            all.blocking_hook().filter(|hook| only_compacts && hook.point == HookPoint::PreCompact);
        Some(match all.stop_request().or(objection) {
            Some(hook) => Err(stopped_by(hook)),
            None => Ok(()),
        })
    }

    /// Starts the SessionEnd hooks if they are due, and gives whether they are running.
    pub(crate) fn start_for_close(&mut self, context: &mut Context) -> bool {
        const REASON: &str = "other";
        if std::mem::take(&mut self.needs_end_hooks) {
            let hook = hook_call(HookPoint::SessionEnd, Some(REASON), json!({"reason": REASON}));
            self.start(HookStage::Close, vec![hook], context);
        }
        self.is_running(HookStage::Close)
    }

    pub(crate) fn finish_for_close(
        &mut self,
        round: u64,
        results: &[HookResults],
        context: &mut Context,
    ) {
        self.finish(HookStage::Close, round, results, context);
    }

    /// Starts those of `hooks` that the user has configured, and gives whether there are any.
    fn start(&mut self, stage: HookStage, mut hooks: Vec<HookCall>, context: &mut Context) -> bool {
        hooks.retain(|hook| is_configured(hook, context));
        if hooks.is_empty() {
            return false;
        }
        self.rounds += 1;
        let round = self.rounds;
        let points = Vec::from_iter(hooks.iter().map(|hook| hook.point));
        tracing::debug!(?points, "running hooks");
        let turn_seq = context.last_turn_seq();
        self.running.insert(stage, RunningHooks { round, points, turn_seq });
        context.emit(TaskEffect::RunHooks { stage, round, hooks });
        true
    }

    /// Journals the runs in `results`, unless their round is stale.
    fn finish(
        &mut self,
        stage: HookStage,
        round: u64,
        results: &[HookResults],
        context: &mut Context,
    ) -> Option<RunningHooks> {
        if self.running.get(&stage)?.round != round {
            return None;
        }
        for run in results.iter().flat_map(|result| &result.runs) {
            context.record(Event::Hook(run.clone().into()));
        }
        self.running.remove(&stage)
    }
}

/// How a run ends that a hook has stopped.
pub(crate) fn stopped_by(hook: &HookRun) -> Outcome {
    let message = format!("a {:?} hook stopped the run: {}", hook.point, hook.message);
    Outcome::Stopped { reason: StopReason::Hook, message }
}

fn hook_call(point: HookPoint, name: Option<&str>, fields: Value) -> HookCall {
    HookCall { point, name: name.map(str::to_owned), fields }
}

fn is_configured(hook: &HookCall, context: &Context) -> bool {
    context.environment.has_hooks(hook.point, hook.name.as_deref())
}

fn compaction_trigger(state: &State) -> &'static str {
    if state.run.compaction_asked { "manual" } else { "auto" }
}

fn is_summary_next(context: &Context) -> bool {
    let rule_outcome = match context.state().phase {
        Phase::BackingOff => context.evaluate(rules::before_retrying),
        _ => context.evaluate(rules::before_request),
    };
    matches!(rule_outcome.events.last(), Some(Event::Request { summary: Some(_), .. }))
}

fn note_for_model(topic: NoteKind, result: &HookResults) -> Option<Note> {
    if result.context.is_empty() {
        return None;
    }
    Some(Note::new(topic, format!("From the user's hooks:\n{}", result.context.join("\n"))))
}
