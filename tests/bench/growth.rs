//! Each kind of input at two sizes, the second ten times the first and near its limit. The time and
//! the peak memory are those of the whole process, minus those of a run with minimal input.

use std::time::Duration;

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::measure::{median, size, timed, world};
use crate::processes::Process;
use crate::stopwatch::Stopwatch;

/// The elapsed time, and the peak memory in kilobytes.
type Cost = (Duration, u64);
/// A name, the larger size, and a function that measures a given size.
type Case = (&'static str, usize, fn(&World, usize) -> Cost);

const LINE: &str = "let value = compute(1234, \"a line of fifty bytes\")\n";

const CASES: [Case; 12] = [
    ("lines of a prompt", 40_000, |world, lines| {
        world.write("prompt.md", LINE.repeat(lines));
        exec(world, &["-f", "prompt.md"], [], "")
    }),
    ("lines of a response", 40_000, |world, lines| {
        let said = Turn::script("text('seen')").with_text(&LINE.repeat(lines));
        exec(world, &["go"], [said], "seen")
    }),
    ("lines of a Script", 40_000, |world, lines| {
        let source = format!("let n = 0\n{}text(n)", "n += 1\n".repeat(lines));
        script(world, &source, lines)
    }),
    ("calls of a Script", 50_000, |world, calls| {
        world.write("a.txt", "a");
        let read = "n += (await tools.Read({file_path: 'a.txt'})).length";
        script(world, &format!("let n = 0; while (n < {calls}) {read}; text(n)"), calls)
    }),
    ("lines to Read", 600_000, |world, lines| {
        world.write("a.txt", LINE.repeat(lines));
        script(world, "text((await tools.Read({file_path: 'a.txt'})).length)", LINE.len() * lines)
    }),
    ("lines around an Edit", 600_000, |world, lines| {
        world.write("a.txt", LINE.repeat(lines) + "old\n");
        let edit = "await tools.Edit({file_path: 'a.txt', old_str: 'old', new_str: 'new'})";
        script(world, &format!("{edit}; text(1)"), 1)
    }),
    ("hunks of a patch", 20_000, |world, hunks| {
        world.write("a.txt", String::from_iter((0..hunks).map(|n| format!("at {n}\nold {n}\n"))));
        let body = (0..hunks).map(|n| format!("@@\n at {n}\n-old {n}\n+new {n}\n"));
        let body = String::from_iter(body);
        let patch = format!("*** Begin Patch\n*** Update File: a.txt\n{body}*** End Patch");
        script(world, &format!("await tools.ApplyPatch({}); text(1)", json!({"input": patch})), 1)
    }),
    ("matches of a Grep", 100_000, |world, lines| {
        world.write("a.txt", LINE.repeat(lines));
        script(world, "text((await tools.Grep({pattern: 'fifty'})).matches.length)", lines)
    }),
    ("words of a command", 20_000, |world, words| {
        let input = json!({"command": format!("echo {}| wc -w", "word ".repeat(words))});
        script(world, &format!("text((await tools.Execute({input})).stdout.trim())"), words)
    }),
    ("lines that a command prints", 2_000_000, |world, lines| {
        let input = json!({"command": format!("yes '{}' | head -{lines}", LINE.trim())});
        script(world, &format!("text((await tools.Execute({input})).exit_code)"), 0)
    }),
    ("rules in a config", 20_000, |world, rules| {
        let rules = Vec::from_iter((0..rules).map(|n| format!("Execute(program{n} *)")));
        world.configure(format!("permissions.deny = {rules:?}"));
        script(world, "text((await tools.Execute({command: 'true'})).exit_code)", 0)
    }),
    ("rows of a fleet", 100_000, check_fleet),
];

pub(crate) fn run() {
    for (name, most, case) in CASES {
        let most = size(most, 100);
        let [least, tenth, whole] = [1, most / 10, most].map(|count| {
            let costs = (0..size(3, 1)).map(|_| case(&world(), count));
            let (times, memories): (Vec<_>, Vec<_>) = costs.unzip();
            (median(&times).as_secs_f64() * 1e3, *memories.iter().max().unwrap() as f64 / 1e3)
        });
        let [(ms, mb), (more_ms, more_mb)] =
            [tenth, whole].map(|(ms, mb)| (ms - least.0, mb - least.1));
        println!(
            "{} and {most} {name}: {ms:.0} and {more_ms:.0} ms ({:.1} times), {mb:.1} and {more_mb:.1} MB",
            most / 10,
            more_ms / ms
        );
    }
}

/// Measures one `troupe exec`, whose last tool result must start with `expected`.
fn exec(world: &World, args: &[&str], turns: impl Into<Vec<Turn>>, expected: &str) -> Cost {
    let args = [&["--auto", "medium"], args].concat();
    let timings = Stopwatch::serve(turns.into()).exec(world, &args);
    let result = timings.last.results().pop().unwrap_or_default();
    assert!(result.starts_with(expected), "{result:.500}");
    (timings.whole, timings.peak_kilobytes)
}

fn script(world: &World, source: &str, prints: usize) -> Cost {
    exec(world, &["go"], [Turn::script(source)], &format!("{prints}\n"))
}

fn check_fleet(world: &World, rows: usize) -> Cost {
    world.write("rows.csv", (0..rows).fold("n\n".to_owned(), |all, n| all + &format!("{n}\n")));
    world.write("fleet.toml", "[[task]]\nid = 't{{n}}'\neach = 'rows.csv'\nprompt = 'Do {{n}}.'");
    let mut peak = 0;
    let (took, finished) = timed(|| {
        let mut running = world.start_fleet(&["run", "--dry-run", "fleet.toml"]);
        while running.child.try_wait().unwrap().is_none() {
            peak = peak.max(Process(running.child.id()).status("VmHWM"));
            std::thread::sleep(Duration::from_micros(500));
        }

        running.wait()
    });
    assert_has!(finished.expect(0).stdout, &format!("{rows} task"));
    (took, peak)
}
