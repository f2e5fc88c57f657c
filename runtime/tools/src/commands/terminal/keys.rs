//! Turns the model's text into what a keyboard would send.

/// The kernel drops the rest of a longer line, while it collects the input into lines.
const MAX_BUFFERED_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4000 } else { 1000 };
/// In the middle of a line, Ctrl-D hands the program the text so far.
const CTRL_D: u8 = 4;
const ENTER: char = '\r';

/// Splits `text` after each Enter. That key sends a carriage return, which the terminal turns into
/// a line feed unless the program reads raw keys.
pub(super) fn split_lines(text: &str) -> Vec<String> {
    let keys = text.replace("\r\n", "\r").replace('\n', "\r");
    keys.split_inclusive(ENTER).map(str::to_owned).collect()
}

/// The bytes for one line of keys, in the terminal's current modes.
pub(super) fn encode(line: &str, uses_application_keys: bool, is_line_buffered: bool) -> Vec<u8> {
    let mut line = line.to_owned();
    if uses_application_keys {
        // These are the four arrows, Home and End.
        for key in ['A', 'B', 'C', 'D', 'H', 'F'] {
            line = line.replace(&format!("\x1b[{key}"), &format!("\x1bO{key}"));
        }
    }
    if !is_line_buffered {
        return line.into();
    }
    Vec::from_iter(line.as_bytes().chunks(MAX_BUFFERED_LINE_BYTES)).join(&CTRL_D)
}
