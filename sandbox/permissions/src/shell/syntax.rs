//! Checks that a syntax tree divides its text as bash would.

use tree_sitter::Node;

use super::Unparsable;
use super::outline::HereDocument;

/// Limits the depth of a tree, because every walk over it is recursive.
const MAX_DEPTH: usize = 400;

pub(super) const UNSUPPORTED_SYNTAX: Unparsable = Unparsable("its syntax is wrong or unusual");

pub(super) fn check(
    root: Node<'_>,
    outline: &[u8],
    documents: &[HereDocument],
) -> Result<(), Unparsable> {
    let source = str::from_utf8(outline).or(Err(UNSUPPORTED_SYNTAX))?;
    let ends = [&source[..root.start_byte()], &source[root.end_byte()..]];
    require(!root.has_error() && ends.into_iter().all(is_blank))?;
    check_subtree(root, source, 0)?;
    require(documents.iter().all(|document| is_real_here_document(root, document)))
}

fn check_subtree(node: Node<'_>, source: &str, depth: usize) -> Result<(), Unparsable> {
    if depth > MAX_DEPTH {
        return Err(Unparsable("it is nested too deeply"));
    }
    let kind = node.kind();
    let children = children(node);
    for child in &children {
        check_subtree(*child, source, depth + 1)?;
    }

    match kind {
        "comment" => {
            let before = source[..node.start_byte()].chars().rev();
            let before = Vec::from_iter(before.take(2));
            return require(
                matches!(before[..], [] | [' ' | '\t' | '\n' | ';', ..])
                    && before.get(1) != Some(&'\\'),
            );
        }
        "heredoc_redirect" => return Err(UNSUPPORTED_SYNTAX),
        // These nodes have text between their children, which is checked where it is used.
        "string" | "expansion" => return Ok(()),
        _ => {}
    }
    for pair in children.windows(2) {
        check_gap(kind, pair, source)?;
    }
    Ok(())
}

/// Checks the text between a `pair` of adjacent children of a node of this `kind`.
fn check_gap(kind: &str, pair: &[Node<'_>], source: &str) -> Result<(), Unparsable> {
    let gap = source.get(pair[0].end_byte()..pair[1].start_byte()).ok_or(UNSUPPORTED_SYNTAX)?;
    let without_continuations = gap.replace("\\\n", "");
    let is_one_line = matches!(
        kind,
        "command"
            | "file_redirect"
            | "redirected_statement"
            | "declaration_command"
            | "unset_command"
            | "variable_assignments"
    );
    let is_one_word = matches!(kind, "concatenation" | "variable_assignment");
    let are_words = is_one_line
        && pair.iter().all(|node| node.is_named() && !node.kind().ends_with("redirect"));

    require(is_blank(gap))?;
    require(gap.is_empty() || (!without_continuations.is_empty() && !is_one_word))?;
    require(!(is_one_line && without_continuations.contains('\n')))?;
    require(!(are_words && gap.is_empty()))
}

/// Whether the `<<` really is an operator, and the body follows a newline between commands.
fn is_real_here_document(root: Node<'_>, document: &HereDocument) -> bool {
    const BETWEEN: &str = "program list pipeline subshell compound_statement command_substitution do_group \
                           if_statement elif_clause else_clause while_statement for_statement case_item case_statement";
    let node_at = |offset| root.descendant_for_byte_range(offset, offset + 1).unwrap_or(root);
    let [operator, newline] = [document.operator, document.newline].map(node_at);
    let substitution = |node| {
        std::iter::successors(Some(node), Node::parent)
            .find(|node| node.kind().ends_with("substitution"))
    };
    operator.parent().is_some_and(|node| node.kind() == "file_redirect")
        && BETWEEN.split_whitespace().any(|kind| kind == newline.kind())
        && substitution(operator) == substitution(newline)
}

fn is_blank(text: &str) -> bool {
    text.replace("\\\n", "").bytes().all(|byte| b" \t\n".contains(&byte))
}

pub(super) fn require(holds: bool) -> Result<(), Unparsable> {
    if holds { Ok(()) } else { Err(UNSUPPORTED_SYNTAX) }
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}
