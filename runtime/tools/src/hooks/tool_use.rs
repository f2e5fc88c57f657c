//! The hooks around one call, which are the same whether the model or a Script made it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use troupe_core::{
    Autonomy, Event, HookOutcome, HookPoint, HookRun, Leave, Note, Output, Permission, Topic,
};

use super::call_input::CallView;
use super::reply::HookReply;
use super::{Heard, OwnedHook, hears_of_tool, render_replaced};
use crate::{Context, ToolError};

/// A Script of hundreds of calls must not fill the window with what a hook says of each.
const NOTES_PER_REQUEST: u32 = 10;

/// Where the input of a call comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InputOrigin {
    /// The model or a Script.
    Caller,
    /// A hook, before a crash. Hooks may still object to it, but rewriting it twice could garble it.
    Hook,
}

impl Context {
    /// Runs the PreToolUse hooks, keeps what the rest of the call needs of them, and gives the input
    /// to go on with.
    pub(crate) async fn before_use(
        &mut self,
        mut input: Value,
        origin: InputOrigin,
    ) -> Result<Value, ToolError> {
        if !self.hooks_for_call(HookPoint::PreToolUse).is_empty() {
            let hooks = Box::pin(self.run_guards(&input, origin));
            let (heard, rewritten) =
                self.cancel.run_until_cancelled(hooks).await.ok_or(ToolError::Cancelled)?;
            self.report(&heard);
            if let Some(hook) = heard.objection() {
                let rule = format!("hook {}", hook.command);
                let denied = Permission::new(
                    self.call,
                    Leave::Deny,
                    rule,
                    self.tool.to_string(),
                    Autonomy::ReadOnly,
                );
                drop(self.record(Event::Permission(denied.into())));
                return Err(ToolError::Blocked(hook.message.clone()));
            }
            if rewritten != input {
                input = rewritten;
                let mut shown = input.clone();
                self.workspace.machine.secrets.mask_json(&mut shown);
                let recorded = self.record(Event::InputRewritten { call: self.call, input: shown });
                recorded.await.or(Err(ToolError::Cancelled))?;
            }
            self.question =
                heard.runs.into_iter().find(|run| run.outcome == HookOutcome::Asked).map(Arc::new);
        }
        self.expect_use(&input);
        Ok(input)
    }

    /// Each hook gets the input as the hooks before it have left it. Those that let an earlier input
    /// pass are asked once more, or one hook could take a call past another.
    async fn run_guards(&self, input: &Value, origin: InputOrigin) -> (Heard, Value) {
        let mut heard = Heard::default();
        let mut input = input.clone();
        let may_rewrite = origin == InputOrigin::Caller;
        let mut waiting = VecDeque::from(self.hooks_for_call(HookPoint::PreToolUse));
        let mut passed = Vec::new();
        // A hook that has rewritten the input is not asked again, so this ends.
        while let Some(owned) = waiting.pop_front() {
            let mut rewritten = input.clone();
            for view in self.views(owned, &input) {
                let mut reply = self.consult(owned, &view, json!({})).await;
                if let Some(updated) = reply.updated_input.take().filter(|_| may_rewrite) {
                    match view.rewrite(&self.tool, &rewritten, &updated) {
                        Ok(changed) => rewritten = changed,
                        Err(error) => reply.set(HookOutcome::Blocked, error.to_string()),
                    }
                }
                heard.add(reply);
                if heard.is_settled() {
                    return (heard, input);
                }
            }
            if rewritten != input {
                input = rewritten;
                waiting.extend(passed.drain(..));
            } else {
                passed.push(owned);
            }
        }
        (heard, input)
    }

    /// Keeps `input` if a hook will want it after the call.
    pub(crate) fn expect_use(&mut self, input: &Value) {
        let points = [HookPoint::PostToolUse, HookPoint::PostToolUseFailure];
        let is_wanted = points.into_iter().any(|point| !self.hooks_for_call(point).is_empty());
        self.watched_input = is_wanted.then(|| input.clone().into());
    }

