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
        _ => Turn::text("Busy with it").failing(Fault::Silent),
    });
    let mut pty = start(&world, &["--", "top"]);
    eventually("the child", || pty.screen().contains("Task").then_some(()));
    pty.send("/agents\r").shows("2 agents").shows("thinking").send(DOWN).shows("❯ └ worker");
    pty.send("\r").shows("› child").send("s").shows("Tell worker").send("turn left\r");
    pty.shows("Told worker");
    latch.open();
    pty.shows("Busy with");
    assert_has!(requests_of(&world, "child")[1].latest_input(), "turn left");

    pty.send("x").shows("y/n").send("y").shows("Interrupted").send(&ctrl(b'c'));
    await_answer(&mut pty, "lost: ");
    assert!(!quit(pty).contains("2 agents"));
}

#[test]
fn a_thousand_agents_are_shown_a_screen_at_a_time() {
    let world = world();
    world.server.stop_recording();
    world.configure("limits.agents = 20\nlimits.script_concurrency = 1000");
    let script = "await Promise.all(Array.from({length: 1000}, (_, n) => tools.Task({prompt: `part ${n}`})))";
    orchestrate(&world, script, |_| Turn::text("Busy").failing(Fault::Silent));
    let mut pty = start(&world, &["--", "top"]);
    pty.shows("1000 calls").send("/agents\r").shows("1001 agents");
    let before = pty.written().len();
    pty.send("G").shows("❯ └ worker").send("g").shows("❯ session");
    assert!(pty.written().len() - before < 50_000);
    pty.send(ESC).shows("context ").send(ESC).shows("■ Interrupted");
}

#[test]
fn a_fleet_is_watched_on_the_same_page() {
    let world = world();
    let (answer, latch) = delayed(Turn::text("The result."));
    world.server.follow(move |_| answer.clone());
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'task10'\nprompt = 'a'\n[[task]]\nid = 'task2'\nprompt = 'b'",
    );
    let args = ["fleet", "run", "fleet.toml", "--watch", "-m", Api::Messages.model()];
    let mut pty = Pty::start(world.troupe(&args), 100, 24);
    // The selection stays on the task that began first, until it is moved to the top.
    pty.shows("2 agents").send("g").shows("❯ task2").shows("  task10");
    latch.open();
    assert_eq!(pty.exit_code(), Some(0));

    pty.assert_restored();
    assert_has!(pty.text(), "task10", "task2");
    assert_has!(world.run(&args).expect(2).stderr, "--watch needs a terminal");
}
