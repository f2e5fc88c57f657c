//! Snapshots: what a session changed by any means, and undoing it.

use serde_json::{Value, json};
use troupe_testkit::{Turn, World, assert_has};

use crate::worktrees::repository;
use crate::{create, done, execute, world};

/// Lists every file outside git's own folders, with its kind, mode and checksum.
fn contents(world: &World) -> String {
    world.sh(r#"find . -name .git -prune -o ! -type d -print | sort | while read -r file; do
                  echo "$(ls -ld "$file" | cut -c1-10) $file $(readlink "$file" || cksum < "$file")"; done"#)
}

fn run(world: &World, turns: impl IntoIterator<Item = Turn>) -> Value {
    world.server.allow_rewrite();
    let args = ["--auto", "high", "--tool-mode", "both", "-o", "json", "go"];
    world.exec(&args, turns.into_iter().chain([done()])).expect(0).json()
}

fn changed(world: &World, result: &Value) -> String {
    let paths =
        result["files_changed"].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
    Vec::from_iter(paths.map(|path| &path[world.project.as_os_str().len() + 1..])).join(" ")
}

/// Runs `script`, as the user would, just before the model responds with `turn`.
fn after_user_runs(world: &World, script: &str, turn: Turn) -> Turn {
    let project = world.project.clone();
    let script = format!("sleep 0.05; {script}; sleep 0.05");
    turn.before_response(move || {
        assert!(
            std::process::Command::new("sh")
                .args(["-ec", &script])
                .current_dir(&project)
                .status()
                .unwrap()
                .success()
        )
    })
}

#[test]
fn whatever_a_command_does_to_files_is_undone_and_the_undoing_too() {
    for is_in_git in [true, false] {
        let world = if is_in_git { repository() } else { world() };
        world.sh(r"mkdir -p folder/deep moved linked; echo 1 > folder/deep/a; echo 2 > moved/b; echo 3 > file; echo 4 > linked/c
                   printf 'a\r\n\0\377' > binary; echo key > private; chmod 600 private; echo 5 > fixed; chmod 444 fixed
                   ln -s file link; echo 6 > 'two words'; git init -q nested; echo 7 > nested/d; echo '* text' > .gitattributes");
        let before = contents(&world);
        let command = "rm -rf folder file private binary link linked 'two words' nested/d; echo now > folder; mkdir -p file/new; touch file/new/e
                       mv moved elsewhere; ln -s .. linked; echo plain > link; chmod 644 fixed; echo changed > fixed; chmod 400 fixed";
        let result = run(&world, [execute(command)]);
        assert_has!(changed(&world, &result), "elsewhere/b", "moved/b", "nested/d", "private");

        let after = contents(&world);
        assert_has!(world.sessions(&["rewind", "--files"]).expect(0).stdout, "--undo");
        assert_eq!(contents(&world), before);
        assert!(!world.path("elsewhere").exists());

        world.sessions(&["rewind", "--undo"]).expect(0);
        assert_eq!(contents(&world), after);
    }
}

#[test]
fn discarding_the_users_work_loses_nothing_even_what_they_wrote_during_the_run() {
    let world = repository();
    world.sh("echo '*.gen' > .gitignore; echo old > kept.gen; git add -f .; git commit -qm more
              echo stashed > shared.txt; git stash -q; echo mine > kept.gen; echo untracked > new");
    let git_state = || world.sh("git for-each-ref; git stash list; git count-objects");
    let before = git_state();
    let discard = after_user_runs(
        &world,
        "echo later > shared.txt",
        execute("git reset -q --hard && git clean -qfd"),
    );
    run(&world, [execute("touch first"), discard]);
    assert_eq!(world.sh("git status --short"), "");

    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(
        world.sh("cat shared.txt kept.gen new; ls | xargs"),
        "later\nmine\nuntracked\nkept.gen new shared.txt"
    );
    assert_eq!(git_state(), before);
}

#[test]
fn a_snapshot_leaves_the_index_alone() {
    let world = repository();
    world.sh("echo staged > shared.txt; git add .; echo more > shared.txt");
    let index = world.sh("cksum .git/index; ls .git");
    run(&world, [execute("rm shared.txt")]);
    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(
        (world.sh("cksum .git/index; ls .git"), world.read("shared.txt")),
        (index, "more\n".into())
    );
}

#[test]
fn hooks_and_sub_agents_count_and_the_diff_can_be_applied() {
    let world = repository();
    world.configure("[[hooks.PostToolUse]]\nmatcher = 'Create'\ncommand = 'echo formatted >> shared.txt'\n[[hooks.Stop]]\ncommand = 'touch by-hook'");
    let before = contents(&world);
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        ("go", 1) => create("shared.txt", "edited\n"),
        ("go", 2) => Turn::call("Task", json!({"prompt": "child"})),
        ("child", 1) => create("by-tool", "")
            .and_call("Execute", json!({"command": "printf '\\0\\1' > by-command"})),
        _ => done(),
    });
    let result = world
        .exec(&["--auto", "medium", "--tool-mode", "both", "-o", "json", "go"], [])
        .expect(0)
        .json();
    assert_eq!(changed(&world, &result), "by-command by-hook by-tool shared.txt");

    let after = contents(&world);
    world.write("../patch", world.sessions(&["diff"]).expect(0).stdout);
    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(contents(&world), before);
    assert_has!(world.sessions(&["diff"]).expect(0).stderr, "has changed no files");

    world.sh("git apply ../patch");
    assert_eq!(contents(&world), after);
}

#[test]
fn what_the_user_changes_is_not_the_sessions_and_is_never_lost_unasked() {
    let world = repository();
    world.write(".gitignore", ".env\n");
    world.write(".env", "PORT=1");
    let last = after_user_runs(&world, "echo during > users", execute("touch second"));
    let result = run(&world, [execute("echo agent > shared.txt; rm .gitignore"), last]);
    assert_eq!(changed(&world, &result), ".gitignore second shared.txt");

    world.write("shared.txt", "afterwards");
    assert_has!(world.sessions(&["rewind", "--files"]).expect(1).stderr, "shared.txt. --force");

    world.sessions(&["rewind", "--files", "--force"]).expect(0);
    assert_eq!(world.sh("cat shared.txt users .env"), "start\nduring\nPORT=1");

    world.sessions(&["rewind", "--undo"]).expect(0);
    assert_eq!(world.read("shared.txt"), "afterwards");
}

#[test]
fn each_prompt_is_a_point_to_go_back_to() {
    let world = world();
    run(&world, [execute("echo 1 > a")]);
    for number in [2, 3] {
        world.write(&format!("users-{number}"), "");
        world
            .exec(
                &["-c", "--auto", "high", "more"],
                [execute(&format!("echo {number} >> a")), done()],
            )
            .expect(0);
    }
    assert_has!(world.sessions(&["rewind", "--undo"]).expect(2).stderr, "nothing to undo");

    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.read("a"), "1\n2\n");

    world.sessions(&["rewind", "--to", "1", "--files"]).expect(0);
    assert_eq!(world.sh("ls | xargs"), "users-2 users-3");
}

