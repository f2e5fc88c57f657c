//! Tasks that name a git URL and a commit.

use troupe_testkit::{Latch, Nats, Request, Turn, World, assert_has};

use super::results;

/// Returns a world whose repository has moved on from the commit that its fleet names. Each task
/// lists its folder into a file that is named after the task.
fn with_repository(tasks: &str) -> World {
    let world = crate::world();
    world.write("src/first", "");
    world.make_repository();
    let commit = world.sh("git rev-parse HEAD");
    let url = world.project.display().to_string();
    world.sh("touch src/later; git add .; git -c user.name=T -c user.email=t@example.com commit -qm later");
    let defaults = format!(
        "[defaults]\ngit = 'file://{url}'\ncommit = '{commit}'\ncwd = 'src'\nauto = 'medium'"
    );
    world.write("fleet.toml", format!("{defaults}\n{tasks}"));
    world.server.respond_with(list_files);
    world
}

fn list_files(request: &Request) -> Turn {
    match (request.prompt().lines().next().unwrap(), request.turn()) {
        ("idle", _) | (_, 2..) => crate::done(),
        (name, _) => Turn::script(&format!("await tools.Execute({{command: 'ls > {name}'}})")),
    }
}

const CHAIN: &str = "[[task]]\nid = 'one'\nprompt = 'one'\n[[task]]\nid = 'two'\nprompt = 'two'\n\
                     [[task]]\nid = 'idle'\nprompt = 'idle'\nneeds = ['one']\n\
                     [[task]]\nid = 'last'\nprompt = 'last'\nneeds = ['idle', 'two']\nverify = 'test -e one'";

#[test]
#[ignore = "needs nats-server"]
fn each_task_gets_its_own_checkout_and_its_changes_come_back() {
    let world = with_repository(CHAIN);
    let nats = Nats::start();
    let _workers = ["a", "b"].map(|name| world.worker(&nats, name, "--auto medium --slots 1"));
    let run = world.run_with_nats(&nats, "fleet submit fleet.toml --id f").expect(0);
    assert_has!(run.stdout, "troupe/f/last", "troupe fleet merge f --nats");
    assert_eq!(
        world.sh("find ../a ../b -path '*/repositories/*/refs/heads/*' -type f; ! grep -l session ../[ab]/home/.troupe/checkouts/*/*.json"),
        ""
    );

    world.run_with_nats(&nats, "fleet merge f").expect(0);
    assert_eq!(world.sh("git show troupe/f-merged:src/two"), "first\ntwo");
    assert_eq!(world.sh("git show troupe/f-merged:src/last"), "first\nlast\none\ntwo");
    assert_eq!(world.sh("git status --porcelain --branch"), "## main\n?? fleet.toml");

    assert_eq!(
        world.run_with_nats(&nats, "fleet fetch f").expect(0).stdout,
        "f/one.bundle\nf/two.bundle\nf/last.bundle\n"
    );
    assert_eq!(
        world.sh("git fetch -q f/one.bundle; git diff --name-only main...FETCH_HEAD"),
        "src/one"
    );
}

#[test]
fn the_same_file_runs_on_one_machine() {
    let world = with_repository(CHAIN);
    world.fleet(&["run", "fleet.toml", "--id", "f"]).expect(0);
    let merged = world.fleet(&["merge", "f", "-o", "json"]).expect(0).json();
    let last = format!("git -C {} show troupe/f-merged:src/last", merged["repository"]);
    assert_eq!(world.sh(&last), "first\nlast\none\ntwo");
}

#[test]
fn a_wrong_repository_or_commit_is_named() {
    let world = with_repository("[[task]]\nid = 'one'\nprompt = 'one'");
    let file = world.read("fleet.toml");
    let commit = world.sh("git rev-parse HEAD~1");
    let mistakes = [
        (file.replace(&commit, "main"), "a full hash"),
        (file.replace(&commit, &"0a".repeat(20)), "`git fetch` failed"),
        (file.replace("git = ", "# "), "`commit` needs `git`"),
        (file.replace("file://", "--upload-pack=a:"), "must be a URL"),
        (file.replace("file://", "ext::touch "), "not allowed"),
        (file.replace("'src'", "'..'"), "not a folder in that commit"),
    ];
    for (file, complaint) in mistakes {
        world.write("fleet.toml", file);
        assert_has!(
            world.fleet(&["run", "fleet.toml"]).expect(2).stderr,
            "fleet.toml, line",
            complaint
        );
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_is_reassigned_starts_again_in_a_fresh_checkout() {
    let world = with_repository("[[task]]\nid = 'one'\nprompt = 'one'");
    let nats = Nats::start();
    let written = Latch::default();
    let release = Latch::default();
    let reached = written.clone();
    let held = release.clone();
    world.server.respond_with(move |request| match request.turn() {
        1 if !reached.is_open() => Turn::script("await tools.Execute({command: 'touch stale'})"),
        2 if reached.open() => {
            held.wait();
            crate::done()
        }
        _ => list_files(request),
    });
    let killed = world.worker(&nats, "a", "--auto medium --lease 2s");
    let submitter = world.start_with_nats(&nats, "fleet submit fleet.toml --id f -o json");
    written.wait();
    drop(killed);
    let _same_machine = world.worker(&nats, "a", "--auto medium");
    assert_eq!(results(&submitter.wait().expect(0))["one"]["branch"], "troupe/f/one");

    world.run_with_nats(&nats, "fleet merge f").expect(0);
    assert_eq!(world.sh("git show troupe/f/one:src/one"), "first\none");
    release.open();
}

#[test]
#[ignore = "needs nats-server"]
fn no_providers_key_reaches_the_server() {
    const KEY: &str = "dummy-ANTHROPIC-key";
    let world = with_repository("");
    let nats = Nats::start();
    world.write("key.txt", KEY);
    let copy = format!("cp {} copy; cat copy", world.path("key.txt").display());
    let tasks = format!(
        "[[task]]\nid = 'commits'\nprompt = 'x'\n[[task]]\nid = 'prints'\nprompt = 'x'\ngit = ''\ncommit = ''\ncwd = ''\nverify = '{copy}; false'"
    );
    world.write("fleet.toml", world.read("fleet.toml") + &tasks);
    world.server.respond_with(move |request| match request.turn() {
        1 => Turn::script(&format!(
            "text(await tools.Execute({{command: '{copy}; seq 20000; cat copy'}}))
             await tools.Read({{file_path: 'copy'}}); await tools.Edit({{file_path: 'copy', old_str: 'dummy', new_str: 'a dummy'}})"
        )),
        _ => Turn::text(KEY),
    });
    let _worker = world.worker(&nats, "a", "--auto medium");
    let all = results(&world.run_with_nats(&nats, "fleet submit fleet.toml -o json").expect(1));
    assert_has!(all["commits"]["message"], "its work is only in", "contains a secret");
    assert_has!(all["prints"]["message"], "[key]");

    let stored = nats.stored();
    assert!(stored.contains("19999") && !stored.contains(KEY));

    world.write("fleet.toml", format!("[[task]]\nid = 'a'\nprompt = '{KEY}'"));
    assert_has!(
        world.run(&["fleet", "submit", "fleet.toml", "--nats", &nats.url]).expect(2).stderr,
        "provider's key"
    );
}
