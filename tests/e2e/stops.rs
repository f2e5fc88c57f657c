//! What the user sees when the supervisor stops a run. The rules themselves are tested in
//! simulated time, in `troupe-actors`.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{done, execute, on_every_api, world};

#[test]
fn a_loop_exits_3_with_the_reason_and_the_work_so_far_and_can_be_resumed() {
    on_every_api(|world, _| {
        let work = Turn::call("Create", json!({"file_path": "made", "content": ""})).and_call(
            "TodoWrite",
            json!({"todos": [{"content": "pass the check", "status": "in_progress"}]}),
        );
        let turns = [work].into_iter().chain(vec![execute("false").with_text("Checking"); 6]);
        let run = world.exec(&["--auto", "medium", "--tool-mode", "direct", "go"], turns).expect(3);
        assert_eq!(run.stdout, "Checking\n");
        assert_has!(run.stderr, "Nudged: You have made the same Execute call 3 times");

        let ending = run.stderr.split_once("Stopped: ").unwrap().1;
        assert_has!(
            ending,
            "6 times",
            "project/made",
            "[>] pass the check",
            "To go on: troupe exec -s"
        );
        world.exec(&["-s", &world.session_id()], [done(), done()]).expect(0);
    });
}

#[test]
fn each_budget_flag_stops_the_run() {
    for (flag, value, reason) in [
        ("--max-turns", "2", "max_turns"),
        ("--max-cost", "$0.25", "max_cost"),
        ("--max-tokens", "58000", "max_tokens"),
    ] {
        let world = world();
        let turns = ["1", "2", "3"].map(|source| Turn::script(source).with_prompt_tokens(20_000));
        let result = world.exec(&[flag, value, "-o", "json", "go"], turns).expect(3).json();
        assert_eq!((&result["stop_reason"], &result["num_turns"]), (&json!(reason), &json!(2)));
        assert_has!(world.server.last().latest_input(), "budget is nearly spent");
    }

    let args = ["--max-time", "1s", "--auto", "medium", "--tool-mode", "direct", "go"];
    assert_has!(
        world().exec(&args, [execute("sleep 600")]).expect(3).stderr,
        "the budget is spent"
    );
}

#[test]
fn a_request_asks_for_no_more_output_than_its_budget_can_pay_for() {
    on_every_api(|world, api| {
        let prices = "prices = {input = 0, output = 100}";
        world.configure(format!("[models.'{}']\n{prices}", api.model()));
        world.exec(&["--max-cost", "0.3", "go"], [done()]).expect(0);
        assert_eq!(world.server.last().max_tokens(), Some(3000));
    });
}

#[test]
fn a_spinning_script_becomes_a_job_that_can_be_stopped() {
    let world = world();
    world.configure("limits.script_wait = '200ms'");
    let stop = Turn::call("Jobs", json!({"action": "stop", "id": "j1"}));
    let results = world.results("low", [Turn::script("text('spin' + 'ning'); for (;;) {}"), stop]);
    assert_has!(results[0], "job j1");
    assert_has!(results[1], "spinning", "The Script was stopped");
}
