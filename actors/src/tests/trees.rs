//! Trees of sessions that are cut short at every record in turn.

use std::sync::atomic::{AtomicI32, Ordering};

use serde_json::json;

use super::faulty_store::FaultyStore;
use super::harness::{Harness, call, panic_silently, prompt_and_turn, say, script};
use crate::journal::{Reader, Store};
use crate::*;

const SESSIONS: usize = 5;

fn tree_harness() -> Harness {
    let program = "await tools.Task({prompt: 'job', background: true})
                   const both = await Promise.all(['leaf', 'middle'].map(prompt => tools.Task({prompt})))
                   const again = await tools.Task({prompt: 'again', resume: both[0].session_id})
                   text(...both.map(it => it.result), again.result)";
    Harness::with_policy(move |transcript| match prompt_and_turn(transcript) {
        ("go", 0) => script(program),
        ("middle", 0) => call("Task", json!({"prompt": "deep"})),
        (name @ ("job" | "leaf" | "deep"), 0) => {
            call("Stunt", json!({"effect": name, "seconds": name.len()}))
        }
        (name, turn) => say(&format!("{name}-{turn}")),
    })
}

/// Runs or finishes the top session, and crashes before each record that `is_lost` selects.
fn run_process(
    harness: &Harness,
    is_lost: impl Fn(&Event) -> bool + Send + Sync + 'static,
) -> Option<RunResult> {
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio.unwrap().block_on(async {
        let fault =
            move |event: &Event| if is_lost(event) { panic_silently("killed") } else { Ok(()) };
        let store = FaultyStore::new(harness, Default::default(), fault);
        let runtime = Runtime::start(harness.options().journal_store(store)).await.unwrap();
        let options = SessionOptions::default().cwd(harness.folder.path());
        let session = match runtime.open(options.clone().resume(Resume::Latest)).await {
            Err(_) => runtime.open(options).await,
            opened => opened,
        };
        session.unwrap().run(Prompt::new("go").key("only")).await.ok()
    })
}

#[track_caller]
fn assert_tree_completed(harness: &Harness, result: &RunResult, case: i32) {
    let sessions = Store::new(&harness.folder.path().join(".home")).all().unwrap();
    let records =
        sessions.iter().flat_map(|files| Reader::open(files).unwrap().map(Result::unwrap));
    let responses = records.filter(|record| matches!(record.event, Event::Response(_))).count();
    let counted = result.tally.all_turns() as usize;
    assert_eq!(
        (&result.outcome, sessions.len(), counted),
        (&Outcome::Done, SESSIONS, responses),
        "{case}"
    );

    let mut effects = harness.effects();
    effects.sort();
    assert!(effects.windows(2).all(|pair| pair[0] != pair[1]), "{case}: {effects:?}");
    let last_request = harness.last_request();
    assert!(
        last_request.contains("leaf-1 middle-1 leaf-2") && last_request.contains("job-1"),
        "{case}: {last_request}"
    );
}

#[test]
fn a_tree_that_dies_at_any_record_is_resumed_completely() {
    for records in 0.. {
        let harness = tree_harness();
        let records_until_crash = AtomicI32::new(records);
        let first_result = run_process(&harness, move |_| {
            records_until_crash.fetch_sub(1, Ordering::Relaxed) <= 0
        });
        let result = first_result.clone().or_else(|| run_process(&harness, |_| false)).unwrap();
        assert_tree_completed(&harness, &result, records);
        if first_result.is_some() {
            return assert!(records > 60);
        }
    }
}

#[test]
fn any_one_supervisor_may_die_alone() {
    let mut hidden_crashes = 0;
    for records in 0..80 {
        let harness = tree_harness();
        let records_until_crash = AtomicI32::new(records);
        let first_result = run_process(&harness, move |_| {
            records_until_crash.fetch_sub(1, Ordering::Relaxed) == 0
        });
        hidden_crashes += usize::from(first_result.is_some());
        assert_tree_completed(
            &harness,
            &first_result.or_else(|| run_process(&harness, |_| false)).unwrap(),
            records,
        );
    }
    // Only a crash of the top session's Supervisor reaches the user.
    assert!(hidden_crashes > 40, "{hidden_crashes}");
}
