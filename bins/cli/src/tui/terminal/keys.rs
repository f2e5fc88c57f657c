//! Reading keys on a thread, and telling a paste from typing where the terminal does not.

use std::fs::File;
use std::io;
use std::sync::mpsc;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Keys that come this close together were not typed one by one.
const BURST_GAP: Duration = Duration::from_millis(2);
/// Once a burst looks like a paste, a slow link may leave longer gaps in it.
const PASTE_GAP: Duration = Duration::from_millis(50);
/// A burst of one line may be an input method's or a program's typing, unless it is longer.
const LONGEST_TYPED: usize = 200;

/// The thread reads only when it is asked to, so it takes no key from an editor or the shell.
pub(super) struct Keys {
    wanted: mpsc::Sender<()>,
    bursts: UnboundedReceiver<Vec<Event>>,
    is_asked: bool,
}

impl Keys {
    pub(super) fn listen(device: &File) -> io::Result<Self> {
        let ((wanted, wants), (sender, bursts)) = (mpsc::channel(), unbounded_channel());
        let mut is_typed_ahead = rustix::io::ioctl_fionread(device)? > 0;
        std::thread::Builder::new().name("keys".into()).spawn(move || {
            while wants.recv().is_ok()
                && let Ok(mut burst) = read_burst()
            {
                // Before raw mode, the terminal turned Enter into a line feed.
                if std::mem::take(&mut is_typed_ahead) {
                    let feeds = burst.iter_mut().filter(|it| typed(it) == Some('\n'));
                    feeds.for_each(|it| *it = Event::Key(KeyCode::Enter.into()));
                }
                let _ = sender.send(join_pastes(&burst));
            }
        })?;
        Ok(Self { wanted, bursts, is_asked: false })
    }

    /// `None` if the terminal is gone. Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Option<Vec<Event>> {
        if !std::mem::replace(&mut self.is_asked, true) {
            self.wanted.send(()).ok()?;
        }
        let burst = self.bursts.recv().await;
        self.is_asked = false;
        burst
    }
}

fn read_burst() -> io::Result<Vec<Event>> {
    let (mut burst, mut gap) = (vec![event::read()?], BURST_GAP);
    while event::poll(gap)? {
        if burst.len() > LONGEST_TYPED || burst.last().is_some_and(ends_line) {
            gap = PASTE_GAP;
        }
        burst.push(event::read()?);
    }
    Ok(burst)
}

/// Makes one paste of each stretch of text that goes on past a line's end, or is long.
fn join_pastes(burst: &[Event]) -> Vec<Event> {
    let stretches = burst.chunk_by(|a, b| typed(a).is_some() && typed(b).is_some());
    let join = |keys: &[Event]| match keys.len() > LONGEST_TYPED
        || keys.iter().rev().skip(1).any(ends_line)
    {
        true => vec![Event::Paste(keys.iter().filter_map(typed).collect())],
        false => keys.to_vec(),
    };
    stretches.flat_map(join).collect()
}

fn ends_line(event: &Event) -> bool {
    matches!(typed(event), Some('\r' | '\n'))
}

/// The character that came over the wire for a key that may be part of a text.
fn typed(event: &Event) -> Option<char> {
    let &Event::Key(KeyEvent { code, modifiers, .. }) = event else { return None };
    match (code, modifiers) {
        (KeyCode::Char(it), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(it),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}
