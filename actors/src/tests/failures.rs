//! Each kind of actor fails, and the session goes on.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use troupe_core::FailureKind;
use troupe_sandbox::{Engine, EngineKind, EventSink, Isolate, Program, ThreadEngine};

use super::harness::{Harness, ModelAction, call, script};
use crate::*;

#[tokio::test]
async fn a_panic_in_a_tool_becomes_its_result() {
    let caught = "await tools.Stunt({panic: true}).catch(error => text(error.message))";
    let harness = Harness::new([call("Stunt", json!({"panic": true})), script(caught)]);
    assert_eq!(harness.run().await.outcome, Outcome::Done);
    let results = harness.results();
    assert_eq!([results[0].is_error, results[1].is_error], [true, false]);
    assert!(
        results.iter().all(|result| result.text.contains("Stunt crashed (the tool's own bug)"))
    );
}

/// Panics in the isolate's actor, or on the engine's thread, if the program says so.
struct FaultyEngine;

impl Engine for FaultyEngine {
    fn start(&self, program: Program, mut events: EventSink) -> std::io::Result<Box<dyn Isolate>> {
        assert!(program.source != "actor", "the isolate's own bug");
        let faulty = move |event| {
            let is_fatal = event == troupe_sandbox::Event::Print("thread\n".into());
            events(event);
            assert!(!is_fatal, "the engine's own bug");
        };
        ThreadEngine::new(EngineKind::default(), 0).start(program, Box::new(faulty))
    }
}

#[tokio::test]
async fn a_panic_in_an_isolate_or_its_engine_becomes_the_scripts_result() {
    let harness = Harness::new(["actor", "text('thread')", "return 1"].map(script));
    let mut options = harness.options();
    options.engine.test_engine = Some(Arc::new(FaultyEngine));
    let (_runtime, session) = harness.open(options).await;
    assert_eq!(session.run("go").await.unwrap().outcome, Outcome::Done);
    let results = harness.results();
    assert!(results[0].text.starts_with("Script crashed (the isolate's own bug)"));
    assert!(results[1].text.starts_with("thread\nThe JavaScript engine crashed."));
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.is_error)), [true, true, false]);
}

#[tokio::test]
async fn a_program_that_cannot_serve_as_a_worker_is_not_started_as_one() {
    let harness = Harness::new([script("return 1")]);
    let options = || {
        let mut options = harness.options();
        options.engine.test_engine = None;
        options
    };
    let refused = Runtime::start(options().script_workers()).await;
    assert!(matches!(refused, Err(Error::Engine(EngineError::NoWorkerEntry))));

    let (runtime, session) = harness.open(options()).await;
    session.run("go").await.unwrap();
    assert!(harness.results()[0].text.starts_with("1\n"));
    assert_eq!(runtime.script_confinement().await, WorkerConfinement::default());
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_panics_or_fails_is_retried_with_back_off() {
    let busy = ModelAction::Fail(Failure::new(FailureKind::Passing, "busy"));
    let harness = Harness::new([vec![ModelAction::Panic], vec![busy; 7]].concat());
    assert_eq!(harness.run().await.answer, "done");
    let wait = |record: Record| match record.event {
        Event::RequestFailed { retry_in_ms, .. } => retry_in_ms,
        _ => None,
    };
    let waits = Vec::from_iter(harness.records().into_iter().filter_map(wait));
    let longest = [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000];
    assert_eq!(waits.len(), longest.len());
    assert!(
        waits
            .iter()
            .zip(longest)
            .all(|(wait, max_wait)| (max_wait * 3 / 4..=max_wait).contains(wait))
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_ignores_an_interrupt_is_killed() {
    let harness = Harness::new([call("Stunt", json!({"seconds": 86_400}))]);
    let (_runtime, session) = harness.open(harness.options()).await;
    let interrupt = async {
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert!(matches!(session.run("another").await, Err(Error::Busy)));
        session.interrupt();
    };
    let (result, ()) = tokio::join!(session.run("go"), interrupt);
    assert_eq!(result.unwrap().duration.as_secs(), 63);
    assert!(harness.results()[0].text.contains("did not stop when told to"));
    assert_eq!(session.finish().await.unwrap().outcome, Outcome::Done);
}

#[tokio::test]
async fn a_subscriber_that_reads_nothing_until_the_end_misses_nothing() {
    let harness = Harness::new([script("for (let i = 0; i < 300; i++) await tools.LS({})")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    let mut updates = session.subscribe(Cursor::Now).await.unwrap();
    session.run("go").await.unwrap();
    session.stop().await.unwrap();
    let mut seen = Vec::new();
    while let Some(Update::Record(record)) = updates.next().await.unwrap() {
        seen.push(Record::clone(&record));
    }
    assert!(seen.len() > 600);
    assert_eq!(seen, harness.records());
}

#[tokio::test]
async fn two_sessions_that_edit_one_file_lose_none_of_each_others_changes() {
    let edits = "for (let n = 0; n < 100; n++) await tools.Edit({file_path: 'a', old_str: 'END', new_str: '. END'})";
    let harness = Harness::new([script(edits), script(edits)]);
    std::fs::write(harness.folder.path().join("a"), "END").unwrap();
    let (runtime, first) = harness.open(harness.options()).await;
    let second = runtime.open(SessionOptions::default().cwd(harness.folder.path())).await.unwrap();
    tokio::try_join!(first.run("go"), second.run("go")).unwrap();
    assert_eq!(
        std::fs::read_to_string(harness.folder.path().join("a")).unwrap(),
        ". ".repeat(100 * 2) + "END"
    );
}
