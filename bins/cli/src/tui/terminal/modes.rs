//! The terminal's modes, which are put back however the UI ends.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

/// Bracketed paste, focus reports, and kitty's key codes, which tell Shift+Enter from Enter.
const SET: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
/// The reverse; then what a frame that was cut short may have left: style, wrap, cursor, batching.
const RESET: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?7h\x1b[?25h\x1b[?2026l";
const TO_PAGE: &str = "\x1b[?1049h";
const FROM_PAGE: &str = "\x1b[?1049l";

// A panic hook has nothing but statics to go by.
static IS_SET: AtomicBool = AtomicBool::new(false);
static IS_PAGE: AtomicBool = AtomicBool::new(false);

pub(super) fn device() -> io::Result<File> {
    File::options().write(true).open("/dev/tty")
}

pub(super) fn set() -> io::Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(hook_panics);
    enable_raw_mode()?;
    IS_SET.store(true, Ordering::SeqCst);
    device()?.write_all(SET.as_bytes())
}

/// Goes to the alternate screen or back.
pub(super) fn show_page(is_page: bool) -> io::Result<()> {
    if IS_PAGE.swap(is_page, Ordering::SeqCst) != is_page {
        device()?.write_all(if is_page { TO_PAGE } else { FROM_PAGE }.as_bytes())?;
    }
    Ok(())
}

/// If the terminal is gone, there is nothing to put back.
pub(super) fn reset() {
    if IS_SET.swap(false, Ordering::SeqCst) {
        let _ = show_page(false);
        let _ = device().and_then(|mut device| device.write_all(RESET.as_bytes()));
        let _ = disable_raw_mode();
    }
}

/// Only a panic on this thread ends the UI. One in an actor is supervised, and told as an event.
fn hook_panics() {
    let (usual, ours) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == ours {
            reset();
        }
        if !IS_SET.load(Ordering::SeqCst) {
            usual(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use troupe_testkit::Pty;

    const CHILD: &str = "TROUPE_TEST_PANICS";

    #[test]
    fn a_panic_puts_the_terminal_back_before_its_message() {
        if std::env::var_os(CHILD).is_some() {
            super::set().unwrap();
            super::show_page(true).unwrap();
            let _ = std::thread::spawn(|| panic!("in an actor")).join();
            panic!("in the UI");
        }
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["a_panic_puts_the_terminal_back", "--nocapture"]).env(CHILD, "1");
        let mut pty = Pty::start(command, 100, 40);
        assert_eq!(pty.exit_code(), Some(101));
        pty.assert_restored();
        assert!(pty.text().contains("in the UI") && !pty.written().contains("in an actor"));
    }
}
