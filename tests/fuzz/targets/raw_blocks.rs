//! Scripts with raw blocks.

#![no_main]

#[allow(dead_code)]
#[path = "../../../sandbox/script/src/source.rs"]
mod source;

use source::Source;

libfuzzer_sys::fuzz_target!(|script: &str| {
    nothing_is_lost(script);
    any_text_fits_in_a_block(script);
});

/// The program, the blocks and blank lines make up the whole script.
fn nothing_is_lost(script: &str) {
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

fn any_text_fits_in_a_block(text: &str) {
    if !text.contains("z>>>") {
        let (script, text) = (format!("f()\n<<<z\n{text}\nz>>>"), format!("{text}\n"));
        assert_eq!(
            Source::parse(&script),
            Ok(Source { code: "f()\n", blocks: vec![("z", &text)] })
        );
    }
}
