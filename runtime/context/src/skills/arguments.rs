//! Substitutes what the user typed after `/name` into the text of a command or a skill.

/// The placeholders that a text has, besides `$ARGUMENTS` and `$ARGUMENTS[N]`.
pub(crate) struct Placeholders {
    /// Whether `$1` is a placeholder. In a skill, `$1` is more often part of a shell script.
    pub(crate) has_numbered: bool,
    /// The names of the arguments, in order.
    pub(crate) names: Vec<String>,
}

impl Placeholders {
    /// Fills in the placeholders in one pass, so a `$` in `arguments` is never expanded.
    pub(crate) fn fill(&self, body: &str, arguments: &str) -> String {
        let words = split_words(arguments);
        let word_at = |index: usize| words.get(index).map(String::as_str);
        // Older Claude Code files count from `$1`, and newer files from `$0`.
        let counts_from_zero = body.contains("$0") || body.contains("$ARGUMENTS[");
        let first_number = if counts_from_zero { 0 } else { 1 };

        let mut pieces = body.split('$');
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let length =
                piece.find(|character: char| !character.is_alphanumeric() && character != '_');
            let (name, mut rest) = piece.split_at(length.unwrap_or(piece.len()));
            let value = if name == "ARGUMENTS" {
                match split_index(rest) {
                    Some((index, after_index)) => {
                        rest = after_index;
                        word_at(index)
                    }
                    None => Some(arguments),
                }
            } else if self.has_numbered
                && let Ok(number) = name.parse::<usize>()
            {
                number.checked_sub(first_number).and_then(word_at)
            } else {
                let index = self.names.iter().position(|known| known == name);
                index.map(|index| word_at(index).unwrap_or_default())
            };

            match value {
                Some(value) => filled.extend([value, rest]),
                None => filled.extend(["$", piece]),
            }
        }
        filled
    }
}

/// Splits a leading `[N]` off `text`.
fn split_index(text: &str) -> Option<(usize, &str)> {
    let (number, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((number.parse().ok()?, rest))
}

/// Splits `arguments` as a shell would, except that `#12` is not a comment. If a quote is left
/// open, as by an apostrophe, splits at whitespace.
fn split_words(arguments: &str) -> Vec<String> {
    let words = shlex::split(&arguments.replace('#', "\0"))
        .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    words.iter().map(|word| word.replace('\0', "#")).collect()
}
