//! The wording of what the runtime does by itself: retries, nudges, compactions and so on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::router::RouteReason;
use troupe_core::{
    Approval, CacheCheck, CacheStatus, Event, Failure, HookOutcome, HookRun, JobId, Note, NoteKind,
    NudgeCause, Outcome, StopReason, text,
};

use crate::call_label;

/// A retry that is further off than this is given in minutes and hours.
const LONG_RETRY_WAIT: Duration = Duration::from_secs(100);

/// Something that the runtime did, worded for the user. Each front end chooses which kinds to show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// What happened.
    pub kind: NoticeKind,
    /// How much attention it deserves.
    pub tone: NoticeTone,
    /// Plain text. It may quote a provider, a hook or a tool, so escape it before showing it.
    pub text: String,
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A run continues after a crash or a suspension.
    Recovered,
    /// The turn loop is restarted.
    Restarted,
    /// A failed request will be sent again.
    Retry,
    /// The router has chosen a model.
    Routed,
    /// The user has asked for a compaction during a run.
    CompactionQueued,
    /// The model is asked for a summary of the history.
    Compacting,
    /// A summary has replaced the history.
    Compacted,
    /// The provider's cache entry was kept alive.
    CacheRenewed,
    /// A request missed the cache, though the session changed nothing on purpose.
    CacheLost,
    /// A request missed the cache because of a deliberate change.
    CacheRewritten,
    /// A warning that does not stop the run.
    Warning,
    /// The supervisor has told the model to change course.
    Nudge,
    /// The run's `verify` command has started, passed or failed.
    Verify,
    /// A hook has failed, objected, or left a message for the user.
    Hook,
    /// A hook has changed a call's input.
    InputRewritten,
    /// The user has attached an image or a skill to a prompt.
    Attachment,
    /// A call goes on in the background.
    JobStarted,
    /// A job has ended.
    JobEnded,
    /// The model is given the results of jobs.
    JobsDelivered,
    /// The model waits for its jobs.
    Asleep,
    /// The model is woken although its jobs have not ended.
    Woken,
    /// An approval or a question has been answered.
    Answered,
    /// The user has changed the autonomy level.
    AutonomySet,
    /// The session works in a worktree.
    Worktree,
    /// The session continues as a copy of another.
    Forked,
    /// Turns were taken back.
    Rewound,
    /// The user or the supervisor has stopped the run.
    RunStopped,
    /// The run has failed.
    RunFailed,
    /// A kind that a later release added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// How much attention a notice deserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoticeTone {
    /// Routine information.
    Quiet,
    /// Something was granted.
    Good,
    /// Something did not go as planned.
    Warn,
    /// Something failed.
    Bad,
}

impl Notice {
    fn new(kind: NoticeKind, tone: NoticeTone, text: impl Into<String>) -> Self {
        Self { kind, tone, text: text.into() }
    }

    fn quiet(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self::new(kind, NoticeTone::Quiet, text)
    }

    fn warn(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self::new(kind, NoticeTone::Warn, text)
    }

    /// The notice for an event that can be worded without knowing earlier records.
    pub(crate) fn for_event(event: &Event) -> Option<Self> {
        use NoticeKind as Kind;

        let notice = match event {
            Event::RunStarted { recovered: true, .. } => {
                Self::warn(Kind::Recovered, "Resuming the run where it was cut short")
            }
            Event::Restarted { cause, .. } => {
                Self::warn(Kind::Restarted, format!("Restarting the turn loop: {cause}"))
            }
            Event::RequestFailed { failure, retry_in_ms: Some(wait_ms) } => {
                Self::for_retry(failure, Duration::from_millis(*wait_ms))
            }
            Event::Routed(route) => {
                let is_planned = route.reason == RouteReason::Task;
                let tone = if is_planned { NoticeTone::Quiet } else { NoticeTone::Warn };
                Self::new(Kind::Routed, tone, format!("{}: {}", route.to, route.message))
            }
            Event::CompactionAsked { alone: false } => Self::quiet(
                Kind::CompactionQueued,
                "The history will be summarized before the next step",
            ),
            Event::Request { attempt: 1, summary: Some(_), .. } => {
                Self::quiet(Kind::Compacting, "Summarizing the history to free the window")
            }
            Event::Compacted { tokens_before, summary, .. } => {
                let tokens_after = text::estimate_tokens(summary);
                let text = format!(
                    "Compacted about {tokens_before} tokens of history to a summary of {tokens_after}"
                );
                Self::warn(Kind::Compacted, text)
            }
            Event::CacheRenewed { .. } => {
                Self::quiet(Kind::CacheRenewed, "The cache is kept alive")
            }
            Event::Response(reply) => Self::for_cache_check(reply.cache.as_ref()?)?,
            Event::Warning { message } => Self::warn(Kind::Warning, message),
            Event::Note(note) => Self::for_note(note)?,
            Event::VerifyStarted { command } => {
                Self::quiet(Kind::Verify, format!("Verifying: {}", text::first_line(command, 200)))
            }
            Event::VerifyEnded { problem: None } => {
                Self::new(Kind::Verify, NoticeTone::Good, "Verify passed")
            }
            Event::VerifyEnded { problem: Some(problem) } => {
                let reason = problem.lines().next().unwrap_or_default().trim_end_matches(':');
                Self::warn(Kind::Verify, format!("Verify {reason}"))
            }
            Event::Hook(run) => Self::for_hook(run)?,
            Event::InputRewritten { .. } => {
                Self::quiet(Kind::InputRewritten, "A hook has changed the call's input")
            }
            Event::JobStarted { job, label, .. } => Self::quiet(
                Kind::JobStarted,
                format!("Job {job} goes on in the background: {label}"),
            ),
            Event::JobEnded { job, output } => {
                let tone = if output.is_error { NoticeTone::Bad } else { NoticeTone::Quiet };
                Self::new(Kind::JobEnded, tone, format!("Job {job} ended: {}", output.summary))
            }
            Event::Asleep => Self::quiet(Kind::Asleep, "Asleep until a job ends"),
            Event::AutonomySet { auto } => {
                Self::quiet(Kind::AutonomySet, format!("The level is now {auto}"))
            }
            Event::WorktreePlanned(worktree) => Self::quiet(
                Kind::Worktree,
                format!("Working in a worktree, on the branch {}", worktree.branch),
            ),
            Event::Forked { from } => {
                Self::quiet(Kind::Forked, format!("From here on, a copy of {from}"))
            }
            Event::Rewound { .. } => Self::quiet(Kind::Rewound, "Rewound to here"),
            Event::RunEnded { outcome, .. } => Self::for_outcome(outcome)?,
            _ => return None,
        };
        Some(notice)
    }

