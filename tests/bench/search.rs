//! Grep and Glob compared with ripgrep, and a Script that reads many files. Troupe's time is a
//! whole turn, and ripgrep's is its whole process.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use troupe_testkit::{Turn, World};

use crate::measure::{median, report, size, timed, world, write_sources};
use crate::stopwatch::Stopwatch;

pub(crate) fn run() {
    let world = world();
    let files = size(100_000, 400);
    write_sources(&world, files);
    world.write(".gitignore", "target/\n*.log\nnode_modules/\n");
    world.sh("git init -q");
    rustix::fs::sync();
    println!("{files} files; {}", world.sh("rg --version | head -1"));

    for pattern in [r"function_77\(", r"compute\(\d*777, .item 2[34]", r"fn \w+0\("] {
        let call = format!("(await tools.Grep({})).matches", json!({"pattern": pattern}));
        compare(&world, &format!("Grep {pattern}"), &call, &["--line-number", pattern]);
    }

    for pattern in ["**/f77*", "**/*.rs"] {
        let call = format!("(await tools.Glob({}))", json!({"patterns": [pattern]}));
        compare(&world, &format!("Glob {pattern}"), &call, &["--files", "--glob", pattern]);
    }

    read(&world, files / 10);
}

/// Times `call` against ripgrep with `args`. Both must find the same number of items.
fn compare(world: &World, name: &str, call: &str, args: &[&str]) {
    let mut rg = Command::new("rg");
    rg.args(["--hidden", "--no-config", "--glob", "!.git"]).args(args).arg(".");
    rg.current_dir(&world.project).env("HOME", &world.home);
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut found = 0;
    for _ in 0..size(11, 1) {
        let (took, output) = timed(|| rg.output().unwrap());
        found = output.stdout.iter().filter(|&&byte| byte == b'\n').count();
        theirs.push(took);
        ours.push(script(world, &format!("text({call}.length)"), found));
    }

    let ours = median(&ours);
    let theirs = median(&theirs);
    let ratio = ours.div_duration_f64(theirs);
    println!("{name}, {found} found: {ours:.0?}; rg {theirs:.0?}; {ratio:.2} times");
}

fn read(world: &World, count: usize) {
    let paths = format!("(await tools.Glob({{patterns: ['src/0/**']}})).slice(0, {count})");
    let read = "tools.Read({file_path})";
    let ways = [
        ("at once", format!("const texts = await Promise.all({paths}.map(file_path => {read}))")),
        (
            "in turn",
            format!("const texts = []; for (const file_path of {paths}) texts.push(await {read})"),
        ),
    ];
    for (name, source) in ways {
        let source = format!("{source}\ntext(texts.filter(it => it.startsWith('fn ')).length)");
        let times = (0..size(5, 1)).map(|_| script(world, &source, count));
        report(&format!("a Script that finds and reads {count} files {name}"), times.collect());
    }
}

/// Times a Script that must print `expected`. An empty Script runs first, since most Scripts in a
/// session are not its first.
fn script(world: &World, source: &str, expected: usize) -> Duration {
    let timings = Stopwatch::serve(["0", source].map(Turn::script)).exec(world, &["go"]);
    assert_eq!(timings.last.results()[1].lines().next(), Some(&*expected.to_string()));
    timings.turns[1]
}
