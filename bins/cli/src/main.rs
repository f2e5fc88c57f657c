//! The `troupe` command. Its front ends are clients of a host, in this process or in the daemon.
//!
//! Each folder imports only from those after it: `commands`, `tui`, `backend` and `prompt`,
//! `output`.

mod backend;
mod commands;
mod environment;
mod error;
mod logging;
mod output;
mod prompt;
mod tui;

use std::process::ExitCode;

fn main() -> ExitCode {
    troupe_actors::serve_if_script_worker();
    #[allow(unsafe_code, reason = "only `main` knows that it has started no thread")]
    // SAFETY: the call above starts no thread if it returns.
    unsafe {
        environment::hide_from_other_processes();
    }
    let code = commands::run();
    output::console::flush_before_exit();
    code
}
