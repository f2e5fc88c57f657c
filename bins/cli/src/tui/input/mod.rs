//! What the user types with, and chooses from.

mod completion;
mod editor;
mod history;
mod menu;
mod outside;

pub(crate) use completion::{Completion, list_files};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
pub(crate) use editor::Editor;
pub(crate) use history::History;
pub(crate) use menu::{Item, Menu, Typing};
pub(crate) use outside::{edit_outside, image_paths};

/// A key, in a form that reads well in a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Plain(KeyCode),
    Ctrl(KeyCode),
    Alt(KeyCode),
}

impl From<KeyEvent> for Key {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        match code {
            _ if modifiers.contains(KeyModifiers::CONTROL) => Self::Ctrl(code),
            _ if modifiers.contains(KeyModifiers::ALT) => Self::Alt(code),
            KeyCode::Enter if modifiers.contains(KeyModifiers::SHIFT) => Self::Alt(code),
            _ => Self::Plain(code),
        }
    }
}
