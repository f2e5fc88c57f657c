//! `troupe completions`: prints a completion script for a shell.

use std::io::Write;
use std::process::ExitCode;

use clap::{Arg, Command};
use clap_complete::Shell;
use troupe_actors::{Autonomy, Effort, ToolMode};

use super::parsing;
use crate::error::CliError;
use crate::output::{console, ignore_closed_pipe};

pub(super) fn run(shell: Shell) -> Result<ExitCode, CliError> {
    let cli = parsing::command();
    // If the prompt argument were included, zsh would take every subcommand for a prompt.
    let flags = cli.get_arguments().filter(|arg| !arg.is_positional());
    let command = Command::new("troupe").args(flags).subcommands(cli.get_subcommands());
    let mut command = with_possible_values(command.version(env!("CARGO_PKG_VERSION")));

    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "troupe", &mut script);
    ignore_closed_pipe(console::stdout().write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

/// Lists the values of the flags that clap parses with `FromStr`, and so cannot list by itself.
fn with_possible_values(command: Command) -> Command {
    let add_values = |arg: Arg| match arg.get_long() {
        Some("auto") => arg.value_parser(Autonomy::WORDS.to_vec()),
        Some("reasoning-effort") => arg.value_parser(Effort::WORDS.to_vec()),
        Some("tool-mode") => arg.value_parser(ToolMode::WORDS.to_vec()),
        _ => arg,
    };
    command.mut_args(add_values).mut_subcommands(with_possible_values)
}
