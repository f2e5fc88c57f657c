//! Checkouts are reused from task to task, and keep their caches and nothing else.

use std::time::Duration;

use troupe_testkit::{Turn, World, assert_has};

use super::{RUN_FLEET, branches, checkouts, each_task_runs, repository, run_command, write_fleet};
use crate::{create, done, execute};

fn repository_ignoring(patterns: &str) -> World {
    let world = repository();
    world.write(".gitignore", patterns.replace(' ', "\n"));
    world.sh("git add .; git commit -qm ignore");
    world
}

/// Runs the fleet, and returns the first line of each task's answer.
fn answers(world: &World) -> Vec<String> {
    let results = world.fleet(&RUN_FLEET).expect(0).json_lines();
    results
        .iter()
        .map(|result| result["result"].as_str().unwrap().lines().next().unwrap().into())
        .collect()
}

#[test]
fn the_setup_and_a_cold_build_are_paid_for_once_and_no_task_sees_anothers_work() {
    let world = repository_ignoring("node_modules target *.log __pycache__");
    write_fleet(
        &world,
        4,
        1,
        "setup = 'mkdir -p node_modules; echo set-up >> node_modules/runs; echo made > generated'",
    );
    each_task_runs(
        &world,
        "echo $(cat node_modules/runs generated shared.txt) $(ls) $(git log --oneline | wc -l) $(git stash list)
         mkdir -p target __pycache__; touch target/built __pycache__/a.pyc own-$ROW_n; echo $ROW_n > run.log; echo $ROW_n > shared.txt",
    );
    let [cold, warm] = ["", "target "]
        .map(|cache| format!("set-up made start generated node_modules shared.txt {cache}2"));
    assert_eq!(answers(&world), [&*cold, &warm, &warm, &warm]);
    assert_eq!(checkouts(&world), 1);
    for result in world.fleet(&["status", "f", "-o", "json"]).json_lines() {
        let number = result["row"]["n"].as_str().unwrap();
        let names = world.sh(&format!("git diff --name-only main {} | xargs", result["branch"]));
        assert_eq!(names, format!("own-{number} shared.txt"));
        assert_eq!(
            world.sh(&format!("cd {}; ls; cat run.log", result["worktree"])),
            format!("run.log\n{number}")
        );
    }
}

#[test]
fn the_setup_runs_again_whenever_its_outcome_may_differ() {
    let setup = |command: &str| format!("setup = 'mkdir -p node_modules; {command}'");
    for (setup, command, expected) in [
        // The setup reads the row, directly or through a script.
        (setup("echo $ROW_n > node_modules/a"), "cat node_modules/a", ["1", "2"]),
        (setup("sh outer.sh"), "cat node_modules/a", ["1", "2"]),
        // The previous task changed what the setup made.
        (
            setup("echo whole > node_modules/a"),
            "cat node_modules/a; echo broken > node_modules/a",
            ["whole"; 2],
        ),
        // The setup cannot run twice in one folder.
        (setup("mkdir node_modules/$((ROW_n * 0))"), "ls node_modules", ["0"; 2]),
        // The setup changes git's settings, which are reset for each task.
        (setup("git config user.name Setup"), "git config user.name", ["Setup"; 2]),
    ] {
        let world = repository_ignoring("node_modules");
        world.sh("echo 'sh inner.sh' > outer.sh; echo 'echo $ROW_n > node_modules/a' > inner.sh; git add .; git commit -qm scripts");
        write_fleet(&world, 2, 1, &setup);
        each_task_runs(&world, command);
        assert_eq!(answers(&world), expected, "{setup}");
    }
}

#[test]
fn what_git_status_would_miss_is_neither_lost_nor_left_for_the_next_task() {
    let world = repository_ignoring("*.log");
    world.sh("mkdir -p src/cache; touch src/cache/mod.rs; git add .; git commit -qm sources");
    write_fleet(&world, 2, 1, "");
    each_task_runs(
        &world,
        "echo $(cat shared.txt src/cache/mod.rs; ls -A src src/cache)
         git update-index --skip-worktree shared.txt; git update-index --assume-unchanged src/cache/mod.rs
         echo hidden | tee shared.txt src/cache/mod.rs > src/cache/out.log; git init -q src",
    );
    assert_eq!(answers(&world), ["start src: cache src/cache: mod.rs"; 2]);
    assert_eq!(
        world.sh("git diff --name-only main troupe/f/t1 | xargs"),
        "shared.txt src/cache/mod.rs"
    );

    let folder = &world.fleet(&["status", "f", "-o", "json"]).json_lines()[0]["worktree"];
    world.sh(&format!("cd {folder}/src; test -f cache/out.log; git --git-dir .git status"));
}

