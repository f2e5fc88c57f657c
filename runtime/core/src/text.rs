//! The one place where text is decoded, shortened and compared for likeness.

use std::borrow::Cow;
use std::collections::VecDeque;

/// Decodes a file or a pipe as UTF-8, or as its byte order mark says. Bad bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The same, but bad bytes are an error, which gives their line.
pub fn decode_exactly(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => Err(1 + text
            .chars()
            .take_while(|&it| it != '\u{fffd}')
            .filter(|&it| it == '\n')
            .count()),
    }
}

/// The first `chars` characters.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// The last `chars` characters.
pub fn tail(text: &str, chars: usize) -> &str {
    let start = text.char_indices().rev().take(chars).last();
    &text[start.map_or(text.len(), |(start, _)| start)..]
}

/// The first line that is not blank, with an ellipsis if it is longer than `chars`.
pub fn first_line(text: &str, chars: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    let kept = head(line, chars);
    if kept.len() < line.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// Keeps at most `chars` characters from the two ends of `text`, and says what was cut.
pub fn clip(text: &str, chars: usize) -> String {
    let mut clip = Clip::new(chars);
    clip.push(text.as_bytes());
    clip.take("")
}

/// A cautious guess at how many bytes of text make a token.
pub const BYTES_PER_TOKEN: f64 = 3.5;

/// About how many tokens `text` takes.
pub fn tokens(text: &str) -> u64 {
    (text.len() as f64 / BYTES_PER_TOKEN).ceil() as u64
}

/// An estimate for a budget to reserve by. It is over twice the count of English prose, since it must
/// also cover other languages, sequences of letters, numbers and encoded data. Lower-case letters
/// and spaces weigh what the tokenizers of GPT-2 and SmolLM2 make of random words.
pub fn cautious_tokens(text: &str) -> u64 {
    let weight = |byte: u8| match byte {
        b'a'..=b'z' => 0.6,
        b' ' => 0.4,
        _ if byte.is_ascii() => 1.0,
        _ => 0.5,
    };
    text.bytes().map(weight).sum::<f64>().ceil() as u64
}

/// Fewer tokens than any tokenizer makes of `text`. None puts two words in one token.
pub fn least_tokens(text: &str) -> u64 {
    const MOST_BYTES_PER_TOKEN: usize = 16;
    let words = text.split(|character: char| !character.is_alphanumeric());
    words.map(|word| word.len().div_ceil(MOST_BYTES_PER_TOKEN) as u64).sum()
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// The first `most` of `names` with commas between them, and how many more there are.
pub fn list(names: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(most).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The candidate that `word` was most likely meant to be, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = head(word, 100).to_lowercase();
    let scored = candidates.into_iter().map(|it| (strsim::jaro(&word, &it.to_lowercase()), it));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

/// Puts one of serde's messages in plain words, with "did you mean" for an unknown name.
pub fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| message.starts_with("unknown "));
    match unknown.zip(unknown.and_then(|word| nearest(word, quoted))) {
        Some((word, meant)) => format!("`{word}` is not known; did you mean `{meant}`?"),
        None => match message.rsplit_once(", expected ") {
            Some((found, rust)) => format!("{found}, expected {}", in_plain_words(rust)),
            None => message.to_owned(),
        },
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

/// The head and tail of a stream of bytes, in bounded memory.
#[derive(Debug)]
pub struct Clip {
    chars: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Clip {
    /// A clip that will give at most `chars` characters of the stream.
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

    /// What is held: all of the stream, as long as that has no more bytes than the clip has
    /// characters.
    pub fn held(&self) -> &[u8] {
        &self.head
    }

    /// The last `chars` characters of the stream so far, or as many as are held.
    pub fn peek(&self, chars: usize) -> String {
        let head = if self.dropped == 0 { self.head.as_slice() } else { &[] };
        let mut bytes =
            Vec::from_iter(head.iter().chain(&self.tail).rev().take(4 * chars).copied());
        bytes.reverse();
        tail(&String::from_utf8_lossy(&bytes), chars).to_owned()
    }

    /// Gives the stream so far as text, and starts afresh. `hint` follows the note of a cut, to
    /// say where the rest is.
    pub fn take(&mut self, hint: &str) -> String {
        let Self { chars, head: mut first, tail: last, dropped } =
            std::mem::replace(self, Self::new(self.chars));
        first.extend(last);
        // A character broken by the gap lies in the middle, which is cut anyway.
        let text = String::from_utf8_lossy(&first);
        if dropped == 0 && head(&text, chars).len() == text.len() {
            return text.into_owned();
        }
        let (start, end) = (head(&text, chars / 2), tail(&text, chars - chars / 2));
        let cut = dropped + first.len().saturating_sub(start.len() + end.len()) as u64;
        format!("{start}\n[… {cut} bytes cut{hint} …]\n{end}")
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
            let mut clip = Clip::new(chars);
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
