//! A Session that fails is replaced, and nothing else notices.

use std::sync::mpsc;

use serde_json::json;

use super::stage::{Act, Stage, call, say, script, stop_reason};
use crate::*;

fn restarts(stage: &Stage) -> Vec<u64> {
    let wait = |record: Record| match record.event {
        Event::Restarted { restart_in_ms, .. } => Some(restart_in_ms),
        _ => None,
    };
    stage.records().into_iter().filter_map(wait).collect()
}

#[tokio::test(start_paused = true)]
async fn a_session_that_panics_is_restarted_from_its_journal_while_its_job_runs_on() {
    let job = script("// background\nreturn tools.Stunt({effect: 'once', seconds: 60})");
    let stage = Stage::new([job, Act::CrashSession, Act::CrashSession, say("waiting")]);
    assert_eq!(stage.run().await.answer, "done");
    let sent = stage.requests();
    assert_eq!((restarts(&stage), &sent[3].messages), (vec![100, 200], &sent[1].messages));
    assert_eq!(*stage.stunt.0.lock().unwrap(), ["once"]);
    assert!(format!("{:?}", sent[4].messages.last()).contains("ended:\\nonce"));
}

#[tokio::test(start_paused = true)]
async fn one_that_keeps_panicking_is_stopped_and_its_sibling_never_notices() {
    let stage = Stage::with_policy(|transcript| match format!("{:?}", transcript.messages()) {
        said if said.contains("doomed") && !said.contains("cured") => Act::CrashSession,
        _ if transcript.turns() == 0 => call("Stunt", json!({"seconds": 60})),
        _ => say("fine"),
    });
    let (runtime, doomed) = stage.open(stage.options()).await;
    let sibling = runtime.open(SessionOptions::default().cwd(stage.folder.path())).await.unwrap();
    let (lost, fine) = tokio::join!(doomed.run("doomed"), sibling.run("go"));
    assert_eq!(stop_reason(&lost.unwrap()), Some(StopReason::Restarts));
    assert_eq!(
        (fine.as_ref().unwrap().duration.as_secs(), &*fine.as_ref().unwrap().answer),
        (60, "fine")
    );
    assert_eq!(doomed.run("cured").await.unwrap().answer, "fine");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_that_blocks_its_thread_is_replaced() {
    let (release, held) = mpsc::channel::<()>();
    let mut acts = [Act::Block(std::sync::Mutex::new(held).into())].into_iter();
    let stage = Stage::with_policy(move |_| acts.next().unwrap_or_else(|| say("done")));
    let stage = stage.set("limits.wedged=500ms");
    assert_eq!((&*stage.run().await.answer, restarts(&stage).len()), ("done", 1));
    drop(release);
}
