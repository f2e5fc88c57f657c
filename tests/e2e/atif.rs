//! `sessions export --format atif`. `tests/harbor` checks exports with Harbor's own validator.

use std::fs;

use serde_json::{Value, json};
use troupe_testkit::{Api, Fault, Turn, World, assert_has};

use crate::crashes::{crash_before, finish};
use crate::{done, on_every_api, orchestrate, run_top, world, world_on};

/// Exports this folder's latest session, and checks what must hold of any trajectory.
fn export(world: &World) -> Value {
    let trajectory = world.sessions(&["export", "--format", "atif"]).expect(0).json();
    check(&trajectory);
    trajectory
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn check(trajectory: &Value) {
    let steps = list(&trajectory["steps"]);
    let children = list(&trajectory["subagent_trajectories"]);
    let mut ids = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        assert_eq!(step["step_id"], index + 1);
        assert_eq!(step["metrics"].is_object(), step["source"] == "agent");

        let first = ids.len();
        for call in list(&step["tool_calls"]) {
            assert!(call["arguments"].is_object() && !ids.contains(&&call["tool_call_id"]));
            ids.push(&call["tool_call_id"]);
        }

        for result in list(&step["observation"]["results"]) {
            assert!(result.get("source_call_id").is_none_or(|id| ids[first..].contains(&id)));
            for named in list(&result["subagent_trajectory_ref"]) {
                assert!(
                    children.iter().any(|child| child["trajectory_id"] == named["trajectory_id"])
                );
            }
        }
    }

    children.iter().for_each(check);
    let totals = &trajectory["final_metrics"];
    assert_eq!(totals["total_steps"], steps.len());
    if trajectory["extra"]["missing_subagents"].is_array() {
        return;
    }
    for key in ["prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd"] {
        let total = format!("total_{key}");
        let sum = |parts: Vec<&Value>| parts.iter().filter_map(|part| part.as_f64()).sum::<f64>();
        let own =
            steps.iter().flat_map(|step| [&step["metrics"][key], &step["extra"]["metrics"][key]]);
        let by_model = totals["extra"]["own_by_model"].as_object().unwrap().values();
        let delegated = sum(children.iter().map(|child| &child["final_metrics"][&total]).collect());
        for own in [sum(own.collect()), sum(by_model.map(|totals| &totals[key]).collect())] {
            assert!((own + delegated - totals[&total].as_f64().unwrap()).abs() < 1e-9, "{key}");
        }
    }
}

/// Returns the steps that come from one type of event.
fn steps<'a>(trajectory: &'a Value, event: &str) -> Vec<&'a Value> {
    list(&trajectory["steps"]).iter().filter(|step| step["extra"]["event"] == event).collect()
}

/// Returns the type of each step's event, leaving out notes.
fn outline(trajectory: &Value) -> String {
    let events =
        list(&trajectory["steps"]).iter().map(|step| step["extra"]["event"].as_str().unwrap());
    Vec::from_iter(events.filter(|event| *event != "note")).join(" ")
}

#[test]
fn a_run_is_exported_with_its_prompts_calls_and_metrics() {
    on_every_api(|world, api| {
        world.write("AGENTS.md", "the one rule");
        world.write("a.txt", "alpha");
        let script = "text(await tools.Read({file_path: 'a.txt'}))
                      await tools.Read({file_path: 'none'}).catch(() => {})";
        let first =
            Turn::script(script).with_text("Looking.").with_prompt_tokens(7).with_cache(50, 0);
        let result = world.exec(&["-r", "high", "-o", "json", "look"], [first, done()]).json();
        let trajectory = export(&world);
        assert_eq!(outline(&trajectory), "configured prompt response response");
        assert_eq!(trajectory["session_id"], result["session_id"]);
        assert_eq!(trajectory["final_metrics"]["total_cost_usd"], result["cost_usd"]);
        assert_eq!(trajectory["extra"]["outcome"], json!({"status": "done"}));

        let setup = &world.events("configured")[0];
        assert_eq!(trajectory["steps"][0]["message"], setup["system"]);

        let declared = &trajectory["agent"]["tool_definitions"][0]["function"];
        assert_eq!(declared["parameters"], setup["tools"][0]["schema"]);
        assert_has!(json!(steps(&trajectory, "note")).to_string(), "the one rule");

        let prompt = steps(&trajectory, "prompt")[0];
        assert_eq!([&prompt["source"], &prompt["message"]], ["user", "look"]);

        let step = steps(&trajectory, "response")[0];
        assert_eq!(
            [&step["message"], &step["model_name"], &step["reasoning_effort"]],
            ["Looking.", api.model(), "high"]
        );
        assert_eq!(step["reasoning_content"].is_string(), api == Api::Chat);
        assert_eq!(
            [&step["metrics"]["prompt_tokens"], &step["metrics"]["cached_tokens"]],
            [57, 50]
        );

        let call = &step["tool_calls"][0];
        assert_eq!(call["arguments"], json!({"script": script}));
        assert_eq!(call["extra"]["form"] == "text", api == Api::Responses);

        let [read, failed] = list(&call["extra"]["calls"]) else { panic!("{call}") };
        assert_eq!([&read["tool_call_id"], &read["arguments"]["file_path"]], ["1.1.1", "a.txt"]);
        assert_eq!([&read["output"]["is_error"], &failed["output"]["is_error"]], [false, true]);
        assert_eq!(step["observation"]["results"][0]["content"], world.server.last().results()[0]);
    });
}

