//! Opening sessions, switching among them, and taking one back.

use std::path::Path;
use std::sync::Arc;

use troupe_actors::journal::{Restore, Rewound};
use troupe_actors::{ModelName, Resume, SessionId, SessionOptions, text};
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{Cause, Fault, PastPrompt, SessionList};

use super::dialog::Action;
use super::{App, Tab};
use crate::tui::input::{Completion, Item, Menu, Typing};
use crate::tui::text::theme::{ACCENT, FAINT, STRONG};
use crate::tui::text::{Row, now, piece, span_of};

/// How much of a conversation is printed when it is opened, and when it is switched back to.
const ROWS_AT_OPENING: usize = 400;
const ROWS_AT_SWITCHING: usize = 40;
const MOST_LISTED: usize = 2000;

impl<'a> App<'a> {
    pub(super) fn greet(&mut self) {
        let folder = match std::env::home_dir().and_then(|it| self.project.strip_prefix(it).ok()) {
            Some(below) => Path::new("~").join(below),
            None => self.project.clone(),
        };
        let rest = format!(" {} · {}", env!("CARGO_PKG_VERSION"), folder.display());
        let heading = Row::from_iter([piece(STRONG, "Troupe"), piece(FAINT, rest)]);
        self.heading = Some((heading, ROWS_AT_OPENING));
    }

    pub(super) fn switch_to(&mut self, index: usize) {
        if index != self.current {
            self.show(index, ROWS_AT_SWITCHING);
        }
    }

    fn show(&mut self, index: usize, rows: usize) {
        (self.current, self.menu, self.opened) = (index, None, None);
        (self.completion, self.files) = (Completion::default(), Default::default());
        let tab = self.tab();
        tab.has_news = false;
        let words = format!("━━ Session {} ━━ ", tab.session.id());
        let title = piece(FAINT, text::first_line(&tab.title, 60));
        self.heading = Some((Row::from_iter([piece(ACCENT, words), title]), rows));
    }

    /// The command line's terms, with the level and the model that the user has come to.
    fn terms_now(&mut self) -> SessionOptions {
        let (terms, tab) = (self.terms.clone(), self.tab());
        let model = if tab.status.is_routed { ModelName::auto() } else { tab.status.model.clone() };
        terms.auto(tab.auto()).model(model)
    }

    fn add(&mut self, opening: impl Future<Output = Result<Session, Fault>> + 'a, prompt: String) {
        self.then(Tab::open(opening), |app, tab| match tab {
            Ok(mut tab) => {
                // What was typed meanwhile was meant for the new one.
                std::mem::swap(&mut tab.editor, &mut app.tab().editor);
                app.tabs.push(tab);
                app.show(app.tabs.len() - 1, ROWS_AT_OPENING);
                app.begin(prompt, None);
            }
            Err(error) => {
                app.tab().conversation.fail(error);
                app.tab().give_back(Some(prompt).filter(|it| !it.is_empty()));
            }
        });
    }

    pub(super) fn open_new(&mut self, prompt: &str) {
        let terms = self.terms_now();
        self.add(self.backend.client.open(terms), prompt.into());
    }

    /// Says so if it is not.
    fn is_between_runs(&mut self) -> bool {
        let tab = self.tab();
        if tab.is_busy() {
            tab.conversation.fail("Not during a run. Wait for its end, or interrupt it with esc.");
        }
        !tab.is_busy()
    }

    pub(super) fn fork(&mut self) {
        if !self.is_between_runs() {
            return;
        }
        let copy = self.tab().session.fork();
        self.add(copy, String::new());
    }

    /// `id` may be only its start.
    pub(super) fn open_stored(&mut self, id: &str) {
        let is_meant = |tab: &Tab| tab.session.id().as_str().starts_with(&id.to_ascii_lowercase());
        if let Some(index) = self.tabs.iter().position(is_meant) {
            return self.switch_to(index);
        }
        let mut terms =
            self.terms.clone().auto(self.tab().auto()).resume(Resume::Id(id.to_string()));
        (terms.cwd, terms.worktree) = (None, false);
        self.add(self.backend.client.open(terms), String::new());
    }

