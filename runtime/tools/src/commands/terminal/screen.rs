//! Emulates a terminal's screen, and works out which of its text is new.
//!
//! Lines that scroll off the top go to the job's capture at once. The lines on the screen may still
//! change, so they go there only when someone reads the job's output.

use std::collections::VecDeque;
use std::time::Duration;

use avt::{Observation, Observer, Row, ScreenKind};
use tokio::time::Instant;
use troupe_core::Secrets;

use super::{COLUMNS, ROWS};
use crate::commands::OutputCapture;

/// A line that wraps for longer than this is passed on in parts.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Once this much has scrolled off, the last input is too far back to be taken for an answer.
const MAX_BYTES_SINCE_INPUT: usize = 128 << 10;
/// After this silence, output that could be the start of a secret is taken not to be one.
const SECRET_PAUSE: Duration = Duration::from_millis(40);
const RESET: &str = "\x1bc";
const CURSOR_QUERY: &str = "\x1b[6n";
/// The other queries that programs wait on, for the terminal's status and kind, with the replies.
const FIXED_REPLIES: [(&str, &str); 3] =
    [("\x1b[5n", "\x1b[0n"), ("\x1b[c", "\x1b[?1;2c"), ("\x1b[0c", "\x1b[?1;2c")];

pub(super) struct Screen {
    emulator: avt::Terminal,
    lines: LineHistory,
    capture: OutputCapture,
    secrets: Secrets,
    /// Output that is held back because it may be the start of a secret.
    unmasked: Vec<u8>,
    /// Output that is held back because it ends inside a character or a query.
    incomplete: Vec<u8>,
    /// The alternate screen as it was last read.
    read_full_screen: Option<String>,
    last_output: Instant,
}

/// Follows the lines of the primary screen as they scroll off.
#[derive(Default)]
struct LineHistory {
    /// The lines as they were last read, from the one at the top of the screen.
    read: VecDeque<String>,
    /// The part of the top line that has scrolled off.
    top_line_start: String,
    /// The unread text that has scrolled off.
    scrolled_off: String,
    input_mark: Option<InputMark>,
}

/// What was shown when the last line of input was typed.
struct InputMark {
    lines: Vec<String>,
    full_screen: Option<String>,
    /// The text that has scrolled off since then, whether or not it has been read.
    scrolled_off: String,
}

impl Observer for LineHistory {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        self.top_line_start.extend(row.chars());
        if row.wraps_to_next() && self.top_line_start.len() < MAX_LINE_BYTES {
            return;
        }

        let line = std::mem::take(&mut self.top_line_start);
        if let Some(mark) = &mut self.input_mark {
            mark.scrolled_off.extend([line.trim_end(), "\n"]);
        }
        self.input_mark.take_if(|mark| mark.scrolled_off.len() > MAX_BYTES_SINCE_INPUT);
        if self.read.pop_front().is_some_and(|read| read.trim_end() == line.trim_end()) {
            return;
        }
        self.read.clear();
        if row.wraps_to_next() {
            self.scrolled_off += &line;
        } else {
            self.scrolled_off.extend([line.trim_end(), "\n"]);
        }
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

impl Screen {
    pub(super) fn new(capture: OutputCapture, secrets: Secrets) -> Self {
        Self {
            emulator: avt::Terminal::new(COLUMNS.into(), ROWS.into())
                .expect("the size is a constant, and is not zero"),
            lines: LineHistory::default(),
            capture,
            secrets,
            unmasked: Vec::new(),
            incomplete: Vec::new(),
            read_full_screen: None,
            last_output: Instant::now(),
        }
    }

    /// Takes the program's output, and returns the replies to the queries in it.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> String {
        self.last_output = Instant::now();
        // The screen may cut or split a secret, so secrets are masked before they reach it too.
        self.unmasked.extend_from_slice(bytes);
        self.secrets.mask_stream(&mut self.unmasked, |masked| self.incomplete.extend(masked));
        self.emulate()
    }

