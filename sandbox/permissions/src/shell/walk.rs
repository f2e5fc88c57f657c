//! Walks a syntax tree and lists what the command does, including the commands that substitutions
//! hide inside words.

use std::ops::Range;

use tree_sitter::Node;

use super::outline::HereDocument;
use super::syntax::{UNSUPPORTED_SYNTAX, children, require};
use super::{KnownVariables, ShellAction, Unparsable, Word, WordKind, parse};

const ARITHMETIC: ShellAction = ShellAction::Evaluate("arithmetic can run what a variable holds");
/// If one of these words is parsed as a program's name, the grammar disagrees with bash.
const KEYWORDS: &str =
    "if then else elif fi case esac for select while until do done function coproc { } [[ ]] !";
/// How many closing characters are tried as the end of a substitution in a here-document.
const MAX_CLOSERS: usize = 16;

type WalkResult = Result<(), Unparsable>;

pub(super) fn parts(
    root: Node<'_>,
    source: &str,
    documents: &[HereDocument],
    known: KnownVariables<'_>,
) -> Result<Vec<ShellAction>, Unparsable> {
    let mut walk = Walker { source, documents, known, parts: Vec::new() };
    walk.statement(root)?;
    Ok(walk.parts)
}

struct Walker<'a> {
    source: &'a str,
    documents: &'a [HereDocument],
    known: KnownVariables<'a>,
    parts: Vec<ShellAction>,
}

