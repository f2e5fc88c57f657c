//! The terminal's modes, which are restored however the UI ends.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

/// Enables bracketed paste, focus reports, and kitty's key codes, which tell Shift+Enter from Enter.
const ENABLE_MODES: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
/// Disables those modes. Then it resets what an unfinished frame may have changed: the style,
/// wrapping, the cursor's visibility and the synchronized update.
const RESTORE_MODES: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?7h\x1b[?25h\x1b[?2026l";
const ENTER_ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";

// These are statics because the panic hook needs them.
static ARE_MODES_ENABLED: AtomicBool = AtomicBool::new(false);
static IS_ALTERNATE_SCREEN: AtomicBool = AtomicBool::new(false);

pub(super) fn open_device() -> io::Result<File> {
    File::options().write(true).open("/dev/tty")
}

pub(super) fn enable() -> io::Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_panic_hook);
    enable_raw_mode()?;
    ARE_MODES_ENABLED.store(true, Ordering::SeqCst);
    write(ENABLE_MODES)
}

pub(super) fn set_alternate_screen(is_alternate: bool) -> io::Result<()> {
    if IS_ALTERNATE_SCREEN.swap(is_alternate, Ordering::SeqCst) == is_alternate {
        return Ok(());
    }
    write(if is_alternate { ENTER_ALTERNATE_SCREEN } else { LEAVE_ALTERNATE_SCREEN })
}

/// Errors are ignored: if the terminal is gone, there is nothing to restore.
pub(super) fn restore() {
    if ARE_MODES_ENABLED.swap(false, Ordering::SeqCst) {
        let _ = set_alternate_screen(false);
        let _ = write(RESTORE_MODES);
        let _ = disable_raw_mode();
    }
}

fn write(sequence: &str) -> io::Result<()> {
    open_device()?.write_all(sequence.as_bytes())
}

/// Only a panic on the UI's thread ends the UI. An actor's panic is not printed over the UI,
/// since its supervisor reports it as an event.
fn install_panic_hook() {
    let previous_hook = std::panic::take_hook();
    let ui_thread = std::thread::current().id();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == ui_thread {
            restore();
        }
        if !ARE_MODES_ENABLED.load(Ordering::SeqCst) {
            previous_hook(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use troupe_testkit::Pty;

    const CHILD: &str = "TROUPE_TEST_PANICS";

    #[test]
    fn a_panic_restores_the_terminal_before_its_message() {
        if std::env::var_os(CHILD).is_some() {
            super::enable().unwrap();
            super::set_alternate_screen(true).unwrap();
            let _ = std::thread::spawn(|| panic!("in an actor")).join();
            panic!("in the UI");
        }
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["a_panic_restores_the_terminal", "--nocapture"]).env(CHILD, "1");
        let mut pty = Pty::start(command, 100, 40);
        assert_eq!(pty.exit_code(), Some(101));
        pty.assert_restored();
        assert!(pty.text().contains("in the UI") && !pty.written().contains("in an actor"));
    }
}
