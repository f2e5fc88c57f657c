//! Several clients on one session, each at its own pace.

use troupe_testkit::{Turn, assert_has};

use super::*;
use crate::{create, done, execute, world};

fn journal(world: &World) -> Vec<Value> {
    let text = std::fs::read_to_string(world.journal()).unwrap();
    text.lines()
        .map(|line| line.parse::<Value>().unwrap())
        .filter(|record| record["seq"].is_u64())
        .collect()
}

#[test]
fn a_client_that_vanishes_mid_run_comes_back_to_every_record_once() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([execute(WAIT_FOR_GO), create("a.txt", "a"), Turn::text("All done.")]);
    let mut watcher = daemon.connect();
    let own = peer.subscribe(&session, json!("start"));
    let watched = watcher.subscribe(&session, json!("start"));
    peer.prompt(&session, "go");
    let mut records = peer.records_until(&own, "tool_call");
    peer.send("session.next", json!({"subscription": own}));
    peer.write("{\"jsonrpc\": \"2.0\", \"id\": 9, \"meth");
    drop(peer);
    daemon.await_status("clients", 1);
    world.write("go", "");

    let mut peer = daemon.connect();
    assert_eq!(peer.call("session.wait", session_params(&session))["answer"], "All done.");
    let rest = peer.subscribe(&session, json!({"after": records.last().unwrap()["seq"]}));
    records.extend(peer.records_until(&rest, "run_ended"));
    assert_eq!(records, journal(&world));
    assert_eq!(watcher.records_until(&watched, "run_ended"), records);
}

#[test]
fn a_client_that_reads_nothing_holds_up_nobody_and_misses_nothing() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.write("big", "a line of some length\n".repeat(100));
    let script = "for (let n = 0; n < 1500; n++) await tools.Read({file_path: 'big'})";
    world.server.enqueue([Turn::script(script), done()]);
    let [mut slow, mut deaf] = [(); 2].map(|()| daemon.connect());
    let [behind, ignored] =
        [&mut slow, &mut deaf].map(|peer| peer.subscribe(&session, json!("start")));
    (0..500).for_each(|_| _ = deaf.send("session.next", json!({"subscription": ignored})));
    assert_eq!(run_prompt(&mut peer, &session, "go"), "done");
    let records = slow.records_until(&behind, "run_ended");
    assert!(records.len() > 3000 && records == journal(&world));
    world.run(&["daemon", "stop"]).expect(0);
}

#[test]
fn any_client_answers_an_approval_and_a_follower_gets_the_diff() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let [mut peer, mut other] = [(); 2].map(|()| daemon.connect());
    let options = json!({"model": Api::Messages.model(), "tool_mode": "both", "approvals": true});
    let session = peer.open(options);
    world.server.enqueue([create("a.txt", "new\n"), done()]);
    let watched = other.subscribe(&session, json!("now"));
    let run = peer.prompt(&session, "go");
    let asked = other.records_until(&watched, "approval_asked").pop().unwrap();
    let approve = json!({"session_id": session, "approval": asked["seq"], "decision": "allow"});
    other.call("session.approve", approve.clone());
    assert_eq!(peer.result(run)["files_changed"], json!([world.path("a.txt")]));
    assert_has!(peer.call_expecting_error("session.approve", approve), "not_found");

    peer.call("session.stop", session_params(&session));
    let stored = json!({"session_id": session, "cursor": "start", "diffs": true});
    let next = json!({"subscription": peer.call("session.subscribe", stored)["subscription"]});
    assert_has!(peer.call("session.next", next.clone()), r"+++ a.txt\n@@ -0,0 +1 @@\n+new");
    assert_eq!(peer.call("session.next", next), json!({"updates": [], "ended": true}));
}

#[test]
fn a_follower_stays_through_a_rewind() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([create("a.txt", "a"), done(), Turn::text("Again.")]);
    let mut watcher = daemon.connect();
    let watched = watcher.subscribe(&session, json!("start"));
    run_prompt(&mut peer, &session, "first");
    let mut records = watcher.records_until(&watched, "run_ended");
    world.server.allow_rewrite();
    // The prompt is sent before the rewind is answered, and the two take effect in order.
    let rewind = peer.send("session.rewind", json!({"session_id": session, "restore": "files"}));
    assert_eq!(run_prompt(&mut peer, &session, "second"), "Again.");
    assert!(peer.result(rewind)["prompt"] == "first" && !world.path("a.txt").exists());
    records.extend(watcher.records_until(&watched, "run_ended"));
    assert_eq!(records, journal(&world));
}

#[test]
fn a_sub_agent_is_followed_steered_and_stopped_by_its_id() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let script = "text(await tools.Task({prompt: 'child'}).catch(error => 'lost'))";
    crate::orchestrate(&world, script, |_| execute(WAIT_FOR_GO));
    let run = peer.prompt(&session, "top");
    world.await_line("began");
    let child =
        peer.call("daemon.inspect", json!({}))["sessions"][0]["children"][0]["session_id"].take();
    let watched = peer.subscribe(&child, json!("now"));
    peer.call("session.steer", json!({"session_id": child, "prompt": {"text": "turn left"}}));
    assert_has!(json!(peer.records_until(&watched, "prompt")), "turn left");
    peer.call("session.interrupt", session_params(&child));
    assert_eq!(peer.result(run)["answer"], "lost");
    assert_has!(peer.call_expecting_error("session.status", session_params(&child)), "not_open");
}
