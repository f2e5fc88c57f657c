//! `-m auto`.

use serde_json::json;
use troupe_testkit::{Api, Request, RunningProcess, Turn, World, assert_has};

use crate::{done, requests_of, world};

const HAIKU: &str = "claude-haiku-5-5";
const SONNET: &str = "claude-sonnet-5-6";
const OPUS: &str = "claude-opus-5-6";
const SOL: &str = "gpt-6.2-sol";
const LOOKUP: &str = "Where is the config parsed?";
const CHANGE: &str = "Add a flag for quiet output";
const HARD: &str = "Debug the crash on exit";

fn world_with_router(policy: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> World {
    let world = world();
    world.configure(format!(
        "router.models = ['anthropic/{OPUS}', 'anthropic/{SONNET}', 'anthropic/{HAIKU}', 'openai/{SOL}']"
    ));
    world.server.respond_with(policy);
    world
}

fn models(requests: &[Request]) -> Vec<&str> {
    requests.iter().map(|request| request.json["model"].as_str().unwrap()).collect()
}

fn reasons(world: &World) -> Vec<String> {
    world.events("routed").iter().map(|event| event["reason"].as_str().unwrap().into()).collect()
}

#[test]
fn each_session_gets_a_model_for_its_task_and_is_told_why() {
    let world = world_with_router(|_| done());
    let runs =
        [LOOKUP, CHANGE, HARD].map(|prompt| world.exec(&["-m", "auto", prompt], []).expect(0));
    assert_eq!(models(&world.server.requests()), [HAIKU, SONNET, OPUS]);
    assert_has!(
        runs[0].stderr,
        "→ anthropic/claude-haiku-5-5: the cheapest that should manage a look-up"
    );
    assert_eq!(
        world.server.last().tool_names(),
        ["Script", "Jobs"],
        "it has its own profile's mode"
    );
}

#[test]
fn with_no_list_it_chooses_among_the_providers_that_have_keys() {
    let world = world();
    world.server.respond_with(|_| done());
    let args = ["exec", "--set", "model=auto", LOOKUP];
    assert_has!(
        RunningProcess::start(&mut world.troupe_without_keys(&args)).wait().expect(2).stderr,
        "no models to choose among"
    );

    RunningProcess::start(world.troupe_without_keys(&args).env("DEEPSEEK_API_KEY", "dummy"))
        .wait()
        .expect(0);
    assert_eq!(models(&world.server.requests()), ["deepseek-flash"]);
}

#[test]
fn a_listed_model_that_cannot_be_used_is_named_and_left_out() {
    let world = world_with_router(|_| done());
    let mut command = world.troupe_without_keys(&["exec", "-m", "auto", HARD]);
    let run = RunningProcess::start(command.env("OPENAI_API_KEY", "dummy")).wait().expect(0);
    assert_has!(run.stderr, "the router leaves out anthropic/claude-opus-5-6: no API key");
    assert_eq!(models(&world.server.requests()), [SOL]);
}

#[test]
fn sub_agents_and_fleet_tasks_are_routed_by_their_own_prompts() {
    let script = format!(
        "await tools.Task({{prompt: 'the callers of main', subagent_type: 'explorer'}}); await tools.Task({{prompt: '{CHANGE}'}})"
    );
    let world = world_with_router(move |request| match (&*request.prompt(), request.turn()) {
        (HARD, 1) => Turn::script(&script),
        _ => done(),
    });
    world.exec(&["-m", "auto", HARD], []).expect(0);
    assert_eq!(models(&world.server.requests()), [OPUS, HAIKU, SONNET, OPUS]);

    world.write(
        "fleet.toml",
        format!("[defaults]\nmodel = 'auto'\n[[task]]\nid = 'a'\nprompt = '{LOOKUP}'"),
    );
    world.fleet(&["run", "fleet.toml"]).expect(0);
    assert_eq!(models(&requests_of(&world, LOOKUP)), [HAIKU]);
}

#[test]
fn a_stuck_agent_moves_up_one_step_at_a_time() {
    let world = world_with_router(|request| {
        if request.json["model"] == OPUS {
            done()
        } else {
            Turn::call("LS", json!({"directory_path": "."}))
                .with_call_id(&format!("c{}", request.items().len()))
        }
    });
    let run = world.exec(&["-m", "auto", LOOKUP], []).expect(0);
    assert_eq!(models(&world.server.requests()), [&[HAIKU; 4][..], &[SONNET; 4], &[OPUS]].concat());
    assert_eq!(reasons(&world), ["task", "stuck", "stuck"]);
    assert_has!(run.stderr, "claude-haiku-5-5 keeps repeating itself after a nudge");
}

#[test]
fn the_strongest_model_is_stopped_as_any_other() {
    let world = world_with_router(|_| Turn::default());
    let result = world.exec(&["-m", "auto", "-o", "json", HARD], []).expect(3).json();
    assert_eq!((&result["stop_reason"], reasons(&world).len()), (&json!("silent"), 1));
}

#[test]
fn a_provider_that_stays_down_is_left_by_this_session_and_avoided_by_the_next() {
    let world =
        world_with_router(|request| match (request.api, &*request.prompt(), request.turn()) {
            (Api::Messages, ..) => Turn::error(529, json!({"message": "Overloaded"})),
            (_, CHANGE, 1) => Turn::call("Task", json!({"prompt": LOOKUP})),
            _ => done(),
        });
    let run = world.exec(&["-m", "auto", CHANGE], []).expect(0);
    assert_eq!(models(&world.server.requests()), [SONNET, SONNET, SONNET, SOL, SOL, SOL]);
    assert_has!(
        run.stderr,
        "Overloaded",
        "→ openai/gpt-6.2-sol: anthropic gave no answer in 3 attempts"
    );
}

#[test]
fn when_every_provider_refuses_the_run_fails_with_the_last_cause() {
    let world = world_with_router(|_| Turn::error(401, json!({"message": "bad key"})));
    let run = world.exec(&["-m", "auto", CHANGE], []).expect(1);
    assert_eq!(models(&world.server.requests()), [SONNET, SOL]);
    assert_has!(run.stderr, "anthropic rejected the API key", "error: openai rejected the API key");
}

#[test]
fn a_request_that_is_blocked_or_at_fault_goes_to_no_other_provider() {
    for code in ["cyber_policy", "invalid_image"] {
        let world =
            world_with_router(move |_| Turn::error(400, json!({"code": code, "message": "No"})));
        world.exec(&["-m", "auto", CHANGE], []).expect(1);
        assert_eq!(models(&world.server.requests()), [SONNET], "{code}");
    }
}

#[test]
fn a_model_that_the_account_may_not_use_is_left_for_another_providers() {
    for status in [403, 404] {
        let world = world_with_router(move |request| match request.api {
            Api::Messages => Turn::error(status, json!({"message": "Not for you"})),
            _ => done(),
        });
        world.exec(&["-m", "auto", CHANGE], []).expect(0);
        assert_eq!(models(&world.server.requests()), [SONNET, SOL], "{status}");
    }
}

#[test]
fn unusable_responses_move_one_session_and_are_no_outage() {
    let world =
        world_with_router(|request| match (request.api, &*request.prompt(), request.turn()) {
            (Api::Messages, CHANGE, _) => done().with_finish_reason("new_reason"),
            (_, CHANGE, 1) => Turn::call("Task", json!({"prompt": LOOKUP})),
            _ => done(),
        });
    world.exec(&["-m", "auto", CHANGE], []).expect(0);
    assert_eq!(models(&world.server.requests()), [SONNET, SONNET, SONNET, SOL, HAIKU, SOL]);
}

#[test]
fn a_resumed_session_keeps_its_model_and_its_router_until_one_is_named() {
    let world = world_with_router(|_| done().with_cache(400_000, 0));
    let resume = |args: &[&str]| {
        RunningProcess::start(world.troupe(&["exec", "-c"]).args(args)).wait().expect(0)
    };
    world.exec(&["-m", "auto", CHANGE], []).expect(0);
    resume(&["go on"]);
    resume(&[HARD]);
    resume(&[CHANGE]);
    resume(&["-m", &format!("anthropic/{HAIKU}"), "go on"]);
    resume(&[HARD]);
    let requests = world.server.requests();
    assert_eq!(models(&requests), [SONNET, SONNET, OPUS, OPUS, HAIKU, HAIKU]);
    assert!(requests[1].extends(&requests[0]) && requests[3].extends(&requests[2]));
    assert_eq!(reasons(&world), ["task", "task", "task", "pinned"]);
    assert_has!(world.events("routed")[2]["message"], "no change is worth the lost cache");
}
