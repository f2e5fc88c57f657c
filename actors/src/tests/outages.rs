//! Provider outages, in simulated time and at the default limits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use troupe_core::{FailureKind, ProviderFault, Transcript};

use super::harness::{Harness, ModelAction, call, prompt_and_turn, say, script, stop_reason};
use crate::fleet::FleetTask;
use crate::*;

const MINUTE: Duration = Duration::from_mins(1);

fn overloaded() -> Failure {
    Failure::new(FailureKind::Passing, "overloaded")
}

fn out_of_quota() -> Failure {
    Failure::new(FailureKind::Quota, "out of quota")
}

/// Two steps, each with an effect of its own, and then an answer.
fn two_step_policy(transcript: &Transcript) -> ModelAction {
    match prompt_and_turn(transcript) {
        (name, turn @ 0..2) => {
            call("Stunt", json!({"effect": format!("{name}-{turn}"), "seconds": 1}))
        }
        (name, _) => say(name),
    }
}

/// A provider that answers by `policy`, but fails for `length` from its request number `first`.
fn with_outage(
    first: usize,
    length: Duration,
    failure: Failure,
    policy: impl Fn(&Transcript) -> ModelAction + Send + 'static,
) -> Harness {
    let mut requests = 0;
    let began = OnceLock::new();
    Harness::with_policy(move |transcript| {
        requests += 1;
        if requests >= first && began.get_or_init(Instant::now).elapsed() < length {
            return ModelAction::Fail(failure.clone());
        }
        policy(transcript)
    })
}

#[track_caller]
fn assert_each_effect_once(harness: &Harness, count: usize) {
    let mut effects = harness.effects();
    assert_eq!(effects.len(), count, "{effects:?}");
    effects.sort();
    effects.dedup();
    assert_eq!(effects.len(), count, "{effects:?}");
}

#[tokio::test(start_paused = true)]
async fn a_fleet_waits_out_an_outage_behind_one_probe() {
    let started = Instant::now();
    let harness = with_outage(60, 20 * MINUTE, overloaded(), two_step_policy);
    let result = harness.run_fleet(40, Budget::default()).await;
    assert_eq!((&result.outcome, result.progress.tally.turns), (&Outcome::Done, 120));
    assert_each_effect_once(&harness, 80);

    let mid_outage = started + 5 * MINUTE..started + 15 * MINUTE;
    let probes = harness.requests().iter().filter(|sent| mid_outage.contains(&sent.at)).count();
    assert!((20..=41).contains(&probes), "{probes} requests in ten minutes");
    assert!(result.duration < 21 * MINUTE, "{:?}", result.duration);
}

