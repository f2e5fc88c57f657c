//! `exec --verify`.

use serde_json::json;
use troupe_testkit::{Signal, Turn, assert_has};

use crate::{assert_ends, create, done, world};

fn args(verify: &str) -> Vec<&str> {
    vec!["--auto", "medium", "--tool-mode", "both", "--verify", verify, "go"]
}

#[test]
fn a_failure_goes_back_to_the_same_session() {
    let mut world = world();
    world.asks_for_checks = true;
    let turns = [create("a.py", "wrong"), Turn::text("First."), create("a.py", "right"), done()];
    let run = world.exec(&args("cat a.py; grep -q right a.py"), turns).expect(0);

    assert_eq!(run.stdout, "done\n");
    assert_has!(run.stderr, "verify exited with 1", "verify passed");
    let requests = world.server.requests();
    assert_has!(requests[2].latest_input(), "exited with 1:\nwrong", "Fix the cause");
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn the_run_fails_after_its_last_attempt_and_a_resume_verifies_again() {
    let world = world();
    let flags = [&args("echo no luck; test -f fixed")[..], &["--attempts", "2", "-o", "json"]];
    let result = world.exec(&flags.concat(), [done(), done()]).expect(1).json();
    assert_has!(result.to_string(), "exited with 1", "no luck");

    world.exec(&["-c", "--auto", "medium"], []).expect(1);
    world.write("fixed", "");
    let run = world.exec(&["-c", "--auto", "medium"], []).expect(0);
    assert_eq!((&*run.stdout, world.server.requests().len()), ("done\n", 2));
}

#[test]
fn a_kill_during_the_command_costs_no_request() {
    let world = world();
    let running = world.start(&args("test -f pid || { echo $$ > pid; sleep 60; }"), [done()]);
    world.await_line("pid");
    running.signal(Signal::KILL);
    running.wait();

    world.exec(&["-c", "--auto", "medium"], []).expect(0);
    assert_eq!(world.events("verify_started").len(), 2);
    assert_eq!(world.events("verify_ended").len(), 1);
}

#[test]
fn an_interrupt_ends_the_command() {
    let world = world();
    world.configure("[confinement]\nmode = 'off'");
    let running = world.start(&args("echo $$ > pid; exec sleep 60"), [done()]);
    let pid = world.await_line("pid");
    running.interrupt().expect(130);
    assert_ends(&pid);
}

#[test]
fn the_agents_servers_are_stopped_first() {
    let world = world();
    let server = "trap 'rm up; exit' TERM; echo > up; while :; do sleep 0.05; done";
    let start = Turn::call("Execute", json!({"command": server, "wake": false}));
    let up = world.path("up");
    let answer = done().before_response(move || {
        troupe_testkit::eventually("the server", || up.exists().then_some(()));
    });
    world.exec(&args("test ! -e up"), [start, answer]).expect(0);
}

#[test]
fn a_later_prompt_is_not_verified() {
    let world = world();
    world.exec(&args("echo >> runs"), [done()]).expect(0);
    world.exec(&["-c", "more"], [done()]).expect(0);
    assert_eq!(world.read("runs"), "\n");
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let world = world();
    let mistakes: [(&[&str], &str); 3] = [
        (&["--verify", " ", "go"], "the command is empty"),
        (&["--attempts", "2", "go"], "--verify"),
        (&["--verify", "true", "-c"], "--verify needs a prompt"),
    ];
    for (args, complaint) in mistakes {
        assert_has!(world.exec(args, []).expect(2).stderr, complaint);
    }
}
