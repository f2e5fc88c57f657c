//! Parses the `*** Begin Patch` format.

use super::{FilePatch, Hunk, Operation, SyntaxError};

/// Whether `line` is `*** WORD Patch`, with or without trailing stars.
pub(super) fn is_marker(line: &str, word: &str) -> bool {
    let words = line.trim().strip_prefix("*** ").map(|rest| rest.trim_end_matches(['*', ' ']));
    words.and_then(|words| words.strip_suffix(" Patch")) == Some(word)
}

/// Parses the patch that `lines[begin]` opens. Several patches in a row count as one.
pub(super) fn parse<'a>(
    lines: &[&'a str],
    begin: usize,
) -> Result<Vec<FilePatch<'a>>, SyntaxError> {
    let end =
        lines.iter().rposition(|line| is_marker(line, "End")).ok_or(SyntaxError::Unfinished)?;
    // A patch inside a template literal may be indented as a whole.
    let mut margin = lines[end].split('*').next().unwrap_or_default();
    if !lines.get(begin + 1).is_some_and(|line| line.starts_with(margin)) {
        margin = "";
    }

    let mut patches: Vec<FilePatch<'a>> = Vec::new();
    for (index, &line) in lines.iter().enumerate().take(end).skip(begin + 1) {
        let line = line.strip_prefix(margin).unwrap_or(line);
        let error = |problem| SyntaxError::Line(index + 1, problem);
        if line.starts_with('*') && (is_marker(line, "Begin") || is_marker(line, "End")) {
            continue;
        }

        if let Some(patch) = parse_header(line) {
            patches.push(patch);
        } else if let Some(patch) = patches.last_mut() {
            add_line(patch, line).map_err(error)?;
        } else if !line.trim().is_empty() {
            return Err(error(
                "expected `*** Add File: `, `*** Update File: ` or `*** Delete File: `",
            ));
        }
    }
    Ok(patches)
}

fn parse_header(line: &str) -> Option<FilePatch<'_>> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let operation = match verb {
        "Add" => Operation::Add,
        "Delete" => Operation::Delete,
        "Update" => Operation::Update { move_to: None },
        _ => return None,
    };
    Some(FilePatch::new(path.trim(), operation))
}

fn add_line<'a>(patch: &mut FilePatch<'a>, line: &'a str) -> Result<(), &'static str> {
    let opens_hunk = |last: &Hunk<'_>| line.starts_with("@@") && !last.lines.is_empty();
    if patch.hunks.last().is_none_or(opens_hunk) {
        patch.hunks.push(Hunk::default());
    }
    let last = patch.hunks.len() - 1;
    let hunk = &mut patch.hunks[last];

    match &mut patch.operation {
        Operation::Add if line.is_empty() || line.starts_with('+') => {
            hunk.push(line);
        }
        Operation::Add => return Err("every line of a new file starts with `+`"),
        Operation::Delete if line.trim().is_empty() || line.starts_with('-') => {}
        Operation::Delete => return Err("nothing follows `*** Delete File`"),
        Operation::Update { move_to } => {
            if let Some(to) = line.strip_prefix("*** Move to:") {
                *move_to = Some(to.trim());
            } else if line.trim_end() == "*** End of File" {
                hunk.at_end = true;
            } else if line.starts_with("@@ -") {
                *hunk = super::unified::open_hunk(line);
            } else if let Some(anchor) = line.strip_prefix("@@") {
                let anchor = anchor.trim().trim_end_matches("@@").trim_end();
                if !anchor.is_empty() {
                    hunk.anchors.push(anchor);
                }
            } else if line.is_empty() && hunk.lines.is_empty() {
                // An empty line before a hunk's first line is only spacing.
            } else if !hunk.push(line) {
                return Err("every line of a hunk starts with a space, `-` or `+`");
            }
        }
    }
    Ok(())
}
