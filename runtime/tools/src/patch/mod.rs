//! Patches, in the `*** Begin Patch` format or as unified diffs.

mod apply;
mod envelope;
mod unified;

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

#[derive(Debug, Default)]
struct Hunk<'a> {
    /// Lines to find first, each after the one before, such as a function's header.
    anchors: Vec<&'a str>,
    /// How many lines of the old file a unified diff says come before it.
    line: Option<usize>,
    /// Each line's mark (space, `-` or `+`) and text.
    lines: Vec<(char, &'a str)>,
    /// How many of the last lines were empty, with no mark: blank context, or mere spacing.
    unmarked: usize,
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
}

pub(crate) fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, SyntaxError> {
    let lines: Vec<_> = input.lines().collect();
    let mut patches = match lines.iter().position(|line| line.trim_end() == envelope::BEGIN) {
        Some(begin) => envelope::parse(&lines, begin)?,
        None => unified::parse(&lines)?,
    };
    for patch in &mut patches {
        for hunk in &mut patch.hunks {
            hunk.lines.truncate(hunk.lines.len() - hunk.unmarked);
        }
        patch.hunks.retain(|hunk| !hunk.lines.is_empty());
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
        let count = |wanted| lines().filter(|&&(mark, _)| mark == wanted).count();
        format!("+{} -{}", count('+'), count('-'))
    }
}

impl<'a> Hunk<'a> {
    /// Adds `line` if it is one of a hunk. Models often drop the mark of a blank context line.
    fn push(&mut self, line: &'a str) -> bool {
        let mark = line.chars().next().unwrap_or(' ');
        let belongs = matches!(mark, ' ' | '-' | '+');
        if belongs {
            self.unmarked = if line.is_empty() { self.unmarked + 1 } else { 0 };
            self.lines.push((mark, line.get(1..).unwrap_or_default()));
        }
        belongs
    }

    /// The lines without those marked `other`, each with its newline.
    fn side(&self, other: char) -> String {
        let lines = self.lines.iter().filter(|&&(mark, _)| mark != other);
        lines.flat_map(|&(_, text)| [text, "\n"]).collect()
    }
}

#[cfg(test)]
mod tests;
