//! Workers that die, freeze or drain, and a server that restarts.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use troupe_testkit::{Latch, Nats, Signal, Turn, World, assert_has, eventually};

use super::{await_requests, echo, results};
use crate::assert_ends;

#[test]
#[ignore = "needs nats-server"]
fn three_workers_finish_1000_tasks_through_a_kill_a_freeze_and_a_restart_of_the_server() {
    let world = crate::world();
    let mut nats = Nats::start();
    let asked = Arc::new(AtomicUsize::new(0));
    // The model holds the fleet at each stage, so that every fault finds tasks under way.
    let stages = [200, 450, 750].map(|count| (count, Latch::default()));
    let counter = asked.clone();
    let gates = stages.clone();
    world.server.stop_recording();
    world.server.respond_with(move |request| {
        let number = counter.fetch_add(1, SeqCst);
        for (_, latch) in gates.iter().filter(|(count, _)| number >= *count) {
            latch.wait();
        }

        echo(&request.prompt())
    });
    let await_stage = |stage: usize, slots| {
        eventually("a stage", || (asked.load(SeqCst) >= stages[stage].0 + slots).then_some(()))
    };
    world.write_fleet(1000, "");
    // The first worker is alone when the fleet begins, so it also coordinates the fleet.
    let killed = world.worker(&nats, "killed", "--slots 8 --lease 4s");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml --id f -o json");
    killed.await_stderr("started");
    let [frozen, _steady] = ["frozen", "steady"].map(|name| world.worker(&nats, name, "--slots 8"));

    await_stage(0, 24);
    drop(killed);
    stages[0].1.open();

    await_stage(1, 16);
    frozen.signal(Signal::STOP);
    stages[1].1.open();
    std::thread::sleep(Duration::from_secs(6));
    frozen.signal(Signal::CONT);
    frozen.await_stderr("given up");

    await_stage(2, 16);
    nats.restart(|| _ = stages[2].1.open());

    let run = submitter.wait().expect(0);
    let all = results(&run);
    assert_eq!(all.len(), 1000);
    assert!(all.iter().all(|(task, result)| result["result"] == format!("did {task}")));
    assert!(
        ["killed", "frozen", "steady"]
            .iter()
            .all(|name| all.values().any(|result| result["worker"] == *name))
    );
    assert!(run.stderr.matches("starts again on").count() >= 16, "{}", run.stderr);
    assert_has!(run.stderr, "lost NATS", "is back");
    // The log has one result for each task, and a second reader sees the same results.
    assert_eq!(nats.stored().matches(r#""report":{"#).count(), 1000);
    assert_eq!(results(&world.run_with_nats(&nats, "fleet status f -o json").expect(0)), all);
    println!("{} requests for 1,000 tasks", asked.load(SeqCst));
}

/// Returns a world whose first session runs a command that writes its process id and never ends.
fn cluster_with_stuck_task() -> (World, Nats) {
    let world = crate::world();
    let first = Latch::default();
    world.server.respond_with(move |request| {
        if first.open() {
            Turn::script("await tools.Execute({command: 'sh stuck.sh'})")
        } else {
            echo(&request.prompt())
        }
    });
    std::fs::write(
        world.worker_folder("a").join("stuck.sh"),
        "echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600",
    )
    .unwrap();
    world.write_fleet(1, "defaults.auto = 'medium'");
    (world, Nats::start())
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_has_lost_its_lease_stops_the_task_and_records_nothing() {
    let (world, nats) = cluster_with_stuck_task();
    let frozen = world.worker(&nats, "a", "--auto medium --lease 2s");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml --id f -o json");
    let command = world.await_line("../a/folder/pid");
    frozen.signal(Signal::STOP);
    let _other = world.worker(&nats, "b", "--auto medium");
    let all = results(&submitter.wait().expect(0));
    assert_eq!(all["t1"]["worker"], "b");

    frozen.signal(Signal::CONT);
    frozen.await_stderr("given up   f/t1");
    assert_ends(&command);
    assert_eq!(results(&world.run_with_nats(&nats, "fleet status f -o json").expect(0)), all);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_cannot_reach_the_server_stops_its_task_when_the_lease_ends() {
    let (world, mut nats) = cluster_with_stuck_task();
    let _worker = world.worker(&nats, "a", "--auto medium --lease 2s");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml -o json");
    let command = world.await_line("../a/folder/pid");
    nats.restart(|| assert_ends(&command));
    // What the first session spent is counted too.
    assert_eq!(results(&submitter.wait().expect(0))["t1"]["num_turns"], 2);
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_outlasts_many_leases_is_left_alone() {
    let (world, nats) = cluster_with_stuck_task();
    std::fs::write(world.worker_folder("a").join("stuck.sh"), "echo > pid; sleep 5").unwrap();
    let _first = world.worker(&nats, "a", "--auto medium");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml -o json");
    world.await_line("../a/folder/pid");
    // The first worker must adopt this shorter lease.
    let _second = world.worker(&nats, "b", "--lease 2s");
    let run = submitter.wait().expect(0);
    assert!(results(&run)["t1"]["worker"] == "a" && !run.stderr.contains("starts again"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_loses_three_workers_fails() {
    let world = crate::world();
    let nats = Nats::start();
    let latch = Latch::default();
    let held = latch.clone();
    world.server.respond_with(move |_| {
        held.wait();
        crate::done()
    });
    world.write_fleet(1, "");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml -o json");
    for count in 1..=3 {
        let _killed = world.worker(&nats, "a", "--lease 1s");
        await_requests(&world, count);
    }

    let _last = world.worker(&nats, "b", "");
    assert_has!(
        results(&submitter.wait().expect(1))["t1"]["message"],
        "3 workers in a row were lost"
    );
    assert_eq!(world.server.requests().len(), 3);
    latch.open();
}

#[test]
#[ignore = "needs nats-server"]
fn sigterm_finishes_what_a_worker_has_and_takes_no_more() {
    let world = crate::world();
    let nats = Nats::start();
    let latch = Latch::default();
    let held = latch.clone();
    world.server.respond_with(move |request| {
        held.wait();
        echo(&request.prompt())
    });
    world.write_fleet(3, "");
    let draining = world.worker(&nats, "a", "--slots 1 --lease 10m");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml -o json");
    await_requests(&world, 1);
    draining.signal(Signal::TERM);
    draining.await_stderr("draining");
    latch.open();
    draining.wait().expect(0);
    assert_eq!(world.server.requests().len(), 1);

    // The first worker has handed over the fleet. Otherwise this would wait for its lease to
    // expire.
    let _other = world.worker(&nats, "b", "");
    let all = results(&submitter.wait().expect(0));
    assert_eq!(
        Vec::from_iter(all.values().map(|result| result["worker"].clone())),
        ["a", "b", "b"]
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_second_signal_gives_its_tasks_back_at_once() {
    let (world, nats) = cluster_with_stuck_task();
    let leaving = world.worker(&nats, "a", "--auto medium --lease 10m");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml -o json");
    let command = world.await_line("../a/folder/pid");
    let _other = world.worker(&nats, "b", "--auto medium");
    leaving.signal(Signal::TERM);
    leaving.await_stderr("draining");
    leaving.interrupt().expect(0);
    assert_ends(&command);
    assert_eq!(results(&submitter.wait().expect(0))["t1"]["worker"], "b");
}

#[test]
#[ignore = "needs nats-server"]
fn a_cancel_does_not_wait_for_ever_for_a_dead_worker() {
    let (world, nats) = cluster_with_stuck_task();
    let dead = world.worker(&nats, "a", "--auto medium --lease 1s");
    world.run_with_nats(&nats, "fleet submit fleet.toml --id f --detach").expect(0);
    world.await_line("../a/folder/pid");
    drop(dead);
    world.run_with_nats(&nats, "fleet cancel f").expect(0);
    assert_has!(
        world.run_with_nats(&nats, "fleet status f").expect(0).stdout,
        "stopped · 0 done, 1 unfinished"
    );
}
