//! Providers that go away, as the user sees it. The rules themselves are tested in simulated time,
//! in `troupe-actors`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has, eventually};

use crate::{done, execute, world};

const TASKS: usize = 300;
/// Two commands and an answer.
const STEPS: usize = 3;

fn overloaded() -> Turn {
    Turn::error(529, json!({"type": "overloaded_error", "message": "Overloaded"}))
}

fn out_of_credit() -> Turn {
    let message = "Your credit balance is too low to access the Anthropic API.";
    Turn::error(400, json!({"type": "invalid_request_error", "message": message}))
}

/// A provider that can be made to fail after a given number of answers.
#[derive(Default)]
struct Provider {
    failure: Mutex<Option<(usize, Turn)>>,
    failed: AtomicUsize,
    /// The task and the step of each answer.
    answered: Mutex<Vec<(String, usize)>>,
}

impl Provider {
    fn serving(world: &World) -> Arc<Self> {
        let provider = Arc::new(Self::default());
        let served = provider.clone();
        world.server.stop_recording();
        world.server.respond_with(move |request| served.answer(request.prompt(), request.turn()));
        provider
    }

    fn answer(&self, task: String, step: usize) -> Turn {
        let mut answered = self.answered.lock().unwrap();
        if let Some((after, failure)) = &*self.failure.lock().unwrap()
            && answered.len() >= *after
        {
            self.failed.fetch_add(1, Ordering::SeqCst);
            return failure.clone();
        }
        let command = format!("echo {task}-{step} >> steps");
        answered.push((task, step));
        if step < STEPS { execute(&command) } else { done() }
    }

    fn fail_after(&self, answers: usize, failure: Turn) {
        *self.failure.lock().unwrap() = Some((answers, failure));
    }

    fn recover(&self) {
        *self.failure.lock().unwrap() = None;
    }
}

#[test]
fn a_fleet_goes_through_an_outage_a_crash_and_a_spent_quota_and_pays_for_no_step_twice() {
    let world = world();
    world.configure("limits.retries = 1");
    world.write("rows.csv", (0..TASKS).fold("n\n".to_owned(), |rows, n| format!("{rows}t{n}\n")));
    let task = "id = '{{n}}'\neach = 'rows.csv'\nprompt = '{{n}}'\ntool_mode = 'direct'";
    world.write("fleet.toml", format!("concurrency = 30\nmax_cost = 10\n[[task]]\n{task}"));
    let provider = Provider::serving(&world);

    provider.fail_after(200, overloaded());
    let running = world.start_fleet(&["run", "fleet.toml", "--id", "f", "--auto", "medium"]);
    running.await_stderr("anthropic has been away since");
    assert_has!(world.fleet(&["status"]).stdout, "waiting to be sent again", "Overloaded");
    assert_has!(world.sessions(&["list", "--all", "-n", "0"]).stdout, "retrying");

    provider.fail_after(400, overloaded());
    running.await_stderr("is back");

    // The fleet is killed when nothing is in flight, so any repeated step is a bug.
    eventually("every task to wait", || {
        let status = world.fleet(&["status", "-o", "json"]).json_lines();
        let turns: u64 = status.iter().map(|task| task["num_turns"].as_u64().unwrap()).sum();
        let commands =
            provider.answered.lock().unwrap().iter().filter(|(_, step)| *step < STEPS).count();
        (turns == 400 && world.read("steps").lines().count() == commands).then_some(())
    });
    let failed = provider.failed.load(Ordering::SeqCst);
    eventually("a probe", || (provider.failed.load(Ordering::SeqCst) > failed).then_some(()));
    drop(running);

    provider.fail_after(600, out_of_credit());
    let suspended = world.fleet(&["resume", "f"]).expect(1);
    assert_has!(suspended.stdout, "out of quota", "unfinished", "troupe fleet resume f");
    assert!(!suspended.stdout.contains("--failed"), "{}", suspended.stdout);

    provider.recover();
    assert_has!(world.fleet(&["resume", "f"]).expect(0).stdout, "300 done", "900 turns");

    let answered = provider.answered.lock().unwrap();
    assert_eq!([answered.len(), BTreeSet::from_iter(&*answered).len()], [TASKS * STEPS; 2]);

    let steps = world.read("steps");
    assert_eq!([steps.lines().count(), BTreeSet::from_iter(steps.lines()).len()], [2 * TASKS; 2]);
}

#[test]
fn tasks_that_are_suspended_again_do_not_keep_a_resume_from_the_others() {
    let world = world();
    world.configure("limits = {retries = 0, outage = '200ms'}");
    let task = |id| format!("[[task]]\nid = '{id}'\nprompt = '{id}'\n");
    let tasks = ["good-1", "bad-1", "bad-2", "good-2"].map(task).concat();
    world.write("fleet.toml", format!("concurrency = 1\n{tasks}"));
    world.server.respond_with(|request| {
        if request.prompt().starts_with("bad") { overloaded() } else { done() }
    });
    assert_has!(world.fleet(&["run", "fleet.toml"]).expect(1).stdout, "1 done, 3 unfinished");
    assert_has!(world.fleet(&["resume"]).expect(1).stdout, "2 done, 2 unfinished");
}

#[test]
fn past_the_limit_a_run_is_suspended_and_says_how_to_go_on() {
    let world = world();
    world.configure("limits = {retries = 1, outage = '1s'}");
    let provider = Provider::serving(&world);
    provider.fail_after(1, overloaded());
    let run = world.exec(&["--auto", "medium", "--tool-mode", "direct", "go"], []).expect(1);
    assert_has!(run.stderr, "its requests wait", "still so after 1s", "To go on: troupe exec");
    assert_has!(world.sessions(&["list"]).stdout, "suspended");

    let again = world.exec(&["--auto", "medium", "-o", "json", "-s", &world.session_id()], []);
    assert_eq!(again.expect(1).json()["stop_reason"], "suspended");

    provider.recover();
    world.exec(&["--auto", "medium", "-s", &world.session_id()], []).expect(0);
    assert_eq!(world.read("steps"), "go-1\ngo-2\n");
}
