//! The user's terminal: its keys and signals, the scrollback with its live area, and full pages.

mod inline;
mod keys;
mod modes;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
pub(crate) use inline::Live;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Color;
use rustix::process::kill_current_process_group;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::inline::Inline;
use self::keys::Keys;
use super::text::Row;

/// For a terminal that does not know its own.
const USUAL_SIZE: (u16, u16) = (80, 24);
/// Less than this leaves no room beside a margin.
const NARROWEST: usize = 16;

pub(crate) struct Terminal {
    device: File,
    inline: Inline,
    /// What the alternate screen shows.
    page: Buffer,
    has_colour: bool,
    keys: Keys,
    unread: VecDeque<Event>,
    interrupts: Signal,
    endings: [Signal; 3],
    is_ended: bool,
    is_focused: bool,
}

impl Terminal {
    pub(crate) fn take() -> io::Result<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_colour = !is_set("NO_COLOR");
        let keeps_rows = is_set("XTERM_VERSION") && !is_set("TMUX")
            || std::env::var_os("TERM").is_some_and(|name| name == "linux");
        let interrupts = signal(SignalKind::interrupt())?;
        let endings = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::quit())?,
        ];
        let device = modes::device()?;
        let keys =
            modes::set().and_then(|()| Keys::listen(&device)).inspect_err(|_| modes::reset())?;
        Ok(Self {
            device,
            inline: Inline::new(has_colour, !keeps_rows),
            page: Buffer::default(),
            has_colour,
            keys,
            unread: VecDeque::new(),
            interrupts,
            endings,
            is_ended: false,
            is_focused: true,
        })
    }

    /// Columns and rows, as they are now.
    pub(crate) fn size(&self) -> (usize, usize) {
        let size = crossterm::terminal::window_size().map(|it| (it.columns, it.rows));
        let (columns, rows) = size.ok().filter(|it| it.0 > 0 && it.1 > 0).unwrap_or(USUAL_SIZE);
        (columns.into(), rows.into())
    }

    /// `None` once the process is to end. Cancelling this loses nothing.
    pub(crate) async fn input(&mut self) -> Option<Event> {
        while self.unread.is_empty() && !self.is_ended {
            self.read().await;
        }
        let event = self.unread.pop_front()?;
        if let Event::FocusGained | Event::FocusLost = event {
            self.is_focused = event == Event::FocusGained;
        }
        Some(event)
    }

    /// Returns at Ctrl+C or a signal. Other keys are kept for [`input`](Self::input).
    pub(crate) async fn interruption(&mut self) {
        let ctrl_c = Event::Key(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL));
        while !self.is_ended && !self.unread.contains(&ctrl_c) {
            self.read().await;
        }
    }

    async fn read(&mut self) {
        let [terminate, hangup, quit] = &mut self.endings;
        let burst = tokio::select! {
            biased;
            _ = self.interrupts.recv() => None,
            _ = terminate.recv() => None,
            _ = hangup.recv() => None,
            _ = quit.recv() => None,
            burst = self.keys.next() => burst,
        };
        self.is_ended = burst.is_none();
        self.unread.extend(burst.into_iter().flatten());
    }

    /// Whether a signal has asked the process to end, or the terminal is gone.
    pub(crate) fn is_ended(&self) -> bool {
        self.is_ended
    }

    /// The width to wrap to. A row that reached the last column might be joined to the next.
    pub(crate) fn width(&self) -> usize {
        self.size().0.saturating_sub(1).max(NARROWEST)
    }

    /// Whether more keys came with the last, so that a frame can wait.
    pub(crate) fn has_input(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Adds `settled` to the scrollback, and shows `live` below it.
    pub(crate) fn draw(&mut self, settled: &[Row], live: &Live) -> io::Result<()> {
        modes::show_page(false)?;
        self.page = Buffer::default();
        let frame = self.inline.frame(settled, live, self.size());
        self.device.write_all(frame.as_bytes())
    }

    /// Shows a page in place of the scrollback, until the next [`draw`](Self::draw). `paint` gives
    /// the caret's place, if there is one.
    pub(crate) fn draw_page(
        &mut self,
        paint: impl FnOnce(&mut Buffer) -> Option<Position>,
    ) -> io::Result<()> {
        if self.page.area.is_empty() {
            // A live area that is left standing would be reflowed behind our back.
            self.draw(&[], &Live::default())?;
        }
        let (columns, rows) = self.size();
        let mut page = Buffer::empty(Rect::new(0, 0, columns as u16, rows as u16));
        let caret = paint(&mut page);
        if !self.has_colour {
            page.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
        let mut bytes = Vec::new();
        queue!(bytes, BeginSynchronizedUpdate)?;
        modes::show_page(true)?;
        if page.area != self.page.area {
            queue!(bytes, Clear(ClearType::All))?;
            self.page = Buffer::empty(page.area);
        }
        let mut backend = CrosstermBackend::new(&mut bytes);
        backend.hide_cursor()?;
        backend.draw(self.page.diff(&page).into_iter())?;
        if let Some(caret) = caret {
            backend.set_cursor_position(caret)?;
            backend.show_cursor()?;
        }
        queue!(bytes, EndSynchronizedUpdate)?;
        self.page = page;
        self.device.write_all(&bytes)
    }

    /// Rings the bell, if the user is looking elsewhere.
    pub(crate) fn ring(&mut self) -> io::Result<()> {
        self.device.write_all(if self.is_focused { b"" } else { b"\x07" })
    }

    /// Leaves the terminal to another program for as long as `work` takes.
    pub(crate) fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.draw(&[], &Live::default())?;
        modes::reset();
        let done = work();
        // A Ctrl+C meanwhile was meant for that program.
        self.interrupts = signal(SignalKind::interrupt())?;
        modes::set().map(|()| done)
    }

    /// Does what Ctrl+Z does outside raw mode.
    pub(crate) fn suspend(&mut self) -> io::Result<()> {
        Ok(self.lend(|| kill_current_process_group(rustix::process::Signal::TSTP))??)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        modes::reset();
    }
}
