//! The command line.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use troupe_actors::{Autonomy, Budget, Dollars, Effort, ModelName, ToolMode};

/// Coding agents that can be left alone. Without a command, this opens the terminal UI.
#[derive(Parser)]
#[command(name = "troupe", version, after_help = "New here? `troupe demo` needs no key.")]
#[command(override_usage = "troupe [OPTIONS] [PROMPT]\n       troupe <COMMAND>")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    #[command(flatten)]
    pub(crate) ui: Exec,

    /// Set any config key, such as limits.retries=2
    #[arg(long, global = true, value_name = "KEY=VALUE", display_order = 100)]
    pub(crate) set: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run an agent on one task, without a terminal UI
    #[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 stopped, \
                            130 interrupted.")]
    Exec(Box<Exec>),
    /// Run many tasks from a file, and resume, watch, cancel, merge or remove them
    #[command(subcommand)]
    Fleet(Box<crate::fleet::Fleet>),
    /// Check a model, compare models and settings on tasks, and test changes to the prompt
    #[command(
        after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 out of budget, \
                            130 interrupted."
    )]
    Factory(Box<crate::factory::Factory>),
    /// Start, stop or describe the one process that hosts sessions and fleets, or open its page
    #[command(subcommand)]
    Daemon(crate::daemon::Daemon),
    /// Watch, steer or stop any agent in the daemon
    Top,
    /// Serve an editor through the Agent Client Protocol, on stdin and stdout
    Acp(crate::acp::Acp),
    /// Watch the real runtime fix a sample project, with a scripted model and no key
    Demo,
    /// List, show, diff, export, rewind or remove stored sessions
    #[command(subcommand)]
    Sessions(crate::sessions::Sessions),
    /// Free the disk of old sessions, fleets, snapshots, checkouts and merged branches
    Gc(crate::cleanup::GcArgs),
    /// List the known models, with their prices and whether their keys are set
    Models(Report),
    /// Check the config, keys, providers, network and sandbox, without spending tokens
    #[command(after_help = "Exit codes: 0 nothing failed, 1 something did.")]
    Doctor(Report),
    /// Add, list or remove MCP servers, and log in to them
    #[command(subcommand)]
    Mcp(Box<crate::mcp::Mcp>),
    /// Use this project's own config, hooks and MCP servers, for as long as they stay as they are now
    Trust {
        /// The project folder
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Stop using them
        #[arg(long)]
        revoke: bool,
    },
    /// Print a script that completes these commands and flags in your shell
    #[command(after_help = "bash:  eval \"$(troupe completions bash)\"    in ~/.bashrc
zsh:   source <(troupe completions zsh)      in ~/.zshrc, after compinit
fish:  troupe completions fish | source      in ~/.config/fish/config.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Exec {
    /// The task. Without one, or with `-`, it is read from stdin; input piped beside it is attached
    #[arg(conflicts_with = "file")]
    pub(crate) prompt: Option<String>,

    /// Read the prompt from a file
    #[arg(short, long)]
    pub(crate) file: Option<PathBuf>,

    /// Such as anthropic/claude-opus-5-6; auto lets the router choose [default: from the config, or your keys]
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<ModelName>,

    /// low, medium, high, xhigh or max; some models take none or minimal
    #[arg(short, long, value_name = "EFFORT")]
    pub(crate) reasoning_effort: Option<Effort>,

    /// low: edit the project; medium: also build, test and commit; high: anything not denied [default: read only]
    #[arg(long, value_name = "LEVEL")]
    pub(crate) auto: Option<Autonomy>,

    /// script, direct or both [default: from the model's profile]
    #[arg(long, value_name = "MODE")]
    pub(crate) tool_mode: Option<ToolMode>,

    /// What to print on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output_format: Format,

    /// Go on with a session; without a prompt, finish its interrupted run
    #[arg(short, long, value_name = "ID", group = "session")]
    pub(crate) session_id: Option<String>,

    /// Go on with this folder's latest session
    #[arg(short, long = "continue", group = "session")]
    pub(crate) continue_latest: bool,

    /// Go on with a copy of a session, and leave that as it is
    #[arg(long, value_name = "ID", group = "session")]
    pub(crate) fork: Option<String>,

    /// The project folder [default: this one, or that of the session given to -s]
    #[arg(long, value_name = "DIR")]
    pub(crate) cwd: Option<PathBuf>,

    /// Work in a git worktree, on a branch of its own that the result names
    #[arg(short, long)]
    pub(crate) worktree: bool,

    /// Use the project's own config, hooks and MCP servers as they are now, without `troupe trust`
    #[arg(long)]
    pub(crate) trust: bool,

    /// Drop the rules, hooks and confinement that the session keeps from its earlier runs
    #[arg(long, requires = "session")]
    pub(crate) lift_restrictions: bool,

    #[command(flatten)]
    pub(crate) servers: crate::mcp::Files,

    /// A JSON Schema, or a file with one, that the answer must fit
    #[arg(long, value_name = "FILE")]
    pub(crate) output_schema: Option<String>,

    #[command(flatten)]
    pub(crate) place: crate::backend::Place,

    #[command(flatten)]
    pub(crate) limits: Limits,
}

/// For a command that describes the set-up.
#[derive(Args)]
pub(crate) struct Report {
    /// Take this as the default model
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,

    /// The project folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) cwd: PathBuf,

    /// Use the project's own config as it is now, without `troupe trust`
    #[arg(long)]
    pub(crate) trust: bool,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output_format: Format,
}

impl Report {
    /// `settings`, with those that its flags stand for.
    pub(crate) fn settings(&self, settings: &[String]) -> Vec<String> {
        let model = self.model.iter().map(|it| format!("model={it}"));
        settings.iter().cloned().chain(model).collect()
    }
}

/// A budget.
#[derive(Args)]
pub(crate) struct Limits {
    /// Stop once this much is spent, sub-agents included
    #[arg(long, value_name = "USD")]
    max_cost: Option<Dollars>,

    /// Stop once so many tokens are used, in and out
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,

    /// Stop after so many responses
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,

    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
}

impl Limits {
    pub(crate) fn budget(&self) -> Budget {
        let mut budget = Budget::default();
        (budget.cost, budget.tokens) = (self.max_cost, self.max_tokens);
        (budget.turns, budget.time) = (self.max_turns, self.max_time);
        budget
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    Text,
    /// One JSON value
    Json,
    /// One JSON object a line
    StreamJson,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_command_has_flags_that_clash() {
        Cli::command().debug_assert();
    }
}
