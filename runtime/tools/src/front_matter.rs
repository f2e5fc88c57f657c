//! The head of a Markdown file: flat keys between two `---` lines.
//!
//! People write it as YAML but not to YAML's rules, most often with a bare colon in a description. So
//! a value is the rest of its line, with any indented lines that follow.

/// A key, its value, and its line.
pub(crate) struct Field {
    pub(crate) line: usize,
    pub(crate) key: String,
    /// The lines of the value, with their numbers.
    parts: Vec<(usize, String)>,
}

impl Field {
    /// The value as one line of text.
    pub(crate) fn text(&self) -> String {
        let is_marker =
            |part: &&str| part.is_empty() || ["|", ">", "|-", ">-", "|+", ">+"].contains(part);
        let parts = self.parts.iter().map(|(_, part)| part.as_str()).skip_while(is_marker);
        unquoted(&Vec::from_iter(parts).join(" ")).into()
    }

    /// The line on which `key` is given inside the value, if it is.
    pub(crate) fn line_of_nested(&self, key: &str) -> Option<usize> {
        let is_key = |part: &str| part.split_once(':').is_some_and(|(it, _)| it == key);
        self.parts.iter().skip(1).find(|(_, part)| is_key(part)).map(|(line, _)| *line)
    }

    /// The value as a list whose items may hold commas and spaces in quotes, braces or parentheses.
    pub(crate) fn items(&self) -> Vec<String> {
        let mut items = Vec::new();
        let is_bracketed = self.text().starts_with('[');
        for (_, part) in &self.parts {
            let part = part.split(" #").next().unwrap_or_default().trim_end();
            let part = match part.strip_prefix("- ") {
                Some(item) => item,
                None if is_bracketed => {
                    let part = part.strip_prefix('[').unwrap_or(part);
                    part.strip_suffix(']').unwrap_or(part)
                }
                None => part,
            };
            let pieces = split_outside_brackets(part, |character| character == ',');
            items.extend(pieces.map(|item| item.trim().trim_matches(['"', '\'']).to_owned()));
        }
        items.retain(|item| !item.is_empty() && !item.starts_with('#'));
        items
    }

    /// The value as words, whether they are in brackets, behind dashes or between commas.
    pub(crate) fn words(&self) -> Vec<&str> {
        let parts = self.parts.iter().filter_map(|(_, part)| part.split('#').next());
        let words = parts.flat_map(|part| part.split([',', '[', ']', '"', '\'', ' ', '\t']));
        words.filter(|word| !matches!(*word, "" | "-")).collect()
    }
}

/// The fields and the body, or else a line and what is wrong with it.
pub(crate) fn split(source: &str) -> Result<(Vec<Field>, String), (usize, String)> {
    let mut lines = (1..).zip(source.lines()).skip_while(|(_, line)| line.trim().is_empty());
    let first = lines.next().unwrap_or((1, ""));
    if first.1.trim() != "---" {
        return Err((
            first.0,
            "it must begin with front matter, between two lines of `---`".into(),
        ));
    }
    let mut fields = Vec::<Field>::new();
    while let Some((number, line)) = lines.next() {
        match (line.trim(), line.split_once(':'), fields.last_mut()) {
            _ if line.trim_end() == "---" => {
                let body = Vec::from_iter(lines.map(|(_, line)| line)).join("\n");
                return Ok((fields, body.trim().into()));
            }
            (text, ..) if text.is_empty() || text.starts_with('#') => {}
            (text, _, Some(field)) if line.starts_with([' ', '\t', '-']) => {
                field.parts.push((number, text.into()))
            }
            (_, Some((key, value)), _) => {
                let key = unquoted(key.trim()).to_lowercase();
                if fields.iter().any(|field| field.key == key) {
                    return Err((number, format!("`{key}` is given twice")));
                }
                fields.push(Field {
                    line: number,
                    key,
                    parts: vec![(number, value.trim().into())],
                });
            }
            _ => return Err((number, "expected `key: value`, or the closing `---`".into())),
        }
    }
    Err((first.0, "the front matter has no closing `---`".into()))
}

/// The same for a file that needs no front matter. If that cannot be read, all of it is the body.
pub(crate) fn split_optional(source: &str) -> (Vec<Field>, String) {
    split(source).unwrap_or_else(|_| (Vec::new(), source.trim().replace("\r\n", "\n")))
}

/// Splits `text` at the separators that are not in braces or parentheses.
pub(crate) fn split_outside_brackets(
    text: &str,
    is_separator: impl Fn(char) -> bool,
) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |character| {
        depth += i32::from("{(".contains(character)) - i32::from("})".contains(character));
        depth <= 0 && is_separator(character)
    })
}

fn unquoted(text: &str) -> &str {
    let inside =
        |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}
