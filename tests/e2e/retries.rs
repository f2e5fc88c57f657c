//! Broken streams and failing servers.

use serde_json::json;
use troupe_testkit::{Fault, Turn, assert_has};

use crate::{done, execute, on_every_api, world};

fn status(code: u16, header: (&'static str, &'static str)) -> Turn {
    Turn::default().with_fault(Fault::Status(
        code,
        vec![header],
        r#"{"error":{"message":"busy"}}"#.into(),
    ))
}

#[test]
fn a_broken_response_is_dropped_whole_and_the_same_bytes_are_sent_again() {
    std::thread::scope(|scope| {
        for fault in [Fault::EndsEarly, Fault::Drops, Fault::ErrorEvent] {
            scope.spawn(move || {
                on_every_api(|world, _| {
                    let turn = || execute("echo ran >> count").with_text("Half a sentence");
                    let results =
                        world.results("medium", [turn().with_fault(fault.clone()), turn()]);
                    let requests = world.server.requests();
                    assert_eq!((results.len(), world.read("count").as_str()), (1, "ran\n"));
                    assert_eq!(requests[0].body, requests[1].body);
                    assert_eq!(requests[2].body.matches("Half a sentence").count(), 1);
                });
            });
        }
    });
}

#[test]
fn a_spent_quota_fails_at_once_with_the_providers_message() {
    on_every_api(|world, _| {
        let quota =
            Turn::error(429, json!({"type": "insufficient_quota", "message": "Top up first"}));
        assert_has!(world.exec(&["go"], [quota]).expect(1).stderr, "out of quota", "Top up first");
    });
}

#[test]
fn a_retry_after_of_days_fails_the_run() {
    let run = world().exec(&["go"], [status(429, ("retry-after", "259200"))]).expect(1);
    assert_has!(run.stderr, "busy (HTTP 429)", "a wait of 3days");
}

#[test]
fn retries_are_bounded_shown_and_follow_the_servers_advice() {
    let world = world();
    let run = world.exec(&["go"], vec![status(503, ("retry-after-ms", "3")); 9]).expect(1);
    assert_eq!(run.stderr.matches("busy (HTTP 503); retrying in 0.0s").count(), 8);
    assert_has!(run.stderr, "gave up after 9 attempts");

    world.exec(&["-c", "on"], [status(500, ("x-should-retry", "false"))]).expect(1);
    world.exec(&["-c", "on"], [status(400, ("x-should-retry", "true")), done()]).expect(0);
}

#[test]
fn ctrl_c_ends_a_back_off_or_a_stream_and_the_run_can_be_finished() {
    let world = world();
    let running = world.start(&["go"], [status(429, ("retry-after", "600"))]);
    running.await_stderr("retrying in 10m");
    running.interrupt().expect(130);

    let id = world.session_id();
    let running = world
        .start(&["-s", &id, "-o", "stream-json"], [Turn::text("Half").with_fault(Fault::Silent)]);
    running.await_stdout("text_delta");
    let result = running.interrupt().expect(130).json_lines().pop().unwrap();
    assert_eq!(
        (&result["subtype"], &result["stop_reason"]),
        (&json!("stopped"), &json!("interrupted"))
    );

    assert_eq!(world.exec(&["-s", &id], [done()]).expect(0).stdout, "done\n");
    let requests = world.server.requests();
    assert_eq!(requests[0].body, requests[2].body);
}

#[test]
fn a_silent_stream_is_retried_and_an_endless_one_gets_two_attempts() {
    let world = world();
    let silent = Turn::text("Half").with_fault(Fault::Silent);
    let run =
        world.exec(&["--set", "limits.stream_silence=700ms", "go"], [silent, done()]).expect(0);
    assert_has!(run.stderr, "sent nothing for 700ms", "retrying");

    let endless = vec![Turn::text("On").with_fault(Fault::Endless); 2];
    let run =
        world.exec(&["-c", "--set", "limits.response_deadline=300ms", "go"], endless).expect(1);
    assert_has!(run.stderr, "took over 300ms", "gave up after 2 attempts");
}

#[test]
fn rejected_reasoning_is_dropped_and_the_request_retried_once() {
    on_every_api(|world, _| {
        let stale =
            || Turn::error(400, json!({"message": "Invalid `signature` in `thinking` block"}));
        world.server.allow_rewrite();
        world.exec(&["go"], [Turn::script("1"), stale(), Turn::script("2"), done()]).expect(0);
        let signatures = world
            .server
            .requests()
            .into_iter()
            .map(|request| request.body.matches("signed-").count());
        assert_eq!(Vec::from_iter(signatures), [0, 1, 0, 1]);

        world.server.allow_rewrite();
        world.exec(&["-c", "again"], [stale(), stale()]).expect(1);
    });
}
