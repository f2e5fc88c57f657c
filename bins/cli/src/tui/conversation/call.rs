//! One of the model's calls, with all that it did on the way.

use std::collections::BTreeMap;

use serde_json::Value;
use troupe_actors::tools::call_label;
use troupe_actors::{CallId, JobId, Output, Timestamp, text};

use crate::tui::text::code::Code;
use crate::tui::text::theme::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG};
use crate::tui::text::{Piece, Row, clip, diff, hang, more_lines, piece, row, span_of, wrap};

/// How much an entry shows of each part, until it is opened.
const STEPS: usize = 6;
const OUTPUT_LINES: usize = 4;
const DIFF_ROWS: usize = 40;
const RUNNING_STEPS: usize = 4;

pub(crate) struct Call {
    tool: String,
    input: Value,
    started: Timestamp,
    /// By call. A Script has one for each call that it makes, and any other call has its own.
    steps: BTreeMap<CallId, Step>,
    /// Each with whether the user has seen it already, in an approval.
    diffs: Vec<(String, bool)>,
    pub(super) job: Option<JobId>,
    pub(super) output: Option<Output>,
}

pub(super) struct Step {
    tool: String,
    label: String,
    /// What its sub-agent is doing, and then its result.
    news: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Looked,
    Acted,
    Failed,
}

impl Call {
    pub(super) fn new(tool: &str, input: Value, started: Timestamp) -> Self {
        let (steps, diffs, job, output) = Default::default();
        Self { tool: tool.into(), input, started, steps, diffs, job, output }
    }

    pub(super) fn begin_step(&mut self, call: CallId, tool: &str, input: &Value) -> &mut Step {
        self.steps.entry(call).or_insert_with(|| Step {
            tool: tool.into(),
            label: call_label(tool, input),
            news: String::new(),
            state: State::Running,
        })
    }

    pub(super) fn step(&mut self, call: CallId) -> Option<&mut Step> {
        self.steps.get_mut(&call)
    }

    pub(super) fn end_step(&mut self, call: CallId, tool: &str, output: &Output) {
        let step = self.begin_step(call, tool, &Value::Null);
        step.news.clone_from(&output.summary);
        step.state = match tool {
            _ if output.is_error => State::Failed,
            _ if output.changed => State::Acted,
            "Execute" | "Task" | "AskUser" => State::Acted,
            _ => State::Looked,
        };
    }

    pub(super) fn add_diff(&mut self, diff: String, is_seen: bool) {
        self.diffs.push((diff, is_seen));
    }

    /// While it runs: a heading, and what it waits for.
    pub(super) fn live_rows(&self, now: Timestamp) -> Vec<Row> {
        let mut heading = self.heading();
        let took = now.since(self.started);
        heading.extend((took.as_secs() > 0).then(|| piece(FAINT, format!(" · {}", span_of(took)))));
        let mut rows = vec![heading];
        let running = self.steps.values().filter(|it| it.state == State::Running);
        if self.source().is_some() {
            let more = running.clone().count().saturating_sub(RUNNING_STEPS);
            rows.extend(running.take(RUNNING_STEPS).map(Step::row));
            rows.extend((more > 0).then(|| row(FAINT, format!("  ├ and {more} more"))));
        } else {
            let told = running.filter(|it| !it.news.is_empty());
            rows.extend(told.map(|it| row(FAINT, format!("  ├ {}", it.news))));
        }
        rows
    }

    /// Once it is over: what it changed, ran or failed at, and the gist of its output.
    pub(super) fn rows(&self, width: usize) -> Vec<Row> {
        let (mut rows, is_script) = (vec![self.heading()], self.source().is_some());
        if is_script {
            let telling = self.steps.values().filter(|it| it.state != State::Looked);
            let more = telling.clone().count().saturating_sub(STEPS);
            rows.extend(telling.take(STEPS).map(Step::row));
            rows.extend((more > 0).then(|| row(FAINT, format!("  ├ and {more} more (ctrl+o)"))));
        }
        let unseen = self.diffs.iter().filter(|(_, is_seen)| !is_seen);
        rows.extend(diff::rows(&String::from_iter(unseen.map(|it| &*it.0)), width, DIFF_ROWS));
        let mut rows = Vec::from_iter(rows.iter().map(|row| clip(row, width)));
        let Some(output) = &self.output else {
            rows.push(row(FAINT, "  └ cut short"));
            return rows;
        };
        if matches!(&*self.tool, "Script" | "Execute") {
            // The last line is the status, which the summary stands for.
            let printed = output.text.rsplit_once('\n').map_or("", |(printed, _)| printed);
            let lines = Vec::from_iter(printed.trim_matches('\n').lines());
            let shown = if lines.len() > OUTPUT_LINES + 1 { OUTPUT_LINES } else { lines.len() };
            let (hidden, last) = lines.split_at(lines.len() - shown);
            rows.extend((!hidden.is_empty()).then(|| more_lines("  │ ", hidden.len())));
            rows.extend(last.iter().map(|line| clip(&row(FAINT, format!("  │ {line}")), width)));
        }
        let (style, summary) = (if output.is_error { BAD } else { FAINT }, &output.summary);
        if rows.len() == 1 && rows[0].width() + summary.len() + 3 <= width {
            rows[0].push_span(piece(style, format!(" → {summary}")));
        } else if !is_script || output.is_error {
            rows.extend(
                hang(piece(FAINT, "  └ "), &row(style, summary), width).into_iter().take(4),
            );
        }
        rows
    }

