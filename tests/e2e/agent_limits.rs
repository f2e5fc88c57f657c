//! The limits on a tree of agents in which each child starts five more.

use serde_json::json;
use troupe_testkit::{InFlightCounter, Request, Turn, assert_has, eventually};

use crate::{assert_ends, create, execute, orchestrate, requests_of, run_top, world};

fn start_five_children(request: &Request) -> Turn {
    match request.turn() {
        1 => Turn::script(&format!(
            "const all = await Promise.allSettled([1, 2, 3, 4, 5].map(n => tools.Task({{prompt: '{}.' + n}})))
             text(all[0].reason?.message ?? 'fine')",
            request.prompt()
        )),
        _ => Turn::text("over"),
    }
}

#[test]
fn depth_is_bounded_and_full_slots_do_not_deadlock() {
    let world = world();
    let in_flight = InFlightCounter::default();
    let children = in_flight.clone();
    world.server.respond_with(move |request| {
        children.hold(2);
        start_five_children(request)
    });
    let result = run_top(&world, &["--set", "limits.agents=3"]).expect(0).json();
    assert_eq!(result["agent_turns"], 2 * (5 + 25 + 125));
    assert!((2..=3).contains(&in_flight.peak()), "{}", in_flight.peak());
    assert_has!(requests_of(&world, "top.1.1.1")[1].results()[0], "only 3 deep");
}

#[test]
fn the_whole_tree_spends_one_budget_however_wide_it_is() {
    // A request costs an eightieth of this budget, but must reserve enough to pay for a cache miss.
    for (flag, limit, expected) in [("--max-turns", "40", 40..=40), ("--max-cost", "0.1", 68..=80)]
    {
        let world = world();
        world.server.respond_with(start_five_children);
        let result = run_top(&world, &[flag, limit]).expect(3).json();
        let sent = world.server.requests().len();
        assert!(expected.contains(&sent), "{flag}: {sent}");
        assert_eq!(result["usage"]["output_tokens"], sent * 20);
        assert_has!(result["message"], "budget is spent");
    }
}

#[test]
fn an_interrupt_reaches_every_descendant() {
    let world = world();
    world.server.respond_with(|request| match request.prompt().matches('.').count() {
        2 => execute("echo $$ $(readlink /proc/self/ns/pid) >> pids; exec sleep 600"),
        _ => start_five_children(request),
    });
    let running = world.start(
        &["--auto", "medium", "--tool-mode", "both", "--set", "limits.commands=25", "top"],
        [],
    );
    let pids = || std::fs::read_to_string(world.path("pids")).ok();
    let pids = eventually("all commands", || pids().filter(|pids| pids.lines().count() == 25));
    running.interrupt().expect(130);
    pids.lines().for_each(assert_ends);
    let sessions = world.sessions(&["list", "--all", "-n", "0", "-o", "json"]).json();
    let reasons =
        sessions.as_array().unwrap().iter().map(|session| session["outcome"]["reason"].clone());
    assert_eq!(Vec::from_iter(reasons), vec![json!("interrupted"); 31]);
}

#[test]
fn a_finished_child_is_freed_at_once() {
    let world = world();
    let script = "const {session_id} = await tools.Task({prompt: 'serve'})
                  await tools.Create({file_path: 'child', content: session_id + '\\n'})
                  await sleep(600000)";
    orchestrate(&world, script, |request| match request.turn() {
        1 => Turn::call(
            "Execute",
            json!({"command": "echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600", "background": true, "wake": false}),
        ),
        2 => execute("until [ -s pid ]; do sleep 0.01; done"),
        _ => Turn::text("serving"),
    });
    let _running = world.start(&["--auto", "medium", "--tool-mode", "both", "top"], []);
    let child = world.await_line("child");
    assert_ends(&world.await_line("pid"));
    // The child's journal is unlocked, so another process can resume the child.
    world.exec(&["-s", &child, "more"], []).expect(0);
}

#[test]
fn no_descendant_gains_a_permission_or_a_tool() {
    let world = world();
    world.write(".troupe/agents/reader.md", "---\ntools: [Read, Task]\n---\n");
    let script = "await tools.Task({prompt: 'worker'})
                  await tools.Task({prompt: 'explorer', subagent_type: 'explorer'})
                  await tools.Task({prompt: 'reader', subagent_type: 'reader'})";
    orchestrate(&world, script, |request| match (&*request.prompt(), request.turn()) {
        ("worker", 1) => execute("make made"),
        ("reader", 1) => Turn::call("Task", json!({"prompt": "deputy"})),
        (_, 1) => create("made", "x").and_call(
            "Script",
            json!({"script": "await tools.Create({file_path: 'made', content: ''})"}),
        ),
        _ => Turn::text("over"),
    });
    run_top(&world, &["--auto", "low"]).expect(0);
    assert!(!world.path("made").exists());
    assert_has!(requests_of(&world, "worker")[1].results()[0], "--auto medium");
    for name in ["explorer", "deputy"] {
        assert!(!requests_of(&world, name)[0].tool_names().contains(&"Create"));
    }
}
