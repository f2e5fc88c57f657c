//! Words, and the commands that substitutions hide in them.

use std::ops::Range;

use tree_sitter::Node;

use super::{ARITHMETIC, Walk, Walked, named};
use crate::shell::syntax::{UNUSUAL, children, require};
use crate::shell::{Kind, Unreadable, Word, parse};

const MOST_CLOSERS: usize = 16;

impl<'a> Walk<'a> {
    pub(super) fn word(&mut self, node: Node<'_>) -> Result<Word, Unreadable> {
        let mut word = Word { source: self.text(node).into(), ..Word::default() };
        let pieces = if node.kind() == "concatenation" { children(node) } else { vec![node] };
        // All from here to the next piece that is quoted or expanded is bare text.
        let mut start = node.start_byte();
        for piece in pieces {
            if piece.child_count() == 0
                && ["word", "number", "variable_name", "$"].contains(&piece.kind())
            {
                continue;
            }
            word.push_bare(
                self.slice(start..node.end_byte())?,
                piece.start_byte() - start,
                self.known,
            )?;
            let text = self.text(piece);
            match piece.kind() {
                "raw_string" => word.push(text.get(1..text.len() - 1).ok_or(UNUSUAL)?),
                "ansi_c_string" if text.contains("\\'") => return Err(UNUSUAL),
                "ansi_c_string" if !text.contains('\\') => word.push(&text[2..text.len() - 1]),
                "ansi_c_string" | "brace_expression" => word.weaken(Kind::Unknown),
                "string" => self.string(piece, &mut word)?,
                "process_substitution" => {
                    self.embedded(piece)?;
                    word.push("/dev/fd/63");
                }
                _ => self.expansion(piece, &mut word, Kind::Split)?,
            }
            start = piece.end_byte();
        }
        word.push_bare(self.slice(start..node.end_byte())?, node.end_byte() - start, self.known)?;
        Ok(word)
    }

    fn slice(&self, range: Range<usize>) -> Result<&'a str, Unreadable> {
        self.source.get(range).ok_or(UNUSUAL)
    }

    fn string(&mut self, node: Node<'_>, word: &mut Word) -> Walked {
        require(node.byte_range().len() >= 2 && self.text(node).starts_with('"'))?;
        let mut start = node.start_byte() + 1;
        for child in named(node).into_iter().filter(|it| it.kind() != "string_content") {
            // The grammar counts the blanks before an expansion as part of it.
            let text = self.text(child);
            let begins = child.start_byte() + text.len() - text.trim_start().len();
            word.push_quoted(self.slice(start..begins)?, self.known)?;
            self.expansion(
                child,
                word,
                if text.contains('@') { Kind::Split } else { Kind::Unknown },
            )?;
            start = child.end_byte();
        }
        word.push_quoted(self.slice(start..node.end_byte() - 1)?, self.known)
    }

    fn expansion(&mut self, node: Node<'_>, word: &mut Word, kind: Kind) -> Walked {
        require(
            ["expansion", "command_substitution", "arithmetic_expansion"].contains(&node.kind()),
        )?;
        let name =
            self.text(node).trim_start().strip_prefix("${").and_then(|it| it.strip_suffix('}'));
        word.push_value(name.and_then(self.known), kind);
        self.embedded(node)
    }

    /// Goes through the substitutions in text that is otherwise not run, and makes sure that the
    /// grammar has found them all.
    pub(super) fn embedded(&mut self, node: Node<'_>) -> Walked {
        let (mut start, mut pending) = (node.start_byte(), vec![node]);
        while let Some(next) = pending.pop() {
            let text = self.text(next);
            if !["command_substitution", "process_substitution"].contains(&next.kind()) {
                // Bash ends `${` at the first brace, where the grammar pairs them.
                require(
                    next.kind() != "expansion"
                        || text.matches('}').count() <= text.matches("${").count(),
                )?;
                self.parts.extend(evaluates(next, text).then_some(ARITHMETIC));
                pending.extend(children(next).into_iter().rev());
                continue;
            }
            require(is_inert(self.slice(start..next.start_byte())?))?;
            // Inside backquotes, escapes are undone before the text is parsed.
            let text = text.trim_start();
            require(!text.starts_with("$`") && !text.starts_with("$(("))?;
            require(
                !text.starts_with('`')
                    || !text.contains('\\')
                        && !text.contains("<<")
                        && text.matches('`').count() == 2,
            )?;
            self.apart(|this| this.statements(next))?;
            start = next.end_byte();
        }
        require(is_inert(self.slice(start..node.end_byte())?))
    }

    /// Each substitution in it ends at the first closer with which it parses.
    pub(super) fn here_document(&mut self, body: &str) -> Walked {
        require(!body.contains("$\\\n"))?;
        let mut rest = body;
        while let Some(index) = rest.find(['\\', '`', '$']) {
            rest = &rest[index..];
            let closer = match rest.as_bytes() {
                [b'`', ..] => '`',
                [b'$', b'(', ..] => ')',
                [b'$', b'{', ..] => '}',
                [b'$', b'[', ..] => ']',
                [b'\\', b'\\' | b'`' | b'$', ..] | [b'$', b'$', ..] => {
                    rest = &rest[2..];
                    continue;
                }
                _ => {
                    rest = &rest[1..];
                    continue;
                }
            };
            let ends =
                rest.match_indices(closer).map(|(index, _)| index + 1).filter(|&end| end > 1);
            // One document inside another would have this recurse without end.
            let pieces =
                ends.take(MOST_CLOSERS).map(|end| &rest[..end]).take_while(|it| !it.contains("<<"));
            let mut parsed =
                pieces.filter_map(|it| Some((it, parse(&format!(": \"{it}\""), self.known).ok()?)));
            let (piece, parts) = parsed.next().ok_or(UNUSUAL)?;
            self.parts.extend(parts);
            rest = &rest[piece.len()..];
        }
        Ok(())
    }
}

/// Whether `text` begins no substitution.
fn is_inert(text: &str) -> bool {
    let bare =
        text.replace("\\\\", "_").replace("\\\n", "").replace("\\`", "_").replace("\\$", "_");
    // Inside `${`, bash may drop a quote and then look again.
    let bare = bare.replace(['"', '\''], "").replace("$((", "_");
    !["`", "$(", "<(", ">(", "${ ", "${|", "${\n", "${\t"]
        .iter()
        .any(|opener| bare.contains(opener))
}

/// Whether `node` may treat a variable's value as an expression, whose subscripts can run commands.
fn evaluates(node: Node<'_>, text: &str) -> bool {
    let is_number =
        |text: &str| !text.contains(|it: char| it.is_alphabetic() || "_$`".contains(it));
    match node.kind() {
        "arithmetic_expansion" => !is_number(text.trim_start().trim_start_matches('$')),
        "subscript" => !text.split_once('[').is_some_and(|(_, index)| is_number(index)),
        "expansion" => {
            let slices = children(node).into_iter().find(|it| it.kind() == ":");
            let bounds = slices.map(|it| &text[it.end_byte() - node.start_byte()..]);
            text.contains("${!") || text.contains("@P") || !bounds.is_none_or(is_number)
        }
        _ => {
            node.child_count() == 0
                && (text.contains("$((") && text != "$((" || text.contains("$[") && text != "$[")
        }
    }
}