#[test]
fn what_a_command_did_before_a_crash_is_undone() {
    let world = repository();
    let args = ["--auto", "high", "go"];
    let running = world.start(&args, [execute("rm shared.txt; echo > begun; sleep 600")]);
    world.await_line("begun");
    assert_has!(world.sessions(&["diff"]).expect(0).stdout, "-start", "b/begun");

    drop(running);
    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.sh("ls; cat shared.txt"), "shared.txt\nstart");
}

#[test]
fn a_file_past_the_limit_is_named_and_left_alone() {
    let world = world();
    world.configure("limits.snapshot_size = '1KB'");
    world.write("large", "x".repeat(2000));
    world.write("small", "small");
    let result = run(&world, [execute("echo more | tee -a large >> small")]);
    assert_eq!(changed(&world, &result), "large small");

    let said = world.sessions(&["rewind", "--files"]).expect(0).stdout;
    assert_has!(said, &format!("too large for a snapshot: {}", world.path("large").display()));
    assert_eq!((world.read("large").len(), world.read("small")), (2005, "small".into()));
}

#[test]
fn a_run_that_only_reads_or_edits_takes_no_snapshot() {
    let world = repository();
    run(&world, [execute("git status; ls"), create("a", "")]);
    assert_eq!(world.events("snapshot_taken"), [Value::Null; 0]);
}

