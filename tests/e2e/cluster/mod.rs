//! Fleets on many machines, against the real `nats-server`. Each worker is a process with its own
//! home and folder, and a submitter has no keys.

mod access;
mod failures;
mod limits;
mod repositories;
mod running;

use std::collections::BTreeMap;

use serde_json::Value;
use troupe_testkit::{Finished, Nats, Turn, World, eventually};

/// A world whose model answers each prompt with "did" and its first line.
fn echoing() -> (World, Nats) {
    let world = crate::world();
    world.server.follow(|it| echo(&it.prompt()));
    (world, Nats::start())
}

fn echo(prompt: &str) -> Turn {
    Turn::text(&format!("did {}", prompt.lines().next().unwrap()))
}

/// The results by task. No task may have two.
fn results(run: &Finished) -> BTreeMap<String, Value> {
    let lines = run.json_lines();
    let all = BTreeMap::from_iter(
        lines.iter().map(|it| (it["task"].as_str().unwrap().into(), it.clone())),
    );
    assert_eq!(all.len(), lines.len());
    all
}

fn await_requests(world: &World, count: usize) {
    eventually("requests", || (world.server.requests().len() >= count).then_some(()));
}
