//! A lenient parser for `.env` files.
//!
//! Programs that read these files differ on escapes and comments, and a strict parser stops at a
//! line that others accept. So values are returned as written, and invalid lines are skipped.

use std::path::Path;

/// A file with one of these words in its name is a template, and holds no real values.
pub(super) const TEMPLATE_WORDS: [&str; 6] =
    ["defaults", "dist", "example", "sample", "schema", "template"];

/// One variable in a `.env` file.
#[derive(Debug, PartialEq)]
pub(super) struct Assignment<'a> {
    pub(super) name: &'a str,
    /// The value without its quotes. Escapes are left as written.
    pub(super) value: &'a str,
    /// The text from the start of the name to the start of the value.
    pub(super) prefix: &'a str,
}

/// Whether `path` is named like a `.env` file with real values, rather than a template.
pub(crate) fn is_dotenv_file(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let has_form = [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || name.ends_with(".env")
        || name == ".envrc";
    has_form && !name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word))
}

/// Parses the variables in `source`, including commented-out ones, which are often still valid.
pub(super) fn parse(source: &str) -> Vec<Assignment<'_>> {
    let mut assignments = Vec::new();
    let mut rest = source;
    while !rest.is_empty() {
        if let Some((assignment, after)) = parse_assignment(rest) {
            assignments.push(assignment);
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, next_lines)| next_lines);
    }
    assignments
}

/// Parses the variable at the start of `source`, and returns the text after its value too.
fn parse_assignment(source: &str) -> Option<(Assignment<'_>, &str)> {
    const BLANKS: [char; 2] = [' ', '\t'];
    let start = source.trim_start_matches([' ', '\t', '#']);
    let exported = start.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS));
    let start = exported.unwrap_or(start).trim_start_matches(BLANKS);

    let name_length =
        start.find(|character: char| !character.is_alphanumeric() && !"_.-".contains(character))?;
    let (name, rest) = start.split_at(name_length);
    let rest = rest.trim_start_matches(BLANKS);

    let is_comment = source.trim_start_matches(BLANKS).starts_with('#');
    let rest =
        rest.strip_prefix('=').or_else(|| rest.strip_prefix(": ").filter(|_| !is_comment))?;
    let rest = rest.trim_start_matches(BLANKS);

    let (from_value, length) = match quoted_length(rest) {
        Some(length) => (&rest[1..], length),
        None => {
            let unquoted = rest.trim_start_matches(['"', '\'']);
            let line = unquoted.lines().next().unwrap_or_default();
            let comment = line.find(" #").into_iter().chain(line.find("\t#")).min();
            (unquoted, line[..comment.unwrap_or(line.len())].trim_end().len())
        }
    };

    let prefix = &start[..start.len() - from_value.len()];
    let (value, after) = from_value.split_at(length);
    Some((Assignment { name, value, prefix }, after))
}

/// The length of the quoted text at the start of `text`, if the quote is closed.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inside = &text[1..];
    let mut ends = inside.match_indices(quote).map(|(at, _)| at);
    let end = ends.find(|&at| !inside[..at].ends_with('\\') || inside[..at].ends_with("\\\\"))?;

    // A quote that was left open must not swallow the variables up to the next one.
    let rest_of_line = inside[end + 1..].lines().next().unwrap_or_default().trim();
    let is_one_line = !inside[..end].contains('\n');
    let ends_line = rest_of_line.is_empty() || rest_of_line.starts_with('#');
    (is_one_line || ends_line).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let source = "# Note: this\r\nA=1\r\n export\tB = \"x \\\" y\" # why\nC='a\nb'\nD=a#b # c\nwords\n#E=old\nF: 2\nG=\"open\nH=\"h\"\nI=";
        let found = Vec::from_iter(parse(source).iter().map(|found| (found.name, found.value)));
        let expected = [
            ("A", "1"),
            ("B", "x \\\" y"),
            ("C", "a\nb"),
            ("D", "a#b"),
            ("E", "old"),
            ("F", "2"),
            ("G", "open"),
            ("H", "h"),
            ("I", ""),
        ];
        assert_eq!(found, expected);
    }
}
