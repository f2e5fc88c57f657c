//! A worktree, from its creation to its removal.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::{branches, repository};
use crate::{assert_ends, create, done, execute, orchestrate, requests_of, run_top, world};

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
    assert_has!(run.stderr, "without your uncommitted changes to shared.txt");

    let result = run.json();
    let id = world.session_id();
    assert_eq!(result["branch"], format!("troupe/{id}"));
    assert_eq!(world.sh("git status --short"), " M shared.txt");

    let run =
        world.exec(&["-c", "--auto", "low", "Add another"], [create("more.txt", "2"), done()]);
    let [place, way] = ["on branch", "git merge"].map(|words| format!("{words} troupe/{id}"));
    assert_has!(run.expect(0).stderr, &place, &way);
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
    world.sh(&format!("rm -rf {}", result["worktree"]));
    world
        .exec(&["-s", &id, "look"], [Turn::call("Read", json!({"file_path": "more.txt"})), done()])
        .expect(0);
    assert_has!(world.server.last().results().last().unwrap(), "2");
    assert_has!(branches(&world), &id);
}

#[test]
fn an_untouched_worktree_is_removed_whatever_its_setup_made() {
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
    assert_eq!(world.sh("find ~/.troupe/worktrees ~/.troupe/checkouts -mindepth 1 -type d"), "");
}

#[test]
fn a_worktree_that_cannot_be_made_costs_nothing_and_leaves_nothing() {
    let world = world();
    assert_has!(world.exec(&["-w", "go"], []).expect(2).stderr, "needs a git repository");
    assert_has!(world.sessions(&["list"]).stdout, "No sessions yet");

    world.make_repository();
    let run = world.exec(&["-w", "--set", "worktree.setup=echo no network; exit 7", "go"], []);
    assert_has!(run.expect(1).stderr, "setup command", "7", "no network");

    let setup = format!(
        "worktree.setup=echo $$ $(readlink /proc/self/ns/pid) > {}; exec sleep 600",
        world.path("pid").display()
    );
    let running = world.start(&["-w", "--auto", "high", "--set", &setup, "go"], []);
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
    let running = world.start(&["-w", "--auto", "high", "-o", "json", "go"], [execute(&command)]);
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
    world.server.respond_with(|request| {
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

#[test]
fn work_that_git_ignores_outlives_later_runs() {
    let world = repository();
    world.write(".git/info/exclude", "dist/\n");
    let args = [
        "-w",
        "--auto",
        "medium",
        "--set",
        "worktree.setup=mkdir dist; touch dist/old",
        "-o",
        "json",
        "go",
    ];
    let folder =
        world.exec(&args, [execute("echo work > dist/new"), done()]).expect(0).json()["worktree"]
            .clone();
    world.exec(&["-c", "thanks"], [done()]).expect(0);
    assert_eq!(world.sh(&format!("cat {folder}/dist/new")), "work");
}

#[test]
fn a_fork_branches_off() {
    let world = repository();
    world.exec(&["-w", "--auto", "low", "go"], [create("first", "1"), done()]).expect(0);
    let original = world.session_id();
    let run = world.exec(
        &["--fork", &original, "--auto", "low", "-o", "json", "more"],
        [create("second", "2"), done()],
    );
    let files =
        |branch: String| world.sh(&format!("git ls-tree --name-only {branch} | tr '\\n' ' '"));
    assert_eq!(files(run.expect(0).json()["branch"].to_string()), "first second shared.txt");
    assert_eq!(files(format!("troupe/{original}")), "first shared.txt");
}

#[test]
fn a_task_may_need_one_in_another_repository_and_fails_if_its_work_cannot_be_committed() {
    let world = repository();
    world.sh("git clone -q . ../other");
    let task = |id: &str, rest: &str| format!("[[task]]\nid = '{id}'\nprompt = '{id}'\n{rest}\n");
    let tasks =
        [task("here", ""), task("there", "cwd = '../other'\nneeds = ['here']"), task("broken", "")];
    world.write(
        "fleet.toml",
        format!("[defaults]\nauto = 'medium'\nworktree = true\n{}", tasks.concat()),
    );
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        // A lock file left by a killed git does not prevent the commit.
        ("here", 1) => execute("touch new $(git rev-parse --git-dir)/index.lock"),
        ("broken", 1) => execute("touch new; echo damaged > $(git rev-parse --git-dir)/index"),
        (_, 1) => execute("touch new"),
        _ => done(),
    });
    let run = world.fleet(&["run", "fleet.toml", "-o", "json"]).expect(1);
    assert_has!(run.stdout, "could not be committed", "index file");
    assert_has!(run.stderr, "2 done, 1 failed");
    assert_eq!(world.fleet(&["merge", "-o", "json"]).expect(0).json_lines().len(), 2);
}

#[test]
fn changes_in_a_submodule_are_kept_and_said_to_be_uncommitted() {
    let world = repository();
    let git = "git -c protocol.file.allow=always -c user.name=T -c user.email=t@example.com";
    world.sh(&format!(
        "git clone -q . ../lib; {git} submodule -q add ../lib lib; {git} commit -qm lib"
    ));
    for (setup, command, is_kept) in [
        (format!("{git} submodule update --init"), "cat lib/shared.txt", false),
        (format!("{git} submodule update --init"), "echo fixed > lib/shared.txt", true),
        ("true".into(), "echo new > lib/new.txt", true),
    ] {
        world.server.allow_rewrite();
        let args = [
            "-w",
            "--auto",
            "medium",
            "--set",
            &format!("worktree.setup='{setup}'"),
            "-o",
            "json",
            "go",
        ];
        let result = world.exec(&args, [execute(command), done()]).expect(0).json();
        assert_eq!(result["worktree"].is_string(), is_kept, "{command}");
        assert_eq!(
            result["uncommitted"].to_string().contains("submodule lib"),
            is_kept,
            "{result}"
        );
    }
}

#[test]
fn going_on_after_a_merge_starts_from_the_merged_code() {
    let world = repository();
    let result = world
        .exec(&["-w", "--auto", "low", "-o", "json", "go"], [create("new", "merged"), done()])
        .expect(0)
        .json();
    let branch = &result["branch"];
    world.sh(&format!(
        "git merge -q {branch}; git branch -qd {branch}; echo later > new; git commit -qam later"
    ));
    world.exec(&["-c", "--auto", "medium", "more"], [execute("cat new"), done()]).expect(0);
    assert!(world.server.last().results()[1].starts_with("later"));
}

#[test]
fn a_fleet_takes_no_notice_of_where_the_user_goes_meanwhile() {
    let world = repository();
    let leave = format!(
        "cd {}; git checkout -qb wip; touch wip; git add wip; git -c user.name=T -c user.email=t@example.com commit -qm wip",
        world.project.display()
    );
    let tasks = format!(
        "[[task]]\nid = 'a'\nauto = 'high'\nverify = '{leave}'\n[[task]]\nid = 'b'\nverify = 'test ! -e wip'"
    );
    world.write(
        "fleet.toml",
        format!("concurrency = 1\n[defaults]\nworktree = true\nprompt = 'go'\n{tasks}"),
    );
    world.server.respond_with(|_| done());
    world.fleet(&["run", "fleet.toml"]).expect(0);
}
