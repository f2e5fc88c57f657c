//! The branch and the changed files, as the model is told of them.

use std::collections::HashSet;

use troupe_core::{Digest, Note, NoteKind, text};

const FIRST_NOTE_FILES: usize = 20;
const LINE_CHARS: usize = 200;
/// How long the list of files in a later note may be. Paths run to about 2.5 bytes a token.
const CHANGED_FILES_BYTES: usize = 240;
const BRANCH_BYTES: usize = 80;

/// The output of `git status --short --branch`.
pub(super) struct GitStatus(pub(super) String);

impl GitStatus {
    /// The note for a model that has been told nothing of git.
    pub(super) fn first_note(&self) -> Note {
        let branch = text::head(self.branch(), LINE_CHARS);
        let mut text = format!("Git status at the start: branch {branch}");
        for line in self.file_lines().take(FIRST_NOTE_FILES) {
            text.extend(["\n", text::head(line, LINE_CHARS)]);
        }
        match self.file_lines().count() {
            0 => text += ", clean",
            count => text += &more_line(count.saturating_sub(FIRST_NOTE_FILES)),
        }
        self.note(text)
    }

    /// The note on what differs from `previous`, in under 200 tokens.
    pub(super) fn change_note(&self, previous: Option<&Self>, when: &str) -> Note {
        let previous_lines = Vec::from_iter(previous.into_iter().flat_map(Self::file_lines));
        let known_lines = HashSet::<&str>::from_iter(previous_lines.iter().copied());
        let changed_paths = HashSet::<&str>::from_iter(self.file_lines().map(path_of));

        let new_lines = self.file_lines().filter(|line| !known_lines.contains(line));
        let mut changes = Vec::from_iter(new_lines.map(str::to_owned));
        for path in previous_lines.into_iter().map(path_of) {
            if !changed_paths.contains(path) {
                changes.push(format!("clean again: {path}"));
            }
        }

        let mut shown = String::new();
        let mut left_out = 0;
        for line in changes {
            if shown.len() + line.len() < CHANGED_FILES_BYTES {
                shown.extend(["\n", &line]);
            } else {
                left_out += 1;
            }
        }

        let branch = &self.branch()[..self.branch().floor_char_boundary(BRANCH_BYTES)];
        let files = text::count(changed_paths.len(), "changed file");
        let more = more_line(left_out);
        self.note(format!("Git status has changed. {when}: branch {branch}, {files}{shown}{more}"))
    }

    fn note(&self, text: String) -> Note {
        Note::new(NoteKind::Git, text).with_digest(Digest::of(&self.0))
    }

    fn branch(&self) -> &str {
        self.0.lines().next().unwrap_or_default().trim_start_matches("## ")
    }

    fn file_lines(&self) -> impl Iterator<Item = &str> {
        self.0.lines().skip(1)
    }
}

fn path_of(line: &str) -> &str {
    line.get("XY ".len()..).unwrap_or(line)
}

fn more_line(left_out: usize) -> String {
    if left_out == 0 { String::new() } else { format!("\n… and {left_out} more") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_names_only_what_differs() {
        let before = GitStatus("## main\n M a\n M b\n?? c\n".into());
        let note = GitStatus("## fix\n M a\nA  c\n".into()).change_note(Some(&before), "Now");
        assert_eq!(
            note.text,
            "Git status has changed. Now: branch fix, 2 changed files\nA  c\nclean again: b"
        );
    }

    #[test]
    fn a_change_of_any_size_makes_a_short_note() {
        let files: String =
            (0..5000).map(|index| format!("?? {}/{index}\n", "語".repeat(index % 90))).collect();
        let status = GitStatus(format!("## {}\n{files}", "é".repeat(300)));
        let note = status.change_note(None, "Before your latest calls");
        assert!(note.text.len() < 450 && note.text.ends_with(" more"), "{}", note.text);
    }
}
