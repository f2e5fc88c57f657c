//! Reduces redrawn lines, such as progress bars and spinners, to their last frame.
//!
//! This is no terminal emulator, which would wrap lines and lose their exact bytes. Text that
//! redraws nothing passes through unchanged, with its line endings. Only its colours are dropped.

use std::collections::{HashSet, VecDeque};

use bstr::ByteSlice;

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// How far up the cursor can move.
const MAX_ROWS: usize = 200;
/// A longer line is no progress bar, and is passed on.
const MAX_ROW_BYTES: usize = 16 * 1024;
const MAX_SEQUENCE_BYTES: usize = 32;
/// How many different warnings are saved from being drawn over.
const MAX_SAVED_WARNINGS: usize = 100;

/// Whether `bytes` has anything that could move the cursor back.
pub(super) fn may_redraw(bytes: &[u8]) -> bool {
    memchr::memchr3(b'\r', ESCAPE, BACKSPACE, bytes).is_some()
}

/// Filters a stream, and holds back the last rows, which may still be redrawn.
#[derive(Default)]
pub(super) struct RedrawFilter {
    /// The text that can no longer change.
    settled: Vec<u8>,
    above: VecDeque<Row>,
    /// The cursor's row.
    row: Row,
    /// The rows below the cursor, the nearest last.
    below: Vec<Row>,
    /// Moving left erases nothing until more text is written, so these moves wait.
    pending: PendingMoves,
    /// The escape sequence that has begun, if any has.
    sequence: Vec<u8>,
    /// The letters of each warning that has been saved.
    saved_warnings: HashSet<Vec<u8>>,
}

#[derive(Default)]
struct PendingMoves {
    is_at_line_start: bool,
    carriage_returns: usize,
    backspaces: usize,
}

#[derive(Default)]
struct Row {
    /// The lines of the warnings that were drawn over here. They go just above the row.
    warnings: Vec<u8>,
    text: Vec<u8>,
    /// Where the latest frame starts. Earlier text was ended by a carriage return, and kept.
    frame_start: usize,
    /// Where the frame before that starts, if it was kept.
    previous_start: usize,
    /// The letters of the frame before the latest.
    previous_letters: Option<Vec<u8>>,
    /// Whether the program has shown that it redraws this row.
    is_redrawn: bool,
    /// Whether this stands for a row that has been passed on already.
    is_placeholder: bool,
}

