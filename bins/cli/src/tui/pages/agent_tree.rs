//! The live agents and fleets as a tree with a selection. Only the visible rows are rendered.

use troupe_actors::fleet::FleetProgress;
use troupe_actors::{Activity, AgentNode, Timestamp, text};
use troupe_daemon::protocol::{DaemonTree, FleetNode};

use crate::output::fleet_tasks::task_counts;
use crate::output::style::format_dollars;
use crate::output::time::{format_duration, now};
use crate::tui::text::theme::{ACCENT, FAINT, GOOD, PLAIN, SELECTED, STRONG, WARN};
use crate::tui::text::{Row, StyledSpan, clip, styled_span};

#[derive(Default)]
pub(super) struct AgentTree {
    /// The tree, flattened depth first.
    lines: Vec<TreeLine>,
    selected: usize,
    first_visible: usize,
    total_cost_usd: f64,
}

struct TreeLine {
    /// The box-drawing characters that join the entry to its parent.
    connector: String,
    entry: TreeEntry,
}

enum TreeEntry {
    /// The agent's children are removed, since they have lines of their own.
    Agent(Box<AgentNode>),
    Fleet {
        id: String,
        progress: Box<FleetProgress>,
    },
}

impl TreeEntry {
    fn agent(&self) -> Option<&AgentNode> {
        match self {
            Self::Agent(agent) => Some(agent),
            Self::Fleet { .. } => None,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Agent(agent) => agent_name(agent),
            Self::Fleet { id, .. } => format!("fleet {id}"),
        }
    }
}

impl AgentTree {
    /// Shows a new snapshot. The selection stays on the same entry, wherever that has moved.
    pub(super) fn update(&mut self, DaemonTree { sessions, fleets }: DaemonTree) {
        let selected_name = self.selected_entry().map(TreeEntry::name);
        self.lines.clear();
        self.total_cost_usd = 0.0;

        for session in sessions {
            self.total_cost_usd += session.tally.cost_usd.unwrap_or(0.0);
            self.add_agent(session, String::new(), "");
        }
        for FleetNode { fleet_id, progress, agents } in fleets {
            self.total_cost_usd += progress.tally.cost_usd.unwrap_or(0.0);
            let entry = TreeEntry::Fleet { id: fleet_id, progress: progress.into() };
            self.lines.push(TreeLine { connector: String::new(), entry });
            self.add_children(agents, "");
        }

        if let Some(name) = selected_name
            && let Some(index) = self.lines.iter().position(|line| line.entry.name() == name)
        {
            self.selected = index;
        }
        self.selected = self.selected.min(self.last_index());
    }

    fn add_agent(&mut self, mut agent: AgentNode, connector: String, child_indent: &str) {
        let children = std::mem::take(&mut agent.children);
        self.lines.push(TreeLine { connector, entry: TreeEntry::Agent(agent.into()) });
        self.add_children(children, child_indent);
    }

    fn add_children(&mut self, children: Vec<AgentNode>, indent: &str) {
        let count = children.len();
        for (index, child) in children.into_iter().enumerate() {
            let (branch, trunk) =
                if index + 1 == count { ("└ ", "  ") } else { ("├ ", "│ ") };
            self.add_agent(child, format!("{indent}{branch}"), &format!("{indent}{trunk}"));
        }
    }

    fn last_index(&self) -> usize {
        self.lines.len().saturating_sub(1)
    }

    fn selected_entry(&self) -> Option<&TreeEntry> {
        self.lines.get(self.selected).map(|line| &line.entry)
    }

    pub(super) fn selected_agent(&self) -> Option<&AgentNode> {
        self.selected_entry()?.agent()
    }

    pub(super) fn selected_fleet_id(&self) -> Option<&str> {
        match self.selected_entry()? {
            TreeEntry::Fleet { id, .. } => Some(id),
            TreeEntry::Agent(_) => None,
        }
    }

    /// The selection stops at both ends.
    pub(super) fn move_selection(&mut self, offset: isize) {
        self.selected = self.selected.saturating_add_signed(offset).min(self.last_index());
    }

    pub(super) fn title(&self) -> Row {
        let agents = || self.lines.iter().filter_map(|line| line.entry.agent());
        let count = |activity| agents().filter(|agent| agent.activity == activity).count();
        let total = agents().count();
        let queued = count(Activity::Queued);
        let busy = total - queued - count(Activity::Idle);

        let cost = format_dollars(self.total_cost_usd);
        let details = format!(" · {busy} at work · {queued} queued · {cost}");
        Row::from_iter([
            styled_span(STRONG, text::count(total, "agent")),
            styled_span(FAINT, details),
        ])
    }

    pub(super) fn render(&mut self, width: usize, height: usize) -> Vec<Row> {
        // Scroll no further than the last page, and keep the selection visible.
        let last_page = self.lines.len().saturating_sub(height);
        let selection_at_bottom = (self.selected + 1).saturating_sub(height);
        self.first_visible =
            self.first_visible.min(last_page).clamp(selection_at_bottom, self.selected);

        let now = now();
        let visible = self.lines.iter().enumerate().skip(self.first_visible).take(height);
        visible.map(|(index, line)| line.render(index == self.selected, width, now)).collect()
    }
}

impl TreeLine {
    fn render(&self, is_selected: bool, width: usize, now: Timestamp) -> Row {
        let (marker, style) = if is_selected { ("❯ ", SELECTED) } else { ("  ", PLAIN) };
        let name = Row::from_iter([
            styled_span(ACCENT, marker),
            styled_span(FAINT, &self.connector),
            styled_span(style, self.entry.name()),
        ]);
        let name_width = (width * 3 / 10).clamp(18, 36);
        let mut row = clip(&name, name_width);

        let gap = " ".repeat(name_width + 1 - row.width());
        match &self.entry {
            TreeEntry::Agent(agent) => row.extend(agent_columns(agent, &gap, width, now)),
            TreeEntry::Fleet { progress, .. } => {
                row.push_span(styled_span(FAINT, format!("{gap}tasks: {}", task_counts(progress))))
            }
        }
        row
    }
}

/// The columns after an agent's name, the first of which starts with `gap`.
fn agent_columns(agent: &AgentNode, gap: &str, width: usize, now: Timestamp) -> [StyledSpan; 6] {
    let (style, state) = match agent.activity {
        _ if agent.asking > 0 => (WARN, "asking"),
        Activity::Idle => (FAINT, "idle"),
        Activity::Queued => (FAINT, "queued"),
        Activity::Thinking => (GOOD, "thinking"),
        Activity::Outage => (WARN, "outage"),
        Activity::BackingOff => (WARN, "retrying"),
        Activity::Asleep => (FAINT, "asleep"),
        _ => (GOOD, "working"),
    };
    let cost = match agent.tally.cost_usd {
        Some(cost) if agent.tally.all_turns() > 0 => format_dollars(cost),
        _ => "-".into(),
    };
    let idle_time = agent.last_active.map_or("-".into(), |time| format_duration(now.since(time)));
    [
        styled_span(style, format!("{gap}{state:<8}")),
        styled_span(PLAIN, format!(" {cost:>8}")),
        styled_span(FAINT, format!(" {idle_time:>7}  ")),
        styled_span(PLAIN, text::first_line(&agent.title, width / 4)),
        styled_span(FAINT, if agent.doing.is_empty() { "" } else { " · " }),
        styled_span(FAINT, &agent.doing),
    ]
}

pub(super) fn agent_name(agent: &AgentNode) -> String {
    format!("{} {}", agent.name.as_deref().unwrap_or("session"), agent.session_id)
}
