//! Troupe's benchmarks, for Linux. Each fails if its work ends wrongly; the figures are for people to
//! assess, and `docs/performance.md` has them.
//!
//! `cargo bench -p troupe-cli [-- NAME…]` runs all, or those that are named. They need `rg` and
//! `nats-server`. `TROUPE_BIN` names another build of the command. As a test, each does a little.
#![allow(clippy::unwrap_used, reason = "this is test code")]

mod agent;
mod cluster;
mod daemon;
mod economy;
mod factory;
mod growth;
mod measure;
mod processes;
mod scale;
mod scripts;
mod search;
mod snapshots;
mod soak;
mod stopwatch;
mod terminal;
mod worktrees;

use std::process::{Command, ExitCode};

const BENCHMARKS: [(&str, fn()); 13] = [
    ("agent", agent::run),
    ("search", search::run),
    ("worktrees", worktrees::run),
    ("snapshots", snapshots::run),
    ("growth", growth::run),
    ("economy", economy::run),
    ("terminal", terminal::run),
    ("daemon", daemon::run),
    ("scripts", scripts::run),
    ("scale", scale::run),
    ("cluster", cluster::run),
    ("soak", soak::run),
    ("factory", factory::run),
];

fn main() -> ExitCode {
    troupe_actors::serve_if_script_worker();
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    let all = BENCHMARKS.map(|(name, _)| name);
    match &names[..] {
        [name] if name == scale::SERVER => scale::serve(),
        _ if let Some(stray) = names.iter().find(|name| !all.contains(&name.as_str())) => {
            eprintln!("there is no benchmark `{stray}`; there are {}", all.join(", "));
            return ExitCode::from(2);
        }
        [name] => {
            for (candidate, run) in BENCHMARKS {
                if candidate == name {
                    run();
                }
            }
        }
        // Each benchmark gets its own process, since some measure the process that they run in.
        _ => {
            let chosen =
                all.iter().filter(|name| names.is_empty() || names.contains(&name.to_string()));
            let failed = Vec::from_iter(chosen.filter(|name| {
                println!("\n== {name}");
                let mut own = Command::new(std::env::current_exe().unwrap());
                !own.args(&flags).arg(name).status().unwrap().success()
            }));
            assert!(failed.is_empty(), "these failed: {failed:?}");
        }
    }
    ExitCode::SUCCESS
}