impl RedrawFilter {
    /// Adds `bytes`, which may end anywhere, and returns the text that can no longer change.
    pub(super) fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        while let Some(&first) = bytes.first() {
            if !self.sequence.is_empty() {
                bytes = &bytes[usize::from(self.continue_sequence(first))..];
                continue;
            }

            let length = memchr::memchr3(b'\r', ESCAPE, BACKSPACE, bytes).unwrap_or(bytes.len());
            match first {
                b'\r' => {
                    self.pending.is_at_line_start = true;
                    self.pending.carriage_returns += 1;
                }
                BACKSPACE => self.pending.backspaces += 1,
                ESCAPE => self.sequence.push(ESCAPE),
                _ => self.write_lines(&bytes[..length]),
            }
            bytes = &bytes[length.max(1)..];
        }
        std::mem::take(&mut self.settled)
    }

    /// The rows that are held back, as they stand.
    pub(super) fn held_text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        self.above.iter().for_each(|row| row.append_line_to(&mut text));
        if self.below.is_empty() {
            text.extend(&self.row.warnings);
            text.extend(&self.row.text);
            return text;
        }

        let mut rows = Vec::from_iter([&self.row].into_iter().chain(self.below.iter().rev()));
        while rows.pop_if(|row| row.text.is_empty() && row.warnings.is_empty()).is_some() {}
        rows.iter().for_each(|row| row.append_line_to(&mut text));
        text
    }

    /// Gives up the rows that are held back. The stream may go on afterwards.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        self.keep_carriage_returns();
        self.settle_all();
        std::mem::take(&mut self.settled)
    }

    fn settle_all(&mut self) {
        let held = self.held_text();
        self.settled.extend(held);
        self.above.clear();
        self.row = Row::default();
        self.below.clear();
    }

    fn write_lines(&mut self, mut text: &[u8]) {
        while let Some(end) = text.find_byte(b'\n') {
            self.write(&text[..end]);
            self.start_next_line();
            text = &text[end + 1..];

            // A flood of plain lines is passed on in one piece, since the cursor cannot reach them.
            if self.below.is_empty()
                && text.len() > MAX_ROW_BYTES
                && let Some(end) = memchr::memrchr_iter(b'\n', text).nth(MAX_ROWS)
            {
                self.settle_all();
                self.settled.extend_from_slice(&text[..=end]);
                text = &text[end + 1..];
            }
        }
        self.write(text);
    }

    /// Writes `text`, which has no newline, at the cursor.
    fn write(&mut self, text: &[u8]) {
        if !text.is_empty() {
            self.apply_pending_moves();
            self.append(text);
        }
    }

    fn append(&mut self, text: &[u8]) {
        self.row.text.extend_from_slice(text);
        if self.row.text.len() > MAX_ROW_BYTES {
            self.settle_all();
        }
    }

    fn apply_pending_moves(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        if pending.is_at_line_start {
            self.save_warning();
            self.row.start_frame();
        } else {
            self.row.remove_last_characters(pending.backspaces);
        }
    }

    /// A warning that lands among the rows of a display is drawn over, and must not be lost.
    fn save_warning(&mut self) {
        let frame = &self.row.text[self.row.frame_start..];
        if !self.row.is_progress() || self.saved_warnings.len() >= MAX_SAVED_WARNINGS {
            return;
        }
        let lowercase = frame.to_ascii_lowercase();
        let is_warning = lowercase.contains_str("warn") || lowercase.contains_str("error:");
        if is_warning && self.saved_warnings.insert(letters(frame)) {
            self.row.warnings.extend_from_slice(frame);
            self.row.warnings.push(b'\n');
        }
    }

    /// Carriage returns that nothing is written after are part of a line's ending.
    fn keep_carriage_returns(&mut self) {
        let count = std::mem::take(&mut self.pending).carriage_returns;
        if !self.row.is_redrawn {
            self.row.text.extend(std::iter::repeat_n(b'\r', count.min(MAX_ROW_BYTES)));
        }
    }

    fn start_next_line(&mut self) {
        self.keep_carriage_returns();
        let next = self.below.pop();
        self.pending.is_at_line_start = next.is_some();
        self.above.push_back(std::mem::replace(&mut self.row, next.unwrap_or_default()));
        while self.above.len() > MAX_ROWS
            && let Some(oldest) = self.above.pop_front()
        {
            oldest.append_line_to(&mut self.settled);
        }
    }

    fn move_up(&mut self, rows: usize) {
        for _ in 0..rows.min(MAX_ROWS.saturating_sub(self.below.len())) {
            let placeholder = || Row { is_placeholder: true, ..Row::default() };
            let upper = self.above.pop_back().unwrap_or_else(placeholder);
            self.row.is_redrawn = true;
            self.below.push(std::mem::replace(&mut self.row, upper));
        }
        self.move_to_line_start();
    }

    fn move_down(&mut self, rows: usize) {
        for _ in 0..rows.min(self.below.len()) {
            self.start_next_line();
        }
    }

    fn move_to_line_start(&mut self) {
        self.row.is_redrawn = true;
        self.pending.is_at_line_start = true;
    }

    fn erase_to_line_end(&mut self) {
        self.row.is_redrawn |= self.pending.is_at_line_start;
        self.apply_pending_moves();
    }

    /// Returns whether `byte` belongs to the escape sequence.
    fn continue_sequence(&mut self, byte: u8) -> bool {
        let belongs = match self.sequence.len() {
            1 => byte == b'[',
            length => length < MAX_SEQUENCE_BYTES && (b' '..=b'~').contains(&byte),
        };
        if !belongs {
            let text = std::mem::take(&mut self.sequence);
            self.write(&text);
            return false;
        }

        self.sequence.push(byte);
        if self.sequence.len() > 2 && byte >= b'@' {
            let sequence = std::mem::take(&mut self.sequence);
            self.apply_sequence(&sequence, byte);
        }
        true
    }

    /// Applies a control sequence of ECMA-48, which ends in `command`.
    fn apply_sequence(&mut self, sequence: &[u8], command: u8) {
        let parameter = &sequence[2..sequence.len() - 1];
        let number = parameter.to_str().ok().and_then(|digits| digits.parse().ok()).unwrap_or(0);
        match (command, number) {
            (b'A' | b'F', rows) => self.move_up(rows.max(1)),
            (b'B' | b'E', rows) => self.move_down(rows.max(1)),
            (b'D', columns) => self.pending.backspaces += columns.clamp(1, MAX_ROW_BYTES),
            (b'G', 0 | 1) => self.move_to_line_start(),
            (b'K', 0) => self.erase_to_line_end(),
            (b'K', _) => {
                self.move_to_line_start();
                self.erase_to_line_end();
            }
            (b'J', 0) => {
                self.erase_to_line_end();
                self.erase_below();
            }
            // These hide the cursor, or hold the screen still, during a redraw.
            (b'h' | b'l', _) if parameter == b"?25" || parameter == b"?2026" => {}
            // Colours mean little to a model, and can be most of a test run's output.
            (b'm', _) => {}
            // Any other sequence draws over nothing.
            _ if self.pending.is_at_line_start || self.pending.backspaces > 0 => {}
            _ => self.append(sequence),
        }
    }

    fn erase_below(&mut self) {
        while let Some(lower) = self.below.pop() {
            let cursor_row = std::mem::replace(&mut self.row, lower);
            self.save_warning();
            let erased = std::mem::replace(&mut self.row, cursor_row);
            self.row.warnings.extend(erased.warnings);
        }
    }
}

