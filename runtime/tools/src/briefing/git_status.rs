//! The notes that tell the model the git branch and the changed files.

use std::collections::HashSet;
use std::time::Duration;

use troupe_context::folders::repository_root;
use troupe_core::{Digest, Note, Topic, text};

use crate::workspace::Workspace;

const FIRST_NOTE_FILES: usize = 20;
/// The room for file names in a later note. Paths take about 2.5 bytes a token.
const CHANGE_NOTE_BYTES: usize = 240;
const BRANCH_BYTES: usize = 80;
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the first request waits for git, which either answers within milliseconds or takes
/// long.
const FIRST_REQUEST_WAIT: Duration = Duration::from_millis(25);
/// The size of git's index at about 3,000 files. With a larger index, the first request does not
/// wait.
const SMALL_INDEX_BYTES: u64 = 300_000;

/// The output of `git status`.
#[derive(Debug)]
pub struct GitStatus(String);

impl GitStatus {
    /// How long a first request should wait for [`GitStatus::read`].
    pub fn patience(workspace: &Workspace) -> Duration {
        let Some(top) = repository_root(&workspace.root) else { return Duration::ZERO };
        let index = top.join(".git/index").metadata().map_or(0, |index| index.len());
        if index <= SMALL_INDEX_BYTES { FIRST_REQUEST_WAIT } else { Duration::ZERO }
    }

    /// Runs `git status`. Returns `None` outside a repository, or if git fails.
    pub async fn read(workspace: &Workspace) -> Option<Self> {
        repository_root(&workspace.root)?;
        let args = [
            "--no-optional-locks",
            "-c",
            "core.quotePath=false",
            "-c",
            "color.status=false",
            "status",
            "--short",
            "--branch",
            "--ignore-submodules=dirty",
        ];
        let reading =
            workspace.machine.git.read(&workspace.root, &args, None, MAX_OUTPUT_BYTES, TIMEOUT);
        let bytes = reading.await.ok()?.stdout;
        (!bytes.is_empty()).then(|| Self(text::decode(&bytes).into()))
    }

    /// The note for a model that has not yet been told the git status.
    pub fn first_note(&self) -> Note {
        let mut text =
            format!("Git status at the start: branch {}", text::head(self.branch(), 200));
        for line in self.files().take(FIRST_NOTE_FILES) {
            text.extend(["\n", text::head(line, 200)]);
        }

        let count = self.files().count();
        if count == 0 {
            text += ", clean";
        } else if count > FIRST_NOTE_FILES {
            text += &format!("\n… and {} more", count - FIRST_NOTE_FILES);
        }
        self.note(text)
    }

    /// A note of under 200 tokens with what differs from `before`, or else with the whole status.
    pub fn change_note(&self, before: Option<&Self>, when: &str) -> Note {
        let old_lines = Vec::from_iter(before.into_iter().flat_map(Self::files));
        let known_lines: HashSet<&str> = old_lines.iter().copied().collect();
        let paths: HashSet<&str> = self.files().map(path_of).collect();
        let changed = self.files().filter(|line| !known_lines.contains(line)).map(str::to_owned);
        let cleaned = old_lines.into_iter().map(path_of).filter(|path| !paths.contains(path));

        let mut list = String::new();
        let mut omitted = 0;
        for line in changed.chain(cleaned.map(|path| format!("clean again: {path}"))) {
            if list.len() + line.len() < CHANGE_NOTE_BYTES {
                list.extend(["\n", &line]);
            } else {
                omitted += 1;
            }
        }
        if omitted > 0 {
            list += &format!("\n… and {omitted} more");
        }

        let branch = &self.branch()[..self.branch().floor_char_boundary(BRANCH_BYTES)];
        let files = text::count(paths.len(), "changed file");
        self.note(format!("Git status has changed. {when}: branch {branch}, {files}{list}"))
    }

    fn note(&self, text: String) -> Note {
        Note::new(Topic::Git, text).reporting_on(Digest::of(&self.0))
    }

    fn branch(&self) -> &str {
        self.0.lines().next().unwrap_or_default().trim_start_matches("## ")
    }

    fn files(&self) -> impl Iterator<Item = &str> {
        self.0.lines().skip(1)
    }
}

/// The path in a line of `git status --short`.
fn path_of(line: &str) -> &str {
    line.get("XY ".len()..).unwrap_or(line)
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
