//! Patches in both formats. The input is a file, a NUL, and a text that is tried as a patch, as the
//! hunks of one, and as the new content for a generated diff.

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
    assert_encoding_is_kept(file, &text);
    assert_encoding_is_kept(file, &format!("--- a/f\n+++ b/f\n@@\n{text}"));
    assert_encoding_is_kept(
        file,
        &format!("*** Begin Patch\n*** Update File: f\n{text}\n*** End Patch"),
    );
    assert_generated_diff_applies(&file.to_str_lossy(), &text);
});

fn assert_encoding_is_kept(file: &[u8], patch: &str) {
    for patch in patch::parse(patch).unwrap_or_default() {
        if let Ok(patched) = patch.apply(file, &mut Default::default()) {
            assert!(patched.is_utf8() || !file.is_utf8());
            assert!(patched.starts_with(editing::split_bom(file).0));
        }
    }
}

fn assert_generated_diff_applies(old: &str, new: &str) {
    // A patch leaves line endings and the byte order mark to the file.
    let [old, new] = [old, new].map(|text| text.replace(['\r', '\u{feff}'], ""));
    if old == new {
        return;
    }
    let lines = similar::TextDiff::from_lines(&old, &new);
    // With no context, `-- a` becoming `++ b` looks the same as the header of another file.
    for radius in usize::from(old.contains("-- ") && new.contains("++ "))..3 {
        let diff = lines.unified_diff().context_radius(radius).header("a/f", "b/f").to_string();
        let patched =
            patch::parse(&diff).unwrap()[0].apply(old.as_bytes(), &mut Default::default());
        assert_eq!(
            patched.as_ref().map(|patched| patched.as_bstr()),
            Ok(new.as_bytes().as_bstr()),
            "{diff}"
        );
    }
}
