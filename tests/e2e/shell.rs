//! Execute.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{assert_ends, execute, world};

#[test]
fn output_comes_in_order_with_the_exit_code_and_bad_bytes_replaced() {
    let world = world();
    world.write("sub/x", "");
    let command = "ls; printf '\\377\\n' >&2; echo last; exit 3";
    assert_eq!(
        world.call("Execute", json!({"command": command, "cwd": "sub"})),
        "x\n\u{fffd}\nlast\n[exit 3]"
    );
    assert_eq!(world.call("Execute", json!({"command": "kill -9 $$"})), "[exit 137]");
}

#[test]
fn a_command_returns_when_its_shell_exits_and_what_it_left_ends_with_the_run() {
    let world = world();
    world.write(
        "escape.sh",
        "exec $(command -v setsid) sh -c 'while [ -e on ]; do sleep 0.05; done'",
    );
    let results = world.results(
        "medium",
        [
            execute("sleep 600 & echo $! $(readlink /proc/self/ns/pid) > quiet; echo ok"),
            execute("(while echo chatter; do sleep 0.01; done) & echo $! $(readlink /proc/self/ns/pid) > loud; echo ok"),
            // Where `setsid` exists, this process escapes, and holds the pipe until the file `on`
            // is gone.
            execute("touch on; sh escape.sh & echo ok"),
            execute("sleep 0.1; kill -0 $(cat quiet) $(cat loud) && echo both alive"),
        ],
    );
    for result in &results[..3] {
        assert_has!(result, "ok\n", "[exit 0");
    }
    assert_has!(results[0], "left processes running");
    assert_has!(results[3], "both alive");
    for name in ["quiet", "loud"] {
        assert_ends(&world.await_line(name));
    }
}

#[test]
fn nothing_waits_for_an_editor_a_pager_or_a_password() {
    let world = world();
    world.sh("git init -q; git config user.name t; git config user.email t@t; git config core.editor 'sleep 600'
              git config core.pager 'sleep 600'; git commit -qm first --allow-empty");
    let commands =
        ["git commit --allow-empty", "git -p log --format=%s", "read line", "read line < /dev/tty"];
    let results = world.results("medium", commands.map(execute));
    assert_has!(results[0], "empty commit message");
    assert_eq!(results[1..3], ["first\n[exit 0]", "[exit 1]"]);
    assert_has!(results[3], "/dev/tty", "[exit 1]");
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_leads_a_session_of_its_own() {
    let result =
        world().call("Execute", json!({"command": "set -- $(cat /proc/$$/stat); [ $6 = $$ ]"}));
    assert_eq!(result, "[exit 0]");
}

const IGNORES_SIGTERM: &str = "echo so far; sh -c 'trap \"\" TERM; echo $$ $(readlink /proc/self/ns/pid) > pid; while :; do sleep 1; done' & wait";

#[test]
fn a_timeout_kills_a_grandchild_that_ignores_sigterm() {
    let world = world();
    let result = world.call("Execute", json!({"command": IGNORES_SIGTERM, "timeout": 1}));
    assert_has!(result, "so far\n", "[exit 124; timed out after 1s");
    assert_ends(&world.await_line("pid"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_in_a_group_of_its_own_is_ended_too() {
    let world = world();
    let own_group = |name| {
        format!(
            "set -m; sleep 600 > /dev/null 2>&1 & echo $! $(readlink /proc/self/ns/pid) > {name}"
        )
    };
    let timed =
        Turn::call("Execute", json!({"command": own_group("timed") + "; wait", "timeout": 0.5}));
    let gone = execute("while grep -qs ') S' /proc/$(cat timed)/stat; do sleep 0.01; done");
    world.results("medium", [timed, gone, execute(&own_group("left"))]);
    assert_ends(&world.await_line("left"));
}

#[test]
fn ctrl_c_kills_a_grandchild_that_ignores_sigterm() {
    let world = world();
    let running = world
        .start(&["--auto", "medium", "--tool-mode", "direct", "go"], [execute(IGNORES_SIGTERM)]);
    let pid = world.await_line("pid");
    running.interrupt().expect(130);
    assert_ends(&pid);
    assert_has!(world.events("tool_result")[0]["output"]["text"].to_string(), "so far");
}

#[test]
fn a_flood_keeps_its_head_and_tail_and_spills_to_a_capped_file() {
    let world = world();
    let flood = execute("echo first; yes | head -c 140000000; echo last");
    let results = world.results(
        "medium",
        [flood, Turn::call("Execute", json!({"command": "yes", "timeout": 0.3}))],
    );
    assert!(results[0].starts_with("first\ny\n") && results[0].ends_with("y\nlast\n[exit 0]"));
    assert_has!(results[0], "139960011 bytes cut; the first 128 MiB are in /");
    assert_eq!(world.journal().with_file_name("1.1.log").metadata().unwrap().len(), 128 << 20);
    assert!(results.iter().all(|result| result.len() < 41_000) && results[1].contains("timed out"));
}

#[test]
fn provider_keys_reach_neither_commands_nor_the_journal() {
    let world = world();
    assert_has!(world.call("Execute", json!({"command": "env"})), "ANTHROPIC_BASE_URL=");
    assert!(!std::fs::read_to_string(world.journal()).unwrap().contains("dummy-"));
}

#[test]
fn commands_past_the_limit_wait_their_turn() {
    let world = world();
    world.configure("limits.commands = 1");
    let result = world.script(
        "const alone = () => tools.Execute({command: 'mkdir held && sleep 0.05 && rmdir held'})
         return (await Promise.all([alone(), alone(), alone()])).map(it => it.exit_code)",
    );
    assert!(result.starts_with("[0,0,0]"), "{result}");
}
