//! The daemon's start, a new session through its socket, and its memory over many sessions.
//!
//! `cargo bench -p troupe-cli --bench daemon` measures them. As a test, it runs only a few of each.
#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use troupe_testkit::{Api, Daemon, Peer, Turn, World};

const STARTS: usize = 40;
const OPENINGS: usize = 1000;
const SESSIONS: usize = 50_000;
/// A client makes a runtime of its own, so those come and go too.
const SESSIONS_A_CLIENT: usize = 100;

fn main() {
    let share = if std::env::args().any(|it| it == "--bench") { 1 } else { 40 };
    start(STARTS / share);
    open(OPENINGS / share);
    memory(SESSIONS / share / share.min(2));
}

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_troupe"), Api::Messages)
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, p95] = [50, 95].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
    println!("{name}: median {median:.2?}, 95th percentile {p95:.2?}");
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let done = work();
    (started.elapsed(), done)
}

fn new_session(peer: &mut Peer) -> Value {
    peer.open(json!({"model": Api::Messages.model()}))
}

/// The whole of `troupe daemon start` in a fresh home, which ends once the daemon has answered it.
fn start(count: usize) {
    let once = |_| {
        let world = world();
        let (_daemon, mut command) = (world.daemon(), world.troupe(&["daemon", "start"]));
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
    let mut peer = daemon.peer();
    report("a new session", (0..count).map(|_| timed(|| new_session(&mut peer)).0).collect());
    let first = |_| timed(|| new_session(&mut daemon.peer())).0;
    report("the same from a new connection, with its hello", (0..count).map(first).collect());
}

/// Each session runs one prompt, is followed, and is stopped or released in turn.
fn memory(count: usize) {
    let world = world();
    world.server.forget();
    world.server.follow(|_| Turn::text("Done."));
    let (daemon, started) = (world.start_daemon(&[]), Instant::now());
    for done in (SESSIONS_A_CLIENT..=count).step_by(SESSIONS_A_CLIENT) {
        let mut peer = daemon.peer();
        for closing in ["session.stop", "session.release"].iter().cycle().take(SESSIONS_A_CLIENT) {
            let session = new_session(&mut peer);
            let (subscription, run) =
                (peer.subscribe(&session, json!("now")), peer.prompt(&session, "go"));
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
    let process = format!("/proc/{}", daemon.status()["pid"]);
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap_or_default();
    let field = |name| status.lines().find_map(|it| it.strip_prefix(name)).unwrap_or("?").trim();
    let descriptors = std::fs::read_dir(format!("{process}/fd")).map_or(0, Iterator::count);
    format!(
        "{} resident, {} threads, {descriptors} descriptors",
        field("VmRSS:"),
        field("Threads:")
    )
}
