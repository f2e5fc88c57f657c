//! The `/commands`: their names, and the text of those that only report.
//!
//! To add one, add a variant to [`Command`], a line to [`COMMANDS`] and an arm to
//! `App::run_command`.

use troupe_actors::mcp::ServerReport;
use troupe_actors::{Status, text};
use troupe_daemon::protocol::Skill;

use crate::output::style::{format_spending, format_tokens};
use crate::output::{cache_report, mcp_servers};
use crate::tui::input::Suggestion;
use crate::tui::text::theme::{ACCENT, PLAIN, STRONG};
use crate::tui::text::{Row, row, styled_span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Command {
    New,
    Sessions,
    Model,
    Compact,
    Rewind,
    Fork,
    Jobs,
    Agents,
    Cost,
    Context,
    Mcp,
    Help,
    Quit,
}

const COMMANDS: &[(&str, Command, &str)] = &[
    ("/new", Command::New, "Start another session; this one goes on"),
    ("/sessions", Command::Sessions, "Switch to an open or a stored session"),
    ("/model", Command::Model, "Choose the model"),
    ("/compact", Command::Compact, "Replace the history by a summary"),
    ("/rewind", Command::Rewind, "Go back to before a prompt"),
    ("/fork", Command::Fork, "Go on in a copy of this session"),
    ("/jobs", Command::Jobs, "List the background jobs, and stop one"),
    ("/agents", Command::Agents, "Watch, steer or stop any agent"),
    ("/cost", Command::Cost, "Show what this session has spent"),
    ("/context", Command::Context, "Show what fills the context"),
    ("/mcp", Command::Mcp, "Show the MCP servers' status"),
    ("/help", Command::Help, "List the keys and commands"),
    ("/quit", Command::Quit, "Quit; only the daemon's sessions go on"),
];

/// The names that users of other agents will type. A skill of the same name takes precedence.
const ALIASES: &[(&str, Command)] =
    &[("/exit", Command::Quit), ("/clear", Command::New), ("/resume", Command::Sessions)];

const KEYS: &[(&str, &str)] = &[
    ("enter", "Send; during a run, steer it"),
    ("tab", "During a run, send when that is over"),
    ("esc", "Interrupt; enter then goes on"),
    ("shift+tab", "Cycle read-only, low, medium, high"),
    ("ctrl+j", "New line; also shift+enter, or \\ enter"),
    ("↑ ↓", "Earlier prompts"),
    ("@", "Name a file; an image is attached"),
    ("ctrl+g", "Edit the prompt in $EDITOR"),
    ("ctrl+o", "Open a call: source, calls, output"),
    ("ctrl+t", "The next open session"),
    ("ctrl+c", "Clear the prompt, interrupt, or quit"),
    ("ctrl+d", "Quit"),
];

#[derive(Debug, PartialEq)]
pub(super) enum ParsedLine<'a> {
    /// A command, and the text after its name.
    Command(Command, &'a str),
    /// Text for the model. It may start with a skill's name or an absolute path.
    Prompt,
    /// The error message for a name that is neither a command nor a skill.
    UnknownCommand(String),
}

pub(super) fn parse<'a>(line: &'a str, skills: &[Skill]) -> ParsedLine<'a> {
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let Some(word) = name.strip_prefix('/') else { return ParsedLine::Prompt };

    if let Some((_, command, _)) = COMMANDS.iter().find(|(known, ..)| *known == name) {
        return ParsedLine::Command(*command, argument.trim());
    }
    let is_skill = skills.iter().any(|skill| skill.name == word.to_lowercase());
    let is_path = word.contains(['/', '.', '*']);
    if is_skill || is_path || word.starts_with(troupe_actors::mcp::PREFIX) {
        return ParsedLine::Prompt;
    }
    if let Some((_, command)) = ALIASES.iter().find(|(alias, _)| *alias == name) {
        return ParsedLine::Command(*command, argument.trim());
    }

    let known = descriptions(skills);
    let advice = match text::nearest(name, known.iter().map(|command| command.text.as_str())) {
        Some(nearest) => format!("Did you mean {nearest}?"),
        None => "/help lists them; a space before it sends it as a prompt.".into(),
    };
    ParsedLine::UnknownCommand(format!("There is no command {name}. {advice}"))
}

/// The commands and then the skills, each with its description.
pub(super) fn descriptions(skills: &[Skill]) -> Vec<Suggestion> {
    let commands = COMMANDS.iter().map(|(name, _, description)| Suggestion {
        text: (*name).into(),
        description: (*description).into(),
    });
    let skills = skills.iter().map(|skill| Suggestion {
        text: format!("/{}", skill.name),
        description: text::first_line(&skill.description, 80),
    });
    commands.chain(skills).collect()
}

pub(super) fn help_rows(skills: &[Skill]) -> Vec<Row> {
    let entry = |name: &str, description: &str| {
        Row::from_iter([
            styled_span(ACCENT, format!("  {name:<10} ")),
            styled_span(PLAIN, description),
        ])
    };

    let mut rows = vec![row(STRONG, "Keys")];
    for (key, description) in KEYS {
        rows.push(entry(key, description));
    }
    rows.extend([Row::default(), row(STRONG, "Commands")]);
    for command in descriptions(skills) {
        rows.push(entry(&command.text, &command.description));
    }
    rows
}

pub(super) fn cost_rows(status: Status) -> Vec<Row> {
    let mut rows = vec![row(PLAIN, format!("Spent: {}", format_spending(&status.total)))];
    if let Some(line) = cache_report::cache_line(&status.total) {
        rows.push(row(PLAIN, line));
    }
    rows
}

pub(super) fn context_rows(status: Status) -> Vec<Row> {
    vec![
        row(PLAIN, cache_report::context_table(&status.context)),
        row(PLAIN, format!("The window holds {}.", format_tokens(status.window))),
    ]
}

pub(super) fn mcp_rows(reports: Vec<ServerReport>) -> Vec<Row> {
    let table = anstream::adapter::strip_str(&mcp_servers::table(&reports)).to_string();
    vec![row(PLAIN, table.trim_end())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skill(name: &str) -> Skill {
        Skill { name: name.into(), description: String::new() }
    }

    #[test]
    fn a_command_gets_the_text_after_its_name() {
        assert_eq!(parse("/new  fix it ", &[]), ParsedLine::Command(Command::New, "fix it"));
        assert_eq!(parse("/exit", &[]), ParsedLine::Command(Command::Quit, ""));
    }

    #[test]
    fn a_skill_replaces_an_alias_but_not_a_command() {
        let skills = [skill("clear"), skill("help")];
        assert_eq!(parse("/clear", &skills), ParsedLine::Prompt);
        assert_eq!(parse("/help", &skills), ParsedLine::Command(Command::Help, ""));
    }

    #[test]
    fn paths_and_indented_lines_are_prompts() {
        for line in ["hello", "/etc/hosts is wrong", "/main.rs", "/* comment */", " /quit"] {
            assert_eq!(parse(line, &[]), ParsedLine::Prompt, "{line}");
        }
    }

    #[test]
    fn a_mistyped_command_suggests_the_nearest() {
        let message = "There is no command /compct. Did you mean /compact?";
        assert_eq!(parse("/compct", &[]), ParsedLine::UnknownCommand(message.into()));
    }
}
