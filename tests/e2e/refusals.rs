//! Turns that the model refuses, and calls that Troupe refuses.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use troupe_testkit::{Api, RunningProcess, Turn, assert_has};

use crate::{create, done, execute, on_every_api, orchestrate, run_top, world};

fn refusal(api: Api) -> Turn {
    Turn::text("No.").with_finish_reason(if api == Api::Messages {
        "refusal"
    } else {
        "content_filter"
    })
}

#[test]
fn the_request_after_a_refusal_is_valid_and_lacks_what_was_refused() {
    on_every_api(|world, api| {
        world.write("page", "FORBIDDEN");
        let read = Turn::call("Read", json!({"file_path": "page"}));
        let run = world.exec(&["--tool-mode", "direct", "go"], [read, refusal(api)]).expect(1);
        assert_has!(run.stderr, "the model refused");

        for (prompt, turn, code) in [("say FORBIDDEN", refusal(api), 1), ("say hello", done(), 0)] {
            world.server.allow_rewrite();
            world.exec(&["-c", prompt], [turn]).expect(code);
        }

        let sent = world.server.last().body;
        assert!(sent.contains("say hello") && !sent.contains("FORBIDDEN"), "{sent}");
    });
}

#[test]
fn an_editor_is_told_of_a_refusal() {
    let world = world();
    world.server.enqueue([refusal(Api::Messages)]);
    let mut running = RunningProcess::start(world.troupe(&["acp"]).stdin(Stdio::piped()));
    let mut stdin = running.child.stdin.take().unwrap();
    let mut send = |id: u32, method: &str, params| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(stdin, "{request}").unwrap();
    };
    send(1, "initialize", json!({"protocolVersion": 1}));
    send(2, "session/new", json!({"cwd": world.project, "mcpServers": []}));
    running.await_stdout("sessionId");
    let prompt = json!([{"type": "text", "text": "go"}]);
    send(3, "session/prompt", json!({"sessionId": world.session_id(), "prompt": prompt}));
    running.await_stdout(r#""stopReason":"refusal""#);
}

#[test]
fn the_result_and_the_closing_lines_list_a_sub_agents_refused_calls() {
    let world = world();
    orchestrate(&world, "await tools.Task({prompt: 'child'})", |request| match request.turn() {
        1 => create("made", "").and_call("Execute", json!({"command": "git push"})),
        _ => done(),
    });
    let refused = run_top(&world, &[]).expect(0).json()["refused"].take();
    assert_eq!([&refused[0]["tool"], &refused[1]["tool"]], ["Create", "Execute"]);
    assert_eq!([&refused[0]["needs"], &refused[1]["needs"]], ["low", "high"]);
    assert!(refused[0]["reason"].as_str().is_some_and(|reason| !reason.is_empty()));

    let run = world.exec(&["--tool-mode", "both", "top"], []).expect(0);
    assert_has!(run.stderr, "2 calls were refused; that needs --auto high", "git push");
}

#[test]
fn a_fleets_closing_lines_count_the_refused_calls() {
    let world = world();
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'a'\ntool_mode = 'direct'");
    world.server.enqueue([execute("touch made"), done()]);
    assert_has!(
        world.fleet(&["run", "fleet.toml"]).expect(0).stdout,
        "1 call was refused in 1 task"
    );

    let status = world.fleet(&["status", "-o", "json"]).json();
    assert_has!(status["refused"][0]["label"], "touch made");
}
