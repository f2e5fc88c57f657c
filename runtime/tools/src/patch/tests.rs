use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn patched(file: impl AsRef<[u8]>, patch: &str) -> Result<Vec<u8>, String> {
    let patches = parse(patch).map_err(|error| error.to_string())?;
    patches[0].apply(file.as_ref(), &mut LooseMatches::default()).map_err(|error| error.to_string())
}

fn update(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch\n")
}

fn diff(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}\n")
}

#[track_caller]
fn check(file: impl AsRef<[u8]>, patch: String, expected: impl AsRef<[u8]>) {
    assert_eq!(patched(file, &patch).unwrap().as_bstr(), expected.as_ref().as_bstr());
}

#[track_caller]
fn refused(file: &str, patch: String, reason: &str) {
    let message = patched(file, &patch).unwrap_err();
    assert!(message.contains(reason), "{message}");
}

#[test]
fn both_formats_keep_every_byte_that_they_do_not_change() {
    for format in [update, diff] {
        check("a\r\nb\r\nc\n", format("@@\n a\n-b\n+x\n+y\n c"), "a\r\nx\r\ny\r\nc\n");
        check("\u{feff}a\nb", format("@@\n-a\n+x\n b"), "\u{feff}x\nb");
        check("a\r\nb", format("@@\n b\n+c"), "a\r\nb\r\nc");
        check("a\n\nb\n\n", format("@@\n a\n\n-b\n+c\n"), "a\n\nc\n\n");
        check(b"\xE9\na\n", format("@@\n-a\n+b"), b"\xE9\nb\n");
        check(
            "\tif “x”:\n\t\ta\n",
            format("@@\n     if \"x\":\n-        a\n+        b"),
            "\tif “x”:\n\t\tb\n",
        );
    }
}

#[test]
fn a_hunk_is_placed_by_its_anchor_its_order_its_number_or_the_end() {
    let twice = "fn a\n x\nfn b\n x\n";
    check(twice, update("@@ fn b\n- x\n+ y"), "fn a\n x\nfn b\n y\n");
    check(twice, update("@@\n- x\n+ y\n@@\n- x\n+ z"), "fn a\n y\nfn b\n z\n");
    check(twice, update("- x\n+ y\n*** End of File"), "fn a\n x\nfn b\n y\n");
    check(twice, update("@@ fn a\n+ w"), "fn a\n w\n x\nfn b\n x\n");
    check(twice, diff("@@ -5,9 +5,9 @@\n- x\n+ y"), "fn a\n x\nfn b\n y\n");
    check(twice, diff("@@ -1,0 +2 @@\n+ w"), "fn a\n w\n x\nfn b\n x\n");
    refused(twice, update("@@\n- x\n+ y"), "2 places (lines 2, 4)");
}

#[test]
fn a_patch_that_matches_exactly_can_change_the_indentation() {
    check("a\n\tb\n", diff("@@ -2 +2 @@\n-\tb\n+    b"), "a\n    b\n");
}

#[test]
fn the_named_place_wins_or_the_hunk_is_refused() {
    check(
        "def a:\n\tr\ndef b:\n    r\n",
        update("@@ def a:\n-    r\n+    s"),
        "def a:\n\ts\ndef b:\n    r\n",
    );
    check("get_all()\n x\nget()\n x\n", update("@@ get\n- x\n+ y"), "get_all()\n x\nget()\n y\n");
    check("a\n x\n1\n2\nb\n x\n", diff("@@ -3 +3 @@ b\n- x\n+ y"), "a\n x\n1\n2\nb\n y\n");
    let classes = "A\nrun\n x\nB\nrun\n x\n";
    check(classes, update("@@ B\n@@ run\n- x\n+ y"), "A\nrun\n x\nB\nrun\n y\n");
    refused(classes, update("@@ run\n- x\n+ y"), "2 places (lines 3, 6)");
    refused(classes, update("@@ C\n- x\n+ y"), "after @@ is not in the file: C");
    check(classes, update("@@ C\n-B\n+b"), "A\nrun\n x\nb\nrun\n x\n");
}

