use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn patched(file: impl AsRef<[u8]>, patch: &str) -> Result<Vec<u8>, String> {
    let patches = parse(patch).map_err(|error| error.to_string())?;
    patches[0].apply(file.as_ref()).map_err(|error| error.to_string())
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
fn the_slips_that_models_make_do_no_harm() {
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
    let seen: Vec<_> =
        patches.unwrap().into_iter().map(|it| (it.path, it.operation, it.executable)).collect();
    let moved = Operation::Update { move_to: Some("y z") };
    assert_eq!(
        seen,
        [("x", moved, None), ("n", Operation::Add, Some(true)), ("d", Operation::Delete, None)]
    );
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
}
