//! A cell's outputs as a few lines of plain text.

use jsonc_parser::ast::{Object, Value};
use troupe_core::text;

use super::multiline_text;
use crate::commands::OutputCapture;

const FIRST_LINES: usize = 25;
/// An error is at the end of its traceback.
const LAST_LINES: usize = 15;
const LINE_CHARS: usize = 240;
/// The media types that are shown, best first. Any other is only named.
const TEXT_TYPES: [&str; 2] = ["text/markdown", "text/plain"];

pub(super) fn lines_of(cell: &Object<'_>) -> Vec<String> {
    let outputs = cell.get_array("outputs").into_iter().flat_map(|outputs| &outputs.elements);
    let texts = Vec::from_iter(
        outputs
            .filter_map(Value::as_object)
            .map(|output| OutputCapture::last_frames(&text_of(output)).into_owned()),
    );
    let mut lines = Vec::from_iter(texts.iter().flat_map(|text| text.lines()));

    let omitted = lines.len().saturating_sub(FIRST_LINES + LAST_LINES);
    let note = format!("[{omitted} more lines are in the file's JSON]");
    if omitted > 1 {
        lines.splice(FIRST_LINES..FIRST_LINES + omitted, [note.as_str()]);
    }
    lines.into_iter().map(plain_line).collect()
}

fn text_of(output: &Object<'_>) -> String {
    let text_in = |object: &Object<'_>, name| multiline_text(&object.get(name)?.value);
    if let Some(data) = output.get_object("data") {
        let mut lines = Vec::from_iter(TEXT_TYPES.iter().find_map(|name| text_in(data, name)));
        let types = data.properties.iter().map(|property| property.name.as_str());
        let others = Vec::from_iter(types.filter(|name| !TEXT_TYPES.contains(name)));
        if !others.is_empty() {
            lines.push(format!("[{} not shown]", others.join(", ")));
        }
        return lines.join("\n");
    }

    let Some(name) = text_in(output, "ename") else {
        return text_in(output, "text").unwrap_or_default();
    };
    let error = format!("{name}: {}", text_in(output, "evalue").unwrap_or_default());
    let frames = output.get_array("traceback").into_iter().flat_map(|frames| &frames.elements);
    let traceback = Vec::from_iter(frames.filter_map(multiline_text)).join("\n");
    let traceback = anstream::adapter::strip_str(&traceback).to_string();
    // Most kernels end the traceback with the error.
    if traceback.contains(error.trim_end()) {
        traceback
    } else {
        format!("{traceback}\n{error}").trim_start().into()
    }
}

/// The line without colours, and shortened.
fn plain_line(line: &str) -> String {
    let plain = anstream::adapter::strip_str(line).to_string();
    let head = text::head(&plain, LINE_CHARS);
    if head.len() == plain.len() {
        return plain;
    }
    // The cut drops a whole word, which may be encoded data, or a secret that is masked only whole.
    let kept = head.trim_end_matches(|letter: char| letter.is_ascii_graphic() && letter != ',');
    format!("{kept}… [{} more bytes]", plain.len() - kept.len())
}
