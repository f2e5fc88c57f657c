//! Patches in both formats. The input is a file, a NUL, and a text that is tried as a patch, as the
//! hunks of one, and as what a true diff turns the file into.

#![no_main]

#[allow(dead_code)]
mod editing;
#[allow(dead_code)]
#[path = "../../../runtime/tools/src/patch/mod.rs"]
mod patch;

use bstr::ByteSlice;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (file, text) = input.split_once_str("\0").unwrap_or((b"", input));
    let text = text.to_str_lossy();
    keeps_the_encoding(file, &text);
    keeps_the_encoding(file, &format!("--- a/f\n+++ b/f\n@@\n{text}"));
    keeps_the_encoding(
        file,
        &format!("*** Begin Patch\n*** Update File: f\n{text}\n*** End Patch"),
    );
    a_true_diff_gives_the_new_text(&file.to_str_lossy(), &text);
});

fn keeps_the_encoding(file: &[u8], patch: &str) {
    for patch in patch::parse(patch).unwrap_or_default() {
        if let Ok(out) = patch.apply(file) {
            assert!(out.is_utf8() || !file.is_utf8());
            assert!(out.starts_with(editing::split_bom(file).0));
        }
    }
}

fn a_true_diff_gives_the_new_text(old: &str, new: &str) {
    // A patch leaves line endings and the byte order mark to the file.
    let [old, new] = [old, new].map(|text| text.replace(['\r', '\u{feff}'], ""));
    if old == new {
        return;
    }
    let lines = similar::TextDiff::from_lines(&old, &new);
    // With no context, `-- a` becoming `++ b` is spelled just as the header of another file is.
    for radius in usize::from(old.contains("-- ") && new.contains("++ "))..3 {
        let diff = lines.unified_diff().context_radius(radius).header("a/f", "b/f").to_string();
        let out = patch::parse(&diff).unwrap()[0].apply(old.as_bytes());
        assert_eq!(out.as_ref().map(|out| out.as_bstr()), Ok(new.as_bytes().as_bstr()), "{diff}");
    }
}
