//! Imports: `@path` in an instruction file includes the file at that path.

use std::ops::Range;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

/// Finds the text after each `@` that starts a word, outside code and HTML comments.
pub(super) fn mentions(source: &str) -> Vec<String> {
    if !source.contains('@') {
        return Vec::new();
    }

    let literal = literal_ranges(source);
    let mut mentions = Vec::new();
    for (at, _) in source.match_indices('@') {
        let before = source[..at].chars().next_back();
        let begins_word = before.is_none_or(|last| last.is_whitespace() || "([*>\"".contains(last));
        if !begins_word || literal.iter().any(|range| range.contains(&at)) {
            continue;
        }

        let mut mention = String::new();
        for character in source[at + 1..].chars() {
            if character == ' ' && mention.ends_with('\\') {
                mention.pop();
            } else if character.is_whitespace() {
                break;
            }
            mention.push(character);
        }
        mentions.push(mention);
    }
    mentions
}

/// The real path of the file that `mention` names, in the first of `folders` that has the file.
pub(super) fn resolve(mention: &str, folders: &[&Path], home: Option<&Path>) -> Option<PathBuf> {
    // The path may be followed by the name of a section, or by the sentence's punctuation.
    let bare = mention.split(['#', ']', '<']).next().unwrap_or_default();
    let bare = bare.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*', '"', '\'']);
    for spelling in [mention, bare] {
        for folder in folders {
            let path = match spelling.strip_prefix("~/") {
                Some(rest) => home?.join(rest),
                None => folder.join(spelling),
            };
            if path.is_file() {
                return path.canonicalize().ok();
            }
        }
    }
    None
}

/// The byte ranges of code and HTML comments, in which `@` imports nothing.
fn literal_ranges(source: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (event, range) in Parser::new(source).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => ranges.push(range),
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => {
                let html = &source[range.clone()];
                for (start, _) in html.match_indices("<!--") {
                    let length = html[start..].find("-->").unwrap_or(html.len() - start);
                    ranges.push(range.start + start..range.start + start + length);
                }
            }
            _ => {}
        }
    }
    ranges
}
