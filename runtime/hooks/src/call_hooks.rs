//! The hooks around one tool call. They are the same whether the model or a Script made the call.

use std::collections::VecDeque;

use serde_json::{Value, json};
use troupe_core::{CallId, HookOutcome, HookPoint, HookResults};

use crate::call_input::CallView;
use crate::reply::HookReply;
use crate::runner::{hooks_at, run_hook};
use crate::tool_names::APPLY_PATCH;
use crate::{HookHost, ScopedHook, call_output, condition, matches_tool};

/// Where the input of a call comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum InputOrigin {
    /// The model or a Script wrote the input.
    Caller,
    /// A hook rewrote the input before a crash. Hooks may still block the call, but may not rewrite
    /// the input again, because a second rewrite could garble it.
    Hook,
}

/// One file that a patch touches.
pub struct PatchFile {
    /// The path as the patch writes it.
    pub path: String,
    /// Whether the patch creates the file, which includes moving another file there.
    pub is_added: bool,
    /// The text that the patch looks for.
    pub old_text: String,
    /// The text that replaces `old_text`.
    pub new_text: String,
}

/// Runs the hooks around one tool call.
pub struct CallHooks<'a> {
    /// The session that the call runs in.
    pub host: &'a dyn HookHost,
    /// The call's id.
    pub call: CallId,
    /// Troupe's name for the tool.
    pub tool: &'a str,
    /// Lists the files of an `ApplyPatch` input, or returns `None` if the patch is invalid.
    pub parse_patch: fn(&str) -> Option<Vec<PatchFile>>,
    /// Given a tool and its input, returns the name that rules such as `Task(explorer)` match.
    pub rule_variant: fn(&str, &Value) -> Option<String>,
}

impl<'a> CallHooks<'a> {
    /// Whether any hook at `point` matches the tool.
    pub fn has_hooks(&self, point: HookPoint) -> bool {
        !self.hooks_at(point).is_empty()
    }

    /// Runs the PreToolUse hooks, and returns their results and the input to go on with.
    ///
    /// Each hook sees the input as the earlier hooks left it. After a rewrite, the hooks that
    /// passed the old input run again, or else one hook could take a call past another.
    pub async fn run_before(&self, input: &Value, origin: InputOrigin) -> (HookResults, Value) {
        let mut results = HookResults::default();
        let mut input = input.clone();
        let mut waiting = VecDeque::from(self.hooks_at(HookPoint::PreToolUse));
        let mut passed = Vec::new();

        // A hook that rewrote the input never runs again, so the loop ends.
        while let Some(scoped) = waiting.pop_front() {
            let mut rewritten = input.clone();
            for view in self.views(scoped, &input) {
                let mut reply = self.run_one(scoped, &view, json!({})).await;
                if origin == InputOrigin::Caller
                    && let Some(updated) = reply.updated_input.take()
                {
                    match view.rewrite(self.tool, &rewritten, &updated) {
                        Ok(changed) => rewritten = changed,
                        Err(error) => reply.set(HookOutcome::Blocked, error.to_string()),
                    }
                }
                results.add(reply.run, reply.context);
                if results.is_prevented() {
                    return (results, input);
                }
            }

            if rewritten == input {
                passed.push(scoped);
            } else {
                input = rewritten;
                waiting.extend(passed.drain(..));
            }
        }
        (results, input)
    }

    /// Runs the PostToolUse hooks, which may set a `replacement` for the call's `value`.
    ///
    /// The outputs are parameters so that finished hooks still count if the future is dropped.
    pub async fn run_after(
        &self,
        input: &Value,
        value: &Value,
        results: &mut HookResults,
        replacement: &mut Option<Value>,
    ) {
        for scoped in self.hooks_at(HookPoint::PostToolUse) {
            for view in self.views(scoped, input) {
                let current = replacement.as_ref().unwrap_or(value);
                let response = call_output::response(&view, self.tool, current);
                let mut reply =
                    self.run_one(scoped, &view, json!({"tool_response": response})).await;
                if let Some(updated) = reply.updated_output.take()
                    && updated != response
                {
                    *replacement =
                        Some(call_output::replacement(&view, self.tool, current, updated));
                }
                results.add(reply.run, reply.context);
            }
        }
    }

    /// Runs the PostToolUseFailure hooks, adding to `results` as each hook finishes.
    pub async fn run_after_failure(&self, input: &Value, error: &str, results: &mut HookResults) {
        for scoped in self.hooks_at(HookPoint::PostToolUseFailure) {
            for view in self.views(scoped, input) {
                let fields = json!({"error": error, "is_interrupt": false});
                let reply = self.run_one(scoped, &view, fields).await;
                results.add(reply.run, reply.context);
            }
        }
    }

    fn hooks_at(&self, point: HookPoint) -> Vec<ScopedHook<'a>> {
        let mut hooks = hooks_at(self.host, point);
        hooks.retain(|scoped| matches_tool(scoped.hook, self.tool));
        hooks
    }

    /// The views of the call that a hook runs for: at most one, or one for each file of a patch.
    fn views(&self, scoped: ScopedHook<'_>, input: &Value) -> Vec<CallView> {
        let hook = scoped.hook;
        let mut views = Vec::new();
        if self.tool == APPLY_PATCH
            && let Some(files) = input["input"].as_str().and_then(self.parse_patch)
        {
            for file in &files {
                views.extend(CallView::for_patch_file(self.host, hook, input, file));
            }
        } else {
            views.extend(CallView::for_call(self.host, hook, self.tool, input));
        }

        views.retain(|view| condition::is_met(self, hook, &view.input));
        views
    }

    async fn run_one(
        &self,
        scoped: ScopedHook<'_>,
        view: &CallView,
        mut fields: Value,
    ) -> HookReply {
        fields["tool_name"] = json!(view.tool.name);
        fields["tool_input"] = view.input.clone();
        fields["tool_use_id"] = json!(self.call.to_string());
        run_hook(self.host, scoped, Some(self.call), fields).await
    }
}
