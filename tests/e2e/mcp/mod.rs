//! MCP servers: the kit's mock on both transports, and real ones.

mod calls;
mod command;
mod config;
mod elicitation;
mod failures;
mod login;
mod prompts;
mod real;
mod resources;
mod sessions;

use serde_json::{Value, json};
use troupe_testkit::{MockMcpServer, MockToolResult, Turn, World};

use crate::{done, world};

/// A server with one tool, `echo`, which only reads and gives back its input.
fn echo_server() -> MockMcpServer {
    let mock = MockMcpServer::default();
    mock.read_only_tool("echo", |input| MockToolResult::Json(input.clone()));
    mock
}

/// A world whose one server is `s`.
fn world_with(entry: Value) -> World {
    let world = world();
    world.add_servers(json!({"s": entry}));
    world
}

fn on_both_transports(test: impl Fn(World, MockMcpServer)) {
    for (name, entry) in [
        ("stdio", MockMcpServer::stdio as fn(&MockMcpServer) -> Value),
        ("http", MockMcpServer::http),
    ] {
        println!("over {name}");
        let mock = echo_server();
        test(world_with(entry(&mock)), mock);
    }
}

fn call(tool: &str) -> Turn {
    Turn::call(&format!("mcp__s__{tool}"), json!({}))
}

fn search(query: &str) -> Turn {
    Turn::call("ToolSearch", json!({"query": query}))
}

/// Runs a Script in a new session. Returns the Script's output and the run's stderr.
fn script(world: &World, args: &[&str], source: &str) -> (String, String) {
    world.server.allow_rewrite();
    let run = world.exec(&[args, &["go"]].concat(), [Turn::script(source), done()]).expect(0);
    (world.server.last().results().remove(0), run.stderr)
}

/// Runs `troupe mcp list`, which must exit with `code`.
#[track_caller]
fn list(world: &World, code: i32) -> Value {
    world.run(&["mcp", "list", "-o", "json"]).expect(code).json()
}
