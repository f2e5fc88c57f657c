//! Opening a page in the user's browser.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

const SYSTEM_OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// There may be no browser, so failures are ignored and the caller must print the address too.
pub(crate) fn open(target: &OsStr) {
    let program = match std::env::var_os("BROWSER") {
        Some(program) => program,
        None if io::stderr().is_terminal() => SYSTEM_OPENER.into(),
        None => return,
    };
    let mut browser = Command::new(program);
    browser.arg(target).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = browser.spawn();
}
