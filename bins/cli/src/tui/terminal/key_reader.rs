//! Reads keys on a thread, and recognizes pastes on terminals that do not mark them.

use std::fs::File;
use std::io;
use std::sync::mpsc;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Keys this close together were not typed by hand. They form one *burst*.
const BURST_GAP: Duration = Duration::from_millis(2);
/// Once a burst looks like a paste, gaps up to this long are allowed, for slow connections.
const PASTE_GAP: Duration = Duration::from_millis(50);
/// A one-line burst up to this long may be typing by an input method or a program.
const MAX_TYPED_KEYS: usize = 200;

/// The thread reads only on request, so that it steals no key from an editor or the shell.
pub(super) struct KeyReader {
    requests: mpsc::Sender<()>,
    bursts: UnboundedReceiver<Vec<Event>>,
    is_request_pending: bool,
}

impl KeyReader {
    pub(super) fn start(device: &File) -> io::Result<Self> {
        let (request_sender, request_receiver) = mpsc::channel();
        let (burst_sender, burst_receiver) = unbounded_channel();
        let has_type_ahead = rustix::io::ioctl_fionread(device)? > 0;
        std::thread::Builder::new()
            .name("keys".into())
            .spawn(move || serve_requests(&request_receiver, &burst_sender, has_type_ahead))?;
        Ok(Self { requests: request_sender, bursts: burst_receiver, is_request_pending: false })
    }

    /// Returns `None` if the terminal is gone. This is cancel-safe.
    pub(super) async fn next_burst(&mut self) -> Option<Vec<Event>> {
        if !self.is_request_pending {
            self.is_request_pending = true;
            self.requests.send(()).ok()?;
        }
        let burst = self.bursts.recv().await;
        self.is_request_pending = false;
        burst
    }
}

fn serve_requests(
    requests: &mpsc::Receiver<()>,
    bursts: &UnboundedSender<Vec<Event>>,
    mut has_type_ahead: bool,
) {
    while requests.recv().is_ok()
        && let Ok(mut burst) = read_burst()
    {
        // Before raw mode was set, the terminal turned each Enter into a line feed.
        if std::mem::take(&mut has_type_ahead) {
            for event in &mut burst {
                if text_character(event) == Some('\n') {
                    *event = Event::Key(KeyCode::Enter.into());
                }
            }
        }
        let _ = bursts.send(join_pastes(&burst));
    }
}

fn read_burst() -> io::Result<Vec<Event>> {
    let mut burst = vec![event::read()?];
    let mut max_gap = BURST_GAP;
    while event::poll(max_gap)? {
        if burst.len() > MAX_TYPED_KEYS || burst.last().is_some_and(ends_line) {
            max_gap = PASTE_GAP;
        }
        burst.push(event::read()?);
    }
    Ok(burst)
}

/// Turns each sequence of text keys into one paste, if it is long or continues after a line's end.
fn join_pastes(burst: &[Event]) -> Vec<Event> {
    let is_text = |event: &Event| text_character(event).is_some();
    let mut events = Vec::new();
    for keys in burst.chunk_by(|left, right| is_text(left) && is_text(right)) {
        let has_inner_line_end = keys.iter().rev().skip(1).any(ends_line);
        if keys.len() > MAX_TYPED_KEYS || has_inner_line_end {
            events.push(Event::Paste(keys.iter().filter_map(text_character).collect()));
        } else {
            events.extend_from_slice(keys);
        }
    }
    events
}

fn ends_line(event: &Event) -> bool {
    matches!(text_character(event), Some('\r' | '\n'))
}

/// The character that the terminal sent for `event`, if that could be part of pasted text.
fn text_character(event: &Event) -> Option<char> {
    let &Event::Key(KeyEvent { code, modifiers, .. }) = event else { return None };
    match (code, modifiers) {
        (KeyCode::Char(character), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(character),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}
