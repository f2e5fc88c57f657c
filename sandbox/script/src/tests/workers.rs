//! When a worker dies, breaks the protocol or freezes, only the program at fault fails.

use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, test_kill_process, waitid,
};

use super::harness::{
    KINDS, RunRecord, RunningProgram, in_workers, program, program_with_short_time_limit, run,
    settings,
};
use crate::{Engine, EngineKind, Event, ProgramOutcome, WorkerEngine};

/// A program that prints, stores, calls, sleeps, and depends on the time and on random numbers.
const BYSTANDER: &str = "let sum = 0
    for (let i = 0; i < 4; i++) {
      text('turn', i); store('turn', i); await sleep(10)
      sum += await tools.Echo(Math.random() + Date.now())
    }
    text(sum)";

/// Runs `trouble` while another program is halfway through, and checks that the other program is
/// unaffected.
fn beside_a_bystander(engine: &dyn Engine, trouble: impl FnOnce()) {
    let undisturbed = run(engine, BYSTANDER);
    let mut bystander = RunningProgram::start(engine, program(BYSTANDER));
    for _ in 0..4 {
        bystander.send_replies();
        bystander.run_until_idle();
    }
    trouble();
    assert_eq!(bystander.finish(), undisturbed);
}

fn worker_pid(engine: &dyn Engine) -> Pid {
    let printed = run(engine, "return tools.Echo('!pid')").printed;
    Pid::from_raw(printed.trim().parse().unwrap()).unwrap()
}

fn freeze_worker(engine: &dyn Engine) -> Pid {
    let pid = worker_pid(engine);
    kill_process(pid, Signal::STOP).unwrap();
    let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    assert!(waitid(WaitId::Pid(pid), stopped).unwrap().unwrap().stopped());
    pid
}

fn inject_fault(engine: &dyn Engine, operation: &str) -> RunRecord {
    let source = format!("text('before'); await tools.Echo(1); await tools.Echo('!{operation}')");
    let record = run(engine, &source);
    assert_eq!((record.printed.as_str(), &record.calls[..]), ("before\n", &["1".to_owned()][..]));
    record
}

#[test]
fn a_program_that_breaks_its_worker_is_ended_and_a_bystander_notices_nothing() {
    in_workers(|engine| {
        for (operation, why) in [
            ("abort", "SIGABRT"),
            ("kill", "SIGKILL"),
            ("garble", "holds no message"),
            ("promise", "128 MiB"),
            ("impersonate", "unexpected message"),
            ("miscount", "out of order"),
        ] {
            beside_a_bystander(engine, || {
                inject_fault(engine, operation).assert_failed(&["crashed", why])
            });
        }
        beside_a_bystander(engine, || run(engine, "text('!panic')").assert_failed(&["crashed"]));
    });
}

#[test]
fn a_worker_cannot_flood_its_host() {
    // A new pool's first program has the id 1.
    let first = |operation| {
        run(
            &WorkerEngine::with(settings(EngineKind::default())),
            &format!("tools.Echo('!{operation}')"),
        )
    };
    for kind in ["prints", "stores", "images"] {
        first(format!("flood 1 {kind}")).assert_failed(&["it sent too much"]);
    }
    let record = first("flood 1 Echo".into());
    record.assert_failed(&["beyond its limit"]);
    assert_eq!(record.calls.len(), 4);
    let ProgramOutcome { error, warnings } = first("ramble 1".into()).ending;
    assert!(error.unwrap().len() < 200_000 && warnings.len() < 10);
}

#[test]
fn bystanders_that_were_at_work_are_told_apart_from_the_culprit() {
    in_workers(|engine| {
        // A frozen worker answers nothing, so all of these are at work when it dies.
        let undisturbed = run(engine, BYSTANDER);
        let pid = freeze_worker(engine);
        let start = |source| RunningProgram::start(engine, program(source));
        let [one, culprit, two] = [BYSTANDER, "tools.Echo('!abort')", BYSTANDER].map(start);
        kill_process(pid, Signal::KILL).unwrap();
        culprit.finish().assert_failed(&["crashed", "SIGABRT"]);
        assert_eq!([&one.finish(), &two.finish()], [&undisturbed; 2]);
    });
}

#[test]
fn a_worker_that_is_killed_at_any_turn_costs_nothing() {
    in_workers(|engine| {
        let mut running = RunningProgram::start(engine, program(BYSTANDER));
        while running.run_until_idle().last() == Some(&Event::Idle) {
            // The pool may have killed the worker since it reported its pid.
            let _ = kill_process(worker_pid(engine), Signal::KILL);
            running.send_replies();
        }
        assert_eq!(running.record, run(engine, BYSTANDER));
    });
}

