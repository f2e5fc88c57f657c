//! A daemon that is killed or stopped while work is under way.

use rustix::process::Signal;
use troupe_testkit::{Fault, RunningProcess, Turn, assert_has, eventually};

use super::*;
use crate::{create, done, execute, requests_of, world};

const FLAGS: [&str; 2] = ["--auto=medium", "--tool-mode=both"];

fn stalls() -> Turn {
    Turn::text("Half a").with_fault(Fault::Silent)
}

fn await_requests(world: &World, count: usize) {
    eventually("the requests", || (world.server.requests().len() >= count).then_some(()));
}

fn detach(world: &World, turns: impl IntoIterator<Item = Turn>) -> Value {
    let run = world.exec(&[&FLAGS[..], &["--detach", "-o", "json", "go"]].concat(), turns);
    run.expect(0).json()["session_id"].take()
}

#[test]
fn killed_mid_turn_it_goes_on_at_its_next_start_with_nothing_done_twice() {
    let world = world();
    let daemon = world.daemon();
    world.configure("confinement.env = ['DEPLOY_TOKEN', 'DATABASE_URL']");
    let last = execute("echo $NODE_ENV $COLOUR $SHAPE $DEPLOY_TOKEN $DATABASE_URL > seen");
    world.server.enqueue([execute("echo once >> log"), stalls(), last, done()]);
    let secrets = [("DEPLOY_TOKEN", "hunter2"), ("DATABASE_URL", "postgres://me:swordfish@db/x")];
    let mut exec = world.exec_command(&[&FLAGS[..], &["--daemon", "go"]].concat());
    exec.envs([("NODE_ENV", "staging"), ("COLOUR", "green"), ("SHAPE", "round")]);
    let exec = RunningProcess::start(exec.envs(secrets));
    await_requests(&world, 2);
    daemon.signal(Signal::KILL);
    assert_has!(exec.wait().expect(1).stderr, "the daemon has gone", "troupe daemon start");
    let kept = world.sh("cat ~/.troupe/daemon/running/*");
    assert_has!(kept, "staging");
    assert!(
        !["green", "round", "dummy-", "hunter2", "swordfish"]
            .iter()
            .any(|value| kept.contains(value)),
        "{kept}"
    );

    assert_has!(world.run(&["daemon", "status"]).expect(3).stdout, "left 1 unfinished run");
    let without = world.run(&["daemon", "start"]).expect(0).stdout;
    assert_has!(without, "the same $DATABASE_URL, $DEPLOY_TOKEN", "exec --daemon -s ");
    let mut start = world.troupe(&["daemon", "start"]);
    RunningProcess::start(start.envs([("COLOUR", "red"), ("SHAPE", "round")]).envs(secrets))
        .wait()
        .expect(0);
    let ran = daemon.connect().call("session.wait", session_params(&json!(world.session_id())));
    assert_eq!([&ran["answer"], &json!(world.read("log"))], ["done", "once\n"]);
    assert_eq!(world.read("seen"), "staging round hunter2 postgres://me:swordfish@db/x\n");
    assert_eq!(world.sh("ls ~/.troupe/daemon/running"), "");
}

#[test]
fn work_whose_key_no_client_has_yet_waits_for_one_that_has() {
    let world = world();
    let daemon = world.daemon();
    let session = detach(&world, [stalls(), done()]);
    await_requests(&world, 1);
    daemon.signal(Signal::KILL);
    let mut start = world.troupe(&["daemon", "start"]);
    let start =
        RunningProcess::start(start.env("ANTHROPIC_API_KEY", "another-projects-key")).wait();
    assert_has!(start.expect(0).stdout, "Not resumed: session", "ANTHROPIC_API_KEY");
    assert_eq!(daemon.connect().call("session.wait", session_params(&session))["answer"], "done");
    assert_eq!(world.server.last().headers["x-api-key"], "dummy-ANTHROPIC-key");
    assert_eq!(daemon.status()["waiting"], json!([]));
}

