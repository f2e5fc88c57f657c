//! The live sessions as a tree, of which only the rows in sight are made.

use troupe_actors::{Activity, Node, SessionId, text};

use crate::progress::style::dollars;
use crate::tui::text::theme::{ACCENT, CHOSEN, FAINT, GOOD, PLAIN, STRONG, WARN};
use crate::tui::text::{Row, clip, now, piece, span_of};

#[derive(Default)]
pub(super) struct Tree {
    /// Each node without its children, behind the lines that join it to its parent.
    lines: Vec<(String, Node)>,
    chosen: usize,
    top: usize,
    spent: f64,
}

impl Tree {
    /// The choice stays on the same agent, wherever that has moved.
    pub(super) fn replace(&mut self, nodes: Vec<Node>) {
        let chosen = self.chosen().map(|node| node.session_id.clone());
        self.spent = nodes.iter().filter_map(|node| node.tally.cost_usd).fold(0.0, |a, b| a + b);
        self.lines.clear();
        nodes.into_iter().for_each(|node| self.add(node, String::new(), ""));
        let place = |id: SessionId| self.lines.iter().position(|(_, node)| node.session_id == id);
        self.chosen = chosen.and_then(place).unwrap_or(self.chosen);
        self.step(0);
    }

    fn add(&mut self, mut node: Node, branch: String, below: &str) {
        let children = std::mem::take(&mut node.children);
        self.lines.push((branch, node));
        let count = children.len();
        for (index, child) in children.into_iter().enumerate() {
            let (branch, line) = if index + 1 == count { ("└ ", "  ") } else { ("├ ", "│ ") };
            self.add(child, format!("{below}{branch}"), &format!("{below}{line}"));
        }
    }

    pub(super) fn chosen(&self) -> Option<&Node> {
        self.lines.get(self.chosen).map(|(_, node)| node)
    }

    pub(super) fn step(&mut self, by: isize) {
        self.chosen = self.chosen.saturating_add_signed(by).min(self.lines.len().saturating_sub(1));
    }

    pub(super) fn title(&self) -> Row {
        let count = |activity| self.lines.iter().filter(|it| it.1.activity == activity).count();
        let (all, queued) = (self.lines.len(), count(Activity::Queued));
        let busy = all - queued - count(Activity::Idle);
        let rest = format!(" · {busy} at work · {queued} queued · {}", dollars(self.spent));
        Row::from_iter([piece(STRONG, text::count(all, "agent")), piece(FAINT, rest)])
    }

    pub(super) fn view(&mut self, width: usize, height: usize) -> Vec<Row> {
        let highest = self.lines.len().saturating_sub(height);
        self.top =
            self.top.min(highest).clamp((self.chosen + 1).saturating_sub(height), self.chosen);
        let (column, now) = ((width * 3 / 10).clamp(18, 36), now());
        let paint = |(index, (branch, node)): (usize, &(String, Node))| {
            let (mark, style) = if index == self.chosen { ("❯ ", CHOSEN) } else { ("  ", PLAIN) };
            let name = [piece(ACCENT, mark), piece(FAINT, branch), piece(style, name(node))];
            let mut line = clip(&Row::from_iter(name), column);
            let (style, state) = match node.activity {
                _ if node.asking > 0 => (WARN, "asking"),
                Activity::Idle => (FAINT, "idle"),
                Activity::Queued => (FAINT, "queued"),
                Activity::Thinking => (GOOD, "thinking"),
                Activity::BackingOff => (WARN, "retrying"),
                Activity::Asleep => (FAINT, "asleep"),
                _ => (GOOD, "working"),
            };
            let cost = node.tally.cost_usd.filter(|_| node.tally.all_turns() > 0);
            let cost = cost.map_or("-".into(), dollars);
            let ago = node.last_active.map_or("-".into(), |it| span_of(now.since(it)));
            line.extend([
                piece(style, format!("{}{state:<8}", " ".repeat(column + 1 - line.width()))),
                piece(PLAIN, format!(" {cost:>8}")),
                piece(FAINT, format!(" {ago:>7}  ")),
                piece(PLAIN, text::first_line(&node.title, width / 4)),
                piece(FAINT, if node.doing.is_empty() { "" } else { " · " }),
                piece(FAINT, &node.doing),
            ]);
            line
        };
        self.lines.iter().enumerate().skip(self.top).take(height).map(paint).collect()
    }
}

pub(super) fn name(node: &Node) -> String {
    format!("{} {}", node.name.as_deref().unwrap_or("session"), node.session_id)
}
