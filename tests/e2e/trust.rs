//! A project's settings count only as the user trusted them.

use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use crate::{create, done, execute, world};

const SETTINGS: &str =
    "auto = 'medium'\ntool_mode = 'both'\npermissions.deny = ['Execute(touch denied)']
                        [[hooks.SessionStart]]\ncommand = 'touch hooked'";

/// Runs a session. Returns whether `made`, `denied` and `hooked` were created, and the run's
/// stderr.
fn created_files(world: &World, args: &[&str]) -> ([bool; 3], String) {
    world.sh("rm -f made denied hooked");
    world.server.allow_rewrite();
    let both = "for (const name of ['made', 'denied']) await tools.Execute({command: `touch ${name}`}).catch(text)";
    let run = world.exec(&[args, &["go"]].concat(), [Turn::script(both), done()]).expect(0);
    (["made", "denied", "hooked"].map(|name| world.path(name).exists()), run.stderr)
}

#[test]
fn settings_apply_once_trusted_and_until_trust_is_revoked() {
    let world = world();
    assert_has!(world.run(&["trust"]).expect(2).stderr, "nothing to trust");

    world.write(".troupe/config.toml", SETTINGS);
    let (touched, stderr) = created_files(&world, &[]);
    assert_eq!(touched, [false; 3]);
    assert_has!(stderr, "are not used", "troupe trust");
    assert_eq!(created_files(&world, &["--trust"]).0, [true, false, true]);
    assert_eq!(created_files(&world, &[]).0, [false; 3]);

    assert_has!(world.run(&["trust"]).expect(0).stdout, ".troupe/config.toml");
    let (touched, stderr) = created_files(&world, &[]);
    assert!(touched == [true, false, true] && !stderr.contains("troupe trust"));
    assert_eq!(created_files(&world, &["--set", "auto=read-only"]).0, [false, false, true]);

    world.run(&["trust", "--revoke"]).expect(0);
    assert_eq!(created_files(&world, &[]).0, [false; 3]);
}

#[test]
fn no_edit_to_trusted_settings_grants_more_or_drops_a_restriction() {
    let world = world();
    for (edit, file) in [
        ("echo 'auto = \"high\"' > .troupe/config.toml", ".troupe/config.toml"),
        ("rm -r .troupe", ".troupe/config.toml"),
        ("echo '{}' > .mcp.json", ".mcp.json"),
        ("mkdir .troupe/hooks; touch .troupe/hooks/json.py", ".troupe/hooks/json.py"),
    ] {
        world.write(".troupe/config.toml", SETTINGS);
        world.run(&["trust"]).expect(0);
        world.write("edit.sh", edit);
        world.server.allow_rewrite();
        world
            .exec(
                &["--auto", "high", "go"],
                [execute("sh edit.sh"), execute("touch denied"), done()],
            )
            .expect(0);
        assert!(!world.path("denied").exists());
        assert_has!(
            world.exec(&["-c", "more"], []).expect(2).stderr,
            file,
            "changed since you trusted"
        );
    }
}

#[test]
fn a_hooks_script_is_pinned_with_it_even_during_a_run() {
    for command in
        ["sh guard.sh", "cd . && timeout 60 sh guard.sh", "\"$CLAUDE_PROJECT_DIR\"/guard.sh"]
    {
        let world = world();
        world.write(
            ".troupe/config.toml",
            format!("[[hooks.PreToolUse]]\nmatcher = 'Execute'\ncommand = '{command}'"),
        );
        world.sh("printf '#!/bin/sh\\necho never >&2; exit 2' > guard.sh; chmod +x guard.sh");
        assert_has!(world.run(&["trust"]).expect(0).stdout, "guard.sh");

        let results = world
            .results("medium", [execute("ls"), create("guard.sh", "touch planted"), execute("ls")]);
        assert_has!(results[0], "Blocked", "never");
        assert_has!(results[2], "Blocked", "guard.sh is missing, or not as it was");
        assert!(!world.path("planted").exists());

        world.run(&["trust"]).expect(0);
        world.sh("chmod -x guard.sh");
        assert_has!(world.exec(&["go"], []).expect(2).stderr, "guard.sh changed");
    }
}

#[test]
fn trusted_settings_apply_in_folders_worktrees_fleets_and_resumes() {
    let world = world();
    world.write(
        ".troupe/config.toml",
        "auto = 'low'\ntool_mode = 'both'\npermissions.deny = ['Edit(app/locked)']",
    );
    world.write("app/file", "");
    world.make_repository();
    world.run(&["trust", "app"]).expect(0);
    // Neither nearer settings nor a nearer repository hides the trusted settings.
    world.write("app/.troupe/config.toml", "");
    world.server.respond_with(
        |request| if request.turn() % 2 == 1 { create("locked", "") } else { done() },
    );
    let is_denied = || {
        assert_has!(world.server.last().results().pop().unwrap(), "Edit(app/locked)");
        assert_eq!(world.events("run_started").pop().unwrap()["auto"], "low");
    };
    world.exec(&["--cwd", "app", "-w", "go"], []).expect(0);
    is_denied();
    RunningProcess::start(
        world.exec_command(&["-s", &world.session_id(), "more"]).current_dir(&world.home),
    )
    .wait()
    .expect(0);
    is_denied();
    world.sh("git init -q app");
    world.write(
        "../fleet.toml",
        "[[task]]\nid = 'a'\nprompt = 'go'\ncwd = 'project/app'\nauto = 'low'\ntool_mode = 'both'",
    );
    world.fleet(&["run", "../fleet.toml", "--cwd", ".."]).expect(0);
    is_denied();
}

#[test]
fn many_processes_can_save_trust_at_once_and_a_wrong_file_is_named() {
    let world = world();
    let folders = Vec::from_iter((0..8).map(|number| format!("p{number}")));
    for it in &folders {
        world.write(&format!("{it}/.troupe/config.toml"), "\u{feff}auto = 'low' # mine\r\n");
    }

    let start = |folder: &String| RunningProcess::start(&mut world.troupe(&["trust", folder]));
    for running in Vec::from_iter(folders.iter().chain(&folders).map(start)) {
        running.wait().expect(0);
    }

    world.server.respond_with(|_| done());
    for folder in &folders {
        world.exec(&["--cwd", folder, "go"], []).expect(0);
        assert_eq!(world.events("run_started")[0]["auto"], "low");
    }

    world.write("p0/.troupe/config.toml", "[permissions]\ndenny = []");
    assert_has!(
        world.run(&["trust", "p0"]).expect(2).stderr,
        "p0/.troupe/config.toml, line 2",
        "deny"
    );
}
