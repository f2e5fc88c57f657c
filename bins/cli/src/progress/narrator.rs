//! Events in plain words.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anstyle::Style;
use serde_json::Value;
use troupe_actors::cache::{CacheCheck, Finding};
use troupe_actors::router::Reason;
use troupe_actors::tools::call_label;
use troupe_actors::{
    CallId, Event, HookOutcome, HookPoint, Note, Outcome, Output, SessionId, Tally, Todo,
    TodoStatus, Topic, text,
};

use super::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARN, paint, short, spending};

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
                let cache = reply.cache.map_or_else(String::new, |check| self.cache(&check));
                let is_due = reply.calls().next().is_some() || self.detail == Detail::Full;
                return if is_due { cache + &std::mem::take(&mut self.held) } else { cache };
            }
            Event::RunEnded { .. } => {
                self.held.clear();
                return if self.detail == Detail::Brief { "\n".into() } else { String::new() };
            }
            Event::RunStarted { recovered: true, .. } => {
                line(WARN, "↻ Taking up the run where a crash left it")
            }
            Event::Restarted { cause, .. } => {
                line(WARN, format!("↻ Restarting the turn loop: {cause}"))
            }
            Event::Request { attempt: 1, summary: Some(_) } => {
                line(FAINT, "… summarizing the history to free the window")
            }
            Event::Compacted { tokens_before, summary, .. } => line(
                WARN,
                format!(
                    "≡ Compacted about {tokens_before} tokens of history to a summary of {}",
                    text::tokens(summary)
                ),
            ),
            Event::RequestFailed { failure, retry_in_ms: Some(0) } => {
                line(WARN, format!("↻ {failure}"))
            }
            Event::RequestFailed { failure, retry_in_ms: Some(wait) } => {
                line(WARN, format!("↻ {failure}; retrying in {:.1}s", *wait as f64 / 1e3))
            }
            Event::Routed(route) => {
                let style = if route.reason == Reason::Task { FAINT } else { WARN };
                line(style, format!("→ {}: {}", route.to, route.message))
            }
            Event::CacheRenewed { .. } => line(FAINT, "… the cache is kept alive"),
            Event::Warning { message } => line(WARN, format!("! {message}")),
            Event::Note(note) => Self::note(note),
            Event::ToolCall { call, tool, input } => self.call(*call, tool, input),
            Event::ToolResult { call, tool, output, .. } => self.result(*call, tool, output),
            Event::JobEnded { job, output } => line(
                if output.is_error { BAD } else { PLAIN },
                format!("● Job {job} ended: {}", output.summary),
            ),
            Event::Hook(run) => match (run.outcome, run.point) {
                (HookOutcome::Failed, _)
                | (HookOutcome::Blocked, HookPoint::SessionStart | HookPoint::PostToolUse) => {
                    let command = text::first_line(&run.command, 60);
                    line(WARN, format!("! {:?} hook `{command}`: {}", run.point, run.message))
                }
                // The rest show as a call's result, a nudge or the run's end.
                _ => String::new(),
            },
            Event::Asleep => line(FAINT, "… asleep until a job ends"),
            Event::AgentStarted { call, agent, kind } => self.agent(*call, agent, kind),
            Event::AgentSpent { agent, total, doing } if self.followed.contains(agent) => {
                line(FAINT, format!("  ┆ {agent}, turn {}: {doing}", total.all_turns()))
            }
            Event::Todos { todos } => Self::todos(todos),
            _ => String::new(),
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

    fn cache(&self, CacheCheck { finding, lost_tokens, .. }: &CacheCheck) -> String {
        let style = match finding {
            Finding::First | Finding::Appended => return String::new(),
            Finding::Broke { cause: Some(_), .. } if self.detail == Detail::Brief => {
                return String::new();
            }
            Finding::Broke { cause: None, .. } => WARN,
            _ => FAINT,
        };
        line(style, format!("! The cache lost {} tokens: {finding}", short(*lost_tokens)))
    }

    fn note(note: &Note) -> String {
        match note.topic {
            Topic::Nudge => line(WARN, format!("! Nudged: {}", first_sentence(&note.text))),
            Topic::Jobs if note.cause.is_some() => {
                line(WARN, format!("! Woken: {}", first_sentence(&note.text)))
            }
            Topic::Jobs => {
                let jobs = Vec::from_iter(note.delivers.iter().map(ToString::to_string));
                line(FAINT, format!("… the model is given the result of {}", jobs.join(", ")))
            }
            _ => String::new(),
        }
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

/// A note's first sentence gives its cause; the rest is advice to the model.
fn first_sentence(text: &str) -> &str {
    text.split_once(". ").map_or(text, |(first, _)| first)
}
