//! Submitting, following, cancelling and resuming.

use regex::Regex;
use serde_json::json;
use troupe_testkit::{InFlightCounter, Latch, Nats, Turn, assert_has};

use super::{await_requests, echo, echoing_cluster, results};

#[test]
#[ignore = "needs nats-server"]
fn submit_prints_what_run_prints() {
    let (world, nats) = echoing_cluster();
    let more = "[[task]]\nid = 'sum'\nprompt = 'sum'\nneeds = ['t*']\n\
                [[task]]\nid = 'bad'\nprompt = 'bad'\nverify = 'false'\nattempts = 2\n\
                [[task]]\nid = 'after'\nprompt = 'after'\nneeds = ['bad']";
    world.write_fleet(3, more);
    let _workers = ["a", "b"].map(|name| world.worker(&nats, name, "--slots 1"));
    let varying_parts = Regex::new(r"\b[0-9a-z]{10}\b|[0-9.]+s\b|,\d+,,| --nats \S+").unwrap();
    for format in ["text", "csv"] {
        let local = world.fleet(&["run", "fleet.toml", "--id", format, "-o", format]).expect(1);
        let remote = world
            .run_with_nats(&nats, &format!("fleet submit fleet.toml --id {format} -o {format}"))
            .expect(1);
        assert_eq!(
            varying_parts.replace_all(&remote.stdout, ""),
            varying_parts.replace_all(&local.stdout, "")
        );
    }
    assert_has!(
        crate::requests_of(&world, "sum").pop().unwrap().prompt(),
        "did t1",
        "did t2",
        "did t3"
    );
    assert_has!(
        world.run_with_nats(&nats, "fleet list").expect(0).stdout,
        "text",
        "csv",
        "4 done, 1 failed, 1 skipped"
    );
    assert_has!(
        world.run_with_nats(&nats, "fleet submit fleet.toml --id csv").expect(2).stderr,
        "already has a fleet `csv`"
    );
    assert_has!(
        world.run_with_nats(&nats, "fleet status tsv").expect(2).stderr,
        "has no fleet `tsv`"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_fleet_waits_for_workers_and_goes_on_without_its_submitter() {
    let (world, nats) = echoing_cluster();
    world.write_fleet(4, "[[task]]\nid = 'sum'\nprompt = 'sum'\nneeds = ['t*']");
    let detached = world.run_with_nats(&nats, "fleet submit fleet.toml --id f --detach").expect(0);
    assert_eq!(detached.stdout, "f\n");
    assert_has!(detached.stderr, "no worker seems to be connected", "troupe fleet resume f --nats");
    assert_has!(
        world.run_with_nats(&nats, "fleet status f").expect(0).stdout,
        "running · 5 waiting"
    );

    world.sh("rm fleet.toml rows.csv");
    world.worker(&nats, "a", "").await_stderr("done       f/sum");
    let _worker = world.worker(&nats, "b", "--lease 2s");
    let all = results(&world.run_with_nats(&nats, "fleet resume f -o json").expect(0));
    assert!(all.len() == 5 && all.values().all(|result| result["worker"] == "a"));
    assert_eq!(world.server.requests().len(), 5);
}

#[test]
#[ignore = "needs nats-server"]
fn a_cancel_from_anywhere_stops_it_and_a_resume_runs_only_what_is_left() {
    let world = crate::world();
    let nats = Nats::start();
    let latch = Latch::default();
    let held = latch.clone();
    world.server.respond_with(move |request| {
        if request.prompt() != "t1" {
            held.wait();
        }
        echo(&request.prompt())
    });
    world.write_fleet(5, "");
    let _worker = world.worker(&nats, "a", "--slots 1");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml --id f");
    await_requests(&world, 2);
    assert_has!(
        world.run_with_nats(&nats, "fleet cancel f").expect(0).stdout,
        "has stopped",
        "resume f --nats"
    );
    assert_has!(
        submitter.wait().expect(130).stdout,
        "the fleet was cancelled",
        "1 done, 4 unfinished"
    );

    let resumed = world.start_with_nats(&nats, "fleet resume f");
    await_requests(&world, 3);
    assert_has!(resumed.interrupt().expect(130).stdout, "1 done, 4 unfinished");

    latch.open();
    let all = results(&world.run_with_nats(&nats, "fleet resume f -o json").expect(0));
    assert!(all.len() == 5 && all["t1"]["earlier"] == true && all["t2"]["result"] == "did t2");
    assert_eq!(crate::requests_of(&world, "t1").len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn a_fleet_with_no_worker_can_be_cancelled_and_failed_tasks_can_be_tried_again() {
    let (world, nats) = echoing_cluster();
    world.write_fleet(2, "defaults.verify = 'test -e ready'");
    world.run_with_nats(&nats, "fleet submit fleet.toml --id f --detach").expect(0);
    world.run_with_nats(&nats, "fleet cancel f").expect(0);
    let _worker = world.worker(&nats, "a", "");
    assert_has!(
        world.run_with_nats(&nats, "fleet resume f").expect(1).stdout,
        "2 failed",
        "--failed"
    );

    std::fs::write(world.worker_folder("a").join("ready"), "").unwrap();
    let all = results(&world.run_with_nats(&nats, "fleet resume f --failed -o json").expect(0));
    assert_eq!((&all["t1"]["num_turns"], world.server.requests().len()), (&json!(2), 4));
}

#[test]
#[ignore = "needs nats-server"]
fn slots_bound_each_worker_and_concurrency_bounds_them_all() {
    let nats = Nats::start();
    for (settings, most) in [("", 18), ("concurrency = 3", 3)] {
        let world = crate::world();
        let in_flight = InFlightCounter::default();
        let counted = in_flight.clone();
        world.server.respond_with(move |request| {
            // Each worker's rate limiter sends its first request alone.
            if request.turn() == 2 {
                counted.hold(400);
            }
            if request.turn() == 1 { Turn::script("1") } else { crate::done() }
        });
        world.write_fleet(most * 3, settings);
        let workers = ["a", "b"].map(|name| world.worker(&nats, name, "--slots 9"));
        world.run_with_nats(&nats, "fleet submit fleet.toml").expect(0);
        assert!((most / 2 + 1..=most).contains(&in_flight.peak()), "{} at once", in_flight.peak());
        for worker in workers {
            worker.interrupt().expect(0);
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn prompts_and_answers_larger_than_a_message_arrive_whole() {
    let world = crate::world();
    let nats = Nats::start();
    let long = "word ".repeat(300_000);
    let answer = long.clone();
    world.server.respond_with(move |request| {
        Turn::text(if request.prompt() == "t1" { &answer } else { "ok" })
    });
    world.write_fleet(1, &format!("[[task]]\nid = 'big'\nneeds = ['t1']\nprompt = '{long}'"));
    let _worker = world.worker(&nats, "a", "");
    let all = results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(0));
    assert_eq!(all["t1"]["result"].as_str().unwrap().trim(), long.trim());
    assert!(world.server.last().prompt().starts_with(long.trim()));
}

#[test]
#[ignore = "needs nats-server"]
fn any_session_and_its_sub_agents_can_be_read_from_anywhere() {
    let world = crate::world();
    let nats = Nats::start();
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        ("t1", 1) => Turn::script("text(await tools.Task({prompt: 'look around'}))"),
        (prompt, _) => echo(prompt),
    });
    world.write_fleet(1, "");
    let worker = world.worker(&nats, "a", "");
    let all = results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(0));
    drop(worker);
    assert_eq!((&all["t1"]["num_turns"], &all["t1"]["agent_turns"]), (&json!(2), &json!(1)));

    let session = all["t1"]["session_id"].as_str().unwrap();
    assert_has!(
        world.run_with_nats(&nats, &format!("sessions show {session}")).expect(0).stdout,
        "did t1"
    );

    let trajectory = world
        .run_with_nats(&nats, &format!("sessions export {session} --format atif"))
        .expect(0)
        .json();
    assert_has!(trajectory["subagent_trajectories"][0], "did look around");
    assert_has!(
        world.run_with_nats(&nats, "sessions show ../../x").expect(2).stderr,
        "has no session"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn the_submitters_deny_rules_bind_on_every_worker() {
    let world = crate::world();
    let nats = Nats::start();
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script("text(await tools.Read({file_path: 'private'}))"),
        _ => crate::done(),
    });
    world.write_fleet(1, "");
    std::fs::write(world.worker_folder("a").join("private"), "CANARY").unwrap();
    let _worker = world.worker(&nats, "a", "");
    world
        .run_with_nats(&nats, "fleet submit fleet.toml --set permissions.deny=['Read(private)']")
        .expect(0);
    assert_has!(world.server.last().results()[0], "denied by the user's rule Read(private)");
}
