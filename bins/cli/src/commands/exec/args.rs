//! The command line of `troupe exec`, which the terminal UI shares.

use std::io::{self, IsTerminal};
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use troupe_actors::{
    Autonomy, Effort, ModelName, Resume, Schema, SessionOptions, ToolMode, Verification,
};

use crate::backend::{self, Backend};
use crate::commands::flags::{BackendFlags, BudgetFlags, McpConfigFlags};
use crate::error::CliError;
use crate::output::OutputFormat;
use crate::prompt::{self, GivenPrompt, PromptSource};

#[derive(Args)]
pub(crate) struct ExecArgs {
    /// The task. Without one, or with `-`, it is read from stdin; any other piped input is attached
    #[arg(conflicts_with = "file")]
    prompt: Option<String>,

    /// Read the prompt from a file
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// Such as anthropic/claude-opus-5-6; auto lets the router choose [default: from the config, or your keys]
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,

    /// low, medium, high, xhigh or max; some models take none or minimal
    #[arg(short, long, value_name = "EFFORT")]
    reasoning_effort: Option<Effort>,

    /// low: edit the project; medium: also build, test and commit; high: anything not denied [default: read only]
    #[arg(long, value_name = "LEVEL")]
    auto: Option<Autonomy>,

    /// script, direct or both [default: from the model's profile]
    #[arg(long, value_name = "MODE")]
    tool_mode: Option<ToolMode>,

    /// What to print on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output_format: OutputFormat,

    /// Resume a session; without a prompt, finish its interrupted run
    #[arg(short, long, value_name = "ID", group = "session")]
    session_id: Option<String>,

    /// Resume this folder's latest session
    #[arg(short, long = "continue", group = "session")]
    continue_latest: bool,

    /// Continue in a copy of a session, and leave the original unchanged
    #[arg(long, value_name = "ID", group = "session")]
    fork: Option<String>,

    /// The project folder [default: this one, or that of the session given to -s]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,

    /// Work in a git worktree, on a branch of its own that the result names
    #[arg(short, long)]
    pub(crate) worktree: bool,

    /// Use the project's own config, hooks and MCP servers as they are now, without `troupe trust`
    #[arg(long)]
    trust: bool,

    /// Drop the permission rules, hooks and confinement that the session keeps from its earlier runs
    #[arg(long, requires = "session")]
    lift_restrictions: bool,

    #[command(flatten)]
    servers: McpConfigFlags,

    /// A JSON Schema, or a file with one, that the answer must fit
    #[arg(long, value_name = "FILE")]
    output_schema: Option<String>,

    /// A command that must exit 0 before the run is done. If it fails, the agent gets its output
    #[arg(long, value_name = "COMMAND", value_parser = parse_command)]
    verify: Option<String>,

    /// How many answers the agent may give before a failing --verify fails the run [default: 3]
    #[arg(long, value_name = "N", requires = "verify")]
    attempts: Option<NonZeroU32>,

    #[command(flatten)]
    pub(crate) backend: BackendFlags,

    #[command(flatten)]
    budget: BudgetFlags,
}

impl ExecArgs {
    pub(crate) fn read_prompt(&self) -> Result<GivenPrompt, CliError> {
        prompt::read(match (self.prompt.as_deref(), &self.file) {
            (_, Some(path)) => PromptSource::File(path),
            (Some("-"), None) => PromptSource::Stdin,
            (Some(text), None) => PromptSource::Argument(text),
            _ if self.session_id.is_some() || io::stdin().is_terminal() => PromptSource::None,
            _ if self.continue_latest => PromptSource::OptionalStdin,
            _ => PromptSource::Stdin,
        })
    }

    /// Whether an empty prompt means "finish the session's run", and is not a mistake.
    pub(super) fn resumes_without_prompt(&self) -> bool {
        let resumes = self.session_id.is_some() || self.continue_latest;
        resumes && self.prompt.is_none() && self.file.is_none()
    }

    pub(crate) fn read_output_schema(&self) -> Result<Option<Schema>, CliError> {
        self.output_schema.as_deref().map(prompt::read_schema).transpose()
    }

    pub(crate) fn verification(&self) -> Option<Verification> {
        let verification = Verification::new(self.verify.as_ref()?);
        Some(match self.attempts {
            Some(attempts) => verification.attempts(attempts),
            None => verification,
        })
    }

    pub(crate) async fn connect(&self, settings: &[String]) -> Result<Backend, CliError> {
        let context = backend::client_context(settings, self.trust, &self.servers.mcp_config);
        Backend::connect(self.backend.uses_daemon(), context).await
    }

    pub(crate) fn session_options(&self) -> SessionOptions {
        let mut options = SessionOptions::default().budget(self.budget.to_budget());
        options.resume = match (&self.session_id, &self.fork) {
            (Some(id), _) => Some(Resume::Id(id.clone())),
            _ if self.continue_latest => Some(Resume::Latest),
            (_, Some(id)) => Some(Resume::Fork(id.clone())),
            (None, None) => None,
        };
        options.cwd = self.cwd.clone();
        options.worktree = self.worktree;
        options.auto = self.auto;
        options.model = self.model.clone();
        options.effort = self.reasoning_effort;
        options.tool_mode = self.tool_mode;
        options.lift_restrictions = self.lift_restrictions;
        options
    }
}

/// An unset shell variable gives a blank command, which would pass every time.
fn parse_command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty") } else { Ok(text.into()) }
}
