//! From failed trials to a patch: `traces`, `propose` and `test`, by hand and as `run`.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};
use troupe_testkit::{Request, Turn, World, assert_has};

use super::{
    CLAUDE, GPT, HINT, answer, apply, is_hinted, no_breaches, page, role, session_gets_hint,
    world_with_tasks,
};

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|captures| captures[1].to_owned())
        .collect()
}

fn sessions_shown(request: &Request) -> BTreeSet<String> {
    found(r#"<session name="([^"]+)">"#, &request.prompt())
}

/// Simulates models that guess unless they get the hint, and factory agents that notice this. The
/// analyst also invents a cause, and the proposer's first draft is too long.
fn simulate(request: &Request) -> Turn {
    let draft = |new: &str| {
        let change = json!({"edits": [{"passage": "prompt", "old": "", "new": new}]});
        answer(json!({"hypothesis": "It guesses.", "metric": "pass_rate", "change": change}))
    };
    let cause =
        |name, sessions| json!({"name": name, "explanation": "<i>Why.", "sessions": sessions});
    match role(request) {
        Some("analyst") => answer(json!({"causes": [
            cause("guesses", json!(sessions_shown(request))),
            cause("made up", json!(["no-such-session", "nor-this"])),
        ]})),
        Some("merger") => {
            let cited = found(r#""([0-9a-z]{10})""#, &request.prompt());
            answer(json!({"causes": [cause("guesses", json!(cited))]}))
        }
        Some("proposer") if request.body.contains("spend tokens sparingly: it adds") => draft(HINT),
        Some("proposer") => draft(&HINT.repeat(30)),
        Some("reviewer") => no_breaches(),
        Some(_) => answer(json!({"faults": []})),
        None => request.trial_turn(is_hinted(request)),
    }
}

fn sent_to_agents(world: &World) -> String {
    world
        .server
        .requests()
        .into_iter()
        .filter(|request| role(request).is_some())
        .map(|request| request.body)
        .collect()
}

fn names(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn a_planted_improvement_is_found_and_shown_on_tasks_that_its_proposer_never_saw() {
    let world = world_with_tasks(8);
    world.server.respond_with(simulate);
    let models = format!("-m {CLAUDE},{GPT}");
    world.factory(&format!("eval --tasks tasks {models} -n 1")).expect(0);

    let traces = world.factory("traces -o json").expect(0).json();
    let finding = &traces["findings"][0];
    assert_eq!((&traces["failed_trials"], &traces["unsupported"]), (&json!(8), &json!(1)));
    assert_eq!((&finding["name"], &finding["tasks"]), (&json!("guesses"), &json!(4)));
    assert_eq!(finding["models"], json!([CLAUDE, GPT]));

    world.sessions(&["show", finding["sessions"][0].as_str().unwrap()]).expect(0);
    assert_has!(page(&traces), "&lt;i&gt;Why.");

    let proposed = world.factory("propose -o json").expect(0).json();
    let id = proposed["proposals"][0]["id"].as_str().unwrap();
    let report = world.factory(&format!("test {id} {models} -n 2 -o json")).expect(0).json();
    assert_eq!(report["verdict"], "better");

    let heard = found(r"(task-\d)", &sent_to_agents(&world));
    let tested = names(&report["tasks"]);
    assert!(
        heard.len() == 4 && tested.len() == 4 && heard.is_disjoint(&tested),
        "{heard:?} {tested:?}"
    );
    assert_has!(world.factory("list").expect(0).stdout, id, "better in test-");

    assert!(!session_gets_hint(&world, CLAUDE));
    apply(&world, &report, 0);
    assert!(session_gets_hint(&world, CLAUDE) && session_gets_hint(&world, GPT));

    let checkout = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let source = &report["patches"][1];
    world.sh(&format!("cd '{checkout}' && git apply --check {}", source["file"]));
}

#[test]
fn real_sessions_friction_is_counted_by_code_and_shown_without_keys() {
    let world = crate::world();
    let misread = || Turn::call("Read", json!({"file_path": "gone.txt"}));
    for prompt in ["one, with dummy-ANTHROPIC-key", "two"] {
        world.server.allow_rewrite();
        let turns = [
            misread(),
            Turn::call("Create", json!({"file_path": "a", "content": ""})),
            crate::done(),
        ];
        world.exec(&["--tool-mode", "direct", prompt], turns).expect(0);
    }

    world.server.allow_rewrite();
    world.exec(&["--tool-mode", "direct", "--max-turns", "1", "three"], [misread()]).expect(3);
    world.server.allow_rewrite();
    world.exec(&["smooth"], [crate::done()]).expect(0);

    world.server.respond_with(simulate);
    let traces = world.factory("traces -o json").expect(0).json();
    let count = |friction: &Value| {
        format!("{} {} {}", friction["kind"], friction["cause"], friction["times"]).replace('"', "")
    };
    let counts = Vec::from_iter(traces["friction"].as_array().unwrap().iter().map(count));
    assert_eq!(counts, ["tool_error Read 3", "refusal Create 2", "stop max turns 1"]);
    assert_eq!((&traces["real_sessions"], &traces["findings"][0]["tasks"]), (&json!(4), &json!(3)));

    let heard = sent_to_agents(&world);
    assert!(heard.contains("gone.txt") && !heard.contains("dummy-") && !heard.contains("smooth"));

    // The factory's own sessions are not read, and with `--sessions 0` no session is sent to a
    // model.
    assert_eq!(world.factory("traces -o json").expect(0).json()["real_sessions"], 4);
    let asked = world.server.requests().len();
    assert_has!(world.factory("traces --sessions 0").expect(0).stdout, "No cause recurs");
    assert_eq!(world.server.requests().len(), asked);
}

#[test]
fn run_does_the_whole_loop_under_one_budget_and_tests_no_change_twice() {
    let world = world_with_tasks(8);
    world.server.respond_with(simulate);
    let pipeline = |flags| world.factory(&format!("run --tasks tasks -m {CLAUDE} -n 4 {flags}"));
    // The evaluation takes 64 requests, so this ends in the experiment.
    let stopped = pipeline("--id first --max-turns 90").expect(3);
    assert_has!(stopped.stdout, "eval: ", "traces: 1 finding", "propose: 1 proposal", "cut short");
    assert_eq!(world.server.requests().len(), 90);

    let finished = world.factory("resume --max-turns 200").expect(0);
    assert_has!(finished.stdout, "better in first-test-", "No proposal has been applied");
    assert_eq!(
        world.server.requests().iter().filter(|request| role(request).is_none()).count(),
        64 + 64
    );
    assert!(!world.path("../home/.troupe/config.toml").exists());

    assert_has!(pipeline("--id second --max-turns 200").expect(0).stdout, "better in first-test-");
    assert!(!world.factory("list").stdout.contains("second-test"));
    assert_has!(sent_to_agents(&world), "already_tested");
}

#[test]
fn a_reviewers_objection_keeps_a_proposal_from_being_tested() {
    let world = world_with_tasks(4);
    world.server.respond_with(|request| match role(request) {
        Some("reviewer") => answer(
            json!({"breaches": [{"principle": "always_have_a_next_step", "why": "It may hang."}]}),
        ),
        _ => simulate(request),
    });
    world.factory("eval --tasks tasks -n 1").expect(0);
    world.factory("traces").expect(0);
    let proposed = world.factory("propose -o json").expect(0).json();
    let refused =
        world.factory(&format!("test {}", proposed["proposals"][0]["id"].as_str().unwrap()));
    assert_has!(refused.expect(2).stderr, "always have a next step: It may hang.");
}

#[test]
fn a_run_succeeds_though_a_proposal_cannot_be_tested() {
    let world = world_with_tasks(1);
    world.server.respond_with(|request| match role(request) {
        Some("auditor") => answer(json!({"faults": [{
            "kind": "unclear", "quotes": ["Be brief"], "explanation": "How?", "metric": "tokens",
            "edits": [{"passage": "prompt", "old": "", "new": HINT}],
        }]})),
        _ => simulate(request),
    });
    let pipeline =
        world.factory(&format!("run --tasks tasks -m {CLAUDE} --max-turns 50")).expect(0);
    assert_has!(pipeline.stdout, "skipped, since", "it takes 2 tasks");
    assert!(!world.factory("list").expect(0).stdout.contains("unfinished"));
}
