//! A run's events, as lines.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anstyle::Style;
use serde_json::Value;
use troupe_actors::tools::call_label;
use troupe_actors::{CallId, Event, Outcome, Output, SessionId, Tally, Todo, TodoStatus, text};

use super::Notice;
use super::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARN, paint, spending};

const LINE_CHARS: usize = 160;

/// How much to tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// The start of each Script, of its calls and of its output.
    Brief,
    /// Whole Scripts, and the prompts and answers too.
    Full,
}

pub(crate) struct Narrator {
    detail: Detail,
    /// The labels of calls that are running.
    labels: HashMap<CallId, String>,
    /// How many calls of each running Script have been shown.
    shown: HashMap<CallId, usize>,
    /// The sub-agents whose turns are shown.
    followed: HashSet<SessionId>,
    /// Words that are the run's answer unless more follows.
    held: String,
}

impl Narrator {
    pub(crate) fn new(detail: Detail) -> Self {
        Self {
            detail,
            labels: HashMap::new(),
            shown: HashMap::new(),
            followed: HashSet::new(),
            held: String::new(),
        }
    }

    /// The lines for `event`, if any.
    pub(crate) fn tell(&mut self, event: &Event) -> String {
        let told = match event {
            Event::Prompt { text, .. } if self.detail == Detail::Full => {
                format!("\n{}", self.quote(STRONG, "> ", text, 10))
            }
            Event::Response(reply) => {
                let words = Some(reply.text()).filter(|words| !words.trim().is_empty());
                self.held += &words
                    .map_or_else(String::new, |it| format!("\n{}\n", paint(PLAIN, it.trim())));
                let tells_all = self.detail == Detail::Full;
                let cache = notice(reply.cache.and_then(|it| Notice::of_cache(&it, tells_all)));
                let is_due = reply.calls().next().is_some() || tells_all;
                return if is_due { cache + &std::mem::take(&mut self.held) } else { cache };
            }
            Event::RunEnded { .. } => {
                self.held.clear();
                return if self.detail == Detail::Brief { "\n".into() } else { String::new() };
            }
            Event::ToolCall { call, tool, input } => self.call(*call, tool, input),
            Event::ToolResult { call, tool, output, .. } => self.result(*call, tool, output),
            Event::JobEnded { job, output } => line(
                if output.is_error { BAD } else { PLAIN },
                format!("● Job {job} ended: {}", output.summary),
            ),
            Event::AgentStarted { call, agent, kind } => self.agent(*call, agent, kind),
            Event::AgentSpent { agent, total, doing } if self.followed.contains(agent) => {
                line(FAINT, format!("  ┆ {agent}, turn {}: {doing}", total.all_turns()))
            }
            Event::Todos { todos } => Self::todos(todos),
            event => notice(Notice::of(event)),
        };
        if told.is_empty() { told } else { std::mem::take(&mut self.held) + &told }
    }

    /// How a run ended, and what it spent.
    pub(crate) fn ending(outcome: &Outcome, tally: &Tally, took: Option<Duration>) -> String {
        let took = took.map(|took| format!(" · {:.1}s", took.as_secs_f64())).unwrap_or_default();
        let spent = paint(FAINT, spending(tally) + &took);
        match outcome {
            Outcome::Done => format!("\n{} {spent}\n", paint(GOOD, "Done ·")),
            Outcome::Stopped { message, .. } => {
                format!("{} {}\n{spent}\n", paint(WARN, "Stopped:"), paint(PLAIN, message))
            }
            Outcome::Failed { message } if *tally == Tally::default() => {
                format!("{} {}\n", paint(BAD, "error:"), paint(PLAIN, message))
            }
            Outcome::Failed { message } => {
                format!("{} {}\n{spent}\n", paint(BAD, "error:"), paint(PLAIN, message))
            }
            _ => spent + "\n",
        }
    }

    pub(super) fn todos(todos: &[Todo]) -> String {
        let style = |todo: &Todo| match todo.status {
            TodoStatus::Completed => FAINT,
            TodoStatus::InProgress => STRONG,
            TodoStatus::Pending => PLAIN,
        };
        todos.iter().map(|todo| line(style(todo), format!("  {todo}"))).collect()
    }

