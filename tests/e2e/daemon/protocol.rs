//! What the socket makes of bad messages, and of too many.

use troupe_testkit::assert_has;

use super::*;
use crate::world;

#[test]
fn a_bad_message_is_named_and_the_connection_goes_on() {
    let world = world();
    let (daemon, mut peer, session) = start_with_session(&world);
    for (line, code, words) in [
        ("{\"id\": 1,", -32700, "not JSON"),
        ("[]", -32600, "not a batch"),
        ("7", -32600, "not JSON-RPC"),
        (r#"{"jsonrpc": "1.0", "id": 1, "method": "daemon.status"}"#, -32600, "2.0"),
        (r#"{"jsonrpc": "2.0", "id": "a"}"#, -32600, "needs a `method`"),
        ("\r\n{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"x\"}\r", -32601, "no method \\\"x"),
    ] {
        peer.write(format!("{line}\n"));
        let error = peer.read().unwrap()["error"].take();
        assert_eq!(error["code"], code, "{line}");
        assert_has!(error, words);
    }
    let mistyped = json!({"options": {"auto": "all"}});
    assert_has!(
        peer.call_expecting_error("session.open", mistyped),
        "invalid_params",
        "options.auto",
        "medium"
    );
    assert_has!(
        peer.call_expecting_error("session.open", json!({"option": {}})),
        "unknown field `option`"
    );
    assert_has!(peer.call_expecting_error("hello", json!({"protocol": 1})), "one `hello`");
    for id in ["../../x", "", &session.as_str().unwrap()[..5]] {
        assert_has!(
            peer.call_expecting_error("session.remove", session_params(&json!(id))),
            "not_found"
        );
    }
    assert_has!(peer.call_expecting_error("fleet.status", json!({"fleet_id": "../x"})), "../x");
    let prompt = json!({"text": "a", "attachments": [{"image": "aGk="}]});
    assert_has!(
        peer.call_expecting_error(
            "session.prompt",
            json!({"session_id": session, "prompt": prompt})
        ),
        "attachment"
    );
    let nowhere = json!({"protocol": 1, "context": {"cwd": "/no/such/folder"}});
    assert_has!(
        daemon.connect_without_hello().call_expecting_error("hello", nowhere),
        "/no/such/folder"
    );
    // A notification gets no answer, even a bad one.
    peer.write("{\"jsonrpc\": \"2.0\", \"method\": \"x\"}\n");
    assert_eq!(peer.call("daemon.status", json!({}))["sessions"], 1);
}

#[test]
fn an_oversized_message_is_refused_before_its_end() {
    let world = world();
    // An idle session would leave memory with the client that opened it.
    let (daemon, _owner, _) = start_with_session(&world);
    let mut peer = daemon.connect();
    let text = "x".repeat((16 << 20) - 200);
    assert_eq!(peer.call("text.mask", json!({"text": text})), text);
    peer.write("x".repeat(17 << 20));
    let error = peer.read().unwrap()["error"].take();
    assert_has!(error, "too_large", "at most 16 MiB");
    assert_eq!((peer.read(), &daemon.status()["sessions"]), (None, &json!(1)));
}

#[test]
fn a_flood_is_refused_and_harms_no_other_client() {
    let world = world();
    let (daemon, mut peer, _) = start_with_session(&world);
    let request = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"x\"}\n".repeat(100);
    let refusal = troupe_testkit::eventually("a refusal", || {
        peer.write(&request);
        let errors = Vec::from_iter((0..100).map(|_| peer.read().unwrap()["error"].take()));
        errors.into_iter().find(|error| error["data"]["kind"] == "too_many")
    });
    assert_has!(refusal, "2000 requests a second");
    daemon.connect().open(session_options());
}

#[test]
fn only_so_many_requests_may_be_under_way() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let next = json!({"subscription": peer.subscribe(&session, json!("now"))});
    (0..4096).for_each(|_| _ = peer.send("session.next", next.clone()));
    assert_has!(
        peer.call_expecting_error("daemon.status", json!({})),
        "too_many",
        "4096 requests under way"
    );
}

#[test]
fn the_schema_that_the_binary_prints_fits_what_it_sends() {
    let world = world();
    let (_daemon, mut peer, session) = start_with_session(&world);
    let schema = world.run(&["daemon", "schema"]).expect(0).json();
    world.server.enqueue([crate::create("a.txt", "a"), crate::execute("true"), crate::done()]);
    let subscribe = json!({"session_id": session, "cursor": "start", "diffs": true, "view": true});
    for (method, params) in [
        ("session.prompt", json!({"session_id": session, "prompt": {"text": "go"}})),
        ("session.subscribe", subscribe),
        ("session.next", json!({"subscription": 1})),
        ("session.status", session_params(&session)),
        ("session.list", json!({})),
        ("daemon.inspect", json!({})),
        ("models.list", json!({})),
    ] {
        for (part, value) in [("params", params.clone()), ("result", peer.call(method, params))] {
            let mut own = schema["methods"][method][part].clone();
            own["$defs"] = schema["$defs"].clone();
            if let Err(misfit) = jsonschema::validate(&own, &value) {
                panic!("{method} {part}: {misfit}");
            }
        }
    }
}
