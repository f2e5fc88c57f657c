//! `factory audit`.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::{CLAUDE, answer, apply, no_breaches, role, world_with_tasks};

const REPEATED: &str = "Never weaken a test.";

#[test]
fn a_fault_in_agents_md_becomes_a_proposal_that_can_be_tested_and_applied() {
    let world = world_with_tasks(4);
    let original = format!("Use tabs.\r\n{REPEATED}\r\n");
    world.write("AGENTS.md", &original);
    let edits =
        json!([{"passage": world.path("AGENTS.md"), "old": format!("{REPEATED}\n"), "new": ""}]);
    world.server.respond_with(move |request| {
        let fault = |quotes| {
            json!({"kind": "repeated", "quotes": quotes, "explanation": "Twice.", "metric": "tokens", "edits": edits})
        };
        match role(request) {
            Some("auditor") => answer(json!({"faults": [
                fault([REPEATED, "Never weaken a test to pass it."]),
                fault([REPEATED, "Words that nobody wrote."]),
            ]})),
            Some(_) => no_breaches(),
            None => {
                assert_has!(request.body, "Use tabs.");
                request.trial_turn(true).with_prompt_tokens(request.body.len() as u64 / 4)
            }
        }
    });
    let audit = world.factory("audit -o json").expect(0).json();
    assert_eq!(
        (audit["proposals"].as_array().unwrap().len(), &audit["unsupported"]),
        (1, &json!(1))
    );

    let id = audit["proposals"][0]["id"].as_str().unwrap();
    let report = world.factory(&format!("test {id} --tasks tasks -m {CLAUDE} -n 2 -o json"));
    let report = report.expect(0).json();
    assert_eq!((&report["verdict"], world.read("AGENTS.md")), (&json!("better"), original));

    apply(&world, &report, 0);
    assert_eq!(world.read("AGENTS.md"), "Use tabs.\r\n");
}

#[test]
fn the_budget_is_that_of_a_real_first_request_and_needs_no_answer_from_a_model() {
    let world = crate::world();
    world.write("AGENTS.md", "Be kind. ".repeat(300));
    world.exec(&["--auto", "medium", "hi"], [crate::done()]).expect(0);
    let real = world.server.last();

    world.server.respond_with(|_| Turn::error(400, json!({"message": "no credit"})));
    let audit = world.factory("audit -o json").expect(1);
    assert_has!(audit.stderr, "no credit");

    let budget = audit.json()["budget"].as_array().unwrap().clone();
    let size = |name: &str| {
        let part = budget.iter().find(|part| part["name"].as_str().unwrap().contains(name));
        part.unwrap_or_else(|| panic!("no {name} in {budget:?}"))["characters"].as_u64().unwrap()
    };
    let system = real.json["system"][0]["text"].as_str().unwrap();
    assert_eq!(size("system prompt"), system.chars().count() as u64);
    assert!(size("instructions") > 2690 && size("declared in Script") > 1000);

    let all = budget.iter().map(|part| part["characters"].as_f64().unwrap()).sum::<f64>();
    assert!((0.9..1.0).contains(&(all / real.body.len() as f64)), "{all} of {}", real.body.len());
}
