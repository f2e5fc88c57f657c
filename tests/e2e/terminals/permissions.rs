//! A terminal allows nothing that a command without one may not do.

use troupe_testkit::{Kernel, RunningProcess, Turn, World, assert_has, without_landlock};

use super::{converse, start, write};
use crate::{done, world};

fn run_with(
    world: &World,
    auto: &str,
    turns: impl IntoIterator<Item = Turn>,
    adjust: impl FnOnce(&mut std::process::Command) -> &mut std::process::Command,
) -> Vec<String> {
    world.server.enqueue(turns.into_iter().chain([done()]));
    let mut exec = world.exec_command(&["--auto", auto, "--tool-mode", "both", "go"]);
    RunningProcess::start(adjust(&mut exec)).wait().expect(0);
    world.server.last().results()
}

#[test]
#[ignore = "needs Landlock"]
fn a_shell_has_its_own_terminal_and_is_confined_on_every_kernel() {
    for kernel in Kernel::ALL {
        for auto in ["read-only", "low", "medium"] {
            let world = world();
            let turns = [
                start("bash --norc"),
                write("echo a$?b > /dev/tty; echo c$?d > /dev/stderr; echo e$?f > $(tty)\n"),
                write("read word < /dev/tty; echo got-$word\nit\n"),
                write("touch inside ../outside\n"),
                write("cat\n"),
                write("\x03"),
                write("exit\n"),
            ];
            let results = run_with(&world, auto, turns, |command| kernel.apply(command));
            assert_has!(results[1], "a0b\nc0d\ne0f\n");
            assert_has!(results[2], "got-it\n");
            assert_has!(results[3], "outside': Permission denied");
            assert_has!(results[6], "[job j1: exit 130");
            assert_eq!(world.path("inside").exists(), auto == "medium", "{kernel:?} {auto}");
        }
    }
}

#[test]
#[ignore = "needs Landlock"]
fn a_rule_for_one_program_does_not_raise_the_level_of_its_terminal() {
    let world = world();
    world.write("shell.sh", "bash --norc");
    world.configure("permissions.allow = ['Execute(sh shell.sh)']");
    let turns = [start("sh shell.sh"), write("touch made\n"), start("touch made; cat")];
    let results = world.results("low", turns);
    assert_has!(results[1], "Permission denied");
    assert_has!(results[2], "Refused: a terminal needs `--auto medium`");
    assert!(!world.path("made").exists());
}

#[test]
#[ignore = "needs Landlock"]
fn deny_rules_hold_for_shells_typed_commands_and_reads() {
    let world = world();
    world.write("kept", "");
    world.write("private/notes", "classified");
    world.write("shell.sh", "PS1='> ' bash --norc");
    world.configure("permissions.deny = ['Execute(rm)', 'Read(private/notes)']");
    assert_has!(converse(&world, "bash", &[])[0], "Refused", "Execute(rm)");
    assert!(!converse(&world, "grep -r class .", &[])[0].contains("classified"));

    let inputs = [
        "rm kept\n",
        "!rm kept\n",
        "cat private/notes\n",
        "r",
        "m kept\n",
        "\x15echo $((1 + 1))\n",
    ];
    let results = converse(&world, "sh shell.sh", &inputs);
    for refused in [1, 2, 3, 5] {
        assert_has!(results[refused], "Refused", "denied by the user's rule");
    }
    assert_has!(results[6], "\n2\n");
    assert!(world.path("kept").exists());
}

#[test]
#[ignore = "needs Landlock"]
fn a_typed_command_that_needs_high_is_refused_at_medium() {
    let results = converse(&world(), "bash --norc", &["git push\n"]);
    assert_has!(results[1], "Refused: `git push` needs `--auto high`", "Allowed: typing");

    let results = converse(&world(), "cat", &["service = 1\nssh = None\n"]);
    assert_has!(results[1], "ssh = None\nssh = None");
}

#[test]
fn without_a_sandbox_even_a_reading_command_gets_no_terminal() {
    for auto in ["read-only", "medium"] {
        let turns = [start("GIT_PAGER=sh git log")];
        assert_has!(run_with(&world(), auto, turns, without_landlock)[0], "Refused");
    }
}

#[test]
fn hooks_see_input_and_can_block_it() {
    let world = world();
    world.configure(
        r#"[[hooks.PreToolUse]]
           matcher = "Jobs"
           command = "if grep -q forbidden; then echo not that >&2; exit 2; fi"
           [[hooks.PostToolUse]]
           matcher = "Jobs"
           command = "cat >> ../told""#,
    );
    let results = converse(&world, "tee typed", &["forbidden\n", "fine\n"]);
    assert_has!(results[1], "Blocked by one of the user's hooks: not that");
    assert_eq!(world.read("typed"), "fine\n");
    assert_has!(world.read("../told"), r#""input":"fine\n""#, r#""output":"fine\nfine\n""#);
}

#[test]
fn hooks_that_guard_commands_see_typed_commands() {
    for matcher in ["Bash", "Execute"] {
        let world = world();
        world.configure(format!(
            r#"[[hooks.PreToolUse]]
               matcher = "{matcher}"
               command = "if grep -q 'command.:.forbidden'; then echo not that >&2; exit 2; fi""#
        ));
        let results = converse(&world, "tee typed", &["forbidden\n", "forb", "idden\n", "ear\n"]);
        for blocked in [1, 3] {
            assert_has!(results[blocked], "Blocked by one of the user's hooks: not that");
        }
        assert_eq!(world.read("typed"), "forbear\n");
    }
}

#[test]
fn deny_rules_follow_continued_lines_and_changes_of_folder() {
    let world = world();
    world.write("private/notes", "classified");
    world.write("shell.sh", "PS1='> ' bash --norc");
    world.configure("permissions.deny = ['Execute(git tag -d)', 'Read(private/notes)']");
    let inputs = [
        ("git tag \\\n-d old\n", true),
        ("cd private\ncat notes\n", true),
        ("if true\nthen cd private; fi; cat notes\n", true),
        ("git tag \\\n", false),
        ("-d old\n", true),
        ("\x03", false),
        ("cd priv", false),
        ("ate\n", false),
        ("cd missing\n", false),
        ("cat notes\n", true),
        ("cat notx\x7fes\n", true),
        ("cd ..\n", false),
        ("cat notes\n", false),
    ];
    let results = converse(&world, "sh shell.sh", &inputs.map(|(input, _)| input));
    for ((input, is_denied), result) in inputs.iter().zip(&results[1..]) {
        assert_eq!(result.contains("denied by the user's rule"), *is_denied, "{input}: {result}");
    }
}

#[test]
fn without_confinement_typed_file_access_needs_the_level_of_a_command() {
    let world = world();
    world.write("../home/.ssh/id_rsa", "dummy");
    world.configure("confinement.mode = 'off'");
    let inputs = ["cat ~/.ssh/id_rsa\n", "echo x > ~/outside\n", "print((1, 2))\n", "touch a\n"];
    let results = converse(&world, "tee typed", &inputs);
    assert_has!(results[1], "Refused", "id_rsa needs `--auto high`");
    assert_has!(results[2], "Refused", "outside needs `--auto high`");
    assert_eq!(world.read("typed"), "print((1, 2))\ntouch a\n");
}