    fn call(&mut self, call: CallId, tool: &str, input: &Value) -> String {
        if let (None, "Script", Some(source)) = (call.parent(), tool, input["script"].as_str()) {
            self.shown.insert(call, 0);
            return line(STRONG, "● Script") + &self.quote(FAINT, "  │ ", source, 12);
        }
        let label = call_label(tool, input);
        // A command may take long, so it is shown as it starts too.
        let told = match (tool, call.parent()) {
            ("Execute", None) => line(STRONG, format!("● {label}")),
            ("Execute", Some(script)) if self.may_show(script, 2) => {
                line(PLAIN, format!("  ├ {label} …"))
            }
            _ => String::new(),
        };
        self.labels.insert(call, label);
        told
    }

    /// Of a Script's many sub-agents, only the first few are followed.
    fn agent(&mut self, call: CallId, agent: &SessionId, kind: &str) -> String {
        let label = self.labels.get(&call).map_or("Task", String::as_str);
        let told = match call.parent() {
            None => line(STRONG, format!("● {label} … {kind} {agent}")),
            Some(script) if self.may_show(script, 1) => {
                self.shown.entry(script).and_modify(|shown| *shown += 1);
                line(PLAIN, format!("  ├ {label} … {kind} {agent}"))
            }
            Some(_) => return String::new(),
        };
        self.followed.insert(agent.clone());
        told
    }

    fn result(&mut self, call: CallId, tool: &str, output: &Output) -> String {
        let label = self.labels.remove(&call);
        let (has_heading, label) =
            (label.is_some() && tool == "Execute", label.unwrap_or_else(|| tool.into()));
        let (summary, style) = (&output.summary, if output.is_error { BAD } else { PLAIN });
        if let Some(script) = call.parent() {
            // Changes and failures matter more than reads.
            let weight = if output.changed || output.is_error { 3 } else { 1 };
            if !self.may_show(script, weight) {
                return String::new();
            }
            self.shown.entry(script).and_modify(|shown| *shown += 1);
            return line(style, format!("  ├ {label} → {summary}"));
        }
        if self.shown.remove(&call).is_none() && !has_heading {
            return line(style, format!("● {label} → {summary}"));
        }
        // The last line is the status, which the summary stands for.
        let printed = output.text.rsplit_once('\n').map_or("", |(printed, _)| printed);
        line(style, format!("  └ {summary}")) + &self.quote(FAINT, "    ", printed, 6)
    }

    fn may_show(&self, script: CallId, weight: usize) -> bool {
        self.shown.get(&script).is_some_and(|&shown| shown < self.room(8) * weight)
    }

    fn room(&self, lines: usize) -> usize {
        if self.detail == Detail::Full { lines * 5 } else { lines }
    }

    /// The first lines of `text`, each behind `margin`.
    fn quote(&self, style: Style, margin: &str, text: &str, lines: usize) -> String {
        let mut rest = text.trim_matches('\n').lines();
        let shown = rest.by_ref().take(self.room(lines));
        let shown: String =
            shown.map(|it| line(style, format!("{margin}{it}").trim_end())).collect();
        match rest.count() {
            0 => shown,
            more => shown + &line(FAINT, format!("{margin}… {}", text::count(more, "more line"))),
        }
    }
}

/// One line, however many `words` has.
fn line(style: Style, words: impl AsRef<str>) -> String {
    let words = words.as_ref().replace('\n', " ");
    // What the runtime says of a retry, a nudge or an error is worth reading whole.
    let kept =
        text::head(&words, if style == WARN || style == BAD { 3 * LINE_CHARS } else { LINE_CHARS });
    paint(style, format_args!("{kept}{}", if kept.len() < words.len() { "…" } else { "" })) + "\n"
}

fn notice(notice: Option<Notice>) -> String {
    notice.map_or_else(String::new, |it| line(if it.is_warning { WARN } else { FAINT }, it.words))
}