    /// Shows the output that was held back as a possible secret, if no more of it is coming.
    pub(super) fn release_held_output(&mut self, has_ended: bool) {
        if !self.unmasked.is_empty() && (has_ended || self.last_output.elapsed() >= SECRET_PAUSE) {
            self.incomplete.append(&mut self.unmasked);
            self.emulate();
        }
    }

    fn emulate(&mut self) -> String {
        let rest = self.incomplete.split_off(complete_length(&self.incomplete));
        let bytes = std::mem::replace(&mut self.incomplete, rest);
        let text = String::from_utf8_lossy(&bytes);

        // Each piece begins with one escape sequence. The emulator gives up the lines that have
        // scrolled off after each piece, and so before another sequence can erase them.
        let mut replies = String::new();
        let mut start = 0;
        for end in text.match_indices('\x1b').map(|(index, _)| index).chain([text.len()]) {
            let piece = &text[start..end];
            if piece.starts_with(RESET) {
                self.pass_on_unread();
                let input_mark = self.lines.input_mark.take();
                self.lines = LineHistory { input_mark, ..LineHistory::default() };
            }
            replies.extend(self.reply_to(piece));
            self.emulator.feed_with(piece, &mut self.lines);
            start = end;
        }

        let scrolled_off = std::mem::take(&mut self.lines.scrolled_off);
        self.push(scrolled_off);
        replies
    }

    fn reply_to(&self, piece: &str) -> Option<String> {
        if piece.starts_with(CURSOR_QUERY) {
            let (row, column) = self.cursor_position();
            return Some(format!("\x1b[{row};{column}R"));
        }
        let (_, reply) = FIXED_REPLIES.iter().find(|(query, _)| piece.starts_with(query))?;
        Some((*reply).into())
    }

    /// The cursor's row and column, counted from 1.
    fn cursor_position(&self) -> (usize, usize) {
        let cursor = self.emulator.cursor();
        (cursor.row + 1, (cursor.col + 1).min(COLUMNS.into()))
    }

    pub(super) fn last_output(&self) -> Instant {
        self.last_output
    }

    /// Whether the program wants the arrow keys in their application form.
    pub(super) fn uses_application_keys(&self) -> bool {
        self.emulator.cursor_key_app_mode()
    }

    /// Whether the screen looks ready for input, and not as it does after a finished line.
    pub(super) fn shows_prompt(&self) -> bool {
        let cursor = self.emulator.cursor();
        let is_blank = || self.emulator.screen().visible_rows().all(is_blank);
        (cursor.col > 0 || !cursor.visible || self.is_full_screen()) && !is_blank()
    }

    fn is_full_screen(&self) -> bool {
        self.emulator.active_screen_kind() == ScreenKind::Alternate
    }

    /// Makes the next read show a full-screen program's screen, even if that has not changed.
    pub(super) fn forget_full_screen(&mut self) {
        self.read_full_screen = None;
    }

    /// The text on the screen that has not been read: everything from the first line that changed.
    pub(super) fn unread(&self) -> String {
        let lines = self.primary_lines();
        let pairs = lines.iter().zip(&self.lines.read);
        let unchanged = pairs.take_while(|(line, read)| line.trim_end() == read.trim_end()).count();

        let mut text = String::from_iter(lines[unchanged..].iter().flat_map(|line| [line, "\n"]));
        text.extend(self.full_screen().filter(|now| Some(now) != self.read_full_screen.as_ref()));
        self.secrets.mask(&mut text);
        text
    }

    /// Notes what is shown, as a line of input is about to be typed.
    pub(super) fn mark_input(&mut self) {
        let (lines, full_screen) = (self.primary_lines(), self.full_screen());
        self.lines.input_mark = Some(InputMark { lines, full_screen, scrolled_off: String::new() });
    }

