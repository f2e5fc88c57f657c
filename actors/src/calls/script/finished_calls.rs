//! The results that a failed Script shows, so that the model need not make their calls again.

use std::cmp::Reverse;

use troupe_core::{Output, text};

use super::readable_value::ReadableValue;

/// The room that whole results may take. The others get one line each.
const MAX_CHARS: usize = 6000;
const MAX_RESULT_CHARS: usize = 2000;
const MAX_CALLS: usize = 30;
/// A long result counts as printed if this much of each of its ends was.
const END_CHARS: usize = 200;
const PRINTED_MARK: &str = "[printed above]";

#[derive(Default)]
pub(super) struct FinishedCalls {
    /// The calls that matter most, in that order.
    calls: Vec<FinishedCall>,
    left_out: usize,
}

pub(super) struct FinishedCall {
    number: u32,
    label: String,
    /// The result, if it is short.
    short_result: Option<String>,
    /// The text by which to tell that the Script printed the result.
    samples: Vec<String>,
    /// The result's first line in the log, unless the log could not take it.
    log_line: Option<usize>,
    line_count: usize,
    /// A plain read is cheap and safe to make again, so it matters least.
    is_plain_read: bool,
}

impl FinishedCall {
    pub(super) fn new(
        number: u32,
        label: &str,
        value: ReadableValue,
        log_line: Option<usize>,
        output: &Output,
    ) -> Self {
        let is_short = text::head(&value.text, MAX_RESULT_CHARS).len() == value.text.len();
        let mut samples = Vec::new();
        for piece in value.pieces.iter().map(|piece| piece.trim()) {
            if is_short {
                samples.push(piece.into());
            } else {
                samples.push(text::head(piece, END_CHARS).into());
                samples.push(text::tail(piece, END_CHARS).into());
            }
        }
        Self {
            number,
            label: label.into(),
            line_count: value.text.lines().count(),
            short_result: is_short.then_some(value.text),
            samples,
            log_line,
            is_plain_read: !output.changed && !output.is_error && !label.starts_with("Execute"),
        }
    }

    fn is_in(&self, shown: &str) -> bool {
        let mut samples = self.samples.iter().filter(|sample| !sample.is_empty()).peekable();
        samples.peek().is_some() && samples.all(|sample| self.has_sample_in(shown, sample))
    }

    /// The sample may have been printed as it is, or inside JSON.
    fn has_sample_in(&self, shown: &str, sample: &str) -> bool {
        let json = serde_json::Value::from(sample).to_string();
        [sample, &json[1..json.len() - 1]].into_iter().any(|form| match self.short_result {
            Some(_) => contains_whole_words(shown, form),
            None => shown.contains(form),
        })
    }

    /// The result if it is short, without any part that was printed, such as one of two streams.
    fn unprinted_result(&self, shown: &str) -> Option<String> {
        let mut result = self.short_result.clone()?;
        for sample in &self.samples {
            if sample.len() > PRINTED_MARK.len() && self.has_sample_in(shown, sample) {
                result = result.replacen(sample, PRINTED_MARK, 1);
            }
        }
        Some(result)
    }

    /// The call with its result if that fits in `room`, and otherwise with its place in the log.
    fn describe(&self, shown: &str, room: &mut usize) -> String {
        let Self { number, label, line_count, .. } = self;
        match (self.unprinted_result(shown), self.log_line) {
            (Some(result), _) if result.chars().count() <= *room => {
                *room -= result.chars().count();
                format!("=== call {number}: {label}\n{result}")
            }
            (_, Some(line)) => format!(
                "=== call {number}: {label} (Read the log with offset {line}, limit {line_count})\n"
            ),
            (_, None) => {
                format!("=== call {number}: {label} (the log could not take its result)\n")
            }
        }
    }
}

impl FinishedCalls {
    pub(super) fn add(&mut self, call: FinishedCall) {
        self.calls.push(call);
        // The last calls are the nearest to the failure.
        self.calls.sort_by_key(|call| (call.is_plain_read, Reverse(call.number)));
        if self.calls.len() > MAX_CALLS {
            self.calls.pop();
            self.left_out += 1;
        }
    }

    /// The results that are not part of `shown` already.
    pub(super) fn to_text(&self, shown: &str) -> String {
        let mut room = MAX_CHARS;
        let unseen = self.calls.iter().filter(|call| !call.is_in(shown));
        let mut entries =
            Vec::from_iter(unseen.map(|call| (call.number, call.describe(shown, &mut room))));
        if entries.is_empty() {
            return String::new();
        }
        entries.sort_unstable();

        let mut lines = String::from("Results that were not printed:\n");
        lines.extend(entries.into_iter().map(|(_, entry)| entry));
        if self.left_out > 0 {
            let more = text::count(self.left_out, "more result");
            lines += &format!("=== The log has {more}; Grep it for ^=== call\n");
        }
        lines
    }
}

/// A result such as `1` has not been printed just because `100` has.
fn contains_whole_words(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + words.len()..].starts_with(char::is_alphanumeric)
    })
}
