//! Whole sessions under seeded faults: broken and silent streams, rate limits, outages, overflows,
//! panics in every kind of actor, interrupts, kills at any record, power cuts, and a torn or full
//! journal.
//!
//! `TROUPE_SEEDS=FROM..TO` chooses the seeds. A seed fixes the model's choices and the faults; the
//! order in which blocking threads finish is still the system's.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use troupe_core::{FailureKind, Transcript};

use super::faulty_store::FaultyStore;
use super::harness::{Harness, ModelAction, call, combine, panic_silently, say, script};
use super::invariants;
use super::power_cuts::SimulatedDisk;
use crate::journal::{JournalError, Store};
use crate::*;

const TURNS: u32 = 8;
/// Only this many process runs get kills, interrupts, power cuts and a full disk.
const PROCESS_RUNS_WITH_FAULTS: u32 = 6;
/// The model's faults go on, and each outage that is not waited out ends a process run.
const MAX_PROCESS_RUNS: u32 = 40;
/// The message of every failure that must never cost the run its work.
const OUTAGE_MESSAGE: &str = "away";

/// A model that works for some turns, and fails now and then.
fn policy(mut rng: Rng) -> impl FnMut(&Transcript) -> ModelAction {
    let mut last_token = 0;
    let mut outage_failures_left = 0;
    move |transcript| {
        let fail = |kind, wait: Option<u64>| {
            ModelAction::Fail(
                Failure::new(kind, "fault").with_retry_after(wait.map(Duration::from_secs)),
            )
        };
        let outage = |kind, wait: Option<u64>| {
            ModelAction::Fail(
                Failure::new(kind, OUTAGE_MESSAGE).with_retry_after(wait.map(Duration::from_secs)),
            )
        };
        if outage_failures_left > 0 {
            outage_failures_left -= 1;
            return outage(FailureKind::Passing, None);
        }
        match rng.u32(..44) {
            // The shorter outage is waited out, and the longer one passes the limit.
            40 | 41 => {
                outage_failures_left = [12, 30][rng.usize(..2)];
                outage(FailureKind::Passing, None)
            }
            42 => outage(FailureKind::Quota, [None, Some(120), Some(9000)][rng.usize(..3)]),
            43 => outage(FailureKind::Unauthorized, None),
            0 | 1 => fail(FailureKind::Passing, None),
            2 => fail(FailureKind::Passing, Some(20)),
            3 => ModelAction::Silence,
            4 => ModelAction::EndlessStream,
            5 => ModelAction::Panic,
            6 => ModelAction::PanicInTurnLoop,
            7 => say(""),
            _ if transcript.summary_request().is_some() => say("summary"),
            _ if transcript.turns() >= TURNS => say("done"),
            8..11 => fail(FailureKind::Overflow, None),
            _ => combine(Vec::from_iter((0..rng.u32(1..4)).map(|_| {
                last_token += 1;
                random_call(&mut rng, last_token)
            }))),
        }
    }
}

/// Returns a random call. Each of its side effects has a unique name, derived from `token`.
fn random_call(rng: &mut Rng, token: u32) -> ModelAction {
    let seconds = [0, 0, 1, 400][rng.usize(..4)];
    let program = format!(
        "const edit = name => tools.Edit({{file_path: 'ledger', old_str: 'END', new_str: `${{name}}\\nEND`}})
         await Promise.all([0, 1, 2].map(async n => {{
           const name = `s{token}-${{n}}-${{Date.now()}}-${{Math.random()}}`
           await (n % 2 ? sleep(Math.random() * 2000) : tools.Read({{file_path: 'ledger'}}))
           await edit(name)
           store('count', (load('count') ?? 0) + 1)
           await tools.Stunt({{effect: name, seconds: Math.random() * {seconds}}}).catch(() => {{}})
           text(`printed-{token}-${{n}}`)
         }}))"
    );
    match rng.u32(..7) {
        0 => call(
            "Stunt",
            json!({"effect": format!("d{token}"), "seconds": seconds, "panic": rng.u32(..4) == 0}),
        ),
        1 => call(
            "Edit",
            json!({"file_path": "ledger", "old_str": "END", "new_str": format!("e{token}\nEND")}),
        ),
        2 => call(
            "Jobs",
            json!({"action": (["wait", "output"][rng.usize(..2)]), "id": format!("j{}", rng.u32(1..4))}),
        ),
        3 | 4 => script(&format!("// background\n{program}")),
        _ => script(&program),
    }
}

