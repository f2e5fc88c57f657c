//! The branch and the changed files, as the model is told of them.

use std::collections::HashSet;
use std::time::Duration;

use troupe_core::{Digest, Note, Topic, text};

use crate::Workspace;
use crate::briefing::repository;

const FIRST_LINES: usize = 20;
/// What the files in a later note may take. Paths run to about 2.5 bytes a token.
const CHANGE_BYTES: usize = 240;
const BRANCH_BYTES: usize = 80;
const MAX_BYTES: u64 = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(30);
/// How long the first request waits for git, which is done in a few milliseconds or not for long.
const PATIENCE: Duration = Duration::from_millis(25);
/// The size of the index at some 3,000 files, past which waiting is not worth trying.
const SMALL_INDEX_BYTES: u64 = 300_000;

/// What `git status` said.
#[derive(Debug)]
pub struct GitStatus(String);

impl GitStatus {
    /// How long a first request should wait for [`GitStatus::read`].
    pub fn patience(workspace: &Workspace) -> Duration {
        let Some(top) = repository(&workspace.root) else { return Duration::ZERO };
        let index = top.join(".git/index").metadata().map_or(0, |index| index.len());
        if index <= SMALL_INDEX_BYTES { PATIENCE } else { Duration::ZERO }
    }

    /// The status, if the project is in a repository and git answers.
    pub async fn read(workspace: &Workspace) -> Option<Self> {
        repository(&workspace.root)?;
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
        let reading = workspace.machine.git.read(&workspace.root, &args, None, MAX_BYTES, DEADLINE);
        let bytes = reading.await.ok()?.stdout;
        (!bytes.is_empty()).then(|| Self(text::decode(&bytes).into()))
    }

    /// For a model that has heard nothing of git.
    pub fn first_note(&self) -> Note {
        let mut files = self.files().map(|line| text::head(line, 200));
        let shown: String =
            files.by_ref().take(FIRST_LINES).flat_map(|line| ["\n", line]).collect();
        let rest = match files.count() {
            _ if shown.is_empty() => ", clean".into(),
            0 => String::new(),
            more => format!("\n… and {more} more"),
        };
        self.note(format!(
            "Git status at the start: branch {}{shown}{rest}",
            text::head(self.branch(), 200)
        ))
    }

    /// What differs from `before`, or as much of the whole as fits, in under 200 tokens.
    pub fn change_note(&self, before: Option<&Self>, when: &str) -> Note {
        let old = HashSet::<&str>::from_iter(before.into_iter().flat_map(Self::files));
        let paths = HashSet::<&str>::from_iter(self.files().map(path));
        let cleaned =
            before.into_iter().flat_map(Self::files).map(path).filter(|it| !paths.contains(it));
        let fresh = self.files().filter(|line| !old.contains(line)).map(str::to_owned);
        let (mut shown, mut more) = (String::new(), 0);
        for line in fresh.chain(cleaned.map(|it| format!("clean again: {it}"))) {
            match shown.len() + line.len() < CHANGE_BYTES {
                true => shown.extend(["\n", &line]),
                false => more += 1,
            }
        }
        let rest = if more > 0 { format!("\n… and {more} more") } else { String::new() };
        let branch = &self.branch()[..self.branch().floor_char_boundary(BRANCH_BYTES)];
        let files = text::count(paths.len(), "changed file");
        self.note(format!("Git status has changed. {when}: branch {branch}, {files}{shown}{rest}"))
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

fn path(line: &str) -> &str {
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
            (0..5000).map(|it| format!("?? {}/{it}\n", "語".repeat(it % 90))).collect();
        let status = GitStatus(format!("## {}\n{files}", "é".repeat(300)));
        let note = status.change_note(None, "Before your latest calls");
        assert!(note.text.len() < 450 && note.text.ends_with(" more"), "{}", note.text);
    }
}
