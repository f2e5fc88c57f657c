//! What worktrees cost, and a fleet that is killed again and again.

use std::time::Duration;

use troupe_testkit::{Turn, World};

use crate::measure::{median, size, timed, world, write_sources};

const CONCURRENCY: usize = 8;

pub(crate) fn run() {
    fleet();
    kills();
}

pub(crate) fn repository(files: usize) -> World {
    let world = world();
    write_sources(&world, files);
    // An automatic garbage collection would make the `git gc` below fail.
    world.sh("git config --global gc.auto 0");
    world.make_repository();
    world.sh("git gc -q");
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script(&format!(
            "await tools.Create({{file_path: 'src/0/0/f0.rs', content: '{}'}})",
            request.prompt()
        )),
        _ => Turn::text("done"),
    });
    rustix::fs::sync();
    world
}

fn write_fleet(world: &World, tasks: usize, worktree: bool) {
    world.write(
        "../rows.csv",
        format!("n\n{}", String::from_iter((0..tasks).map(|n| format!("{n}\n")))),
    );
    let task = "id = 't{{n}}'\neach = 'rows.csv'\nprompt = '{{n}}'\nauto = 'medium'";
    world.write(
        "../fleet.toml",
        format!("concurrency = {CONCURRENCY}\n[[task]]\n{task}\nworktree = {worktree}"),
    );
}

fn count_checkouts(world: &World) -> usize {
    world.home.join(".troupe/worktrees").read_dir().unwrap().count()
}

/// Each task changes one file. A fleet of one round gives the cost of making the checkouts.
fn fleet() {
    let (files, tasks) = size((5000, 100), (50, 10));
    let time = |tasks, worktree| {
        let world = repository(files);
        write_fleet(&world, tasks, worktree);
        (timed(|| world.fleet(&["run", "../fleet.toml"]).expect(0)).0, world)
    };
    let runs =
        |tasks, worktree| median(&Vec::from_iter((0..size(3, 1)).map(|_| time(tasks, worktree).0)));
    let [first_round, whole, without] =
        [runs(CONCURRENCY, true), runs(tasks, true), runs(tasks, false)];
    let later = (tasks - CONCURRENCY) as u32;
    let each = whole.saturating_sub(first_round) / later;
    println!("{tasks} tasks on {files} files: {whole:.2?}, and {without:.2?} with no worktrees");
    println!("the first {CONCURRENCY} take {first_round:.2?}, and each later one {each:.0?}");
    let world = time(tasks, true).1;
    assert!(count_checkouts(&world) <= CONCURRENCY);

    let megabytes = |folder| world.sh(&format!("du -sm {folder} | cut -f1"));
    println!(
        "{} checkouts; {} MB in all, for a project of {} MB",
        count_checkouts(&world),
        megabytes("~/.troupe"),
        megabytes("src")
    );
}

fn kills() {
    let (files, tasks, kills) = size((1000, 400, 100), (50, 10, 3));
    let world = repository(files);
    write_fleet(&world, tasks, true);
    let mut random = fastrand::Rng::with_seed(1);
    let mut running = world.start_fleet(&["run", "../fleet.toml", "--id", "f"]);
    running.await_stderr("fleet f");
    let mut while_running = 0;
    for _ in 0..kills {
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        while_running += usize::from(running.child.try_wait().unwrap().is_none());
        drop(running);
        world.server.allow_rewrite();
        running = world.start_fleet(&["resume", "f"]);
    }

    running.wait().expect(0);
    for number in 0..tasks {
        let branch = format!("troupe/f/t{number}");
        let seen = world
            .sh(&format!("git diff --name-only main {branch}; git show {branch}:src/0/0/f0.rs"));
        assert_eq!(seen, format!("src/0/0/f0.rs\n{number}"));
    }
    assert_eq!(world.sh("git branch | wc -l").trim(), (tasks + 1).to_string());
    assert!(
        count_checkouts(&world) <= CONCURRENCY,
        "{} checkouts are left",
        count_checkouts(&world)
    );

    world.sh(
        "git fsck --no-progress --no-dangling; ! grep -l session ~/.troupe/checkouts/*/record.json",
    );
    println!(
        "killed {while_running} times: all {tasks} diffs are right, and {} idle checkouts are left",
        count_checkouts(&world)
    );
}
