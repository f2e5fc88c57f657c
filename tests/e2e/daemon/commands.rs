//! `exec`, `fleet`, `top` and the terminal UI, on the daemon.

use rustix::process::{Pid, Signal, kill_process};
use troupe_testkit::{Pty, Turn, assert_has};

use super::*;
use crate::{assert_ends, create, done, execute, world};

const FLAGS: [&str; 2] = ["--auto=medium", "--tool-mode=both"];

#[test]
fn exec_outlives_its_terminal_and_is_attached_to_again() {
    let world = world();
    let daemon = world.daemon();
    let turns = [execute(WAIT_FOR_GO), Turn::text("The answer.")];
    let first = world.start(&[&FLAGS[..], &["--daemon", "go"]].concat(), turns);
    world.await_line("began");
    kill_process(Pid::from_child(&first.child), Signal::HUP).unwrap();
    assert_eq!(first.wait().code, None);
    let id = world.session_id();
    assert_has!(world.exec(&["-s", &id], []).expect(1).stderr, "add --daemon");
    assert_has!(world.exec(&["--detach", "-s", &id, "more"], []).expect(2).stderr, "run");
    let second = world.start(&["--daemon", "-s", &id], []);
    second.await_stderr(&format!("session {id}"));
    world.write("go", "");
    assert_eq!(second.wait().expect(0).stdout, "The answer.\n");
    // The daemon has evicted the session, so any process can open it.
    daemon.await_status("sessions", 0);
    world.exec(&[&FLAGS[..], &["-c", "more"]].concat(), [done()]).expect(0);
}

#[test]
fn ctrl_c_interrupts_the_run_in_the_daemon() {
    let world = world();
    let daemon = world.daemon();
    let exec = world.start(&[&FLAGS[..], &["--daemon", "go"]].concat(), [execute(WAIT_FOR_GO)]);
    let command = world.await_line("began");
    assert_has!(exec.interrupt().expect(130).stderr, "--daemon -s ");
    assert_ends(&command);
    assert_eq!(daemon.status()["running"], 0);
}

#[test]
fn a_result_from_the_daemon_is_the_same_and_names_its_branch() {
    let world = world();
    let _daemon = world.daemon();
    world.make_repository();
    let [here, there] = [&["go"][..], &["--daemon", "go"]].map(|rest| {
        world.server.allow_rewrite();
        let args = [&FLAGS[..], &["-w", "-o", "stream-json"], rest].concat();
        world.exec(&args, [create("a.txt", "a"), done()]).expect(0).json_lines()
    });
    // Where git's status comes in depends on how long it takes.
    let kinds = |lines: &[Value]| {
        let kinds = lines.iter().map(|line| line["type"].clone());
        Vec::from_iter(kinds.filter(|kind| kind != "note"))
    };
    assert_eq!(kinds(&here), kinds(&there));
    let branch = there.last().unwrap()["branch"].as_str().unwrap();
    assert_eq!(world.sh(&format!("git show {branch}:a.txt")), "a");
}

#[test]
fn the_terminal_ui_leaves_a_run_and_comes_back_to_its_approval() {
    let world = world();
    let daemon = world.daemon();
    world.server.enqueue([
        execute("touch made"),
        Turn::text("Made it."),
        Turn::text("For the other."),
    ]);
    let ui = |args: &[&str]| {
        let flags = ["--daemon", "-m", Api::Messages.model(), "--tool-mode=both"];
        Pty::start(world.troupe(&[&flags, args].concat()), 100, 30)
    };
    let mut first = ui(&["go"]);
    first.wait_for_text("touch made").signal(Signal::HUP).exit_code();
    assert_eq!(daemon.status()["running"], 1);

    let mut second = ui(&["-c"]);
    second.wait_for_text("› go").wait_for_text("touch made").wait_for_text("Yes").send("\r");
    second.wait_until("the end", |screen| {
        screen.contains("Made it.") && !screen.contains("esc interrupts")
    });
    assert!(world.path("made").exists());
    run_prompt(&mut daemon.connect(), &json!(world.session_id()), "from elsewhere");
    second.wait_for_text("› from elsewhere");
    second.wait_until("its end", |screen| {
        screen.contains("For the other.") && !screen.contains("esc interrupts")
    });
    assert_eq!(second.send("\x04").exit_code(), Some(0));
    assert_has!(second.text(), "troupe --daemon -s ");
    assert_eq!(daemon.status()["sessions"], 0);
}

#[test]
fn top_shows_every_session_and_fleet_and_stops_either() {
    let world = world();
    let daemon = world.daemon();
    world.server.respond_with(|_| execute(WAIT_FOR_GO));
    world.exec(&[&FLAGS[..], &["--detach", "a lone task"]].concat(), []).expect(0);
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'part'\nprompt = 'p'\ntool_mode = 'both'\nauto = 'medium'",
    );
    world.fleet(&["run", "fleet.toml", "--id", "nightly", "--detach"]).expect(0);
    let mut top = Pty::start(world.troupe(&["top"]), 110, 24);
    top.wait_for_text("2 agents")
        .wait_for_text("a lone task")
        .wait_for_text("fleet nightly")
        .wait_for_text("└ part");
    top.send("\r")
        .wait_for_text("› a lone task")
        .send("x")
        .wait_for_text("y/n")
        .send("y")
        .wait_for_text("Interrupted");
    top.send("q")
        .wait_for_text("2 agents")
        .send("jx")
        .wait_for_text("all of fleet nightly")
        .send("y");
    daemon.await_status("fleets", 0);
    assert_eq!(daemon.status()["running"], 0);
    daemon.signal(Signal::KILL);
    assert_eq!(top.wait_for_text("the daemon has gone").exit_code(), Some(1));
    top.assert_restored();
}

#[test]
fn a_detached_run_commits_its_worktree_at_its_end_and_its_result_can_be_collected() {
    let world = world();
    let daemon = world.daemon();
    world.make_repository();
    let turns = [create("a.txt", "a"), Turn::text("Made.")];
    let id = world.exec(&[&FLAGS[..], &["--detach", "-w", "go"]].concat(), turns).expect(0).stdout;
    daemon.await_status("sessions", 0);
    troupe_testkit::eventually("the commit", || {
        world.sh("git log --all --name-only").find("a.txt")
    });
    let result = world.exec(&["--daemon", "-s", id.trim(), "-o", "json"], []).expect(0).json();
    assert_eq!([&result["result"], &result["num_turns"]], [&json!("Made."), &json!(2)]);
    assert_eq!(world.sh(&format!("git show {}:a.txt", result["branch"])), "a");
}

#[test]
fn the_terminal_ui_ends_with_its_daemon_and_loses_no_draft() {
    let world = world();
    let daemon = world.daemon();
    world.server.enqueue([execute(WAIT_FOR_GO)]);
    let flags = [&FLAGS[..], &["--daemon", "-m", Api::Messages.model(), "go"]].concat();
    let mut ui = Pty::start(world.troupe(&flags), 100, 30);
    world.await_line("began");
    ui.send("half a thought").wait_for_text("a thought");
    daemon.signal(Signal::KILL);
    assert_eq!(ui.exit_code(), Some(1));
    ui.assert_restored();
    assert_has!(
        ui.text(),
        "Not sent:\nhalf a thought",
        "troupe --daemon -s ",
        "the daemon has gone"
    );
}
