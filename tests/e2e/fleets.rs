//! Fleets: running, stopping and resuming them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use troupe_testkit::{
    Fault, FinishedProcess, InFlightCounter, Latch, RunningProcess, Turn, World, assert_has,
    eventually,
};

use crate::{assert_ends, create, done, execute, requests_of, world};

/// Writes a fleet with tasks called t0, t1 and so on. Each task's prompt is its id.
fn write_fleet(world: &World, tasks: usize, top: &str, each: &str) {
    world.write("rows.csv", (0..tasks).fold("n\n".to_owned(), |rows, n| format!("{rows}t{n}\n")));
    let task = "[[task]]\nid = '{{n}}'\neach = 'rows.csv'\nprompt = '{{n}}'\nauto = 'medium'\ntool_mode = 'both'";
    world.write("fleet.toml", format!("{top}\n{task}\n{each}"));
}

fn by_task(run: &FinishedProcess) -> BTreeMap<String, Value> {
    let lines = run.json_lines();
    let tasks = BTreeMap::from_iter(
        lines.iter().map(|line| (line["task"].as_str().unwrap().into(), line.clone())),
    );
    assert_eq!(tasks.len(), lines.len(), "a task is reported twice");
    tasks
}

fn statuses(run: &FinishedProcess) -> String {
    Vec::from_iter(
        by_task(run).values().map(|result| result["status"].as_str().unwrap().to_owned()),
    )
    .join(" ")
}

#[test]
fn rows_become_tasks_and_their_results_go_to_those_that_need_them() {
    let world = world();
    let in_flight = InFlightCounter::default();
    write_fleet(
        &world,
        8,
        "concurrency = 3",
        "schema = {type = 'object'}\n[[task]]\nid = 'sum'\nneeds = ['t*']\nprompt = 'sum'",
    );
    let inside = in_flight.clone();
    world.server.respond_with(move |request| {
        inside.hold_until_concurrent(3, 40);
        Turn::text(&json!({"of": request.prompt().lines().next()}).to_string())
    });
    let run = world.fleet(&["run", "fleet.toml", "--id", "first", "-o", "json"]).expect(0);
    let tasks = by_task(&run);
    assert_eq!((tasks.len(), in_flight.peak()), (9, 3));
    assert_eq!(run.json_lines()[8]["task"], "sum");

    for (key, value) in json!({"type": "result", "subtype": "success", "fleet_id": "first", "structured_output": {"of": "t5"}, "row": {"n": "t5"}, "num_turns": 1, "cost_usd": 0.00125}).as_object().unwrap() {
        assert_eq!(&tasks["t5"][key], value, "{key}");
    }
    assert_has!(
        requests_of(&world, "sum")[0].prompt(),
        r#"{"task":"t0","result":{"of":"t0"}}"#,
        "t7"
    );
    assert_has!(run.stderr, "fleet first · 9 tasks", "done       t3", "9 done", "cached");
    assert_has!(world.fleet(&["list"]).expect(0).stdout, "first", "9 done");
    assert_has!(
        world.fleet(&["run", "fleet.toml", "--id", "first"]).expect(2).stderr,
        "already a fleet"
    );
    assert_has!(world.sessions(&["list"]).stdout, "No sessions yet");
}

#[test]
fn a_failed_check_goes_back_to_the_agent_and_a_failure_stops_only_what_needs_it() {
    let world = world();
    let fixed = Latch::default();
    let more = "verify = 'cat \"$ROW_n.txt\" && grep -q right \"$ROW_n.txt\"'\nattempts = 2
                [[task]]\nid = 'u'\nneeds = ['t2']\nprompt = 'u'\n[[task]]\nid = 'v'\nneeds = ['u']\nprompt = 'v'
                [[task]]\nid = 'w'\nneeds = ['t1']\nprompt = 'w'";
    write_fleet(&world, 3, "", more);
    let is_fixed = fixed.clone();
    world.server.respond_with(move |request| match (&*request.prompt(), request.turn()) {
        ("t0", 1) => create("t0.txt", "right"),
        ("t2", 1) if is_fixed.is_open() => execute("echo right > t2.txt"),
        (name @ ("t1" | "t2"), 1) => create(&format!("{name}.txt"), "a wrong thing"),
        ("t1", 3) => create("t1.txt", "right"),
        _ => done(),
    });
    let run = world.fleet(&["run", "fleet.toml", "-o", "json"]).expect(1);
    assert_eq!(statuses(&run), "done done failed skipped skipped done");

    let tasks = by_task(&run);
    assert_eq!(["t0", "t1", "t2"].map(|task| tasks[task]["attempts"].clone()), [1, 2, 2]);
    assert_has!(tasks["t2"]["result"], "verify", "a wrong thing");
    assert_has!(tasks["v"]["message"], "`t2`, which failed");
    assert_has!(requests_of(&world, "t1")[2].latest_input(), "not done", "a wrong thing");

    let sent = world.server.requests().len();
    assert_has!(world.fleet(&["resume"]).expect(1).stdout, "--failed");
    assert_eq!(world.server.requests().len(), sent);

    fixed.open();
    let run = world.fleet(&["resume", "--failed", "-o", "json"]).expect(0);
    let tasks = by_task(&run);
    assert_eq!((&tasks["t0"]["earlier"], &tasks["t2"]["earlier"]), (&json!(true), &json!(false)));
    assert_eq!((world.server.requests().len() - sent, &tasks["t2"]["num_turns"]), (4, &json!(5)));
}