#[test]
fn cache_writes_are_prompt_tokens_but_not_cached_ones() {
    let world = world();
    world.exec(&["hi"], [done().with_prompt_tokens(1).with_cache(20, 300)]).expect(0);
    let totals = &export(&world)["final_metrics"];
    assert_eq!([&totals["total_prompt_tokens"], &totals["total_cached_tokens"]], [321, 20]);
    assert_eq!(totals["extra"]["cache_creation_input_tokens"], 300);
}

#[test]
fn repeated_or_missing_ids_and_malformed_arguments_still_pair_up() {
    let world = world_on(Api::Chat);
    let twice = |id| {
        Turn::script("return 'x'")
            .and_call("Script", json!({"script": "return 'y'"}))
            .with_call_id(id)
    };
    let turns = [twice("same"), twice(""), Turn::raw_call("Script", "[1, 2"), done()];
    world.exec(&["go"], turns).expect(0);
    let trajectory = export(&world);
    let responses = steps(&trajectory, "response");
    for (turn, step) in (1..).zip(&responses[..2]) {
        let second = &step["observation"]["results"][1];
        assert_eq!(second["source_call_id"], format!("{turn}.2"));
        assert!(second["content"].as_str().unwrap().starts_with('y'));
    }
    assert_eq!(responses[0]["tool_calls"][1]["extra"]["provider_id"], "same");

    let call = &responses[2]["tool_calls"][0];
    let result = &responses[2]["observation"]["results"][0];
    assert_eq!(
        [&call["arguments"], &call["extra"]["raw_arguments"]],
        [&json!({}), &json!("[1, 2")]
    );
    assert_eq!(result["extra"]["is_error"], true);
}

#[test]
fn an_image_is_named_by_the_path_of_its_bytes() {
    let world = world();
    image::RgbImage::new(4, 4).save(world.path("a.png")).unwrap();
    world.results("low", [Turn::call("Read", json!({"file_path": "a.png"}))]);
    let trajectory = export(&world);
    let part = &steps(&trajectory, "response")[0]["observation"]["results"][0]["content"][1];
    assert_eq!([&part["type"], &part["source"]["media_type"]], ["image", "image/png"]);

    let kept = fs::read(part["source"]["path"].as_str().unwrap()).unwrap();
    assert_eq!(image::load_from_memory(&kept).unwrap().width(), 4);
}

#[test]
fn failed_attempts_and_summaries_are_system_steps_that_count_in_the_totals() {
    let world = world();
    world.server.allow_rewrite();
    let full = Turn::script("1").with_prompt_tokens(990_000);
    let turns = [done().with_fault(Fault::EndsEarly), full, Turn::text("a summary"), done()];
    world.exec(&["go"], turns).expect(0);
    let trajectory = export(&world);
    assert_eq!(
        outline(&trajectory),
        "configured prompt request_failed response compacted response"
    );

    let step = steps(&trajectory, "compacted")[0];
    assert_eq!(step["extra"]["context_management"]["boundary"], "replace");
    assert_has!(step["observation"]["results"][0]["content"].as_str().unwrap(), "a summary");
    assert_eq!(step["extra"]["metrics"]["completion_tokens"], 20);
}

#[test]
fn sub_agents_are_embedded_at_any_depth_and_a_removed_one_is_named() {
    let world = world();
    let script = "const {session_id} = await tools.Task({prompt: 'child'})
                  text((await tools.Task({prompt: 'again', resume: session_id})).result)";
    orchestrate(&world, script, |request| match (&*request.prompt(), request.turn()) {
        ("child", 1) => Turn::script("await tools.Task({prompt: 'grandchild'})"),
        _ => done(),
    });
    run_top(&world, &[]).expect(0);
    let trajectory = export(&world);
    let [child] = list(&trajectory["subagent_trajectories"]) else { panic!("{trajectory}") };
    assert_eq!(outline(child), "configured prompt response response prompt response");
    assert_eq!(child["extra"]["origin"]["parent"], trajectory["session_id"]);

    let step = steps(&trajectory, "response")[0];
    assert_eq!(list(&step["observation"]["results"][0]["subagent_trajectory_ref"]).len(), 1);
    assert_eq!(step["tool_calls"][0]["extra"]["calls"][1]["subagent"], child["session_id"]);

    let grandchild = &child["subagent_trajectories"][0];
    assert_eq!(steps(grandchild, "prompt")[0]["message"], "grandchild");

    world.sessions(&["rewind"]).expect(0);
    let rewound = export(&world);
    let named = &steps(&rewound, "rewound")[0]["observation"]["results"][0];
    assert_eq!(named["subagent_trajectory_ref"][0]["trajectory_id"], child["session_id"]);

    world.sessions(&["rm", child["session_id"].as_str().unwrap()]).expect(0);
    let without = export(&world);
    assert_eq!(without["extra"]["missing_subagents"], json!([child["session_id"]]));
    assert_eq!(without["final_metrics"]["total_completion_tokens"], 6 * 20);
}

