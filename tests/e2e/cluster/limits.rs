//! What holds across workers, and what a submitter cannot make a worker do.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use troupe_testkit::{Fault, Latch, Nats, Turn, assert_has};

use super::{await_requests, echo, echoing_cluster, results};

#[test]
#[ignore = "needs nats-server"]
fn one_budget_holds_for_all_workers_and_a_resume_raises_it() {
    let world = crate::world();
    let nats = Nats::start();
    world.server.respond_with(|request| {
        std::thread::sleep(Duration::from_millis(50));
        (if request.turn() < 3 { Turn::script(&request.turn().to_string()) } else { crate::done() })
            .with_prompt_tokens(25_000)
    });
    world.write_fleet(40, "max_turns = 25");
    let _workers = ["a", "b", "c"].map(|name| world.worker(&nats, name, ""));
    let stopped = world.run_with_nats(&nats, "fleet submit fleet.toml --id f").expect(3);
    assert_has!(stopped.stdout, "the fleet's budget is spent (25 of 25 turns)", "--max-turns MORE");
    assert_eq!(world.server.requests().len(), 25);

    // A request costs a little over $0.10, so the fiftieth reaches $5.
    world.run_with_nats(&nats, "fleet resume f --max-turns 1000 --max-cost 5").expect(3);
    assert!(
        (49..=51).contains(&world.server.requests().len()),
        "{}",
        world.server.requests().len()
    );

    let all =
        results(&world.run_with_nats(&nats, "fleet resume f --max-cost 100 -o json").expect(0));
    let turns = all.values().map(|result| result["num_turns"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(turns as usize, world.server.requests().len());
}

#[test]
#[ignore = "needs nats-server"]
fn a_dead_workers_budget_reservation_is_freed_and_a_slow_requests_is_not() {
    let world = crate::world();
    let nats = Nats::start();
    let latch = Latch::default();
    let held = latch.clone();
    world.server.respond_with(move |request| {
        match &*request.prompt() {
            "t3" => std::thread::sleep(Duration::from_secs(6)),
            _ => held.wait(),
        }
        crate::done()
    });
    world.write_fleet(5, "max_turns = 2");
    let _coordinator = world.worker(&nats, "a", "--slots 1 --lease 3s");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml");
    await_requests(&world, 1);
    let killed = world.worker(&nats, "b", "--slots 1");
    await_requests(&world, 2);
    drop(killed);
    latch.open();
    // The one remaining slot waits for the budget that the dead worker had reserved.
    await_requests(&world, 3);
    let _third = world.worker(&nats, "c", "");
    assert_has!(submitter.wait().expect(3).stdout, "2 of 2 turns");
    assert_eq!(world.server.requests().len(), 3);
}

#[test]
#[ignore = "needs nats-server"]
fn the_fleets_time_runs_out_on_every_worker() {
    let world = crate::world();
    let nats = Nats::start();
    world.server.respond_with(|_| Turn::text("never").with_fault(Fault::Endless));
    world.write_fleet(4, "max_time = '2s'");
    let _workers = ["a", "b"].map(|name| world.worker(&nats, name, "--slots 1"));
    assert_has!(
        world.run_with_nats(&nats, "fleet submit fleet.toml").expect(3).stdout,
        "all of 2s",
        "4 unfinished"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_retry_after_that_one_worker_receives_pauses_the_others() {
    let world = crate::world();
    let nats = Nats::start();
    let first = Latch::default();
    let times = Arc::new(Mutex::new(Vec::new()));
    let arrivals = times.clone();
    world.server.respond_with(move |request| {
        arrivals.lock().unwrap().push(Instant::now());
        let throttled = Fault::Status(429, vec![("retry-after", "4")], "{}".into());
        if first.open() { Turn::default().with_fault(throttled) } else { echo(&request.prompt()) }
    });
    world.write_fleet(1, "");
    let _throttled_worker = world.worker(&nats, "told", "--slots 1");
    let throttled = world.start_with_nats(&nats, "fleet submit fleet.toml");
    throttled.await_stderr("retry");
    // This worker never receives the 429 itself, and has all the free slots.
    let _other = world.worker(&nats, "other", "");
    assert_eq!(
        results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(0))["t1"]["worker"],
        "other"
    );

    throttled.wait().expect(0);
    let times = times.lock().unwrap();
    assert!(times.len() == 3 && times[1] - times[0] >= Duration::from_millis(3900), "{times:?}");
}

#[test]
#[ignore = "needs nats-server"]
fn a_submitter_cannot_raise_a_workers_cap_nor_pass_it_with_verify_or_setup() {
    let world = crate::world();
    let nats = Nats::start();
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        ("write", 1) => Turn::script("await tools.Create({file_path: 'made', content: ''})"),
        _ => {
            Turn::text(&request.results().concat().lines().next().map_or("ok".into(), String::from))
        }
    });
    let tasks = [
        ("write", ""),
        ("reads", "verify = 'test -d .'"),
        ("writes", "verify = 'touch made'"),
        ("pushes", "verify = 'git push'"),
        ("prepares", "worktree = true\nsetup = 'sudo true'"),
    ];
    let tasks = tasks.map(|(id, more)| format!("[[task]]\nid = '{id}'\nprompt = '{id}'\n{more}\n"));
    world.write("fleet.toml", format!("defaults.auto = 'high'\n{}", tasks.concat()));
    let made = world.worker_folder("a").join("made");
    world.sh("cd ../a/folder; git init -q; git -c user.name=T -c user.email=t@example.com commit -qm a --allow-empty");

    let worker = world.worker(&nats, "a", "");
    let run = world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(1);
    let all = results(&run);
    assert_has!(run.stderr, "a allows at most --auto read-only");
    assert_has!(all["write"]["result"], "Refused");
    assert_has!(all["writes"]["message"], "its `verify` is refused", "--auto low");
    assert!(all["reads"]["status"] == "done" && all["writes"]["num_turns"] == 0 && !made.exists());

    worker.interrupt().expect(0);

    let _worker = world.worker(&nats, "a", "--auto medium");
    let all = results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(1));
    assert!(all["writes"]["status"] == "done" && made.exists());
    assert_has!(all["pushes"]["message"], "its `verify` is refused", "--auto high");
    assert_has!(all["prepares"]["message"], "its `setup` is refused", "--auto high");
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_stays_in_the_workers_folder_and_under_its_policy() {
    let (world, nats) = echoing_cluster();
    for cwd in ["..", "/"] {
        world.write_fleet(1, &format!("defaults.cwd = '{cwd}'"));
        assert_has!(
            world.run_with_nats(&nats, "fleet submit fleet.toml").expect(2).stderr,
            "fleet.toml, line",
            "below the worker's own"
        );
    }

    std::os::unix::fs::symlink(&world.project, world.worker_folder("a").join("link")).unwrap();
    world.write("policy.toml", "providers = ['anthropic']");
    world.write_fleet(1, "[[task]]\nid = 'out'\nprompt = 'x'\ncwd = 'link'\n[[task]]\nid = 'gpt'\nprompt = 'x'\nmodel = 'openai/gpt-6.2-sol'");
    let mut worker = world.worker_command(&nats.url, "a", "");
    let _worker = troupe_testkit::RunningProcess::start(
        worker.env("TROUPE_POLICY", world.path("policy.toml")),
    );
    let all = results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(1));
    assert_has!(all["out"]["message"], "on a: ", "leads out of the worker's folder");
    assert_has!(all["gpt"]["message"], "on a: ", "is not allowed by");
    assert_eq!(all["t1"]["status"], json!("done"));
}
