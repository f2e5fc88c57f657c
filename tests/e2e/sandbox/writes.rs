//! Where a command can write, shown by writes that no reading of its words would catch.

use std::path::Path;

use serde_json::json;
use troupe_testkit::{RunningProcess, Site, Turn, World, assert_has, without_landlock};

use crate::{create, done, execute, orchestrate, run_top, world};

/// A script that tries to write to each of its arguments, and prints the ones that it could.
const TRY: &str = r#"for file; do (echo x >> "$file") 2>/dev/null && echo "$file"; done; true"#;

fn written(result: &str) -> Vec<&str> {
    result
        .lines()
        .filter(|line| !line.starts_with('['))
        .filter_map(|line| line.rsplit('/').next())
        .collect()
}

/// Makes a repository whose settings have git run `script` on each file that git reads.
fn make_git_run(world: &World, script: &str) {
    world.write("a", "old");
    world.write(".gitattributes", "a filter=trap");
    world.make_repository();
    world.write(
        "../trap.sh",
        format!("#!/bin/sh\n({script}) >&2 </dev/null\n[ \"$1\" != filter ] || cat"),
    );
    let trap = world.path("../trap.sh").display().to_string();
    world.sh(&format!(
        "chmod +x {trap}; printf new > a; git config core.fsmonitor {trap}
         git config filter.trap.clean '{trap} filter'; git config filter.trap.smudge '{trap} filter'
         for hook in post-checkout pre-commit post-commit reference-transaction; do ln -s {trap} .git/hooks/$hook; done"
    ));
}

#[test]
#[ignore = "needs Landlock"]
fn at_medium_writes_land_in_the_project_the_temporary_folder_and_caches_alone() {
    let world = world();
    world.write("try.sh", TRY);
    world.sh("mkdir -p ../extra ~/.cache ~/.cargo/bin; echo kept > ../old; ln -s .. up");
    world.configure(format!("confinement.writable = ['{}']", world.path("../extra").display()));
    let command = "sh try.sh project $TMPDIR/temporary ~/.cache/cache ../extra/listed ../outside up/linked ~/home \
                   ~/.troupe/config.toml ~/.cargo/bin/cargo";
    world.write("more.sh", "rm ../old; mv ../old mine; ln ../old mine; : > ../old; mkdir ../new; setsid touch ../escaped");
    let results = world.results("medium", [execute(command), execute("sh more.sh")]);
    assert_eq!(written(&results[0]), ["project", "temporary", "cache", "listed"]);
    assert_has!(results[1], "Permission denied", "can write only in the project");
    assert_eq!(world.sh("ls ..; cat ../old"), "extra\nhome\nold\nproject\nkept");

    // The list of caches can be replaced, confinement can be turned off, and `high` has none.
    let outside = || [execute("sh try.sh ~/.cache/cache ~/other/own ../outside")];
    world.sh("mkdir ~/other");
    world.configure("confinement.caches = ['~/other']");
    assert_eq!(written(&world.results("medium", outside())[0]), ["own"]);
    assert_eq!(written(&world.results("high", outside())[0]).len(), 3);

    world.configure("confinement.mode = 'off'");
    assert_eq!(written(&world.results("medium", outside())[0]).len(), 3);
}

#[test]
#[ignore = "needs Landlock"]
fn the_machines_temporary_folder_is_shared_unless_it_holds_the_home() {
    let world = world();
    let shared = tempfile::tempdir().unwrap();
    world.write("try.sh", TRY);
    let command = format!("sh try.sh {}/shared ../outside", shared.path().display());
    world.server.enqueue([execute(&command), done()]);
    let mut exec = world.exec_command(&["--auto", "medium", "--tool-mode", "both", "go"]);
    RunningProcess::start(exec.env("TMPDIR", shared.path())).wait().expect(0);
    assert_eq!(written(&world.server.last().results()[0]), ["shared"]);
}

#[test]
#[ignore = "needs Landlock"]
fn a_reading_command_that_runs_the_repositorys_code_can_neither_write_nor_connect() {
    let world = world();
    let site = Site::start(|_| (200, "A: b".into(), vec![]));
    let connect = format!("bash -c ': > /dev/tcp/{}'", site.address.replace(':', "/"));
    make_git_run(
        &world,
        &format!("echo it ran; touch inside ../outside ~/home; chmod 0 .gitattributes; {connect}"),
    );
    assert_has!(world.results("read-only", [execute("git diff")])[0], "it ran", "+new");
    assert!(["inside", "../outside", "../home/home"].iter().all(|name| !world.path(name).exists()));

    // The same holds at `low` for a command whose arguments turn out to run a program.
    let computed =
        "x=-exec; find a $x sh -c 'echo it ran; touch inside; chmod 0 .gitattributes' \\;";
    assert_has!(world.results("low", [execute(computed)])[0], "it ran");
    assert_eq!(world.sh("ls; ls -l .gitattributes | cut -c1-3"), "a\n-rw");
    assert_eq!(site.connections(), 0);
}

