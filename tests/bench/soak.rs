//! 500 sessions at work in the daemon for 20 minutes, while things go wrong. It fails if memory,
//! threads or descriptors go on growing, or if a process is left behind.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use troupe_testkit::{Api, Daemon, Fault, Request, RpcClient, Turn, World, eventually, is_alive};

use crate::measure::{size, world};
use crate::processes::Process;

const SAMPLES: u32 = 40;
/// The largest allowed ratio of the last quarter's median to the second quarter's.
const MAX_GROWTH: f64 = 1.1;
const FAULT_PERCENT: u32 = 5;
const SETTINGS: &str = "auto = 'medium'
limits = { context_tokens = 60000, stream_silence = '10s', repeat_nudge = 50, repeat_stop = 99 }";
const SCRIPTS: [&str; 8] = [
    "text((await tools.Execute({command: 'seq 300'})).stdout)",
    "await Promise.all([1, 2, 3].map(n => tools.Execute({command: `echo ${n} | cat`})))",
    "await tools.Create({file_path: 'notes/@', content: 'x'}); text(await tools.Read({file_path: 'notes/@'}))",
    "text(await tools.Grep({pattern: 'x', limit: 5})); throw new Error('on purpose')",
    "await tools.Execute({command: 'sleep 7200 & timeout 7200 sleep 7200 &'})",
    "await tools.Execute({command: 'sleep 7200', timeout: 0.2})",
    "await tools.Execute({command: 'sleep 0.5', background: true})",
    "await Promise.all([1, 2].map(n => tools.Task({prompt: `child ${n}`})))",
];

pub(crate) fn run() {
    let (sessions, time) = size((500, Duration::from_mins(20)), (8, Duration::from_secs(10)));
    let world = world();
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    world.configure(SETTINGS);
    world.write(".gitignore", "notes");
    world.make_repository();
    world.server.stop_recording();
    let slowest = size(2000, 200);
    world.server.respond_with(move |request| {
        let mut random = random.lock().unwrap().fork();
        std::thread::sleep(Duration::from_millis(random.u64(..slowest)));
        let turn = respond(request, &mut random);
        inject_fault(turn, &mut random)
    });
    let daemon = world.start_daemon(&[]);
    let process = Process(daemon.status()["pid"].as_u64().unwrap() as u32);

    let mut samples = Vec::new();
    let outcomes = std::thread::scope(|scope| {
        let peer = daemon.connect();
        let started = Instant::now();
        let driving = scope.spawn(move || drive(peer, sessions, started + time));
        for number in 1..=SAMPLES {
            std::thread::sleep((time * number / SAMPLES).saturating_sub(started.elapsed()));
            samples.push(sample(process));
            if number % 4 == 0 {
                println!("{:.0?}: {:?}", time * number / SAMPLES, samples[number as usize - 1]);
                if let Some(&worker) = workers(process).first() {
                    kill(worker);
                }
            }
        }

        driving.join().unwrap()
    });
    println!("runs: {outcomes:?}\nrecords: {:?}", count_records(&world));
    assert!(outcomes.keys().all(|outcome| ["done", "interrupted"].contains(&&**outcome)));
    assert_nothing_is_left(&world, &daemon, process);
    assert_usage_levels_off(&samples);
}

fn respond(request: &Request, random: &mut fastrand::Rng) -> Turn {
    let script = |source: &str| Turn::script(&source.replace('@', &fastrand::u8(..).to_string()));
    if request.latest_input().contains("about to be replaced by your summary") {
        Turn::text("A summary.")
    } else if request.prompt().starts_with("child") {
        if request.turn() == 1 { script(SCRIPTS[0]) } else { Turn::text("Done.") }
    } else if random.u32(..5) == 0 {
        Turn::text("Done.")
    } else {
        // Each turn reports 3,000 more tokens, so that context windows fill early in the soak.
        let tokens = 3000 * request.turn() as u64;
        script(random.choice(SCRIPTS).unwrap()).with_prompt_tokens(tokens)
    }
}

fn inject_fault(turn: Turn, random: &mut fastrand::Rng) -> Turn {
    let error = |status, kind| Turn::error(status, json!({"type": kind, "message": "fault"}));
    match (random.u32(..100) < FAULT_PERCENT).then(|| random.u32(..size(6, 5))) {
        None => turn,
        Some(0) => turn.with_fault(Fault::Drops),
        Some(1) => turn.with_fault(Fault::EndsEarly),
        Some(2) => turn.with_fault(Fault::ErrorEvent),
        Some(3) => error(500, "api_error"),
        Some(4) => error(429, "rate_limit_error"),
        Some(_) => turn.with_fault(Fault::Silent),
    }
}

