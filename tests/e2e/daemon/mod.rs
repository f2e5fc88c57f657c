//! The daemon, through its socket, its port and the commands that use it.

mod commands;
mod following;
mod lifecycle;
mod own_process;
mod protocol;
mod recovery;
mod sessions;
mod view;
mod web;

use serde_json::{Value, json};
use troupe_testkit::{Api, Daemon, Peer, World};

/// The options of a session that may run commands.
fn terms() -> Value {
    json!({"model": Api::Messages.model(), "tool_mode": "both", "auto": "medium"})
}

fn of(session: &Value) -> Value {
    json!({"session_id": session})
}

/// A daemon, a client of it, and that one's new session.
fn scene(world: &World) -> (Daemon, Peer, Value) {
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.peer();
    let session = peer.open(terms());
    (daemon, peer, session)
}

/// Runs a prompt, and gives the answer.
#[track_caller]
fn ask(peer: &mut Peer, session: &Value, text: &str) -> Value {
    let run = peer.prompt(session, text);
    peer.result(run)["answer"].take()
}

/// A command that says so in the file `began`, and ends once there is one called `go`.
const HOLDS: &str =
    "echo $$ $(readlink /proc/self/ns/pid) >> began; until [ -e go ]; do sleep 0.01; done";
