//! Key presses.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// A key with its modifier, in a form that reads well in a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Plain(KeyCode),
    Ctrl(KeyCode),
    /// Shift+Enter counts as Alt+Enter.
    Alt(KeyCode),
}

impl Key {
    /// Whether this is Esc or Ctrl+C.
    pub(crate) fn is_cancel(self) -> bool {
        matches!(self, Self::Plain(KeyCode::Esc) | Self::Ctrl(KeyCode::Char('c')))
    }
}

impl From<KeyEvent> for Key {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        let is_shift_enter = code == KeyCode::Enter && modifiers.contains(KeyModifiers::SHIFT);
        if modifiers.contains(KeyModifiers::CONTROL) {
            Self::Ctrl(code)
        } else if modifiers.contains(KeyModifiers::ALT) || is_shift_enter {
            Self::Alt(code)
        } else {
            Self::Plain(code)
        }
    }
}
