//! What each key does. The first that has a use for one takes it: an opened call, a menu, a
//! dialog, the completion, the editor.

use std::io;
use std::time::Duration;

use crossterm::event::Event;
use crossterm::event::KeyCode::{BackTab, Char, Down, Enter, Esc, Left, Right, Tab, Up};
use tokio::time::Instant;

use super::{App, Errand};
use crate::tui::input::Key::{self, Ctrl, Plain};
use crate::tui::input::{Completion, edit_outside, list_files};
use crate::tui::pages::Reader;
use crate::tui::terminal::Terminal;

/// How long a list of the project's files is good for.
const FILES_FRESH: Duration = Duration::from_secs(10);

impl App<'_> {
    pub(super) fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) => self.key(key.into()),
            Event::Paste(text) if self.opened.is_none() => self.paste(&text),
            _ => {}
        }
    }

    fn paste(&mut self, text: &str) {
        let (is_armed, tab) = (self.is_dialog_armed(), &mut self.tabs[self.current]);
        let dialog = tab.dialog.as_mut().filter(|_| is_armed).map(|it| &mut it.menu);
        let menu = self.menu.as_mut().or(dialog).filter(|menu| menu.takes_text());
        if let Err(error) = menu.map_or(&mut tab.editor, |menu| &mut menu.typed).paste(text) {
            tab.conversation.fail(error);
        }
        self.completion = Completion::default();
    }

    fn key(&mut self, key: Key) {
        let was_quitting = std::mem::take(&mut self.is_quitting);
        let is_back = matches!(key, Plain(Esc) | Ctrl(Char('c')));
        if key == Ctrl(Char('z')) {
            return self.errand = Some(Errand::Suspend);
        } else if self.opened.is_some() {
            return self.read(key);
        } else if let Some(menu) = &mut self.menu {
            let action = menu.key(key);
            self.menu.take_if(|_| is_back || action.is_some());
            return action.into_iter().for_each(|action| self.act(action));
        }
        let (is_armed, is_completing) = (self.is_dialog_armed(), self.completion.is_open());
        let is_any_busy = self.tabs.iter().any(|tab| tab.is_busy());
        let tab = &mut self.tabs[self.current];
        match key {
            Plain(Esc) if is_completing => self.completion = Completion::default(),
            Ctrl(Char('c')) if !tab.editor.is_empty() => {
                self.history.note(&tab.editor.take());
                self.completion = Completion::default();
            }
            _ if is_back && tab.is_busy() => tab.session.interrupt(),
            _ if is_back && tab.dialog.is_some() => tab.dialog = None,
            Ctrl(Char('c' | 'd')) if tab.editor.is_empty() => {
                self.is_quitting = !was_quitting && (is_any_busy || key == Ctrl(Char('c')));
                self.errand = (!self.is_quitting).then_some(Errand::Quit);
            }
            Plain(BackTab) => self.cycle_auto(),
            Ctrl(Char('o')) => {
                let last = tab.conversation.calls().len().checked_sub(1);
                self.opened = last.map(|index| (index, Reader::at_start()));
            }
            Ctrl(Char('g')) => self.errand = Some(Errand::Edit),
            Ctrl(Char('t')) => self.switch_to((self.current + 1) % self.tabs.len()),
            key => {
                let menu = tab.dialog.as_mut().filter(|_| is_armed).map(|dialog| &mut dialog.menu);
                match menu {
                    Some(menu) => menu.key(key).into_iter().for_each(|action| self.act(action)),
                    None => self.edit(key),
                }
            }
        }
    }

    fn read(&mut self, key: Key) {
        let calls = self.tab().conversation.calls().len();
        let Some((index, reader)) = &mut self.opened else { return };
        match key {
            Plain(Esc | Char('q')) | Ctrl(Char('c' | 'o')) => self.opened = None,
            Plain(Left) if *index > 0 => self.opened = Some((*index - 1, Reader::at_start())),
            Plain(Right) if *index + 1 < calls => {
                self.opened = Some((*index + 1, Reader::at_start()))
            }
            key => reader.key(key),
        }
    }

    fn edit(&mut self, key: Key) {
        self.typed_at = Some(Instant::now());
        let (tab, completion) = (&mut self.tabs[self.current], &mut self.completion);
        let is_completing = completion.is_open();
        match key {
            Plain(Up) | Ctrl(Char('p')) if is_completing => return completion.step(-1),
            Plain(Down) | Ctrl(Char('n')) if is_completing => return completion.step(1),
            Plain(Tab) if is_completing => completion.accept(&mut tab.editor),
            Plain(Enter) if is_completing => {
                let only_completes = completion.is_unfinished_path();
                completion.accept(&mut tab.editor);
                if !only_completes {
                    self.submit(false);
                }
            }
            key if tab.editor.key(key) => {}
            Plain(Enter) => self.submit(false),
            Plain(Tab) if tab.is_busy() => self.submit(true),
            Plain(Up) if tab.editor.is_empty() && !tab.queue.is_empty() => {
                let last = tab.queue.pop_back();
                return tab.give_back(last);
            }
            Plain(Up) | Ctrl(Char('p')) => return self.history.earlier(&mut tab.editor),
            Plain(Down) | Ctrl(Char('n')) => return self.history.later(&mut tab.editor),
            _ => return,
        }
        self.complete();
    }

    /// `waits` keeps a prompt until the run under way is over.
    fn submit(&mut self, waits: bool) {
        let (index, tab) = (self.current, &mut self.tabs[self.current]);
        let text = tab.editor.take().trim_end().to_owned();
        self.history.note(&text);
        if let Some(action) = tab.dialog.as_ref().and_then(|dialog| dialog.spelled(&text)) {
            self.act(action);
        } else if text.is_empty() {
            if tab.status.is_unfinished && !tab.is_busy() {
                let run = tab.session.finish();
                self.await_run(index, run, None);
            }
        } else if !self.obey(&text) {
            if waits { self.enqueue(index, text) } else { self.send(index, text) }
        }
    }

    fn complete(&mut self) {
        let tab = &self.tabs[self.current];
        let wants_files =
            Completion::word(&tab.editor).is_some_and(|(_, word)| word.starts_with('@'));
        self.completion = Completion::new(&tab.editor, &self.commands(), &self.files.0);
        if wants_files && self.files.1.is_none_or(|asked| asked.elapsed() >= FILES_FRESH) {
            self.files.1 = Some(Instant::now());
            let folder = tab.status.cwd.clone();
            self.then(tokio::task::spawn_blocking(move || list_files(&folder)), |app, files| {
                app.files = (files.unwrap_or_default(), Some(Instant::now()));
                app.complete();
            });
        }
    }

    pub(super) fn edit_outside(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let tab = self.tab();
        match terminal.lend(|| edit_outside(&tab.editor.text()))? {
            Ok(text) => tab.editor.set(&text),
            Err(error) => tab.conversation.fail(format_args!("The draft is unchanged: {error}")),
        }
        self.completion = Completion::default();
        Ok(())
    }
}
