//! One agent's start and turns, in the settings that users meet.

use std::time::Duration;

use serde_json::json;
use troupe_testkit::{Tls, Turn, World};

use crate::measure::{median, report, size, world, write_sources};
use crate::stopwatch::{Laps, Stopwatch};

pub(crate) fn run() {
    starts();
    turns();
    file_making();
    synced_turns();
    long_session();
}

/// The cases take turns, so that they share whatever else the machine is doing.
fn starts() {
    let (files, sessions) = (size(100_000, 100), size(10_000, 10));
    let [empty, large, crowded] = [(); 3].map(|()| world());
    write_sources(&large, files);
    [&empty, &large, &crowded].into_iter().for_each(World::make_repository);
    store_sessions(&crowded, sessions);
    rustix::fs::sync();

    let plain = |world| Stopwatch::playing([]).exec(world, &["hi"]).start;
    let cases: [(String, &dyn Fn() -> Duration); 4] = [
        ("in an empty repository".into(), &|| plain(&empty)),
        ("over HTTPS".into(), &|| start_over_https(&empty)),
        (format!("among {files} files"), &|| plain(&large)),
        (format!("with {sessions} stored sessions"), &|| plain(&crowded)),
    ];
    let rounds = Vec::from_iter((0..size(41, 1)).map(|_| cases.each_ref().map(|(_, time)| time())));
    for (index, (name, _)) in cases.iter().enumerate() {
        report(&format!("start {name}"), rounds.iter().map(|round| round[index]).collect());
    }
}

/// One is real, and the rest are copies of its journal.
fn store_sessions(world: &World, count: usize) {
    world.exec(&["hi"], [Turn::text("done")]).expect(0);
    let journal = std::fs::read(world.journal()).unwrap();
    for number in 1..count {
        world.write(&format!("../home/.troupe/sessions/{number:010}/journal.jsonl"), &journal);
    }
}

/// This variable adds the server's root to the system's, which are all loaded.
fn start_over_https(world: &World) -> Duration {
    let stopwatch = Stopwatch::playing([]);
    let tls = Tls::before(&stopwatch.url);
    world.write("../home/root.pem", &tls.root_pem);
    let mut command = world.exec_command(&["hi"]);
    command.env("ANTHROPIC_BASE_URL", &tls.url);
    command.env("NODE_EXTRA_CA_CERTS", world.home.join("root.pem"));
    stopwatch.time(command).start
}

fn turns() {
    for (mode, auto) in [("direct", "high"), ("direct", "medium"), ("script", "high")] {
        let times = (0..size(5, 1)).flat_map(|_| echoes(mode, auto, size(40, 2)).turns);
        report(&format!("a turn in {mode} mode at --auto {auto}"), times.collect());
    }
}

/// At `medium` the sandbox's broker makes each of these files.
fn file_making() {
    let files = size(2000, 5);
    for auto in ["high", "medium"] {
        let world = world();
        let turn = |number| {
            let command = format!(
                "mkdir {number} && cd {number} && for n in $(seq {files}); do echo > $n; done"
            );
            Turn::call("Execute", json!({"command": command}))
        };
        let stopwatch = Stopwatch::playing((0..size(15, 2)).map(turn));
        let laps = stopwatch.exec(&world, &["--auto", auto, "--tool-mode", "direct", "go"]);
        assert!(world.path(&format!("0/{files}")).exists());
        report(&format!("a turn that makes {files} files at --auto {auto}"), laps.turns);
    }
}

/// Each pair differs only in that the second has an effect, which the journal is synced for.
fn synced_turns() {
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
            let stopwatch = Stopwatch::playing((0..size(40, 2)).map(turn));
            stopwatch.exec(&world, &["--auto", "high", "--tool-mode", "direct", "go"]).turns
        };
        report(&format!("a turn that {name}"), (0..size(5, 1)).flat_map(run).collect());
    }
}

fn long_session() {
    let last = size(2000, 40);
    let runs = Vec::from_iter((0..size(5, 1)).map(|_| echoes("direct", "high", last + 10)));
    for turn in [20, last] {
        let near =
            Vec::from_iter(runs.iter().flat_map(|run| &run.turns[turn - 10..turn + 10]).copied());
        println!("the 20 turns around turn {turn}: median {:.2?}", median(&near));
    }
    println!("the last request has {} KB", runs[0].last.body.len() / 1000);
}

fn echoes(mode: &str, auto: &str, count: usize) -> Laps {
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
    let laps = Stopwatch::playing((0..count).map(echo)).exec(&world, &args);
    let said = laps.last.results().into_iter().map(|it| it.lines().next().unwrap().parse());
    assert!(said.eq((0..count).map(Ok)));
    laps
}
