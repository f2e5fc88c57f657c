//! Unified diffs, with colours and line numbers.

use super::theme::{BAD, FAINT, GOOD, PLAIN, STRONG};
use super::{Row, more_lines_row, row, styled_span, wrap_with_prefix};

const NO_FILE: &str = "/dev/null";
/// Six cells for a line number, and a space.
const GUTTER_WIDTH: usize = 7;

/// How far a hunk has been read.
#[derive(Default)]
struct Hunk {
    old: HunkSide,
    new: HunkSide,
}

#[derive(Default)]
struct HunkSide {
    next_number: usize,
    lines_left: usize,
}

/// Renders `diff`, and stops at the first line that reaches `max_rows`.
pub(crate) fn rows(diff: &str, width: usize, max_rows: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut lines = diff.lines();
    let mut old_name = "";
    let mut hunk = Hunk::default();
    let mut is_first_hunk = true;

    while rows.len() < max_rows
        && let Some(line) = lines.next()
    {
        // Only the hunk's counts tell a removed `-- comment` from the next file's heading.
        if hunk.has_lines_left() && !line.starts_with('\\') {
            rows.extend(hunk.render_line(line, width));
        } else if let Some(name) = line.strip_prefix("--- ") {
            old_name = name;
        } else if let Some(new_name) = line.strip_prefix("+++ ") {
            rows.extend(file_heading(old_name, new_name, width));
            is_first_hunk = true;
        } else if let Some(next) = Hunk::parse_header(line) {
            if !is_first_hunk {
                rows.push(row(FAINT, "     ⋮"));
            }
            hunk = next;
            is_first_hunk = false;
        } else {
            rows.extend(wrap_with_prefix(
                styled_span(PLAIN, " ".repeat(GUTTER_WIDTH)),
                &row(FAINT, line),
                width,
            ));
        }
    }

    let omitted = lines.count();
    if omitted > 0 {
        rows.push(more_lines_row("  ", omitted));
    }
    rows
}

fn file_heading(old_name: &str, new_name: &str, width: usize) -> Vec<Row> {
    let (name, remark) = match (old_name, new_name) {
        (NO_FILE, name) => (name, " (new)"),
        (name, NO_FILE) => (name, " (deleted)"),
        (_, name) => (name, ""),
    };
    let heading = Row::from_iter([styled_span(STRONG, name), styled_span(FAINT, remark)]);
    wrap_with_prefix(styled_span(PLAIN, "  "), &heading, width)
}

impl Hunk {
    /// Parses a line such as `@@ -4,2 +4,3 @@`.
    fn parse_header(line: &str) -> Option<Self> {
        let (old, new) = line.strip_prefix("@@ -")?.strip_suffix(" @@")?.split_once(" +")?;
        Some(Self { old: HunkSide::parse(old)?, new: HunkSide::parse(new)? })
    }

    fn has_lines_left(&self) -> bool {
        self.old.lines_left > 0 || self.new.lines_left > 0
    }

    fn render_line(&mut self, line: &str, width: usize) -> Vec<Row> {
        let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
        let (style, number) = match sign {
            "-" => (BAD, self.old.advance()),
            "+" => (GOOD, self.new.advance()),
            _ => {
                self.old.advance();
                (FAINT, self.new.advance())
            }
        };

        let text_width = width.saturating_sub(GUTTER_WIDTH);
        let mut rows =
            wrap_with_prefix(styled_span(style, format!("{sign} ")), &row(style, text), text_width);
        for (index, row) in rows.iter_mut().enumerate() {
            let number = if index == 0 { number.to_string() } else { String::new() };
            row.spans.insert(0, styled_span(FAINT, format!("{number:>6} ")));
        }
        rows
    }
}

impl HunkSide {
    fn parse(range: &str) -> Option<Self> {
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some(Self { next_number: start.parse().ok()?, lines_left: length.parse().ok()? })
    }

    /// Consumes one line, and returns its number.
    fn advance(&mut self) -> usize {
        let number = self.next_number;
        self.next_number += 1;
        self.lines_left = self.lines_left.saturating_sub(1);
        number
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn changed_lines_that_look_like_file_headings_are_shown_as_changes() {
        let diff = "--- a.sql\n+++ a.sql\n@@ -4,2 +4,2 @@\n keep\n--- old\n+++ new\n--- /dev/null\n+++ b\n@@ -0,0 +1 @@\n+b\n";
        let shown = Vec::from_iter(super::rows(diff, 60, 99).iter().map(ToString::to_string));
        let expected = [
            "  a.sql",
            "     4   keep",
            "     5 - -- old",
            "     5 + ++ new",
            "  b (new)",
            "     1 + b",
        ];
        assert_eq!(shown, expected);
    }
}
