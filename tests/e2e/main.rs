//! End-to-end tests of the real binary. Those that need files from outside the repository are
//! ignored here, and run by `.ci/run`.
#![allow(clippy::unwrap_used, reason = "this is test code")]

mod bad_input;
mod command_line;
mod compaction;
mod context;
mod crashes;
mod editing;
mod history;
mod jobs;
mod permissions;
mod properties;
mod providers;
mod reading;
mod recorded_streams;
mod resume;
mod retries;
mod script;
mod shell;
mod stops;

use troupe_testkit::{Api, Turn, World};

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

fn done() -> Turn {
    Turn::text("done")
}

fn execute(command: &str) -> Turn {
    Turn::call("Execute", serde_json::json!({"command": command}))
}

/// Asserts that the process ends, soon.
#[track_caller]
fn assert_ends(pid: &str) {
    troupe_testkit::eventually("a process to end", || {
        (!troupe_testkit::is_alive(pid)).then_some(())
    });
}
