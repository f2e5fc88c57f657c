//! Fleets on many machines, against the real `nats-server`. Each worker is a process with its own
//! home and folder, and a submitter has no keys.

mod access;
mod failures;
mod limits;
mod repositories;
mod running;

use std::collections::BTreeMap;

use serde_json::Value;
use troupe_testkit::{FinishedProcess, Nats, Turn, World, eventually};

/// A world whose model answers each prompt with "did" and its first line.
fn echoing_cluster() -> (World, Nats) {
    let world = crate::world();
    world.server.respond_with(|request| echo(&request.prompt()));
    (world, Nats::start())
}

fn echo(prompt: &str) -> Turn {
    Turn::text(&format!("did {}", prompt.lines().next().unwrap()))
}

/// Returns the results by task, and asserts that no task has two.
fn results(run: &FinishedProcess) -> BTreeMap<String, Value> {
    let lines = run.json_lines();
    let all = BTreeMap::from_iter(
        lines.iter().map(|line| (line["task"].as_str().unwrap().into(), line.clone())),
    );
    assert_eq!(all.len(), lines.len());
    all
}

fn await_requests(world: &World, count: usize) {
    eventually("requests", || (world.server.requests().len() >= count).then_some(()));
}