#[test]
fn common_model_mistakes_are_tolerated() {
    check(
        "",
        "*** Begin Patch ***\n*** Add File: f\n+x\n\n+y\n\n*** End Patch ***".into(),
        "x\n\ny\n",
    );
    check(
        "a\n",
        "*** Begin Patch\n  *** Update File: f\n  -a\n  +b\n  *** End Patch".into(),
        "b\n",
    );
    check("a\nb\n", update(" a\n+x\n\n+y\n b"), "a\nx\n\ny\nb\n");
    check("    x\n    y\n", update("    x\n+    z\n    y"), "    x\n    z\n    y\n");
    check("a\nb\nc\n", update("@@\n-c\n+C\n@@\n-a\n+A"), "A\nb\nC\n");
    check("a\nb\nc\n", update("@@\n-a\n+A\n b\n@@\n b\n-c\n+C"), "A\nb\nC\n");
    refused("a\nb\n", update("@@\n-a\n+1\n@@\n-a\n+2"), "same lines as another hunk");
    refused("a\n", update("@@\n a"), "only context lines");
}

#[test]
fn a_diff_can_add_or_remove_the_final_newline() {
    check("a", diff("@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a"), "a\n");
    check("a\n", diff("@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file"), "a");
    check("-- a\nb\n", diff("@@ -1,2 +1,2 @@\n--- a\n+++ c\n b"), "++ c\nb\n");
}

#[test]
fn gits_headers_say_what_happens_to_each_file() {
    let patches = parse(
        "diff --git a/x b/y z\nsimilarity index 100%\nrename from x\nrename to y z\n\
         diff --git a/n b/n\nnew file mode 100755\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+1\n\
         diff --git a/d b/d\ndeleted file mode 100644\n",
    );
    let seen: Vec<_> = patches
        .unwrap()
        .into_iter()
        .map(|patch| (patch.path, patch.operation, patch.executable))
        .collect();
    let moved = Operation::Update { move_to: Some("y z") };
    assert_eq!(
        seen,
        [("x", moved, None), ("n", Operation::Add, Some(true)), ("d", Operation::Delete, None)]
    );
}

#[test]
fn a_diff_may_have_the_other_formats_markers_as_context() {
    check(
        "*** Begin Patch\na\n*** End Patch\n",
        diff("@@\n *** Begin Patch\n-a\n+b\n *** End Patch"),
        "*** Begin Patch\nb\n*** End Patch\n",
    );
    check("a\n", diff("@@\n-a\n+c") + &update("-a\n+b"), "b\n");
}

#[test]
fn a_bad_patch_is_refused_with_its_line() {
    refused("a\n", update("@@\na\n+b"), "line 4 of the patch: every line of a hunk");
    refused("a\n", diff("@@\n-a\nb"), "line 5 of the patch");
    refused("a\n", "*** Begin Patch\n*** Update File: f\n-a".into(), "cut off");
    refused("a\n", "please fix it".into(), "changes no file");
    refused(
        "let one = 1;\n",
        update("-let one = 2;\n+b"),
        "hunk 1: the text to replace was not found. The nearest lines are:\n1\tlet one = 1;",
    );
}

