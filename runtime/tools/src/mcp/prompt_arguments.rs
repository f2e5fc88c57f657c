//! Reads the arguments that the user types after a prompt's command. They are mostly free text, so
//! quotes count only around a whole value, and a backslash escapes nothing but such a quote.

use std::ops::Range;

use serde_json::{Map, Value};

/// Gives values to the arguments `unset`. A word `NAME=VALUE` sets that argument, and other words
/// fill the others in order. The last to be filled takes the rest of the line.
pub(super) fn parse(typed: &str, mut unset: Vec<&str>) -> Map<String, Value> {
    let mut given = Map::new();
    let mut words = split_words(typed, &unset);
    // Named words at the end of the line are no part of the text before them.
    while unset.len() > 1
        && let Some(word) = words.last()
        && let Some((name, value)) = split_name(&typed[word.clone()], &unset)
    {
        given.insert(name.into(), unquote(value).into());
        unset.retain(|known| *known != name);
        words.pop();
    }

    let end = words.last().map_or(0, |word| word.end);
    let mut unnamed = Vec::new();
    for word in words {
        let is_last = unnamed.len() + 1 >= unset.len();
        let text = &typed[word.start..if is_last { end } else { word.end }];
        match split_name(text, &unset) {
            Some((name, value)) => {
                given.insert(name.into(), unquote(value).into());
                unset.retain(|known| *known != name);
            }
            None => unnamed.push(unquote(text)),
        }
        if is_last {
            break;
        }
    }
    given.extend(unset.into_iter().zip(unnamed).map(|(name, value)| (name.into(), value.into())));
    given
}

/// The place of each word. A quoted value, with any name before it, is one word.
fn split_words(typed: &str, names: &[&str]) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut rest = typed.trim_start();
    while !rest.is_empty() {
        let value = split_name(rest, names).map_or(rest, |(_, value)| value);
        let length = quoted_length(value).or_else(|| value.find(char::is_whitespace));
        let after = &value[length.unwrap_or(value.len())..];
        words.push(typed.len() - rest.len()..typed.len() - after.len());
        rest = after.trim_start();
    }
    words
}

fn split_name<'a>(text: &'a str, names: &[&str]) -> Option<(&'a str, &'a str)> {
    names.iter().find_map(|name| {
        let value = text.strip_prefix(name)?.strip_prefix('=')?;
        Some((&text[..name.len()], value))
    })
}

/// The length of the quotation that `text` starts with, if a word ends where it does.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let mut ends = text.match_indices(quote).skip(1).map(|(index, _)| index + 1);
    // A backslash before the very last quote ends a path, and escapes nothing.
    let end = ends.find(|&end| end == text.len() || !text[..end - 1].ends_with('\\'))?;
    text[end..].chars().next().is_none_or(char::is_whitespace).then_some(end)
}

/// `text` as it is, unless it is quoted whole.
fn unquote(text: &str) -> String {
    if quoted_length(text) != Some(text.len()) {
        return text.into();
    }
    let quote = &text[..1];
    text[1..text.len() - 1].replace(&format!("\\{quote}"), quote)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_argument_is_the_rest_as_typed_unless_it_is_quoted_whole() {
        for (rest, note) in [
            ("it's broken, don't know why", "it's broken, don't know why"),
            (r"C:\dir\new.txt", r"C:\dir\new.txt"),
            ("two  spaces\n\tand a line", "two  spaces\n\tand a line"),
            (r#""a" is not "b""#, r#""a" is not "b""#),
            ("why is id=2 gone?", "why is id=2 gone?"),
            ("note=it's all text", "it's all text"),
            ("note='né où'", "né où"),
            (r#""say \"hi\" to C:\dir\""#, r#"say "hi" to C:\dir\"#),
            ("'", "'"),
        ] {
            let given = parse(&format!("1 {rest}"), vec!["id", "note"]);
            assert_eq!(Value::from(given), json!({"id": "1", "note": note}));
        }
    }

    #[test]
    fn named_arguments_may_stand_before_or_after_the_text() {
        for typed in [r"a\b level='very high' it's bad", r"a\b it's bad level='very high'"] {
            let given = parse(typed, vec!["path", "level", "note"]);
            let expected = json!({"path": r"a\b", "level": "very high", "note": "it's bad"});
            assert_eq!(Value::from(given), expected);
        }
    }
}
