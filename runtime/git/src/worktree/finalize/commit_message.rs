//! The message of the commit that holds an agent's uncommitted work.

use std::path::PathBuf;

use troupe_core::{SessionId, text};

/// The longest subject line.
const SUBJECT_CHARS: usize = 72;
const PROMPT_CHARS: usize = 200;
/// A prompt that begins with one of these verbs describes a change.
const VERBS: &str = "add allow bump change clean convert correct create delete disable document drop enable \
    extend extract fix handle implement improve introduce make merge migrate move optimise optimize port \
    refactor remove rename repair replace resolve restore revert rewrite simplify sort speed split support \
    switch translate undo update upgrade use write";

/// What a commit does to each file.
#[derive(Default)]
pub(super) struct CommittedFiles {
    pub(super) added: Vec<PathBuf>,
    pub(super) changed: Vec<PathBuf>,
    pub(super) removed: Vec<PathBuf>,
}

/// Builds the message. The subject is the prompt's first sentence if that describes a change, and
/// otherwise names the files.
pub(super) fn commit_message(prompt: &str, files: &CommittedFiles, session: &SessionId) -> String {
    let prompt = prompt.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    let prompt = prompt.trim();
    let sentence = prompt.lines().next().unwrap_or_default().split(". ").next().unwrap_or_default();
    let sentence = sentence.trim_start_matches(['#', ' ']).trim_end_matches(['.', ':', ' ']);
    let sentence =
        sentence.strip_prefix("Please ").or(sentence.strip_prefix("please ")).unwrap_or(sentence);
    let subject = if describes_a_change(sentence) {
        text::first_line(sentence, SUBJECT_CHARS - 1)
    } else {
        files.summary()
    };

    // The rest of a prompt may be piped input, which the user would not want published.
    let body = if subject == sentence || sentence.is_empty() {
        String::new()
    } else {
        format!("The agent was asked: {}\n\n", text::first_line(prompt, PROMPT_CHARS))
    };
    format!("{subject}\n\n{body}Troupe-Session: {session}\n")
}

/// Whether `sentence` starts with a known verb and has a real object, unlike "Fix it".
fn describes_a_change(sentence: &str) -> bool {
    let sentence = sentence.to_lowercase();
    let (verb, rest) = sentence.split_once(' ').unwrap_or_default();
    let is_vague = ["it", "this", "that", "them", "these", "the following"].contains(&rest);
    VERBS.split_whitespace().any(|listed| listed == verb) && !is_vague
}

impl CommittedFiles {
    pub(super) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty() && self.removed.is_empty()
    }

    fn summary(&self) -> String {
        let verb = match (&*self.added, &*self.changed, &*self.removed) {
            (_, [], []) => "Add",
            ([], [], _) => "Remove",
            _ => "Update",
        };
        let all = Vec::from_iter(self.changed.iter().chain(&self.added).chain(&self.removed));
        let names = || all.iter().map(|path| path.to_string_lossy().replace(char::is_control, " "));
        let mut subjects =
            (1..=3).rev().map(|limit| format!("{verb} {}", text::list(names(), limit)));
        let fitting = subjects.find(|subject| subject.chars().count() <= SUBJECT_CHARS);
        fitting.unwrap_or_else(|| format!("{verb} {}", text::count(all.len(), "file")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_describes_the_change_whatever_the_prompt() {
        let changed = ["a.rs", "b.rs", "c.rs", "d.rs"].map(Into::into).into();
        let files = CommittedFiles { changed, ..Default::default() };
        let of_files = "Update a.rs, b.rs, c.rs and 1 more";
        for (prompt, subject) in [
            ("Fix the total in cart.py. Then run the tests.", "Fix the total in cart.py"),
            ("# Add a cache\n\nDetails", "Add a cache"),
            ("please rename Foo to Bar", "rename Foo to Bar"),
            ("fix it", of_files),
            ("You are an expert engineer.", of_files),
            ("", of_files),
        ] {
            let message = commit_message(prompt, &files, &SessionId::random());
            assert_eq!(message.lines().next(), Some(subject));
        }
    }
}
