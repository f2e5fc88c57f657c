//! Providers that go away, in simulated time and at the default limits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use troupe_core::{FailureKind, ProviderFault, Transcript};

use super::stage::{Act, Stage, call, cue, say, script, stop_reason};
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
fn work(transcript: &Transcript) -> Act {
    match cue(transcript) {
        (name, turn @ 0..2) => {
            call("Stunt", json!({"effect": format!("{name}-{turn}"), "seconds": 1}))
        }
        (name, _) => say(name),
    }
}

/// A provider that answers by `policy`, but fails for `length` from its request number `first`.
fn away_from(
    first: usize,
    length: Duration,
    failure: Failure,
    policy: impl Fn(&Transcript) -> Act + Send + 'static,
) -> Stage {
    let mut requests = 0;
    let began = OnceLock::new();
    Stage::with_policy(move |transcript| {
        requests += 1;
        if requests >= first && began.get_or_init(Instant::now).elapsed() < length {
            return Act::Fail(failure.clone());
        }
        policy(transcript)
    })
}

#[track_caller]
fn assert_each_effect_once(stage: &Stage, count: usize) {
    let mut effects = stage.stunt.0.lock().unwrap().clone();
    assert_eq!(effects.len(), count, "{effects:?}");
    effects.sort();
    effects.dedup();
    assert_eq!(effects.len(), count, "{effects:?}");
}

#[tokio::test(start_paused = true)]
async fn a_fleet_waits_out_an_outage_behind_one_probe() {
    let started = Instant::now();
    let stage = away_from(60, 20 * MINUTE, overloaded(), work);
    let result = stage.run_fleet(40, Budget::default()).await;
    assert_eq!((&result.outcome, result.progress.tally.turns), (&Outcome::Done, 120));
    assert_each_effect_once(&stage, 80);

    let held = started + 5 * MINUTE..started + 15 * MINUTE;
    let probes = stage.requests().iter().filter(|sent| held.contains(&sent.at)).count();
    assert!((20..=41).contains(&probes), "{probes} requests in ten minutes");
    assert!(result.duration < 21 * MINUTE, "{:?}", result.duration);
}

