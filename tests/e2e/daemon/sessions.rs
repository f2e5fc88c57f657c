//! Sessions coming into memory, and leaving it.

use troupe_testkit::{Turn, assert_has};

use super::*;
use crate::{done, execute, world};

#[test]
fn an_idle_session_leaves_memory_and_comes_back_as_it_was_for_any_client() {
    let world = world();
    let daemon = world.start_daemon(&["--idle", "50ms"]);
    let mut peer = daemon.connect();
    let [session, followed] = [(); 2].map(|()| peer.open(session_options()));
    let subscription = peer.subscribe(&followed, json!("now"));
    world.server.enqueue([done(), execute("touch ~/outside; echo made"), done()]);
    run_prompt(&mut peer, &session, "first");
    peer.call("session.set_auto", json!({"session_id": session, "auto": "high"}));
    daemon.await_status("sessions", 1);
    assert_eq!(peer.call("daemon.inspect", json!({}))["sessions"][0]["session_id"], followed);
    peer.call("subscription.close", json!({"subscription": subscription}));
    drop(peer);
    daemon.await_status("sessions", 0);

    let mut keyless = daemon.connect_without_hello();
    keyless.call("hello", json!({"protocol": 1, "context": {"cwd": "/", "env": {}}}));
    assert_eq!(run_prompt(&mut keyless, &session, "second"), "done");
    assert!(world.home.join("outside").exists());
    assert_eq!(
        keyless.call("session.status", session_params(&followed))["cwd"],
        json!(world.project)
    );
    keyless.call("session.stop", session_params(&session));
    assert_has!(
        keyless.call_expecting_error("session.status", session_params(&session)),
        "not_open",
        "session.open"
    );
}

#[test]
fn a_running_session_is_joined_as_it_is() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([execute(WAIT_FOR_GO), done()]);
    let mut other = daemon.connect();
    let run = peer.prompt(&session, "go");
    world.await_line("began");
    let again = |auto: Value| json!({"options": {"resume": {"id": session}, "auto": auto}});
    assert_eq!(other.call("session.open", again(json!(null)))["warnings"], json!([]));
    let opened = other.call("session.open", again(json!("low")));
    assert_eq!([&opened["auto"], &opened["is_running"]], [&json!("medium"), &json!(true)]);
    assert_has!(opened["warnings"], "keeps its own terms");
    let second = json!({"session_id": session, "prompt": {"text": "too"}});
    assert_has!(other.call_expecting_error("session.prompt", second), "busy");
    assert_has!(other.call_expecting_error("session.remove", session_params(&session)), "busy");
    assert_eq!(other.call("session.release", session_params(&session)), json!(null));
    let wait = other.send("session.wait", session_params(&session));
    world.write("go", "");
    assert_eq!(other.result(wait), peer.result(run));

    world.server.enqueue([done()]);
    run_prompt(&mut other, &session, "now mine");
    assert_eq!(world.events("run_started")[1]["auto"], "low");
}

#[test]
fn each_run_has_the_options_and_the_environment_of_the_client_that_began_it() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let watched = peer.subscribe(&session, json!("now"));
    world.server.respond_with(|request| match request.turn() % 2 {
        1 => execute("echo who=${WHO:-peer}"),
        _ => Turn::text(request.results().last().unwrap().lines().next().unwrap()),
    });
    let exec = |flags: &[&str]| {
        let mut exec = world.troupe(&["exec", "--daemon", "-s", session.as_str().unwrap(), "go"]);
        troupe_testkit::RunningProcess::start(exec.args(flags).env("WHO", "exec"))
            .wait()
            .expect(0)
            .stdout
    };
    assert_has!(exec(&["--auto=high"]), "who=exec");
    assert_has!(run_prompt(&mut peer, &session, "go"), "who=peer");
    assert_eq!(peer.call("session.status", session_params(&session))["auto"], "medium");
    assert_has!(exec(&["--set", "permissions.deny=['Execute']"]), "Refused");
    // The peer's status has shown the lower level, so that level stays, and the session keeps the rule.
    assert_has!(run_prompt(&mut peer, &session, "go"), "Refused");
    let mut levels = Vec::new();
    while levels.len() < 4 {
        let records = peer.records_until(&watched, "run_started").into_iter();
        levels.extend(
            records
                .filter(|record| record["type"] == "run_started")
                .map(|record| record["auto"].clone()),
        );
    }
    assert_eq!(levels, ["high", "medium", "read-only", "read-only"]);
}