#[test]
fn a_program_that_will_not_end_is_killed_with_its_worker() {
    let engine = &WorkerEngine::with(settings(EngineKind::QuickJs));
    beside_a_bystander(engine, || {
        let pid = worker_pid(engine);
        let record = RunningProgram::start(
            engine,
            program_with_short_time_limit(super::conformance::NATIVE_LOOP),
        )
        .finish();
        record.assert_failed(&["processor time"]);
        assert_ne!(worker_pid(engine), pid);
        assert!(test_kill_process(pid).is_err());
    });
}

#[test]
fn halting_ends_a_program_whose_worker_is_frozen() {
    in_workers(|engine| {
        beside_a_bystander(engine, || {
            let mut running = RunningProgram::start(engine, program("await tools.Echo()"));
            running.run_until_idle();
            freeze_worker(engine);
            running.isolate.halt();
            running.await_end().assert_failed(&["stopped"]);
        });
    });
}

#[test]
fn a_worker_that_stops_responding_is_killed() {
    let mut settings = settings(EngineKind::default());
    settings.response_timeout = Duration::from_millis(100);
    run(&WorkerEngine::with(settings), "tools.Echo('!freeze')")
        .assert_failed(&["stopped responding"]);
}

#[test]
fn what_does_not_fit_in_a_frame_fails_only_its_program() {
    let engine = &WorkerEngine::with(settings(EngineKind::default()));
    beside_a_bystander(engine, || {
        inject_fault(engine, "swell").assert_failed(&["sent over 128 MiB"]);
        let mut running = RunningProgram::start(engine, program("await tools.Echo()"));
        running.run_until_idle();
        let result = Ok("0".repeat(crate::workers::frame::MAX_FRAME_BYTES));
        running.isolate.send(crate::Input::Settled { call: 1, result, now: 0 });
        running.await_end().assert_failed(&["Echo: Its result is too large"]);
    });
}

#[test]
fn results_are_kept_for_a_replay_up_to_a_bound() {
    let source =
        "let n = 0; for (let i = 0; i < 4; i++) n += (await tools.Echo('x'.repeat(6e5))).length
                  text(n)";
    for (max_log_bytes, is_kept) in [(2 << 20, true), (1 << 20, false)] {
        let mut settings = settings(EngineKind::default());
        settings.max_log_bytes = max_log_bytes;
        let engine = &WorkerEngine::with(settings);
        let mut running = RunningProgram::start(engine, program(source));
        for _ in 0..4 {
            running.send_replies();
            running.run_until_idle();
        }
        inject_fault(engine, "abort");
        match running.finish() {
            record if is_kept => record.assert_printed("2400000"),
            record => record.assert_failed(&["could not be replayed", "too many to keep"]),
        }
    }
}

#[test]
fn a_replay_that_differs_is_stopped_before_its_events_reach_the_host() {
    let engine = &WorkerEngine::with(settings(EngineKind::default()));
    let mut running =
        RunningProgram::start(engine, program("await tools.Echo('!pid'); tools.Echo(2)"));
    running.run_until_idle();
    inject_fault(engine, "abort");
    let record = running.finish();
    record.assert_failed(&["behaved differently the second time"]);
    assert_eq!(record.calls.len(), 1);
}

#[test]
fn hundreds_of_programs_share_a_few_workers_and_none_waits_for_another() {
    for &kind in KINDS {
        let mut settings = settings(kind);
        settings.workers = 3;
        let engine = &WorkerEngine::with(settings);
        let start = |_| RunningProgram::start(engine, program("return tools.Echo('!pid')"));
        let mut waiting = Vec::from_iter((0..200).map(start));
        waiting.iter_mut().for_each(|running| drop(running.run_until_idle()));
        run(engine, "return 1").assert_printed("1");
        let pids = waiting.into_iter().map(|running| running.finish().printed);
        assert_eq!(std::collections::HashSet::<_>::from_iter(pids).len(), 3);
    }
}

#[test]
fn a_worker_that_cannot_start_fails_the_program() {
    let mut settings = settings(EngineKind::default());
    settings.launcher.arguments = vec!["--no-such-flag"];
    let engine = &WorkerEngine::with(settings);
    assert_eq!(engine.confinement(), Default::default());
    run(engine, "return 1").assert_failed(&["crashed", "exit status"]);
}
