//! The menus that commands open, and the actions that any menu or dialog can lead to.

use std::path::{Path, PathBuf};

use troupe_actors::journal::{Restore, Summary};
use troupe_actors::provider::KeyState;
use troupe_actors::{
    Autonomy, Decision, JobId, KnownModel, ModelName, RunningJob, SessionId, text,
};
use troupe_daemon::protocol::PastPrompt;

use crate::output::time::{format_duration, now};
use crate::tui::input::{Menu, MenuItem, TypingMode};

/// What the user has chosen in a menu or a dialog. A `seq` names the record that asked.
#[derive(Clone)]
pub(super) enum Action {
    AnswerApproval {
        seq: u64,
        decision: Decision,
    },
    AnswerQuestion {
        seq: u64,
        answer: String,
    },
    /// Text that was typed instead of a choice, for an approval or else for a plan.
    AnswerInWords {
        approval: Option<u64>,
        text: String,
    },
    /// Carry out the plan at this level.
    ApprovePlan(Autonomy),
    Dismiss,
    OpenSession(SessionId),
    SetModel(String),
    /// Ask what a rewind to before the prompt with this number should do with the files.
    ChooseRewindPoint(usize),
    Rewind {
        number: usize,
        restore: Restore,
    },
    StopJob(JobId),
}

/// A session that has a tab, as the `/sessions` menu lists it.
pub(super) struct OpenSession<'a> {
    pub(super) id: &'a SessionId,
    pub(super) title: &'a str,
    pub(super) state: &'static str,
}

/// Typing filters the list, and only a listed item can be chosen.
const FILTER_ONLY: TypingMode<Action> = TypingMode::Filter(|_| None);

/// Lists the current model, then the models whose keys are set, then the other usable models.
pub(super) fn models(mut models: Vec<KnownModel>, current: &ModelName) -> Menu<Action> {
    models.retain(KnownModel::is_usable);
    models.sort_by_key(|model| {
        (model.name != *current, !matches!(model.key, KeyState::Present(_) | KeyState::Command))
    });

    let mut items = Vec::new();
    if models.first().is_none_or(|model| model.name != *current) {
        items.push(MenuItem::new(current.to_string(), "", Action::Dismiss));
    }
    for model in models {
        let mut remark = format!("{}k", model.window / 1000);
        if let Some(prices) = model.prices {
            remark += &format!(" · ${} in, ${} out", prices.input, prices.output);
        }
        let name = model.name.to_string();
        items.push(MenuItem::new(name.clone(), remark, Action::SetModel(name)));
    }
    items.push(MenuItem::new("auto", "the router chooses", Action::SetModel("auto".into())));

    let typing = TypingMode::Filter(|name| Some(Action::SetModel(name)));
    Menu::new("Which model? Any provider/model will do.", items, typing)
}

pub(super) fn jobs(jobs: Vec<RunningJob>) -> Menu<Action> {
    let mut items = Vec::new();
    for RunningJob { id, label, started, output, .. } in jobs {
        let mut remark = format_duration(now().since(started));
        if let Some(last_line) = output.lines().rfind(|line| !line.trim().is_empty()) {
            remark += &format!(" · {}", text::first_line(last_line, 80));
        }
        items.push(MenuItem::new(format!("{id} {label}"), remark, Action::StopJob(id)));
    }
    Menu::new("Running jobs", items, FILTER_ONLY).with_hint("enter stops the job · esc goes back")
}

/// Lists the open sessions, then the stored sessions that are not open.
pub(super) fn sessions(open: &[OpenSession<'_>], stored: &[Summary]) -> Menu<Action> {
    let item = |id: &SessionId, title: &str, state: &str| {
        let title = if title.is_empty() { "(no prompt yet)" } else { title };
        MenuItem::new(title, format!("{id} · {state}"), Action::OpenSession(id.clone()))
    };

    let mut items = Vec::new();
    for session in open {
        items.push(item(session.id, session.title, session.state));
    }
    for summary in stored {
        if open.iter().all(|session| *session.id != summary.session_id) {
            let age = format_duration(now().since(summary.updated));
            items.push(item(&summary.session_id, &summary.title, &format!("{age} ago")));
        }
    }
    Menu::new("This folder's sessions", items, FILTER_ONLY)
}

/// Lists the prompts that a rewind can go back to, the latest first.
pub(super) fn past_prompts(prompts: &[PastPrompt]) -> Menu<Action> {
    let mut items = Vec::new();
    for (index, prompt) in prompts.iter().enumerate().rev() {
        let number = index + 1;
        let label = format!("{number}. {}", text::first_line(&prompt.text, 100));
        items.push(MenuItem::new(label, "", Action::ChooseRewindPoint(number)));
    }
    Menu::new("Go back to before which prompt?", items, FILTER_ONLY)
}

pub(super) fn rewind_files(number: usize) -> Menu<Action> {
    let undo = Action::Rewind { number, restore: Restore::Files };
    let keep = Action::Rewind { number, restore: Restore::Nothing };
    let items = vec![
        MenuItem::new("Undo the agent's edits too", "(and what its commands did)", undo),
        MenuItem::new("Leave the files as they are", "", keep),
    ];
    Menu::new("And the files?", items, TypingMode::SelectByDigit)
}

/// Asks whether to restore files that something other than the session has changed too.
pub(super) fn rewind_conflicts(number: usize, paths: &[PathBuf], cwd: &Path) -> Menu<Action> {
    let names: Vec<_> =
        paths.iter().map(|path| path.strip_prefix(cwd).unwrap_or(path).to_string_lossy()).collect();
    let names = names.join(", ");
    let title = format!("Something else has changed these too: {}", text::clip(&names, 400));

    let force = Action::Rewind { number, restore: Restore::FilesByForce };
    let items = vec![
        MenuItem::new("Do not rewind", "", Action::Dismiss),
        MenuItem::new("Restore them anyway", "", force),
    ];
    Menu::new(title, items, TypingMode::SelectByDigit)
}