    /// All of it.
    pub(crate) fn opened_rows(&self, width: usize) -> Vec<Row> {
        let title = |words| [Row::default(), row(STRONG, words)];
        let mut rows = wrap(&self.heading(), width);
        rows.extend(title(if self.source().is_some() { "Source" } else { "Input" }));
        rows.extend(input_rows(&self.tool, &self.input, width));
        if self.source().is_some() && !self.steps.is_empty() {
            rows.extend(title("Calls"));
            rows.extend(self.steps.values().flat_map(|step| wrap(&step.row(), width)));
        }
        if !self.diffs.is_empty() {
            rows.extend(title("Changes"));
            rows.extend(self.diffs.iter().flat_map(|it| diff::rows(&it.0, width, usize::MAX)));
        }
        if let Some(output) = &self.output {
            rows.extend(title("Output"));
            rows.extend(hang(piece(PLAIN, "  "), &row(PLAIN, output.text.trim_end()), width));
        }
        rows
    }

    fn source(&self) -> Option<&str> {
        self.input["script"].as_str().filter(|_| self.tool == "Script")
    }

    fn heading(&self) -> Row {
        let mark = match &self.output {
            None => piece(ACCENT, "○ "),
            Some(output) if output.is_error => piece(BAD, "✗ "),
            Some(_) => piece(GOOD, "● "),
        };
        let rest = match self.source() {
            Some(_) => piece(FAINT, self.count()),
            None => piece(PLAIN, &call_label(&self.tool, &self.input)[self.tool.len()..]),
        };
        let job = self.job.map(|job| piece(FAINT, format!(" · job {job}")));
        Row::from_iter([mark, piece(STRONG, &self.tool), rest].into_iter().chain(job))
    }

    /// Such as ` · 5 calls: Read ×4, Edit`.
    fn count(&self) -> String {
        let mut tools: Vec<(&str, usize)> = Vec::new();
        for step in self.steps.values() {
            match tools.iter_mut().find(|(tool, _)| *tool == step.tool) {
                Some((_, count)) => *count += 1,
                None => tools.push((&step.tool, 1)),
            }
        }
        let name = |&(tool, count): &(&str, usize)| match count {
            1 => tool.into(),
            _ => format!("{tool} ×{count}"),
        };
        let names = Vec::from_iter(tools.iter().map(name)).join(", ");
        match self.steps.len() {
            0 => String::new(),
            calls => format!(" · {}: {names}", text::count(calls, "call")),
        }
    }
}

impl Step {
    pub(super) fn tell(&mut self, doing: &str) {
        if self.state == State::Running {
            self.news = doing.into();
        }
    }

    fn row(&self) -> Row {
        let style = if self.state == State::Failed { BAD } else { FAINT };
        let sign = if self.state == State::Running { "…" } else { "→" };
        let news = piece(style, format!(" {sign} {}", self.news).trim_end());
        Row::from_iter([piece(FAINT, "  ├ "), piece(PLAIN, &self.label), news])
    }
}

/// The whole of a call's input: its program or command as code, and every other field by name.
pub(super) fn input_rows(tool: &str, input: &Value, width: usize) -> Vec<Row> {
    let margin = || -> Piece { piece(PLAIN, "  ") };
    let field = |(name, value): (&String, &Value)| {
        let lines = match (tool, name.as_str(), value.as_str()) {
            ("Script", "script", Some(source)) => code("js", source),
            ("Execute", "command", Some(command)) => code("sh", command),
            (.., text) => {
                let text = text.map_or_else(|| value.to_string(), Into::into);
                vec![Row::from_iter([piece(FAINT, format!("{name}: ")), piece(PLAIN, text)])]
            }
        };
        Vec::from_iter(lines.iter().flat_map(|line| hang(margin(), line, width)))
    };
    input.as_object().into_iter().flatten().flat_map(field).collect()
}

fn code(language: &str, source: &str) -> Vec<Row> {
    Code::default().rows(language, &format!("{}\n", source.trim_matches('\n')))
}
