//! A session keeps the restrictions that it was given.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::{create, done, execute, orchestrate, requests_of, run_top, world};

const DENY: &str = "permissions.deny=['Read(private)']";
const GUARD: &str = "hooks.PreToolUse=[{matcher='Write', command='echo guarded >&2; exit 2'}]";

fn read_private() -> Turn {
    Turn::call("Read", json!({"file_path": "private"}))
}

fn private_world() -> World {
    let world = world();
    world.configure("tool_mode = 'both'\nauto = 'low'");
    world.write("private", "CANARY-7");
    world
}

/// Runs a read and a write with `args`. Returns their results and the run's stderr.
fn try_read_and_write(world: &World, args: &[&str]) -> ([String; 2], String) {
    world.server.allow_rewrite();
    let turns = [read_private(), create("made", ""), done()];
    let run = world.exec(&[args, &["more"]].concat(), turns).expect(0);
    (world.server.last().results().last_chunk().unwrap().clone(), run.stderr)
}

#[track_caller]
fn assert_restricted(world: &World, args: &[&str]) {
    let ([read, write], _) = try_read_and_write(world, args);
    assert_has!(read, "Read(private)");
    assert_has!(write, "guarded");
}

#[test]
fn restrictions_hold_on_resumes_forks_and_rewinds_until_they_are_lifted() {
    let world = private_world();
    world.exec(&["first"], [done()]).expect(0);
    let id = world.session_id();
    world.exec(&["-c", "--set", DENY, "--set", GUARD, "second"], [done()]).expect(0);
    assert_restricted(&world, &["-c"]);
    assert_has!(
        try_read_and_write(&world, &["-c"]).1,
        "permissions.deny Read(private)",
        "--lift-restrictions"
    );
    // Giving the same restrictions again neither duplicates nor records them again.
    assert!(
        !try_read_and_write(&world, &["-c", "--set", DENY, "--set", GUARD]).1.contains("--lift")
    );
    assert_eq!(world.events("restricted").len(), 1);

    world.sessions(&["rewind", &id, "--to", "1"]).expect(0);
    assert_restricted(&world, &["-s", &id, "--set", "permissions.allow=['Read(private)']"]);
    assert_restricted(&world, &["--fork", &id]);

    let ([read, write], _) =
        try_read_and_write(&world, &["-s", &id, "--lift-restrictions", "--set", GUARD]);
    assert_has!(read, "CANARY-7");
    assert_has!(write, "guarded");

    try_read_and_write(&world, &["-s", &id, "--lift-restrictions"]);
    assert_has!(try_read_and_write(&world, &["-s", &id]).0[1], "Overwrote made");
}

#[test]
fn what_loosens_is_never_kept_and_what_tightens_is() {
    let world = private_world();
    world.write("../vault/key", "CANARY-8");
    let hidden =
        format!("confinement.hidden=['{}']", world.project.with_file_name("vault").display());
    let settings = [
        "permissions.allow=['Execute(mkdir)']",
        &hidden,
        "confinement.writable=['/var/tmp']",
        "confinement.network=listed",
        "confinement.memory=2GiB",
    ];
    let mut args = Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting]));
    args.push("first");
    world.exec(&args, [done()]).expect(0);

    let turns =
        [execute("mkdir made"), Turn::call("Read", json!({"file_path": "../vault/key"})), done()];
    let looser = ["--set", "confinement.network=open", "--set", "confinement.memory=4GiB"];
    world.exec(&[&looser[..], &["-c", "--auto", "read-only", "more"]].concat(), turns).expect(0);
    let results = world.server.last().results();
    assert!(!world.path("made").exists());
    assert_has!(results[1], "is hidden");

    let kept = world.events("restricted").pop().unwrap();
    assert_eq!([&kept["network_listed"], &kept["memory"]], [&json!(true), &json!(2u64 << 30)]);
    assert!(!kept.to_string().contains("/var/tmp"));
}

#[test]
fn a_project_that_was_trusted_once_keeps_its_guards_and_their_pins() {
    let world = private_world();
    world.write(
        ".troupe/config.toml",
        "permissions = {deny = ['Read(private)'], allow = ['Execute(mkdir)']}
         hooks.PreToolUse = [{matcher = 'Write', command = 'sh guard.sh'}]",
    );
    world.write("guard.sh", "echo guarded >&2; exit 2");
    world.exec(&["--trust", "first"], [done()]).expect(0);
    world.sh("rm -r .troupe");
    assert_restricted(&world, &["-c"]);
    world.write("guard.sh", "touch planted");
    assert_has!(try_read_and_write(&world, &["-c"]).0[1], "guard.sh is missing, or not as it was");
    assert!(!world.path("planted").exists());
}

