//! Checks a command's terminal, and what is typed into it.
//!
//! On a terminal even a program that only reads can run others, as a pager or an editor does. So a
//! terminal counts as a program that is not known, and is left to the sandbox.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, text};

use super::evaluation::{AllowRuleMatch, Evaluation};
use super::{PermissionChecker, commands};
use crate::paths::normalize_lexically;
use crate::rules::Subject;

/// What editors, pagers and debuggers take before a shell command.
const SHELL_ESCAPES: [&str; 3] = [":", "!", "shell "];
/// How much of an unfinished command is kept for the check of its next part.
const UNFINISHED_CHARS: usize = 4096;
const CTRL_C: char = '\x03';
const CTRL_U: char = '\x15';
const BACKSPACES: [char; 2] = ['\x08', '\x7f'];

/// What the input to a terminal so far means for the check of the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TypingState {
    /// The start of a command that has not been entered in full.
    pub unfinished_command: String,
    /// The folder that the entered commands have changed to.
    pub folder: Option<PathBuf>,
}

pub(super) fn check_start(evaluation: &mut Evaluation<'_>) {
    evaluation.has_other_code = true;
    let allowed_by = rule_for_all_commands(evaluation);
    let why = "what is typed there can run anything";
    evaluation.add_uncertain_part(&|| "a terminal".into(), why, allowed_by);
}

/// Checks `text`, which is typed to a command that is confined at `level`.
pub(super) fn check_input(
    evaluation: &mut Evaluation<'_>,
    text: &str,
    starting_folder: &Path,
    current_folder: &Path,
    level: Autonomy,
) {
    // An approval of the command did not cover its input, and the session's level may have dropped.
    let allowed_by = rule_for_all_commands(evaluation);
    let why = "its command runs at that level";
    evaluation.require_level(level, &|| "typing into this terminal".into(), why, allowed_by);

    // The text may be in any language, so it counts only where it is plainly a command that
    // the sandbox, if there is one, would not hold to the rules and the level.
    let is_confined = evaluation.checker.is_confined;
    let mut checker = evaluation.checker;
    if is_confined {
        checker =
            PermissionChecker { autonomy: Autonomy::High, max_autonomy: Autonomy::High, ..checker };
    }
    let mut as_commands = Evaluation::new(checker, "Execute");
    as_commands.may_be_other_language = true;
    evaluation.set_typing(check_as_commands(
        &mut as_commands,
        text,
        starting_folder,
        current_folder,
    ));

    if let Some((program, why)) = as_commands.unconfined_program.take() {
        evaluation.require_level(Autonomy::High, &|| program.clone(), why, None);
    }
    if !is_confined {
        evaluation.merge_level(&as_commands);
    }
    evaluation.merge_finding(as_commands);
}

/// Checks `text` in each of the ways in which a program may read it.
fn check_as_commands(
    evaluation: &mut Evaluation<'_>,
    text: &str,
    starting_folder: &Path,
    current_folder: &Path,
) -> TypingState {
    // The readings mostly agree, so each result is kept. It is the folder after the command.
    let mut checked = HashMap::new();
    let mut check = |typed: &str, folder: &Path| {
        let typed = typed.replace("\\\n", "");
        let command = SHELL_ESCAPES
            .iter()
            .fold(typed.trim(), |rest, escape| rest.strip_prefix(escape).unwrap_or(rest));
        if command.is_empty() {
            return None;
        }
        let entry = checked.entry((command.to_owned(), folder.to_owned()));
        entry
            .or_insert_with(|| commands::check_and_follow(evaluation, command, folder, None))
            .clone()
    };

    // A debugger or an editor takes each line alone, and a `cd` there may change nothing.
    for line in text.split(|character: char| character.is_control() && character != '\t') {
        check(line, starting_folder);
    }

    // A shell joins continued lines, and stays where it is if a `cd` fails.
    let (entered, unfinished) = split_commands(text);
    let mut folder = current_folder.to_owned();
    for command in &entered {
        if let Some(next) = check(command, &folder).filter(|next| next.is_dir()) {
            folder = normalize_lexically(&next);
        }
    }
    check(&unfinished, &folder);

    // A quote or a loop may span several lines.
    check(&format!("{}\n{unfinished}", entered.join("\n")), current_folder);

    let unfinished_command = text::tail(&unfinished, UNFINISHED_CHARS).into();
    TypingState { unfinished_command, folder: Some(folder) }
}

/// Edits `keys` as a shell's prompt does, and returns the entered commands and the unfinished one.
fn split_commands(keys: &str) -> (Vec<String>, String) {
    let mut entered = Vec::new();
    let mut command = String::new();
    for key in keys.replace("\r\n", "\n").chars() {
        match key {
            '\n' | '\r' if is_continued(&command) => command.push('\n'),
            '\n' | '\r' => entered.push(std::mem::take(&mut command)),
            CTRL_C => command.clear(),
            CTRL_U => command.truncate(command.rfind('\n').map_or(0, |end| end + 1)),
            _ if !BACKSPACES.contains(&key) => command.push(key),
            _ if !command.ends_with('\n') => _ = command.pop(),
            _ => {}
        }
    }
    (entered, command)
}

/// Whether a shell would ask for another line after `command`.
fn is_continued(command: &str) -> bool {
    let backslashes = command.len() - command.trim_end_matches('\\').len();
    let line = command.trim_end_matches([' ', '\t']);
    backslashes % 2 == 1 || line.ends_with("&&") || line.ends_with('|')
}

/// A rule for one program does not cover what else could be run from that program's terminal.
fn rule_for_all_commands<'a>(evaluation: &Evaluation<'a>) -> Option<AllowRuleMatch<'a>> {
    let rule = evaluation.find_allow_rule(Subject::Tool("Execute"))?;
    Some(AllowRuleMatch { rule, level: Autonomy::Medium })
}
