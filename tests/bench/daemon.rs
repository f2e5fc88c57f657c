//! The daemon's start, a new session through its socket, and its memory over many sessions.

use std::time::Instant;

use serde_json::{Value, json};
use troupe_testkit::{Api, Daemon, RpcClient, Turn};

use crate::measure::{report, size, timed, world};
use crate::processes::Process;

const STARTS: usize = 40;
const OPENINGS: usize = 1000;
const SESSIONS: usize = 50_000;
/// Each client gets its own runtime, so runtimes are created and dropped too.
const SESSIONS_A_CLIENT: usize = 100;

pub(crate) fn run() {
    start(size(STARTS, 1));
    open(size(OPENINGS, 25));
    memory(size(SESSIONS, 500));
}

fn new_session(peer: &mut RpcClient) -> Value {
    peer.open(json!({"model": Api::Messages.model()}))
}

/// Times `troupe daemon start` in a fresh home. The command ends once the daemon has answered.
fn start(count: usize) {
    let once = |_| {
        let world = world();
        let _daemon = world.daemon();
        let mut command = world.troupe(&["daemon", "start"]);
        let (took, output) = timed(|| command.output().unwrap());
        assert!(output.status.success());
        took
    };
    report("troupe daemon start", (0..count).map(once).collect());
}

fn open(count: usize) {
    let world = world();
    world.make_repository();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    report("a new session", (0..count).map(|_| timed(|| new_session(&mut peer)).0).collect());
    let first = |_| timed(|| new_session(&mut daemon.connect())).0;
    report("the same from a new connection, with its hello", (0..count).map(first).collect());
}

/// Reports memory use. Each session has a subscriber and runs one prompt. Sessions are then stopped
/// and released alternately.
fn memory(count: usize) {
    let world = world();
    world.server.stop_recording();
    world.server.respond_with(|_| Turn::text("Done."));
    let daemon = world.start_daemon(&[]);
    let started = Instant::now();
    for done in (SESSIONS_A_CLIENT..=count).step_by(SESSIONS_A_CLIENT) {
        let mut peer = daemon.connect();
        for closing in ["session.stop", "session.release"].iter().cycle().take(SESSIONS_A_CLIENT) {
            let session = new_session(&mut peer);
            let subscription = peer.subscribe(&session, json!("now"));
            let run = peer.prompt(&session, "go");
            peer.records_until(&subscription, "run_ended");
            assert_eq!(peer.result(run)["answer"], "Done.");

            peer.send("subscription.close", json!({"subscription": subscription}));
            assert!(peer.call(closing, json!({"session_id": session})).is_object());
        }
        if done == count / 50 || done % (count / 5) == 0 {
            println!("after {done} sessions, {:.0?}: {}", started.elapsed(), footprint(&daemon));
        }
    }
    assert_eq!(daemon.status()["sessions"], 0);
}

fn footprint(daemon: &Daemon) -> String {
    let process = Process(daemon.status()["pid"].as_u64().unwrap() as u32);
    let resident = process.status("VmRSS") as f64 / 1e3;
    let threads = process.status("Threads");
    format!("{resident:.1} MB resident, {threads} threads, {} descriptors", process.descriptors())
}
