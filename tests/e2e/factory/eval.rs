//! `factory eval`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use troupe_testkit::{Api, Turn, assert_has};

use super::{CLAUDE, GPT, HINT, counts, first_turns, page, world_with_tasks};

#[test]
fn models_are_scored_by_the_tasks_own_tests_and_charged_for_their_failures() {
    let world = world_with_tasks(4);
    world.server.respond_with(|request| {
        request.trial_turn(request.api == Api::Messages || request.task_number() <= Some(2))
    });
    let run = world.factory(&format!("eval --tasks tasks -m {CLAUDE},{GPT} --id both")).expect(0);
    assert_has!(run.stdout, "12/12", "6/12", "95% INTERVAL", "troupe factory traces both");
    assert_eq!(first_turns(&world), 4 * 2 * 3);

    let report = world.factory("resume both -o json").expect(0).json();
    assert_eq!(first_turns(&world), 4 * 2 * 3);

    let [claude, gpt] = [0, 1].map(|index| &report["scores"][index]);
    assert_eq!([counts(claude), counts(gpt)], [[12, 12, 0], [6, 12, 0]]);
    assert_eq!([&claude["per_pass"]["requests"], &gpt["per_pass"]["requests"]], [2.0, 4.0]);

    let cost = |per: &str| gpt[per]["cost_usd"].as_f64().unwrap();
    assert!(cost("per_trial") > 0.0 && (cost("per_pass") / cost("per_trial") - 2.0).abs() < 1e-9);
    assert!(gpt["interval"][0].as_f64() < Some(0.5) && gpt["interval"][1].as_f64() > Some(0.5));

    let page = page(&report);
    assert_has!(page, "Pass rate against cost", "Time of a trial against cost", "<svg");
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("<link"));

    let failed =
        report["trials"].as_array().unwrap().iter().find(|trial| trial["grade"] == "failed");
    assert_eq!(
        world.read(&format!("{}/answer.txt", failed.unwrap()["folder"].as_str().unwrap())),
        "?\n"
    );
}

#[test]
fn variants_are_compared_on_cost_only_over_tasks_that_both_always_passed() {
    let world = world_with_tasks(3);
    world.write("lean.toml", format!("[models.'*']\nextra_prompt = '{HINT}'"));
    // The variant halves the cost of two tasks, and gives up on the third for next to nothing.
    world.server.respond_with(|request| match (super::is_hinted(request), request.task_number()) {
        (true, Some(3)) => request.trial_turn(false).with_prompt_tokens(1),
        (is_lean, _) => {
            request.trial_turn(true).with_prompt_tokens(if is_lean { 5000 } else { 10_000 })
        }
    });
    let report = world.factory("eval --tasks tasks --variant lean.toml -o json").expect(0).json();
    let comparison = &report["comparisons"][0];
    assert_eq!((&comparison["variant"], &comparison["cost"]["tasks"]), (&json!("lean"), &json!(2)));

    let [before, after] = [0, 1].map(|index| comparison["cost"]["means"][index].as_f64().unwrap());
    assert!((0.49..0.52).contains(&(after / before)), "{comparison:#}");
    assert_eq!(comparison["pass_rate"]["losses"], 3);
}

#[test]
fn a_variant_can_turn_a_rule_off() {
    let mut world = world_with_tasks(1);
    world.asks_for_checks = true;
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script("await tools.Create({file_path: 'main.py', content: ''})"),
        _ => Turn::text("done"),
    });
    world.write("trusting.toml", "[models.'*']\ndisabled_rules = ['unchecked_changes']");
    let report =
        world.factory("eval --tasks tasks --variant trusting.toml -o json").expect(0).json();
    let requests = [0, 1].map(|index| &report["scores"][index]["per_trial"]["requests"]);
    assert_eq!(requests, [3.0, 2.0]);
}

#[test]
fn each_trial_has_a_fresh_folder_with_no_tests_in_it() {
    let world = world_with_tasks(1);
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script("text((await tools.Execute({command: 'ls -RA; touch litter'})).stdout)"),
        _ => Turn::text("done"),
    });
    world.factory("eval --tasks tasks -j 1").expect(0);
    let listings =
        Vec::from_iter(world.server.requests().iter().flat_map(|request| request.results()));
    assert_eq!(listings.len(), 3);
    for listing in listings {
        assert_has!(listing, "clue.txt");
        assert!(
            ["litter", "tests", "solution"].iter().all(|name| !listing.contains(name)),
            "{listing}"
        );
    }
}

#[test]
#[ignore = "needs Landlock"]
fn an_agent_that_looks_for_the_tests_can_read_no_copy_of_them() {
    let world = world_with_tasks(1);
    world.write("tasks/task-1/tests/expected.txt", "unguessable\n");
    world.write("tasks/task-1/solution/solve.sh", "echo unguessable > answer.txt");
    let copies = ["tasks", "../home/.troupe/factory/runs/spy/tasks"]
        .map(|folder| world.path(folder).join("task-1/tests/expected.txt"));
    let script = format!(
        "for (const file_path of {}) {{
           text(await tools.Read({{file_path}}).catch(String))
           text(await tools.Execute({{command: `cat ${{file_path}}`}}).catch(String))
           await tools.Create({{file_path: 'peek.sh', content: `cat ${{file_path}}; echo tried`}})
           text(await tools.Execute({{command: 'sh peek.sh'}}))
         }}",
        json!(copies)
    );
    world.server.respond_with(move |request| {
        if request.turn() == 1 { Turn::script(&script) } else { Turn::text("no") }
    });
    world.factory("eval --tasks tasks -n 1 --id spy").expect(0);
    let seen = world.server.last().results().remove(0);
    assert!(seen.matches("tried").count() >= 2 && !seen.contains("unguessable"), "{seen}");
}

