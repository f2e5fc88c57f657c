//! Helpers that decode, shorten, measure and compare text.

use std::borrow::Cow;
use std::collections::VecDeque;

/// Decodes a file or a pipe as UTF-8, or as its byte order mark says. Bad bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Decodes like [`decode`], but fails with the line number of the first bad byte.
pub fn decode_strict(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if !has_errors {
        return Ok(text);
    }
    let before_error = text.split('\u{fffd}').next().unwrap_or_default();
    Err(1 + before_error.matches('\n').count())
}

/// Returns the first `chars` characters.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// Returns the last `chars` characters.
pub fn tail(text: &str, chars: usize) -> &str {
    let start = text.char_indices().rev().take(chars).last();
    &text[start.map_or(text.len(), |(start, _)| start)..]
}

/// Returns the first line that is not blank, with an ellipsis if it is longer than `chars`.
pub fn first_line(text: &str, chars: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    let kept = head(line, chars);
    if kept.len() < line.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// Keeps at most `chars` characters from the two ends of `text`, and says what was cut.
pub fn clip(text: &str, chars: usize) -> String {
    let mut clip = ClipBuffer::new(chars);
    clip.push(text.as_bytes());
    clip.take("")
}

/// A cautious guess at how many bytes of text make a token.
pub const BYTES_PER_TOKEN: f64 = 3.5;

/// Estimates how many tokens `text` takes.
pub fn estimate_tokens(text: &str) -> u64 {
    (text.len() as f64 / BYTES_PER_TOKEN).ceil() as u64
}

/// Overestimates the tokens of `text`, for budget reservations. The result is over twice the count
/// of English prose, since it must also cover other languages, random letters, numbers and encoded
/// data. The weights of lower-case letters and spaces come from running the tokenizers of GPT-2 and
/// SmolLM2 on random words.
pub fn overestimate_tokens(text: &str) -> u64 {
    let weight = |byte: u8| match byte {
        b'a'..=b'z' => 0.6,
        b' ' => 0.4,
        _ if byte.is_ascii() => 1.0,
        _ => 0.5,
    };
    text.bytes().map(weight).sum::<f64>().ceil() as u64
}

/// Returns a lower bound on the tokens of `text`. No tokenizer puts two words in one token.
pub fn min_tokens(text: &str) -> u64 {
    const MAX_BYTES_PER_TOKEN: usize = 16;
    let words = text.split(|character: char| !character.is_alphanumeric());
    words.map(|word| word.len().div_ceil(MAX_BYTES_PER_TOKEN) as u64).sum()
}

/// Formats a number with its noun, as in "1 file" and "2 files".
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// Joins the first `most` names with commas, and says how many more there are.
pub fn list(names: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(most).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Returns the candidate that is most similar to `word`, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = head(word, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity > 0.7)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, candidate)| candidate)
}

/// Puts one of serde's messages in plain words, with "did you mean" for an unknown name.
pub fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown ")
        && let Some(unknown) = quoted.next()
        && let Some(meant) = nearest(unknown, quoted)
    {
        return format!("`{unknown}` is not known; did you mean `{meant}`?");
    }

    match message.rsplit_once(", expected ") {
        Some((found, rust_type)) => format!("{found}, expected {}", in_plain_words(rust_type)),
        None => message.to_owned(),
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u32" | "u64" | "usize" => "a whole number",
        "f64" => "a number",
        "a duration" => "a duration such as \"90s\"",
        _ if expected.starts_with("a nonzero ") => "a whole number above 0",
        _ if expected.starts_with("struct ") => "named fields",
        _ => expected,
    }
}

/// A buffer that keeps the head and the tail of a stream of bytes, in bounded memory.
#[derive(Debug)]
pub struct ClipBuffer {
    chars: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl ClipBuffer {
    /// Creates a buffer that keeps at most `chars` characters of the stream.
    pub fn new(chars: usize) -> Self {
        Self { chars, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    /// Adds to the stream. `bytes` may end inside a character.
    pub fn push(&mut self, bytes: &[u8]) {
        // Each end holds enough bytes for half the characters, and for one more that is split.
        let room = self.chars.saturating_mul(2).saturating_add(8);
        let (first, rest) = bytes.split_at(bytes.len().min(room - self.head.len()));
        self.head.extend_from_slice(first);
        let kept = &rest[rest.len().saturating_sub(room)..];
        let excess = (self.tail.len() + kept.len()).saturating_sub(room);
        self.tail.drain(..excess);
        self.tail.extend(kept);
        self.dropped += (excess + rest.len() - kept.len()) as u64;
    }

    /// Returns the head of the stream. This is the whole stream as long as the stream has no more
    /// bytes than the limit has characters.
    pub fn head_bytes(&self) -> &[u8] {
        &self.head
    }

    /// Returns the last `chars` characters of the stream so far, or as many as are kept.
    pub fn last_chars(&self, chars: usize) -> String {
        let head = if self.dropped == 0 { self.head.as_slice() } else { &[] };
        let mut bytes =
            Vec::from_iter(head.iter().chain(&self.tail).rev().take(4 * chars).copied());
        bytes.reverse();
        tail(&String::from_utf8_lossy(&bytes), chars).to_owned()
    }

    /// Returns the stream so far as text, and empties the buffer. If the middle was cut, `hint` is
    /// added to the marker, to say where the rest is.
    pub fn take(&mut self, hint: &str) -> String {
        self.take_with(|_, _| hint.into())
    }

    /// Like [`Self::take`], with a hint that is made from the text before and after the cut.
    pub fn take_with(&mut self, hint: impl FnOnce(&str, &str) -> String) -> String {
        let Self { chars, head: mut first, tail: last, dropped } =
            std::mem::replace(self, Self::new(self.chars));
        first.extend(last);
        // A character broken by the gap lies in the middle, which is cut anyway.
        let text = String::from_utf8_lossy(&first);
        if dropped == 0 && head(&text, chars).len() == text.len() {
            return text.into_owned();
        }
        let start = head(&text, chars / 2);
        let end = tail(&text, chars - chars / 2);
        let cut = dropped + first.len().saturating_sub(start.len() + end.len()) as u64;
        format!("{start}\n[… {cut} bytes cut{} …]\n{end}", hint(start, end))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_clip_keeps_whole_characters_however_the_stream_is_split(
            text in "[aé語🦀]{0,120}", chars in 0..40usize, piece in 1..50usize,
        ) {
            let mut clip = ClipBuffer::new(chars);
            text.as_bytes().chunks(piece).for_each(|bytes| clip.push(bytes));
            let all: Vec<char> = text.chars().collect();
            let expected = if all.len() <= chars {
                text.clone()
            } else {
                let start = String::from_iter(&all[..chars / 2]);
                let end = String::from_iter(&all[all.len() - chars.div_ceil(2)..]);
                format!("{start}\n[… {} bytes cut …]\n{end}", text.len() - start.len() - end.len())
            };
            prop_assert_eq!(clip.take(""), expected);
        }
    }

    #[test]
    fn a_suggestion_is_made_only_for_a_near_miss() {
        let near = "unknown field `retrys`, expected one of `sleep`, `retries`";
        assert_eq!(with_suggestion(near), "`retrys` is not known; did you mean `retries`?");
        let far = "unknown field `zzz`, expected one of `sleep`, `retries`";
        assert_eq!(with_suggestion(far), far);
    }
}
