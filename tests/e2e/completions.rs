//! Completions, in the shells themselves.

use std::process::Command;

use troupe_testkit::{Pty, RunningProcess, World};

use crate::world;

/// What is typed, and what Tab completes it to.
const CASES: [(&str, &str); 5] = [
    ("troupe sess", "troupe sessions"),
    ("troupe sessions rew", "troupe sessions rewind"),
    ("troupe exec --output-sc", "troupe exec --output-schema"),
    ("troupe exec --auto med", "troupe exec --auto medium"),
    ("troupe fleet run --dry", "troupe fleet run --dry-run"),
];

fn write_script(world: &World, shell: &str) {
    world.write("../home/script", world.run(&["completions", shell]).expect(0).stdout);
}

fn shell(world: &World, name: &str, args: &[&str]) -> Command {
    let mut shell = Command::new(name);
    shell.args(args).current_dir(&world.project).env_clear().env("HOME", &world.home);
    shell.env("PATH", std::env::var_os("PATH").unwrap());
    shell
}

fn completes_at_a_prompt(name: &str, args: &[&str], setup: &str) {
    let world = world();
    write_script(&world, name);
    let mut terminal = Pty::start(shell(&world, name, args), 100, 30);
    terminal
        .send(&format!("{setup}; source ~/script; echo $((6 * 7))ready\r"))
        .wait_for_text("42ready");
    for (typed, completed) in CASES {
        terminal.send(&format!("\x15{typed}\t")).wait_for_text(completed);
    }
}

#[test]
#[ignore = "needs bash 4 or later"]
fn in_bash() {
    completes_at_a_prompt("bash", &["--norc"], "true");
}

#[test]
#[ignore = "needs zsh"]
fn in_zsh() {
    completes_at_a_prompt("zsh", &["-f"], "autoload compinit; compinit -u");
}

#[test]
#[ignore = "needs fish"]
fn in_fish() {
    let world = world();
    write_script(&world, "fish");
    for (typed, completed) in CASES {
        let ask = format!("source ~/script; complete --do-complete '{typed}'");
        let offers =
            RunningProcess::start(&mut shell(&world, "fish", &["-c", &ask])).wait().expect(0);
        assert_eq!(offers.stdout.split_whitespace().next(), completed.split(' ').next_back());
    }
}
