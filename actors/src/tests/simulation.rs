//! Whole sessions under seeded faults: broken and silent streams, rate limits, overflows, panics in
//! every kind of actor, interrupts, kills at any record, and a torn or full journal.
//!
//! `TROUPE_SEEDS=FROM..TO` chooses the seeds. A seed fixes the model's choices and the faults; the
//! order in which blocking threads finish is still the system's.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use troupe_core::{FailureKind, Transcript};

use super::invariants;
use super::stage::{Act, Stage, call, crash, say, script, together};
use crate::journal::{JournalError, Store};
use crate::*;

const TURNS: u32 = 8;
/// After so many, lives are left in peace.
const TROUBLED_LIVES: u32 = 6;

/// A model that works for some turns, and fails now and then.
fn policy(mut rng: Rng) -> impl FnMut(&Transcript) -> Act {
    let mut last_token = 0;
    move |transcript| {
        let fail = |kind, wait: Option<u64>| {
            Act::Fail(Failure::new(kind, "fault").retrying_after(wait.map(Duration::from_secs)))
        };
        match rng.u32(..40) {
            0 | 1 => fail(FailureKind::Passing, None),
            2 => fail(FailureKind::Passing, Some(20)),
            3 => Act::Silence,
            4 => Act::Drip,
            5 => Act::Panic,
            6 => Act::CrashSession,
            7 => say(""),
            _ if transcript.aside().is_some() => say("summary"),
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
fn live(stage: &Stage, rng: &mut Rng, troubled: bool) -> Option<Outcome> {
    let fuse = AtomicU32::new(if troubled { rng.u32(1..90) } else { u32::MAX });
    let is_full = rng.u32(..4) == 0;
    let interrupt_after =
        (troubled && rng.u32(..5) == 0).then(|| Duration::from_secs(rng.u64(..600)));
    let tripwire = move |_: &Event| match fuse.fetch_sub(1, Ordering::Relaxed) {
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
        let runtime = Runtime::start(stage.options()).await.unwrap();
        assert!(runtime.shared.tripwire.set(Box::new(tripwire)).is_ok());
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
        let run = async { if prompted { session.run("go").await } else { session.finish().await } };
        let result = tokio::time::timeout(Duration::from_secs(86_400), run).await;
        result.expect("the run neither finished nor stopped in a day").ok().map(|it| it.outcome)
    })
}

/// Runs one seed to its end. `sabotage` may harm the journal after each death.
fn simulate(seed: u64, sabotage: impl Fn(&mut String)) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    fastrand::seed(seed);
    let stage = Stage::with_policy(policy(rng.fork()));
    std::fs::write(stage.folder.path().join("ledger"), "END").unwrap();
    let mut endings = Vec::new();
    for life in 0..TROUBLED_LIVES + 10 {
        match live(&stage, &mut rng, life < TROUBLED_LIVES) {
            Some(Outcome::Done) => return invariants::check(&stage),
            Some(outcome) => endings.push(outcome),
            None => {
                let path =
                    Store::new(&stage.folder.path().join(".home")).all().unwrap()[0].journal();
                let mut journal = std::fs::read_to_string(&path).unwrap();
                sabotage(&mut journal);
                journal += ["", "", r#"{"type":"tool_res"#, "\0\0\0\0"][rng.usize(..4)];
                std::fs::File::create(path).unwrap().write_all(journal.as_bytes()).unwrap();
            }
        }
    }
    Err(format!("it never finished: {endings:?}"))
}

#[test]
fn every_invariant_holds_under_faults() {
    let range = std::env::var("TROUPE_SEEDS").unwrap_or("0..200".into());
    let (from, to) = range.split_once("..").expect("TROUPE_SEEDS is FROM..TO");
    let failed =
        |seed| simulate(seed, |_| {}).err().map(|problem| format!("seed {seed}: {problem}"));
    let failures =
        Vec::from_iter((from.parse().unwrap()..to.parse().unwrap()).filter_map(failed).take(5));
    assert!(failures.is_empty(), "{failures:#?}");
}

/// As if the runtime acted before it wrote: each death takes the journal's last records with it.
#[test]
fn the_simulation_catches_a_journal_that_is_written_late() {
    let forget = |journal: &mut String| {
        if let Some((newline, _)) = journal.rmatch_indices('\n').nth(3) {
            journal.truncate(newline + 1);
        }
    };
    let caught =
        (0..200).filter_map(|seed| simulate(seed, forget).err()).find(|it| it.contains("twice"));
    assert!(caught.is_some());
}
