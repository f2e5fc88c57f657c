//! Checks a command's terminal, and what is typed into it.
//!
//! On a terminal even a program that only reads can run others, as a pager or an editor does. So a
//! terminal counts as a program that is not known, and is left to the sandbox.

use std::path::Path;

use troupe_core::Autonomy;

use super::evaluation::{AllowRuleMatch, Evaluation};
use super::{PermissionChecker, commands};
use crate::rules::Subject;

/// What editors, pagers and debuggers take before a shell command.
const SHELL_ESCAPES: [&str; 3] = [":", "!", "shell "];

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
    folder: &Path,
    level: Autonomy,
) {
    // An approval of the command did not cover its input, and the session's level may have dropped.
    let allowed_by = rule_for_all_commands(evaluation);
    let why = "its command runs at that level";
    evaluation.require_level(level, &|| "typing into this terminal".into(), why, allowed_by);

    // The text may be in any language, so it counts only where it is plainly a command that
    // the sandbox alone would not hold to the rules and the level.
    let unlimited = PermissionChecker {
        autonomy: Autonomy::High,
        max_autonomy: Autonomy::High,
        ..evaluation.checker
    };
    let mut as_commands = Evaluation::new(unlimited, "Execute");
    as_commands.ignores_possible_matches = true;
    for line in text.split(|character: char| character.is_control() && character != '\t') {
        let command = SHELL_ESCAPES
            .iter()
            .fold(line.trim(), |rest, escape| rest.strip_prefix(escape).unwrap_or(rest));
        if !command.is_empty() {
            commands::check(&mut as_commands, command, folder, None);
        }
    }
    if let Some((program, why)) = as_commands.unconfined_program.take() {
        evaluation.require_level(Autonomy::High, &|| program.clone(), why, None);
    }
    evaluation.merge_finding(as_commands);
}

/// A rule for one program does not cover what else could be run from that program's terminal.
fn rule_for_all_commands<'a>(evaluation: &Evaluation<'a>) -> Option<AllowRuleMatch<'a>> {
    let rule = evaluation.find_allow_rule(Subject::Tool("Execute"))?;
    Some(AllowRuleMatch { rule, level: Autonomy::Medium })
}