#[test]
fn work_waits_for_the_variable_that_names_its_server() {
    let world = world();
    let daemon = world.daemon();
    world.server.enqueue([stalls(), execute("echo $PGHOST > seen"), done()]);
    let mut exec = world.exec_command(&[&FLAGS[..], &["--detach", "go"]].concat());
    RunningProcess::start(exec.env("PGHOST", "staging").env("TMUX_PANE", "%1")).wait().expect(0);
    await_requests(&world, 1);
    daemon.signal(Signal::KILL);
    let start_with = |host| {
        let mut start = world.troupe(&["daemon", "start"]);
        RunningProcess::start(start.env("PGHOST", host).env("TMUX_PANE", "%2"))
            .wait()
            .expect(0)
            .stdout
    };
    assert_has!(start_with("production"), "the same $PGHOST");
    start_with("staging");
    assert_eq!(world.await_line("seen"), "staging");
}

#[test]
fn a_stop_only_pauses_unless_it_cancels() {
    let world = world();
    let daemon = world.daemon();
    let exec = world.start(&[&FLAGS[..], &["--daemon", "go"]].concat(), [(); 3].map(|()| stalls()));
    await_requests(&world, 1);
    assert_has!(world.run(&["daemon", "stop"]).expect(0).stdout, "next start: 1 session");
    assert_has!(exec.wait().expect(1).stderr, "`troupe daemon start` goes on with this work");
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "1 running");
    await_requests(&world, 2);
    daemon.signal(Signal::TERM);
    let foreground = RunningProcess::start(&mut world.troupe(&["daemon", "start", "--foreground"]));
    await_requests(&world, 3);
    assert_has!(
        world.run(&["daemon", "stop", "--cancel"]).expect(0).stdout,
        "Interrupted: 1 session"
    );
    foreground.wait().expect(0);
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "0 sessions in memory");
}

#[test]
fn what_was_interrupted_lowered_or_given_up_stays_so() {
    let world = world();
    let daemon = world.daemon();
    world.server.respond_with(|_| stalls());
    let [interrupted, lowered] = [(); 2].map(|()| detach(&world, []));
    await_requests(&world, 2);
    let mut peer = daemon.connect();
    peer.call("session.interrupt", session_params(&interrupted));
    peer.call("session.wait", session_params(&interrupted));
    peer.call("session.set_auto", json!({"session_id": lowered, "auto": "read-only"}));
    daemon.signal(Signal::KILL);
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "1 session in memory, 1 running");
    assert_eq!(
        daemon.connect().call("session.status", session_params(&lowered))["auto"],
        "read-only"
    );
    daemon.signal(Signal::KILL);
    assert_has!(world.run(&["daemon", "stop", "--cancel"]).expect(0).stdout, "resume nothing");
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "0 running");
}

#[test]
fn a_fleet_goes_on_after_a_kill_and_after_a_stop_and_no_finished_task_runs_again() {
    let world = world();
    let daemon = world.daemon();
    let task =
        |id| format!("[[task]]\nid = '{id}'\nprompt = '{id}'\ntool_mode = 'both'\nauto = 'low'\n");
    world.write("fleet.toml", format!("concurrency = 1\n{}{}", task("a"), task("b")));
    world.server.respond_with(|request| if request.prompt() == "a" { done() } else { stalls() });
    assert_eq!(
        world.fleet(&["run", "fleet.toml", "--id", "f", "--detach"]).expect(0).stdout,
        "f\n"
    );
    await_requests(&world, 2);
    daemon.signal(Signal::KILL);
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "1 fleet running");
    await_requests(&world, 3);
    world.run(&["daemon", "stop"]).expect(0);
    world
        .server
        .respond_with(|request| if request.turn() == 1 { create("b.txt", "b") } else { done() });
    assert_has!(world.fleet(&["resume", "f", "--daemon"]).expect(0).stdout, "2 done");
    assert_eq!((requests_of(&world, "a").len(), &*world.read("b.txt")), (1, "b"));
}

