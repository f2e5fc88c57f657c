//! Trees of sessions that are cut short at every record in turn.

use std::sync::atomic::{AtomicI32, Ordering};

use serde_json::json;

use super::faulty_store::FaultyStore;
use super::stage::{Stage, call, crash, cue, say, script};
use crate::journal::{Reader, Store};
use crate::*;

const SESSIONS: usize = 5;

fn stage() -> Stage {
    let program = "await tools.Task({prompt: 'job', background: true})
                   const both = await Promise.all(['leaf', 'middle'].map(prompt => tools.Task({prompt})))
                   const again = await tools.Task({prompt: 'again', resume: both[0].session_id})
                   text(...both.map(it => it.result), again.result)";
    Stage::with_policy(move |transcript| match cue(transcript) {
        ("go", 0) => script(program),
        ("middle", 0) => call("Task", json!({"prompt": "deep"})),
        (name @ ("job" | "leaf" | "deep"), 0) => {
            call("Stunt", json!({"effect": name, "seconds": name.len()}))
        }
        (name, turn) => say(&format!("{name}-{turn}")),
    })
}

/// Runs or finishes the top session, with `is_lost` choosing the records that are never written.
fn live(
    stage: &Stage,
    is_lost: impl Fn(&Event) -> bool + Send + Sync + 'static,
) -> Option<RunResult> {
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio.unwrap().block_on(async {
        let fault = move |event: &Event| if is_lost(event) { crash("killed") } else { Ok(()) };
        let store = FaultyStore::new(stage, Default::default(), fault);
        let runtime = Runtime::start(stage.options().journal_store(store)).await.unwrap();
        let options = SessionOptions::default().cwd(stage.folder.path());
        let session = match runtime.open(options.clone().resume(Resume::Latest)).await {
            Err(_) => runtime.open(options).await,
            opened => opened,
        };
        session.unwrap().run(Prompt::new("go").key("only")).await.ok()
    })
}

#[track_caller]
fn assert_whole(stage: &Stage, result: &RunResult, case: i32) {
    let sessions = Store::new(&stage.folder.path().join(".home")).all().unwrap();
    let records =
        sessions.iter().flat_map(|files| Reader::open(files).unwrap().map(Result::unwrap));
    let responses = records.filter(|it| matches!(it.event, Event::Response(_))).count();
    let counted = result.tally.all_turns() as usize;
    assert_eq!(
        (&result.outcome, sessions.len(), counted),
        (&Outcome::Done, SESSIONS, responses),
        "{case}"
    );

    let mut effects = stage.stunt.0.lock().unwrap().clone();
    effects.sort();
    assert!(effects.windows(2).all(|pair| pair[0] != pair[1]), "{case}: {effects:?}");
    let told = stage.last_request();
    assert!(told.contains("leaf-1 middle-1 leaf-2") && told.contains("job-1"), "{case}: {told}");
}

#[test]
fn a_tree_that_dies_at_any_record_is_taken_up_whole() {
    for records in 0.. {
        let (stage, fuse) = (stage(), AtomicI32::new(records));
        let lived = live(&stage, move |_| fuse.fetch_sub(1, Ordering::Relaxed) <= 0);
        let result = lived.clone().or_else(|| live(&stage, |_| false)).unwrap();
        assert_whole(&stage, &result, records);
        if lived.is_some() {
            return assert!(records > 60);
        }
    }
}

#[test]
fn any_one_supervisor_may_die_alone() {
    let mut unnoticed = 0;
    for records in 0..80 {
        let (stage, fuse) = (stage(), AtomicI32::new(records));
        let lived = live(&stage, move |_| fuse.fetch_sub(1, Ordering::Relaxed) == 0);
        unnoticed += usize::from(lived.is_some());
        assert_whole(&stage, &lived.or_else(|| live(&stage, |_| false)).unwrap(), records);
    }
    // Only the top's own death reaches the user.
    assert!(unnoticed > 40, "{unnoticed}");
}
