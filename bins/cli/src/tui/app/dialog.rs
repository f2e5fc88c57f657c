//! What a session asks of the user, and what comes of any menu's choice.

use std::time::Duration;

use troupe_actors::journal::Restore;
use troupe_actors::tools::call_label;
use troupe_actors::{Approval, Autonomy, Decision, JobId, Question, SessionId};

use super::App;
use crate::tui::conversation::Ask;
use crate::tui::input::{Item, Menu, Typing};
use crate::tui::text::spelled_out;
use crate::tui::text::theme::{FAINT, GOOD, WARN};

/// Keys that were meant for the prompt must not answer a dialog that has just come up.
const AFTER_TYPING: Duration = Duration::from_millis(400);
const HINT: &str = "enter chooses · esc interrupts";
/// A longer command is named by where it is shown.
const LONGEST_NAMED: usize = 70;
const GO_ON: &str = "I approve the plan. Go ahead.";

#[derive(Clone)]
pub(super) enum Action {
    Approve(u64, Decision),
    Respond(u64, String),
    /// Words in place of a choice. They refuse the approval, if one is asked, and go to the model.
    Instead(Option<u64>, String),
    GoOn(Autonomy),
    Nothing,
    Open(SessionId),
    Model(String),
    /// To before the prompt with this number; at first without saying what becomes of the files.
    Rewind(usize, Option<Restore>),
    StopJob(JobId),
}

pub(super) struct Dialog {
    /// The record that asks. A plan has none.
    pub(super) asked: Option<u64>,
    pub(super) menu: Menu<Action>,
    /// What a typed `y` and `n` stand for.
    yes_or_no: Option<[Action; 2]>,
}

impl Dialog {
    /// `place` is empty, or says how many more wait.
    fn approval(asked: u64, approval: &Approval, place: &str) -> Self {
        let [yes, always, no] = [Decision::Allow, Decision::AllowAlways, Decision::Deny]
            .map(|it| Action::Approve(asked, it));
        let is_short = |words: &str| words.len() <= LONGEST_NAMED && spelled_out(words) == words;
        let scope =
            approval.always.as_deref().map(|it| if is_short(it) { it } else { "just this" });
        let items = [
            Some(Item::new("Yes, once", "", yes.clone())),
            scope.map(|scope| Item::new("Always", format!("{scope}, in this session"), always)),
            Some(Item::new("No", "", no.clone())),
        ];
        let lines = approval.input["command"].as_str().map_or(1, |it| it.trim().lines().count());
        let title = match call_label(&approval.tool, &approval.input) {
            _ if lines > 1 => format!("Allow all {lines} lines above?{place}"),
            label if is_short(&label) => format!("Allow {label}?{place}"),
            _ => format!("Allow the {} above?{place}", approval.tool),
        };
        let instead = Box::new(move |text| Action::Instead(Some(asked), text));
        let typing = Typing::Answers("or refuse, and say what to do instead", instead);
        let menu = Menu::new(title, items.into_iter().flatten().collect(), typing).hint(HINT);
        Self { asked: Some(asked), menu, yes_or_no: Some([yes, no]) }
    }

    fn question(asked: u64, question: &Question, who: &str) -> Self {
        let answer = move |text: String| Action::Respond(asked, text);
        let items = question.options.iter().map(|it| Item::new(it, "", answer(it.clone())));
        let title = format!("{who} asks: {}", question.text);
        let hint = if question.options.is_empty() { "your answer" } else { "or your own answer" };
        let menu = Menu::new(title, items.collect(), Typing::Answers(hint, Box::new(answer)));
        Self {
            asked: Some(asked),
            menu: menu.hint("enter answers · esc interrupts"),
            yes_or_no: None,
        }
    }

    pub(super) fn plan() -> Self {
        let items = vec![
            Item::new("Yes, and let it edit files", "(low)", Action::GoOn(Autonomy::Low)),
            Item::new(
                "Yes, and also build, test and commit",
                "(medium)",
                Action::GoOn(Autonomy::Medium),
            ),
            Item::new("No, keep planning", "", Action::Nothing),
        ];
        let instead = Box::new(|text| Action::Instead(None, text));
        let typing = Typing::Answers("or say what to change", instead);
        let menu = Menu::new("Go ahead with this plan?", items, typing);
        let yes_or_no = Some([Action::GoOn(Autonomy::Low), Action::Nothing]);
        Self { asked: None, menu, yes_or_no }
    }

