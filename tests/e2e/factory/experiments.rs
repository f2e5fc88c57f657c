//! `factory test`, on changes whose effect is planted.

use serde_json::{Value, json};
use troupe_testkit::{Api, assert_has};

use super::{
    CLAUDE, GPT, HINT, apply, is_hinted, page, session_gets_hint, world_with_tasks, write_proposal,
};

fn verdicts(report: &Value) -> Vec<String> {
    let effects = report["effects"].as_array().unwrap().iter();
    effects
        .map(|effect| format!("{} {}", effect["family"], effect["verdict"]).replace('"', ""))
        .collect()
}

#[test]
fn a_change_that_helps_one_family_and_hurts_another_is_offered_as_an_option() {
    let world = world_with_tasks(4);
    world.configure(format!("# mine\r\nrouter.models = ['{CLAUDE}', '{GPT}']\r\n"));
    write_proposal(&world, "pass_rate");
    world.server.respond_with(|request| {
        request.trial_turn(is_hinted(request) == (request.api == Api::Messages))
    });
    let report = world.factory("test hint.toml --tasks tasks -n 2 -o json").expect(0).json();
    assert_eq!(report["verdict"], "worse");
    assert_eq!(verdicts(&report), ["claude better", "gpt worse"]);
    assert_eq!(report["option_for"], json!([CLAUDE]));
    assert_has!(page(&report), "offered as an option", "Nothing has been applied", HINT);

    assert!(!session_gets_hint(&world, CLAUDE));
    apply(&world, &report, 0);
    assert!(session_gets_hint(&world, CLAUDE) && !session_gets_hint(&world, GPT));
    assert!(world.read("../home/.troupe/config.toml").starts_with("# mine\r\n"));
}

#[test]
fn pairs_run_side_by_side_in_either_order_and_a_change_that_does_nothing_is_not_better() {
    let world = world_with_tasks(6);
    write_proposal(&world, "pass_rate");
    world.server.respond_with(|request| request.trial_turn(request.task_number() < Some(4)));
    let run = world.factory(&format!("test hint.toml --tasks tasks -m {CLAUDE} -j 1")).expect(0);
    assert_has!(run.stdout, "not enough evidence", "0 better, 0 worse, of 30");

    let starts = world.server.requests().into_iter().filter(|request| request.turn() == 1);
    let order = Vec::from_iter(starts.map(|request| (request.task_number(), is_hinted(&request))));
    assert!(order.chunks(2).all(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1));
    assert!((1..30).contains(&order.chunks(2).filter(|pair| pair[0].1).count()));
}

#[test]
fn a_saving_that_costs_passes_is_worse() {
    let world = world_with_tasks(6);
    write_proposal(&world, "cost");
    world.server.respond_with(|request| {
        if is_hinted(request) {
            request.trial_turn(request.task_number() < Some(4)).with_prompt_tokens(100)
        } else {
            request.trial_turn(true).with_prompt_tokens(9000)
        }
    });
    let report = world.factory(&format!("test hint.toml --tasks tasks -m {CLAUDE} -n 3 -o json"));
    let report = report.expect(0).json();
    assert_eq!(report["effects"][0]["contrasts"][0]["wins"], 9);
    assert_eq!((&report["verdict"], &report["option_for"]), (&json!("worse"), &json!([])));
}

#[test]
fn a_proposal_that_breaks_a_principle_or_does_not_apply_is_not_tested() {
    let world = world_with_tasks(2);
    let long = format!("passage = 'prompt'\nnew = '{}'", "word ".repeat(200));
    let edits = [
        (&*long, "spend tokens sparingly"),
        ("passage = 'prompt'\nnew = 'Today is 2026-01-01.'", "keep the cache"),
        ("passage = 'prompt'\nold = '{calling}'\nnew = ''", "keep the hot path short"),
        (
            "passage = 'tool_descriptions.Jobs'\nold = 'woken'\nnew = 'left'",
            "track background work",
        ),
        ("passage = 'promt'\nnew = 'x'", "did you mean `prompt`"),
        ("passage = 'prompt'\nold = 'never said'\nnew = 'x'", "0 times"),
        ("passage = 'prompt'\nnwe = 'x'", "nwe"),
    ];
    for (edit, complaint) in edits {
        world.write(
            "bad.toml",
            format!("hypothesis = 'h'\nmetric = 'cost'\n[[change.edits]]\n{edit}"),
        );
        assert_has!(world.factory("test bad.toml --tasks tasks").expect(2).stderr, complaint);
    }
    assert!(world.server.requests().is_empty());
}
