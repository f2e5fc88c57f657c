//! The command line as it was typed: reading it, explaining its mistakes, and quoting it back.

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, ValueEnum};
use troupe_actors::text;

use crate::args::{Cli, Format};

/// Other agents' commands, which would otherwise be sent to a model as a prompt.
const LOGINS: [&str; 3] = ["login", "logout", "auth"];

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
            _ if word.is_some_and(|it| LOGINS.contains(&it.as_str())) => {
                "there is nothing to log in to; set your provider's key, such as ANTHROPIC_API_KEY, \
                 and check it with `troupe doctor`. If it is a prompt, put `--` before it"
                    .into()
            }
            _ => return Self::from_arg_matches(&matches),
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, message))
    }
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
    let words = words();
    let value = |(index, word): (usize, &String)| {
        let rest = word.strip_prefix("--output-format").or(word.strip_prefix("-o"))?;
        let value =
            if rest.is_empty() { words.get(index + 1)? } else { rest.trim_start_matches('=') };
        Format::from_str(value, false).ok()
    };
    words.iter().enumerate().find_map(value).unwrap_or(Format::Text)
}

/// The flags on this command line that set rules or servers, which a command that goes on with its run
/// needs too.
pub(crate) fn rule_flags() -> String {
    let words = words();
    let given = |flag: &'static str| {
        let values = words.windows(2).filter_map(move |pair| {
            let joined = pair[1].strip_prefix(flag).and_then(|it| it.strip_prefix('='));
            joined.or((pair[0] == flag).then_some(&pair[1]))
        });
        values.map(move |value| (flag, value))
    };
    let is_rule =
        |it: &str| ["permissions", "confinement", "hooks"].iter().any(|key| it.starts_with(key));
    let flags = given("--set").filter(|(_, value)| is_rule(value)).chain(given("--mcp-config"));
    let flags = flags.map(|(flag, value)| format!(" {flag} '{}'", value.replace('\'', r"'\''")));
    let trust = words.iter().any(|it| it == "--trust").then(|| " --trust".into());
    trust.into_iter().chain(flags).collect()
}

fn words() -> Vec<String> {
    std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect()
}
