//! Workers that die, freeze or drain, and a server that restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use troupe_testkit::{Latch, Nats, Signal, Turn, World, assert_has, eventually};

use super::{await_requests, echo, results};
use crate::assert_ends;

#[test]
#[ignore = "needs nats-server"]
fn three_workers_finish_1000_tasks_through_a_kill_a_freeze_and_a_restart_of_the_server() {
    let (world, mut nats, asked) = (crate::world(), Nats::start(), Arc::new(AtomicUsize::new(0)));
    // The model holds the fleet at each stage, so that every fault finds tasks under way.
    let stages = [200, 450, 750].map(|count| (count, Latch::default()));
    let (counter, gates) = (asked.clone(), stages.clone());
    world.server.forget();
    world.server.follow(move |it| {
        let number = counter.fetch_add(1, SeqCst);
        gates.iter().filter(|(count, _)| number >= *count).for_each(|(_, latch)| latch.wait());
        echo(&it.prompt())
    });
    let reach = |stage: usize, slots| {
        eventually("a stage", || (asked.load(SeqCst) >= stages[stage].0 + slots).then_some(()))
    };
    world.write_fleet(1000, "");
    // The first is alone when the fleet begins, so it conducts it too.
    let killed = world.worker(&nats, "killed", "--slots 8 --lease 4s");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml --id f -o json");
    killed.await_stderr("started");
    let [frozen, _steady] = ["frozen", "steady"].map(|name| world.worker(&nats, name, "--slots 8"));

    reach(0, 24);
    drop(killed);
    stages[0].1.open();

    reach(1, 16);
    frozen.signal(Signal::STOP);
    stages[1].1.open();
    std::thread::sleep(Duration::from_secs(6));
    frozen.signal(Signal::CONT);
    frozen.await_stderr("given up");

    reach(2, 16);
    nats.restart(|| _ = stages[2].1.open());

    let run = submitter.wait().expect(0);
    let all = results(&run);
    assert_eq!(all.len(), 1000);
    assert!(all.iter().all(|(task, it)| it["result"] == format!("did {task}")));
    assert!(
        ["killed", "frozen", "steady"]
            .iter()
            .all(|name| all.values().any(|it| it["worker"] == *name))
    );
    assert!(run.stderr.matches("starts again on").count() >= 16, "{}", run.stderr);
    assert_has!(run.stderr, "lost NATS", "is back");
    // The log itself has one result for each, and so does any other reader of it.
    assert_eq!(nats.stored().matches(r#""report":{"#).count(), 1000);
    assert_eq!(results(&world.on(&nats, "fleet status f -o json").expect(0)), all);
    println!("{} requests for 1,000 tasks", asked.load(SeqCst));
}

/// Its first task's first session runs a command that says where it is and never ends.
fn stuck_once() -> (World, Nats) {
    let (world, first) = (crate::world(), Latch::default());
    world.server.follow(move |it| match first.open() {
        true => Turn::script("await tools.Execute({command: 'sh stuck.sh'})"),
        false => echo(&it.prompt()),
    });
    std::fs::write(
        world.folder_of("a").join("stuck.sh"),
        "echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600",
    )
    .unwrap();
    world.write_fleet(1, "defaults.auto = 'medium'");
    (world, Nats::start())
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_has_lost_its_lease_stops_the_task_and_records_nothing() {
    let (world, nats) = stuck_once();
    let frozen = world.worker(&nats, "a", "--auto medium --lease 2s");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml --id f -o json");
    let command = world.await_line("../a/folder/pid");
    frozen.signal(Signal::STOP);
    let _other = world.worker(&nats, "b", "--auto medium");
    let all = results(&submitter.wait().expect(0));
    assert_eq!(all["t1"]["worker"], "b");

    frozen.signal(Signal::CONT);
    frozen.await_stderr("given up   f/t1");
    assert_ends(&command);
    assert_eq!(results(&world.on(&nats, "fleet status f -o json").expect(0)), all);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_cannot_reach_the_server_stops_its_task_when_the_lease_ends() {
    let (world, mut nats) = stuck_once();
    let _worker = world.worker(&nats, "a", "--auto medium --lease 2s");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml -o json");
    let command = world.await_line("../a/folder/pid");
    nats.restart(|| assert_ends(&command));
    // What the first session spent is counted too.
    assert_eq!(results(&submitter.wait().expect(0))["t1"]["num_turns"], 2);
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_outlasts_many_leases_is_left_alone() {
    let (world, nats) = stuck_once();
    std::fs::write(world.folder_of("a").join("stuck.sh"), "echo > pid; sleep 5").unwrap();
    let _first = world.worker(&nats, "a", "--auto medium");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml -o json");
    world.await_line("../a/folder/pid");
    // The first must follow this shorter lease.
    let _second = world.worker(&nats, "b", "--lease 2s");
    let run = submitter.wait().expect(0);
    assert!(results(&run)["t1"]["worker"] == "a" && !run.stderr.contains("starts again"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_loses_three_workers_fails() {
    let (world, nats, latch) = (crate::world(), Nats::start(), Latch::default());
    let held = latch.clone();
    world.server.follow(move |_| {
        held.wait();
        crate::done()
    });
    world.write_fleet(1, "");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml -o json");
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
    let (world, nats, latch) = (crate::world(), Nats::start(), Latch::default());
    let held = latch.clone();
    world.server.follow(move |it| {
        held.wait();
        echo(&it.prompt())
    });
    world.write_fleet(3, "");
    let draining = world.worker(&nats, "a", "--slots 1 --lease 10m");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml -o json");
    await_requests(&world, 1);
    draining.signal(Signal::TERM);
    draining.await_stderr("draining");
    latch.open();
    draining.wait().expect(0);
    assert_eq!(world.server.requests().len(), 1);

    // It has handed the fleet on, or this would wait for the lease.
    let _other = world.worker(&nats, "b", "");
    let all = results(&submitter.wait().expect(0));
    assert_eq!(Vec::from_iter(all.values().map(|it| it["worker"].clone())), ["a", "b", "b"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_second_signal_gives_its_tasks_back_at_once() {
    let (world, nats) = stuck_once();
    let leaving = world.worker(&nats, "a", "--auto medium --lease 10m");
    let submitter = world.start_on(&nats, "fleet submit fleet.toml -o json");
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
    let (world, nats) = stuck_once();
    let dead = world.worker(&nats, "a", "--auto medium --lease 1s");
    world.on(&nats, "fleet submit fleet.toml --id f --detach").expect(0);
    world.await_line("../a/folder/pid");
    drop(dead);
    world.on(&nats, "fleet cancel f").expect(0);
    assert_has!(
        world.on(&nats, "fleet status f").expect(0).stdout,
        "stopped · 0 done, 1 unfinished"
    );
}
