//! Unified diffs, with colours and line numbers.

use super::theme::{BAD, FAINT, GOOD, PLAIN, STRONG};
use super::{Row, hang, more_lines, piece, row};

const NO_FILE: &str = "/dev/null";

/// A hunk's next line and the lines that it has left, on one side.
type Side = (usize, usize);

/// Every line of `diff`, wrapped, and at most about `most` rows.
pub(crate) fn rows(diff: &str, width: usize, most: usize) -> Vec<Row> {
    let (mut rows, mut lines, mut from) = (Vec::new(), diff.lines(), "");
    let (mut old, mut new, mut is_first_hunk): (Side, Side, _) = ((0, 0), (0, 0), true);
    while rows.len() < most
        && let Some(line) = lines.next()
    {
        let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
        // Only the counts tell a removed `-- comment` from the next file's heading.
        if sign != "\\" && old.1 + new.1 > 0 {
            let (style, number) = match sign {
                "-" => (BAD, take(&mut old)),
                "+" => (GOOD, take(&mut new)),
                _ => (FAINT, (take(&mut old), take(&mut new)).1),
            };
            let mut wrapped =
                hang(piece(style, format!("{sign} ")), &row(style, text), width.saturating_sub(7));
            for (index, row) in wrapped.iter_mut().enumerate() {
                let number = if index == 0 { number.to_string() } else { String::new() };
                row.spans.insert(0, piece(FAINT, format!("{number:>6} ")));
            }
            rows.extend(wrapped);
        } else if let Some(name) = line.strip_prefix("--- ") {
            from = name;
        } else if let Some(to) = line.strip_prefix("+++ ") {
            let (name, fate) = match (from, to) {
                (NO_FILE, name) => (name, " (new)"),
                (name, NO_FILE) => (name, " (deleted)"),
                (_, name) => (name, ""),
            };
            let heading = Row::from_iter([piece(STRONG, name), piece(FAINT, fate)]);
            rows.extend(hang(piece(PLAIN, "  "), &heading, width));
            is_first_hunk = true;
        } else if let Some(sides) = hunk(line) {
            (old, new) = sides;
            rows.extend((!std::mem::take(&mut is_first_hunk)).then(|| row(FAINT, "     ⋮")));
        } else {
            rows.extend(hang(piece(PLAIN, "       "), &row(FAINT, line), width));
        }
    }
    if let more @ 1.. = lines.count() {
        rows.push(more_lines("  ", more));
    }
    rows
}

fn take(side: &mut Side) -> usize {
    std::mem::replace(side, (side.0 + 1, side.1.saturating_sub(1))).0
}

fn hunk(line: &str) -> Option<(Side, Side)> {
    let (old, new) = line.strip_prefix("@@ -")?.strip_suffix(" @@")?.split_once(" +")?;
    let side = |text: &str| {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    };
    side(old).zip(side(new))
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_that_look_like_headings_are_shown_as_the_changes_that_they_are() {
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
