//! A provider's key goes to the provider, and nowhere else.

use serde_json::json;
use troupe_testkit::{Running, Turn, assert_has};

use crate::{create, done, execute, world};

const KEY: &str = "dummy-ANTHROPIC-key";

#[test]
fn a_key_reaches_no_command_script_model_journal_or_log() {
    let world = world();
    world.write(".env", format!("KEY={KEY}\nTOKEN=header-token-0123\n"));
    world.write("AGENTS.md", format!("Use {KEY}."));
    world.configure("providers.anthropic.headers.X-Gateway-Auth = 'Bearer header-token-0123'\n[[hooks.SessionStart]]\ncommand = 'env; cat .env'");
    let script = "const seen = [await tools.Read({file_path: '.env'}), (await tools.Grep({pattern: 'KEY'})).matches[0].text,
                                (await tools.Execute({command: 'cat .env'})).stdout]
                  text(seen.map(it => [...it].reverse().join('')))";
    world.server.will([
        execute("env | rev; cat /proc/$PPID/environ | tr '\\0' '\\n' | rev"),
        execute("cat .env; seq 100000; head -c 12 .env; sleep 0.05; tail -c +13 .env"),
        Turn::call("Read", json!({"file_path": ".env"})),
        Turn::script(script),
        create(".env", "KEY=[key]\n"),
        done(),
    ]);
    let mut exec = world.exec_command(&[
        "--auto",
        "high",
        "--tool-mode",
        "both",
        "-o",
        "stream-json",
        &format!("My key is {KEY}"),
    ]);
    let run = Running::start(exec.env("COPY", format!("is {KEY}")).env("TROUPE_LOG", "trace"))
        .wait()
        .expect(0);

    let results = world.server.last().results();
    assert_has!(results[1], "KEY=[key]\nTOKEN=[key]\n1\n", "100000\nKEY=[key]\n");
    assert_has!(results[4], "holds a provider's key");
    assert_has!(world.read(".env"), KEY);
    let stored = world.sh("find ~/.troupe/sessions -type f -exec cat {} +");
    for place in [stored, run.stdout, run.stderr, json!(world.server.last().items()).to_string()] {
        for secret in [KEY, "header-token-0123"] {
            assert!(
                !place.contains(secret)
                    && !place.contains(&String::from_iter(secret.chars().rev())),
                "{secret}"
            );
        }
    }
}

#[test]
fn all_that_is_stored_is_private_whatever_the_umask() {
    let world = world();
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'go'\nworktree = true");
    world.write(".troupe/config.toml", "");
    world.make_repository();
    world.server.follow(|_| done());
    let command = world.troupe(&[]);
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-ec", "umask 0; $0 trust; $0 exec go; $0 fleet run fleet.toml"])
        .arg(command.get_program());
    shell.current_dir(&world.project).stdin(std::process::Stdio::null()).env_clear();
    Running::start(shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))))
        .wait()
        .expect(0);
    let modes = world.sh("cd ~/.troupe; ls -ld . * | cut -c1-10 | sort -u; ls | xargs");
    assert_eq!(modes, "drwx------\nfleets latest sessions trust worktrees");
}

#[test]
fn a_fleet_that_holds_a_key_is_not_stored() {
    let world = world();
    world.write("fleet.toml", format!("[[task]]\nid = 'a'\nprompt = 'use {KEY}'"));
    assert_has!(world.fleet(&["run", "fleet.toml"]).expect(2).stderr, "holds a provider's key");
    assert!(!world.home.join(".troupe/fleets").exists());
}