#[test]
fn many_small_edits_to_a_large_file_take_little_room_and_can_be_undone() {
    let world = world();
    let text = String::from_iter((0..4000).map(|line| format!("line {line} of {}\n", line * 7919)));
    world.write("large", &text);
    world.script("for (let i = 0; i < 100; i++) await tools.Edit({file_path: 'large', old_str: `line ${i * 37} `, new_str: `LINE ${i} `})");
    let stored: usize =
        world.sh("cat ~/.troupe/sessions/*/blobs/* | wc -c").trim().parse().unwrap();
    assert!(stored < 4 * text.len(), "{stored} bytes for a file of {}", text.len());

    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.read("large"), text);
}

#[test]
fn the_users_edits_and_the_agents_are_told_apart_even_in_one_file() {
    let world = repository();
    world.sh("for name in before gone after; do echo old > $name; done");
    let second = after_user_runs(
        &world,
        "echo user >> before; rm gone; sleep 0.5; echo user >> after",
        execute("echo agent >> before"),
    );
    let result = run(&world, [execute("echo agent >> after"), second]);
    assert_eq!(changed(&world, &result), "after before");
    assert_has!(world.sessions(&["rewind", "--files"]).expect(1).stderr, "project/after. --force");

    world.sessions(&["rewind", "--files", "--force"]).expect(0);
    assert_eq!(world.sh("cat before after; ls | xargs"), "old\nuser\nold\nafter before shared.txt");
}

#[test]
fn an_ignored_file_is_not_lost_when_it_stops_being_ignored() {
    let world = repository();
    world.sh("echo .env > .gitignore; git add .; git commit -qm ignore; echo PORT=1 > .env
              echo data/ >> .gitignore; mkdir data; echo rows > data/table; sleep 0.05");
    run(&world, [execute("git reset -q --hard && git clean -qfd"), execute("mv .env env.old")]);
    assert_has!(
        world.sessions(&["rewind", "--files"]).expect(0).stdout,
        "Left as they are",
        "env.old"
    );
    assert_eq!(world.sh("cat data/table env.old"), "rows\nPORT=1");
}

#[test]
fn many_versions_of_a_file_that_commands_edit_take_little_room() {
    let world = world();
    world.sh("head -c 400000 /dev/urandom | od -An -tx1 > large");
    run(&world, (0..16).map(|line| execute(&format!("echo {line} >> large"))));
    let kilobytes: usize = world.sh("du -sk ~/.troupe/snapshots | cut -f1").parse().unwrap();
    assert!(kilobytes < 6000, "{kilobytes} KB");

    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.sh("wc -l < large").trim(), "25000");
}

#[test]
fn what_the_user_changes_after_a_crash_stays_theirs() {
    let world = repository();
    let command = "sleep 2.5; echo > begun; sleep 600";
    let running = world.start(&["--auto", "high", "go"], [execute(command)]);
    world.await_line("begun");
    drop(running);
    world.sh("sleep 2.2; echo mine > shared.txt; touch later");
    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(world.sh("ls | xargs; cat shared.txt"), "later shared.txt\nmine");
}

#[test]
fn a_folder_that_became_a_link_and_a_file_that_became_ignored_come_back() {
    let world = repository();
    world.sh("mkdir -p one/deep two/deep; echo 1 | tee one/deep/file > two/deep/file; git add .; git commit -qm folders
              echo mine | tee one/deep/file > settings; sleep 0.1");
    let before = contents(&world);
    for command in [
        "rm -r one; ln -s two one",
        "mv one three; ln -s three one",
        "echo settings > .gitignore; echo agent > settings",
    ] {
        run(&world, [execute(command)]);
        world.sessions(&["rewind", "--files"]).expect(0);
        assert_eq!(contents(&world), before, "{command}");
    }
}
