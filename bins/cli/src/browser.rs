//! The user's browser.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// There may be none, so the caller prints the address too.
pub(crate) fn open(target: &OsStr) {
    let opener = std::env::var_os("BROWSER").or(io::stderr().is_terminal().then(|| OPENER.into()));
    let _ = opener.map(|program| {
        let mut browser = Command::new(program);
        browser.arg(target).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
}
