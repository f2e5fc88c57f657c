//! The page of agents, for a session and for a fleet.

use serde_json::json;
use troupe_testkit::{Fault, Turn, assert_has, eventually};

use super::*;
use crate::{orchestrate, requests_of, world};

#[test]
fn any_agent_is_opened_steered_and_stopped() {
    let world = world();
    let (look, latch) = delayed(Turn::call("LS", json!({})));
    let script =
        "text(await tools.Task({prompt: 'child'}).catch(error => 'lost: ' + error.message))";
    orchestrate(&world, script, move |request| match request.turn() {
        1 => look.clone(),
        _ => Turn::text("Busy with it").with_fault(Fault::Silent),
    });
    let mut pty = start(&world, &["--", "top"]);
    eventually("the child", || pty.screen().contains("Task").then_some(()));
    pty.send("/agents\r")
        .wait_for_text("2 agents")
        .wait_for_text("thinking")
        .send(DOWN)
        .wait_for_text("❯ └ worker");
    pty.send("\r")
        .wait_for_text("› child")
        .send("s")
        .wait_for_text("Tell worker")
        .send("turn left\r");
    pty.wait_for_text("Told worker");
    latch.open();
    pty.wait_for_text("Busy with");
    assert_has!(requests_of(&world, "child")[1].latest_input(), "turn left");

    pty.send("x").wait_for_text("y/n").send("y").wait_for_text("Interrupted").send(&ctrl(b'c'));
    await_answer(&mut pty, "lost: ");
    assert!(!quit(pty).contains("2 agents"));
}

#[test]
fn a_thousand_agents_are_shown_a_screen_at_a_time() {
    let world = world();
    world.server.stop_recording();
    world.configure("limits.agents = 20\nlimits.script_concurrency = 1000");
    let script = "await Promise.all(Array.from({length: 1000}, (_, n) => tools.Task({prompt: `part ${n}`})))";
    orchestrate(&world, script, |_| Turn::text("Busy").with_fault(Fault::Silent));
    let mut pty = start(&world, &["--", "top"]);
    pty.wait_for_text("1000 calls").send("/agents\r").wait_for_text("1001 agents");
    let before = pty.written().len();
    pty.send("G").wait_for_text("❯ └ worker").send("g").wait_for_text("❯ session");
    assert!(pty.written().len() - before < 50_000);
    pty.send(ESC).wait_for_text("context ").send(ESC).wait_for_text("■ Interrupted");
}

#[test]
fn a_fleet_is_watched_on_the_same_page() {
    let world = world();
    let (answer, latch) = delayed(Turn::text("The result."));
    world.server.respond_with(move |_| answer.clone());
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'task10'\nprompt = 'a'\n[[task]]\nid = 'task2'\nprompt = 'b'",
    );
    let args = ["fleet", "run", "fleet.toml", "--watch", "-m", Api::Messages.model()];
    let mut pty = Pty::start(world.troupe(&args), 100, 24);
    // The selection stays on the task that began first, until it is moved to the top.
    pty.wait_for_text("2 agents").send("g").wait_for_text("❯ task2").wait_for_text("  task10");
    latch.open();
    assert_eq!(pty.exit_code(), Some(0));

    pty.assert_restored();
    assert_has!(pty.text(), "task10", "task2");
    assert_has!(world.run(&args).expect(2).stderr, "--watch needs a terminal");
}
