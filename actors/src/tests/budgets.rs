//! Budgets hold whatever a model writes, and however a run is cut short.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use troupe_core::{FinishReason, Transcript};

use super::harness::{Harness, ModelAction, call, prompt_and_turn, say, stop_reason};
use crate::fleet::{FleetResult, FleetTask};
use crate::*;

/// Ten thousand tokens of output cost a dollar, and input is free.
const PROFILE: &str = r#"models."test/puppet"={prices={input=0, output=100}, output_tokens=64000}"#;

fn budget(toml: &str) -> Budget {
    troupe_config::parse_toml(toml).unwrap()
}

/// Turns `action` into a response of `tokens` tokens, which is truncated if the request allows fewer.
fn with_output_tokens(tokens: u64, transcript: &Transcript, action: ModelAction) -> ModelAction {
    let ModelAction::Reply(reply) = action else { unreachable!() };
    let output_tokens = tokens.min(transcript.output_limit().unwrap_or(u64::MAX));
    let stop = if output_tokens < tokens { FinishReason::Cut } else { FinishReason::Finished };
    let usage = Usage { output_tokens, ..Usage::default() };
    let cost = output_tokens as f64 / 10_000.0;
    ModelAction::SlowReply(
        ModelResponse::new(reply.blocks)
            .with_stop(stop)
            .with_usage(usage)
            .with_default_cost(Some(cost)),
    )
}

/// A model that never finishes, and whose responses cost ten cents each.
fn endless_model() -> Harness {
    let policy = |transcript: &Transcript| {
        let step = call("Stunt", json!({"effect": transcript.turns().to_string(), "seconds": 9}));
        with_output_tokens(1000, transcript, step)
    };
    Harness::with_policy(policy).with_setting(PROFILE)
}

fn total_cost(result: &FleetResult) -> f64 {
    result.progress.tally.cost_usd.unwrap()
}

#[tokio::test(start_paused = true)]
async fn responses_that_grow_all_at_once_do_not_pass_a_shared_budget() {
    let harness = Harness::with_policy(|transcript| {
        let tokens = if transcript.turns() == 0 { 50 } else { 60_000 };
        with_output_tokens(tokens, transcript, call("Stunt", json!({})))
    });
    let result = harness.with_setting(PROFILE).run_fleet(50, budget("cost = 30")).await;
    assert!(matches!(result.outcome, Outcome::Stopped { reason: StopReason::MaxCost, .. }));
    assert!((25.0..=30.001).contains(&total_cost(&result)), "{}", total_cost(&result));
}

#[tokio::test(start_paused = true)]
async fn a_budget_far_above_the_need_slows_nothing() {
    let mut durations = Vec::new();
    for limit in [Budget::default(), budget("cost = 50")] {
        let harness = Harness::with_policy(|transcript| match transcript.turns() {
            0 => with_output_tokens(500, transcript, call("Stunt", json!({}))),
            _ => with_output_tokens(500, transcript, say("done")),
        });
        let harness = harness.with_setting(PROFILE);
        let result = harness.run_fleet(50, limit).await;
        assert_eq!((&result.outcome, harness.requests().len()), (&Outcome::Done, 100));
        durations.push(result.duration);
    }
    assert_eq!(durations[0], durations[1]);
}