impl<'a> Walker<'a> {
    /// The source text of `node`. A node that ends inside a character gives a backquote, which
    /// every caller rejects.
    fn text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or("`")
    }

    fn statement(&mut self, node: Node<'_>) -> WalkResult {
        match node.kind() {
            "comment" => Ok(()),
            "command" | "redirected_statement" => self.command(node, Vec::new()),
            "subshell" => self.in_subshell(|walker| walker.statements(node)),
            "pipeline" => named_children(node)
                .into_iter()
                .try_for_each(|member| self.in_subshell(|walker| walker.statement(member))),
            "compound_statement" if self.text(node).starts_with("((") => {
                self.parts.push(ARITHMETIC);
                self.substitutions(node)
            }
            "program"
            | "list"
            | "compound_statement"
            | "do_group"
            | "negated_command"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "while_statement"
            | "variable_assignments" => self.statements(node),
            "for_statement"
            | "c_style_for_statement"
            | "case_statement"
            | "case_item"
            | "function_definition" => self.compound_command(node),
            "variable_assignment" => self.assignment(node, false),
            "declaration_command" | "unset_command" => self.declaration(node),
            "test_command" => self.test(node),
            "file_redirect" => self.redirect(node).and_then(|words| require(words.is_empty())),
            _ => Err(UNSUPPORTED_SYNTAX),
        }
    }

    fn statements(&mut self, node: Node<'_>) -> WalkResult {
        named_children(node).into_iter().try_for_each(|child| self.statement(child))
    }

    fn in_subshell(&mut self, walk: impl FnOnce(&mut Self) -> WalkResult) -> WalkResult {
        self.parts.push(ShellAction::EnterSubshell);
        walk(self)?;
        self.parts.push(ShellAction::ExitSubshell);
        Ok(())
    }

    /// Walks a loop, a `case` or a function, which has both words and statements.
    fn compound_command(&mut self, node: Node<'_>) -> WalkResult {
        match node.kind() {
            "function_definition" => {
                self.parts.push(ShellAction::Evaluate("it defines a function"))
            }
            "c_style_for_statement" => self.parts.push(ARITHMETIC),
            _ => {}
        }
        for (index, child) in (0..).zip(children(node)).filter(|(_, child)| child.is_named()) {
            match node.field_name_for_child(index) {
                Some("variable") => self.set(self.text(child), false),
                Some("value") if node.kind() == "for_statement" => self.value(child)?,
                Some("value" | "name" | "initializer" | "condition" | "update") => {
                    self.substitutions(child)?;
                }
                _ => self.statement(child)?,
            }
        }
        Ok(())
    }

    /// Walks a command that is followed by `redirects`. The grammar attaches redirects to a whole
    /// list, and counts any later arguments among their targets.
    fn command<'t>(&mut self, node: Node<'t>, mut redirects: Vec<Node<'t>>) -> WalkResult {
        let mut members = named_children(node);
        match node.kind() {
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                members.retain(|member| Some(*member) != body);
                members.append(&mut redirects);
                if let Some(body) = body {
                    return self.command(body, members);
                }
            }
            "list" | "negated_command" | "pipeline" => {
                let last = members.pop().ok_or(UNSUPPORTED_SYNTAX)?;
                if node.kind() == "pipeline" {
                    for member in members {
                        self.in_subshell(|walker| walker.statement(member))?;
                    }
                    return self.in_subshell(|walker| walker.command(last, redirects));
                }
                for member in members {
                    self.statement(member)?;
                }
                return self.command(last, redirects);
            }
            "command" => members.append(&mut redirects),
            _ => members = redirects,
        }
        let mut words = Vec::new();
        for member in members {
            match member.kind() {
                "variable_assignment" if words.is_empty() => self.assignment(member, true)?,
                "command_name" => {
                    words.push(self.word(member.child(0).ok_or(UNSUPPORTED_SYNTAX)?)?)
                }
                "file_redirect" => words.extend(self.redirect(member)?),
                "comment" => {}
                _ => words.extend(self.word(member)?.expand_braces(self.known)),
            }
        }

        if node.kind() == "command" {
            let name = words.first().ok_or(UNSUPPORTED_SYNTAX)?;
            require(
                !KEYWORDS.split(' ').any(|keyword| name.source == keyword)
                    && !name.source.contains('='),
            )?;
            // The grammar treats these as operators wherever they are, and what follows as a
            // pattern.
            require(
                children(node)
                    .iter()
                    .all(|child| child.is_named() || ["==", "=~", "$"].contains(&child.kind())),
            )?;
            self.parts.push(ShellAction::Run(words));
        } else {
            require(words.is_empty())?;
            if node.kind() != "redirected_statement" {
                self.statement(node)?;
            }
        }
        Ok(())
    }

    /// Walks a redirect, and returns the arguments that follow its target.
    fn redirect(&mut self, node: Node<'_>) -> Result<Vec<Word>, Unparsable> {
        let operator =
            children(node).into_iter().find(|child| !child.is_named()).ok_or(UNSUPPORTED_SYNTAX)?;
        let mut members =
            named_children(node).into_iter().filter(|child| child.kind() != "file_descriptor");
        if let Some(document) =
            self.documents.iter().find(|document| document.operator == operator.start_byte())
        {
            members.next();
            if document.expands {
                self.here_document(&self.source[document.body.clone()])?;
            }
        } else if !operator.kind().ends_with('-') {
            let target = self.word(members.next().ok_or(UNSUPPORTED_SYNTAX)?)?;
            let is_descriptor =
                target.literal().is_some_and(|text| text == "-" || text.parse::<u8>().is_ok());
            match operator.kind() {
                "<" if self.source[operator.start_byte()..].starts_with("<<<") => {}
                ">&" | "<&" if is_descriptor => {}
                "<" => self.parts.push(ShellAction::Read(target)),
                _ => self.parts.push(ShellAction::Write(target)),
            }
        }
        members.map(|member| self.word(member)).collect()
    }

    /// Walks a variable's value, which may name a file that is read later.
    fn value(&mut self, node: Node<'_>) -> WalkResult {
        let words = self.word(node)?.expand_braces(self.known);
        self.parts.extend(words.into_iter().map(ShellAction::Read));
        Ok(())
    }

    fn set(&mut self, name: &str, exported: bool) {
        self.parts.push(ShellAction::Set { name: name.into(), exported });
    }

    fn assignment(&mut self, node: Node<'_>, exported: bool) -> WalkResult {
        let name = node.child_by_field_name("name").ok_or(UNSUPPORTED_SYNTAX)?;
        require(!self.text(name).starts_with('$'))?;
        self.substitutions(name)?;
        match node.child_by_field_name("value") {
            Some(array) if array.kind() == "array" => {
                if self.text(array).contains('[') {
                    self.parts.push(ARITHMETIC);
                }
                for item in
                    named_children(array).into_iter().filter(|item| item.kind() != "comment")
                {
                    self.word(item)?;
                }
            }
            Some(value) => self.value(value)?,
            None => {}
        }
        self.set(self.text(name).split('[').next().unwrap_or_default(), exported);
        Ok(())
    }

    fn declaration(&mut self, node: Node<'_>) -> WalkResult {
        let exported = !self.text(node).starts_with("local");
        for child in named_children(node) {
            match child.kind() {
                "variable_assignment" => self.assignment(child, exported)?,
                "variable_name" => self.set(self.text(child), exported),
                _ => {
                    self.word(child)?;
                    self.parts.push(ShellAction::Evaluate(
                        "it declares variables in a way that can run code",
                    ));
                }
            }
        }
        Ok(())
    }

    fn test(&mut self, node: Node<'_>) -> WalkResult {
        let is_keyword = self.text(node).starts_with("[[");
        let mut pending = vec![node];
        while let Some(next) = pending.pop() {
            let text = self.text(next);
            match next.kind() {
                "string" | "raw_string" | "command_substitution" | "expansion" => {}
                "test_operator" if text == "-v" || text == "-R" => self.parts.push(ARITHMETIC),
                "test_operator"
                    if is_keyword && ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&text) =>
                {
                    self.parts.push(ARITHMETIC);
                }
                // To bash, `[` is an ordinary program, whose arguments end at any operator.
                _ if next.child_count() == 0 && !is_keyword => {
                    require(
                        (text.starts_with('\\') && text.len() == 2)
                            || !text.contains(['<', '>', '&', '|', ';', '(', ')']),
                    )?;
                }
                _ => pending.extend(children(next)),
            }
        }

        let inside = self.text(node).trim_start_matches('[').trim_end_matches(']');
        require(inside.starts_with(' ') && inside.ends_with(' ') && !inside.contains('\n'))?;
        require(!is_keyword || !inside.contains("]]") || inside.contains(":]]"))?;
        self.substitutions(node)
    }

    pub(super) fn word(&mut self, node: Node<'_>) -> Result<Word, Unparsable> {
        let mut word = Word { source: self.text(node).into(), ..Word::default() };
        let pieces = if node.kind() == "concatenation" { children(node) } else { vec![node] };
        // The text from `start` to the next quoted or expanded piece is unquoted.
        let mut start = node.start_byte();
        for piece in pieces {
            if piece.child_count() == 0
                && ["word", "number", "variable_name", "$"].contains(&piece.kind())
            {
                continue;
            }
            word.push_unquoted(
                self.slice(start..node.end_byte())?,
                piece.start_byte() - start,
                self.known,
            )?;
            let text = self.text(piece);
            match piece.kind() {
                "raw_string" => word.push(text.get(1..text.len() - 1).ok_or(UNSUPPORTED_SYNTAX)?),
                "ansi_c_string" if text.contains("\\'") => return Err(UNSUPPORTED_SYNTAX),
                "ansi_c_string" if !text.contains('\\') => word.push(&text[2..text.len() - 1]),
                "ansi_c_string" | "brace_expression" => word.weaken(WordKind::Unknown),
                "string" => self.string(piece, &mut word)?,
                "process_substitution" => {
                    self.substitutions(piece)?;
                    word.push("/dev/fd/63");
                }
                _ => self.expansion(piece, &mut word, WordKind::Split)?,
            }
            start = piece.end_byte();
        }
        word.push_unquoted(
            self.slice(start..node.end_byte())?,
            node.end_byte() - start,
            self.known,
        )?;
        Ok(word)
    }

    fn slice(&self, range: Range<usize>) -> Result<&'a str, Unparsable> {
        self.source.get(range).ok_or(UNSUPPORTED_SYNTAX)
    }

    fn string(&mut self, node: Node<'_>, word: &mut Word) -> WalkResult {
        require(node.byte_range().len() >= 2 && self.text(node).starts_with('"'))?;
        let mut start = node.start_byte() + 1;
        for child in
            named_children(node).into_iter().filter(|child| child.kind() != "string_content")
        {
            // The grammar counts the blanks before an expansion as part of it.
            let text = self.text(child);
            let begins = child.start_byte() + text.len() - text.trim_start().len();
            word.push_quoted(self.slice(start..begins)?, self.known)?;
            self.expansion(
                child,
                word,
                if text.contains('@') { WordKind::Split } else { WordKind::Unknown },
            )?;
            start = child.end_byte();
        }
        word.push_quoted(self.slice(start..node.end_byte() - 1)?, self.known)
    }

    fn expansion(&mut self, node: Node<'_>, word: &mut Word, kind: WordKind) -> WalkResult {
        require(
            ["expansion", "command_substitution", "arithmetic_expansion"].contains(&node.kind()),
        )?;
        let name =
            self.text(node).trim_start().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        word.push_value(name.and_then(self.known), kind);
        self.substitutions(node)
    }

    /// Walks the substitutions in text that is not otherwise run, and checks that the grammar found
    /// all of them.
    pub(super) fn substitutions(&mut self, node: Node<'_>) -> WalkResult {
        let mut start = node.start_byte();
        let mut pending = vec![node];
        while let Some(next) = pending.pop() {
            let text = self.text(next);
            if !["command_substitution", "process_substitution"].contains(&next.kind()) {
                // Bash ends `${` at the first closing brace, whereas the grammar pairs braces.
                require(
                    next.kind() != "expansion"
                        || text.matches('}').count() <= text.matches("${").count(),
                )?;
                if may_evaluate_arithmetic(next, text) {
                    self.parts.push(ARITHMETIC);
                }
                pending.extend(children(next).into_iter().rev());
                continue;
            }

            require(has_no_substitution(self.slice(start..next.start_byte())?))?;
            // Inside backquotes, escapes are undone before the text is parsed.
            let text = text.trim_start();
            require(!text.starts_with("$`") && !text.starts_with("$(("))?;
            require(
                !text.starts_with('`')
                    || (!text.contains('\\')
                        && !text.contains("<<")
                        && text.matches('`').count() == 2),
            )?;
            self.in_subshell(|walker| walker.statements(next))?;
            start = next.end_byte();
        }
        require(has_no_substitution(self.slice(start..node.end_byte())?))
    }

    /// Walks an expanded here-document. Each substitution ends at the first closing character with
    /// which it parses.
    pub(super) fn here_document(&mut self, body: &str) -> WalkResult {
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
            // A here-document inside another would make this recurse without end.
            let pieces = ends
                .take(MAX_CLOSERS)
                .map(|end| &rest[..end])
                .take_while(|piece| !piece.contains("<<"));
            let mut parsed = pieces.filter_map(|piece| {
                Some((piece, parse(&format!(": \"{piece}\""), self.known).ok()?))
            });
            let (piece, parts) = parsed.next().ok_or(UNSUPPORTED_SYNTAX)?;
            self.parts.extend(parts);
            rest = &rest[piece.len()..];
        }
        Ok(())
    }
}