/// Simulates one process, from start to exit. Returns the run's result, or `None` after a crash.
fn run_process(
    harness: &Harness,
    disk: &SimulatedDisk,
    rng: &mut Rng,
    injects_faults: bool,
) -> Option<RunResult> {
    let records_until_fault =
        AtomicU32::new(if injects_faults { rng.u32(1..90) } else { u32::MAX });
    let is_disk_full = rng.u32(..4) == 0;
    let interrupt_after =
        (injects_faults && rng.u32(..5) == 0).then(|| Duration::from_secs(rng.u64(..600)));
    let fault = move |_: &Event| match records_until_fault.fetch_sub(1, Ordering::Relaxed) {
        1 if is_disk_full => Err(JournalError::Io {
            path: "journal".into(),
            source: std::io::ErrorKind::StorageFull.into(),
        }),
        1 => panic_silently("killed"),
        _ => Ok(()),
    };
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio.unwrap().block_on(async {
        let store = FaultyStore::new(harness, disk.clone(), fault);
        let runtime = Runtime::start(harness.options().journal_store(store)).await.unwrap();
        let options = SessionOptions::default().cwd(harness.folder.path());
        let session = match runtime.open(options.clone().resume(Resume::Latest)).await {
            Err(Error::Journal(JournalError::NoneInFolder(_))) => runtime.open(options).await,
            opened => opened,
        };
        let session = session.unwrap();
        let is_new =
            !harness.records().iter().any(|record| matches!(record.event, Event::Prompt { .. }));
        if let Some(wait) = interrupt_after {
            let session = session.clone();
            tokio::spawn(async move {
                tokio::time::sleep(wait).await;
                session.interrupt();
            });
        }
        let prompted = is_new || rng.u32(..5) == 0;
        let resumes_in_place = rng.bool();
        let run = async {
            let result = if prompted { session.run("go").await } else { session.finish().await }?;
            if result.is_suspended && resumes_in_place {
                session.finish().await
            } else {
                Ok(result)
            }
        };
        let result = tokio::time::timeout(Duration::from_secs(86_400), run).await;
        result.expect("the run neither finished nor stopped in a day").ok()
    })
}

/// Runs one seed to its end.
fn simulate(seed: u64, disk: &SimulatedDisk) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    fastrand::seed(seed);
    let harness = Harness::with_policy(policy(rng.fork())).with_setting("limits.outage=5m");
    std::fs::write(harness.folder.path().join("ledger"), "END").unwrap();
    let mut outcomes = Vec::new();
    for process_run in 0..MAX_PROCESS_RUNS {
        let injects_faults = process_run < PROCESS_RUNS_WITH_FAULTS;
        let result = run_process(&harness, disk, &mut rng, injects_faults);
        match &result {
            Some(RunResult { outcome: Outcome::Done, .. }) => return invariants::check(&harness),
            Some(RunResult {
                outcome: Outcome::Failed { message }, is_suspended: false, ..
            }) if message.starts_with(OUTAGE_MESSAGE) => {
                return Err(format!("an outage failed the run: {message}"));
            }
            Some(result) => outcomes.push(result.outcome.clone()),
            None => {}
        }
        let files = Store::new(&harness.folder.path().join(".home")).all().unwrap().remove(0);
        if injects_faults && rng.bool() {
            let kept_bytes = disk.cut_power(&files, &mut rng);
            harness.model.requests.lock().unwrap().retain(|sent| sent.journal_bytes <= kept_bytes);
        } else if result.is_none() {
            let torn_line = ["", "", r#"{"type":"tool_res"#, "\0\0\0\0"][rng.usize(..4)];
            let mut journal = File::options().append(true).open(files.journal_path()).unwrap();
            journal.write_all(torn_line.as_bytes()).unwrap();
        }
    }
    Err(format!("it never finished: {outcomes:?}"))
}

#[test]
fn every_invariant_holds_under_faults() {
    let range = std::env::var("TROUPE_SEEDS").unwrap_or("0..200".into());
    let (from, to) = range.split_once("..").expect("TROUPE_SEEDS is FROM..TO");
    let failed = |seed| {
        let problem = simulate(seed, &SimulatedDisk::default()).err()?;
        Some(format!("seed {seed}: {problem}"))
    };
    let failures =
        Vec::from_iter((from.parse().unwrap()..to.parse().unwrap()).filter_map(failed).take(5));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn the_simulation_catches_a_journal_that_is_not_synced() {
    let mut problems =
        (0..200).filter_map(|seed| simulate(seed, &SimulatedDisk::ignoring_syncs()).err());
    assert!(problems.any(|problem| problem.contains("twice")));
}
