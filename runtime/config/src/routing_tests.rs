//! Tests of the router's choices with the built-in profiles.

use troupe_core::router::{Candidate, Route, RouteReason, Router, TaskKind};
use troupe_core::{
    Event, Failure, FailureKind, ModelName, ModelResponse, Outcome, Record, RequestPrefix, Spend,
    State, Timestamp, ToolMode, Usage,
};

use super::Config;

const HAIKU: &str = "anthropic/claude-haiku-5-5";
const SONNET: &str = "anthropic/claude-sonnet-5-6";
const OPUS: &str = "anthropic/claude-opus-5-6";
const SOL: &str = "openai/gpt-6.2-sol";
const LOOKUP: &str = "Where is the config parsed?";
const CHANGE: &str = "Add a --quiet flag to the export command";
const HARD: &str = "Find the deadlock in the scheduler";

fn candidates(names: &[&str], config: &str) -> Vec<Candidate> {
    let config: Config = toml::from_str(config).unwrap();
    let candidate = |model: ModelName| Candidate { profile: config.profile(&model).into(), model };
    names.iter().map(|name| candidate(name.parse().unwrap())).collect()
}

fn router<'a>(state: &'a State, candidates: &'a [Candidate], minutes: u64) -> Router<'a> {
    Router { state, candidates, down: &[], formerly_down: &[], now: Timestamp(minutes * 60_000) }
}

/// A session that has finished a task on `model`, with so many tokens in the cache.
fn finished_on(model: &str, task: TaskKind, tokens: u64) -> State {
    let model: ModelName = model.parse().unwrap();
    let mut route = Route::pinned(None, model.clone());
    route.task = Some(task);
    route.reason = RouteReason::Task;
    let setup = RequestPrefix {
        model,
        effort: None,
        tool_mode: ToolMode::Direct,
        system: String::new(),
        tools: Vec::new(),
        allowed: None,
        streams_eagerly: true,
    };
    let usage = Usage { cache_creation_input_tokens: tokens, ..Usage::default() };

    let mut state = State::default();
    for event in [
        Event::Routed(route.into()),
        Event::Configured(setup.into()),
        Event::Response(ModelResponse::new([]).with_usage(usage).into()),
        Event::RunEnded { outcome: Outcome::Done, total: Spend::default(), suspended: false },
    ] {
        state.apply(&Record::new(event, 1, Timestamp(0)));
    }
    state
}

fn choice(router: Router<'_>, prompt: &str) -> Option<String> {
    router.choose_for_run(Some(prompt), false).map(|route| route.to.to_string())
}

#[test]
fn a_new_session_gets_the_cheapest_model_that_should_manage() {
    let state = State::default();
    let all = candidates(&[OPUS, "anthropic/claude-fable-5-2", SONNET, HAIKU, "mine/unpriced"], "");
    let chosen =
        [LOOKUP, CHANGE, HARD, "hi"].map(|prompt| choice(router(&state, &all, 0), prompt).unwrap());
    assert_eq!(chosen, [HAIKU, SONNET, OPUS, SONNET]);
}

#[test]
fn measurements_overrule_tiers() {
    let measured = candidates(
        &[OPUS, HAIKU],
        "models.'claude-haiku-*'.success = { hard = 0.78, lookup = 0.5 }",
    );
    let state = State::default();
    let chosen = [HARD, LOOKUP].map(|prompt| choice(router(&state, &measured, 0), prompt).unwrap());
    assert_eq!(chosen, [HAIKU, OPUS]);
}

#[test]
fn it_moves_down_only_where_that_earns_back_the_cache() {
    let all = candidates(&[OPUS, SONNET], "");
    let small = finished_on(OPUS, TaskKind::Hard, 10_000);
    let large = finished_on(OPUS, TaskKind::Hard, 400_000);
    assert_eq!(choice(router(&small, &all, 1), CHANGE).unwrap(), SONNET);
    assert_eq!(choice(router(&large, &all, 1), CHANGE).unwrap(), OPUS);
    assert_eq!(
        choice(router(&large, &all, 6), CHANGE).unwrap(),
        SONNET,
        "the entry has expired anyway"
    );
    assert_eq!(choice(router(&small, &all, 1), "go on"), None);
}

#[test]
fn it_moves_up_for_a_harder_task_and_says_what_that_costs() {
    let all = candidates(&[OPUS, SONNET], "");
    let state = finished_on(SONNET, TaskKind::Change, 100_000);
    let route = router(&state, &all, 1).choose_for_run(Some(HARD), false).unwrap();
    assert_eq!(route.to.to_string(), OPUS);
    assert_eq!(route.cache_cost_usd.map(|cost| (cost * 100.0).round()), Some(48.0));
}

#[test]
fn a_valuable_cache_is_waited_for_until_the_retries_are_spent() {
    let all = candidates(&[SONNET, OPUS, SOL], "");
    let failure = Failure::new(FailureKind::Passing, "");
    let next = |tokens, failures, is_last| {
        let mut state = finished_on(SONNET, TaskKind::Change, tokens);
        state.run.failures = vec![FailureKind::Passing; failures];
        router(&state, &all, 1).fail_over(&failure, is_last).map(|route| route.to.to_string())
    };
    assert_eq!([next(5_000, 1, false), next(200_000, 7, false)], [None, None]);
    assert_eq!([next(5_000, 2, false).unwrap(), next(200_000, 8, true).unwrap()], [SOL; 2]);
}
