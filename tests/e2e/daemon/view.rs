//! Subscriptions that ask for the changes to the session's view.

use rustix::process::Signal;
use troupe_testkit::Turn;

use super::*;
use crate::{create, done, execute, world};

fn subscribe_with_view(peer: &mut RpcClient, session: &Value, cursor: Value) -> Value {
    let params = json!({"session_id": session, "cursor": cursor, "view": true});
    peer.call("session.subscribe", params)["subscription"].take()
}

/// Reads the records of a subscription to a session that is not open.
fn read_to_end(peer: &mut RpcClient, subscription: &Value) -> Vec<Value> {
    let mut records = Vec::new();
    loop {
        let batch = peer.call("session.next", json!({"subscription": subscription}));
        records.extend(batch["updates"].as_array().unwrap().iter().cloned());
        if batch["ended"] == true {
            return records;
        }
    }
}

fn changes(records: &[Value]) -> impl Iterator<Item = &Value> {
    records.iter().filter_map(|record| record["changes"].as_array()).flatten()
}

#[track_caller]
fn first_change<'a>(records: &'a [Value], kind: &str) -> &'a Value {
    let change = changes(records).find(|change| change["type"] == kind);
    change.unwrap_or_else(|| panic!("no {kind} in {records:?}"))
}

#[test]
fn only_a_subscription_that_asks_gets_changes_and_its_records_are_otherwise_the_same() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([execute("exit 3"), done()]);
    let plain = peer.subscribe(&session, json!("start"));
    let viewed = subscribe_with_view(&mut peer, &session, json!("start"));
    run_prompt(&mut peer, &session, "go");

    let mut records = peer.records_until(&viewed, "run_ended");
    let started = &first_change(&records, "call_started")["call"];
    assert_eq!([&started["tool"], &started["status"]], ["Execute", "running"]);
    let ended = &first_change(&records, "call_ended")["call"];
    assert_eq!([&ended["id"], &ended["status"]], [&started["id"], &json!("failed")]);

    for record in &mut records {
        assert_ne!(record.as_object_mut().unwrap().remove("changes"), Some(json!([])));
    }
    assert_eq!(peer.records_until(&plain, "run_ended"), records);
}

#[test]
fn a_client_that_connects_while_a_call_waits_for_approval_sees_both_end() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let options = json!({"model": Api::Messages.model(), "tool_mode": "both", "approvals": true});
    let session = peer.open(options);
    world.server.enqueue([create("a.txt", "a"), done()]);
    let whole = subscribe_with_view(&mut peer, &session, json!("start"));
    peer.prompt(&session, "go");
    let before = peer.records_until(&whole, "approval_asked");
    let approval = &first_change(&before, "ask_opened")["seq"];

    let mut late = daemon.connect();
    let cursors = [json!({"after": before.last().unwrap()["seq"]}), json!("now")];
    let subscriptions = cursors.map(|cursor| subscribe_with_view(&mut late, &session, cursor));
    let approve = json!({"session_id": session, "approval": approval, "decision": "allow"});
    late.call("session.approve", approve);

    let after = peer.records_until(&whole, "run_ended");
    assert_eq!(&first_change(&after, "ask_closed")["seq"], approval);
    let started = &first_change(&before, "call_started")["call"];
    assert_eq!(first_change(&after, "call_ended")["call"]["started_at"], started["started_at"]);
    for subscription in &subscriptions {
        assert_eq!(late.records_until(subscription, "run_ended"), after);
    }
}

#[test]
fn a_stored_session_has_the_same_changes_from_every_cursor_as_it_had_live() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let script = "await tools.Execute({command: 'true'}); await tools.Execute({command: 'true'})";
    world.server.enqueue([Turn::script(script), done(), create("a.txt", "a"), done()]);
    let live = subscribe_with_view(&mut peer, &session, json!("start"));
    run_prompt(&mut peer, &session, "first");
    let mut records = peer.records_until(&live, "run_ended");

    // A rewind closes and reopens the session under the subscription.
    world.server.allow_rewrite();
    peer.call("session.rewind", json!({"session_id": session, "restore": "files"}));
    run_prompt(&mut peer, &session, "second");
    records.extend(peer.records_until(&live, "run_ended"));
    first_change(&records, "rewound");
    peer.call("session.stop", session_params(&session));
    records.extend(read_to_end(&mut peer, &live));

    for skipped in 0..records.len() {
        let expected = &records[skipped..];
        for cursor in [json!({"after": skipped}), json!({"last": expected.len()})] {
            let stored = subscribe_with_view(&mut peer, &session, cursor.clone());
            assert_eq!(read_to_end(&mut peer, &stored), expected, "{cursor}");
        }
    }
}

#[test]
fn a_call_that_was_running_when_the_daemon_died_ends_for_a_client_that_reconnects() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    world.server.enqueue([execute(WAIT_FOR_GO), done()]);
    let subscription = subscribe_with_view(&mut peer, &session, json!("start"));
    peer.prompt(&session, "go");
    let before = peer.records_until(&subscription, "tool_call");
    world.await_line("began");
    daemon.signal(Signal::KILL);

    world.run(&["daemon", "start"]).expect(0);
    let mut peer = daemon.connect();
    let cursor = json!({"after": before.last().unwrap()["seq"]});
    let subscription = subscribe_with_view(&mut peer, &session, cursor);
    let after = peer.records_until(&subscription, "run_ended");
    let started = &first_change(&before, "call_started")["call"];
    let ended = &first_change(&after, "call_ended")["call"];
    for field in ["id", "subject", "started_at"] {
        assert_eq!(ended[field], started[field], "{field}");
    }
}
