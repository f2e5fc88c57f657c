//! Putting what the user typed after `/name` into the text of a command or a skill.

/// Which placeholders a text has, beside `$ARGUMENTS` and `$ARGUMENTS[N]`.
pub(crate) struct Placeholders {
    /// Whether `$1` is one. In a skill it is more often part of a shell script.
    pub(crate) has_numbered: bool,
    /// The names of the arguments, in order.
    pub(crate) names: Vec<String>,
}

impl Placeholders {
    /// Fills them in once, so a `$` in `arguments` stays as it is.
    pub(crate) fn fill(&self, body: &str, arguments: &str) -> String {
        // An apostrophe is no quote, and `#12` is no comment.
        let words = shlex::split(&arguments.replace('#', "\0"))
            .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
        let words = Vec::from_iter(words.iter().map(|word| word.replace('\0', "#")));
        // Claude Code first counted from `$1` and now counts from `$0`, and files of both kinds exist.
        let first_number = usize::from(!body.contains("$0") && !body.contains("$ARGUMENTS["));
        let mut pieces = body.split('$');
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let length =
                piece.find(|character: char| !character.is_alphanumeric() && character != '_');
            let (name, rest) = piece.split_at(length.unwrap_or(piece.len()));
            let word_at = |index: usize| words.get(index).map(String::as_str);
            let replacement = match (name, indexed(rest), name.parse::<usize>()) {
                ("ARGUMENTS", Some((index, rest)), _) => word_at(index).map(|word| (word, rest)),
                ("ARGUMENTS", None, _) => Some((arguments, rest)),
                (_, _, Ok(number)) if self.has_numbered => {
                    number.checked_sub(first_number).and_then(word_at).map(|word| (word, rest))
                }
                _ => (self.names.iter().position(|known| known == name))
                    .map(|index| (word_at(index).unwrap_or_default(), rest)),
            };
            let (start, rest) = replacement.unwrap_or(("$", piece));
            filled.extend([start, rest]);
        }
        filled
    }
}

/// The number in the brackets that `text` begins with, and what follows them.
fn indexed(text: &str) -> Option<(usize, &str)> {
    let (number, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((number.parse().ok()?, rest))
}
