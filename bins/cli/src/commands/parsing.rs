//! Parsing the command line, with better messages than clap's for the common mistakes.

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, ValueEnum};
use troupe_actors::text;

use super::args::Cli;
use crate::output::OutputFormat;

/// Commands of other agents, which would otherwise be sent to a model as a prompt.
const LOGIN_COMMANDS: [&str; 3] = ["login", "logout", "auth"];

/// The whole command line. Each subcommand has a `--set` of its own, since clap would keep only the
/// last command's values of a global flag.
pub(super) fn command() -> clap::Command {
    fn add_to_subcommands(command: clap::Command, flag: &Arg) -> clap::Command {
        command.mut_subcommands(|subcommand| add_to_subcommands(subcommand.arg(flag), flag))
    }

    let command = Cli::command();
    let set_flag = command.get_arguments().find(|arg| arg.get_id() == "set").cloned();
    add_to_subcommands(command, &set_flag.expect("`Cli` has the flag"))
}

/// Unlike `Cli::try_parse`, this takes no mistyped command for a prompt, and ignores no flag.
pub(super) fn parse() -> Result<Cli, clap::Error> {
    // The terminal UI shares the flags of `exec`, but some mean less to it.
    let mut parser = command()
        .mut_arg("prompt", |arg| arg.help("The first prompt; any piped input is attached"))
        .mut_arg("session_id", |arg| arg.help("Resume a session"))
        .mut_arg("output_format", |arg| arg.hide(true))
        .mut_arg("detach", |arg| arg.hide(true));
    let matches = parser.try_get_matches_from_mut(std::env::args_os())?;

    let mistake = misplaced_flag(&parser, &matches).or_else(|| mistyped_command(&parser, &matches));
    if let Some(message) = mistake {
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
    }

    let mut cli = Cli::from_arg_matches(&matches)?;
    let mut level = &matches;
    while let Some((_, below)) = level.subcommand() {
        cli.set.extend(below.get_many::<String>("set").into_iter().flatten().cloned());
        level = below;
    }
    Ok(cli)
}

/// A flag before a subcommand belongs to the terminal UI, so the subcommand would ignore it.
fn misplaced_flag(parser: &clap::Command, matches: &ArgMatches) -> Option<String> {
    let subcommand = matches.subcommand_name()?;
    let is_given = |arg: &&Arg| {
        let id = arg.get_id().as_str();
        id != "set"
            && matches.ids().any(|matched| matched == id)
            && matches.value_source(id) == Some(ValueSource::CommandLine)
    };
    let arg = parser.get_arguments().find(is_given)?;
    Some(format!("put `{arg}` after `{subcommand}`"))
}

/// A prompt of one word that looks like a command is refused, unless `--` is given.
fn mistyped_command(parser: &clap::Command, matches: &ArgMatches) -> Option<String> {
    let word = matches.get_one::<String>("prompt")?;
    if word.len() <= 2 || word.contains(' ') || has_argument("--") {
        return None;
    }

    let commands = parser.get_subcommands().map(clap::Command::get_name);
    if let Some(name) = text::nearest(word, commands.filter(|name| *name != "help")) {
        return Some(format!(
            "there is no such command; did you mean `troupe {name}`? If it is a prompt, put `--` before it"
        ));
    }
    LOGIN_COMMANDS.contains(&word.as_str()).then(|| {
        "there is nothing to log in to; set your provider's key, such as ANTHROPIC_API_KEY, \
         and check it with `troupe doctor`. If it is a prompt, put `--` before it"
            .into()
    })
}

/// The message for a parse error, or `None` if the command line asks for help or the version.
pub(super) fn explain_error(error: &clap::Error) -> Option<String> {
    let unexpected =
        error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
    let word = unexpected.map(ToString::to_string).unwrap_or_default();
    let is_flag = word.starts_with('-');
    let has_subcommand =
        std::env::args_os().skip(1).any(|word| Cli::command().find_subcommand(word).is_some());

    Some(match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => return None,
        ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument
            if !has_subcommand && !is_flag =>
        {
            format!(
                "unexpected `{word}`; put the prompt in quotes, or see `troupe --help` for the commands"
            )
        }
        // clap reports a prompt that starts with a list's dash as the flag "- ".
        ErrorKind::UnknownArgument if has_argument("exec") && (!is_flag || word == "- ") => {
            format!(
                "unexpected `{word}`; put the prompt in quotes, and after `--` if it starts with a dash"
            )
        }
        _ => error.to_string(),
    })
}

/// Finds the output format on a command line that did not parse, to report the error in it.
pub(super) fn guess_output_format() -> OutputFormat {
    let arguments: Vec<_> =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    for (index, argument) in arguments.iter().enumerate() {
        let value = match argument.strip_prefix("--output-format").or(argument.strip_prefix("-o")) {
            Some("") => arguments.get(index + 1).map_or("", String::as_str),
            Some(joined) => joined.trim_start_matches('='),
            None => continue,
        };
        if let Ok(format) = OutputFormat::from_str(value, false) {
            return format;
        }
    }
    OutputFormat::Text
}

fn has_argument(wanted: &str) -> bool {
    std::env::args_os().any(|argument| argument == wanted)
}