fn named_children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Whether no substitution starts in `text`.
fn has_no_substitution(text: &str) -> bool {
    let bare =
        text.replace("\\\\", "_").replace("\\\n", "").replace("\\`", "_").replace("\\$", "_");
    // Inside `${`, bash may drop a quote and then look again.
    let bare = bare.replace(['"', '\''], "").replace("$((", "_");
    !["`", "$(", "<(", ">(", "${ ", "${|", "${\n", "${\t"]
        .iter()
        .any(|opener| bare.contains(opener))
}

/// Whether `node` may treat a variable's value as an expression, whose subscripts can run commands.
fn may_evaluate_arithmetic(node: Node<'_>, text: &str) -> bool {
    let is_number = |text: &str| {
        !text.contains(|character: char| character.is_alphabetic() || "_$`".contains(character))
    };
    match node.kind() {
        "arithmetic_expansion" => !is_number(text.trim_start().trim_start_matches('$')),
        "subscript" => !text.split_once('[').is_some_and(|(_, index)| is_number(index)),
        "expansion" => {
            let colon = children(node).into_iter().find(|colon| colon.kind() == ":");
            let bounds = colon.map(|colon| &text[colon.end_byte() - node.start_byte()..]);
            text.contains("${!") || text.contains("@P") || !bounds.is_none_or(is_number)
        }
        _ => {
            node.child_count() == 0
                && ((text.contains("$((") && text != "$((")
                    || (text.contains("$[") && text != "$["))
        }
    }
}
