//! Checks that a tree divides its text as bash would.

use tree_sitter::Node;

use super::Unreadable;
use super::outline::HereDocument;

/// Everything that goes through a tree recurses.
const DEEPEST: usize = 400;

pub(super) const UNUSUAL: Unreadable = Unreadable("its syntax is wrong or unusual");

pub(super) fn check(
    root: Node<'_>,
    outline: &[u8],
    documents: &[HereDocument],
) -> Result<(), Unreadable> {
    let source = str::from_utf8(outline).or(Err(UNUSUAL))?;
    let ends = [&source[..root.start_byte()], &source[root.end_byte()..]];
    require(!root.has_error() && ends.into_iter().all(is_blank))?;
    check_below(root, source, 0)?;
    require(documents.iter().all(|document| is_real(root, document)))
}

fn check_below(node: Node<'_>, source: &str, depth: usize) -> Result<(), Unreadable> {
    if depth > DEEPEST {
        return Err(Unreadable("it is nested too deeply"));
    }
    let (kind, children) = (node.kind(), children(node));
    children.iter().try_for_each(|child| check_below(*child, source, depth + 1))?;
    match kind {
        "comment" => {
            let before = source[..node.start_byte()].chars().rev();
            let before = Vec::from_iter(before.take(2));
            return require(
                matches!(before[..], [] | [' ' | '\t' | '\n' | ';', ..])
                    && before.get(1) != Some(&'\\'),
            );
        }
        "heredoc_redirect" => return Err(UNUSUAL),
        // Between the children of these is text, which is looked through where it is used.
        "string" | "expansion" => return Ok(()),
        _ => {}
    }
    for pair in children.windows(2) {
        let gap = source.get(pair[0].end_byte()..pair[1].start_byte()).ok_or(UNUSUAL)?;
        let joined = gap.replace("\\\n", "");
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
        let are_words =
            is_one_line && pair.iter().all(|it| it.is_named() && !it.kind().ends_with("redirect"));
        require(
            is_blank(gap)
                && (gap.is_empty() || !joined.is_empty() && !is_one_word)
                && !(is_one_line && joined.contains('\n'))
                && !(are_words && gap.is_empty()),
        )?;
    }
    Ok(())
}

/// Whether its operator is one, and its body follows a newline that stands between commands.
fn is_real(root: Node<'_>, document: &HereDocument) -> bool {
    const BETWEEN: &str = "program list pipeline subshell compound_statement command_substitution do_group \
                           if_statement elif_clause else_clause while_statement for_statement case_item case_statement";
    let at = |offset| root.descendant_for_byte_range(offset, offset + 1).unwrap_or(root);
    let [operator, newline] = [document.operator, document.newline].map(at);
    let substitution = |node| {
        std::iter::successors(Some(node), Node::parent)
            .find(|it| it.kind().ends_with("substitution"))
    };
    operator.parent().is_some_and(|it| it.kind() == "file_redirect")
        && BETWEEN.split_whitespace().any(|it| it == newline.kind())
        && substitution(operator) == substitution(newline)
}

fn is_blank(text: &str) -> bool {
    text.replace("\\\n", "").bytes().all(|byte| b" \t\n".contains(&byte))
}

pub(super) fn require(holds: bool) -> Result<(), Unreadable> {
    if holds { Ok(()) } else { Err(UNUSUAL) }
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}
