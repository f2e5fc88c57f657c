//! The user's terminal: its keys and signals, the scrollback with its live area, and full pages.

mod inline;
mod key_reader;
mod modes;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
pub(crate) use inline::{LiveArea, Position};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{self, Rect};
use ratatui::style::Color;
use rustix::process::kill_current_process_group;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::inline::{InlineRenderer, WindowSize};
use self::key_reader::KeyReader;
use super::text::Row;

/// The size to assume for a terminal that does not report one.
const DEFAULT_SIZE: WindowSize = WindowSize { columns: 80, rows: 24 };
/// Narrower rows would leave no room for text beside a margin.
const MIN_WIDTH: usize = 16;

/// The terminal in raw mode. Dropping this restores its modes.
pub(crate) struct Terminal {
    device: File,
    inline: InlineRenderer,
    /// What the alternate screen shows. Empty while the scrollback is shown.
    page: Buffer,
    has_colour: bool,
    key_reader: KeyReader,
    unread_events: VecDeque<Event>,
    interrupt_signal: Signal,
    /// SIGTERM, SIGHUP and SIGQUIT.
    termination_signals: [Signal; 3],
    is_closed: bool,
    is_focused: bool,
}

impl Terminal {
    pub(crate) fn open() -> io::Result<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_colour = !is_set("NO_COLOR");
        let is_xterm = is_set("XTERM_VERSION") && !is_set("TMUX");
        let is_linux_console = std::env::var_os("TERM").is_some_and(|name| name == "linux");
        let reflows = !is_xterm && !is_linux_console;

        let interrupt_signal = signal(SignalKind::interrupt())?;
        let termination_signals = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::quit())?,
        ];
        let device = modes::open_device()?;
        let key_reader = modes::enable()
            .and_then(|()| KeyReader::start(&device))
            .inspect_err(|_| modes::restore())?;
        Ok(Self {
            device,
            inline: InlineRenderer::new(has_colour, reflows),
            page: Buffer::default(),
            has_colour,
            key_reader,
            unread_events: VecDeque::new(),
            interrupt_signal,
            termination_signals,
            is_closed: false,
            is_focused: true,
        })
    }

    /// The width to wrap to. The last column stays empty, or the terminal might join two rows.
    pub(crate) fn width(&self) -> usize {
        window_size().columns.saturating_sub(1).max(MIN_WIDTH)
    }

    pub(crate) fn height(&self) -> usize {
        window_size().rows
    }

    /// Whether a signal has asked the process to end, or the terminal is gone.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether more events are waiting, so that the next frame can be put off.
    pub(crate) fn has_input(&self) -> bool {
        !self.unread_events.is_empty()
    }

    /// Returns `None` once the terminal [is closed](Self::is_closed). This is cancel-safe.
    pub(crate) async fn next_event(&mut self) -> Option<Event> {
        while self.unread_events.is_empty() && !self.is_closed {
            self.read_events().await;
        }
        let event = self.unread_events.pop_front()?;
        match event {
            Event::FocusGained => self.is_focused = true,
            Event::FocusLost => self.is_focused = false,
            _ => {}
        }
        Some(event)
    }

    /// Returns at Ctrl+C or a signal. Keys are kept for [`next_event`](Self::next_event).
    pub(crate) async fn wait_for_interrupt(&mut self) {
        let ctrl_c = Event::Key(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL));
        while !self.is_closed && !self.unread_events.contains(&ctrl_c) {
            self.read_events().await;
        }
    }

    async fn read_events(&mut self) {
        let [terminate, hangup, quit] = &mut self.termination_signals;
        let burst = tokio::select! {
            biased;
            _ = self.interrupt_signal.recv() => None,
            _ = terminate.recv() => None,
            _ = hangup.recv() => None,
            _ = quit.recv() => None,
            burst = self.key_reader.next_burst() => burst,
        };
        match burst {
            Some(events) => self.unread_events.extend(events),
            None => self.is_closed = true,
        }
    }

    /// Adds `scrollback` to the scrollback, and shows `live` below it.
    pub(crate) fn draw(&mut self, scrollback: &[Row], live: &LiveArea) -> io::Result<()> {
        modes::set_alternate_screen(false)?;
        self.page = Buffer::default();
        let frame = self.inline.render(scrollback, live, window_size());
        self.device.write_all(frame.as_bytes())
    }

    /// Shows a page on the alternate screen, until the next [`draw`](Self::draw). `paint` fills
    /// the page, and returns the caret's position if it has one.
    pub(crate) fn draw_page(
        &mut self,
        paint: impl FnOnce(&mut Buffer) -> Option<layout::Position>,
    ) -> io::Result<()> {
        if self.page.area.is_empty() {
            // A resize would reflow the hidden live area without the renderer knowing.
            self.draw(&[], &LiveArea::default())?;
        }

        let size = window_size();
        let mut page = Buffer::empty(Rect::new(0, 0, size.columns as u16, size.rows as u16));
        let caret = paint(&mut page);
        if !self.has_colour {
            for cell in &mut page.content {
                cell.fg = Color::Reset;
            }
        }

        let mut bytes = Vec::new();
        queue!(bytes, BeginSynchronizedUpdate)?;
        modes::set_alternate_screen(true)?;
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

    /// Rings the bell, unless the terminal has the focus.
    pub(crate) fn ring_bell(&mut self) -> io::Result<()> {
        if self.is_focused { Ok(()) } else { self.device.write_all(b"\x07") }
    }

    /// Restores the terminal's modes while `work` runs, so that another program can use it.
    pub(crate) fn release_during<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.draw(&[], &LiveArea::default())?;
        modes::restore();
        let result = work();
        // A new listener ignores any Ctrl+C that was meant for the other program.
        self.interrupt_signal = signal(SignalKind::interrupt())?;
        modes::enable()?;
        Ok(result)
    }

    /// Suspends the process, as Ctrl+Z does outside raw mode.
    pub(crate) fn suspend(&mut self) -> io::Result<()> {
        Ok(self.release_during(|| kill_current_process_group(rustix::process::Signal::TSTP))??)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        modes::restore();
    }
}

fn window_size() -> WindowSize {
    match crossterm::terminal::window_size() {
        Ok(size) if size.columns > 0 && size.rows > 0 => {
            WindowSize { columns: size.columns.into(), rows: size.rows.into() }
        }
        _ => DEFAULT_SIZE,
    }
}
