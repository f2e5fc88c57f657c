//! The commands that open, switch, rewind and report on sessions.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::*;
use crate::{create, requests_of, world};

#[test]
fn sessions_run_side_by_side_and_keep_their_own_drafts() {
    let world = world();
    let (slow, latch) = delayed(Turn::text("The slow answer."));
    world.server.respond_with(move |request| match &*request.prompt() {
        "slow" => slow.clone(),
        "quick" => Turn::text("The quick answer."),
        _ => Turn::text("The first answer."),
    });
    let mut pty = start(&world, &[]);
    // The rate limiter holds back other requests until the first has been answered.
    send_and_await(&mut pty, "first", "The first answer.");
    pty.send("/new slow\r").wait_for_text("session 2 of 2").wait_for_text(BUSY);
    send_and_await(&mut pty, "/new quick", "The quick answer.");
    latch.open();
    pty.wait_for_text("1 ended").send("a draft").wait_for_text("› a draft");
    pty.send(&ctrl(b't'))
        .wait_for_text("session 1 of 3")
        .send("/sessions\r")
        .wait_for_text("this one");
    pty.send("slow\r").wait_for_text("session 2 of 3").wait_for_text("The slow answer.");
    pty.send(&ctrl(b't')).wait_for_text("› a draft").send(&ctrl(b'c'));
    assert_eq!(quit(pty).matches("To go on: troupe -s").count(), 3);
}

#[test]
fn a_stored_session_opens_with_its_history_and_an_unused_one_is_not_kept() {
    let world = world();
    world.exec(&["the old task"], [Turn::text("The old answer.")]).expect(0);
    world.server.enqueue([Turn::text("The new answer.")]);
    let mut pty = Pty::start(world.troupe(&[]), 80, 30);
    pty.wait_for_text(NEW)
        .send("/sessions\r")
        .wait_for_text("❯")
        .send("old task\r")
        .wait_for_text("The old answer.");
    send_and_await(&mut pty, "more", "The new answer.");
    assert_has!(world.server.last().body, "The old answer.");

    quit(pty);
    assert_eq!(world.home.join(".troupe/sessions").read_dir().unwrap().count(), 1);
}

#[test]
fn after_a_kill_enter_finishes_the_run() {
    let world = world();
    let script = "await tools.Execute({command: 'echo once >> log'}); text(await tools.AskUser({question: 'Sure?'}))";
    world.server.enqueue([Turn::script(script), Turn::text("Finished.")]);
    start(&world, &["--auto", "high", "go"]).wait_for_text("asks: Sure?");
    let mut pty = start(&world, &["--auto", "high", "-c"]);
    pty.wait_for_text("enter goes on").send("\r").wait_for_text("asks: Sure?");
    send_and_await(&mut pty, "quite", "Finished.");
    assert_has!(world.server.last().results()[0], "quite");
    assert_eq!(world.read("log"), "once\n");
}

#[test]
fn rewind_takes_back_the_turns_and_the_edits_and_offers_the_prompt_again() {
    let world = world();
    world.server.enqueue([Turn::text("One."), create("a", "x"), Turn::text("Two.")]);
    let mut pty = start(&world, &["--auto", "low"]);
    send_and_await(&mut pty, "first", "One.");
    send_and_await(&mut pty, "second", "Two.");
    pty.send("/rewind\r")
        .wait_for_text("❯ 2. second")
        .send("\r")
        .wait_for_text("And the files?")
        .send("1");
    pty.wait_for_text("1 file restored");
    assert!(!world.path("a").exists());

    world.server.rewind_to(1);
    world.server.enqueue([Turn::text("Three.")]);
    send_and_await(&mut pty, " again", "Three.");
    let last = world.server.last();
    assert!(last.latest_input().contains("second again") && !last.body.contains("Two."));
    pty.wait_for_text("auto: low");
}

#[test]
fn a_fork_is_independent_and_a_compaction_is_shown() {
    let world = world();
    world.server.respond_with(|request| match request.latest_input() {
        input if input.contains("in the copy") => Turn::text("Copied."),
        _ if request.turn() == 1 => Turn::text(&"A long story. ".repeat(50)),
        _ => Turn::text("The gist."),
    });
    let mut pty = start(&world, &[]);
    send_and_await(&mut pty, "first", "A long story.");
    pty.send("/fork\r").wait_for_text("session 2 of 2");
    send_and_await(&mut pty, "in the copy", "Copied.");
    assert_has!(world.server.last().body, "A long story.");

    pty.send(&ctrl(b't')).wait_for_text("session 1 of 2");
    send_and_await(&mut pty, "/compact", "≡ Compacted");
    assert!(!world.server.last().body.contains("in the copy"));
}

#[test]
fn the_model_is_changed_between_runs() {
    let world = world();
    world.server.respond_with(|request| Turn::text(&format!("From {:?}.", request.api)));
    let mut pty = start(&world, &[]);
    send_and_await(&mut pty, "hi", "From Messages.");
    pty.send("/model nowhere/x\r").wait_for_text("✗ ");
    pty.send("/model\r")
        .wait_for_text("Which model?")
        .send("gpt-6.2-sol\r")
        .wait_for_text("gpt-6.2-sol · ");
    send_and_await(&mut pty, "again", "From Responses.");
    assert_has!(requests_of(&world, "hi")[1].body, "From Messages.");
}

#[test]
fn a_job_is_listed_and_stopped_and_the_model_is_told() {
    let world = world();
    let command = "echo listening; echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600";
    let job = Turn::call("Execute", json!({"command": command, "background": true}));
    world.server.enqueue([job, Turn::text("Waiting."), Turn::text("It is gone.")]);
    let mut pty = start(&world, &["--auto", "high", "go"]);
    let pid = world.await_line("pid");
    pty.wait_for_text("Asleep until").wait_for_text("1 job").send("/jobs\r").wait_for_text("❯ j1");
    send_and_await(&mut pty, "", "It is gone.");
    crate::assert_ends(&pid);
    assert_has!(world.server.last().latest_input(), "j1");
}

#[test]
fn mcp_shows_each_servers_status() {
    let world = world();
    let mock = troupe_testkit::MockMcpServer::default();
    mock.read_only_tool("echo", |input| troupe_testkit::MockToolResult::Json(input.clone()));
    world.add_servers(json!({"good": mock.stdio(), "bad": {"command": "no-such-server"}}));
    let mut pty = start(&world, &[]);
    assert_has!(pty.send("/mcp\r").wait_for_text("good").screen(), "1 tool", "no-such-server");
}
