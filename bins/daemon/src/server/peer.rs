//! Which processes may use the Unix socket.

use tokio::net::UnixStream;

use crate::protocol::{Fault, FaultKind};

pub(super) fn check(stream: &UnixStream) -> Result<(), Fault> {
    let peer = stream.peer_cred().map_err(|error| FaultKind::Forbidden.with_message(error))?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return Err(FaultKind::Forbidden.with_message("this daemon is another user's"));
    }
    if is_more_confined(peer.pid()) {
        return Err(FaultKind::Forbidden.with_message(
            "this process is confined and the daemon is not, as with an agent's command below \
             `--auto high`, so it may not use the daemon",
        ));
    }
    Ok(())
}

/// Whether the peer is confined and the daemon is not. A confined command could otherwise open an
/// unconfined session. Landlock is not visible from outside, but it needs `no_new_privs`, which is
/// visible and which no process can unset.
#[cfg(target_os = "linux")]
fn is_more_confined(pid: Option<i32>) -> bool {
    let is_unconfined = |process: &str| {
        let status = std::fs::read(format!("/proc/{process}/status")).unwrap_or_default();
        status.split(|byte| *byte == b'\n').any(|line| line == b"NoNewPrivs:\t0")
    };
    // A peer that has exited, or is in another PID namespace, cannot be checked and counts as
    // confined.
    is_unconfined("self") && !pid.is_some_and(|pid| is_unconfined(&pid.to_string()))
}

/// Commands are confined only on Linux.
#[cfg(not(target_os = "linux"))]
fn is_more_confined(_: Option<i32>) -> bool {
    false
}
