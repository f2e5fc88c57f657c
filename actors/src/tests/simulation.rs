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
use super::invariants;
use super::power_cuts::SimulatedDisk;
use super::stage::{Act, Stage, call, crash, say, script, together};
use crate::journal::{JournalError, Store};
use crate::*;

const TURNS: u32 = 8;
/// After so many, lives are left in peace.
const TROUBLED_LIVES: u32 = 6;
/// The model's faults go on, and each outage that is not waited out takes a life.
const MOST_LIVES: u32 = 40;
/// The message of every failure that must never cost the run its work.
const AWAY: &str = "away";

/// A model that works for some turns, and fails now and then.
fn policy(mut rng: Rng) -> impl FnMut(&Transcript) -> Act {
    let mut last_token = 0;
    let mut failures_until_back = 0;
    move |transcript| {
        let fail = |kind, wait: Option<u64>| {
            Act::Fail(Failure::new(kind, "fault").with_retry_after(wait.map(Duration::from_secs)))
        };
        let away = |kind, wait: Option<u64>| {
            Act::Fail(Failure::new(kind, AWAY).with_retry_after(wait.map(Duration::from_secs)))
        };
        if failures_until_back > 0 {
            failures_until_back -= 1;
            return away(FailureKind::Passing, None);
        }
        match rng.u32(..44) {
            // The shorter outage is waited out, and the longer one passes the limit.
            40 | 41 => {
                failures_until_back = [12, 30][rng.usize(..2)];
                away(FailureKind::Passing, None)
            }
            42 => away(FailureKind::Quota, [None, Some(120), Some(9000)][rng.usize(..3)]),
            43 => away(FailureKind::Unauthorized, None),
            0 | 1 => fail(FailureKind::Passing, None),
            2 => fail(FailureKind::Passing, Some(20)),
            3 => Act::Silence,
            4 => Act::Drip,
            5 => Act::Panic,
            6 => Act::CrashSession,
            7 => say(""),
            _ if transcript.summary_request().is_some() => say("summary"),
            _ if transcript.turns() >= TURNS => say("done"),
            8..11 => fail(FailureKind::Overflow, None),
            _ => together(Vec::from_iter((0..rng.u32(1..4)).map(|_| {
                last_token += 1;
                work(&mut rng, last_token)
            }))),
        }
    }
}

/// A call whose every side effect has a name of its own.
fn work(rng: &mut Rng, token: u32) -> Act {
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

/// One life of the process. Gives how its run ended, if it lived to see that.
fn live(stage: &Stage, disk: &SimulatedDisk, rng: &mut Rng, troubled: bool) -> Option<RunResult> {
    let fuse = AtomicU32::new(if troubled { rng.u32(1..90) } else { u32::MAX });
    let is_full = rng.u32(..4) == 0;
    let interrupt_after =
        (troubled && rng.u32(..5) == 0).then(|| Duration::from_secs(rng.u64(..600)));
    let fault = move |_: &Event| match fuse.fetch_sub(1, Ordering::Relaxed) {
        1 if is_full => Err(JournalError::Io {
            path: "journal".into(),
            source: std::io::ErrorKind::StorageFull.into(),
        }),
        1 => crash("killed"),
        _ => Ok(()),
    };
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    tokio.unwrap().block_on(async {
        let store = FaultyStore::new(stage, disk.clone(), fault);
        let runtime = Runtime::start(stage.options().journal_store(store)).await.unwrap();
        let options = SessionOptions::default().cwd(stage.folder.path());
        let session = match runtime.open(options.clone().resume(Resume::Latest)).await {
            Err(Error::Journal(JournalError::NoneInFolder(_))) => runtime.open(options).await,
            opened => opened,
        };
        let session = session.unwrap();
        let is_new = !stage.records().iter().any(|it| matches!(it.event, Event::Prompt { .. }));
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
    let stage = Stage::with_policy(policy(rng.fork())).set("limits.outage=5m");
    std::fs::write(stage.folder.path().join("ledger"), "END").unwrap();
    let mut endings = Vec::new();
    for life in 0..MOST_LIVES {
        let troubled = life < TROUBLED_LIVES;
        let result = live(&stage, disk, &mut rng, troubled);
        match &result {
            Some(RunResult { outcome: Outcome::Done, .. }) => return invariants::check(&stage),
            Some(RunResult {
                outcome: Outcome::Failed { message }, is_suspended: false, ..
            }) if message.starts_with(AWAY) => {
                return Err(format!("an outage failed the run: {message}"));
            }
            Some(result) => endings.push(result.outcome.clone()),
            None => {}
        }
        let files = Store::new(&stage.folder.path().join(".home")).all().unwrap().remove(0);
        if troubled && rng.bool() {
            let kept = disk.cut_power(&files, &mut rng);
            stage.puppet.requests.lock().unwrap().retain(|sent| sent.journal_bytes <= kept);
        } else if result.is_none() {
            let torn_line = ["", "", r#"{"type":"tool_res"#, "\0\0\0\0"][rng.usize(..4)];
            let mut journal = File::options().append(true).open(files.journal_path()).unwrap();
            journal.write_all(torn_line.as_bytes()).unwrap();
        }
    }
    Err(format!("it never finished: {endings:?}"))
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