    /// The text that has appeared since [`Self::mark_input`], unless there is too much of it.
    pub(super) fn text_since_input(&self) -> Option<String> {
        let mark = self.lines.input_mark.as_ref()?;
        let on_screen = self.primary_lines();
        let mut lines = mark.scrolled_off.lines().chain(on_screen.iter().map(String::as_str));

        let mut text = String::new();
        for (old, line) in mark.lines.iter().zip(&mut lines) {
            if line.trim_end() != old.trim_end() {
                // A line that has only grown starts with the old prompt.
                text.extend([line.strip_prefix(old.trim_end()).unwrap_or(line), "\n"]);
                break;
            }
        }
        text.extend(lines.flat_map(|line| [line, "\n"]));
        text.extend(self.full_screen().filter(|now| Some(now) != mark.full_screen.as_ref()));
        self.secrets.mask(&mut text);
        Some(text)
    }

    /// Moves the unread text to the capture.
    pub(super) fn pass_on_unread(&mut self) {
        let text = std::mem::take(&mut self.lines.scrolled_off) + &self.unread();
        self.lines.read = self.primary_lines().into();
        self.read_full_screen = self.full_screen();
        self.push(text);
    }

    fn push(&self, mut text: String) {
        if !text.is_empty() {
            self.secrets.mask(&mut text);
            self.capture.push(text.as_bytes());
        }
    }

    fn primary_lines(&self) -> Vec<String> {
        let cursor = Some(self.emulator.cursor()).filter(|_| !self.is_full_screen());
        join_rows(self.emulator.primary_screen(), self.lines.top_line_start.clone(), cursor)
    }

    fn full_screen(&self) -> Option<String> {
        self.is_full_screen().then(|| {
            let lines = join_rows(self.emulator.screen(), String::new(), None).join("\n");
            let (row, column) = self.cursor_position();
            format!("{lines}\n[full screen; cursor at row {row}, column {column}]\n")
        })
    }
}

fn is_blank(row: &Row) -> bool {
    row.chars().all(|character| character == ' ')
}

/// The lines of `screen`, with wrapped rows joined, and the first continuing `line`. Blanks at the
/// end are dropped, except those that a prompt has put before the `cursor`.
fn join_rows(
    screen: avt::Screen<'_>,
    mut line: String,
    cursor: Option<avt::Cursor>,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, row) in screen.visible_rows().enumerate() {
        line.extend(row.chars());
        if row.wraps_to_next() {
            continue;
        }
        let mut length = line.trim_end().len();
        if let Some(cursor) = cursor.filter(|cursor| cursor.row == index) {
            let cells_after_cursor = usize::from(COLUMNS).saturating_sub(cursor.col);
            length = length.max(line.len().saturating_sub(cells_after_cursor));
        }
        lines.push(line[..line.floor_char_boundary(length)].to_owned());
        line.clear();
    }
    lines.push(line);

    while lines.pop_if(|last| last.trim().is_empty()).is_some() {}
    lines
}

/// The length of `bytes` without a character or a query that has only begun at their end.
fn complete_length(bytes: &[u8]) -> usize {
    let is_incomplete = |end: &[u8]| {
        let mut queries = FIXED_REPLIES.iter().map(|(query, _)| *query).chain([CURSOR_QUERY]);
        let begins_character = str::from_utf8(end)
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none());
        begins_character
            || queries.any(|query| query.len() > end.len() && query.as_bytes().starts_with(end))
    };
    let mut starts = bytes.len().saturating_sub(3)..bytes.len();
    starts.find(|&start| is_incomplete(&bytes[start..])).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_secrets_and_queries_survive_any_split_of_the_output() {
        let long = "é界".repeat(100);
        let output = format!("{long}\r\n10%\r99%\r\nkey sk-0123456789abc\r\n> \x1b[6n");
        for size in 1..20 {
            let folder = tempfile::tempdir().unwrap();
            let capture = OutputCapture::new(10_000, folder.path().join("log"));
            let mut screen = Screen::new(capture, Secrets::new(["sk-0123456789abc"]));

            let replies =
                String::from_iter(output.as_bytes().chunks(size).map(|chunk| screen.feed(chunk)));

            assert_eq!(replies, "\x1b[6;3R");
            assert_eq!(screen.unread(), format!("{long}\n99%\nkey [key]\n> \n"));
        }
    }
}
