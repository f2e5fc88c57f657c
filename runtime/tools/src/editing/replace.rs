//! Finds a string in a file and replaces it, tolerating the small errors that models make.

use std::ops::Range;

use bstr::ByteSlice;

use super::fold::{indent_of, is_blank};
use super::{
    LevelWidth, LooseMatches, MAX_FILE_BYTES, Mismatch, Strictness, check_encoding, ending_near,
    fold, rewrite, split_bom, strip_ending,
};

pub(crate) struct Replaced {
    pub(crate) content: Vec<u8>,
    pub(crate) count: usize,
    pub(crate) first_line: usize,
    pub(crate) loose_matches: LooseMatches,
}

/// Replaces `old` with `new` in `content`. Unless `all` is set, `old` must match exactly once.
pub(crate) fn replace(
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<Replaced, Mismatch> {
    check_encoding(content, new)?;
    let (bom, body) = split_bom(content);
    // A model cannot see that the last line lacks a newline, so one is added for the duration.
    let adds_final_newline = !body.ends_with(b"\n") && old.ends_with('\n');
    let mut text = body.to_vec();
    if adds_final_newline {
        text.extend(ending_near(body, body.len()));
    }
    let line_of = |place: &Range<usize>| text[..place.start].find_iter("\n").count() + 1;

    let mut places = find(&text, old, Strictness::Exact, all);
    if places.is_empty() {
        places = find(&text, old, Strictness::Loose, all);
    }
    if places.is_empty() {
        return Err(Mismatch::missing(body, old));
    }
    if places.len() > 1 && !all {
        let advice = "add lines around it to pick one, or set change_all";
        return Err(Mismatch::ambiguous(places.iter().map(line_of), advice));
    }
    if places.len().saturating_mul(new.len()) > MAX_FILE_BYTES {
        return Err(Mismatch::TooLarge);
    }
    if places.iter().any(|place| may_be_inside_character(&text, place.start)) && !body.is_utf8() {
        return Err(Mismatch::Encoding("the match may begin inside a character"));
    }

    let mut output = bom.to_vec();
    let mut copied = 0;
    let adds_lines = new.contains('\n');
    let file_level = LevelWidth::of_file(&text);
    let mut loose_matches = LooseMatches::default();
    let mut line = 1;
    let mut counted = 0;
    for place in &places {
        let place = include_indent(&text, place.clone(), old, new)
            .ok_or_else(|| Mismatch::Indented(line_of(place)))?;
        loose_matches.compare(old, &text[place.clone()], || {
            line += text[counted..place.start].find_iter("\n").count();
            counted = place.start;
            line
        });
        let starts_line = place.start == 0 || text[place.start - 1] == b'\n';
        let ending = if adds_lines { ending_near(&text, place.start) } else { b"" };
        let rewritten = rewrite(&text[place.clone()], old, new, ending, starts_line, file_level);
        output.extend(&text[copied..place.start]);
        output.extend(rewritten.ok_or_else(|| Mismatch::missing(body, old))?);
        copied = place.end;
    }
    output.extend(&text[copied..]);

    if adds_final_newline {
        output.truncate(strip_ending(&output).len());
    }
    Ok(Replaced {
        content: output,
        count: places.len(),
        first_line: line_of(&places[0]),
        loose_matches,
    })
}

/// In GBK and Shift JIS, the second byte of a character may look like an ASCII letter.
fn may_be_inside_character(text: &[u8], offset: usize) -> bool {
    text[..offset].last().is_some_and(|byte| !byte.is_ascii()) && text[offset] >= b'@'
}

/// The ranges of `text` that match `old`.
fn find(text: &[u8], old: &str, strictness: Strictness, all: bool) -> Vec<Range<usize>> {
    let needle = fold(old.as_bytes(), strictness).bytes;
    if strictness == Strictness::Loose && needle.trim().is_empty() {
        return Vec::new();
    }

    let haystack = fold(text, strictness);
    let mut starts: Vec<_> = haystack.bytes.find_iter(&needle).collect();
    // A second match that overlaps the first makes it ambiguous too.
    if !all && let [only] = starts[..] {
        starts.extend(haystack.bytes[only + 1..].find(&needle).map(|next| only + 1 + next));
    }

    let places = starts.into_iter().map(|at| haystack.original_range(text, at..at + needle.len()));
    // The whole line `x = 1` is not meant to match the end of `max = 1`.
    let is_word = |at: usize| text[at].is_ascii_alphanumeric() || text[at] == b'_';
    let splits_word = |at: usize| old.ends_with('\n') && at > 0 && is_word(at - 1) && is_word(at);
    let places = places.filter(|place| !splits_word(place.start));
    match strictness {
        Strictness::Exact => places.collect(),
        Strictness::Loose => {
            let mut places: Vec<_> = places.filter_map(|place| widen(text, place, old)).collect();
            places.dedup_by(|next, before| all && next.start < before.end);
            places
        }
    }
}

/// A line written with too little indentation still matches, starting inside the file's indent. If
/// lines are then added or removed, the match must include that indent, or the lines would land at
/// the wrong depth. Returns `None` if the depth of the new lines is ambiguous.
fn include_indent(text: &[u8], place: Range<usize>, old: &str, new: &str) -> Option<Range<usize>> {
    let before = text[..place.start].trim_end_with(is_blank);
    let inside_indent =
        before.len() < place.start && (before.is_empty() || before.ends_with(b"\n"));
    let is_one_line = old.lines().count() == 1;
    let keeps_lines = old.matches('\n').count() == new.matches('\n').count();
    if !inside_indent || !is_one_line || keeps_lines || old.trim().is_empty() {
        return Some(place);
    }

    let whole = before.len()..place.end;
    match (old.starts_with(is_blank), old.ends_with('\n')) {
        (true, _) => Some(whole),
        (false, true) => (!new.lines().any(|line| line.starts_with(is_blank))).then_some(whole),
        // `old` is part of a line, and the later lines of `new` have their own indentation.
        (false, false) => Some(place),
    }
}

/// Extends a loose match over the blanks that folding dropped from the ends of `old`. Returns
/// `None` if the file has neither a blank nor a line boundary there.
fn widen(text: &[u8], place: Range<usize>, old: &str) -> Option<Range<usize>> {
    let before = &text[..place.start];
    let after = &text[place.end..];
    let mut widened = place.clone();

    // The indent of a blank first line was folded into its newline, and is already in the match.
    if old.starts_with(is_blank) && !old.trim_start_matches(is_blank).starts_with(['\r', '\n']) {
        let blanks = before.len() - before.trim_end_with(is_blank).len();
        let at_line_start = before.is_empty() || before.ends_with(b"\n");
        if blanks == 0 && !at_line_start {
            return None;
        }
        widened.start -= blanks;
    }

    if old.ends_with(is_blank) {
        let blanks = indent_of(after).len();
        let at_line_end = after.first().is_none_or(|byte| b"\r\n".contains(byte));
        if blanks == 0 && !at_line_end && !text[place].ends_with(b"\n") {
            return None;
        }
        widened.end += blanks;
    }
    Some(widened)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[track_caller]
    fn check(file: impl AsRef<[u8]>, old: &str, new: &str, expected: impl AsRef<[u8]>) {
        let replaced = replace(file.as_ref(), old, new, false).unwrap();
        assert_eq!(replaced.content.as_bstr(), expected.as_ref().as_bstr());
    }

    #[track_caller]
    fn refused(file: impl AsRef<[u8]>, old: &str, new: &str, reason: &str) {
        let message = replace(file.as_ref(), old, new, false).err().unwrap().to_string();
        assert!(message.contains(reason), "{message}");
    }

    #[test]
    fn line_endings_marks_and_the_end_of_the_file_stay_as_they_were() {
        check("a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", "a\r\nx\r\ny\r\nc\r\n");
        check("a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nb\nC\nd", "a\nb\r\nC\nd\r\n");
        check("a\nb\r\n", "b", "b\nc", "a\nb\r\nc\r\n");
        check("\u{feff}a\nb", "a\n", "x\n", "\u{feff}x\nb");
        check("a\r\nb", "b\n", "b\nc\n", "a\r\nb\r\nc");
        check("a\nb\n\n", "b", "c", "a\nc\n\n");
        check("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n");
    }

    #[test]
    fn other_encodings_keep_their_bytes_or_are_refused() {
        check(b"caf\xE9 = 1\n\xD6\xD0\n", "= 1", "= 2", b"caf\xE9 = 2\n\xD6\xD0\n");
        refused(b"caf\xE9 = 1\n", "1", "é", "not UTF-8");
        refused(b"caf\xE9 = 1\n", "caf\u{fffd} = 1", "x", "not UTF-8");
        refused(b"\x81\x41\n", "A", "B", "inside a character");
        refused(b"\xFF\xFEa\0", "a", "b", "UTF-16");
    }

    #[test]
    fn a_loose_match_keeps_the_files_own_spelling() {
        let tabs = "f {\n\tif x {\n\t\ty()  \n\t}\n}\n";
        check(
            tabs,
            "    if x {\n        y()\n    }",
            "    if x {\n        y()\n        if z {\n            w()\n        }\n    }",
            "f {\n\tif x {\n\t\ty()  \n\t\tif z {\n\t\t\tw()\n\t\t}\n\t}\n}\n",
        );
        check("\ta\n", "  a\n", "  a\n    b\n", "\ta\n\t\tb\n");
        check("    a\n        b\n", "\ta\n\t\tb", "\ta\n\t\t\tc", "    a\n            c\n");
        check("    a:\n      b\n", "a:\n  b", "a:\n  b\n  c", "    a:\n      b\n      c\n");
        check(
            "say(“it’s one”) – ‘x’\n",
            "say(\"it's one\")",
            "say(\"it's two\")",
            "say(“it’s two”) – ‘x’\n",
        );
    }

    #[test]
    fn a_new_level_is_as_wide_as_the_files_levels() {
        let file = "def f():\n    if x:\n        a\n";
        let nested = "def f():\n    if x:\n        if y:\n            a\n";
        check(file, "if x:\n  a", "if x:\n  if y:\n    a", nested);
        check(file, "if x:\n    a", "if x:\n    if y:\n      a", nested);
        check(file, "if x:\n    a", "if x:\n    if y:\n        a", nested);
        check(file, "  a\n", "  if y:\n    a\n", nested);
        check(file, "if x:\n  a", "if x:\n  a\nb", format!("{file}    b\n"));
        let [tabs, nested_tabs] = [file, nested].map(|text| text.replace("    ", "\t"));
        check(&tabs, "if x:\n  a", "if x:\n  if y:\n    a", &nested_tabs);
        let [narrow, nested_narrow] = [file, nested].map(|text| text.replace("    ", "  "));
        check(&narrow, "if x:\n\ta", "if x:\n\tif y:\n\t\ta", &nested_narrow);

        let aligned = "def f():\n    if x:\n        call(a,\n             b)\n";
        check(file, "if x:\n    a", "if x:\n    call(a,\n         b)", aligned);
    }

    #[test]
    fn a_line_with_too_little_indentation_does_not_move_its_neighbours() {
        check("f:\n    a()\n    b()\n", "a()\n", "z()\na()\n", "f:\n    z()\n    a()\n    b()\n");
        check("f:\n    a()\n    b()\n", "a()\n", "", "f:\n    b()\n");
        check(
            "f:\n        a()\n",
            "    a()\n",
            "    a()\n    b()\n",
            "f:\n        a()\n        b()\n",
        );
        check("f:\n    a()\n", "a()", "a()\n    b()", "f:\n    a()\n    b()\n");
        refused("f:\n    a()\n", "a()\n", "if x:\n    a()\n", "indentation of line 2");
        refused("max = 1\n", "x = 1\n", "", "not found");
    }

    #[test]
    fn when_unsure_it_fails_and_shows_the_file() {
        refused("a\nb\na\n", "a", "c", "2 places (lines 1, 3)");
        refused("aaa", "aa", "b", "2 places");
        refused("foobar\n", "foo ", "x", "not found");
        refused("if x:\n\tfirst()\nsecond()\n", "    first()\n    second()", "z", "3\tsecond()");
        refused("one\nlet total = 1;\n", "let totals = 1;", "z", "2\tlet total = 1;");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn an_exact_match_is_a_plain_replacement(
            file in "(([.;“][.; \t]{0,4})?\n){1,5}", old in "[.; \t\n]{1,3}", new in "[abc \t\n]{0,6}",
        ) {
            if file.contains(&old) {
                let replaced = replace(file.as_bytes(), &old, &new, true).unwrap().content;
                prop_assert_eq!(replaced.as_bstr(), &file.replace(&old, &new));
            }
        }

        #[test]
        fn no_edit_panics_or_breaks_a_character(
            file in "[a \t\r\n“\"語]{0,16}", old in "[a \t\r\n“\"]{1,4}", new in "[ab \t\n\"]{0,5}", all: bool,
        ) {
            if let Ok(replaced) = replace(file.as_bytes(), &old, &new, all) {
                prop_assert!(replaced.content.is_utf8());
                prop_assert_eq!(replaced.content.find_iter("語").count(), file.matches('語').count());
            }
        }
    }
}