    pub(crate) fn for_approval(approval: &Approval, allowed: bool) -> Self {
        let label = call_label(&approval.tool, &approval.input);
        if allowed {
            Self::new(NoticeKind::Answered, NoticeTone::Good, format!("Allowed: {label}"))
        } else {
            Self::warn(NoticeKind::Answered, format!("Not allowed: {label}"))
        }
    }

    pub(crate) fn for_answer(answer: Option<&str>) -> Self {
        match answer {
            Some(answer) => Self::quiet(NoticeKind::Answered, format!("You answered: {answer}")),
            None => Self::quiet(NoticeKind::Answered, "Not answered"),
        }
    }

    fn for_retry(failure: &Failure, wait: Duration) -> Self {
        let text = if wait.is_zero() {
            failure.to_string()
        } else if wait < LONG_RETRY_WAIT {
            format!("{failure}; retrying in {:.1}s", wait.as_secs_f64())
        } else {
            let whole_seconds = Duration::from_secs(wait.as_secs());
            format!("{failure}; retrying in {}", humantime::format_duration(whole_seconds))
        };
        Self::warn(NoticeKind::Retry, text)
    }

    fn for_cache_check(check: &CacheCheck) -> Option<Self> {
        let (kind, tone) = match check.finding {
            CacheStatus::First | CacheStatus::Appended => return None,
            CacheStatus::Broke { cause: Some(_), .. } => {
                (NoticeKind::CacheRewritten, NoticeTone::Quiet)
            }
            CacheStatus::Broke { cause: None, .. } => (NoticeKind::CacheLost, NoticeTone::Warn),
            _ => (NoticeKind::CacheLost, NoticeTone::Quiet),
        };
        let tokens = format_token_count(check.lost_tokens);
        Some(Self::new(kind, tone, format!("The cache lost {tokens} tokens: {}", check.finding)))
    }

    fn for_note(note: &Note) -> Option<Self> {
        // The first sentence gives the cause, and the rest is advice to the model.
        let cause = note.text.split_once(". ").map_or(note.text.as_str(), |(first, _)| first);
        let notice = match note.topic {
            NoteKind::Nudge if note.cause == Some(NudgeCause::FailedVerify) => {
                Self::quiet(NoticeKind::Verify, "The model is given the output, and tries again")
            }
            NoteKind::Nudge => Self::warn(NoticeKind::Nudge, format!("Nudged: {cause}")),
            NoteKind::Jobs if note.cause.is_some() => {
                Self::warn(NoticeKind::Woken, format!("Woken: {cause}"))
            }
            NoteKind::Jobs => {
                let jobs: Vec<String> = note.delivers.iter().map(JobId::to_string).collect();
                let text = format!("The model is given the result of {}", jobs.join(", "));
                Self::quiet(NoticeKind::JobsDelivered, text)
            }
            NoteKind::Attachment => {
                let action = text::first_line(note.text.trim_start_matches("The user "), 200);
                Self::quiet(NoticeKind::Attachment, format!("You {action}"))
            }
            _ => return None,
        };
        Some(notice)
    }

    fn for_hook(run: &HookRun) -> Option<Self> {
        // An objection that blocks something already shows as a call's result, a nudge or the
        // run's end.
        let shows_message = match run.outcome {
            HookOutcome::Failed => true,
            HookOutcome::Blocked => !run.point.can_block() && !run.stops_run,
            _ => false,
        };

        let mut parts = Vec::new();
        if shows_message && !run.message.is_empty() {
            parts.push(run.message.as_str());
        }
        if !run.notice.is_empty() {
            parts.push(run.notice.as_str());
        }
        if parts.is_empty() {
            return None;
        }

        let command = text::first_line(&run.command, 60);
        let text = format!("{:?} hook `{command}`: {}", run.point, parts.join(" "));
        Some(Self::warn(NoticeKind::Hook, text))
    }

    fn for_outcome(outcome: &Outcome) -> Option<Self> {
        match outcome {
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
                Some(Self::warn(NoticeKind::RunStopped, "Interrupted"))
            }
            Outcome::Stopped { message, .. } => {
                Some(Self::warn(NoticeKind::RunStopped, format!("Stopped: {message}")))
            }
            Outcome::Failed { message } => {
                Some(Self::new(NoticeKind::RunFailed, NoticeTone::Bad, message))
            }
            _ => None,
        }
    }
}

/// Writes a number of tokens in few characters, such as `950`, `28.0k` or `1.25M`.
pub fn format_token_count(tokens: u64) -> String {
    match tokens {
        ..10_000 => tokens.to_string(),
        10_000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.2}M", tokens as f64 / 1e6),
    }
}