#[test]
fn a_freed_checkout_comes_back_with_its_ignored_files_for_a_resume_or_a_rewind() {
    let world = repository_ignoring("build .env");
    write_fleet(&world, 2, 1, "");
    world.server.respond_with(|request| match (request.turn(), request.prompt()) {
        (1, number) => create("build/report", &number)
            .and_call("Execute", serde_json::json!({"command": "echo $ROW_n | tee .env > work"})),
        (3, _) => execute("cat build/report .env work"),
        _ => done(),
    });
    let results = world.fleet(&RUN_FLEET).expect(0).json_lines();
    let [first, second] = [0, 1].map(|index| results[index]["session_id"].as_str().unwrap());
    world.exec(&["-s", first, "look"], []).expect(0);
    assert_has!(world.server.last().results().last().unwrap(), "11\n1\n");

    assert_has!(world.sessions(&["rewind", second, "--files"]).expect(0).stdout, "Restored work");
    assert_eq!(world.sh("git diff --name-only main troupe/f/t2"), "");

    world.sessions(&["rewind", second, "--undo"]).expect(0);
    assert_eq!(world.sh("git show troupe/f/t2:work troupe/f/t1:work | xargs"), "2 1");
}

#[test]
fn only_the_latest_finished_checkouts_stay_but_one_that_the_user_edited_does() {
    let world = repository();
    let first = run_command(&world, "medium", "touch work");
    let edited = run_command(&world, "medium", "touch work");
    world.sh(&format!("echo mine > {}/work", edited.result["worktree"]));
    for _ in 0..9 {
        run_command(&world, "medium", "touch work");
    }
    assert_eq!(checkouts(&world), 9);
    assert_eq!(
        world.sh(&format!(
            "test ! -e {}; cat {}/work",
            first.result["worktree"], edited.result["worktree"]
        )),
        "mine"
    );
    assert_eq!(first.committed(&world), "work");
}

#[test]
fn a_fleet_that_is_killed_at_any_moment_ends_with_right_branches_and_nothing_else() {
    const TASKS: usize = 12;
    let world = repository_ignoring("target");
    write_fleet(&world, TASKS, 3, "setup = 'mkdir -p target'");
    world.server.respond_with(|request| match request.turn() {
        1 => {
            let number = request.prompt();
            Turn::script(&format!("for (const file_path of ['shared.txt', 'own-{number}']) await tools.Create({{file_path, content: '{number}'}})"))
        }
        _ => done(),
    });
    let mut random = fastrand::Rng::with_seed(1);
    let mut running = world.start_fleet(&RUN_FLEET);
    running.await_stderr("fleet f");
    for _ in 0..15 {
        std::thread::sleep(Duration::from_millis(random.u64(..300)));
        drop(running);
        world.server.allow_rewrite();
        running = world.start_fleet(&["resume", "f"]);
    }

    running.wait().expect(0);
    for number in 1..=TASKS {
        let branch = format!("troupe/f/t{number}");
        let seen =
            world.sh(&format!("git diff --name-only main {branch}; git show {branch}:shared.txt"));
        assert_eq!(seen, format!("own-{number}\nshared.txt\n{number}"));
    }
    assert_eq!(branches(&world).split(' ').count(), TASKS + 1);
    assert!(checkouts(&world) <= 3, "{} checkouts", checkouts(&world));
    world.sh(
        "git fsck --no-progress --no-dangling; ! grep -l session ~/.troupe/checkouts/*/record.json",
    );
}

#[test]
fn a_package_or_a_report_that_one_task_adds_does_not_reach_the_next() {
    let world = repository_ignoring("node_modules build");
    write_fleet(&world, 2, 1, "setup = 'mkdir -p node_modules/declared build'");
    each_task_runs(
        &world,
        "echo $(ls build node_modules); touch node_modules/extra build/main.o build/report.html",
    );
    assert_eq!(
        answers(&world),
        ["build: node_modules: declared", "build: main.o node_modules: declared"]
    );

    let reports = || world.sh("find ~/.troupe -name report.html | wc -l").trim().to_owned();
    assert_has!(world.fleet(&["rm", "f"]).stdout, "has ignored files that the agent made");
    assert_eq!(reports(), "2");

    world.fleet(&["rm", "f", "--force"]).expect(0);
    assert_eq!(reports(), "0");
}
