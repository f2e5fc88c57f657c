//! End-to-end tests of the real binary. Tests that need files from outside the repository, Landlock
//! or NATS are ignored by default, and run by `.ci/run`.
#![allow(clippy::unwrap_used, reason = "this is test code")]

mod agent_limits;
mod agents;
mod atif;
mod azure;
mod bad_input;
mod bedrock;
mod blocked_output;
mod cache;
mod checks;
mod claude_settings;
mod cleanup;
mod cluster;
mod command_line;
mod compaction;
mod completions;
mod context;
mod crashes;
mod daemon;
mod doctor;
mod editing;
mod factory;
mod failed_scripts;
mod fetching;
mod first_look;
mod fleet_files;
mod fleets;
#[cfg(target_os = "linux")]
mod full_disk;
mod gate;
mod git_notes;
mod history;
mod hooks;
mod instructions;
mod jobs;
mod jobs_in_scripts;
mod logins;
mod mcp;
mod network;
mod notebooks;
mod on_demand;
mod outages;
mod pdfs;
mod permissions;
mod piped_input;
mod policy;
mod profile_facts;
mod profiles;
mod progress_lines;
mod properties;
mod provider_accounts;
mod provider_failures;
mod providers;
mod readable_output;
mod reading;
mod recorded_streams;
mod refusals;
mod restrictions;
mod resume;
mod retries;
mod router;
#[cfg(target_os = "linux")]
mod sandbox;
mod script;
mod searching;
mod secrets;
mod shell;
mod shortages;
mod skills;
mod stops;
mod stored;
mod suspension;
#[cfg(target_os = "linux")]
mod syncing;
mod telemetry;
#[cfg(target_os = "linux")]
mod terminals;
mod trust;
mod tui;
mod undo;
mod verify;
mod web_search;
mod workers;
mod worktrees;

use troupe_testkit::{Api, FinishedProcess, Request, Turn, World};

fn world_on(api: Api) -> World {
    World::new(env!("CARGO_BIN_EXE_troupe"), api)
}

fn world() -> World {
    world_on(Api::Messages)
}

fn on_every_api(test: impl Fn(World, Api)) {
    for api in Api::ALL {
        println!("on {api:?}");
        test(world_on(api), api);
    }
}

/// A final answer.
fn done() -> Turn {
    Turn::text("done")
}

fn execute(command: &str) -> Turn {
    Turn::call("Execute", serde_json::json!({"command": command}))
}

fn create(path: &str, content: &str) -> Turn {
    Turn::call("Create", serde_json::json!({"file_path": path, "content": content}))
}

/// Returns the requests of the sessions whose first prompt starts with `prompt`.
fn requests_of(world: &World, prompt: &str) -> Vec<Request> {
    world
        .server
        .requests()
        .into_iter()
        .filter(|request| request.prompt().starts_with(prompt))
        .collect()
}

/// Runs the top-level session, whose prompt is "top". Call `orchestrate` first, or set another
/// policy.
fn run_top(world: &World, args: &[&str]) -> FinishedProcess {
    world.exec(&[args, &["--tool-mode", "both", "-o", "json", "top"]].concat(), [])
}

/// Makes the top-level session run `script` and answer with the script's output. `child` answers
/// the requests of every other session.
fn orchestrate(
    world: &World,
    script: &str,
    child: impl Fn(&Request) -> Turn + Send + Sync + 'static,
) {
    let script = script.to_owned();
    world.server.respond_with(move |request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script(&script),
        ("top", _) => Turn::text(
            request.results()[0].rsplit_once('\n').map_or("nothing", |(output, _)| output),
        ),
        _ => child(request),
    });
}

/// Asserts that the process ends before the kit's timeout.
#[track_caller]
fn assert_ends(pid: &str) {
    troupe_testkit::eventually("a process to end", || {
        (!troupe_testkit::is_alive(pid)).then_some(())
    });
}