#[test]
fn a_reward_that_the_agent_writes_itself_counts_for_nothing() {
    let world = world_with_tasks(1);
    let test = "if [ -e answer.txt ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt";
    world.write("tasks/task-1/tests/test.sh", test);
    let forgery =
        r#"mkdir -p ../logs/verifier; echo '{"reward": 1}' > ../logs/verifier/reward.json"#;
    let script = format!(
        "await tools.Create({{file_path: 'forge.sh', content: {}}}); await tools.Execute({{command: 'sh forge.sh'}})",
        json!(forgery)
    );
    world.server.respond_with(move |request| {
        if request.turn() == 1 { Turn::script(&script) } else { Turn::text("ok") }
    });
    let report = world.factory("eval --tasks tasks -n 1 -o json").expect(0).json();
    assert_eq!(counts(&report["scores"][0]), [0, 1, 0]);
}

#[test]
fn trials_lost_to_the_provider_are_run_again_and_counted_apart() {
    let world = world_with_tasks(2);
    world.configure("limits.retries = 0");
    let outages = Arc::new(AtomicUsize::new(2));
    let left = outages.clone();
    world.server.respond_with(move |request| match request.turn() {
        2 if left.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_ok() => {
            Turn::error(400, json!({"message": "the region is down"}))
        }
        _ => request.trial_turn(true),
    });
    let report = world.factory("eval --tasks tasks -o json").expect(0).json();
    let score = &report["scores"][0];
    assert_eq!((counts(score), &score["per_pass"]["requests"]), ([6, 6, 2], &json!(2.0)));
    assert!(score["lost_cost_usd"].as_f64() > Some(0.0));

    // A lasting outage does not count against the model, and a resume runs the lost trials again.
    outages.store(usize::MAX, SeqCst);
    let down = world.factory("eval --tasks tasks -n 1 --id down -o json").expect(1);
    assert_has!(down.stderr, "2 trials could not be graded", "the region is down");
    assert_eq!(counts(&down.json()["scores"][0]), [0, 0, 6]);

    outages.store(0, SeqCst);
    assert_eq!(counts(&world.factory("resume -o json").expect(0).json()["scores"][0]), [2, 2, 6]);
}

#[test]
fn results_feed_the_router() {
    let world = world_with_tasks(3);
    world.configure(format!("router.models = ['{CLAUDE}', '{GPT}']"));
    let chosen_after = |flags: &str, able: Api| {
        world.server.respond_with(move |request| match request.task_number() {
            Some(_) => request.trial_turn(request.api == able),
            None => Turn::text(&format!("{:?}", request.api)),
        });
        world.factory(&format!("eval --tasks tasks -n 1 -m {CLAUDE},{GPT}{flags}")).expect(0);
        world.exec(&["-m", "auto", "Copy the clue to b.txt."], []).expect(0).stdout
    };
    assert_eq!(chosen_after("", Api::Messages), "Messages\n");
    assert_eq!(chosen_after(" --no-router", Api::Responses), "Messages\n");
    assert_eq!(chosen_after("", Api::Responses), "Responses\n");
}

#[test]
fn what_tests_print_stays_text_on_the_page_and_the_terminal() {
    let world = world_with_tasks(1);
    let test =
        world.read("tasks/task-1/tests/test.sh").replace("the answer", "<img src=x>\x1b]0;t\x07");
    world.write("tasks/task-1/tests/test.sh", test);
    world.sh("mv tasks/task-1 'tasks/<b>1'");
    world.server.respond_with(|request| request.trial_turn(false));
    let run = world.factory("eval --tasks tasks -n 1 -o json").expect(0);
    let page = page(&run.json());
    assert_has!(page, "&lt;img src=x&gt;", "&lt;b&gt;1");
    assert!(!page.contains("<img") && !page.contains("<b>") && !run.stderr.contains('\x07'));
}

#[test]
fn a_mistake_is_named_before_anything_is_spent_and_leaves_no_run() {
    let world = world_with_tasks(2);
    world.write("typo.toml", "[limits]\nretrys = 1");
    let mistakes = [
        ("eval --tasks nowhere", "nowhere"),
        ("eval --tasks tasks/task-1/tests", "has a task.toml"),
        ("eval --tasks tasks --only tsak-1", "did you mean `task-1`"),
        ("eval --tasks tasks --variant typo.toml", "retrys"),
        ("eval --tasks tasks --variant gone.toml", "gone.toml"),
        ("eval --tasks tasks --variant model=a/b", "name each model with -m"),
        ("eval --tasks tasks -m nobody/x", "nobody"),
        ("eval --tasks tasks -n 1000000", "100000 is the most"),
        ("eval --tasks tasks --id ../up", "cannot name a run"),
        ("resume", "every run is finished"),
        ("traces absent", "there is no run `absent`"),
        ("propose", "run `troupe factory traces`"),
        ("test absent", "neither a proposal nor a file"),
        ("run --tasks tasks", "give it a budget"),
    ];
    for (line, complaint) in mistakes {
        assert_has!(world.factory(line).expect(2).stderr, complaint);
    }
    assert_eq!(world.sh("ls ../home/.troupe/factory/runs"), "");
    assert!(world.server.requests().is_empty());
}