/// A line, or the start of one, that means something in either format.
const PIECE: &str = "(\\*\\*\\* (Begin Patch|End Patch|End of File|(Add|Update|Delete) File: f|Move to: g)\
    |diff --git a/f b/g|(---|\\+\\+\\+) (a/f|b/f|/dev/null)|rename to g|new file mode 100755\
    |@@( -[0-9]{1,21}(,0)? @@)?( a)?|[-+ \\\\]?[ab語“ \t\r]{0,3})\n?";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn a_true_diff_turns_the_old_text_into_the_new(old in "[ab \n]{0,30}", new in "[abc \n]{0,30}", radius in 0..3usize) {
        prop_assume!(old != new);
        let lines = similar::TextDiff::from_lines(&old, &new);
        let patch = lines.unified_diff().context_radius(radius).header("a/f", "b/f").to_string();
        let result = patched(&old, &patch).unwrap();
        prop_assert_eq!(result.as_bstr(), &new, "{}", patch);
    }

    #[test]
    fn no_patch_panics(file in "[a \r\n]{0,9}", hunks in "((@@|@@ a|@@ -[0-9],[01]|[-+ \\\\語][a \r]{0,2}|)\n){0,7}") {
        for patch in [update(&hunks), diff(&hunks)] {
            prop_assert!(patched(&file, &patch).map_or_else(|error| !error.is_empty(), |out| out.is_utf8()));
        }
    }

    #[test]
    fn an_envelope_changes_the_lines_that_it_marks_and_no_others(
        lines in proptest::collection::vec(("[-+ ]", "[ab語 ]{0,3}"), 0..12), ending in "\r?\n",
    ) {
        // Numbers give every hunk one place. The first line shows the file's line ending.
        let numbered = lines.iter().enumerate().map(|(at, (mark, text))| format!("{mark}{text}{at}"));
        let lines = Vec::from_iter([" top".into(), "+new".into()].into_iter().chain(numbered));
        let side = |other| {
            let kept = lines.iter().filter(|line| !line.starts_with(other));
            String::from_iter(kept.flat_map(|line| [&line[1..], &ending]))
        };
        let hunks = Vec::from_iter(lines.chunk_by(|_, next| !next.starts_with(' ')).map(|hunk| hunk.join("\n")));
        let result = patched(side('+'), &update(&hunks.join("\n@@\n"))).unwrap();
        prop_assert_eq!(result.as_bstr(), &side('-'));
    }

    #[test]
    fn a_mangled_patch_is_refused_at_a_line_that_it_has_or_keeps_the_encoding(
        file in "\u{feff}?(a\nb\n)?[ab語“ \t\r\n]{0,9}",
        edits in proptest::collection::vec((any::<prop::sample::Index>(), 0..9usize, PIECE), 1..4),
    ) {
        for patch in [update, diff].map(|format| format("@@ -1 +1 @@\n a\n-b\n+語")) {
            let patch = edits.iter().fold(patch, |mut patch, (place, length, piece)| {
                let at = patch.floor_char_boundary(place.index(patch.len() + 1));
                // Half of the pieces begin a line, where they have their meaning.
                let at = if length % 2 == 0 { patch[..at].rfind('\n').map_or(0, |newline| newline + 1) } else { at };
                patch.replace_range(at..patch.floor_char_boundary(at + length / 2), piece);
                patch
            });
            refused_or_sound(&file, &patch)?;
        }
    }

    #[test]
    fn a_jumble_of_both_formats_is_refused_or_keeps_the_encoding(file in "[ab \n]{0,9}", pieces in proptest::collection::vec(PIECE, 0..8)) {
        let jumble = pieces.concat();
        for patch in [update(&jumble), diff(&format!("@@\n{jumble}")), jumble] {
            refused_or_sound(&file, &patch)?;
        }
    }
}

fn refused_or_sound(file: &str, patch: &str) -> Result<(), TestCaseError> {
    let parsed = parse(patch);
    if let Err(SyntaxError::Line(number, _)) = parsed {
        prop_assert!((1..=patch.lines().count()).contains(&number));
    }
    for out in parsed
        .iter()
        .flatten()
        .filter_map(|patch| patch.apply(file.as_bytes(), &mut LooseMatches::default()).ok())
    {
        prop_assert!(out.is_utf8());
        prop_assert_eq!(out.starts_with_str("\u{feff}"), file.starts_with('\u{feff}'));
    }
    Ok(())
}