#[test]
fn the_budget_holds_however_many_run_at_once_and_a_resume_can_raise_it() {
    let world = world();
    write_fleet(&world, 30, "concurrency = 30\nmax_cost = 0.05", "");
    world
        .server
        .respond_with(|request| if request.turn() == 1 { Turn::script("1") } else { done() });
    let run = world.fleet(&["run", "fleet.toml", "--id", "f"]).expect(3);
    assert_has!(run.stdout, "the fleet's budget is spent", "resume f --max-cost");

    // The budget pays for 40 requests, but each must reserve enough to pay for a cache miss.
    let sent = world.server.requests().len();
    assert!((28..=40).contains(&sent), "{sent}");

    world.fleet(&["resume", "f"]).expect(3);
    assert_eq!(world.server.requests().len(), sent);
    assert_has!(
        world.fleet(&["resume", "f", "--max-cost", "1"]).expect(0).stdout,
        "30 done",
        "$0.0750"
    );
    assert_eq!(world.server.requests().len(), 60);
}

#[test]
fn a_tasks_own_budget_covers_all_its_attempts() {
    let world = world();
    write_fleet(&world, 1, "", "max_turns = 3\nverify = 'false'\nattempts = 9");
    world.server.respond_with(|_| done());
    let result = world.fleet(&["run", "fleet.toml", "-o", "json"]).expect(1).json();
    assert_eq!(
        [&result["status"], &result["stop_reason"], &result["num_turns"]],
        [&json!("failed"), &json!("max_turns"), &json!(3)]
    );
}

#[test]
fn a_cancel_a_signal_or_the_clock_stops_it_and_a_resume_goes_on() {
    for how in ["cancel", "signal", "clock"] {
        let world = world();
        write_fleet(&world, 3, "concurrency = 1", "");
        world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
            ("t1", 1) => execute("echo $$ $(readlink /proc/self/ns/pid) > pid; exec sleep 600"),
            _ => done(),
        });
        let time = if how == "clock" { "3s" } else { "1h" };
        let running = world.start_fleet(&[
            "run",
            "fleet.toml",
            "--id",
            "f",
            "-o",
            "json",
            "--max-time",
            time,
        ]);
        let pid = world.await_line("pid");
        let run = match how {
            "cancel" => {
                assert_eq!(
                    statuses(&world.fleet(&["status", "-o", "json"])),
                    "done running waiting"
                );
                assert_has!(world.fleet(&["resume", "f"]).expect(1).stderr, "is running");
                assert_has!(world.fleet(&["cancel", "f"]).expect(0).stdout, "has stopped");
                running.wait().expect(130)
            }
            "signal" => running.interrupt().expect(130),
            _ => running.wait().expect(3),
        };
        assert_ends(&pid);
        assert_eq!(statuses(&run), "done unfinished unfinished");
        assert_has!(world.fleet(&["cancel"]).expect(0).stdout, "is not running");
        assert_has!(world.fleet(&["resume", "f", "--max-time", "1h"]).expect(0).stdout, "3 done");
        assert_eq!(["t0", "t1", "t2"].map(|task| requests_of(&world, task).len()), [1, 2, 1]);
    }
}

#[test]
fn killed_at_any_moment_it_redoes_nothing_and_loses_nothing() {
    const TASKS: usize = 24;
    let world = world();
    for n in 0..TASKS {
        world.write(&format!("t{n}.log"), "END\n");
    }

    let more = "verify = 'grep -qx \"$ROW_n again\" $ROW_n.log'\nattempts = 2\n[[task]]\nid = 'sum'\nneeds = ['t*']\nprompt = 'sum'";
    write_fleet(&world, TASKS, "concurrency = 3", more);
    let append = |name: &str, more: &str| {
        Turn::script(&format!(
        "await tools.Read({{file_path: '{name}.log'}})
         await tools.Edit({{file_path: '{name}.log', old_str: 'END', new_str: '{name}{more}\\nEND'}})"
    ))
    };
    world.server.respond_with(move |request| match (request.prompt(), request.turn()) {
        (name, 1) if name.starts_with('t') => append(&name, ""),
        (name, 3) => append(&name, " again"),
        _ => done(),
    });
    let mut random = fastrand::Rng::with_seed(7);
    let mut kills = 0;
    let mut finished = BTreeMap::new();
    let mut running = world.start_fleet(&["run", "fleet.toml", "--id", "f"]);
    loop {
        let due = world.server.requests().len() + random.usize(1..8);
        let is_over = |running: &mut RunningProcess| running.child.try_wait().unwrap().is_some();
        eventually("progress", || {
            (world.server.requests().len() >= due || is_over(&mut running)).then_some(())
        });
        if is_over(&mut running) {
            break;
        }
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
        drop(running);
        kills += 1;
        for (task, _) in by_task(&world.fleet(&["status", "-o", "json"]))
            .into_iter()
            .filter(|(_, result)| result["status"] == "done")
        {
            let sent =
                world.server.requests().iter().filter(|request| request.prompt() == task).count();
            assert_eq!(*finished.entry(task).or_insert(sent), sent);
        }

        running = world.start_fleet(&["resume", "f"]);
    }
    assert_has!(running.wait().expect(0).stdout, "25 done", &format!("{} turns", 4 * TASKS + 1));
    assert!(kills >= 5);
    for n in 0..TASKS {
        assert_eq!(world.read(&format!("t{n}.log")), format!("t{n}\nt{n} again\nEND\n"));
    }
}