#[test]
fn rewound_turns_are_left_out_but_paid_for_and_later_calls_keep_their_results() {
    let world = world();
    world.exec(&["one"], [done()]).expect(0);
    world.exec(&["-c", "regret"], [Turn::script("return 'regret'"), done()]).expect(0);
    world.sessions(&["rewind"]).expect(0);
    world.server.rewind_to(1);
    world.exec(&["-c", "two"], [Turn::script("return 'kept'"), done()]).expect(0);
    let trajectory = export(&world);
    assert_eq!(outline(&trajectory), "configured prompt response rewound prompt response response");
    assert!(!trajectory.to_string().contains("regret"));
    assert_eq!(steps(&trajectory, "rewound")[0]["extra"]["turns"], 2);

    let result = &steps(&trajectory, "response")[1]["observation"]["results"][0];
    assert_eq!(result["source_call_id"], "4.1");
    assert_has!(result["content"].as_str().unwrap(), "kept");
}

#[test]
fn a_fork_marks_what_it_copied_and_each_response_names_its_model() {
    let world = world();
    world.exec(&["one"], [done()]).expect(0);
    let id = world.session_id();
    let other = "anthropic/claude-haiku-5-5";
    world.server.allow_rewrite();
    world.exec(&["--fork", &id, "-m", other, "two"], [done()]).expect(0);
    let trajectory = export(&world);
    assert_eq!(outline(&trajectory), "configured prompt response configured prompt response");
    assert_eq!(trajectory["extra"]["forked_from"], id);

    let [copied, own] = steps(&trajectory, "response")[..] else { panic!() };
    assert_eq!([&copied["model_name"], &own["model_name"]], [Api::Messages.model(), other]);
    assert!(copied["is_copied_context"] == true && own["is_copied_context"].is_null());
}

#[test]
fn a_stop_or_a_failure_is_the_last_step() {
    let refusal = Turn::error(401, json!({"message": "bad key"}));
    for (turn, code, status) in [(Turn::script("1"), 3, "stopped"), (refusal, 1, "failed")] {
        let world = world();
        let result = world.exec(&["--max-turns", "1", "-o", "json", "go"], [turn]).expect(code);
        let trajectory = export(&world);
        assert_eq!(trajectory["extra"]["outcome"]["status"], status);
        assert_eq!(list(&trajectory["steps"]).last().unwrap()["message"], result.json()["message"]);
    }
}

#[test]
fn a_crashed_run_is_exported_as_it_stands_and_then_as_it_was_finished() {
    let world = world();
    let args = ["--auto", "medium", "--tool-mode", "both", "go"];
    world.exec(&args, [crate::execute("touch a"), done()]).expect(0);
    crash_before(&world, "tool_result", 0);
    let crashed = export(&world);
    assert_eq!(crashed["extra"]["outcome"]["status"], "unfinished");
    assert!(steps(&crashed, "response")[0]["observation"].is_null());

    finish(&world, [done()]);
    let finished = export(&world);
    assert_eq!(outline(&finished), "configured prompt response run_started response");

    let result = &steps(&finished, "response")[0]["observation"]["results"][0];
    assert_eq!(result["extra"]["outcome_unknown"], true);

    crash_before(&world, "configured", 0);
    assert_eq!(list(&export(&world)["steps"]).len(), 1);
}

#[test]
fn a_prompt_that_came_during_a_request_follows_its_response() {
    let world = world();
    world.exec(&["go"], [done()]).expect(0);
    let journal = fs::read_to_string(world.journal()).unwrap();
    let response = "{\"type\":\"response\"";
    let seq = &world.events("request")[0]["seq"];
    let steer = json!({"type": "prompt", "text": "steer", "seq": seq, "at": 0});
    fs::write(world.journal(), journal.replace(response, &format!("{steer}\n{response}"))).unwrap();
    assert_eq!(outline(&export(&world)), "configured prompt response prompt");
}
