//! Sending what the user has typed. A prompt that is not taken goes back to the editor.

use std::time::Duration;

use futures_util::FutureExt;
use troupe_actors::{Autonomy, Outcome, Schema, SessionId, StopReason};
use troupe_daemon::protocol::{Attachment, Cause, Fault, Prompt, Ran, TextMask};

use super::App;
use super::dialog::Dialog;
use super::tab::Ending;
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
        let mut prompt = self.compose(index, &text);
        let tab = &mut self.tabs[index];
        tab.dialog.take_if(|dialog| dialog.asked.is_none());
        tab.sent.push_back(text.clone());
        let (session, id) = (tab.session.clone(), tab.session.id().clone());
        if tab.is_busy() {
            self.then(session.steer(prompt), move |app, steered| app.steered(&id, text, steered));
        } else {
            prompt.schema = self.schema.take().map(|schema| serde_json::json!(schema));
            self.await_run(index, session.run(prompt), Some(text));
        }
    }

    /// No journal has a queued prompt, so the history keeps it through a crash.
    pub(super) fn enqueue(&mut self, index: usize, text: String) {
        let (masked, tab) = (self.masked(&text), &mut self.tabs[index]);
        tab.queue.push_back(text);
        tab.unstored += 1;
        let id = tab.session.id().clone();
        self.then(masked, move |app, masked| {
            masked.iter().for_each(|text| app.history.store(text));
            app.tab_of(&id)
                .into_iter()
                .for_each(|tab| tab.unstored = tab.unstored.saturating_sub(1));
        });
    }

    pub(super) fn masked(&self, text: &str) -> impl Future<Output = Result<String, Fault>> + use<> {
        self.backend.client.call(TextMask { text: text.into(), cwd: Some(self.project.clone()) })
    }

    fn compose(&mut self, index: usize, text: &str) -> Prompt {
        let (tab, mut prompt) = (&mut self.tabs[index], Prompt::from(text));
        prompt.attach_named_skill(&tab.session.opened.skills);
        for path in image_paths(text, &tab.status.cwd) {
            match troupe_actors::Attachment::image(&path) {
                Ok(_) => prompt.attachments.push(Attachment::ImageFile(path)),
                // The prompt may be about just that.
                Err(error) => tab.conversation.notice(WARN, format!("! Not attached: {error}")),
            }
        }
        prompt
    }

    fn steered(&mut self, id: &SessionId, text: String, steered: Result<(), Fault>) {
        let Some(index) = self.place_of(id) else { return };
        let (tab, Err(error)) = (&mut self.tabs[index], steered) else { return };
        tab.sent.iter().position(|it| *it == text).and_then(|at| tab.sent.remove(at));
        match error.data {
            Cause::NotRunning if tab.is_busy() => self.enqueue(index, text),
            Cause::NotRunning => self.send(index, text),
            _ => {
                tab.conversation.fail(error);
                tab.give_back([text]);
            }
        }
    }

    /// `prompt` is the one that begins it, if one does.
    pub(super) fn await_run(
        &mut self,
        index: usize,
        run: impl Future<Output = Result<Ran, Fault>> + 'a,
        prompt: Option<String>,
    ) {
        self.await_ending(index, run.map(|ran| Ending { result: ran.map(Some), prompt }));
    }

    fn await_ending(&mut self, index: usize, ending: impl Future<Output = Ending> + 'a) {
        self.tabs[index].runs += 1;
        let id = self.tabs[index].session.id().clone();
        self.then(ending, move |app, ending| {
            if let Some(tab) = app.tab_of(&id) {
                tab.endings.push_back(ending);
            }
        });
    }

    /// Deals with the runs that have ended, and awaits any that another client has begun.
    pub(super) fn follow_runs(&mut self) {
        for index in 0..self.tabs.len() {
            while let Some(ending) = self.tabs[index].ending() {
                self.ran(index, ending);
            }
            let tab = &mut self.tabs[index];
            let seq = tab.conversation.seq();
            if !tab.is_busy() && tab.conversation.is_running() && tab.joined_at < seq {
                tab.joined_at = seq;
                let ran = tab.session.wait().map(|it| it.ok().flatten());
                self.await_ending(index, ran.map(|ran| Ending { result: Ok(ran), prompt: None }));
            }
        }
    }

    fn ran(&mut self, index: usize, Ending { result, prompt }: Ending) {
        let tab = &mut self.tabs[index];
        (tab.runs, tab.is_status_stale) = (tab.runs.saturating_sub(1), true);
        let refused = tab.sent.pop_front_if(|sent| Some(&*sent) == prompt.as_ref());
        let (is_done, is_plan) = match &result {
            Ok(Some(Ran { result, .. })) => (result.outcome == Outcome::Done, result.is_plan),
            _ => (false, false),
        };
        match result.map(|ran| ran.map(|ran| ran.result.outcome)) {
            Err(error) => tab.conversation.fail(error),
            Ok(Some(Outcome::Stopped { reason: StopReason::Interrupted, .. })) => {}
            // A run that never began has no record to say so.
            Ok(Some(Outcome::Stopped { message, .. } | Outcome::Failed { message }))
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
