//! Servers that misbehave cost their own tools, and nothing else.

use serde_json::json;
use troupe_testkit::{Latch, MockToolResult, Site, Turn, assert_has};

use super::{call, echo_server, list, on_both_transports, script, search, world_with};
use crate::{assert_ends, done, world};

#[test]
fn a_server_that_never_answers_is_named_and_ended_after_its_deadline() {
    let world = world();
    let mute = echo_server();
    mute.on_request("initialize", || {
        loop {
            std::thread::park()
        }
    });
    world.add_servers(json!({"mute": mute.stdio()}));
    let ended = done().before_response(move || mute.pids().iter().for_each(|pid| assert_ends(pid)));
    let find = Turn::script("return await tools.ToolSearch({query: 'echo'})");
    let run = world.exec(&["--set", "limits.mcp_start=1s", "go"], [find, ended]).expect(0);
    for told in [run.stderr, world.server.last().latest_input()] {
        assert_has!(told, "mute is left out", "within 1s (limits.mcp_start)");
    }
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let world = world();
    let page = Site::start(|_| (404, "Connection: close".into(), "no".into()));
    let dies = "seq 100000 >&2; echo \"bad key $KEY\" >&2; exit 3";
    world.add_servers(json!({
        "missing": {"command": "no-such-program"},
        "dies": {"command": "sh", "args": ["-c", dies], "env": {"KEY": "a-secret-of-the-server"}},
        "lost": {"command": "sh", "cwd": "nowhere"},
        "wrong": {"url": format!("http://{}/?key=hidden", page.address)},
        "good": echo_server().http(),
    }));
    let reports = list(&world, 1);
    assert_has!(reports[0]["problem"], "cannot run `no-such-program`");
    assert_has!(reports[1]["problem"], "exit status: 3", r"100000\nbad key [key]");
    assert_has!(reports[2]["problem"], "nowhere does not exist");
    assert_eq!(reports[3]["status"], "failed");
    assert_eq!(reports[4]["status"], "connected");
    assert!(reports.to_string().len() < 4000 && !reports.to_string().contains("hidden"));
}

#[test]
fn logs_on_stdout_are_skipped_and_stderr_is_drained() {
    let mock = echo_server();
    mock.with_noise("Listening…\n\n{\"level\":30,\"msg\":\"hi\"}\n[1]\n", &"x".repeat(256 << 10));
    let world = world_with(mock.stdio());
    let source = "for (const n of [1, 2, 3]) text(await tools.s.echo({n}))";
    assert_has!(script(&world, &[], source).0, r#"{"n":1}"#, r#"{"n":3}"#);
    assert!(
        mock.messages().iter().all(|message| message["method"].is_string()),
        "a log line was answered"
    );
}

#[test]
fn an_answer_that_is_too_long_fails_only_its_call() {
    let mock = echo_server();
    mock.read_only_tool("flood", |_| MockToolResult::Text("x".repeat(17 << 20)));
    let world = world_with(mock.stdio());
    let source =
        "await tools.s.flood({}).catch(it => text(it.message)); return tools.s.echo({n: 1})";
    assert_has!(script(&world, &[], source).0, "over 16 MiB", r#"{"n":1}"#);
    assert_eq!(mock.pids().len(), 1);
}

#[test]
fn a_death_fails_the_pending_calls_and_the_next_call_gets_a_new_process() {
    let mock = echo_server();
    let pending = mock.clone();
    mock.tool("hang", |_| MockToolResult::Never).tool("die", move |_| {
        pending.await_received("tools/call", 2);
        MockToolResult::Die
    });
    let world = world_with(mock.stdio());
    let source = "const ends = await Promise.allSettled([tools.s.hang({}), tools.s.die({})])
                  text(ends.filter(it => /outcome unknown/.test(it.reason)).length, await tools.s.echo({n: 1}))";
    assert_has!(script(&world, &["--auto", "high"], source).0, r#"2 {"n":1}"#);
    assert_eq!((mock.pids().len(), mock.received("tools/call").len()), (2, 3));
}

#[test]
fn a_connection_that_is_cut_leaves_the_outcome_unknown_and_is_not_retried() {
    on_both_transports(|world, mock| {
        mock.tool("die", |_| MockToolResult::Die);
        let results = world.results("high", [search("s"), call("die"), call("echo")]);
        assert_has!(results[1], "outcome unknown");
        assert_eq!((&*results[2], mock.received("tools/call").len()), ("{}", 2));
    });
}

#[test]
fn restarts_have_a_limit_and_the_tools_stay_listed() {
    let mock = echo_server();
    let world = world_with(mock.read_only_tool("die", |_| MockToolResult::Die).stdio());
    let source = "for (let n = 0; n < 5; n++) await tools.s.die({}).catch(it => text(it.message))
                  return tools.ToolSearch({query: 'echo'})";
    let (printed, _) = script(&world, &["--set", "limits.mcp_restarts=2"], source);
    assert_eq!(printed.matches("not available: after 2 restarts").count(), 2, "{printed}");
    assert_has!(printed, "tools.s.echo(");
    assert_eq!(mock.pids().len(), 3);
}

#[test]
fn an_expired_session_is_replaced_and_no_call_runs_twice() {
    // Some servers answer 400. That call fails, since it cannot be told apart from an invalid call.
    for (status, tries) in [(404, 1), (400, 2)] {
        let mock = echo_server();
        let once = Latch::default();
        let expiring = mock.clone();
        mock.read_only_tool("expire", move |_| {
            if once.open() {
                expiring.expire_sessions(status);
            }
            MockToolResult::Text("expired".into())
        });
        let source = "await tools.s.expire({})
                      for (let tries = 1; tries < 4; tries++) try { return await tools.s.echo({tries}) } catch {}";
        let (printed, _) = script(&world_with(mock.http()), &[], source);
        assert_has!(printed, &format!(r#"{{"tries":{tries}}}"#));
        assert_eq!((mock.received("initialize").len(), mock.received("tools/call").len()), (2, 2));
    }
}
