//! Running the user's hooks: JSON on stdin, and an exit code of 2 to object.

mod call_input;
mod call_output;
mod condition;
mod launch;
mod reply;
mod tool_names;
mod tool_use;

use serde_json::{Value, json};
use troupe_core::config::{Hook, Vocabulary};
use troupe_core::{Autonomy, CallId, HookOutcome, HookPoint, HookRun, PinnedFiles, text};
use troupe_permissions::CLAUDE_AGENT_TYPES;

pub(crate) use self::call_output::render_replaced;
use self::reply::HookReply;
pub(crate) use self::tool_names::hears_of_tool;
pub(crate) use self::tool_use::InputOrigin;
use crate::Workspace;

/// What the model may be told of either of a hook's streams.
const MESSAGE_CHARS: usize = 10_000;

/// What the hooks at one point had to say.
#[derive(Debug, Default)]
pub struct Heard {
    /// Each one that ran.
    pub runs: Vec<HookRun>,
    /// What they have for the model to know.
    pub context: Vec<String>,
}

impl Heard {
    /// The first hook that objected, if one did.
    pub fn objection(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.outcome == HookOutcome::Blocked)
    }

    /// The first hook that wants the whole run to stop, if one does.
    pub fn stop_request(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.stops_run)
    }

    /// Adds what other hooks had to say.
    pub fn extend(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.context.extend(other.context);
    }

    fn add(&mut self, reply: HookReply) {
        self.runs.push(reply.run);
        self.context.extend(reply.context);
    }

    /// Whether there is nothing left for further hooks to judge.
    fn is_settled(&self) -> bool {
        self.objection().is_some_and(|run| run.point.is_gate())
    }
}

/// A hook, with its project's pinned files if it is a project's.
#[derive(Clone, Copy)]
struct OwnedHook<'a> {
    hook: &'a Hook,
    project: Option<&'a PinnedFiles>,
}

impl Workspace {
    /// Whether any hook runs at `point`, for the occasion or the type of agent called `name`.
    pub fn has_hooks(&self, point: HookPoint, name: Option<&str>) -> bool {
        self.hooks_at(point).any(|owned| fits(owned.hook, name))
    }

    /// Runs those hooks in order, the user's first. They are told `fields` beside the usual ones.
    pub async fn run_hooks(&self, point: HookPoint, name: Option<&str>, fields: Value) -> Heard {
        let mut heard = Heard::default();
        for owned in Vec::from_iter(self.hooks_at(point)) {
            if fits(owned.hook, name) && !heard.is_settled() {
                heard.add(self.consult_hook(owned, None, fields.clone()).await);
            }
        }
        heard
    }

    fn hooks_at(&self, point: HookPoint) -> impl Iterator<Item = OwnedHook<'_>> {
        self.rights.guard.hooks.iter().flat_map(move |set| {
            let hooks = set.hooks.iter().filter(move |hook| hook.point == point);
            hooks.map(|hook| OwnedHook { hook, project: set.project.as_ref() })
        })
    }

    /// Runs one hook, and reads its reply.
    async fn consult_hook(
        &self,
        owned: OwnedHook<'_>,
        call: Option<CallId>,
        mut fields: Value,
    ) -> HookReply {
        let hook = owned.hook;
        self.add_usual_fields(hook, &mut fields);
        self.machine.secrets.mask_json(&mut fields);
        let mut reply = HookReply::passed(hook, call);
        let mut fails_closed = hook.fail_closed;
        match self.prepare_hook(owned) {
            Ok(launch) => match self.run_hook(&launch, &fields, call).await {
                Ok(exit) => {
                    // A guard that only the sandbox has broken must not let its call through.
                    fails_closed |= exit.was_hindered && hook.point == HookPoint::PreToolUse;
                    reply.read(&exit);
                }
                Err(error) => reply.set(HookOutcome::Failed, error.to_string()),
            },
            // Or an agent could be rid of a guard by editing it.
            Err(file) => reply.set(
                HookOutcome::Blocked,
                format!(
                    "The hook was not run, since {file} is missing, or not as it was when the user trusted it."
                ),
            ),
        }
        if hook.only_observes {
            reply.withhold_decisions();
        } else if fails_closed && reply.run.outcome == HookOutcome::Failed {
            reply.set(HookOutcome::Blocked, format!("The hook failed: {}", reply.run.message));
        }
        let texts = [&mut reply.run.command, &mut reply.run.message, &mut reply.run.notice];
        for text in texts.into_iter().chain(&mut reply.context) {
            self.machine.secrets.mask(text);
        }
        for text in
            [&mut reply.run.message, &mut reply.run.notice].into_iter().chain(&mut reply.context)
        {
            *text = text::clip(text.trim(), MESSAGE_CHARS);
        }
        reply.context.take_if(|text| text.is_empty());
        reply
    }

    fn add_usual_fields(&self, hook: &Hook, fields: &mut Value) {
        let is_claudes = hook.written_for == Vocabulary::Claude;
        fields["hook_event_name"] = json!(hook.point);
        fields["session_id"] = json!(self.files.id());
        fields["transcript_path"] = json!(self.files.journal().to_string_lossy());
        fields["cwd"] = json!(self.root.to_string_lossy());
        fields["permission_mode"] = match self.rights.auto() {
            auto if !is_claudes => json!(auto),
            Autonomy::ReadOnly => json!("default"),
            Autonomy::High => json!("bypassPermissions"),
            _ => json!("acceptEdits"),
        };
        if let Some(kind) = &self.agent_type {
            let uses_theirs = |theirs: &&str| {
                is_claudes
                    || !hook.point.is_about_a_call() && !hook.matches(kind) && hook.matches(theirs)
            };
            fields["agent_type"] =
                json!(claude_agent_type(kind).filter(uses_theirs).unwrap_or(kind));
            fields["agent_id"] = json!(self.files.id());
            fields["agent_transcript_path"] = fields["transcript_path"].clone();
        }
    }
}

fn fits(hook: &Hook, name: Option<&str>) -> bool {
    name.is_none_or(|name| {
        hook.matches(name) || claude_agent_type(name).is_some_and(|theirs| hook.matches(theirs))
    })
}

/// Claude Code's name for a built-in type of agent.
fn claude_agent_type(kind: &str) -> Option<&'static str> {
    let found = CLAUDE_AGENT_TYPES.iter().find(|(_, ours)| ours.eq_ignore_ascii_case(kind));
    found.map(|(theirs, _)| *theirs)
}
