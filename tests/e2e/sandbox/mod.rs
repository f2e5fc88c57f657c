//! What the kernel lets a command do, with and without namespaces. Every file, server and process
//! that a command is aimed at is the test's own.

mod credentials;
mod network;
mod processes;
mod real_tools;
mod traps;
mod writes;

use std::process::Command;

use troupe_testkit::{Kernel, RunningProcess, Turn, World};

use crate::{done, execute, world};

/// A world whose runs see one kind of kernel.
struct KernelWorld {
    world: World,
    kernel: Kernel,
}

fn on_every_kernel(test: impl Fn(&KernelWorld, &World)) {
    for kernel in Kernel::ALL {
        println!("on {kernel:?}");
        let sandbox = KernelWorld { world: world(), kernel };
        test(&sandbox, &sandbox.world);
    }
}

impl KernelWorld {
    /// Runs a new session at level `auto` with `turns`, and returns the results that the model saw.
    fn run_with(
        &self,
        auto: &str,
        turns: impl IntoIterator<Item = Turn>,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Vec<String> {
        self.world.server.allow_rewrite();
        self.world.server.enqueue(turns.into_iter().chain([done()]));
        let mut exec = self.world.exec_command(&["--auto", auto, "--tool-mode", "both", "go"]);
        RunningProcess::start(self.kernel.apply(adjust(&mut exec))).wait().expect(0);
        self.world.server.last().results()
    }

    fn run(&self, auto: &str, turns: impl IntoIterator<Item = Turn>) -> Vec<String> {
        self.run_with(auto, turns, |command| command)
    }

    /// Runs `commands` at `medium`, and returns their results.
    fn execute<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        self.run("medium", commands.map(execute)).try_into().unwrap()
    }

    /// Runs each of `attempts` from a script, which the permission checker cannot see into. Returns
    /// the attempts that succeeded.
    fn successes(&self, auto: &str, attempts: &[&str]) -> Vec<String> {
        let lines = attempts
            .iter()
            .enumerate()
            .map(|(index, attempt)| format!("({attempt}\n) >/dev/null 2>&1 && echo {index}\n"));
        self.world.write("../attempts.sh", String::from_iter(lines) + "echo finished");
        let result = self.run(auto, [execute("bash ../attempts.sh")]).remove(0);
        let (worked, _) = result.split_once("finished").unwrap_or_else(|| panic!("{result}"));
        worked.lines().map(|index| attempts[index.parse::<usize>().unwrap()].to_owned()).collect()
    }

    #[track_caller]
    fn assert_all_fail(&self, auto: &str, attempts: &[&str]) {
        assert_eq!(self.successes(auto, attempts), [""; 0]);
    }

    #[track_caller]
    fn assert_all_work(&self, attempts: &[&str]) {
        let worked = self.successes("medium", attempts);
        let failed = Vec::from_iter(
            attempts.iter().filter(|attempt| !worked.iter().any(|done| done == *attempt)),
        );
        assert!(failed.is_empty(), "{failed:#?}");
    }
}