    /// Runs the PostToolUse hooks, and gives what they have put in place of `value`, if anything. The
    /// call has happened, so an objection is only news for the model.
    pub(crate) async fn after_use(&self, input: &Value, value: Value) -> Option<Value> {
        let mut heard = Heard::default();
        let mut replaced = None;
        let hooks = Box::pin(async {
            for owned in self.hooks_for_call(HookPoint::PostToolUse) {
                for view in self.views(owned, input) {
                    let current = replaced.as_ref().unwrap_or(&value);
                    let response = view.response(&self.tool, current);
                    let mut reply =
                        self.consult(owned, &view, json!({"tool_response": response})).await;
                    if let Some(updated) =
                        reply.updated_output.take().filter(|updated| *updated != response)
                    {
                        replaced = Some(view.replacement(&self.tool, current, updated));
                    }
                    heard.add(reply);
                }
            }
        });
        self.cancel.run_until_cancelled(hooks).await;
        self.report(&heard);
        // A command that exits with an error is a result here, and a failure to Claude Code.
        if &*self.tool == "Execute" && value["exit_code"] != 0 {
            self.after_failure(input, render_replaced(&self.tool, &value)).await;
        }
        replaced
    }

    /// Awaits the rest of the call, and runs the PostToolUseFailure hooks if the tool fails.
    pub(crate) async fn watch_for_failure<F>(
        self,
        work: impl FnOnce(Self) -> F,
    ) -> Result<Output, ToolError>
    where
        F: Future<Output = Result<Output, ToolError>>,
    {
        let watcher = self.watched_input.clone().map(|input| (Box::new(self.clone()), input));
        let result = work(self).await;
        if let (Err(error), Some((context, input))) = (&result, watcher)
            && !matches!(error, ToolError::Refused { .. } | ToolError::Cancelled)
        {
            context.after_failure(&input, error.to_string()).await;
        }
        result
    }

    async fn after_failure(&self, input: &Value, error: String) {
        let mut heard = Heard::default();
        let hooks = Box::pin(async {
            for owned in self.hooks_for_call(HookPoint::PostToolUseFailure) {
                for view in self.views(owned, input) {
                    heard.add(
                        self.consult(owned, &view, json!({"error": error, "is_interrupt": false}))
                            .await,
                    );
                }
            }
        });
        self.cancel.run_until_cancelled(hooks).await;
        self.report(&heard);
    }

    fn hooks_for_call(&self, point: HookPoint) -> Vec<OwnedHook<'_>> {
        let hooks = self.workspace.hooks_at(point);
        hooks.filter(|owned| hears_of_tool(owned.hook, &self.tool)).collect()
    }

    fn views(&self, owned: OwnedHook<'_>, input: &Value) -> Vec<CallView> {
        let mut views = self.workspace.views_for(owned.hook, &self.tool, input);
        views.retain(|view| self.workspace.meets_condition(owned.hook, &self.tool, view));
        views
    }

    async fn consult(&self, owned: OwnedHook<'_>, view: &CallView, mut fields: Value) -> HookReply {
        fields["tool_name"] = json!(view.tool.name);
        fields["tool_input"] = view.input.clone();
        fields["tool_use_id"] = json!(self.call.to_string());
        self.workspace.consult_hook(owned, Some(self.call), fields).await
    }

    /// Journals the runs, and tells the model what is meant for it.
    fn report(&self, heard: &Heard) {
        let is_news = |run: &&HookRun| {
            run.outcome == HookOutcome::Blocked && !run.point.is_gate() && !run.stops_run
        };
        let objections = heard.runs.iter().filter(is_news).map(|run| &run.message);
        for run in &heard.runs {
            drop(self.record(Event::Hook(run.clone().into())));
        }
        for text in heard.context.iter().chain(objections) {
            self.pass_on(text);
        }
    }

    fn pass_on(&self, text: &str) {
        let text = match self.workspace.hook_notes.fetch_add(1, Ordering::Relaxed) {
            ..NOTES_PER_REQUEST => {
                format!("A hook says of {} (call {}): {text}", self.tool, self.call)
            }
            NOTES_PER_REQUEST => "Hooks had more to say of further calls.".into(),
            _ => return,
        };
        drop(self.record(Event::Note(Note::new(Topic::Hook, text))));
    }
}
