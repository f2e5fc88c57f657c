//! The daemon's own log and environment.

use serde_json::json;
use troupe_testkit::{MockMcpServer, MockToolResult, RunningProcess, Turn, assert_has, eventually};

use crate::{done, world};

#[test]
fn the_default_log_has_the_failures_of_actors() {
    let world = world();
    let mock = MockMcpServer::default();
    world.add_servers(json!({"s": mock.read_only_tool("crash", |_| MockToolResult::Die).stdio()}));
    let daemon = world.start_daemon(&[]);
    world.exec(&["--daemon", "go"], [Turn::script("await tools.s.crash({})"), done()]).expect(0);
    let log = eventually("a line in the log", || {
        let log = std::fs::read_to_string(daemon.socket.with_file_name("log")).unwrap();
        log.ends_with('\n').then_some(log)
    });
    assert_has!(log, "WARN", "an MCP server failed");
    assert!(!log.contains("INFO") && !log.contains("DEBUG"), "{log}");
}

#[cfg(target_os = "linux")]
#[test]
fn its_keys_are_hidden_from_the_start_and_no_client_changes_its_environment() {
    let world = world();
    let daemon = world.daemon();
    let mut start = world.troupe(&["daemon", "start", "--foreground"]);
    start.env("ANTHROPIC_API_KEY", "the-daemons-own-key").env("TZ", "Europe/Paris");
    let running = RunningProcess::start(&mut start);
    running.await_stdout("Troupe daemon");
    let shown =
        || std::fs::read_to_string(format!("/proc/{}/environ", running.child.id())).unwrap();
    let at_start = shown();
    assert!(at_start.contains("TZ=Europe/Paris") && !at_start.contains("-key"), "{at_start}");

    // To this client, `TZ` is a variable that holds a key.
    world.server.enqueue([done()]);
    let mut exec = world.exec_command(&["--daemon", "go"]);
    RunningProcess::start(exec.env("TZ", "dummy-ANTHROPIC-key")).wait().expect(0);
    assert_eq!(shown(), at_start);

    // A client that gives no environment still gets the daemon's.
    world.server.allow_rewrite();
    world.server.enqueue([done()]);
    let mut peer = daemon.connect_without_hello();
    peer.call("hello", json!({"protocol": 1, "context": {"cwd": world.project}}));
    let session = peer.open(super::session_options());
    assert_eq!(super::run_prompt(&mut peer, &session, "go"), "done");
    assert_eq!(world.server.last().headers["x-api-key"], "the-daemons-own-key");
}