#[tokio::test(start_paused = true)]
async fn the_user_sees_what_waits_and_why_and_can_interrupt_it() {
    let stage = away_from(2, 10 * MINUTE, overloaded(), work);
    let (_runtime, session) = stage.open(stage.options()).await;
    let running = session.run("go");
    sleep(5 * MINUTE).await;
    let node = session.inspect().await.unwrap();
    assert_eq!((node.activity, &*node.doing), (Activity::Outage, "overloaded"));
    session.interrupt();
    assert_eq!(running.await.unwrap().duration.as_secs(), 300);

    assert_eq!(session.finish().await.unwrap().outcome, Outcome::Done);
    let mut warnings = Vec::new();
    for record in stage.records() {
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
    let stage = away_from(2, 25 * MINUTE, reset_in(25 * MINUTE), work);
    assert_eq!(stage.run().await.outcome, Outcome::Done);
    assert_eq!(stage.requests().len(), 4);

    let revoked = Failure::new(FailureKind::Unauthorized, "revoked");
    for failure in [reset_in(35 * MINUTE), out_of_quota(), revoked] {
        let stage = away_from(2, 35 * MINUTE, failure, work);
        let result = stage.run().await;
        assert!(result.is_suspended && result.duration < MINUTE, "{result:?}");
        assert_eq!(stage.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tasks_time_limit_does_not_run_during_an_outage() {
    let stage = away_from(4, 20 * MINUTE, overloaded(), work).set("budget.time=20s");
    assert_eq!(stage.run_fleet(3, Budget::default()).await.outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_run_while_the_provider_fails_the_tasks_sub_agent() {
    let stage = away_from(2, 20 * MINUTE, overloaded(), |transcript| match cue(transcript) {
        ("0", 0) => call("Task", json!({"prompt": "child"})),
        _ => say("done"),
    });
    let result = stage.set("budget.time=20s").run_fleet(1, Budget::default()).await;
    assert_eq!(result.outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_tasks_clock_stops_for_anothers_retry_after_but_runs_during_its_own_retry() {
    let throttled = Failure::new(FailureKind::Throttled, "slow").with_retry_after(Some(MINUTE));
    let stage = away_from(4, Duration::from_millis(1), throttled, work).set("budget.time=20s");
    assert_eq!(stage.run_fleet(3, Budget::default()).await.outcome, Outcome::Done);

    let stage = Stage::new([Act::Fail(overloaded()), Act::Drip]).set("budget.time=20s");
    let result = stage.run_fleet(1, Budget::default()).await;
    assert_eq!((result.progress.failed, result.duration.as_secs()), (1, 20));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_is_out_of_quota_holds_back_only_its_own_tasks() {
    let stage =
        Stage::with_policy(|transcript| match transcript.setup().unwrap().model.provider() {
            "other" => Act::Fail(out_of_quota()),
            _ => say("done"),
        });
    let task = |id: usize| {
        let mut task = FleetTask::new(id.to_string(), "go");
        task.model = (id < 6).then(|| "other/puppet".parse().unwrap());
        task
    };
    let result = stage.run_tasks((0..10).map(task), 1, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.unfinished), (4, 6));
    assert_eq!(stage.requests().len(), 4 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_that_gives_up_on_its_provider_leaves_its_parents_script_supervised() {
    let program = "await tools.Task({prompt: 'child', model: 'other/puppet'}).catch(() => {})
                   await sleep(Infinity)";
    let stage = Stage::with_policy(move |transcript| match cue(transcript) {
        ("go", 0) => script(program),
        ("go", _) => say("waiting"),
        _ => Act::Fail(overloaded()),
    });
    assert_eq!(stop_reason(&stage.run().await), Some(StopReason::Stalled));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_has_worked_is_not_taken_for_mistyped() {
    let gateway_page =
        Failure::from_provider_fault(ProviderFault::WrongServer, "404 page not found");
    let denied = Failure::from_provider_fault(ProviderFault::Denied, "forbidden");
    assert_eq!(away_from(2, MINUTE, gateway_page.clone(), work).run().await.outcome, Outcome::Done);
    assert!(away_from(2, MINUTE, denied.clone(), work).run().await.is_suspended);
    for failure in [gateway_page, denied] {
        let stage = away_from(1, MINUTE, failure, work);
        assert!(!stage.run().await.is_suspended && stage.requests().len() == 1);
    }
}

/// A routed session whose first provider fails from its second request until `back_after`, and whose
/// other always fails with `of_other`.
async fn routed_run(back_after: Duration, of_other: Failure) -> RunResult {
    let started = Instant::now();
    let stage = Stage::with_policy(move |transcript| {
        let is_first = transcript.setup().unwrap().model.provider() == "test";
        let is_up = transcript.turns() == 0 || started.elapsed() > back_after;
        match is_first {
            true if is_up => work(transcript),
            true => Act::Fail(overloaded()),
            false => Act::Fail(of_other.clone()),
        }
    });
    let stage = stage.set("model=auto").set("router.models=['test/puppet', 'other/puppet']");
    stage.set("models.puppet.prices={input=1,output=1}").run().await
}

#[tokio::test(start_paused = true)]
async fn with_every_provider_away_the_router_waits_and_goes_back_to_one_that_it_left() {
    for of_other in [overloaded(), out_of_quota()] {
        let result = routed_run(12 * MINUTE, of_other.clone()).await;
        assert!(result.outcome == Outcome::Done && result.duration < 25 * MINUTE, "{result:?}");
        let result = routed_run(999 * MINUTE, of_other).await;
        let minutes = result.duration.as_secs() / 60;
        assert!(result.is_suspended && (30..35).contains(&minutes), "{result:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_fails_alone_holds_nobody_up_and_fails_in_the_end() {
    let stage = Stage::with_policy(|transcript| match cue(transcript) {
        ("0", 1) => Act::Fail(overloaded()),
        (name, turn @ 0..400) => {
            call("Stunt", json!({"effect": format!("{name}-{turn}"), "seconds": 6}))
        }
        _ => say("done"),
    });
    let result = stage.run_fleet(3, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.failed), (2, 1));
    assert_eq!(result.duration.as_secs(), 400 * 6);
}

#[tokio::test(start_paused = true)]
async fn one_suspended_task_does_not_stop_a_fleet_but_two_in_a_row_do() {
    let stage = Stage::with_policy(|transcript| match cue(transcript) {
        ("bad", _) => Act::Fail(overloaded()),
        _ => say("done"),
    });
    let prompts = ["good", "bad", "good", "good", "bad", "bad", "good"];
    let tasks =
        prompts.iter().enumerate().map(|(id, prompt)| FleetTask::new(id.to_string(), *prompt));
    let result = stage.run_tasks(tasks, 1, Budget::default()).await;
    assert_eq!((result.progress.done, result.progress.unfinished), (3, 4));
}

#[tokio::test(start_paused = true)]
async fn a_new_prompt_gets_past_a_sub_agent_whose_own_provider_is_still_away() {
    let stage = Stage::with_policy(|transcript| match cue(transcript) {
        ("go", 0) => script("await tools.Task({prompt: 'child', model: 'other/puppet'})"),
        ("child", 1) => Act::Fail(out_of_quota()),
        ("child", _) => work(transcript),
        _ => say("heard"),
    });
    let (_runtime, session) = stage.open(stage.options()).await;
    assert!(session.run("go").await.unwrap().is_suspended);
    assert!(session.finish().await.unwrap().is_suspended);
    assert_eq!(session.run("do it yourself").await.unwrap().outcome, Outcome::Done);
    let sent = stage.last_request();
    assert!(sent.contains("do it yourself") && sent.contains("out of quota"), "{sent}");
}

#[tokio::test(start_paused = true)]
async fn the_time_budget_ends_a_suspension_that_waits_for_a_tool() {
    let program =
        "await Promise.all([tools.Stunt({seconds: 9999}), tools.Task({prompt: 'child'})])";
    let stage = away_from(2, 99 * MINUTE, out_of_quota(), |_| script(program));
    let result = stage.set("budget.time=1m").run().await;
    assert!(result.is_suspended && result.duration < 2 * MINUTE, "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_compaction_that_meets_a_spent_quota_leaves_its_session_finished() {
    let stage = Stage::new([say("first"), Act::Fail(out_of_quota()), say("the gist")]);
    let (_runtime, session) = stage.open(stage.options()).await;
    session.run(Prompt::new("go").key("a")).await.unwrap();
    assert_ne!(session.compact().await.unwrap().outcome, Outcome::Done);
    assert!(session.run(Prompt::new("go").key("a")).await.unwrap().is_repeat);
    assert_eq!(session.compact().await.unwrap().outcome, Outcome::Done);
}

/// A Script, a job and two levels of sub-agents. It has 8 effects.
fn tree(transcript: &Transcript) -> Act {
    let program = "await tools.Task({prompt: 'job', background: true})
                   const all = await Promise.all(['a', 'b', 'middle'].map(prompt => tools.Task({prompt})))
                   text(...all.map(report => report.result))";
    match cue(transcript) {
        ("go", 0) => script(program),
        ("middle", 0) => call("Task", json!({"prompt": "deep"})),
        (name @ ("go" | "middle"), _) => say(name),
        _ => work(transcript),
    }
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_is_suspended_at_any_request_goes_on_and_pays_for_nothing_twice() {
    let undisturbed = Stage::with_policy(tree).run().await.tally.all_turns() as usize;
    for failure in [out_of_quota(), overloaded()] {
        for answers_first in 1..undisturbed {
            let is_mended = Arc::new(AtomicBool::new(false));
            let answers = Arc::new(AtomicUsize::new(0));
            let stage = Stage::with_policy({
                let (is_mended, answers) = (is_mended.clone(), answers.clone());
                let failure = failure.clone();
                move |transcript| {
                    let has_answered_enough = answers.load(Ordering::Relaxed) >= answers_first;
                    if has_answered_enough && !is_mended.load(Ordering::Relaxed) {
                        return Act::Fail(failure.clone());
                    }
                    answers.fetch_add(1, Ordering::Relaxed);
                    tree(transcript)
                }
            });
            let (runtime, session) = stage.open(stage.options()).await;
            let suspended = session.run("go").await.unwrap();
            assert!(suspended.is_suspended, "{answers_first}: {suspended:?}");
            assert!(suspended.duration < 35 * MINUTE);

            is_mended.store(true, Ordering::Relaxed);
            let result = if answers_first % 2 == 0 {
                session.finish().await
            } else {
                runtime.shut_down().await;
                let (_runtime, session) = stage.reopen(SessionOptions::default()).await;
                session.finish().await
            };
            let result = result.unwrap();
            assert_eq!(result.outcome, Outcome::Done, "{answers_first}");
            assert!(stage.last_request().contains("a b middle"), "{answers_first}");
            assert_each_effect_once(&stage, 8);
            // The job's end may cost a turn of its own, or come with the Script's result.
            let answers = answers.load(Ordering::Relaxed);
            assert!(answers <= 17 && result.tally.all_turns() as usize == answers, "{answers}");
        }
    }
}
