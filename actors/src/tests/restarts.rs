//! A TurnLoop that fails is replaced, and nothing else notices.

use std::sync::mpsc;

use serde_json::json;

use super::harness::{Harness, ModelAction, call, say, script, stop_reason};
use crate::*;

fn restart_delays(harness: &Harness) -> Vec<u64> {
    let wait = |record: Record| match record.event {
        Event::Restarted { restart_in_ms, .. } => Some(restart_in_ms),
        _ => None,
    };
    harness.records().into_iter().filter_map(wait).collect()
}

#[tokio::test(start_paused = true)]
async fn a_turn_loop_that_panics_is_restarted_from_its_journal_while_its_job_runs_on() {
    let job = script("// background\nreturn tools.Stunt({effect: 'once', seconds: 60})");
    let harness = Harness::new([
        job,
        ModelAction::PanicInTurnLoop,
        ModelAction::PanicInTurnLoop,
        say("waiting"),
    ]);
    assert_eq!(harness.run().await.answer, "done");
    let sent = harness.requests();
    assert_eq!((restart_delays(&harness), &sent[3].messages), (vec![100, 200], &sent[1].messages));
    assert_eq!(harness.effects(), ["once"]);
    assert!(format!("{:?}", sent[4].messages.last()).contains("ended:\\nonce"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_loop_that_keeps_panicking_is_stopped_and_its_sibling_never_notices() {
    let harness = Harness::with_policy(|transcript| match format!("{:?}", transcript.messages()) {
        messages if messages.contains("doomed") && !messages.contains("cured") => {
            ModelAction::PanicInTurnLoop
        }
        _ if transcript.turns() == 0 => call("Stunt", json!({"seconds": 60})),
        _ => say("fine"),
    });
    let (runtime, doomed) = harness.open(harness.options()).await;
    let sibling = runtime.open(SessionOptions::default().cwd(harness.folder.path())).await.unwrap();
    let (doomed_result, sibling_result) = tokio::join!(doomed.run("doomed"), sibling.run("go"));
    assert_eq!(stop_reason(&doomed_result.unwrap()), Some(StopReason::Restarts));
    assert_eq!(
        (
            sibling_result.as_ref().unwrap().duration.as_secs(),
            &*sibling_result.as_ref().unwrap().answer
        ),
        (60, "fine")
    );
    assert_eq!(doomed.run("cured").await.unwrap().answer, "fine");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_turn_loop_that_blocks_its_thread_is_replaced() {
    let (release, receiver) = mpsc::channel::<()>();
    let mut actions =
        [ModelAction::BlockThread(std::sync::Mutex::new(receiver).into())].into_iter();
    let harness = Harness::with_policy(move |_| actions.next().unwrap_or_else(|| say("done")));
    let harness = harness.with_setting("limits.wedged=500ms");
    assert_eq!((&*harness.run().await.answer, restart_delays(&harness).len()), ("done", 1));
    drop(release);
}