#[test]
fn faults_and_few_descriptors_do_not_change_the_results() {
    let world = world();
    write_fleet(&world, 300, "concurrency = 300", "");
    let random = std::sync::Mutex::new(fastrand::Rng::with_seed(3));
    world.server.respond_with(move |request| {
        match (random.lock().unwrap().u32(..40), request.turn()) {
            (0, _) => done().with_fault(Fault::Drops),
            (1, _) => Turn::error(500, json!({"message": "oops"})),
            (_, 1) => execute("echo $ROW_n"),
            _ => Turn::text(request.results()[0].lines().next().unwrap()),
        }
    });
    let troupe = world.troupe(&[]);
    let mut shell = std::process::Command::new("sh");
    shell.env_clear().envs(troupe.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
        .args(["-c", r#"ulimit -n 256; exec "$0" fleet run fleet.toml -o json"#])
        .arg(troupe.get_program());
    let run = RunningProcess::start(shell.current_dir(&world.project)).wait().expect(0);
    assert_has!(run.stderr, "raise `ulimit -n`");
    assert_eq!(
        by_task(&run).iter().filter(|(task, result)| result["result"] == **task).count(),
        300
    );
}

#[test]
fn a_fault_of_the_machine_leaves_tasks_for_a_plain_resume() {
    let world = world();
    write_fleet(&world, 3, "concurrency = 1", "cwd = '{{n}}'");
    world.sh("mkdir t0 t1 t2");
    let sessions = world.home.join(".troupe/sessions");
    let broken = sessions.clone();
    world.server.respond_with(move |request| {
        if request.prompt() == "t0" {
            std::fs::rename(&broken, broken.with_extension("aside")).unwrap();
            std::fs::write(&broken, "in the way").unwrap();
        }
        done()
    });
    let run = world.fleet(&["run", "fleet.toml", "-o", "json"]).expect(1);
    assert_eq!(statuses(&run), "done unfinished unfinished");

    std::fs::remove_file(sessions).unwrap();
    // A resume also does not need the folder of a task that has finished.
    world.sh("rmdir t0");
    assert_has!(world.fleet(&["resume"]).expect(0).stdout, "3 done");
}

#[test]
fn results_too_long_for_a_prompt_are_written_once() {
    let world = world();
    let readers = "[[task]]\nid = 'r{{n}}'\neach = 'rows.csv'\nneeds = ['t*']\nprompt = 'read'";
    write_fleet(&world, 3, "", readers);
    world.server.respond_with(|_| Turn::text(&"long ".repeat(10_000)));
    world.fleet(&["run", "fleet.toml", "--id", "f"]).expect(0);
    let file = world.sh("ls ~/.troupe/fleets/f/needs-*");
    assert!(std::fs::read_to_string(&file).unwrap().len() > 150_000);
    assert!(
        requests_of(&world, "read")
            .iter()
            .all(|request| request.prompt().contains(&file) && request.prompt().len() < 110_000)
    );
}

#[test]
fn a_wrong_key_fails_no_task_and_a_wrong_model_does_not_fail_every_task() {
    let world = world();
    write_fleet(&world, 100, "concurrency = 1", "");
    world.server.respond_with(|_| {
        Turn::error(401, json!({"type": "authentication_error", "message": "invalid key"}))
    });
    let run = world.fleet(&["run", "fleet.toml"]).expect(1);
    assert_has!(run.stdout, "invalid key", "100 unfinished");
    assert_eq!(world.server.requests().len(), 2);

    world.server.respond_with(|_| Turn::error(404, json!({"message": "no such model"})));
    let run = world.fleet(&["resume"]).expect(1);
    assert_has!(run.stdout, "no more were started", "no such model", "20 failed, 80 unfinished");
    assert_has!(
        RunningProcess::start(
            world.troupe_without_keys(&["fleet", "cancel"]).current_dir(&world.home)
        )
        .wait()
        .expect(2)
        .stderr,
        "this folder"
    );
}
