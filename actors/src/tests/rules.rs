//! The supervisor's rules at their default limits, in simulated time.

use std::time::Duration;

use serde_json::json;
use troupe_core::Message;

use super::harness::{Harness, ModelAction, call, combine, say, script, stop_reason};
use crate::*;

fn effect_call(effect: impl ToString) -> ModelAction {
    call("Stunt", json!({"effect": effect.to_string()}))
}

fn job(source: &str) -> ModelAction {
    script(&format!("// background\n{source}"))
}

fn minutes(duration: Duration) -> u64 {
    (duration.as_secs() + 30) / 60
}

#[tokio::test(start_paused = true)]
async fn silence_is_retried_after_four_minutes_and_an_endless_stream_gets_two_half_hours() {
    let harness = Harness::new([ModelAction::Silence]);
    assert_eq!(harness.run().await.answer, "done");
    let sent = harness.requests();
    assert_eq!((minutes(sent[1].at - sent[0].at), &sent[1].messages), (4, &sent[0].messages));

    let harness = Harness::new(vec![ModelAction::EndlessStream; 9]);
    let result = harness.run().await;
    assert!(matches!(result.outcome, Outcome::Failed { .. }));
    assert_eq!(
        (harness.requests().len(), minutes(result.duration), result.tally.turns),
        (2, 60, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_third_repeat_is_nudged_and_the_sixth_stops_a_run_that_can_go_on() {
    // Log paths differ for each Script, and prose in between changes nothing.
    let repeat = |n| combine([say(&format!("Try {n}")), script("text('same'.repeat(20000))")]);
    let harness = Harness::new((1..=8).map(repeat));
    let (_runtime, session) = harness.open(harness.options()).await;
    let result = session.run("go").await.unwrap();
    assert_eq!((stop_reason(&result), &*result.answer), (Some(StopReason::Repeating), "Try 6"));
    assert_eq!(harness.nudge_causes(), [(3, NudgeCause::Repeating)]);
    assert_eq!(session.finish().await.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_short_cycle_counts_too() {
    for length in [2, 3] {
        let harness = Harness::new((0..99).map(|n| effect_call(n % length)));
        let result = harness.run().await;
        assert_eq!(
            (stop_reason(&result), result.tally.turns),
            (Some(StopReason::Repeating), 6 * length)
        );
        assert_eq!(harness.nudge_causes(), [(3 * length as usize, NudgeCause::Repeating)]);
    }
}

#[tokio::test(start_paused = true)]
async fn there_is_no_stop_without_a_nudge_first() {
    let harness = Harness::new([combine(vec![effect_call("a"); 9])]);
    assert_eq!(harness.run().await.outcome, Outcome::Done);
    assert_eq!(harness.nudge_causes(), [(1, NudgeCause::Repeating)]);
}

#[tokio::test(start_paused = true)]
async fn progress_is_not_a_loop() {
    let file = |n: u32| {
        let name = format!("{n}.txt");
        let edit = json!({"file_path": name, "old_str": "a", "new_str": "b"});
        // The same failing check follows each new edit.
        [
            call("Create", json!({"file_path": name, "content": "a"})),
            call("Edit", edit),
            effect_call("check"),
        ]
    };
    let polls = vec![script("store('n', (load('n') ?? 0) + 1); return load('n')"); 9];
    let inner = script("for (let n = 0; n < 9; n++) await tools.Stunt({})");
    let harness = Harness::new((0..30).flat_map(file).chain(polls).chain([inner]));
    assert_eq!((harness.run().await.outcome, harness.nudge_causes()), (Outcome::Done, vec![]));
}

#[tokio::test(start_paused = true)]
async fn polling_a_job_counts_whatever_the_time_and_a_blocking_wait_does_not() {
    let asking = |input| {
        let slowly = combine([call("Stunt", json!({"seconds": 5})), call("Jobs", input)]);
        Harness::new([job("await sleep(600e3)")].into_iter().chain(vec![slowly; 8]))
    };
    for input in [json!({"action": "list"}), json!({"action": "output", "id": "j1"})] {
        assert_eq!(stop_reason(&asking(input).run().await), Some(StopReason::Repeating));
    }
    let waits = vec![call("Jobs", json!({"action": "wait", "id": "j1", "seconds": 60})); 10];
    let harness = Harness::new([job("await sleep(590e3)")].into_iter().chain(waits));
    assert_eq!((harness.run().await.outcome, harness.nudge_causes()), (Outcome::Done, vec![]));
}

#[tokio::test(start_paused = true)]
async fn three_empty_responses_in_a_row_stop_the_run() {
    let harness = Harness::new([say(""), say(" "), effect_call(1), say(""), say(""), say("")]);
    assert_eq!(stop_reason(&harness.run().await), Some(StopReason::Silent));
    assert_eq!(harness.nudge_causes(), [1, 2, 4, 5].map(|turn| (turn, NudgeCause::Empty)));
}

#[tokio::test(start_paused = true)]
async fn open_todos_get_one_reminder() {
    let list = |status| call("TodoWrite", json!({"todos": [{"content": "a", "status": status}]}));
    let harness = Harness::new([list("pending"), say("early"), list("in_progress")]);
    assert_eq!(
        (harness.run().await.outcome, harness.nudge_causes()),
        (Outcome::Done, vec![(2, NudgeCause::OpenTodos)])
    );
    let harness = Harness::new([list("completed")]);
    assert_eq!((harness.run().await.outcome, harness.nudge_causes()), (Outcome::Done, vec![]));
}

/// How many job results each request delivered.
fn deliveries(harness: &Harness) -> Vec<usize> {
    let count = |sent: super::harness::SentRequest| match sent.messages.last() {
        Some(Message::User(turn)) => turn.texts.concat().matches(") ended:").count(),
        _ => 0,
    };
    harness.requests().into_iter().map(count).collect()
}

#[tokio::test(start_paused = true)]
async fn jobs_that_end_together_share_a_wake_whether_the_model_sleeps_or_works() {
    let jobs = || (0..5).map(|n| job(&format!("await sleep(60e3 + {n} * 50)")));
    let harness = Harness::new([combine(jobs().chain([job("await sleep(600e3)")]))]);
    assert_eq!(minutes(harness.run().await.duration), 10);
    assert_eq!(deliveries(&harness), [0, 0, 5, 1]);

    let harness = Harness::new([combine(jobs()), call("Stunt", json!({"seconds": 90}))]);
    harness.run().await;
    assert_eq!(deliveries(&harness), [0, 0, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_returns_becomes_a_job_then_wakes_then_stops_the_run() {
    let harness = Harness::new([script("text('begun'); await tools.Stunt({seconds: 1e7})")]);
    let result = harness.run().await;
    assert!(
        harness.results()[0].text.starts_with("begun\n-- Script still running as job j1, 1 call")
    );
    assert_eq!((stop_reason(&result), minutes(result.duration)), (Some(StopReason::Stalled), 95));
    assert_eq!(harness.nudge_causes(), [(2, NudgeCause::Stalled), (3, NudgeCause::Stalled)]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_makes_progress_may_take_all_day_and_one_that_only_polls_may_not() {
    let harness =
        Harness::new([job("for (let n = 0; n < 72; n++) { await sleep(1190e3); text(n) }")]);
    assert_eq!(harness.run().await.outcome, Outcome::Done);
    assert!(
        harness.nudge_causes().len() == 47
            && harness.nudge_causes().iter().all(|(_, cause)| *cause == NudgeCause::Overslept)
    );

    let harness = Harness::new([job("for (;;) { await tools.Stunt({}); await sleep(60e3) }")]);
    assert_eq!(stop_reason(&harness.run().await), Some(StopReason::Stalled));

    let waits = vec![call("Jobs", json!({"action": "wait", "seconds": 420})); 99];
    let result = Harness::new([job("await sleep(1e9)")].into_iter().chain(waits)).run().await;
    assert_eq!((stop_reason(&result), minutes(result.duration)), (Some(StopReason::Stalled), 91));
}

#[tokio::test(start_paused = true)]
async fn a_long_sleep_is_no_stall_but_an_endless_one_is() {
    let source = "await sleep(5 * 3600e3); await tools.Stunt({}); await sleep(2 * 3600e3)";
    let waits = vec![call("Jobs", json!({"action": "wait", "seconds": 3600})); 7];
    let in_background = Harness::new([job(source)]);
    let in_foreground = Harness::new([call("Script", json!({"script": source}))]);
    let waited_for = Harness::new([job(source)].into_iter().chain(waits));
    for harness in [in_background, in_foreground, waited_for] {
        let result = harness.run().await;
        assert_eq!((&result.outcome, minutes(result.duration)), (&Outcome::Done, 7 * 60));
        assert!(harness.nudge_causes().iter().all(|(_, cause)| *cause == NudgeCause::Overslept));
    }

    for source in [
        "await sleep(Infinity)",
        "for (;;) await sleep(60e3)",
        "await Promise.race([tools.Stunt({seconds: 1e6}), sleep(5 * 3600e3)])",
    ] {
        let result = Harness::new([job(source)]).run().await;
        assert_eq!(stop_reason(&result), Some(StopReason::Stalled), "{source}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_budget_warns_near_its_end_and_allows_no_request_past_it() {
    for (setting, reason) in [
        ("budget.cost=1", StopReason::MaxCost),
        ("budget.turns=10", StopReason::MaxTurns),
        ("budget.time=590s", StopReason::MaxTime),
    ] {
        let work = (0..99).map(|n| call("Stunt", json!({"effect": n.to_string(), "seconds": 60})));
        let harness = Harness::new(work)
            .with_setting("models.puppet.prices={input=1,output=1}")
            .with_setting(setting);
        assert_eq!(stop_reason(&harness.run().await), Some(reason));
        assert_eq!(
            (harness.requests().len(), harness.nudge_causes()),
            (10, vec![(8, NudgeCause::Budget)]),
            "{setting}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_budget_ends_a_stream_or_a_sleep() {
    for action in [ModelAction::EndlessStream, job("await sleep(1e9)")] {
        let result = Harness::new([action]).with_setting("budget.time=10m").run().await;
        assert_eq!(
            (stop_reason(&result), minutes(result.duration)),
            (Some(StopReason::MaxTime), 10)
        );
    }
}
