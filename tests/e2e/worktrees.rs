//! Worktrees, with the real git.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::{assert_ends, create, done, execute, orchestrate, requests_of, run_top, world};

fn repository() -> World {
    let world = world();
    world.configure("tool_mode = 'both'");
    world.write("shared.txt", "start\n");
    world.make_repository();
    world
}

fn branches(world: &World) -> String {
    world.sh("git branch --format='%(refname:short)' | tr '\\n' ' '")
}

#[test]
fn work_is_committed_on_its_branch_and_a_resume_goes_back_there() {
    let world = repository();
    world.write("shared.txt", "mine\n");
    let run = world
        .exec(
            &["-w", "--auto", "low", "-o", "json", "Add a file"],
            [create("new.txt", "1"), done()],
        )
        .expect(0);
    assert_has!(run.stderr, "without your uncommitted changes");
    let (result, id) = (run.json(), world.session_id());
    assert_eq!(result["branch"], format!("troupe/{id}"));
    assert_eq!(world.sh("git status --short"), " M shared.txt");

    let run =
        world.exec(&["-c", "--auto", "low", "Add another"], [create("more.txt", "2"), done()]);
    assert_has!(run.expect(0).stderr, &format!("on branch troupe/{id}"));
    assert_eq!(
        world.sh(&format!("git log --format=%s troupe/{id}")),
        "Add another\nAdd a file\nstart"
    );
    assert_eq!(world.sh(&format!("git show troupe/{id}:shared.txt")), "start");
    assert_has!(
        world.exec(&["-s", &id, "--cwd", "..", "more"], []).expect(2).stderr,
        "works in its worktree"
    );

    // The user clears the folder away, and the branch still has the work.
    world.sh(&format!("git worktree remove {}", result["worktree"]));
    world
        .exec(&["-s", &id, "look"], [Turn::call("Read", json!({"file_path": "more.txt"})), done()])
        .expect(0);
    assert_has!(world.server.last().results().last().unwrap(), "2");
    assert_has!(branches(&world), &id);
}

#[test]
fn an_untouched_one_is_removed_whatever_its_setup_made() {
    let world = repository();
    let args = [
        "-w",
        "--auto",
        "medium",
        "--set",
        "worktree.setup=echo ready > prepared",
        "-o",
        "json",
        "look",
    ];
    let result = world.exec(&args, [execute("cat prepared"), done()]).expect(0).json();
    assert_has!(world.server.last().results()[0], "ready");
    assert_eq!((&result["branch"], &*branches(&world)), (&json!(null), "main"));
    assert_eq!(world.sh("git worktree list | wc -l").trim(), "1");
}

#[test]
fn one_that_cannot_be_made_costs_nothing_and_leaves_nothing() {
    let world = world();
    assert_has!(world.exec(&["-w", "go"], []).expect(2).stderr, "needs a git repository");
    assert_has!(world.sessions(&["list"]).stdout, "No sessions yet");
    world.make_repository();
    let run = world.exec(&["-w", "--set", "worktree.setup=echo no network; exit 7", "go"], []);
    assert_has!(run.expect(1).stderr, "setup command", "7", "no network");

    let setup = format!("worktree.setup=echo $$ > {}; exec sleep 600", world.path("pid").display());
    let running = world.start(&["-w", "--set", &setup, "go"], []);
    let pid = world.await_line("pid");
    running.interrupt().expect(130);
    assert_ends(&pid);
    assert_eq!(branches(&world), "main");
}

#[test]
fn an_interrupt_keeps_the_work() {
    let world = repository();
    let command =
        format!("echo half > half.txt; echo > {}; sleep 600", world.path("../begun").display());
    let running = world.start(&["-w", "--auto", "medium", "-o", "json", "go"], [execute(&command)]);
    world.await_line("../begun");
    let branch = running.interrupt().expect(130).json()["branch"].clone();
    assert_eq!(world.sh(&format!("git show {branch}:half.txt")), "half");
}

#[test]
fn sub_agents_change_one_file_side_by_side() {
    let world = repository();
    let script = "const all = await Promise.all(['a', 'b', 'idle'].map(prompt => tools.Task({prompt, worktree: true})))
                  text(all.map(it => it.branch ?? 'none').join(' '))";
    orchestrate(&world, script, |request| match (&*request.prompt(), request.turn()) {
        (name @ ("a" | "b"), 1) => execute(&format!("echo {name} > shared.txt")),
        _ => done(),
    });
    let result = run_top(&world, &["--auto", "medium"]).expect(0).json();
    let named = Vec::from_iter(result["result"].as_str().unwrap().split(' '));
    let show = |branch| world.sh(&format!("git show {branch}:shared.txt"));
    assert_eq!(
        [&*show(named[0]), &*show(named[1]), named[2], &*show("main")],
        ["a", "b", "none", "start"]
    );
    assert_eq!(branches(&world).split(' ').count(), 3);
}

#[test]
fn a_task_starts_from_the_branches_it_needs_and_merge_joins_those_that_pass() {
    let world = repository();
    world.write("rows.csv", "name\none\n../two; -rf\n");
    let file = r#"
        [defaults]
        auto = "medium"
        worktree = true
        [[task]]
        id = "add {{name}}"
        each = "rows.csv"
        prompt = "add {{name}}"
        setup = 'printf %s "$ROW_name" > .name'
        [[task]]
        id = "list"
        needs = ["add *"]
        prompt = "list"
        [[task]]
        id = "clash"
        prompt = "clash"
        [[task]]
        id = "bad"
        prompt = "bad"
        verify = "false"
    "#;
    world.write("fleet.toml", file);
    world.server.follow(|request| {
        match (request.prompt().split_whitespace().next().unwrap(), request.turn()) {
            ("add", 1) => execute(r#"cp .name "added-$(wc -c < .name | tr -d ' ')""#),
            ("list", 1) => execute("ls added-* > shared.txt"),
            (name, 1) => execute(&format!("echo {name} > shared.txt")),
            _ => done(),
        }
    });
    assert_has!(
        world.fleet(&["run", "fleet.toml", "--id", "f"]).expect(1).stdout,
        "troupe/f/list",
        "fleet merge f"
    );
    assert_has!(requests_of(&world, "list")[0].prompt(), r#""branch":"troupe/f/add-two-rf--"#);

    let merge = world.fleet(&["merge", "f", "-o", "json"]).expect(1).json();
    assert_eq!(merge["conflicts"], json!([{"branch": "troupe/f/clash", "files": ["shared.txt"]}]));
    assert_eq!(merge["merged"].as_array().unwrap().len(), 3);
    assert_eq!(world.sh("git show troupe/f-merged:shared.txt"), "added-11\nadded-3");
    assert_eq!(world.sh("git show troupe/f-merged:added-11"), "../two; -rf");
    assert_eq!(
        world.sh("git show troupe/f/bad:shared.txt; git branch --show-current; cat shared.txt"),
        "bad\nmain\nstart"
    );
    assert_has!(
        world.fleet(&["merge"]).expect(1).stdout,
        "conflict  troupe/f/clash: shared.txt",
        "3 of 4"
    );
}
