//! `troupe gc` and `troupe fleet rm`.

use troupe_testkit::{World, assert_has};

use crate::worktrees::{RUN_FLEET, branches, checkouts, each_task_runs, repository, write_fleet};
use crate::{done, execute};

const ALL: [&str; 3] = ["gc", "--older-than", "0s"];

fn exec(world: &World, flags: &[&str], command: &str) -> String {
    world.server.allow_rewrite();
    world
        .exec(&[flags, &["--auto", "medium", "go"]].concat(), [execute(command), done()])
        .expect(0);
    world.session_id()
}

fn sessions(world: &World) -> String {
    world.sh("ls ~/.troupe/sessions | xargs")
}

fn with_fleet() -> World {
    let world = repository();
    write_fleet(&world, 3, 1, "");
    each_task_runs(&world, "echo $ROW_n > file-$ROW_n");
    world.fleet(&RUN_FLEET).expect(0);
    world
}

#[test]
fn old_sessions_go_with_their_snapshots_and_recent_ones_can_still_be_rewound() {
    let world = repository();
    let old = exec(&world, &[], "head -c 300000 /dev/urandom > noise");
    world.sh(&format!("rm noise; touch -t 202001010000 ~/.troupe/sessions/{old}/journal.jsonl"));
    let recent = exec(&world, &[], "rm shared.txt");
    assert_has!(world.run(&["gc", "--dry-run"]).expect(0).stdout, "Would remove 1 session", &old);
    assert_has!(sessions(&world), &old);

    let report = world.run(&["gc", "-o", "json"]).expect(0).json();
    assert!(report["freed_bytes"].as_u64().unwrap() > 300_000, "{report}");
    assert_eq!(sessions(&world), recent);

    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.read("shared.txt"), "start\n");

    exec(&world, &[], "touch more");

    assert_has!(world.run(&ALL).expect(0).stdout, "2 sessions", "snapshots of 1 project", "Freed");
    assert_eq!(world.sh("cd ~/.troupe; find sessions snapshots -mindepth 1"), "");
    assert_has!(world.run(&ALL).expect(0).stdout, "Nothing to remove");
}

#[test]
fn unmerged_work_of_every_kind_stays_and_merged_work_goes() {
    let world = repository();
    world.write(".git/info/exclude", "*.pdf\n");
    let [merged, squashed, unmerged, edited, ignored] =
        ["touch a", "touch b", "touch c", "touch d", "touch report.pdf"]
            .map(|command| exec(&world, &["-w"], command));
    world.sh(&format!(
        "git merge -q troupe/{merged} troupe/{edited}; git merge -q --squash troupe/{squashed} >/dev/null 2>&1; git commit -qm squash
         echo mine > ~/.troupe/worktrees/{edited}/d"
    ));
    let said = world.run(&ALL).expect(0).stdout;
    assert_has!(
        said,
        &format!("troupe/{unmerged} in"),
        &format!("{edited} has work that is on no branch")
    );

    let mut kept = [unmerged, edited, ignored];
    kept.sort();
    assert_eq!(sessions(&world), kept.join(" "));
    assert_eq!(branches(&world), format!("main troupe/{}", kept.join(" troupe/")));
    assert_eq!(checkouts(&world), 2);
}

#[test]
fn what_is_running_is_left_alone() {
    let world = repository();
    write_fleet(&world, 1, 1, "");
    each_task_runs(&world, "echo > begun; until [ -e go-on ]; do sleep 0.02; done");
    let running = world.start_fleet(&RUN_FLEET);
    let begun = troupe_testkit::eventually("the task", || {
        world.sh("ls ~/.troupe/worktrees/*/begun || true").lines().next().map(str::to_owned)
    });
    assert_has!(world.run(&ALL).expect(0).stdout, "Nothing to remove");

    world.fleet(&["rm", "f", "--force"]).expect(1);
    world.write(&begun.replace("begun", "go-on"), "");
    running.wait().expect(0);
}

#[test]
fn a_fleet_stays_whole_until_its_work_is_merged() {
    let world = with_fleet();
    world.fleet(&["merge", "f"]).expect(0);
    assert_has!(world.run(&ALL).expect(0).stdout, "Kept, of fleet f", "1 checkout");

    world.fleet(&["status", "f"]).expect(0);
    world.sh("git merge -q troupe/f-merged");
    assert_has!(world.run(&ALL).expect(0).stdout, "1 fleet", "3 sessions", "4 branches");
    assert_eq!((branches(&world), sessions(&world)), ("main".into(), String::new()));
}

#[test]
fn a_fleet_that_is_named_goes_and_its_unmerged_branches_only_by_force() {
    let world = with_fleet();
    world.fleet(&["merge", "f"]).expect(0);
    assert_has!(
        world.fleet(&["rm", "f"]).expect(0).stdout,
        "3 branches",
        "troupe/f-merged in",
        "Freed"
    );
    assert_eq!((branches(&world).as_str(), checkouts(&world)), ("main troupe/f-merged", 0));
    assert_has!(world.fleet(&["rm", "f"]).expect(2).stderr, "f");

    let world = with_fleet();
    world.fleet(&["rm", "f"]).expect(0);
    assert_eq!(branches(&world), "main troupe/f/t1 troupe/f/t2 troupe/f/t3");

    let world = with_fleet();
    world.fleet(&["rm", "f", "--force"]).expect(0);
    assert_eq!((branches(&world), sessions(&world)), ("main".into(), String::new()));
}

#[test]
fn work_that_is_only_checked_out_or_lies_among_caches_stays() {
    let world = repository();
    world.write(".git/info/exclude", "build/\n");
    world
        .exec(&["-w", "--auto", "low", "go"], [crate::create("build/report", ""), done()])
        .expect(0);
    let looked_at = exec(&world, &["-w"], "touch a");
    world.sh(&format!("git checkout -q --detach troupe/{looked_at}"));
    world.run(&ALL).expect(0);
    world.sh(&format!("git rev-parse troupe/{looked_at}; ls ~/.troupe/worktrees/*/build/report"));
}

#[test]
fn a_checkout_stays_while_another_session_is_open_in_it() {
    let world = repository();
    let owner = exec(&world, &["-w"], "touch work");
    let folder =
        world.sh(&format!("git merge -q troupe/{owner}; echo ~/.troupe/worktrees/{owner}"));
    world.server.allow_rewrite();
    let turns = [execute("git log --format=%s > log"), done()];
    world.exec(&["--cwd", &folder, "--auto", "medium", "go"], turns).expect(0);
    assert_has!(world.sh(&format!("cat {folder}/log; rm {folder}/log")), "Add work");

    let command = format!("echo > {}; sleep 600", world.path("begun").display());
    world.server.allow_rewrite();
    let running = world.start(&["--cwd", &folder, "--auto", "high", "go"], [execute(&command)]);
    world.await_line("begun");
    assert_has!(world.run(&ALL).expect(0).stdout, "is in use");
    assert_eq!(checkouts(&world), 1);

    drop(running);
    world.run(&ALL).expect(0);
    assert_eq!(checkouts(&world), 0);
}