#[tokio::test(start_paused = true)]
async fn a_response_truncated_by_its_budget_share_is_retried_with_a_higher_limit() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("7", _) => with_output_tokens(12_000, transcript, say("long")),
        _ => with_output_tokens(100, transcript, say("short")),
    });
    let harness = harness.with_setting(PROFILE);
    let result = harness.run_fleet(20, budget("cost = 10")).await;
    assert_eq!((&result.outcome, &*result.tasks[7].answer), (&Outcome::Done, "long"));

    let mut requests = harness.requests();
    requests.retain(|sent| format!("{:?}", sent.messages).contains(r#""7""#));
    let [first, second] = &requests[..] else { panic!("{} requests", requests.len()) };
    assert_eq!(first.messages, second.messages);
    assert!(first.output_limit < Some(12_000) && first.output_limit.is_some());
}

#[tokio::test(start_paused = true)]
async fn responses_of_unknown_cost_are_charged_at_their_estimates() {
    let usage = Usage { output_tokens: 1000, ..Usage::default() };
    let harness = Harness::with_policy(move |_| {
        ModelAction::SlowReply(
            ModelResponse::new([provider::Block::text("long")])
                .with_usage(usage)
                .with_default_cost(None),
        )
    });
    let progress = harness.with_setting(PROFILE).run_fleet(50, budget("cost = 3")).await.progress;
    assert_eq!((progress.done, progress.tally.cost_usd), (30, None));
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_request_is_charged_at_its_estimate() {
    let harness =
        Harness::new([ModelAction::Silence, ModelAction::EndlessStream]).with_setting(PROFILE);
    let (_runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    sleep(Duration::from_mins(10)).await;
    session.interrupt();
    let tally = running.await.unwrap().tally;
    assert_eq!((tally.usage.output_tokens, tally.cost_usd), (2000, Some(0.2)));
}

#[tokio::test(start_paused = true)]
async fn no_request_is_sent_whose_input_would_pass_a_budget_of_tokens() {
    let harness = Harness::with_policy(|transcript| {
        let ModelAction::Reply(reply) =
            call("Stunt", json!({"effect": transcript.turns().to_string()}))
        else {
            unreachable!()
        };
        ModelAction::Reply(reply.with_usage(Usage {
            input_tokens: 9900,
            output_tokens: 100,
            ..Usage::default()
        }))
    });
    let harness = harness.with_setting("budget.tokens=95000");
    let result = harness.run().await;
    assert_eq!(stop_reason(&result), Some(StopReason::MaxTokens));
    assert_eq!((result.tally.turns, harness.nudge_causes()), (9, vec![(8, NudgeCause::Budget)]));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_a_fleet_cannot_pay_for_does_not_keep_cheaper_ones_from_running() {
    let prompts = ["short".into(), "long ".repeat(50_000), "short".into(), "short".into()];
    let tasks =
        prompts.into_iter().enumerate().map(|(id, prompt)| FleetTask::new(id.to_string(), prompt));
    let result = Harness::new([]).run_tasks(tasks, 1, budget("tokens = 50_000")).await;
    assert_eq!((result.progress.done, result.progress.unfinished), (3, 1));
    assert!(matches!(result.outcome, Outcome::Stopped { reason: StopReason::MaxTokens, .. }));
}

#[tokio::test(start_paused = true)]
async fn the_part_of_a_response_received_before_a_crash_is_charged() {
    let harness = Harness::new([ModelAction::Unfinished(28_000)])
        .with_setting(PROFILE)
        .with_setting("budget.cost=5");
    let (runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    sleep(Duration::from_secs(1)).await;
    drop(runtime);
    assert!(running.await.is_err());

    let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
    assert_eq!(session.finish().await.unwrap().tally.usage.output_tokens, 8000 + 1000 + 10);
}

#[tokio::test(start_paused = true)]
async fn input_that_no_provider_has_counted_is_reserved_as_if_it_were_dense() {
    let cases = [("words ", 90_000, 1), ("1,234;", 90_000, 0), ("xqzvkj", 70_000, 0)];
    for (piece, tokens, requests) in cases {
        let harness = Harness::new([]).with_setting(&format!("budget.tokens={tokens}"));
        let (_runtime, session) = harness.open(harness.options()).await;
        session.run(piece.repeat(20_000)).await.unwrap();
        assert_eq!(harness.requests().len(), requests);
    }
}

/// Starts the endless model under `budget`, and kills the runtime after four responses.
async fn crash_with_budget(budget: Budget) -> Harness {
    let harness = endless_model();
    let runtime = Runtime::start(harness.options()).await.unwrap();
    let options = SessionOptions::default().cwd(harness.folder.path()).budget(budget);
    let running = runtime.open(options).await.unwrap().run("go");
    sleep(Duration::from_secs(35)).await;
    drop(runtime);
    assert!(running.await.is_err());
    harness
}

#[tokio::test(start_paused = true)]
async fn finishing_a_crashed_run_keeps_each_of_its_budgets_and_what_it_had_spent() {
    for (limit, reason) in [
        ("cost = 1", StopReason::MaxCost),
        ("turns = 10", StopReason::MaxTurns),
        ("time = '95s'", StopReason::MaxTime),
    ] {
        let harness = crash_with_budget(budget(limit)).await;
        let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
        assert_eq!(stop_reason(&session.finish().await.unwrap()), Some(reason));
        assert!((10..=11).contains(&harness.requests().len()), "{}", harness.requests().len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_limit_replaces_only_its_own_kind() {
    let harness = crash_with_budget(budget("turns = 15\ncost = 1")).await;
    let (_runtime, session) =
        harness.reopen(SessionOptions::default().budget(budget("cost = 5"))).await;
    assert_eq!(stop_reason(&session.finish().await.unwrap()), Some(StopReason::MaxTurns));
    assert_eq!(harness.requests().len(), 15);
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_does_not_renew_a_budget_but_going_on_past_a_spent_one_does() {
    let harness = endless_model().with_setting("budget.turns=10");
    let (_runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    sleep(Duration::from_secs(35)).await;
    session.interrupt();
    running.await.unwrap();
    for requests in [10, 20] {
        assert_eq!(stop_reason(&session.finish().await.unwrap()), Some(StopReason::MaxTurns));
        assert_eq!(harness.requests().len(), requests);
    }
}