/// Prompts each session again when its run ends. After one run in twenty it replaces the session,
/// and as often it interrupts another. Returns the count of each outcome.
fn drive(mut peer: RpcClient, sessions: usize, until: Instant) -> BTreeMap<String, u32> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut outcomes = BTreeMap::new();
    let open = |peer: &mut RpcClient| peer.open(json!({"model": Api::Messages.model()}));
    let mut runs = HashMap::<u64, Value>::new();
    let interrupt_all = Once::new();
    for _ in 0..sessions {
        let session = open(&mut peer);
        runs.insert(peer.prompt(&session, "go"), session);
    }

    while !runs.is_empty() {
        let response = peer.any_response();
        let Some(mut session) = runs.remove(&response["id"].as_u64().unwrap()) else { continue };
        let outcome = &response["result"]["outcome"];
        let name = outcome["reason"]
            .as_str()
            .or(outcome["status"].as_str().filter(|status| *status == "done"));
        *outcomes.entry(name.map_or_else(|| response.to_string(), Into::into)).or_default() += 1;
        let is_over = Instant::now() > until;
        let roll = random.u32(..20);
        if is_over || roll == 0 {
            peer.call("session.stop", json!({"session_id": session}));
        }
        if is_over {
            interrupt_all.call_once(|| {
                for session in runs.values() {
                    peer.send("session.interrupt", json!({"session_id": session}));
                }
            });
            continue;
        } else if roll == 0 {
            session = open(&mut peer);
        } else if let (1, Some(other)) = (roll, runs.values().next()) {
            peer.send("session.interrupt", json!({"session_id": other}));
        }
        runs.insert(peer.prompt(&session, "go"), session);
    }

    outcomes
}

/// Returns the resources that the daemon and its Script workers use together.
fn sample(daemon: Process) -> [(&'static str, u64); 3] {
    let all = [workers(daemon), vec![daemon]].concat();
    let sum = |figure: fn(Process) -> u64| all.iter().copied().map(figure).sum::<u64>();
    [
        ("MB resident", sum(|process| process.status("VmRSS")) / 1000),
        ("threads", sum(|process| process.status("Threads"))),
        ("descriptors", sum(Process::descriptors)),
    ]
}

fn workers(daemon: Process) -> Vec<Process> {
    // A command that has not yet called exec also runs the daemon's program, but only a worker has
    // an empty environment.
    let has_empty_environment = |process: &Process| {
        std::fs::read(format!("/proc/{}/environ", process.0))
            .is_ok_and(|environment| environment.is_empty())
    };
    daemon
        .children()
        .into_iter()
        .filter(|child| child.link("exe") == daemon.link("exe") && has_empty_environment(child))
        .collect()
}

fn kill(process: Process) {
    let _ = kill_process(Pid::from_raw(process.0 as i32).unwrap(), Signal::KILL);
}

/// Counts the journal records of each kind, to show how much work was done.
fn count_records(world: &World) -> BTreeMap<&'static str, usize> {
    let kinds =
        ["response", "request_failed", "script_started", "tool_call", "assigned", "compacted"];
    let mut counts = BTreeMap::from_iter(kinds.map(|kind| (kind, 0)));
    for session in std::fs::read_dir(world.home.join(".troupe/sessions")).unwrap() {
        let journal =
            std::fs::read_to_string(session.unwrap().path().join("journal.jsonl")).unwrap();
        for kind in journal.lines().filter_map(|line| line.split('"').nth(3)) {
            if let Some(count) = counts.get_mut(kind) {
                *count += 1;
            }
        }
    }
    assert!(counts.values().all(|&count| count >= size(1, 0)), "{counts:?}");
    counts
}

fn assert_nothing_is_left(world: &World, daemon: &Daemon, process: Process) {
    let in_project =
        |process: &Process| process.link("cwd").is_some_and(|cwd| cwd.starts_with(&world.project));
    daemon.await_status("sessions", 0);
    eventually("commands to end", || {
        Process::all().all(|process| !in_project(&process)).then_some(())
    });
    let has_program = |child: &Process| child.link("exe").is_some();
    eventually("zombies to go", || process.children().iter().all(has_program).then_some(()));
    println!("with every session stopped: {:?}", sample(process));
    let all = [process.children(), vec![process]].concat();
    world.run(&["daemon", "stop"]).expect(0);
    eventually("all to end", || {
        all.iter().all(|process| !is_alive(&process.0.to_string())).then_some(())
    });
}

fn assert_usage_levels_off(samples: &[[(&str, u64); 3]]) {
    let quarters = Vec::from_iter(samples.chunks(samples.len() / 4));
    for (index, (name, _)) in samples[0].into_iter().enumerate() {
        let medians = Vec::from_iter(quarters.iter().map(|quarter| {
            let mut figures = Vec::from_iter(quarter.iter().map(|sample| sample[index].1));
            figures.sort();
            figures[figures.len() / 2]
        }));
        println!("{name}, the median of each quarter: {medians:?}");
        assert!(
            medians[3] as f64 <= medians[1] as f64 * size(MAX_GROWTH, 3.0),
            "it has not levelled off"
        );
    }
}
