//! Names that every provider takes. Each depends on nothing but the name that it stands for, so a
//! rule or a journal that has one stays right when other tools come and go.

use troupe_core::{Digest, text};

const LONGEST: usize = 64;
/// It leaves a tool room for a few letters and a hash.
const LONGEST_SERVER: usize = 40;
const HASH_CHARS: usize = 8;

/// What the server that is `name` in config is called in its tools' names.
pub fn server(name: &str) -> String {
    let words = name.split(|it| it == '_' || !is_legal(it)).filter(|it| !it.is_empty());
    match Vec::from_iter(words).join("_") {
        plain if (1..=LONGEST_SERVER).contains(&plain.len()) => plain,
        plain => hashed(&plain, name, LONGEST_SERVER),
    }
}

/// `mcp__SERVER__TOOL`.
pub(crate) fn tool(server: &str, name: &str) -> String {
    let prefix = format!("mcp__{server}__");
    let plain = name.replace(|it| !is_legal(it), "_");
    match LONGEST - prefix.len() {
        room if plain == name && name.len() <= room => prefix + name,
        room => prefix + &hashed(&plain, name, room),
    }
}

fn is_legal(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn hashed(plain: &str, original: &str, room: usize) -> String {
    let start = text::head(plain, room - HASH_CHARS - 1).trim_matches('_');
    let start = if start.is_empty() { "x" } else { start };
    format!("{start}_{}", text::head(&Digest::of(original).to_string(), HASH_CHARS))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_legal_name_is_kept() {
        assert_eq!(tool(&server("my-db"), "run-query_2"), "mcp__my-db__run-query_2");
        assert_eq!(server("Brave Search"), "Brave_Search");
        assert_eq!(server("_a__b_"), "a_b");
    }

    #[test]
    fn any_other_becomes_legal_and_stays_apart() {
        let long = "x".repeat(90);
        let odd = ["a.b", "a_b", "a/b", "a b", "語", "言", &long, &format!("{long}y")];
        for server in ["s", "語", &long, &"a_".repeat(45)].map(server) {
            assert!(!server.is_empty() && !server.contains("__"), "{server}");
            let names = HashSet::from(odd.map(|name| tool(&server, name)));
            assert_eq!(names.len(), odd.len());
            assert!(names.iter().all(|it| it.len() <= 64 && it.chars().all(is_legal)), "{names:?}");
        }
    }
}