#[test]
fn an_opening_that_fails_leaves_the_open_session_as_it_was() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let bad = json!({"options": {"resume": {"id": session}, "model": "scripted/none.toml"}});
    assert_has!(peer.call_expecting_error("session.open", bad), "none.toml");
    world.server.enqueue([Turn::text("Still here.")]);
    assert_eq!(run_prompt(&mut peer, &session, "go"), "Still here.");
}

#[test]
fn an_interrupt_that_follows_a_prompt_at_once_stops_that_run() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    world.server.respond_with(|_| execute(WAIT_FOR_GO));
    for _ in 0..10 {
        peer.send("session.release", session_params(&session));
        let run = peer.prompt(&session, "go");
        peer.send("session.interrupt", session_params(&session));
        assert_eq!(peer.result(run)["outcome"]["reason"], "interrupted");
    }
}

#[test]
fn a_fleet_of_given_tasks_goes_on_without_its_client() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    world.server.respond_with(|request| match (&request.prompt()[..1], request.turn()) {
        ("a", 1) => execute(WAIT_FOR_GO),
        _ => Turn::text(r#"{"n": 1}"#),
    });
    let tasks = json!([
        {"id": "a", "prompt": "a", "tool_mode": "both"},
        {"id": "b", "prompt": "b", "needs": ["a"], "schema": {"type": "object"}},
    ]);
    let start = json!({"tasks": tasks, "model": Api::Messages.model(), "auto": "medium"});
    let fleet = json!({"fleet_id": daemon.connect().call("fleet.start", start)["fleet_id"]});
    world.await_line("began");
    let mut peer = daemon.connect();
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
    assert_has!(peer.call_expecting_error("fleet.start", json!({})), "either a `file` or `tasks`");
}

#[test]
fn a_client_that_stays_gets_the_users_new_config_and_trust() {
    let world = world();
    world.write(".troupe/config.toml", "auto = 'medium'");
    let (_daemon, mut peer, _) = start_with_session(&world);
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

#[test]
fn all_clients_share_a_providers_gate() {
    let world = world();
    let crowd = troupe_testkit::InFlightCounter::default();
    world.configure("providers.anthropic.concurrency = 2");
    let daemon = world.start_daemon(&[]);
    let inside = crowd.clone();
    world.server.respond_with(move |_| Turn::text(&inside.hold(100).to_string()));
    let runs = [(); 8].map(|()| {
        let mut peer = daemon.connect();
        let session = peer.open(session_options());
        (peer.prompt(&session, "go"), peer)
    });
    runs.into_iter().for_each(|(run, mut peer)| drop(peer.result(run)));
    assert!(crowd.peak() <= 2, "{}", crowd.peak());
}

#[test]
fn an_open_sessions_changes_are_shown_undone_and_put_back() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let session = peer.open(session_options());
    peer.call("session.set_auto", json!({"session_id": session, "auto": "medium"}));
    world.server.enqueue([execute("echo made > file"), done()]);
    run_prompt(&mut peer, &session, "go");
    assert_has!(peer.call("session.diff", json!({"session_id": session})).to_string(), "+made");
    let rewound = peer.call("session.rewind", json!({"session_id": session, "restore": "files"}));
    assert_eq!(
        (&rewound["restored"], world.path("file").exists()),
        (&json!([world.path("file")]), false)
    );
    peer.call("session.undo_rewind", json!({"session_id": session}));
    assert_eq!(world.read("file"), "made\n");
    assert_eq!(peer.call("daemon.gc", json!({"older_than_ms": 0}))["removed"], json!([]));
}

#[test]
fn a_rewind_that_is_a_clients_first_request_is_not_overtaken_by_its_next() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([done()]);
    run_prompt(&mut peer, &session, "first");
    world.server.allow_rewrite();
    world.server.enqueue([Turn::text("Again.")]);

    // This client has no runtime yet, so the rewind has to wait for one to start.
    let mut other = daemon.connect();
    let rewind = other.send("session.rewind", json!({"session_id": session, "restore": "nothing"}));
    assert_eq!(run_prompt(&mut other, &session, "second"), "Again.");
    assert_eq!(other.result(rewind)["prompt"], "first");
}