impl Row {
    fn append_line_to(&self, text: &mut Vec<u8>) {
        text.extend_from_slice(&self.warnings);
        if !self.is_placeholder || !self.text.is_empty() {
            text.extend_from_slice(&self.text);
            text.push(b'\n');
        }
    }

    /// Whether the latest frame is meant to be drawn over. A carriage return alone does not show
    /// that, since it also ends the lines of some files.
    fn is_progress(&self) -> bool {
        let frame = &self.text[self.frame_start..];
        let is_fraction = |bytes: &[u8]| {
            bytes[0].is_ascii_digit() && bytes[1] == b'/' && bytes[2].is_ascii_digit()
        };
        self.is_redrawn
            || frame.contains(&b'%')
            || frame.ends_with(b" ")
            || frame.windows(3).any(is_fraction)
            || self.resembles_previous_frame()
    }

    /// Frames of one display differ only in numbers and symbols, or start with the same word.
    fn resembles_previous_frame(&self) -> bool {
        const WORD_LETTERS: usize = 6;
        let latest = letters(&self.text[self.frame_start..]);
        self.previous_letters.as_ref().is_some_and(|previous| {
            previous.iter().take(WORD_LETTERS).eq(latest.iter().take(WORD_LETTERS))
        })
    }

    /// Makes room for text that is written from the start of the row.
    fn start_frame(&mut self) {
        self.is_redrawn |= self.text.is_empty() && self.previous_letters.is_none();
        if self.is_redrawn {
            self.text.truncate(self.frame_start);
            return;
        }

        let latest_letters = letters(&self.text[self.frame_start..]);
        if self.resembles_previous_frame() {
            self.text.truncate(self.previous_start);
        } else if self.is_progress() {
            self.text.truncate(self.frame_start);
            self.previous_start = self.frame_start;
        } else {
            self.text.push(b'\r');
            self.previous_start = self.frame_start;
        }
        self.frame_start = self.text.len();
        self.previous_letters = Some(latest_letters);
    }

    fn remove_last_characters(&mut self, count: usize) {
        let frame = &self.text[self.frame_start..];
        if let Some((start, ..)) = frame.char_indices().rev().take(count).last() {
            self.text.truncate(self.frame_start + start);
        }
    }
}

