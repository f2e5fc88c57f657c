//! What the same work costs in requests and bytes, in script and in direct mode, and how much of a
//! request the provider has seen before. The models are scripted, so this measures the runtime alone.
//!
//! It fails if a count is past its target. With `LLAMA_SERVER=127.0.0.1:PORT`, llama.cpp is sent the
//! same requests.

mod ci_runs;
mod failing_test;
mod reuse;
mod tickets;

use serde_json::{Value, json};
use troupe_testkit::{MockMcpServer, Request, Turn, World};

use crate::measure::world;

pub(crate) fn run() {
    println!(
        "| Task | Mode | Calls | Requests | Input bytes | Results in the context |\n|---|---|---|---|---|---|"
    );
    tickets::measure();
    ci_runs::measure();
    failing_test::measure();
    reuse::measure();
}

fn world_with(name: &str, server: &MockMcpServer) -> World {
    let world = world();
    world.write(
        "../home/.troupe/mcp.json",
        json!({"mcpServers": {name: server.stdio()}}).to_string(),
    );
    world
}

/// One response with a call of `tool` for each of `inputs`.
fn calls(tool: &str, inputs: impl IntoIterator<Item = Value>) -> Turn {
    inputs.into_iter().fold(Turn::default(), |turn, input| turn.and_call(tool, input))
}

/// What one run cost.
struct RunCost {
    answer: String,
    /// Tool calls, not counting Script and ToolSearch.
    calls: usize,
    requests: usize,
    input_bytes: usize,
    /// The bytes of tool results and job notes in the last request.
    result_bytes: usize,
}

impl RunCost {
    fn measure(
        world: &World,
        mode: &str,
        model: impl Fn(&Request) -> Turn + Send + Sync + 'static,
    ) -> Self {
        world.server.respond_with(model);
        let run = world.exec(&["--auto", "high", "--tool-mode", mode, "go"], []).expect(0);
        let requests = world.server.requests();
        assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));

        let is_work =
            |call: &&Value| !["Script", "ToolSearch"].contains(&call["tool"].as_str().unwrap());
        let jobs = world.events("note").into_iter().filter(|note| note["topic"] == "jobs");
        let results = requests.last().unwrap().results().into_iter();
        Self {
            answer: run.stdout.trim().into(),
            calls: world.events("tool_call").iter().filter(is_work).count(),
            requests: requests.len(),
            input_bytes: requests.iter().map(|request| request.body.len()).sum(),
            result_bytes: results
                .chain(jobs.map(|note| note["text"].to_string()))
                .map(|text| text.len())
                .sum(),
        }
    }

    fn print(&self, task: &str, mode: &str) {
        let Self { calls, requests, input_bytes, result_bytes, .. } = self;
        println!("| {task} | {mode} | {calls} | {requests} | {input_bytes} | {result_bytes} |");
    }
}
