//! What snapshots add to a run.

use std::time::Duration;

use serde_json::json;
use troupe_testkit::Turn;

use crate::measure::{median, report, size};
use crate::stopwatch::{RunTimings, Stopwatch};
use crate::worktrees::repository;

pub(crate) fn run() {
    small_project();
    large_project();
}

fn small_project() {
    let world = repository(100);
    for (name, limit) in [("with snapshots", "1GiB"), ("without", "0")] {
        let write =
            |number| Turn::call("Execute", json!({"command": format!("echo {number} > file")}));
        let limit = format!("limits.snapshot_size={limit}");
        let args = ["--auto", "high", "--tool-mode", "direct", "--set", &limit, "go"];
        let timings = Stopwatch::serve((0..size(40, 2)).map(write)).exec(&world, &args);
        report(&format!("a turn that runs `echo` into a file, {name}"), timings.turns);
    }
}

/// A model that answers at once leaves no time to take the snapshot beforehand, and `git status` is
/// then still running for the first note.
fn large_project() {
    let files = size(100_000, 400);
    let world = repository(files);
    let run = |size: &str, thinking: Duration| {
        let command = json!({"command": "true > /dev/null; touch .git/written"});
        let turns = [Turn::call("Execute", command)];
        let limit = format!("limits.snapshot_size={size}");
        Stopwatch::serve_with_delay(turns, thinking)
            .exec(&world, &["--auto", "high", "--tool-mode", "direct", "--set", &limit, "go"])
    };
    let first = run("1GiB", Duration::ZERO).turns[0];
    println!(
        "the first snapshot of {files} files takes {first:.2?}, and {} MB",
        world.sh("du -sm ~/.troupe/snapshots | cut -f1")
    );
    for thinking in size(vec![0, 2, 7], vec![0]).into_iter().map(Duration::from_secs) {
        for (name, limit) in [("with snapshots", "1GiB"), ("without", "0")] {
            let timings = Vec::from_iter((0..size(3, 1)).map(|_| run(limit, thinking)));
            let median_millis = |part: fn(&RunTimings) -> Duration| {
                median(&Vec::from_iter(timings.iter().map(part))).as_millis()
            };
            println!(
                "unchanged, after {thinking:?}, {name}: start {} ms, first write {} ms, whole run {} ms",
                median_millis(|timing| timing.start),
                median_millis(|timing| timing.turns[0]),
                median_millis(|timing| timing.whole)
            );
        }
    }
}
