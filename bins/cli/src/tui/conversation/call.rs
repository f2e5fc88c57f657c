//! The rows of one of the model's calls, with the calls that it made if it is a Script.

use std::collections::BTreeMap;

use serde_json::Value;
use troupe_actors::view::{CallStatus, CallView};
use troupe_actors::{CallId, Output, Timestamp, text};

use crate::output::time::format_duration;
use crate::tui::text::code::CodeHighlighter;
use crate::tui::text::theme::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG};
use crate::tui::text::{Row, clip, diff, more_lines_row, row, styled_span, wrap, wrap_with_prefix};

// How much of each part an entry shows until the user opens it.
const ENDED_STEPS: usize = 6;
const RUNNING_STEPS: usize = 4;
const OUTPUT_LINES: usize = 4;
const SUMMARY_ROWS: usize = 4;
const DIFF_ROWS: usize = 40;

/// One of the model's own calls.
pub(crate) struct CallEntry {
    call: CallView,
    /// The calls that it has made, if it is a Script.
    steps: BTreeMap<CallId, Step>,
    diffs: Vec<FileDiff>,
}

/// What a call has changed in files.
pub(super) struct FileDiff {
    pub(super) text: String,
    /// Whether the user has already seen the diff in an approval.
    pub(super) was_previewed: bool,
}

/// One line about a call that a Script made. A Script may make thousands of calls, so their inputs
/// and outputs are not kept.
struct Step {
    tool: String,
    label: String,
    /// The summary of the result, or until then what the call's sub-agent is doing.
    detail: String,
    state: StepState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StepState {
    Running,
    /// The call only read something.
    ReadOnly,
    /// The call changed a file, ran a command, delegated work or asked the user.
    HadEffect,
    Failed,
}

impl CallEntry {
    pub(super) fn new(call: CallView) -> Self {
        Self { call, steps: BTreeMap::new(), diffs: Vec::new() }
    }

    /// Takes the new state of this call or of one of its steps, and any diff that it has made.
    pub(super) fn update(&mut self, call: &CallView, diff: Option<FileDiff>) {
        if call.id == self.call.id {
            self.call = call.clone();
        } else {
            self.steps.insert(call.id, Step::new(call));
        }
        self.diffs.extend(diff);
    }

    /// The rows of a running call: a heading, and what the call waits for.
    pub(super) fn live_rows(&self, now: Timestamp) -> Vec<Row> {
        let mut heading = self.heading();
        let elapsed = now.since(self.call.started_at);
        if elapsed.as_secs() > 0 {
            heading.push_span(styled_span(FAINT, format!(" · {}", format_duration(elapsed))));
        }

        let mut rows = vec![heading];
        rows.extend(self.step_rows(RUNNING_STEPS, "", |state| state == StepState::Running));
        if let Some(agent) = &self.call.agent
            && !agent.doing.is_empty()
        {
            rows.push(row(FAINT, format!("  ├ {}", agent.doing)));
        }
        rows
    }

    /// The rows of an ended call: what it changed, ran or failed at, and the end of its output.
    pub(super) fn rows(&self, width: usize) -> Vec<Row> {
        let mut rows = vec![self.heading()];
        rows.extend(self.step_rows(ENDED_STEPS, " (ctrl+o)", |state| state != StepState::ReadOnly));
        let unseen_diffs = self.diffs.iter().filter(|diff| !diff.was_previewed);
        let unseen_diffs: String = unseen_diffs.map(|diff| diff.text.as_str()).collect();
        rows.extend(diff::rows(&unseen_diffs, width, DIFF_ROWS));
        let mut rows: Vec<Row> = rows.iter().map(|row| clip(row, width)).collect();

        let Some(output) = self.final_output() else {
            rows.push(row(FAINT, "  └ cut short"));
            return rows;
        };
        if matches!(self.call.tool.as_str(), "Script" | "Execute") {
            rows.extend(output_tail_rows(output, width));
        }

        let has_failed = self.call.status == CallStatus::Failed;
        let style = if has_failed { BAD } else { FAINT };
        let summary = &output.summary;
        let fits_in_heading = rows.len() == 1 && rows[0].width() + summary.len() + 3 <= width;
        if fits_in_heading {
            rows[0].push_span(styled_span(style, format!(" → {summary}")));
        } else if has_failed || !self.is_script() {
            let summary_rows =
                wrap_with_prefix(styled_span(FAINT, "  └ "), &row(style, summary), width);
            rows.extend(summary_rows.into_iter().take(SUMMARY_ROWS));
        }
        rows
    }

    /// The whole call, for the page that ctrl+o opens.
    pub(crate) fn opened_rows(&self, width: usize) -> Vec<Row> {
        let title = |title| [Row::default(), row(STRONG, title)];
        let mut rows = wrap(&self.heading(), width);
        rows.extend(title(if self.is_script() { "Source" } else { "Input" }));
        rows.extend(input_rows(&self.call.tool, &self.call.input, width));

        if !self.steps.is_empty() {
            rows.extend(title("Calls"));
            rows.extend(self.steps.values().flat_map(|step| wrap(&step.row(), width)));
        }
        if !self.diffs.is_empty() {
            rows.extend(title("Changes"));
            for file_diff in &self.diffs {
                rows.extend(diff::rows(&file_diff.text, width, usize::MAX));
            }
        }
        if let Some(output) = self.final_output() {
            rows.extend(title("Output"));
            rows.extend(wrap_with_prefix(
                styled_span(PLAIN, "  "),
                &row(PLAIN, output.text.trim_end()),
                width,
            ));
        }
        rows
    }

