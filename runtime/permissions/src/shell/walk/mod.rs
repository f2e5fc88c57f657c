//! Going through a syntax tree, and listing what it does.

mod words;

use tree_sitter::Node;

use super::outline::HereDocument;
use super::syntax::{UNUSUAL, children, require};
use super::{Known, Part, Unreadable, Word};

const ARITHMETIC: Part = Part::Evaluate("arithmetic can run what a variable holds");
/// If one of these is taken for a program, the two grammars disagree.
const KEYWORDS: &str =
    "if then else elif fi case esac for select while until do done function coproc { } [[ ]] !";

type Walked = Result<(), Unreadable>;

pub(super) fn parts(
    root: Node<'_>,
    source: &str,
    documents: &[HereDocument],
    known: Known<'_>,
) -> Result<Vec<Part>, Unreadable> {
    let mut walk = Walk { source, documents, known, parts: Vec::new() };
    walk.statement(root)?;
    Ok(walk.parts)
}

struct Walk<'a> {
    source: &'a str,
    documents: &'a [HereDocument],
    known: Known<'a>,
    parts: Vec<Part>,
}

impl<'a> Walk<'a> {
    /// A node that ends inside a character gives what every reader refuses.
    fn text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or("`")
    }

    fn statement(&mut self, node: Node<'_>) -> Walked {
        match node.kind() {
            "comment" => Ok(()),
            "command" | "redirected_statement" => self.command(node, Vec::new()),
            "subshell" => self.apart(|this| this.statements(node)),
            "pipeline" => {
                named(node).into_iter().try_for_each(|it| self.apart(|this| this.statement(it)))
            }
            "compound_statement" if self.text(node).starts_with("((") => {
                self.parts.push(ARITHMETIC);
                self.embedded(node)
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
            | "function_definition" => self.construct(node),
            "variable_assignment" => self.assignment(node, false),
            "declaration_command" | "unset_command" => self.declaration(node),
            "test_command" => self.test(node),
            "file_redirect" => self.redirect(node).and_then(|words| require(words.is_empty())),
            _ => Err(UNUSUAL),
        }
    }

    fn statements(&mut self, node: Node<'_>) -> Walked {
        named(node).into_iter().try_for_each(|child| self.statement(child))
    }

    fn apart(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        self.parts.push(Part::Enter);
        walk(self)?;
        self.parts.push(Part::Leave);
        Ok(())
    }

    /// A loop, a `case` or a function: words of its own, and statements.
    fn construct(&mut self, node: Node<'_>) -> Walked {
        match node.kind() {
            "function_definition" => self.parts.push(Part::Evaluate("it defines a function")),
            "c_style_for_statement" => self.parts.push(ARITHMETIC),
            _ => {}
        }
        for (index, child) in (0..).zip(children(node)).filter(|(_, it)| it.is_named()) {
            match node.field_name_for_child(index) {
                Some("variable") => self.set(self.text(child), false),
                Some("value") if node.kind() == "for_statement" => self.value(child)?,
                Some("value" | "name" | "initializer" | "condition" | "update") => {
                    self.embedded(child)?;
                }
                _ => self.statement(child)?,
            }
        }
        Ok(())
    }

    /// `redirects` follow it. The grammar hangs them from a whole list, and counts any arguments that
    /// come after one among its targets.
    fn command<'t>(&mut self, node: Node<'t>, mut redirects: Vec<Node<'t>>) -> Walked {
        let (mut words, mut members) = (Vec::new(), named(node));
        match node.kind() {
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                members.retain(|it| Some(*it) != body);
                members.append(&mut redirects);
                if let Some(body) = body {
                    return self.command(body, members);
                }
            }
            "list" | "negated_command" | "pipeline" => {
                let last = members.pop().ok_or(UNUSUAL)?;
                if node.kind() == "pipeline" {
                    members.into_iter().try_for_each(|it| self.apart(|this| this.statement(it)))?;
                    return self.apart(|this| this.command(last, redirects));
                }
                members.into_iter().try_for_each(|it| self.statement(it))?;
                return self.command(last, redirects);
            }
            "command" => members.append(&mut redirects),
            _ => members = redirects,
        }
        for member in members {
            match member.kind() {
                "variable_assignment" if words.is_empty() => self.assignment(member, true)?,
                "command_name" => words.push(self.word(member.child(0).ok_or(UNUSUAL)?)?),
                "file_redirect" => words.extend(self.redirect(member)?),
                "comment" => {}
                _ => words.extend(self.word(member)?.alternatives(self.known)),
            }
        }
        if node.kind() == "command" {
            let name = words.first().ok_or(UNUSUAL)?;
            require(
                !KEYWORDS.split(' ').any(|it| name.source == it) && !name.source.contains('='),
            )?;
            // The grammar takes these for operators wherever they stand, and what follows for a pattern.
            require(
                children(node)
                    .iter()
                    .all(|it| it.is_named() || ["==", "=~", "$"].contains(&it.kind())),
            )?;
            self.parts.push(Part::Run(words));
        } else {
            require(words.is_empty())?;
            if node.kind() != "redirected_statement" {
                self.statement(node)?;
            }
        }
        Ok(())
    }

    /// Gives the arguments that follow its target.
    fn redirect(&mut self, node: Node<'_>) -> Result<Vec<Word>, Unreadable> {
        let operator = children(node).into_iter().find(|it| !it.is_named()).ok_or(UNUSUAL)?;
        let mut members = named(node).into_iter().filter(|it| it.kind() != "file_descriptor");
        if let Some(document) =
            self.documents.iter().find(|it| it.operator == operator.start_byte())
        {
            members.next();
            if document.expands {
                self.here_document(&self.source[document.body.clone()])?;
            }
        } else if !operator.kind().ends_with('-') {
            let target = self.word(members.next().ok_or(UNUSUAL)?)?;
            let is_descriptor =
                target.literal().is_some_and(|it| it == "-" || it.parse::<u8>().is_ok());
            match operator.kind() {
                "<" if self.source[operator.start_byte()..].starts_with("<<<") => {}
                ">&" | "<&" if is_descriptor => {}
                "<" => self.parts.push(Part::Read(target)),
                _ => self.parts.push(Part::Write(target)),
            }
        }
        members.map(|member| self.word(member)).collect()
    }

    /// What a variable is set to may well be a file that is then read.
    fn value(&mut self, node: Node<'_>) -> Walked {
        let words = self.word(node)?.alternatives(self.known);
        self.parts.extend(words.into_iter().map(Part::Read));
        Ok(())
    }

    fn set(&mut self, name: &str, exported: bool) {
        self.parts.push(Part::Set { name: name.into(), exported });
    }

    fn assignment(&mut self, node: Node<'_>, exported: bool) -> Walked {
        let name = node.child_by_field_name("name").ok_or(UNUSUAL)?;
        require(!self.text(name).starts_with('$'))?;
        self.embedded(name)?;
        match node.child_by_field_name("value") {
            Some(array) if array.kind() == "array" => {
                self.parts.extend(self.text(array).contains('[').then_some(ARITHMETIC));
                let items = named(array).into_iter().filter(|it| it.kind() != "comment");
                items.into_iter().try_for_each(|item| self.word(item).map(drop))?;
            }
            Some(value) => self.value(value)?,
            None => {}
        }
        self.set(self.text(name).split('[').next().unwrap_or_default(), exported);
        Ok(())
    }

    fn declaration(&mut self, node: Node<'_>) -> Walked {
        let exported = !self.text(node).starts_with("local");
        for child in named(node) {
            match child.kind() {
                "variable_assignment" => self.assignment(child, exported)?,
                "variable_name" => self.set(self.text(child), exported),
                _ => {
                    self.word(child)?;
                    self.parts
                        .push(Part::Evaluate("it declares variables in a way that can run code"));
                }
            }
        }
        Ok(())
    }

    fn test(&mut self, node: Node<'_>) -> Walked {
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
                // To bash, `[` is a program like another, whose line ends at any operator.
                _ if next.child_count() == 0 && !is_keyword => {
                    require(
                        text.starts_with('\\') && text.len() == 2
                            || !text.contains(['<', '>', '&', '|', ';', '(', ')']),
                    )?;
                }
                _ => pending.extend(children(next)),
            }
        }
        let inside = self.text(node).trim_start_matches('[').trim_end_matches(']');
        require(inside.starts_with(' ') && inside.ends_with(' ') && !inside.contains('\n'))?;
        require(!is_keyword || !inside.contains("]]") || inside.contains(":]]"))?;
        self.embedded(node)
    }
}

fn named(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}
