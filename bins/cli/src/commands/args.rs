//! The top level of the command line. Doc comments on these types are the `--help` text.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::acp::AcpArgs;
use super::daemon::DaemonCommand;
use super::exec::ExecArgs;
use super::factory::FactoryArgs;
use super::flags::SetupFlags;
use super::fleet::FleetCommand;
use super::gc::GcArgs;
use super::mcp::McpCommand;
use super::sessions::SessionsCommand;
use crate::output::OutputFormat;

/// Coding agents that can be left alone. Without a command, this opens the terminal UI.
#[derive(Parser)]
#[command(name = "troupe", version, after_help = "New here? `troupe demo` needs no key.")]
#[command(override_usage = "troupe [OPTIONS] [PROMPT]\n       troupe <COMMAND>")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,

    #[command(flatten)]
    pub(super) ui: ExecArgs,

    /// Set any config key, such as limits.retries=2
    #[arg(long, value_name = "KEY=VALUE", display_order = 100)]
    pub(super) set: Vec<String>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run an agent on one task, without a terminal UI
    #[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 stopped, \
                            130 interrupted.")]
    Exec(Box<ExecArgs>),
    /// Run many tasks from a file, and resume, watch, cancel, merge or remove them
    #[command(subcommand)]
    Fleet(Box<FleetCommand>),
    /// Check a model, compare models and settings on tasks, and test changes to the prompt
    #[command(
        after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 out of budget, \
                            130 interrupted."
    )]
    Factory(Box<FactoryArgs>),
    /// Start, stop or describe the one process that hosts sessions and fleets, or open its page
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Watch, steer or stop any agent in the daemon
    Top,
    /// Serve an editor through the Agent Client Protocol, on stdin and stdout
    Acp(AcpArgs),
    /// Watch the real runtime fix a sample project, with a scripted model and no key
    Demo,
    /// List, show, diff, export, rewind or remove stored sessions
    #[command(subcommand)]
    Sessions(SessionsCommand),
    /// Remove old sessions, fleets, snapshots, checkouts and merged branches
    Gc(GcArgs),
    /// List the known models, with their prices and whether their keys are set
    Models(SetupFlags),
    /// Check the config, keys, providers, network and sandbox, without spending tokens
    #[command(after_help = "Exit codes: 0 nothing failed, 1 something did.")]
    Doctor(SetupFlags),
    /// Add, list or remove MCP servers, and log in to them
    #[command(subcommand)]
    Mcp(Box<McpCommand>),
    /// Use this project's own config, hooks and MCP servers, until they change
    Trust {
        /// The project folder
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Stop trusting the project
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

impl Cli {
    /// The format in which to report an error of this command.
    pub(super) fn error_format(&self) -> OutputFormat {
        match &self.command {
            None => self.ui.output_format,
            Some(Command::Exec(args)) => args.output_format,
            Some(Command::Fleet(command)) => command.error_format(),
            Some(Command::Factory(args)) => args.output_format(),
            Some(Command::Mcp(command)) => command.error_format(),
            Some(Command::Gc(args)) => args.output_format,
            Some(_) => OutputFormat::Text,
        }
    }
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
