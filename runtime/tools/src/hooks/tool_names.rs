//! Which name a hook knows a tool by: the one that its matcher uses.

use troupe_core::config::{Hook, Vocabulary};

pub(super) const APPLY_PATCH: &str = "ApplyPatch";
pub(super) const NOTEBOOK_EDIT: &str = "NotebookEdit";

/// Claude Code's names for each tool that has others there, the usual one first.
const CLAUDE_NAMES: [(&str, &[&str]); 7] = [
    ("Execute", &["Bash"]),
    ("Create", &["Write"]),
    ("Edit", &["Edit", "MultiEdit"]),
    ("FetchUrl", &["WebFetch"]),
    ("Task", &["Agent", "Task"]),
    ("AskUser", &["AskUserQuestion"]),
    // A hook that guards edits must not be passed by a patch.
    (APPLY_PATCH, &["Edit", "MultiEdit", "Write"]),
];
const ONLY_TROUPES: [&str; 5] = ["Execute", "Create", "FetchUrl", "AskUser", APPLY_PATCH];
const ONLY_CLAUDES: [&str; 7] =
    ["Bash", "Write", "MultiEdit", "WebFetch", "Agent", "AskUserQuestion", NOTEBOOK_EDIT];

/// What is known of the file that a call changes.
#[derive(Clone, Copy, Default)]
pub(super) struct FileTraits {
    /// Whether a patch makes it.
    pub(super) is_added: bool,
    pub(super) is_notebook: bool,
}

/// A tool as one hook knows it.
#[derive(Clone)]
pub(super) struct ToolName {
    pub(super) name: String,
    /// Whose shape of result the hook expects.
    pub(super) vocabulary: Vocabulary,
    /// Whether the input has Claude Code's fields, and whether it has Troupe's. A hook in Troupe's
    /// config may have been written for either, so it gets both.
    pub(super) has_claude_fields: bool,
    pub(super) has_troupe_fields: bool,
}

/// Whether `hook` runs for any call of `tool`.
pub(crate) fn hears_of_tool(hook: &Hook, tool: &str) -> bool {
    name_for(hook, tool, FileTraits { is_added: false, is_notebook: true }).is_some()
}

/// The name of `tool` that the matcher of `hook` fits, if it fits any.
pub(super) fn name_for(hook: &Hook, tool: &str, file: FileTraits) -> Option<ToolName> {
    let listed = CLAUDE_NAMES.iter().find(|(ours, _)| *ours == tool);
    let mut theirs = listed.map_or(vec![tool], |(_, theirs)| theirs.to_vec());
    let mut ours = vec![tool];
    if tool == APPLY_PATCH {
        ours.extend(["Edit", "Create"]);
        if file.is_added {
            theirs.rotate_right(1);
            ours.swap(1, 2);
        }
    }
    if file.is_notebook && ["Create", "Edit", APPLY_PATCH].contains(&tool) {
        theirs.push(NOTEBOOK_EDIT);
    }
    let preferred = vocabulary_of(hook);
    let names = match preferred {
        Vocabulary::Claude => [theirs, ours],
        Vocabulary::Troupe => [ours, theirs],
    };
    let name = names.into_iter().flatten().find(|name| hook.matches(name))?;
    let is_only_troupes = ONLY_TROUPES.contains(&name);
    let vocabulary = match name {
        _ if is_only_troupes => Vocabulary::Troupe,
        _ if ONLY_CLAUDES.contains(&name) => Vocabulary::Claude,
        _ => preferred,
    };
    Some(ToolName {
        name: name.into(),
        vocabulary,
        has_claude_fields: !is_only_troupes,
        has_troupe_fields: is_only_troupes || hook.written_for == Vocabulary::Troupe,
    })
}

/// A hook in Troupe's config speaks Claude Code's language if its matcher uses only those names.
fn vocabulary_of(hook: &Hook) -> Vocabulary {
    let uses = |names: &[&str]| names.iter().any(|name| hook.matches(name));
    if uses(&ONLY_CLAUDES) && !uses(&ONLY_TROUPES) { Vocabulary::Claude } else { hook.written_for }
}