    fn is_script(&self) -> bool {
        self.call.script_source().is_some()
    }

    /// The result, unless it is only the interim result of a job.
    fn final_output(&self) -> Option<&Output> {
        self.call.output.as_deref().filter(|_| !self.call.is_running())
    }

    fn heading(&self) -> Row {
        let mark = match self.call.status {
            CallStatus::Succeeded => styled_span(GOOD, "● "),
            CallStatus::Failed => styled_span(BAD, "✗ "),
            _ => styled_span(ACCENT, "○ "),
        };
        let mut heading = Row::from_iter([mark, styled_span(STRONG, &self.call.tool)]);

        if self.is_script() {
            heading.push_span(styled_span(FAINT, self.step_counts()));
        } else if !self.call.subject.is_empty() {
            heading.push_span(styled_span(PLAIN, format!(" {}", self.call.subject)));
        }
        if let Some(job) = self.call.job {
            heading.push_span(styled_span(FAINT, format!(" · job {}", job.id)));
        }
        heading
    }

    /// Rows for the first `limit` of the steps that `is_wanted` selects, and a count of the rest.
    fn step_rows(&self, limit: usize, hint: &str, is_wanted: fn(StepState) -> bool) -> Vec<Row> {
        let mut wanted = self.steps.values().filter(|step| is_wanted(step.state));
        let mut rows: Vec<Row> = wanted.by_ref().take(limit).map(Step::row).collect();
        let hidden = wanted.count();
        if hidden > 0 {
            rows.push(row(FAINT, format!("  ├ and {hidden} more{hint}")));
        }
        rows
    }

    /// Counts the steps by tool, such as ` · 5 calls: Read ×4, Edit`.
    fn step_counts(&self) -> String {
        if self.steps.is_empty() {
            return String::new();
        }

        let mut counts: Vec<(&str, usize)> = Vec::new();
        for step in self.steps.values() {
            match counts.iter_mut().find(|(tool, _)| *tool == step.tool) {
                Some((_, count)) => *count += 1,
                None => counts.push((&step.tool, 1)),
            }
        }

        let mut parts = Vec::new();
        for (tool, count) in counts {
            parts.push(if count == 1 { tool.into() } else { format!("{tool} ×{count}") });
        }
        format!(" · {}: {}", text::count(self.steps.len(), "call"), parts.join(", "))
    }
}

impl Step {
    fn new(call: &CallView) -> Self {
        let state = match &call.output {
            None => StepState::Running,
            Some(_) if call.status == CallStatus::Failed => StepState::Failed,
            Some(output) if output.changed => StepState::HadEffect,
            Some(_) => match call.tool.as_str() {
                "Execute" | "Task" | "AskUser" => StepState::HadEffect,
                _ => StepState::ReadOnly,
            },
        };
        let detail = match (&call.output, &call.agent) {
            (Some(output), _) => output.summary.clone(),
            (None, Some(agent)) => agent.doing.clone(),
            (None, None) => String::new(),
        };
        Self { tool: call.tool.clone(), label: call.label(), detail, state }
    }

    fn row(&self) -> Row {
        let style = if self.state == StepState::Failed { BAD } else { FAINT };
        let sign = if self.state == StepState::Running { "…" } else { "→" };
        let detail = styled_span(style, format!(" {sign} {}", self.detail).trim_end());
        Row::from_iter([styled_span(FAINT, "  ├ "), styled_span(PLAIN, &self.label), detail])
    }
}

/// The last lines that a Script or a command has printed.
fn output_tail_rows(output: &Output, width: usize) -> Vec<Row> {
    let lines: Vec<&str> = without_status(output).trim_matches('\n').lines().collect();
    // Hiding a single line would save no row.
    let hidden = if lines.len() > OUTPUT_LINES + 1 { lines.len() - OUTPUT_LINES } else { 0 };

    let mut rows = Vec::new();
    if hidden > 0 {
        rows.push(more_lines_row("  │ ", hidden));
    }
    for line in &lines[hidden..] {
        rows.push(clip(&row(FAINT, format!("  │ {line}")), width));
    }
    rows
}

/// The summary repeats the status, which is the last line of a call that ended by itself, and the
/// first line of a call that was interrupted.
fn without_status(output: &Output) -> &str {
    match output.text.split_once('\n') {
        Some((first_line, printed)) if output.is_error && first_line == output.summary => printed,
        _ => output.text.rsplit_once('\n').map_or("", |(printed, _)| printed),
    }
}

/// A call's whole input: its program or command as code, and every other field by name.
pub(super) fn input_rows(tool: &str, input: &Value, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, value) in input.as_object().into_iter().flatten() {
        let lines = match (tool, name.as_str(), value.as_str()) {
            ("Script", "script", Some(source)) => code_rows("js", source),
            ("Execute", "command", Some(command)) => code_rows("sh", command),
            (.., text) => {
                let text = text.map_or_else(|| value.to_string(), Into::into);
                vec![Row::from_iter([
                    styled_span(FAINT, format!("{name}: ")),
                    styled_span(PLAIN, text),
                ])]
            }
        };
        for line in &lines {
            rows.extend(wrap_with_prefix(styled_span(PLAIN, "  "), line, width));
        }
    }
    rows
}

fn code_rows(language: &str, source: &str) -> Vec<Row> {
    CodeHighlighter::default().rows(language, &format!("{}\n", source.trim_matches('\n')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_command_keeps_its_last_line() {
        assert_eq!(without_status(&Output::error("Interrupted.\n101\n102")), "101\n102");
        assert_eq!(without_status(&Output::text("101\n102\n[exit 0]")), "101\n102");
    }
}
