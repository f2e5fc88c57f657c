//! Whole sessions with no journal on disk.

use serde_json::json;

use super::harness::{Harness, call, prompt_and_turn, say};
use crate::journal::{MemoryStore, Reader, Restore, Summary};
use crate::*;

#[tokio::test]
async fn a_session_in_memory_runs_and_is_followed_resumed_rewound_forked_and_removed() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("alpha", 0) => call("Task", json!({"prompt": "child"})),
        ("child", 0) => call("Stunt", json!({"effect": "once"})),
        _ => say("done"),
    });
    let store = MemoryStore::default();
    let options = || harness.options().journal_store(store.clone());

    let (first_runtime, session) = harness.open(options()).await;
    session.run("alpha").await.unwrap();
    let mut updates = session.subscribe(Cursor::After(2)).await.unwrap();
    session.run("bravo").await.unwrap();
    session.stop().await.unwrap();

    let files = first_runtime.store().find(session.id().as_str()).unwrap();
    let records: Vec<_> = Reader::open(&files).unwrap().map(Result::unwrap).collect();
    let mut followed = Vec::new();
    while let Some(Update::Record(record)) = updates.next().await.unwrap() {
        followed.push(Record::clone(&record));
    }
    assert_eq!(followed, records[2..]);
    assert_eq!(Summary::read(&files).unwrap().outcome, Some(Outcome::Done));
    drop(first_runtime);

    let runtime = Runtime::start(options()).await.unwrap();
    assert_eq!(runtime.rewind(&files, None, Restore::Nothing).await.unwrap().prompt, "bravo");
    let latest = SessionOptions::default().cwd(harness.folder.path()).resume(Resume::Latest);
    let resumed = runtime.open(latest).await.unwrap();
    assert_eq!(resumed.id(), session.id());
    resumed.fork().await.unwrap().run("charlie").await.unwrap();
    let request = harness.last_request();
    assert!(request.contains("alpha") && !request.contains("bravo") && request.contains("charlie"));

    let sessions = runtime.store().all().unwrap();
    assert_eq!(sessions.len(), 3);
    assert!(sessions.iter().all(|files| !files.journal_path().exists()));
    resumed.stop().await.unwrap();
    journal::remove(&files).unwrap();
    assert!(runtime.store().get(files.id()).is_none() && !files.folder().exists());
}
