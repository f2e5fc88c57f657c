//! The command line.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use troupe_actors::{Autonomy, Budget, Dollars, Effort, ModelName, ToolMode, text};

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

impl Cli {
    /// Unlike `try_parse`, this takes no mistyped command for a prompt, and drops no flag.
    pub(crate) fn read() -> Result<Self, clap::Error> {
        let mut parser = Self::command();
        parser = parser
            .mut_arg("prompt", |it| it.help("The first prompt; input piped beside it is attached"));
        parser = parser.mut_arg("session_id", |it| it.help("Go on with a session"));
        parser = parser.mut_arg("output_format", |it| it.hide(true));
        parser = parser.mut_arg("detach", |it| it.hide(true));
        let matches = parser.try_get_matches_from_mut(std::env::args_os())?;
        let is_given = |arg: &&clap::Arg| {
            let id = arg.get_id().as_str();
            id != "set"
                && matches.ids().any(|it| it == id)
                && matches.value_source(id) == Some(ValueSource::CommandLine)
        };
        let names =
            || parser.get_subcommands().map(clap::Command::get_name).filter(|it| *it != "help");
        let word =
            matches.get_one::<String>("prompt").filter(|it| it.len() > 2 && !it.contains(' '));
        let word = word.filter(|_| !std::env::args_os().any(|it| it == "--"));
        let message = match (matches.subcommand_name(), parser.get_arguments().find(is_given)) {
            (Some(name), Some(arg)) => format!("put `{arg}` after `{name}`"),
            _ if let Some(name) = word.and_then(|word| text::nearest(word, names())) => {
                format!(
                    "there is no such command; did you mean `troupe {name}`? If it is a prompt, put `--` before it"
                )
            }
            _ => return Self::from_arg_matches(&matches),
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, message))
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run an agent on one task, without a terminal UI
    #[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 stopped, \
                            130 interrupted.")]
    Exec(Box<Exec>),
    /// Run many tasks from a file, and resume, watch, cancel or merge them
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
    /// List, show, export, rewind or remove stored sessions
    #[command(subcommand)]
    Sessions(Sessions),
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
}

#[derive(Args)]
pub(crate) struct Exec {
    /// The task. Without one, or with `-`, it is read from stdin; input piped beside it is attached
    pub(crate) prompt: Option<String>,

    /// Read the prompt from a file
    #[arg(short, long, conflicts_with = "prompt")]
    pub(crate) file: Option<PathBuf>,

    /// Such as anthropic/claude-opus-5-5; auto lets the router choose [default: from the config, or your keys]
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

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// List sessions, the latest first
    List {
        /// How many; 0 for all
        #[arg(short = 'n', long, default_value = "20")]
        limit: usize,
        /// Also list sub-agents and fleets' tasks
        #[arg(short, long)]
        all: bool,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: Format,
    },
    /// Show what happened in a session
    Show {
        /// Its id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: Format,
        #[command(flatten)]
        nats: crate::nats::Nats,
    },
    /// Print a whole session, for keeping or sharing
    Export {
        /// Its id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(long, default_value = "markdown")]
        format: ExportFormat,
        #[command(flatten)]
        nats: crate::nats::Nats,
    },
    /// Take a session back to just before one of its prompts
    Rewind {
        /// Its id, or the start of it [default: this folder's latest]
        id: Option<String>,
        /// The prompt's number, as `sessions show` gives it [default: the last]
        #[arg(long, value_name = "N")]
        to: Option<usize>,
        /// Also undo what Create, Edit and ApplyPatch have done since
        #[arg(long)]
        files: bool,
        /// Even in files that something else has changed too
        #[arg(long, requires = "files")]
        force: bool,
    },
    /// Delete sessions for good
    Rm {
        /// Their whole ids
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ExportFormat {
    /// The conversation, to read
    Markdown,
    /// Every event and blob, in one object
    Json,
    /// A trajectory with its sub-agents, as Harbor reads it
    Atif,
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

/// What is wrong with a command line, unless it only asks for help.
pub(crate) fn explain(error: &clap::Error) -> Option<String> {
    let word = [ContextKind::InvalidArg, ContextKind::InvalidSubcommand].map(|it| error.get(it));
    let word = word.iter().flatten().next().map(ToString::to_string).unwrap_or_default();
    let is_exec = std::env::args_os().any(|word| word == "exec");
    let is_ui =
        !std::env::args_os().skip(1).any(|word| Cli::command().find_subcommand(word).is_some());
    Some(match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => return None,
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => return None,
        ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument
            if is_ui && !word.starts_with('-') =>
        {
            format!(
                "unexpected `{word}`; put the prompt in quotes, or see `troupe --help` for the commands"
            )
        }
        ErrorKind::UnknownArgument if is_exec && (!word.starts_with('-') || word == "- ") => {
            format!(
                "unexpected `{word}`; put the prompt in quotes, and after `--` if it starts with a dash"
            )
        }
        _ => error.to_string(),
    })
}

/// The output format on a command line that did not parse, so that its error can be given in it.
pub(crate) fn format_asked_for() -> Format {
    let words: Vec<_> = std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
    let value = |(index, word): (usize, &String)| {
        let rest = word.strip_prefix("--output-format").or(word.strip_prefix("-o"))?;
        let value =
            if rest.is_empty() { words.get(index + 1)? } else { rest.trim_start_matches('=') };
        Format::from_str(value, false).ok()
    };
    words.iter().enumerate().find_map(value).unwrap_or(Format::Text)
}

/// The flags on this command line that set rules or servers, which a command that goes on with its run needs too.
pub(crate) fn rule_flags() -> String {
    let words = Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into_owned()));
    let settings = words.windows(2).filter_map(|pair| {
        pair[1].strip_prefix("--set=").or((pair[0] == "--set").then_some(&pair[1]))
    });
    let rules = settings
        .filter(|it| ["permissions", "confinement", "hooks"].iter().any(|key| it.starts_with(key)));
    let flags = rules.map(|it| format!(" --set '{}'", it.replace('\'', r"'\''")));
    let servers = words.windows(2).filter_map(|pair| {
        pair[1].strip_prefix("--mcp-config=").or((pair[0] == "--mcp-config").then_some(&pair[1]))
    });
    let flags =
        flags.chain(servers.map(|it| format!(" --mcp-config '{}'", it.replace('\'', r"'\''"))));
    words
        .iter()
        .any(|it| it == "--trust")
        .then(|| " --trust".into())
        .into_iter()
        .chain(flags)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_has_flags_that_clash() {
        Cli::command().debug_assert();
    }
}
