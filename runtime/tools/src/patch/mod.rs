//! Patches, in the `*** Begin Patch` format or as unified diffs.

mod apply;
mod envelope;
mod locate;
mod unified;

/// What a patch does to one file.
#[derive(Debug)]
pub(crate) struct FilePatch<'a> {
    pub(crate) path: &'a str,
    pub(crate) operation: Operation<'a>,
    pub(crate) executable: Option<bool>,
    hunks: Vec<Hunk<'a>>,
}

impl FilePatch<'_> {
    /// The text that its hunks look for, and the text that they leave in its place.
    pub(crate) fn old_and_new_text(&self) -> (String, String) {
        let side = |other: char| {
            let lines = self.hunks.iter().flat_map(|hunk| &hunk.lines);
            let kept = lines.filter(|line| !line.starts_with(other));
            kept.flat_map(|line| [line.get(1..).unwrap_or_default(), "\n"]).collect()
        };
        (side('+'), side('-'))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Operation<'a> {
    Add,
    Delete,
    Update { move_to: Option<&'a str> },
}

#[derive(Clone, Debug, Default)]
struct Hunk<'a> {
    /// Lines to find first, each after the one before, such as a function's header.
    anchors: Vec<&'a str>,
    /// How many lines of the old file a unified diff says come before it.
    line: Option<usize>,
    /// Each line as it was written, with its mark (space, `-` or `+`) unless it is empty.
    lines: Vec<&'a str>,
    at_end: bool,
    /// Whether the file is to end in a newline, if the patch says.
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
    Idle,
}

pub(crate) fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, SyntaxError> {
    let lines: Vec<_> = input.lines().collect();
    // In a diff of a file that speaks of patches, a marker may be a line of context.
    let diff = unified::first_file(&lines).unwrap_or(lines.len());
    let begins = |&at: &usize| {
        envelope::is_marker(lines[at], "Begin") && (at < diff || !lines[at].starts_with(' '))
    };
    let mut patches = match (0..lines.len()).find(begins) {
        Some(begin) => envelope::parse(&lines, begin)?,
        None => unified::parse(&lines)?,
    };
    for patch in &mut patches {
        for hunk in &mut patch.hunks {
            // Empty lines at the end are mere spacing.
            while hunk.lines.pop_if(|line| line.is_empty()).is_some() {}
        }
        patch.hunks.retain(|hunk| !hunk.lines.is_empty());
    }
    let is_idle = |patch: &FilePatch<'_>| {
        let lines = || patch.hunks.iter().flat_map(|hunk| &hunk.lines);
        patch.operation == Operation::Update { move_to: None }
            && patch.executable.is_none()
            && !lines().any(|line| line.starts_with(['-', '+']))
    };
    if !patches.is_empty() && patches.iter().all(is_idle) {
        return Err(SyntaxError::Idle);
    }
    if patches.is_empty() { Err(SyntaxError::Empty) } else { Ok(patches) }
}

impl<'a> FilePatch<'a> {
    fn new(path: &'a str, operation: Operation<'a>) -> Self {
        Self { path, operation, executable: None, hunks: Vec::new() }
    }

    /// Lines added and removed, as `+3 -1`.
    pub(crate) fn size(&self) -> String {
        let lines = || self.hunks.iter().flat_map(|hunk| &hunk.lines);
        let count = |wanted: char| lines().filter(|line| line.starts_with(wanted)).count();
        format!("+{} -{}", count('+'), count('-'))
    }
}

impl<'a> Hunk<'a> {
    /// Adds `line` if it is one of a hunk. Models often drop the mark of a blank line.
    fn push(&mut self, line: &'a str) -> bool {
        let belongs = line.is_empty() || line.starts_with([' ', '-', '+']);
        self.lines.extend(belongs.then_some(line));
        belongs
    }

    /// The old and the new text: as the format has it, then as each of two common slips would mean.
    fn readings(&self) -> [(String, String); 3] {
        let read = |spaces_are_marks: bool, blanks_are_added: bool| {
            let (mut old, mut new, mut last) = (String::new(), String::new(), '+');
            for line in &self.lines {
                let (mark, text) = match line.chars().next() {
                    None if blanks_are_added && last == '+' => ('+', ""),
                    None => (' ', ""),
                    Some(' ') if !spaces_are_marks => (' ', *line),
                    Some(mark) => (mark, &line[1..]),
                };
                for (side, other) in [(&mut old, '+'), (&mut new, '-')] {
                    side.extend(if mark == other { [""; 2] } else { [text, "\n"] });
                }
                last = mark;
            }
            (old, new)
        };
        [read(true, false), read(false, false), read(true, true)]
    }
}

#[cfg(test)]
mod tests;
