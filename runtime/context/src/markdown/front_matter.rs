//! Front matter: the flat keys between two `---` lines at the top of a Markdown file.
//!
//! People write front matter as YAML but break YAML's rules, most often with a bare colon in a
//! description. So a value is simply the rest of its line, plus any indented lines that follow.

/// A problem at one line of a file.
pub(crate) struct LineError {
    pub(crate) line: usize,
    pub(crate) problem: String,
}

impl LineError {
    pub(crate) fn new(line: usize, problem: impl ToString) -> Self {
        Self { line, problem: problem.to_string() }
    }
}

/// One key of the front matter, with its value.
pub(crate) struct Field {
    pub(crate) line: usize,
    pub(crate) key: String,
    /// The lines of the value, each with its line number.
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

    /// The line on which `key` appears indented inside this field's value, if there is one.
    pub(crate) fn line_of_nested(&self, key: &str) -> Option<usize> {
        for (line, part) in self.parts.iter().skip(1) {
            if part.split_once(':').is_some_and(|(name, _)| name == key) {
                return Some(*line);
            }
        }
        None
    }

    /// The value as a list. Commas inside braces or parentheses do not separate items.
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

    /// The value as words, whether written in brackets, after dashes or between commas.
    pub(crate) fn words(&self) -> Vec<&str> {
        let parts = self.parts.iter().filter_map(|(_, part)| part.split('#').next());
        let words = parts.flat_map(|part| part.split([',', '[', ']', '"', '\'', ' ', '\t']));
        words.filter(|word| !matches!(*word, "" | "-")).collect()
    }
}

/// Splits `source` into its front matter and its body.
pub(crate) fn split(source: &str) -> Result<(Vec<Field>, String), LineError> {
    let mut lines = (1..).zip(source.lines()).skip_while(|(_, line)| line.trim().is_empty());
    let (first_number, first_line) = lines.next().unwrap_or((1, ""));
    if first_line.trim() != "---" {
        let problem = "it must begin with front matter, between two lines of `---`";
        return Err(LineError::new(first_number, problem));
    }

    let mut fields = Vec::<Field>::new();
    while let Some((number, line)) = lines.next() {
        if line.trim_end() == "---" {
            let body = Vec::from_iter(lines.map(|(_, line)| line)).join("\n");
            return Ok((fields, body.trim().into()));
        }

        let text = line.trim();
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        if line.starts_with([' ', '\t', '-'])
            && let Some(field) = fields.last_mut()
        {
            field.parts.push((number, text.into()));
            continue;
        }

        let Some((key, value)) = line.split_once(':') else {
            return Err(LineError::new(number, "expected `key: value`, or the closing `---`"));
        };
        let key = unquoted(key.trim()).to_lowercase();
        if fields.iter().any(|field| field.key == key) {
            return Err(LineError::new(number, format!("`{key}` is given twice")));
        }
        fields.push(Field { line: number, key, parts: vec![(number, value.trim().into())] });
    }
    Err(LineError::new(first_number, "the front matter has no closing `---`"))
}

/// Like [`split`], but a file with missing or invalid front matter is all body.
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
    for quote in ['"', '\''] {
        let inside = text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        if let Some(inside) = inside
            && !inside.contains(quote)
        {
            return inside;
        }
    }
    text
}