#[tokio::test(start_paused = true)]
async fn the_user_sees_what_waits_and_why_and_can_interrupt_it() {
    let harness = with_outage(2, 10 * MINUTE, overloaded(), two_step_policy);
    let (_runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    sleep(5 * MINUTE).await;
    let node = session.inspect().await.unwrap();
    assert_eq!((node.activity, &*node.doing), (Activity::Outage, "overloaded"));
    session.interrupt();
    assert_eq!(running.await.unwrap().duration.as_secs(), 300);

    assert_eq!(session.finish().await.unwrap().outcome, Outcome::Done);
    let mut warnings = Vec::new();
    for record in harness.records() {
        if let Event::Warning { message } = record.event {
            warnings.push(message);
        }
    }
    assert!(warnings[0].contains("test has been away since"), "{warnings:?}");
    assert!(warnings[0].ends_with("overloaded") && warnings.last().unwrap().ends_with("is back"));
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_waited_for_only_if_its_reset_fits_the_limit() {
    let reset_in = |wait| out_of_quota().with_retry_after(Some(wait));
    let harness = with_outage(2, 25 * MINUTE, reset_in(25 * MINUTE), two_step_policy);
    assert_eq!(harness.run().await.outcome, Outcome::Done);
    assert_eq!(harness.requests().len(), 4);

    let revoked = Failure::new(FailureKind::Unauthorized, "revoked");
    for failure in [reset_in(35 * MINUTE), out_of_quota(), revoked] {
        let harness = with_outage(2, 35 * MINUTE, failure, two_step_policy);
        let result = harness.run().await;
        assert!(result.is_suspended && result.duration < MINUTE, "{result:?}");
        assert_eq!(harness.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tasks_time_limit_does_not_run_during_an_outage() {
    let harness =
        with_outage(4, 20 * MINUTE, overloaded(), two_step_policy).with_setting("budget.time=20s");
    assert_eq!(harness.run_fleet(3, Budget::default()).await.outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_tasks_time_limit_does_not_run_during_its_sub_agents_outage() {
    let harness =
        with_outage(2, 20 * MINUTE, overloaded(), |transcript| match prompt_and_turn(transcript) {
            ("0", 0) => call("Task", json!({"prompt": "child"})),
            _ => say("done"),
        });
    let result = harness.with_setting("budget.time=20s").run_fleet(1, Budget::default()).await;
    assert_eq!(result.outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_tasks_clock_stops_for_anothers_retry_after_but_runs_during_its_own_retry() {
    let throttled = Failure::new(FailureKind::Throttled, "slow").with_retry_after(Some(MINUTE));
    let harness = with_outage(4, Duration::from_millis(1), throttled, two_step_policy)
        .with_setting("budget.time=20s");
    assert_eq!(harness.run_fleet(3, Budget::default()).await.outcome, Outcome::Done);

    let harness = Harness::new([ModelAction::Fail(overloaded()), ModelAction::EndlessStream])
        .with_setting("budget.time=20s");
    let result = harness.run_fleet(1, Budget::default()).await;
    assert_eq!((result.progress.failed, result.duration.as_secs()), (1, 20));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_is_out_of_quota_holds_back_only_its_own_tasks() {
    let harness =
        Harness::with_policy(|transcript| match transcript.setup().unwrap().model.provider() {
            "other" => ModelAction::Fail(out_of_quota()),
            _ => say("done"),
        });
    let task = |id: usize| {
        let mut task = FleetTask::new(id.to_string(), "go");
        task.model = (id < 6).then(|| "other/puppet".parse().unwrap());
        task
    };
    let result = harness.run_tasks((0..10).map(task), 1, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.unfinished), (4, 6));
    assert_eq!(harness.requests().len(), 4 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_that_gives_up_on_its_provider_leaves_its_parents_script_supervised() {
    let program = "await tools.Task({prompt: 'child', model: 'other/puppet'}).catch(() => {})
                   await sleep(Infinity)";
    let harness = Harness::with_policy(move |transcript| match prompt_and_turn(transcript) {
        ("go", 0) => script(program),
        ("go", _) => say("waiting"),
        _ => ModelAction::Fail(overloaded()),
    });
    assert_eq!(stop_reason(&harness.run().await), Some(StopReason::Stalled));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_has_worked_is_not_taken_for_mistyped() {
    let gateway_page =
        Failure::from_provider_fault(ProviderFault::WrongServer, "404 page not found");
    let denied = Failure::from_provider_fault(ProviderFault::Denied, "forbidden");
    assert_eq!(
        with_outage(2, MINUTE, gateway_page.clone(), two_step_policy).run().await.outcome,
        Outcome::Done
    );
    assert!(with_outage(2, MINUTE, denied.clone(), two_step_policy).run().await.is_suspended);
    for failure in [gateway_page, denied] {
        let harness = with_outage(1, MINUTE, failure, two_step_policy);
        assert!(!harness.run().await.is_suspended && harness.requests().len() == 1);
    }
}

/// A routed session whose first provider fails from its second request until `back_after`, and whose
/// second provider always fails with `second_failure`.
async fn routed_run(back_after: Duration, second_failure: Failure) -> RunResult {
    let started = Instant::now();
    let harness = Harness::with_policy(move |transcript| {
        let is_first = transcript.setup().unwrap().model.provider() == "test";
        let is_up = transcript.turns() == 0 || started.elapsed() > back_after;
        if !is_first {
            return ModelAction::Fail(second_failure.clone());
        }
        if is_up { two_step_policy(transcript) } else { ModelAction::Fail(overloaded()) }
    });
    let harness = harness
        .with_setting("model=auto")
        .with_setting("router.models=['test/puppet', 'other/puppet']");
    harness.with_setting("models.puppet.prices={input=1,output=1}").run().await
}

#[tokio::test(start_paused = true)]
async fn with_every_provider_down_the_router_waits_and_goes_back_to_one_that_it_left() {
    for second_failure in [overloaded(), out_of_quota()] {
        let result = routed_run(12 * MINUTE, second_failure.clone()).await;
        assert!(result.outcome == Outcome::Done && result.duration < 25 * MINUTE, "{result:?}");
        let result = routed_run(999 * MINUTE, second_failure).await;
        let minutes = result.duration.as_secs() / 60;
        assert!(result.is_suspended && (30..35).contains(&minutes), "{result:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_fails_alone_delays_no_other_task_and_fails_in_the_end() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("0", 1) => ModelAction::Fail(overloaded()),
        (name, turn @ 0..400) => {
            call("Stunt", json!({"effect": format!("{name}-{turn}"), "seconds": 6}))
        }
        _ => say("done"),
    });
    let result = harness.run_fleet(3, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.failed), (2, 1));
    assert_eq!(result.duration.as_secs(), 400 * 6);
}

#[tokio::test(start_paused = true)]
async fn one_suspended_task_does_not_stop_a_fleet_but_two_in_a_row_do() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("bad", _) => ModelAction::Fail(overloaded()),
        _ => say("done"),
    });
    let prompts = ["good", "bad", "good", "good", "bad", "bad", "good"];
    let tasks =
        prompts.iter().enumerate().map(|(id, prompt)| FleetTask::new(id.to_string(), *prompt));
    let result = harness.run_tasks(tasks, 1, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.unfinished), (3, 4));
}

#[tokio::test(start_paused = true)]
async fn a_new_prompt_gets_past_a_sub_agent_whose_own_provider_is_still_down() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("go", 0) => script("await tools.Task({prompt: 'child', model: 'other/puppet'})"),
        ("child", 1) => ModelAction::Fail(out_of_quota()),
        ("child", _) => two_step_policy(transcript),
        _ => say("heard"),
    });
    let (_runtime, session) = harness.open(harness.options()).await;
    assert!(session.run("go").await.unwrap().is_suspended);
    assert!(session.finish().await.unwrap().is_suspended);
    assert_eq!(session.run("do it yourself").await.unwrap().outcome, Outcome::Done);
    let sent = harness.last_request();
    assert!(sent.contains("do it yourself") && sent.contains("out of quota"), "{sent}");
}

#[tokio::test(start_paused = true)]
async fn the_time_budget_ends_a_suspension_that_waits_for_a_tool() {
    let program =
        "await Promise.all([tools.Stunt({seconds: 9999}), tools.Task({prompt: 'child'})])";
    let harness = with_outage(2, 99 * MINUTE, out_of_quota(), |_| script(program));
    let result = harness.with_setting("budget.time=1m").run().await;
    assert!(result.is_suspended && result.duration < 2 * MINUTE, "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_compaction_that_meets_a_spent_quota_leaves_its_session_finished() {
    let harness = Harness::new([say("first"), ModelAction::Fail(out_of_quota()), say("the gist")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    session.run(Prompt::new("go").key("a")).await.unwrap();
    assert_ne!(session.compact().await.unwrap().outcome, Outcome::Done);
    assert!(session.run(Prompt::new("go").key("a")).await.unwrap().is_repeat);
    assert_eq!(session.compact().await.unwrap().outcome, Outcome::Done);
}

/// A Script, a job and two levels of sub-agents. The tree has 8 effects.
fn tree_policy(transcript: &Transcript) -> ModelAction {
    let program = "await tools.Task({prompt: 'job', background: true})
                   const all = await Promise.all(['a', 'b', 'middle'].map(prompt => tools.Task({prompt})))
                   text(...all.map(report => report.result))";
    match prompt_and_turn(transcript) {
        ("go", 0) => script(program),
        ("middle", 0) => call("Task", json!({"prompt": "deep"})),
        (name @ ("go" | "middle"), _) => say(name),
        _ => two_step_policy(transcript),
    }
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_is_suspended_at_any_request_goes_on_and_pays_for_nothing_twice() {
    let undisturbed = Harness::with_policy(tree_policy).run().await.tally.all_turns() as usize;
    for failure in [out_of_quota(), overloaded()] {
        for answers_before_outage in 1..undisturbed {
            let has_recovered = Arc::new(AtomicBool::new(false));
            let answers = Arc::new(AtomicUsize::new(0));
            let harness = Harness::with_policy({
                let has_recovered = has_recovered.clone();
                let answers = answers.clone();
                let failure = failure.clone();
                move |transcript| {
                    let has_answered_enough =
                        answers.load(Ordering::Relaxed) >= answers_before_outage;
                    if has_answered_enough && !has_recovered.load(Ordering::Relaxed) {
                        return ModelAction::Fail(failure.clone());
                    }
                    answers.fetch_add(1, Ordering::Relaxed);
                    tree_policy(transcript)
                }
            });
            let (runtime, session) = harness.open(harness.options()).await;
            let suspended = session.run("go").await.unwrap();
            assert!(suspended.is_suspended, "{answers_before_outage}: {suspended:?}");
            assert!(suspended.duration < 35 * MINUTE);

            has_recovered.store(true, Ordering::Relaxed);
            let result = if answers_before_outage % 2 == 0 {
                session.finish().await
            } else {
                runtime.shut_down().await;
                let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
                session.finish().await
            };
            let result = result.unwrap();
            assert_eq!(result.outcome, Outcome::Done, "{answers_before_outage}");
            assert!(harness.last_request().contains("a b middle"), "{answers_before_outage}");
            assert_each_effect_once(&harness, 8);
            // The job's end may cost a turn of its own, or come with the Script's result.
            let answers = answers.load(Ordering::Relaxed);
            assert!(answers <= 17 && result.tally.all_turns() as usize == answers, "{answers}");
        }
    }
}
