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
use troupe_testkit::{Api, Daemon, RpcClient, World};

/// The options of a session that may run commands.
fn session_options() -> Value {
    json!({"model": Api::Messages.model(), "tool_mode": "both", "auto": "medium"})
}

/// The params of a method that only names a session.
fn session_params(session: &Value) -> Value {
    json!({"session_id": session})
}

/// Starts a daemon, connects a client, and opens a session.
fn start_with_session(world: &World) -> (Daemon, RpcClient, Value) {
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let session = peer.open(session_options());
    (daemon, peer, session)
}

/// Runs a prompt, and returns the answer.
#[track_caller]
fn run_prompt(peer: &mut RpcClient, session: &Value, text: &str) -> Value {
    let run = peer.prompt(session, text);
    peer.result(run)["answer"].take()
}

/// A command that writes its process id to the file `began`, and ends once the file `go` exists.
const WAIT_FOR_GO: &str =
    "echo $$ $(readlink /proc/self/ns/pid) >> began; until [ -e go ]; do sleep 0.01; done";
