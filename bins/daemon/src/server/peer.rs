//! Who may use the Unix socket.

use tokio::net::UnixStream;

use crate::protocol::{Cause, Fault};

pub(super) fn check(stream: &UnixStream) -> Result<(), Fault> {
    let peer = stream.peer_cred().map_err(|error| Cause::Forbidden.because(error))?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        Err(Cause::Forbidden.because("this daemon is another user's"))
    } else if is_more_confined(peer.pid()) {
        Err(Cause::Forbidden.because(
            "this process is confined and the daemon is not, as with an agent's command below \
             `--auto high`, so it may not use the daemon",
        ))
    } else {
        Ok(())
    }
}

/// A confined command could otherwise open a session that is not. Landlock does not show, but it
/// needs `no_new_privs`, which does and which no process can shed.
#[cfg(target_os = "linux")]
fn is_more_confined(pid: Option<i32>) -> bool {
    let is_free = |process: &str| {
        let status = std::fs::read(format!("/proc/{process}/status")).unwrap_or_default();
        status.split(|byte| *byte == b'\n').any(|line| line == b"NoNewPrivs:\t0")
    };
    // A peer in another PID namespace, or one that has ended, cannot be told to be free.
    is_free("self") && !pid.is_some_and(|pid| is_free(&pid.to_string()))
}

/// Commands are confined only on Linux.
#[cfg(not(target_os = "linux"))]
fn is_more_confined(_: Option<i32>) -> bool {
    false
}
