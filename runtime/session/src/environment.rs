//! What a session can look up. Other sessions and running calls change these facts at any moment, so
//! they cannot be copied into inputs. Every answer comes from memory.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use troupe_core::limits::Limits;
use troupe_core::model::Profile;
use troupe_core::rules::{BudgetSnapshot, CustomRule, OutputCapacity, ProviderHealth};
use troupe_core::turn::ToolAvailability;
use troupe_core::{
    Autonomy, CallId, HookPoint, JobsRequest, ModelName, Note, RequestPrefix, Spend, Timestamp,
    ToolSpec,
};

use crate::ReplyId;

/// The session's surroundings. No method may block.
pub trait Environment {
    /// The configured limits.
    fn limits(&self) -> &Limits;
    /// The embedding program's own rules.
    fn custom_rules(&self) -> &[Box<CustomRule>];
    /// Replaces every known secret in `text`.
    fn mask_secrets(&self, text: &mut String);
    /// What the session may do now.
    fn autonomy(&self) -> Autonomy;
    /// The rules, hooks and confinement that the session is held to, by name.
    fn restriction_names(&self) -> Vec<String>;
    /// Whether any hook runs at `point` for `name`.
    fn has_hooks(&self, point: HookPoint, name: Option<&str>) -> bool;
    /// Whether the sender still waits for its reply.
    fn is_waiting(&self, reply: ReplyId) -> bool;
    /// Whether files may have changed since the run's last snapshot.
    fn needs_final_snapshot(&self) -> bool;

    /// The run's budget and those above it, as far as they have limits.
    fn shared_budgets(&self) -> Vec<BudgetSnapshot>;
    /// Whether every session that shares those budgets could spend `each` at once.
    fn can_all_sessions_spend(&self, each: Spend) -> bool;

    /// Whether `model` has answered any session of this runtime.
    fn has_answered(&self, model: &ModelName) -> bool;
    /// When `provider` last answered any session of this runtime.
    fn provider_health(&self, provider: &str) -> ProviderHealth;
    /// The providers that routers should avoid now.
    fn avoided_providers(&self) -> Vec<String>;
    /// The providers that routers began to avoid at least `age` ago.
    fn providers_avoided_since(&self, age: Duration) -> Vec<String>;
    /// One of the router's candidates, for a session whose last setup is `stored`.
    fn candidate_model(
        &self,
        name: &ModelName,
        stored: Option<&RequestPrefix>,
    ) -> Result<Arc<dyn SessionModel>, String>;

    /// How many bytes a running call has printed.
    fn output_bytes(&self, call: CallId) -> u64;
    /// The last `chars` characters of a running call's unread output.
    fn peek_output(&self, call: CallId, chars: usize) -> String;
    /// Takes a call's unread output, and gives how many bytes have then been read in all. It is
    /// `None` until the call has been started.
    fn take_output(&self, call: CallId) -> Option<(String, u64)>;
    /// Where a call's whole output is logged.
    fn log_path(&self, call: CallId) -> PathBuf;

    /// A number for the actor of a call's sub-agent, if that is running. A restart changes it.
    fn agent_actor(&self, call: CallId) -> Option<u64>;
    /// Fails, with a message for the model, if there is no usable type of agent called `kind`.
    fn check_agent_type(&self, kind: &str) -> Result<(), String>;

    /// The note on the date, the folder and the autonomy.
    fn environment_note(&self, now: Timestamp) -> Note;
    /// A warning for each MCP server or tool that is left out.
    fn server_warnings(&self) -> Vec<String>;
}

/// A model, with the tools that a session offers it.
pub trait SessionModel: Debug + Send + Sync {
    /// How its requests begin.
    fn setup(&self) -> &Arc<RequestPrefix>;
    /// What is known of the model.
    fn profile(&self) -> &Profile;
    /// How long its responses may be.
    fn output(&self) -> OutputCapacity;

    /// How `tool` is offered to it.
    fn offered(&self, tool: &str) -> ToolAvailability;
    /// What kind of work `tool` does.
    fn tool_kind(&self, tool: &str) -> ToolKind;
    /// Whether a call of `tool` that a crash cut short may simply be run again. `may_have_acted`
    /// says that it had been permitted to do more than read.
    fn can_run_again(&self, tool: &str, may_have_acted: bool) -> bool;
    /// Parses the input, if `tool` is one that the session runs itself. An error is for the model.
    fn parse_control_tool(&self, tool: &str, input: &Value) -> Option<Result<ControlTool, String>>;

    /// The note that lists the skills, and the tool that loads one.
    fn skills_note(&self) -> Option<(Note, ToolSpec)>;
    /// The note that lists the types of sub-agent, if it can start any.
    fn agent_types_note(&self) -> Option<Note>;
    /// The note that lists the MCP servers. `previous` is the text of the last such note.
    fn servers_note(&self, previous: Option<&str>) -> Option<Note>;
}

/// What a session needs to know of a tool in order to schedule it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    /// It changes nothing.
    Reads,
    /// It changes files, so later calls wait for it.
    WritesFiles,
    /// It runs a sub-agent.
    Delegates,
    /// It may have any other effect.
    Other,
}

/// A call that the session runs itself, since it starts or ends other work.
#[derive(Debug)]
pub enum ControlTool {
    /// A call of `Script`.
    Script {
        /// The program.
        source: String,
        /// Whether it is a job from the start.
        background: bool,
    },
    /// A call of `Jobs`.
    Jobs(JobsRequest),
}
