//! Sessions coming into memory, and leaving it.

use troupe_testkit::{Turn, assert_has};

use super::*;
use crate::{done, execute, world};

#[test]
fn an_idle_session_leaves_memory_and_comes_back_as_it_was_for_any_client() {
    let world = world();
    let daemon = world.start_daemon(&["--idle", "50ms"]);
    let mut peer = daemon.peer();
    let [session, followed] = [(); 2].map(|()| peer.open(terms()));
    let subscription = peer.subscribe(&followed, json!("now"));
    world.server.will([done(), execute("touch ~/outside; echo made"), done()]);
    ask(&mut peer, &session, "first");
    peer.call("session.set_auto", json!({"session_id": session, "auto": "high"}));
    daemon.await_status("sessions", 1);
    assert_eq!(peer.call("daemon.inspect", json!({}))["sessions"][0]["session_id"], followed);
    peer.call("subscription.close", json!({"subscription": subscription}));
    drop(peer);
    daemon.await_status("sessions", 0);

    let mut keyless = daemon.stranger();
    keyless.call("hello", json!({"protocol": 1, "context": {"cwd": "/", "env": {}}}));
    assert_eq!(ask(&mut keyless, &session, "second"), "done");
    assert!(world.home.join("outside").exists());
    assert_eq!(keyless.call("session.status", of(&followed))["cwd"], json!(world.project));
    keyless.call("session.stop", of(&session));
    assert_has!(keyless.fault("session.status", of(&session)), "not_open", "session.open");
}

#[test]
fn a_running_session_is_joined_and_an_idle_one_takes_the_new_terms() {
    let world = world();
    let (daemon, mut peer, session) = scene(&world);
    let again = json!({"options": {"resume": {"id": session}, "auto": "low"}});
    let mut other = daemon.peer();
    let opened = other.call("session.open", again.clone());
    assert_eq!([&opened["auto"], &opened["model"]], ["low", Api::Messages.model()]);

    peer.call("session.set_auto", json!({"session_id": session, "auto": "medium"}));
    world.server.will([execute(HOLDS), done()]);
    let run = peer.prompt(&session, "go");
    world.await_line("began");
    let opened = peer.call("session.open", again);
    assert_eq!([&opened["auto"], &opened["is_running"]], [&json!("medium"), &json!(true)]);
    assert_has!(opened["warnings"], "keeps its environment and terms");
    let second = json!({"session_id": session, "prompt": {"text": "too"}});
    assert_has!(other.fault("session.prompt", second), "busy");
    assert_has!(other.fault("session.remove", of(&session)), "busy");
    assert_eq!(other.call("session.release", of(&session)), json!(null));
    let wait = other.send("session.wait", of(&session));
    world.write("go", "");
    assert_eq!(other.result(wait), peer.result(run));
}

#[test]
fn an_opening_that_fails_leaves_the_open_session_as_it_was() {
    let world = world();
    let (_daemon, mut peer, session) = scene(&world);
    let bad = json!({"options": {"resume": {"id": session}, "model": "scripted/none.toml"}});
    assert_has!(peer.fault("session.open", bad), "none.toml");
    world.server.will([Turn::text("Still here.")]);
    assert_eq!(ask(&mut peer, &session, "go"), "Still here.");
}

#[test]
fn an_interrupt_that_follows_a_prompt_at_once_stops_that_run() {
    let world = world();
    let (_daemon, mut peer, session) = scene(&world);
    world.server.follow(|_| execute(HOLDS));
    for _ in 0..10 {
        peer.send("session.release", of(&session));
        let run = peer.prompt(&session, "go");
        peer.send("session.interrupt", of(&session));
        assert_eq!(peer.result(run)["outcome"]["reason"], "interrupted");
    }
}

#[test]
fn a_fleet_of_given_tasks_goes_on_without_its_client() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    world.server.follow(|request| match (&request.prompt()[..1], request.turn()) {
        ("a", 1) => execute(HOLDS),
        _ => Turn::text(r#"{"n": 1}"#),
    });
    let tasks = json!([
        {"id": "a", "prompt": "a", "tool_mode": "both"},
        {"id": "b", "prompt": "b", "needs": ["a"], "schema": {"type": "object"}},
    ]);
    let start = json!({"tasks": tasks, "model": Api::Messages.model(), "auto": "medium"});
    let fleet = json!({"fleet_id": daemon.peer().call("fleet.start", start)["fleet_id"]});
    world.await_line("began");
    let mut peer = daemon.peer();
    let branch = peer.call("daemon.inspect", json!({}))["fleets"][0].take();
    assert_eq!(
        [&branch["agents"][0]["name"], &branch["fleet_id"]],
        [&json!("a"), &fleet["fleet_id"]]
    );
    world.write("go", "");
    assert_eq!(peer.call("fleet.wait", fleet.clone())["tasks"][1]["structured"], json!({"n": 1}));
    let next = json!({"subscription": peer.call("fleet.subscribe", fleet)["subscription"]});
    let updates = peer.call("fleet.next", next)["updates"].to_string();
    assert_eq!(updates.matches(r#""type":"ended""#).count(), 2);
    assert_eq!(peer.call("fleet.list", json!({}))[0]["progress"]["done"], 2);
    assert_has!(peer.fault("fleet.start", json!({})), "either a `file` or `tasks`");
}

#[test]
fn a_client_that_stays_gets_the_users_new_config_and_trust() {
    let world = world();
    world.write(".troupe/config.toml", "auto = 'medium'");
    let (_daemon, mut peer, _) = scene(&world);
    let options = json!({"options": {"model": Api::Messages.model()}});
    let mut auto = || peer.call("session.open", options.clone())["auto"].take();
    assert_eq!(auto(), "read-only");
    world.configure("auto = 'low'");
    assert_eq!(auto(), "low");
    world.run(&["trust"]).expect(0);
    assert_eq!(auto(), "medium");
    world.run(&["trust", "--revoke"]).expect(0);
    assert_eq!(auto(), "low");
}
