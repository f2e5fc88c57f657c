//! Tool names that every provider accepts. Each depends only on the original name, so rules and
//! journals that use one stay valid when other tools come and go.

use troupe_core::{Digest, text};

const MAX_TOOL_NAME_LENGTH: usize = 64;
/// Leaves room for a few letters of a tool's name and a hash.
const MAX_SERVER_NAME_LENGTH: usize = 40;
const HASH_CHARS: usize = 8;

/// The server's part of its tools' names, from its `name` in the config.
pub fn server_prefix(name: &str) -> String {
    let words = name
        .split(|character| character == '_' || !is_legal(character))
        .filter(|word| !word.is_empty());
    match Vec::from_iter(words).join("_") {
        sanitized if (1..=MAX_SERVER_NAME_LENGTH).contains(&sanitized.len()) => sanitized,
        sanitized => with_hash_suffix(&sanitized, name, MAX_SERVER_NAME_LENGTH),
    }
}

/// The full name of a server's tool: `mcp__SERVER__TOOL`.
pub(crate) fn full_tool_name(server: &str, name: &str) -> String {
    let prefix = format!("mcp__{server}__");
    let sanitized = name.replace(|character| !is_legal(character), "_");
    match MAX_TOOL_NAME_LENGTH - prefix.len() {
        max_length if sanitized == name && name.len() <= max_length => prefix + name,
        max_length => prefix + &with_hash_suffix(&sanitized, name, max_length),
    }
}

fn is_legal(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Shortens `sanitized` and appends a hash of `original`, so that distinct names stay distinct.
fn with_hash_suffix(sanitized: &str, original: &str, max_length: usize) -> String {
    let start = text::head(sanitized, max_length - HASH_CHARS - 1).trim_matches('_');
    let start = if start.is_empty() { "x" } else { start };
    format!("{start}_{}", text::head(&Digest::of(original).to_string(), HASH_CHARS))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_legal_name_is_kept() {
        assert_eq!(
            full_tool_name(&server_prefix("my-db"), "run-query_2"),
            "mcp__my-db__run-query_2"
        );
        assert_eq!(server_prefix("Brave Search"), "Brave_Search");
        assert_eq!(server_prefix("_a__b_"), "a_b");
    }

    #[test]
    fn illegal_names_become_legal_and_stay_distinct() {
        let long = "x".repeat(90);
        let illegal = ["a.b", "a_b", "a/b", "a b", "語", "言", &long, &format!("{long}y")];
        for server in ["s", "語", &long, &"a_".repeat(45)].map(server_prefix) {
            assert!(!server.is_empty() && !server.contains("__"), "{server}");
            let names = HashSet::from(illegal.map(|name| full_tool_name(&server, name)));
            assert_eq!(names.len(), illegal.len());
            assert!(
                names.iter().all(|name| name.len() <= 64 && name.chars().all(is_legal)),
                "{names:?}"
            );
        }
    }
}
