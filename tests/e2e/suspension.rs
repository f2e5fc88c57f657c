//! Time for which the process is suspended counts towards no deadline.

use std::time::Duration;

use serde_json::json;
use troupe_testkit::{
    Latch, MockMcpServer, MockToolResult, RunningProcess, Signal, Turn, World, assert_has,
    eventually,
};

use crate::{done, world};

/// Longer than every limit that these tests set.
const SUSPENSION: Duration = Duration::from_secs(5);
/// A command that appends to the file `begun`, and then waits for the file `go`.
const HELD: &str = "echo >> begun; until [ -e go ]; do sleep 0.01; done";

/// Suspends the process, then calls `release` to let its work end, as if the work had been frozen
/// too.
fn suspend(running: &RunningProcess, release: impl FnOnce()) {
    running.signal(Signal::STOP);
    std::thread::sleep(SUSPENSION);
    running.signal(Signal::CONT);
    std::thread::sleep(Duration::from_millis(50));
    release();
}

fn await_begun(world: &World, count: u64) {
    let length = || world.path("begun").metadata().map_or(0, |file| file.len());
    eventually("the commands to begin", || (length() == count).then_some(()));
}

#[test]
fn commands_hooks_and_servers_outlast_a_suspension() {
    let world = world();
    let called = Latch::default();
    let server = MockMcpServer::default();
    let go = world.path("go");
    let server_called = called.clone();
    server.read_only_tool("held", move |_| {
        server_called.open();
        eventually("go", || go.exists().then_some(()));
        MockToolResult::Text("served".into())
    });
    world.add_servers(json!({"s": server.http()}));
    world.configure(format!(
        "limits = {{mcp_call = '4s', script_wait = '4s'}}
        [[hooks.PreToolUse]]\nmatcher = 'LS'\ncommand = '{HELD}'\ntimeout = 4\nfail_closed = true"
    ));
    let script = format!(
        "const command = tools.Execute({{command: '{HELD}', timeout: 4}}).then((exit) => exit.exit_code)
        return Promise.all([command, tools.s.held({{}}), tools.LS({{}}).then(() => 'hooked')])"
    );
    let running = world.start(&["--auto", "high", "go"], [Turn::script(&script), done()]);
    await_begun(&world, 2);
    called.wait();
    suspend(&running, || world.write("go", ""));
    running.wait().expect(0);
    assert_has!(world.server.last().results()[0], r#"[0,"served","hooked"]"#, "Script succeeded");
}

#[test]
fn a_result_that_came_during_a_suspension_beats_a_scripts_timer() {
    let world = world();
    let script = format!(
        "return Promise.race([tools.Execute({{command: '{HELD}'}}).then(() => 'in time'), sleep(4000)])"
    );
    let running = world.start(&["--auto", "high", "go"], [Turn::script(&script), done()]);
    await_begun(&world, 1);
    running.signal(Signal::STOP);
    world.write("go", "");
    suspend(&running, || {});
    running.wait().expect(0);
    assert_has!(world.server.last().results()[0], "in time");
}

#[test]
fn a_command_that_hangs_still_times_out_after_a_suspension() {
    let world = world();
    let hang = Turn::script(&format!("return tools.Execute({{command: '{HELD}', timeout: 2}})"));
    let running = world.start(&["--auto", "high", "go"], [hang, done()]);
    await_begun(&world, 1);
    suspend(&running, || {});
    running.wait().expect(0);
    assert_has!(world.server.last().results()[0], "timed out after 2s");
}

#[test]
fn a_response_outlasts_a_suspension() {
    let world = world();
    world.configure("limits = {stream_silence = '4s', response_deadline = '4s', wedged = '4s'}");
    let asked = Latch::default();
    let resumed = Latch::default();
    let answer = {
        let asked = asked.clone();
        let resumed = resumed.clone();
        done().before_response(move || {
            asked.open();
            resumed.wait();
        })
    };
    let running = world.start(&["go"], [answer]);
    asked.wait();
    suspend(&running, || _ = resumed.open());
    running.wait().expect(0);
    assert!(world.events("request_failed").is_empty() && world.events("restarted").is_empty());
}

#[test]
fn a_verify_command_outlasts_a_suspension() {
    let world = world();
    world.configure("limits.check_time = '4s'");
    let task = format!("[[task]]\nid = 't'\nprompt = 'go'\nauto = 'high'\nverify = '{HELD}'");
    world.write("fleet.toml", task);
    world.server.enqueue([done()]);
    let running = world.start_fleet(&["run", "fleet.toml", "-o", "json"]);
    await_begun(&world, 1);
    suspend(&running, || world.write("go", ""));
    assert_eq!(running.wait().expect(0).json()["status"], "done");
}

#[test]
fn waiting_for_a_job_through_a_suspension_is_no_stall() {
    let world = world();
    world.configure("limits.sleep = '1500ms'");
    let go = world.path("go");
    let turns = [
        Turn::script(&format!("await tools.Execute({{command: '{HELD}', background: true}})")),
        Turn::call("Jobs", json!({"action": "wait", "seconds": 1})),
        done().before_response(move || std::fs::write(&go, "").unwrap()),
        done(),
    ];
    let running = world.start(&["--auto", "high", "go"], turns);
    await_begun(&world, 1);
    let is_waiting = || world.events("tool_call").iter().any(|call| call["tool"] == "Jobs");
    eventually("the wait", || is_waiting().then_some(()));
    suspend(&running, || {});
    running.wait().expect(0);
}