#[test]
fn a_recovery_record_in_the_first_format_is_resumed() {
    let world = world();
    let daemon = world.daemon();
    world.write("model.toml", "[[turn]]\ntext = 'first'");
    let run = world.start(&["go"], [stalls()]);
    await_requests(&world, 1);
    drop(run);
    let id = world.session_id();
    let project = &world.project;
    let record = json!({
        "format": 1, "work": {"session": id}, "salt": "1", "patron": 0,
        "terms": {"resume": {"id": id}, "cwd": project, "model": "scripted/model.toml", "auto": "low"},
        "folder": project, "cwd": project, "trust": false, "mcp_config": [], "settings": [],
        "env": {"A": "b", "GONE": {"blake3": "00", "needed": false}}, "servers": {},
    });
    world.write(&format!("../home/.troupe/daemon/running/session-{id}.json"), record.to_string());
    world.write("../home/.troupe/daemon/running/damaged.json", "{");
    world.run(&["daemon", "start"]).expect(0);
    assert_eq!(
        daemon.connect().call("session.wait", session_params(&json!(id)))["answer"],
        "first"
    );
    assert_has!(world.read("../home/.troupe/daemon/log"), "without GONE", "damaged.json");
}

#[test]
fn a_stop_keeps_scripts_sub_agents_and_what_is_left_of_a_budget() {
    let world = world();
    let daemon = world.daemon();
    let script = "text(await tools.Task({prompt: 'child'}))";
    crate::orchestrate(&world, script, |_| stalls());
    world.exec(&[&FLAGS[..], &["--detach", "top"]].concat(), []).expect(0);
    await_requests(&world, 2);
    world.run(&["daemon", "stop"]).expect(0);
    crate::orchestrate(&world, script, |_| Turn::text("the child's answer"));
    world.run(&["daemon", "start"]).expect(0);
    let mut peer = daemon.connect();
    let top = peer.call("session.list", json!({}))[0]["session_id"].take();
    let ran = peer.call("session.wait", session_params(&top));
    assert_has!(ran["answer"], "the child's answer");
    assert_eq!([&ran["tally"]["turns"], &ran["tally"]["agent_turns"]], [2, 1]);
}

#[test]
fn an_approval_that_waited_is_asked_for_again_and_its_command_runs_once() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let session = peer.open(json!({"model": Api::Messages.model(), "approvals": true}));
    world.server.enqueue([
        Turn::script(&format!("await tools.Execute({{command: {WAIT_FOR_GO:?}}})")),
        done(),
    ]);
    let watched = peer.subscribe(&session, json!("now"));
    peer.prompt(&session, "go");
    let first = peer.records_until(&watched, "approval_asked").pop().unwrap();
    daemon.signal(Signal::KILL);

    world.run(&["daemon", "start"]).expect(0);
    let mut peer = daemon.connect();
    let watched = peer.subscribe(&session, json!({"after": first["seq"]}));
    let mut records = peer.records_until(&watched, "approval_asked");
    assert!(
        records
            .iter()
            .any(|record| record["approval"] == first["seq"] && record["allowed"] == false)
    );
    let again = records.pop().unwrap()["seq"].take();
    peer.call(
        "session.approve",
        json!({"session_id": session, "approval": again, "decision": "allow"}),
    );
    world.await_line("began");
    daemon.signal(Signal::KILL);

    world.run(&["daemon", "start"]).expect(0);
    daemon.connect().call("session.wait", session_params(&session));
    assert_has!(world.server.last().results()[0], "outcome unknown");
    assert_eq!(world.read("began").lines().count(), 1);
}

#[test]
fn work_that_the_user_has_taken_elsewhere_is_not_taken_up() {
    let world = world();
    let _daemon = world.daemon();
    world.server.respond_with(|_| stalls());
    let session = detach(&world, []);
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'a'");
    world.fleet(&["run", "fleet.toml", "--id", "f", "--detach"]).expect(0);
    await_requests(&world, 2);
    assert_has!(world.run(&["daemon", "stop"]).expect(0).stdout, "1 session and 1 fleet");
    world.fleet(&["cancel", "f"]).expect(0);
    let elsewhere = world.start(&["-s", session.as_str().unwrap(), "only read"], []);
    await_requests(&world, 3);
    drop(elsewhere);
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, "0 running · 0 fleets");
}