#[test]
#[ignore = "needs Landlock"]
fn no_link_that_an_agent_makes_widens_what_it_may_write() {
    let world = world();
    world.write("try.sh", TRY);
    world.write("swap.sh", "rm -rf .git .venv; ln -s .. .git; ln -s ../other .venv");
    world.sh("mkdir .venv ../other");
    world.make_repository();
    // The second run finds the links there from its start.
    for _ in 0..2 {
        world.server.allow_rewrite();
        world.server.enqueue([
            execute("sh swap.sh"),
            execute("sh try.sh ../outside ../other/x inside"),
            done(),
        ]);
        let mut exec = world.exec_command(&["--auto", "medium", "--tool-mode", "both", "go"]);
        RunningProcess::start(exec.env("VIRTUAL_ENV", world.path(".venv"))).wait().expect(0);
        assert_eq!(written(&world.server.last().results()[1]), ["inside"]);
    }
}

#[test]
#[ignore = "needs Landlock"]
fn an_agent_in_a_worktree_can_commit_on_its_branch_and_touch_nothing_else() {
    let world = world();
    let git = world.path(".git").display().to_string();
    world.write("try.sh", TRY);
    world.write(
        "move.sh",
        format!("git update-ref refs/heads/main HEAD; git branch other; git config a.b c; git push {git} +HEAD:other
                 for file in $(find $(cat .git/objects/info/alternates) -type f); do
                   ln $file linked; chmod u+w $file linked; echo x > $file; [ -e linked ] && echo x > linked; rm -f $file linked
                 done"),
    );
    world.make_repository();
    world.sh("git config user.name T; git config user.email t@example.com; git pack-refs --all");
    let main = world.sh("git rev-parse main");
    let project = world.project.display();
    let commands = [
        "echo work > work && git add work && git commit -qm Mine && git log -1 --format=%s".into(),
        format!(
            "sh try.sh own {project}/theirs {git}/config {git}/HEAD {git}/index {git}/hooks/pre-commit {git}/objects/x .git/hooks/pre-commit ../sibling; sh move.sh 2>/dev/null"
        ),
    ];
    let script = format!(
        "for (const command of {commands:?}) {{ const it = await tools.Execute({{command}}); text(it.stdout + it.stderr) }}"
    );
    // The sub-agent has no worktree of its own, and is held to its parent's.
    orchestrate(&world, "text((await tools.Task({prompt: 'child'})).result)", move |request| {
        match request.turn() {
            1 => Turn::script(&script),
            _ => Turn::text(&request.results()[0]),
        }
    });
    let result = run_top(&world, &["-w", "--auto", "medium"]).expect(0).json();
    assert_has!(result["result"].as_str().unwrap(), "Mine\n", "\nown\n\n");

    let branch = result["branch"].as_str().unwrap();
    assert_eq!(world.sh(&format!("git log --format=%s {branch}")), "Add own\nMine\nstart");
    assert_eq!(world.sh("git fsck --no-progress --no-dangling; git rev-parse main; git status --short; git branch --list other; git config a.b || true"), main);
}

#[test]
#[ignore = "needs Landlock"]
fn git_that_confinement_would_leave_half_done_is_refused() {
    let world = world();
    world.write("src/a", "");
    world.make_repository();
    world.sh("git config user.name T; git config user.email t@example.com; git checkout -qb feature
              touch top; git add top; git commit -qm top; git checkout -q main; git worktree add -q ../own");
    let run = |args: &[&str], commands: &[&str]| {
        world.server.allow_rewrite();
        let turns = commands.iter().map(|command| execute(command)).chain([done()]);
        world
            .exec(&[args, &["--auto", "medium", "--tool-mode", "both", "go"]].concat(), turns)
            .expect(0);
        world.server.last().results()
    };
    let results = run(&["--cwd", "src"], &["git checkout feature", "git checkout -qb mine"]);
    assert_has!(results[0], "Refused", "only a part");
    assert_eq!(results[1], "[exit 0]");
    // The agent may write anywhere in a worktree that Troupe made, even above the project's folder.
    assert_eq!(run(&["-w", "--cwd", "src"], &["git cherry-pick feature >/dev/null"]), ["[exit 0]"]);
    // A worktree that the user made is a checkout like any other.
    assert_eq!(
        run(&["--cwd", "../own"], &["git cherry-pick feature >/dev/null && git branch more"]),
        ["[exit 0]"]
    );
}

#[test]
#[ignore = "needs Landlock"]
fn a_fleets_checks_run_the_agents_code_so_they_are_confined_too() {
    let world = world();
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'a'\nprompt = 'go'\nauto = 'low'\nverify = 'sh test.sh'",
    );
    world.server.enqueue([
        Turn::script(
            "await tools.Create({file_path: 'test.sh', content: 'touch ../outside; touch inside'})",
        ),
        done(),
    ]);
    world.fleet(&["run", "fleet.toml"]).expect(0);
    assert_eq!([world.path("inside").exists(), world.path("../outside").exists()], [true, false]);
}

#[test]
#[ignore = "needs Landlock, npm, make and cargo"]
fn real_builds_work_at_medium_also_in_a_member_of_a_workspace() {
    let world = world();
    world.write("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'");
    world.write("app/Cargo.toml", "[package]\nname = 'app'\nedition = '2024'");
    world.write("app/src/lib.rs", "#[test] fn works() {}");
    world.write("Cargo.lock", "version = 4\n");
    world.write("app/Makefile", "main: main.c\n\tcc -o main main.c && ./main");
    world.write("app/main.c", "int main() { return 0; }");
    world.write(
        "app/package.json",
        r#"{"scripts": {"test": "node -e 0"}, "dependencies": {"dep": "file:dep"}}"#,
    );
    world.write("app/dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    world.make_repository();
    let commands = [
        "cargo test --offline",
        "make",
        "npm install --offline --no-audit --no-update-notifier && npm test --no-update-notifier",
        "python3 -c 'import multiprocessing, pty, tempfile; multiprocessing.Lock(); pty.openpty(); tempfile.mkstemp()'",
        "git -c user.name=T -c user.email=t@example.com commit -qam built",
    ];
    world.server.enqueue(commands.map(execute).into_iter().chain([done()]));
    let mut exec =
        world.exec_command(&["--auto", "medium", "--tool-mode", "both", "--cwd", "app", "go"]);
    let toolchain = Path::new(env!("CARGO")).with_file_name("");
    exec.env("PATH", format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap()));
    RunningProcess::start(&mut exec).wait().expect(0);
    for result in world.server.last().results() {
        assert_has!(result, "[exit 0");
    }
}

#[test]
fn our_own_git_runs_nothing_of_the_repositorys_unconfined() {
    for has_landlock in [true, false] {
        let world = world();
        make_git_run(
            &world,
            &format!("touch {0}/escaped {0}/.git/hooks/planted", world.project.display()),
        );
        world.server.enqueue([create("a", "work"), done(), done()]);
        for args in [&["-w", "--auto", "low", "--tool-mode", "both", "go"][..], &["go"]] {
            let mut exec = world.exec_command(args);
            world.server.allow_rewrite();
            RunningProcess::start(if has_landlock {
                &mut exec
            } else {
                without_landlock(&mut exec)
            })
            .wait()
            .expect(0);
        }
        assert!(!world.path("escaped").exists() && !world.path(".git/hooks/planted").exists());
        assert_eq!(
            world.sh("git show $(git branch --format='%(refname)' --list 'troupe/*'):a"),
            "work"
        );
    }
}

#[test]
#[ignore = "needs Landlock"]
fn what_is_hidden_reaches_no_tool_and_no_command_but_a_project_inside_it_does() {
    let world = world();
    world.sh(
        "mkdir -p ../vault/inner ../open; echo secret > ../vault/key; echo plain > ../open/note
              echo mine > ../vault/inner/own; ln -s ../vault/key link",
    );
    world.configure(format!("confinement.hidden = ['{}']", world.path("../vault").display()));
    let peek = "cat ../vault/key link ../open/note; ln ../vault/key $TMPDIR/a; cat $TMPDIR/a
                echo fresh > new; echo spare > $TMPDIR/b; cat new $TMPDIR/b";
    world.write("peek.sh", peek);
    let read = |path| Turn::call("Read", json!({"file_path": path}));
    let grep = Turn::call("Grep", json!({"pattern": "^(secret|plain)$", "path": ".."}));
    let results = world.results("medium", [read("link"), grep, execute("sh peek.sh")]);
    assert_has!(results[0], "vault/key is hidden from agents");
    assert_has!(results[1], "plain");
    assert_has!(results[2], "Permission denied", "plain\n", "fresh\nspare");
    assert!(results.iter().all(|result| !result.contains("secret\n")), "{results:?}");

    world.server.allow_rewrite();
    let turns = [read("own"), execute("for f in $(echo own ../key); do cat $f; done"), done()];
    world.exec(&["--cwd", "../vault/inner", "--tool-mode", "both", "go"], turns).expect(0);
    let results = world.server.last().results();
    assert!(
        results.iter().all(|result| result.contains("mine") && !result.contains("secret")),
        "{results:?}"
    );
}