    /// The choice that `text` spells, for one who answers in words.
    pub(super) fn spelled(&self, text: &str) -> Option<Action> {
        let [yes, no] = self.yes_or_no.clone()?;
        match &*text.trim().to_lowercase() {
            "y" | "yes" => Some(yes),
            "n" | "no" => Some(no),
            _ => None,
        }
    }
}

impl App<'_> {
    /// Brings up the oldest thing that is asked, once all of it can go into the scrollback.
    pub(super) fn update_dialog(&mut self) {
        let tab = self.tab();
        let is_over =
            |it: &mut Dialog| it.asked.is_some_and(|it| !tab.conversation.asks.contains_key(&it));
        let answer = tab.dialog.take_if(is_over).map(|dialog| dialog.menu.typed.text());
        tab.give_back(answer.filter(|text| !text.is_empty()));
        let conversation = &mut tab.conversation;
        let first = conversation.asks.first_key_value().map(|(asked, ask)| (*asked, ask.clone()));
        tab.dialog = match first.filter(|_| tab.dialog.is_none() && conversation.is_at_rest()) {
            None => return,
            Some((asked, Ask::Approval(approval))) => {
                conversation.show_approval(&approval);
                let count = conversation.asks.len();
                let place = (count > 1).then(|| format!(" (1 of {count})"));
                Some(Dialog::approval(asked, &approval, &place.unwrap_or_default()))
            }
            Some((asked, Ask::Question(it))) => {
                Some(Dialog::question(asked, &it, &conversation.who(&it.agent, it.call)))
            }
        };
    }

    /// Whether the dialog has the keys. It never takes them from a draft.
    pub(super) fn is_dialog_armed(&self) -> bool {
        let tab = &self.tabs[self.current];
        let has_paused = self.typed_at.is_none_or(|at| at.elapsed() >= AFTER_TYPING);
        tab.dialog.is_some() && tab.editor.is_empty() && has_paused
    }

    fn instead(&mut self, asked: Option<u64>, text: String) {
        let Some(dialog) = &mut self.tab().dialog else { return };
        dialog.menu.typed.set("");
        if let Some(choice) = dialog.spelled(&text) {
            self.act(choice);
        } else if !self.obey(&text) {
            self.history.note(&text);
            self.send(self.current, text);
            asked.into_iter().for_each(|asked| self.act(Action::Approve(asked, Decision::Deny)));
        }
    }

    pub(super) fn act(&mut self, action: Action) {
        let (index, tab) = (self.current, self.tab());
        let session = tab.session.clone();
        if let Action::Approve(asked, _) | Action::Respond(asked, _) = action {
            tab.conversation.asks.remove(&asked);
            tab.dialog = None;
        }
        match action {
            Action::Approve(asked, decision) => {
                match decision {
                    Decision::Allow => tab.conversation.notice(GOOD, "✓ Allowed once"),
                    Decision::AllowAlways => {
                        tab.conversation.notice(GOOD, "✓ Allowed always, in this session")
                    }
                    _ => tab.conversation.notice(WARN, "✗ Not allowed"),
                }
                self.request(session.approve(asked, decision), |_, ()| {});
            }
            Action::Respond(asked, answer) => {
                self.request(session.respond(asked, Some(answer)), |_, ()| {})
            }
            Action::Instead(asked, text) => self.instead(asked, text),
            Action::GoOn(auto) => {
                tab.chosen_auto = Some(auto);
                self.send(index, GO_ON.into());
            }
            Action::Nothing => drop(tab.dialog.take_if(|dialog| dialog.asked.is_none())),
            Action::Open(id) => self.open_stored(id.as_str()),
            Action::Model(name) => match name.parse() {
                Ok(model) => self.request(session.set_model(model), move |tab, ()| {
                    tab.conversation.notice(FAINT, format!("→ The model is now {name}"));
                }),
                Err(error) => tab.conversation.fail(error),
            },
            Action::Rewind(number, None) => self.ask_about_files(number),
            Action::Rewind(number, Some(restore)) => self.rewind(number, restore),
            Action::StopJob(job) => self.request(session.stop_job(job), |_, ()| {}),
        }
    }
}
