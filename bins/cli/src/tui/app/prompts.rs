//! Sending what the user has typed. A prompt that is not taken goes back to the editor.

use std::time::Duration;

use troupe_actors::{
    Attachment, Autonomy, Error, Outcome, Prompt, RunResult, Schema, SessionId, StopReason,
};

use super::App;
use super::dialog::Dialog;
use crate::tui::input::image_paths;
use crate::tui::text::theme::WARN;

/// A run is not given the levels that are only passed on the way to another.
const CYCLE_PAUSE: Duration = Duration::from_millis(600);

impl<'a> App<'a> {
    /// Takes what the command line gives.
    pub(crate) fn begin(&mut self, prompt: String, schema: Option<Schema>) {
        self.schema = schema;
        if !prompt.trim().is_empty() {
            self.send(self.current, prompt);
        }
    }

    /// Starts a run, or steers the one under way.
    pub(super) fn send(&mut self, index: usize, text: String) {
        self.apply_auto(index);
        let Some(mut prompt) = self.compose(index, &text) else {
            return self.tabs[index].give_back([text]);
        };
        let tab = &mut self.tabs[index];
        tab.dialog.take_if(|dialog| dialog.asked.is_none());
        tab.sent.push_back(text.clone());
        let (session, id) = (tab.session.clone(), tab.session.id().clone());
        if tab.is_busy() {
            self.then(session.steer(prompt), move |app, steered| app.steered(&id, text, steered));
        } else {
            prompt.schema = self.schema.take();
            self.await_run(index, session.run(prompt), Some(text));
        }
    }

    /// No journal has a queued prompt, so the history keeps it through a crash.
    pub(super) fn enqueue(&mut self, index: usize, text: String) {
        self.history.store(&self.runtime.masked(&text));
        self.tabs[index].queue.push_back(text);
    }

    fn compose(&mut self, index: usize, text: &str) -> Option<Prompt> {
        let (tab, mut prompt) = (&mut self.tabs[index], Prompt::new(text));
        let name = text.strip_prefix('/').and_then(|it| it.split_whitespace().next());
        if let Some(skill) = tab.session.skills().find(|skill| Some(&*skill.name) == name) {
            prompt = prompt
                .attach(Attachment::skill(skill).map_err(|it| tab.conversation.fail(it)).ok()?);
        }
        for path in image_paths(text, &tab.status.cwd) {
            match Attachment::image(&path) {
                Ok(image) => prompt = prompt.attach(image),
                // The prompt may be about just that.
                Err(error) => tab.conversation.notice(WARN, format!("! Not attached: {error}")),
            }
        }
        Some(prompt)
    }

    fn steered(&mut self, id: &SessionId, text: String, steered: Result<(), Error>) {
        let Some(index) = self.place_of(id) else { return };
        let (tab, Err(error)) = (&mut self.tabs[index], steered) else { return };
        tab.sent.iter().position(|it| *it == text).and_then(|at| tab.sent.remove(at));
        match error {
            Error::NotRunning if tab.is_busy() => self.enqueue(index, text),
            Error::NotRunning => self.send(index, text),
            error => {
                tab.conversation.fail(error);
                tab.give_back([text]);
            }
        }
    }

    /// `prompt` is the one that begins it, if one does.
    pub(super) fn await_run(
        &mut self,
        index: usize,
        run: impl Future<Output = Result<RunResult, Error>> + 'a,
        prompt: Option<String>,
    ) {
        self.tabs[index].runs += 1;
        let id = self.tabs[index].session.id().clone();
        self.then(run, move |app, result| {
            if let Some(index) = app.place_of(&id) {
                app.ran(index, result, prompt);
            }
        });
    }

    fn ran(&mut self, index: usize, result: Result<RunResult, Error>, prompt: Option<String>) {
        let tab = &mut self.tabs[index];
        tab.catch_up(None, &self.history);
        (tab.runs, tab.is_status_stale) = (tab.runs.saturating_sub(1), true);
        let refused = tab.sent.pop_front_if(|sent| Some(&*sent) == prompt.as_ref());
        let (is_done, is_plan) = match &result {
            Ok(result) => (result.outcome == Outcome::Done, result.is_plan),
            Err(_) => (false, false),
        };
        match result.map(|result| result.outcome) {
            Err(error) => tab.conversation.fail(error),
            Ok(Outcome::Stopped { reason: StopReason::Interrupted, .. }) => {}
            // A run that never began has no record to say so.
            Ok(Outcome::Stopped { message, .. } | Outcome::Failed { message })
                if refused.is_some() =>
            {
                tab.conversation.fail(message)
            }
            Ok(_) => {}
        }
        tab.give_back(refused);
        if tab.is_busy() {
            return;
        } else if !is_done {
            let queue = std::mem::take(&mut tab.queue);
            tab.give_back(queue);
        } else if let Some(next) = tab.queue.pop_front() {
            return self.send(index, next);
        } else if is_plan && tab.auto() == Autonomy::ReadOnly {
            tab.dialog = Some(Dialog::plan());
        }
        (tab.has_news, self.wants_bell) = (index != self.current, true);
    }

    pub(super) fn cycle_auto(&mut self) {
        let next = match self.tab().auto() {
            auto if auto >= self.ceiling => Autonomy::ReadOnly,
            Autonomy::ReadOnly => Autonomy::Low,
            Autonomy::Low => Autonomy::Medium,
            _ => Autonomy::High,
        };
        let tab = self.tab();
        tab.chosen_auto = Some(next);
        if !tab.is_busy() {
            return self.apply_auto(self.current);
        }
        let id = tab.session.id().clone();
        self.then(tokio::time::sleep(CYCLE_PAUSE), move |app, ()| {
            let place = app.place_of(&id).filter(|&it| app.tabs[it].chosen_auto == Some(next));
            place.into_iter().for_each(|index| app.apply_auto(index));
        });
    }

    pub(super) fn apply_auto(&mut self, index: usize) {
        let tab = &self.tabs[index];
        let Some(chosen) = tab.chosen_auto else { return };
        let id = tab.session.id().clone();
        self.then(tab.session.set_auto(chosen), move |app, given| {
            let (Some(index), Ok(given)) = (app.place_of(&id), given) else { return };
            let tab = &mut app.tabs[index];
            tab.chosen_auto.take_if(|it| *it == chosen);
            (tab.status.auto, tab.is_status_stale) = (given, true);
            if given < chosen && std::mem::replace(&mut app.ceiling, given) != given {
                let words = format!("! Your organisation's policy allows no more than {given}");
                tab.conversation.notice(WARN, words);
            }
        });
    }
}
