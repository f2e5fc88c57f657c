//! Factory runs that are cut short, and resumed.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use troupe_testkit::{Latch, Turn, assert_has};

use super::{CLAUDE, HINT, counts, first_turns, is_hinted, world_with_tasks, write_proposal};

#[test]
fn a_spent_budget_stops_it_with_the_scores_so_far_and_a_resume_finishes_it() {
    let world = world_with_tasks(3);
    world.server.respond_with(|request| request.trial_turn(true));
    let stopped =
        world.factory("eval --tasks tasks -j 1 --max-turns 7 --id night -o json").expect(3);
    assert_has!(stopped.stderr, "troupe factory resume night --max-turns");
    assert_eq!(
        (counts(&stopped.json()["scores"][0]), world.server.requests().len()),
        ([3, 3, 0], 7)
    );
    assert_has!(world.factory("list").expect(0).stdout, "night", "unfinished");

    let report = world.factory("resume --max-turns 100 -o json").expect(0).json();
    assert_eq!((counts(&report["scores"][0]), world.server.requests().len()), ([9, 9, 0], 18));
}

#[test]
fn a_kill_or_an_interrupt_loses_no_trial_and_repeats_none() {
    for is_killed in [true, false] {
        let world = world_with_tasks(3);
        let latch = Latch::default();
        let seen = AtomicUsize::new(0);
        let held = latch.clone();
        let is_held = Arc::new(AtomicBool::new(false));
        let holding = is_held.clone();
        world.server.respond_with(move |request| {
            if request.turn() == 2 && seen.fetch_add(1, SeqCst) == 3 {
                holding.store(true, SeqCst);
                held.wait();
            }
            request.trial_turn(true)
        });
        let running = world.start_factory("eval --tasks tasks -j 1 --id cut");
        troupe_testkit::eventually("the fourth trial", || is_held.load(SeqCst).then_some(()));
        assert_has!(world.factory("resume cut").expect(1).stderr, "running in another process");

        if is_killed {
            drop(running);
        } else {
            assert_has!(running.interrupt().expect(130).stderr, "factory resume cut");
        }
        latch.open();

        // The run's fleet cannot be graded without the factory, and the run keeps a copy of its
        // tasks.
        let fleet = world.sh("ls ../home/.troupe/fleets");
        assert_has!(world.fleet(&["resume", &fleet]).expect(2).stderr, "troupe factory resume cut");

        world.sh("rm -r tasks");
        let report = world.factory("resume -o json").expect(0).json();
        assert_eq!((counts(&report["scores"][0]), first_turns(&world)), ([9, 9, 0], 9));
    }
}

#[test]
fn a_resume_keeps_the_settings_of_the_command_line_and_warns_of_a_changed_config() {
    let world = world_with_tasks(3);
    world.server.respond_with(|request| request.trial_turn(is_hinted(request)));
    let hinted = format!("models.'*'.extra_prompt='{HINT}'");
    let keyed = "models.other.extra_prompt='dummy-OPENAI-key'";
    let line = ["factory", "eval", "--tasks", "tasks", "-m", CLAUDE, "-j1", "--max-turns", "2"];
    world.run(&[&line[..], &["--set", &hinted, "--set", keyed]].concat()).expect(3);
    assert_eq!(world.sh("grep -rl dummy- ../home/.troupe/factory || true"), "");
    assert!(!world.factory("resume --max-turns 4").expect(3).stderr.contains("warning"));

    world.configure("tool_mode = 'both'");
    let resumed = world.factory("resume --max-turns 99 -o json").expect(0);
    assert_eq!(counts(&resumed.json()["scores"][0]), [9, 9, 0]);
    assert_has!(resumed.stderr, "is not set up as when the run began");
}

#[test]
fn a_trial_whose_grading_was_cut_short_is_run_again_and_not_graded_twice() {
    let world = world_with_tasks(1);
    // The solution leaves `solved`, so only an agent's first grading waits.
    world.write("tasks/task-1/solution/solve.sh", "cp clue.txt answer.txt; touch solved");
    let test = world.read("tasks/task-1/tests/test.sh");
    let wait = "[ -e solved -o ! -e answer.txt -o -e again ] || { rm answer.txt; touch waiting; sleep 60; }";
    world.write("tasks/task-1/tests/test.sh", format!("{wait}\n{test}"));
    world.server.respond_with(|request| request.trial_turn(true));
    let running = world.start_factory("eval --tasks tasks -n 1 --id cut");
    let waiting = world.home.join(".troupe/factory/runs/cut/work/00000/app/waiting");
    troupe_testkit::eventually("the tests", || waiting.exists().then_some(()));
    running.interrupt().expect(130);

    world.server.respond_with(|request| {
        if request.turn() == 2 {
            Turn::script("await tools.Create({file_path: 'again', content: ''})")
        } else {
            request.trial_turn(true)
        }
    });
    let score = &world.factory("resume -o json").expect(0).json()["scores"][0];
    assert!(counts(score) == [1, 1, 1] && score["lost_cost_usd"].as_f64() > Some(0.0), "{score}");
}

#[test]
fn an_experiment_that_is_cut_short_says_what_it_spent_and_gives_no_verdict() {
    let world = world_with_tasks(2);
    write_proposal(&world, "cost");
    world.server.respond_with(|request| request.trial_turn(true));
    let stopped =
        world.factory("test hint.toml --tasks tasks --max-turns 3 --id t -o json").expect(3);
    let report = stopped.json();
    assert!(report["id"] == "t" && report["verdict"].is_null() && report["spent"]["turns"] == 3);
    assert_has!(stopped.stderr, "stopped:", "troupe factory resume t");
}

#[test]
fn no_run_takes_the_steps_of_another_for_its_own() {
    let world = world_with_tasks(1);
    world.server.respond_with(|request| request.trial_turn(true));
    let run_pipeline =
        |id| world.factory(&format!("run --tasks tasks -m {CLAUDE} --max-turns 1 --id {id}"));
    run_pipeline("old").expect(3);
    world.sh("rm -r ../home/.troupe/factory/runs/old");
    assert_has!(run_pipeline("old").expect(2).stderr, "runs/old-eval; delete that");
    assert_has!(world.factory("resume").expect(2).stderr, "every run is finished");
    assert_has!(world.factory("resume old-eval").expect(2).stderr, "`old`, which is gone");

    world.factory("eval --tasks tasks --id new-eval").expect(0);
    assert_has!(run_pipeline("new").expect(2).stderr, "runs/new-eval; delete that");

    world.write("../home/.troupe/factory/proposals/typo.toml", "metrc = 1");
    assert_has!(world.factory("list").expect(0).stdout, "new-eval", "typo.toml", "metrc");
}
