//! Chooses the name by which a hook knows a tool: the name that the hook's matcher uses.

use troupe_core::policy::{Hook, SettingsFormat, troupe_tool_name};
use troupe_permissions::CLAUDE_AGENT_TYPES;

pub(crate) const APPLY_PATCH: &str = "ApplyPatch";
pub(crate) const NOTEBOOK_EDIT: &str = "NotebookEdit";

/// The names that Claude Code has for tools that Troupe names differently. Where one tool has
/// several names, the usual name comes first.
const CLAUDE_NAMES: [&str; 8] =
    ["Bash", "Write", "Edit", "MultiEdit", "WebFetch", "Agent", "Task", "AskUserQuestion"];
const TROUPE_ONLY_NAMES: [&str; 5] = ["Execute", "Create", "FetchUrl", "AskUser", APPLY_PATCH];
const CLAUDE_ONLY_NAMES: [&str; 7] =
    ["Bash", "Write", "MultiEdit", "WebFetch", "Agent", "AskUserQuestion", NOTEBOOK_EDIT];

/// What is known of the file that a call changes.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileTraits {
    /// Whether a patch creates the file.
    pub(crate) is_added: bool,
    pub(crate) is_notebook: bool,
}

/// A tool as one hook knows it.
#[derive(Clone)]
pub(crate) struct ToolName {
    pub(crate) name: String,
    /// The shape of result that the hook expects.
    pub(crate) vocabulary: SettingsFormat,
    /// Which fields the input has. A hook in Troupe's config may have been written for either
    /// program, so it gets both sets.
    pub(crate) has_claude_fields: bool,
    pub(crate) has_troupe_fields: bool,
}

/// Whether `hook` runs for any call of `tool`.
pub fn matches_tool(hook: &Hook, tool: &str) -> bool {
    name_for(hook, tool, FileTraits { is_added: false, is_notebook: true }).is_some()
}

/// The name of `tool` that the hook's matcher matches, if it matches any.
pub(crate) fn name_for(hook: &Hook, tool: &str, file: FileTraits) -> Option<ToolName> {
    let preferred = vocabulary_of(hook);
    let candidates = match preferred {
        SettingsFormat::Claude => [claude_names(tool, file), troupe_names(tool, file)],
        SettingsFormat::Troupe => [troupe_names(tool, file), claude_names(tool, file)],
    };
    let name = candidates.into_iter().flatten().find(|name| hook.matches(name))?;

    let is_troupe_only = TROUPE_ONLY_NAMES.contains(&name);
    let vocabulary = if is_troupe_only {
        SettingsFormat::Troupe
    } else if CLAUDE_ONLY_NAMES.contains(&name) {
        SettingsFormat::Claude
    } else {
        preferred
    };
    Some(ToolName {
        name: name.into(),
        vocabulary,
        has_claude_fields: !is_troupe_only,
        has_troupe_fields: is_troupe_only || hook.written_for == SettingsFormat::Troupe,
    })
}

/// A patch also goes by the names of the other file tools, so that it cannot bypass their hooks.
fn troupe_names(tool: &str, file: FileTraits) -> Vec<&str> {
    match tool {
        APPLY_PATCH if file.is_added => vec![tool, "Create", "Edit"],
        APPLY_PATCH => vec![tool, "Edit", "Create"],
        _ => vec![tool],
    }
}

fn claude_names(tool: &str, file: FileTraits) -> Vec<&str> {
    let mut names = match tool {
        APPLY_PATCH if file.is_added => vec!["Write", "Edit", "MultiEdit"],
        APPLY_PATCH => vec!["Edit", "MultiEdit", "Write"],
        _ => CLAUDE_NAMES.into_iter().filter(|name| troupe_tool_name(name) == tool).collect(),
    };
    if names.is_empty() {
        names.push(tool);
    }
    if file.is_notebook && ["Create", "Edit", APPLY_PATCH].contains(&tool) {
        names.push(NOTEBOOK_EDIT);
    }
    names
}

/// Claude Code's name for a built-in agent type.
pub(crate) fn claude_agent_type(agent_type: &str) -> Option<&'static str> {
    let found = CLAUDE_AGENT_TYPES
        .iter()
        .find(|(_, troupe_name)| troupe_name.eq_ignore_ascii_case(agent_type));
    found.map(|(claude_name, _)| *claude_name)
}

/// A hook in Troupe's config uses Claude Code's vocabulary if its matcher has only Claude Code's
/// names.
fn vocabulary_of(hook: &Hook) -> SettingsFormat {
    let uses = |names: &[&str]| names.iter().any(|name| hook.matches(name));
    if uses(&CLAUDE_ONLY_NAMES) && !uses(&TROUPE_ONLY_NAMES) {
        SettingsFormat::Claude
    } else {
        hook.written_for
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claude_codes_usual_name_for_a_tool_comes_first() {
        let names = |tool| claude_names(tool, FileTraits::default()).join(" ");
        assert_eq!(names("Execute"), "Bash");
        assert_eq!(names("Create"), "Write");
        assert_eq!(names("Edit"), "Edit MultiEdit");
        assert_eq!(names("FetchUrl"), "WebFetch");
        assert_eq!(names("Task"), "Agent Task");
        assert_eq!(names("AskUser"), "AskUserQuestion");
        assert_eq!(names("Grep"), "Grep");
    }

    #[test]
    fn a_patch_that_adds_a_file_is_first_of_all_a_write() {
        let file = FileTraits { is_added: true, is_notebook: true };
        assert_eq!(claude_names(APPLY_PATCH, file), ["Write", "Edit", "MultiEdit", NOTEBOOK_EDIT]);
        assert_eq!(troupe_names(APPLY_PATCH, file), [APPLY_PATCH, "Create", "Edit"]);
    }
}
