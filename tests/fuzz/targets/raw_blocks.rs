//! Scripts with raw blocks.

#![no_main]

#[allow(dead_code)]
#[path = "../../../sandbox/script/src/source.rs"]
mod source;

use source::Source;

libfuzzer_sys::fuzz_target!(|script: &str| {
    assert_nothing_is_lost(script);
    assert_text_fits_in_a_block(script);
});

/// The program, the blocks and blank lines make up the whole script.
fn assert_nothing_is_lost(script: &str) {
    let Ok(source) = Source::parse(script) else { return };
    let mut rest = script.strip_prefix(source.code).unwrap();
    for (name, text) in &source.blocks {
        let (opener, body) = rest.trim_start().split_once('\n').unwrap();
        assert_eq!(opener.trim_end(), format!("<<<{name}"));
        rest = body.strip_prefix(&format!("{text}{name}>>>")).unwrap();
    }
    assert_eq!(rest.trim(), "");
    // A program can throw any message, with any stack.
    assert!(source.explain(script, script).starts_with(script));
}

fn assert_text_fits_in_a_block(text: &str) {
    if !text.contains("z>>>") {
        let script = format!("f()\n<<<z\n{text}\nz>>>");
        let text = format!("{text}\n");
        assert_eq!(
            Source::parse(&script),
            Ok(Source { code: "f()\n", blocks: vec![("z", &text)] })
        );
    }
}
