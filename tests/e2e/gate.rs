//! The rate limiter, as a provider sees it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use troupe_testkit::{Fault, InFlightCounter, Latch, Turn, World, assert_has};

use crate::{done, world};

fn write_fleet(world: &World, tasks: usize) {
    world.write("rows.csv", (0..tasks).fold("n\n".to_owned(), |rows, n| format!("{rows}{n}\n")));
    world.write("fleet.toml", format!("concurrency = {tasks}\n[[task]]\nid = 't{{{{n}}}}'\neach = 'rows.csv'\nprompt = '{{{{n}}}}'"));
}

fn throttled(headers: Vec<(&'static str, &'static str)>) -> Turn {
    let body = r#"{"error": {"type": "rate_limit_error", "message": "slow down"}}"#;
    done().with_fault(Fault::Status(429, headers, body.into()))
}

#[test]
fn one_request_writes_a_new_prefix_and_the_rest_follow_together() {
    let world = world();
    let in_flight = InFlightCounter::default();
    let first = Latch::default();
    let written = Latch::default();
    write_fleet(&world, 12);
    let followers = in_flight.clone();
    world.server.respond_with(move |_| {
        if first.open() {
            std::thread::sleep(Duration::from_millis(300));
            written.open();
            return done();
        }
        let is_hit = written.is_open();
        followers.hold_until_concurrent(6, 0);
        Turn::text(if is_hit { "done" } else { "missed the cache" })
    });
    let results = world.fleet(&["run", "fleet.toml", "-o", "json"]).expect(0).json_lines();
    assert!(results.iter().all(|result| result["result"] == "done"), "{results:?}");
    assert!(in_flight.peak() > 5);
}

#[test]
fn one_retry_after_pauses_everyone() {
    let world = world();
    let refused = Latch::default();
    write_fleet(&world, 4);
    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let arrivals = times.clone();
    world.server.respond_with(move |_| {
        arrivals.lock().unwrap().push(Instant::now());
        if refused.open() { throttled(vec![("retry-after", "1")]) } else { done() }
    });
    assert_has!(world.fleet(&["run", "fleet.toml"]).expect(0).stderr, "slow down", "retrying in 1");

    let times = times.lock().unwrap();
    assert!(times.len() == 5 && times[1] - times[0] >= Duration::from_secs(1), "{times:?}");
}

#[test]
fn concurrency_settles_at_what_the_provider_takes() {
    let world = world();
    let in_flight = InFlightCounter::default();
    write_fleet(&world, 120);
    world
        .server
        .respond_with(move |_| if in_flight.hold(15) > 6 { throttled(vec![]) } else { done() });
    world.fleet(&["run", "fleet.toml"]).expect(0);
    // With no rate limiter, each round of retries would lose all but six requests.
    assert!(world.server.requests().len() < 3 * 120, "{}", world.server.requests().len());
}

#[test]
fn a_configured_ceiling_is_kept() {
    let world = world();
    let in_flight = InFlightCounter::default();
    write_fleet(&world, 12);
    let inside = in_flight.clone();
    world
        .server
        .respond_with(move |_| Turn::text(&inside.hold_until_concurrent(2, 30).to_string()));
    world.fleet(&["run", "fleet.toml", "--set", "providers.anthropic.concurrency=2"]).expect(0);
    assert_eq!(in_flight.peak(), 2);
}