fn letters(text: &[u8]) -> Vec<u8> {
    let letters = text.chars().filter(|character| character.is_alphabetic());
    String::from_iter(letters).into_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn filtered(text: &str, piece: usize) -> String {
        let mut filter = RedrawFilter::default();
        let mut shown = Vec::new();
        text.as_bytes().chunks(piece).for_each(|bytes| shown.extend(filter.push(bytes)));
        shown.extend(filter.finish());
        String::from_utf8(shown).unwrap()
    }

    #[track_caller]
    fn check(text: &str, expected: &str) {
        for piece in [1, 3, usize::MAX] {
            assert_eq!(filtered(text, piece), expected);
        }
    }

    #[test]
    fn a_line_keeps_its_last_frame() {
        check("a\n\r 1%|█  |\r50%|██ |\r100%\nb\n", "a\n100%\nb\n");
        check("got 1\rgot 2\rgot 3\rdone\n", "done\n");
        check("Fetching a\rFetching b\rFetching c\n", "Fetching c\n");
        check("Building [=> ] a\r\x1b[KCompiling b\n", "Compiling b\n");
        check("\x1b[?25l⠙\x1b[1G\x1b[0K⠹\x1b[1G\x1b[0Kadded 3\n\x1b[?25h", "added 3\n");
        check("\r\x1b[2K1 MB\r\x1b[2K2 MB\r\x1b[0m\n", "2 MB\n");
        check("wait -\x08 \x08\\\x08 \x08done\n", "wait done\n");
        check("at ⠙ 9\x08\x08\x08⠹ 10\x1b[1000Dend", "end");
    }

    #[test]
    fn several_bars_keep_their_last_frames() {
        check(
            "top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2A\x1b[Ja 3\nb 3\nend\n",
            "top\na 3\nb 3\nend\n",
        );
        check("\router 0\n\rinner 0\x1b[A\n\rinner 9\x1b[A\router 1", "outer 1\ninner 9\n");
        check("a 1\nb 1\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gok\n", "ok\n");
        check("new\n\x1b[3Aa 2\n", "a 2\nnew\n");
    }

    #[test]
    fn a_warning_that_is_drawn_over_is_kept_once() {
        check("\r1%\rwarning: slow\r2%\rwarning: slow\r3%\n", "warning: slow\n3%\n");
        check("a 1\nWARN disk\nb 1\n\x1b[2Aa 2\nb 2\n", "a 1\nWARN disk\na 2\nb 2\n");
        check("a 1\nb 1\nWARN disk\n\x1b[3A\x1b[Ja 2\nb 2\n", "WARN disk\na 2\nb 2\n");
    }

    #[test]
    fn a_warning_stays_below_all_that_was_finished_before_it() {
        check(
            "\rone 1%\rone 2% FIRST warning\n\rone 100%\n\rtwo 1% SECOND warning\rtwo 100%\n",
            "one 2% FIRST warning\none 100%\ntwo 1% SECOND warning\ntwo 100%\n",
        );
        check(
            "a 1\nb 1\n\x1b[2Aa 2\nb 2\nc 1\nd 1 warning\n\x1b[2Ac 2\nd 2\n",
            "a 2\nb 2\nc 2\nd 1 warning\nd 2\n",
        );
    }

    #[test]
    fn the_bars_of_pip_npm_and_cargo_leave_their_messages_in_order() {
        check(
            "Downloading a\r\n\x1b[?25l \x1b[90m━━\x1b[0m 0.0/1.3 MB\r\x1b[2K \x1b[91m━╸\x1b[0m \
             0.4/1.3 MB\r\x1b[2K \x1b[90m━━\x1b[0m 1.3/1.3 MB\r\n\x1b[?25hSaved a\r\n",
            "Downloading a\r\n ━━ 1.3/1.3 MB\nSaved a\r\n",
        );
        check(
            "\\\x1b[1G\x1b[0K|\x1b[1G\x1b[0K\r\nadded 12\r\n\\\x1b[1G\x1b[0K2 need funding\r\n\
             \\\x1b[1G\x1b[0K\x1b[1mnpm\x1b[22m notice\r\n\\\x1b[1G\x1b[0K",
            "\nadded 12\r\n2 need funding\nnpm notice\n",
        );
        check(
            "Compiling a\n Building [  ] 0/3: a(build…\r Building [> ] 1/3: a(build)\r \
             Building [=>] 2/3: a(bin)  \rwarning: unused\n --> main.rs\nFinished\n",
            "Compiling a\nwarning: unused\n --> main.rs\nFinished\n",
        );
    }

    #[test]
    fn text_that_redraws_nothing_is_unchanged() {
        let flood = "line\n".repeat(9000) + &"long".repeat(9000);
        for text in ["a 5%\r\nb\r\r\n\r\n", "name\rann\rbob\r", "title \x1b]0;x\n", &flood] {
            check(text, text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn the_result_does_not_depend_on_how_the_stream_is_split(
            text in "(a|語|1|%|warn|\r|\n|\x08|\x1b|\x1b\\[[0-3]?[ABDGJKm]){0,30}", piece in 1..9usize,
        ) {
            prop_assert_eq!(filtered(&text, piece), filtered(&text, usize::MAX));
        }
    }
}
