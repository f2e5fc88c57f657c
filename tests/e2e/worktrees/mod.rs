//! Worktrees, with the real git.

mod checkout;
mod git_features;
mod lifecycle;
mod own_git;
mod reporting;
mod reuse;
mod sub_agents;

use serde_json::Value;
use troupe_testkit::World;

use crate::{done, execute, world};

/// A world whose project has one commit, and whose git knows the user.
pub(crate) fn repository() -> World {
    let world = world();
    world.configure("tool_mode = 'both'");
    world.write("../home/.gitconfig", "[user]\nname = User\nemail = user@example.com\n");
    world.write("shared.txt", "start\n");
    world.make_repository();
    world
}

pub(crate) fn branches(world: &World) -> String {
    world.sh("git branch --format='%(refname:short)' | tr '\\n' ' '")
}

/// The outcome of a session that ran one command in a worktree.
struct CommandRun {
    /// The command's result, as the model saw it.
    output: String,
    result: Value,
}

fn run_command(world: &World, auto: &str, command: &str) -> CommandRun {
    world.server.allow_rewrite();
    let args = ["-w", "--auto", auto, "-o", "json", "go"];
    let result = world.exec(&args, [execute(command), done()]).expect(0).json();
    CommandRun { output: world.server.last().results().remove(0), result }
}

impl CommandRun {
    fn branch(&self) -> &str {
        self.result["branch"].as_str().unwrap_or_else(|| panic!("{}\n{}", self.output, self.result))
    }

    /// Returns the names of the files that the session's branch changes.
    fn committed(&self, world: &World) -> String {
        world.sh(&format!("git diff --name-only HEAD {} | xargs", self.branch()))
    }

    fn uncommitted(&self) -> &str {
        self.result["uncommitted"].as_str().unwrap_or_default()
    }
}

/// Writes a fleet of `count` tasks in worktrees, whose prompts are their numbers from 1.
pub(crate) fn write_fleet(world: &World, count: usize, concurrency: usize, more: &str) {
    world.write(
        "../rows.csv",
        format!("n\n{}", String::from_iter((1..=count).map(|n| format!("{n}\n")))),
    );
    let task =
        "id = 't{{n}}'\neach = 'rows.csv'\nprompt = '{{n}}'\nworktree = true\nauto = 'medium'";
    world.write("../fleet.toml", format!("concurrency = {concurrency}\n[[task]]\n{task}\n{more}"));
}

/// Makes each task of a fleet run `command`, and then answer with the output.
pub(crate) fn each_task_runs(world: &World, command: &'static str) {
    world.server.respond_with(move |request| match request.turn() {
        1 => execute(command),
        _ => troupe_testkit::Turn::text(&request.results()[0]),
    });
}

pub(crate) const RUN_FLEET: [&str; 6] = ["run", "../fleet.toml", "--id", "f", "-o", "json"];

pub(crate) fn checkouts(world: &World) -> usize {
    world.home.join(".troupe/worktrees").read_dir().unwrap().count()
}
