//! Typing a prompt: routes keys among the completion list, a tab's editor and the history.

use std::time::{Duration, Instant};

use crossterm::event::KeyCode::{self, Char, Down, Enter, Up};

use super::commands;
use super::tab::Tab;
use crate::tui::input::Key::{self, Ctrl, Plain};
use crate::tui::input::{Completion, Editor, FileList, History};
use crate::tui::text::Row;

/// A dialog takes keys only after this pause, so that keys meant for the prompt cannot answer it.
const TYPING_PAUSE: Duration = Duration::from_millis(400);

/// The state of typing that all tabs share. Each tab has its own editor.
pub(super) struct PromptInput {
    history: History,
    completion: Completion,
    files: FileList,
    last_typed: Option<Instant>,
}

/// Text that the user has entered.
pub(super) struct Submission {
    pub(super) text: String,
    /// Whether to queue the text until the current run ends, instead of steering that run.
    pub(super) after_this_run: bool,
}

impl PromptInput {
    pub(super) fn new(history: History) -> Self {
        Self {
            history,
            completion: Completion::default(),
            files: FileList::default(),
            last_typed: None,
        }
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    /// Adds `text` to what Up recalls.
    pub(super) fn remember(&mut self, text: &str) {
        self.history.remember(text);
    }

    pub(super) fn has_typing_paused(&self) -> bool {
        self.last_typed.is_none_or(|time| time.elapsed() >= TYPING_PAUSE)
    }

    /// Returns the editor's text if `key` submits it.
    pub(super) fn handle_key(&mut self, key: Key, tab: &mut Tab) -> Option<Submission> {
        self.last_typed = Some(Instant::now());
        let is_completing = self.is_completing();
        match key {
            Plain(Up) | Ctrl(Char('p')) if is_completing => self.completion.move_selection(-1),
            Plain(Down) | Ctrl(Char('n')) if is_completing => self.completion.move_selection(1),
            Plain(KeyCode::Tab | Enter) if is_completing => {
                let submits = key == Plain(Enter) && !self.completion.is_unfinished_path();
                self.completion.accept(tab.editor_mut());
                if submits {
                    return Some(self.take_submission(tab, false));
                }
                self.update_completion(tab);
            }
            _ if tab.editor_mut().handle_key(key) => self.update_completion(tab),
            Plain(Enter) => return Some(self.take_submission(tab, false)),
            Plain(KeyCode::Tab) if tab.is_busy() => return Some(self.take_submission(tab, true)),
            Plain(Up) if tab.editor().is_empty() && tab.has_queued_prompts() => {
                tab.edit_last_queued_prompt()
            }
            Plain(Up) | Ctrl(Char('p')) => self.history.recall_earlier(tab.editor_mut()),
            Plain(Down) | Ctrl(Char('n')) => self.history.recall_later(tab.editor_mut()),
            _ => {}
        }
        None
    }

    fn take_submission(&mut self, tab: &mut Tab, after_this_run: bool) -> Submission {
        let text = tab.editor_mut().take().trim_end().to_owned();
        self.history.remember(&text);
        Submission { text, after_this_run }
    }

    /// Empties the editor. Up brings the draft back.
    pub(super) fn clear(&mut self, editor: &mut Editor) {
        self.history.remember(&editor.take());
        self.close_completion();
    }

    pub(super) fn is_completing(&self) -> bool {
        self.completion.is_open()
    }

    /// Offers completions for the word before the caret in `tab`'s editor.
    pub(super) fn update_completion(&mut self, tab: &Tab) {
        let commands = commands::descriptions(tab.skills());
        self.completion = Completion::new(tab.editor(), &commands, self.files.paths());
        if self.completion.is_for_path() {
            self.files.refresh_if_stale(&tab.status().cwd);
        }
    }

    /// Returns once a new list of the project's files has arrived. This is cancel-safe.
    pub(super) async fn receive_file_list(&mut self) {
        self.files.receive().await;
    }

    pub(super) fn close_completion(&mut self) {
        self.completion = Completion::default();
    }

    /// Also forgets the file list, since another session may work in another folder.
    pub(super) fn reset_completion(&mut self) {
        self.close_completion();
        self.files = FileList::default();
    }

    pub(super) fn render_completion(&self, width: usize) -> Vec<Row> {
        self.completion.render(width)
    }
}
