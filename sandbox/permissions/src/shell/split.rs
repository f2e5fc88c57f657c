//! Splits a compound command into the commands that it runs one after another.

use std::ops::Range;

use tree_sitter::{Parser, Tree};

use super::outline::Outline;

/// Splits `source` at the newlines, `;`, `&`, `&&` and `||` of its top level. A pipeline or a loop is
/// one part. A command that cannot be split safely has no parts.
///
/// The parts serve to explain a refusal. No permission is ever granted by them.
pub fn split_command(source: &str) -> Vec<&str> {
    // This also shows that parsing the text does not take too long.
    if super::parse(source, &|_| None).is_err() {
        return Vec::new();
    }
    let outline = Outline::from_source(source);
    let mut parser = Parser::new();
    let has_language = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    let Some(tree) = has_language.then(|| parser.parse(&outline.text, None)).flatten() else {
        return Vec::new();
    };

    let separators = find_separators(&tree);
    let splits_document = outline.documents.iter().any(|document| {
        let extent = document.operator..document.body.end;
        separators.iter().any(|separator| extent.contains(&separator.start))
    });
    if splits_document {
        return Vec::new();
    }

    let starts = [0].into_iter().chain(separators.iter().map(|separator| separator.end));
    let ends = separators.iter().map(|separator| separator.start).chain([source.len()]);
    let parts = starts.zip(ends).filter_map(|(start, end)| source.get(start..end));
    parts
        .map(|part| part.trim_start().trim_start_matches("\\\n"))
        .map(|part| part.trim_end_matches([' ', '\t']).trim_end_matches("\\\n").trim())
        .filter(|part| !part.is_empty() && !part.starts_with('#'))
        .collect()
}

/// The operators between commands, and an empty range where each statement starts, in order.
fn find_separators(tree: &Tree) -> Vec<Range<usize>> {
    let mut separators = Vec::new();
    let mut unvisited = vec![tree.root_node()];
    while let Some(node) = unvisited.pop() {
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                ";" | "&" | "&&" | "||" => separators.push(child.byte_range()),
                // The grammar gives the redirect in `a && b > file` to the whole list.
                "list" | "redirected_statement" => unvisited.push(child),
                _ => {}
            }
            if child.is_named() && (node.kind() == "program" || child.kind() == "comment") {
                separators.push(child.start_byte()..child.start_byte());
            }
        }
    }
    separators.sort_by_key(|separator| (separator.start, separator.end));
    separators
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_only_at_its_top_level() {
        assert_eq!(
            split_command("a 'x;y' && b | c || d > f; e &"),
            ["a 'x;y'", "b | c", "d > f", "e"]
        );
        assert_eq!(split_command("a # why\n(b; c) && \\\n  d"), ["a", "(b; c)", "d"]);
        assert_eq!(split_command("cat <<E\nx; y\nE\nb"), ["cat <<E\nx; y\nE", "b"]);
        assert!(split_command("cat <<E && b\nx\nE").is_empty());
    }
}
