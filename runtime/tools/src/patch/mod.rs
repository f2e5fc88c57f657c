//! Parses and applies patches, in the `*** Begin Patch` format or as unified diffs.

mod apply;
mod envelope;
mod locate;
mod unified;
use crate::editing::{LooseMatches, Mismatch};

/// What a patch does to one file.
#[derive(Debug)]
pub(crate) struct FilePatch<'a> {
    pub(crate) path: &'a str,
    pub(crate) operation: Operation<'a>,
    pub(crate) executable: Option<bool>,
    hunks: Vec<Hunk<'a>>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Operation<'a> {
    Add,
    Delete,
    Update { move_to: Option<&'a str> },
}

#[derive(Clone, Debug, Default)]
struct Hunk<'a> {
    /// The lines to find first, each after the previous one, such as a function's header.
    anchors: Vec<&'a str>,
    /// How many lines of the old file come before the hunk, according to a unified diff.
    line: Option<usize>,
    /// Each line as it was written, with its mark (space, `-` or `+`) unless it is empty.
    lines: Vec<&'a str>,
    /// Whether the hunk must match at the end of the file.
    at_end: bool,
    /// Whether the file should end in a newline, if the patch says.
    final_newline: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("line {0} of the patch: {1}")]
    Line(usize, &'static str),
    #[error("the patch has no `*** End Patch` line, so it may be cut off")]
    Unfinished,
    #[error(
        "the patch changes no file; it needs `*** Update File: PATH`, or `---` and `+++` lines"
    )]
    Empty,
    #[error("the patch has only context lines; mark the changes with `-` and `+`")]
    OnlyContext,
}

/// Parses a patch in either format.
pub(crate) fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, SyntaxError> {
    let lines: Vec<_> = input.lines().collect();
    // In a unified diff of a file that is about patches, a marker may be a line of context.
    let diff_start = unified::first_file(&lines).unwrap_or(lines.len());
    let opens_envelope = |&index: &usize| {
        envelope::is_marker(lines[index], "Begin")
            && (index < diff_start || !lines[index].starts_with(' '))
    };
    let mut patches = match (0..lines.len()).find(opens_envelope) {
        Some(begin) => envelope::parse(&lines, begin)?,
        None => unified::parse(&lines)?,
    };

    for patch in &mut patches {
        for hunk in &mut patch.hunks {
            // Empty lines at the end of a hunk are only spacing.
            while hunk.lines.pop_if(|line| line.is_empty()).is_some() {}
        }
        patch.hunks.retain(|hunk| !hunk.lines.is_empty());
    }

    if patches.is_empty() {
        return Err(SyntaxError::Empty);
    }
    if patches.iter().all(FilePatch::changes_nothing) {
        return Err(SyntaxError::OnlyContext);
    }
    Ok(patches)
}

impl<'a> FilePatch<'a> {
    fn new(path: &'a str, operation: Operation<'a>) -> Self {
        Self { path, operation, executable: None, hunks: Vec::new() }
    }

    /// Returns `content` with every hunk applied. Hunks that match loosely go in `loose_matches`.
    pub(crate) fn apply(
        &self,
        content: &[u8],
        loose_matches: &mut LooseMatches,
    ) -> Result<Vec<u8>, Mismatch> {
        apply::apply_hunks(&self.hunks, content, loose_matches)
    }

    /// The numbers of added and removed lines, as in `+3 -1`.
    pub(crate) fn line_counts(&self) -> String {
        let count = |mark: char| self.lines().filter(|line| line.starts_with(mark)).count();
        format!("+{} -{}", count('+'), count('-'))
    }

    /// The text that the hunks look for, and the text that replaces it.
    pub(crate) fn old_and_new_text(&self) -> (String, String) {
        let text_without = |mark: char| {
            let kept = self.lines().filter(|line| !line.starts_with(mark));
            kept.flat_map(|line| [line.get(1..).unwrap_or_default(), "\n"]).collect()
        };
        (text_without('+'), text_without('-'))
    }

    fn changes_nothing(&self) -> bool {
        self.operation == Operation::Update { move_to: None }
            && self.executable.is_none()
            && !self.lines().any(|line| line.starts_with(['-', '+']))
    }

    fn lines(&self) -> impl Iterator<Item = &'a str> {
        self.hunks.iter().flat_map(|hunk| hunk.lines.iter().copied())
    }
}

impl<'a> Hunk<'a> {
    /// Adds `line` and returns true if it is a hunk line. Models often omit the mark of a blank
    /// line.
    fn push(&mut self, line: &'a str) -> bool {
        let is_hunk_line = line.is_empty() || line.starts_with([' ', '-', '+']);
        if is_hunk_line {
            self.lines.push(line);
        }
        is_hunk_line
    }

    /// The possible pairs of old and new text: as the format defines it, then assuming that the
    /// model left the mark off context lines, then assuming that it left the `+` off blank lines.
    fn interpretations(&self) -> [(String, String); 3] {
        [self.interpret(true, false), self.interpret(false, false), self.interpret(true, true)]
    }

    fn interpret(&self, spaces_are_marks: bool, blanks_are_added: bool) -> (String, String) {
        let mut old = String::new();
        let mut new = String::new();
        let mut previous_mark = '+';
        for line in &self.lines {
            let (mark, text) = match line.chars().next() {
                None if blanks_are_added && previous_mark == '+' => ('+', ""),
                None => (' ', ""),
                Some(' ') if !spaces_are_marks => (' ', *line),
                Some(mark) => (mark, &line[1..]),
            };
            if mark != '+' {
                old.extend([text, "\n"]);
            }
            if mark != '-' {
                new.extend([text, "\n"]);
            }
            previous_mark = mark;
        }
        (old, new)
    }
}

#[cfg(test)]
mod tests;
