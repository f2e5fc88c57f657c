//! The time of one agent's start and turns, in the settings that users meet.

use std::time::Duration;

use serde_json::json;
use troupe_testkit::{Tls, Turn, World};

use crate::measure::{median, report, size, world, write_sources};
use crate::stopwatch::{RunTimings, Stopwatch};

pub(crate) fn run() {
    measure_starts();
    turns();
    measure_file_creation();
    measure_synced_turns();
    measure_long_session();
}

/// Times the start. The cases are interleaved, so that other load on the machine affects them all.
fn measure_starts() {
    let files = size(100_000, 100);
    let sessions = size(10_000, 10);
    let [empty, large, with_sessions] = [(); 3].map(|()| world());
    write_sources(&large, files);
    [&empty, &large, &with_sessions].into_iter().for_each(World::make_repository);
    store_sessions(&with_sessions, sessions);
    rustix::fs::sync();

    let plain = |world| Stopwatch::serve([]).exec(world, &["hi"]).start;
    let cases: [(String, &dyn Fn() -> Duration); 4] = [
        ("in an empty repository".into(), &|| plain(&empty)),
        ("over HTTPS".into(), &|| start_over_https(&empty)),
        (format!("among {files} files"), &|| plain(&large)),
        (format!("with {sessions} stored sessions"), &|| plain(&with_sessions)),
    ];
    let rounds = Vec::from_iter((0..size(41, 1)).map(|_| cases.each_ref().map(|(_, time)| time())));
    for (index, (name, _)) in cases.iter().enumerate() {
        report(&format!("start {name}"), rounds.iter().map(|round| round[index]).collect());
    }
}

/// Stores `count` sessions: one real session, and copies of its journal.
fn store_sessions(world: &World, count: usize) {
    world.exec(&["hi"], [Turn::text("done")]).expect(0);
    let journal = std::fs::read(world.journal()).unwrap();
    for number in 1..count {
        world.write(&format!("../home/.troupe/sessions/{number:010}/journal.jsonl"), &journal);
    }
}

/// `NODE_EXTRA_CA_CERTS` adds the server's root to the system's roots, so all of those are loaded.
fn start_over_https(world: &World) -> Duration {
    let stopwatch = Stopwatch::serve([]);
    let tls = Tls::in_front_of(&stopwatch.url);
    world.write("../home/root.pem", &tls.root_pem);
    let mut command = world.exec_command(&["hi"]);
    command.env("ANTHROPIC_BASE_URL", &tls.url);
    command.env("NODE_EXTRA_CA_CERTS", world.home.join("root.pem"));
    stopwatch.time(command).start
}

fn turns() {
    for (mode, auto) in [("direct", "high"), ("direct", "medium"), ("script", "high")] {
        let times = (0..size(5, 1)).flat_map(|_| run_echo_turns(mode, auto, size(40, 2)).turns);
        report(&format!("a turn in {mode} mode at --auto {auto}"), times.collect());
    }
}

/// Times turns that create many files. At `medium` the sandbox's broker creates each file.
fn measure_file_creation() {
    let files = size(2000, 5);
    for auto in ["high", "medium"] {
        let world = world();
        let turn = |number| {
            let command = format!(
                "mkdir {number} && cd {number} && for n in $(seq {files}); do echo > $n; done"
            );
            Turn::call("Execute", json!({"command": command}))
        };
        let stopwatch = Stopwatch::serve((0..size(15, 2)).map(turn));
        let timings = stopwatch.exec(&world, &["--auto", auto, "--tool-mode", "direct", "go"]);
        assert!(world.path(&format!("0/{files}")).exists());
        report(&format!("a turn that makes {files} files at --auto {auto}"), timings.turns);
    }
}

/// Times the journal's sync. In each pair of cases only the second has an effect, which needs a
/// sync.
fn measure_synced_turns() {
    let execute = |command: String| Turn::call("Execute", json!({"command": command}));
    let cases: [(&str, &dyn Fn(usize) -> Turn); 4] = [
        ("runs `echo`", &|number| execute(format!("echo {number}"))),
        ("runs `echo` into a file", &|number| execute(format!("echo {number} > file"))),
        ("reads a file", &|number| {
            Turn::call("Read", json!({"file_path": "file", "limit": number + 1}))
        }),
        ("writes a file", &|number| {
            Turn::call(
                "Create",
                json!({"file_path": format!("new-{number}"), "content": number.to_string()}),
            )
        }),
    ];
    for (name, turn) in cases {
        let run = |_| {
            let world = world();
            world.write("file", "text\n");
            world.configure("limits.snapshot_size = 0");
            let stopwatch = Stopwatch::serve((0..size(40, 2)).map(turn));
            stopwatch.exec(&world, &["--auto", "high", "--tool-mode", "direct", "go"]).turns
        };
        report(&format!("a turn that {name}"), (0..size(5, 1)).flat_map(run).collect());
    }
}

fn measure_long_session() {
    let last = size(2000, 40);
    let runs = Vec::from_iter((0..size(5, 1)).map(|_| run_echo_turns("direct", "high", last + 10)));
    for turn in [20, last] {
        let near =
            Vec::from_iter(runs.iter().flat_map(|run| &run.turns[turn - 10..turn + 10]).copied());
        println!("the 20 turns around turn {turn}: median {:.2?}", median(&near));
    }

    println!("the last request has {} KB", runs[0].last.body.len() / 1000);
}

fn run_echo_turns(mode: &str, auto: &str, count: usize) -> RunTimings {
    let echo = |number| {
        let input = json!({"command": format!("echo {number}")});
        match mode {
            "script" => Turn::script(&format!("text((await tools.Execute({input})).stdout)")),
            _ => Turn::call("Execute", input),
        }
    };
    let world = world();
    world.make_repository();
    let args = ["--auto", auto, "--tool-mode", mode, "go"];
    let timings = Stopwatch::serve((0..count).map(echo)).exec(&world, &args);
    let printed =
        timings.last.results().into_iter().map(|result| result.lines().next().unwrap().parse());
    assert!(printed.eq((0..count).map(Ok)));
    timings
}