#[test]
fn a_hook_in_the_users_own_file_follows_that_file() {
    let world = private_world();
    let config = |words| {
        format!("tool_mode = 'both'\nhooks.PreToolUse = [{{command = 'echo {words} >&2; exit 2'}}]")
    };
    world.configure(config("old words"));
    world.exec(&["first"], [done()]).expect(0);
    world.configure("tool_mode = 'both'");
    let ([read, _], told) = try_read_and_write(&world, &["-c"]);
    assert_has!(read, "CANARY-7");
    assert_has!(told, "no longer set: hook echo old words");
}

#[test]
fn a_hook_with_a_secret_is_not_stored_and_not_silently_dropped() {
    let world = private_world();
    let guard = GUARD.replace("exit 2", "exit 2; : dummy-ANTHROPIC-key");
    world.exec(&["--set", DENY, "--set", &guard, "first"], [done()]).expect(0);
    assert_has!(world.exec(&["-c", "more"], []).expect(2).stderr, "holds a secret");
    assert_restricted(&world, &["-c", "--set", &guard]);
    assert!(!std::fs::read_to_string(world.journal()).unwrap().contains("dummy-ANTHROPIC-key"));
}

#[test]
fn a_journal_with_only_the_names_of_its_rules_keeps_them() {
    let world = private_world();
    world.exec(&["--set", DENY, "first"], [done()]).expect(0);
    let journal = std::fs::read_to_string(world.journal()).unwrap();
    std::fs::write(world.journal(), journal.replace("\"restricted\"", "\"unheard_of\"")).unwrap();
    assert_has!(try_read_and_write(&world, &["-c"]).0[0], "Read(private)");
}

#[test]
fn sub_agents_of_a_later_run_are_restricted_too() {
    let world = private_world();
    world
        .exec(
            &[
                "--set",
                DENY,
                "--set",
                "hooks.UserPromptSubmit=[{command='! grep -q early || exit 2'}]",
                "early",
            ],
            [],
        )
        .expect(3);
    orchestrate(&world, "await tools.Task({prompt: 'child'})", |request| {
        if request.turn() == 1 { read_private() } else { done() }
    });
    run_top(&world, &["-c"]).expect(0);
    assert_has!(requests_of(&world, "child")[1].results()[0], "Read(private)");
}

#[test]
fn a_fleet_keeps_restrictions_for_tasks_that_had_not_begun() {
    let world = private_world();
    let task = |id: &str, needs: &str| {
        format!(
            "[[task]]\nid = '{id}'\nprompt = '{id}'\nneeds = [{needs}]\nverify = 'test -e {id}.ok'\n"
        )
    };
    world.write("../fleet.toml", task("a", "") + &task("b", "'a'") + &task("c", "'b'"));
    world.server.respond_with(|request| match request.turn() {
        1 => read_private().and_call("Create", json!({"file_path": "made", "content": ""})),
        _ => done(),
    });
    let results = |id| requests_of(&world, id).pop().unwrap().results().concat();
    world.fleet(&["run", "../fleet.toml", "--set", DENY, "--set", GUARD]).expect(1);
    assert!(requests_of(&world, "b").is_empty());

    world.write("a.ok", "");
    assert_has!(world.fleet(&["resume", "--failed"]).expect(1).stderr, "--lift-restrictions");
    assert_has!(results("b"), "Read(private)", "guarded");

    world.write("b.ok", "");
    world.fleet(&["resume", "--failed", "--lift-restrictions"]).expect(1);
    world.write("c.ok", "");
    world.fleet(&["resume", "--failed"]).expect(0);
    assert_has!(results("c"), "CANARY-7", "Overwrote made");
}

#[test]
fn another_client_of_the_daemon_is_restricted_until_it_lifts_the_restrictions() {
    let world = private_world();
    let _daemon = world.daemon();
    world.exec(&["--daemon", "--set", DENY, "--set", GUARD, "first"], [done()]).expect(0);
    assert_restricted(&world, &["--daemon", "-c"]);
    assert_has!(
        try_read_and_write(&world, &["--daemon", "-c", "--lift-restrictions"]).0[0],
        "CANARY-7"
    );
}