    pub(super) fn choose_session(&mut self, id: &str) {
        if !id.is_empty() {
            return self.open_stored(id);
        }
        let (cwd, limit) = (Some(self.project.clone()), Some(MOST_LISTED));
        self.then(
            self.backend.client.call(SessionList { cwd, limit, all: false }),
            |app, stored| {
                let item = |id: &SessionId, title: &str, state: &str| {
                    let title = if title.is_empty() { "(no prompt yet)" } else { title };
                    Item::new(title, format!("{id} · {state}"), Action::Open(id.clone()))
                };
                // The others come first, since this one needs no switching to.
                let places = (1..=app.tabs.len()).map(|step| (app.current + step) % app.tabs.len());
                let open = places.map(|index| {
                    let tab = &app.tabs[index];
                    let state = match () {
                        () if index == app.current => "this one",
                        () if tab.needs_user() => "needs you",
                        () if tab.is_busy() => "running",
                        () => "open",
                    };
                    item(tab.session.id(), &tab.title, state)
                });
                let closed =
                    stored.iter().flatten().filter(|it| app.place_of(&it.session_id).is_none());
                let closed = closed.map(|it| {
                    item(
                        &it.session_id,
                        &it.title,
                        &format!("{} ago", span_of(now().since(it.updated))),
                    )
                });
                let items = open.chain(closed).collect();
                app.menu =
                    Some(Menu::new("This folder's sessions", items, Typing::Narrows(|_| None)));
            },
        );
    }

    pub(super) fn choose_prompt(&mut self) {
        if !self.is_between_runs() {
            return;
        }
        let prompts = self.tab().session.prompts();
        self.then(prompts, |app, prompts| {
            let prompts = match prompts {
                Ok(prompts) if !prompts.is_empty() => prompts,
                Ok(_) => return app.tab().conversation.fail("There is no prompt to go back to."),
                Err(error) => return app.tab().conversation.fail(error),
            };
            let item = |(index, prompt): (usize, &PastPrompt)| {
                let label = format!("{}. {}", index + 1, text::first_line(&prompt.text, 100));
                Item::new(label, "", Action::Rewind(index + 1, None))
            };
            let items = prompts.iter().enumerate().rev().map(item).collect();
            app.menu = Some(Menu::new(
                "Go back to before which prompt?",
                items,
                Typing::Narrows(|_| None),
            ));
        });
    }

    pub(super) fn ask_about_files(&mut self, number: usize) {
        let rewind = |restore| Action::Rewind(number, Some(restore));
        let items = vec![
            Item::new(
                "Undo the agent's edits too",
                "(and what its commands did)",
                rewind(Restore::Files),
            ),
            Item::new("Leave the files as they are", "", rewind(Restore::Nothing)),
        ];
        self.menu = Some(Menu::new("And the files?", items, Typing::Chooses));
    }

    /// The conversation is read and printed anew.
    pub(super) fn rewind(&mut self, number: usize, restore: Restore) {
        if !self.is_between_runs() {
            return;
        }
        let tab = self.tab();
        let (mut session, id) = (tab.session.clone(), tab.session.id().clone());
        let opened = Arc::make_mut(&mut session.opened);
        (opened.is_running, opened.warnings) = (false, Vec::new());
        tab.updates = None;
        let rewound = session.rewind(Some(number), restore);
        let work = async move { (rewound.await, Tab::open(async { Ok(session) }).await) };
        self.then(work, move |app, (rewound, reopened)| {
            let Some(index) = app.place_of(&id) else { return };
            let tab = &mut app.tabs[index];
            match reopened {
                Ok(reopened) => tab.editor = std::mem::replace(tab, reopened).editor,
                Err(error) => return tab.conversation.fail(error),
            }
            app.show(index, ROWS_AT_SWITCHING);
            app.rewound(number, rewound);
        });
    }

    fn rewound(&mut self, number: usize, rewound: Result<Rewound, Fault>) {
        let tab = self.tab();
        match rewound {
            Ok(Rewound { prompt, files, .. }) => {
                if !files.skipped.is_empty() {
                    let names = text::list(files.skipped.iter().map(|path| path.display()), 10);
                    tab.conversation
                        .fail(format!("Ignored or too large, so not restored: {names}"));
                }
                let files = text::count(files.restored.len(), "file");
                tab.conversation
                    .notice(FAINT, format!("↶ Back to before prompt {number}; {files} restored"));
                tab.give_back([prompt]);
            }
            Err(Fault { data: Cause::Conflicts { paths }, .. }) => {
                let names = paths.iter().map(|it| it.strip_prefix(&tab.status.cwd).unwrap_or(it));
                let names = Vec::from_iter(names.map(Path::to_string_lossy)).join(", ");
                let force = Action::Rewind(number, Some(Restore::FilesByForce));
                let items = vec![
                    Item::new("Do not rewind", "", Action::Nothing),
                    Item::new("Restore them anyway", "", force),
                ];
                let title =
                    format!("Something else has changed these too: {}", text::clip(&names, 400));
                self.menu = Some(Menu::new(title, items, Typing::Chooses));
            }
            Err(error) => tab.conversation.fail(error),
        }
    }
}
