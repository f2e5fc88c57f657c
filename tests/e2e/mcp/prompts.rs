//! A server's prompts, as the user's commands and as the model's tools.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use troupe_testkit::{
    Api, MockMcpServer, MockToolResult, Pty, RunningProcess, Turn, World, assert_has,
};

use super::{list, script, world_with};
use crate::done;

/// A server with no tools, and one prompt.
fn prompt_server() -> MockMcpServer {
    let mock = MockMcpServer::default();
    mock.with_capabilities(json!({"prompts": {}}));
    mock.method("prompts/list", |_| {
        let city = json!({"name": "city", "description": "Where to look", "required": true});
        let arguments = json!([city, {"name": "days"}]);
        let prompt =
            json!({"name": "Get Weather", "description": "Looks outside", "arguments": arguments});
        MockToolResult::Raw(json!({"prompts": [prompt]}))
    });
    mock.method("prompts/get", |params| {
        let message =
            |role, text: Value| json!({"role": role, "content": {"type": "text", "text": text}});
        let [city, days] =
            ["city", "days"].map(|name| params["arguments"][name].as_str().unwrap_or("-"));
        let request = message("user", format!("Forecast {city} for {days} days").into());
        MockToolResult::Raw(json!({"messages": [request, message("assistant", "Gladly".into())]}))
    });
    mock
}

fn last_request(world: &World) -> String {
    json!(world.server.last().items()).to_string()
}

#[test]
fn exec_runs_a_prompt_with_its_arguments() {
    let mock = prompt_server();
    for entry in [mock.stdio(), mock.http()] {
        let world = world_with(entry);
        world.exec(&["/mcp__s__Get_Weather days=3 New York"], [done()]).expect(0);
        assert_has!(
            last_request(&world),
            r"[user]\nForecast New York for 3 days\n[assistant]\nGladly"
        );
    }
}

#[test]
fn a_mistaken_command_is_explained_and_reaches_neither_server_nor_model() {
    let mock = prompt_server();
    let world = world_with(mock.http());
    let refusal = |command| world.exec(&[command], []).expect(2).stderr;
    assert_has!(
        refusal("/mcp__s__Get_Weather days=3"),
        "needs the argument `city` (Where to look)",
        "Usage: /mcp__s__Get_Weather <city> [days]"
    );
    assert_has!(refusal("/mcp__s__weather"), "prompts are: /mcp__s__Get_Weather");
    assert_has!(refusal("/mcp__t__weather"), "The MCP servers are: s");
    world.configure("permissions.deny = ['mcp__s']");
    assert_has!(refusal("/mcp__s__Get_Weather Oslo"), "is denied by");
    assert!(mock.received("prompts/get").is_empty());
}

#[test]
fn the_model_lists_and_gets_prompts() {
    let world = world_with(prompt_server().http());
    let source = "const {name} = (await tools.s.list_prompts({})).prompts[0]
        text(await tools.s.get_prompt({name, arguments: {city: 'Oslo', days: 2}}))
        await tools.s.get_prompt({name}).catch(error => text(error.message))";
    assert_has!(
        script(&world, &[], source).0,
        "Forecast Oslo for 2 days",
        "needs the argument `city`"
    );

    let usage = "/mcp__s__Get_Weather <city> [days]";
    assert_eq!(list(&world, 0)[0]["prompts"], json!([usage]));
    assert_has!(world.run(&["mcp", "list"]).expect(0).stdout, usage);
}

#[test]
fn the_terminal_completes_a_prompt_and_runs_it() {
    let mock = prompt_server();
    let world = world_with(mock.http());
    world.server.respond_with(|_| Turn::text("Sunny"));
    let mut pty = Pty::start(world.troupe(&["-m", Api::Messages.model()]), 100, 30);
    pty.wait_for_text("context ");
    pty.send("/mcp__s__Get").wait_for_text("<city> [days] Looks outside");
    pty.send("\t Oslo 1\r").wait_for_text("Sunny");
    assert_has!(last_request(&world), "Forecast Oslo for 1 days");
}

#[test]
fn an_editor_is_offered_a_prompt_and_runs_it() {
    let world = world_with(prompt_server().http());
    world.server.enqueue([done()]);
    let mut command = world.troupe(&["acp", "-m", Api::Messages.model()]);
    let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = agent.stdin.take().unwrap();
    let mut output = BufReader::new(agent.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut exchange = |method: &str, params: Value, awaited: &str| -> Value {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        output
            .find(|line| line.contains(awaited) || line.contains(r#""error""#))
            .unwrap()
            .parse()
            .unwrap()
    };

    exchange("initialize", json!({"protocolVersion": 1}), "protocolVersion");
    let session = json!({"cwd": world.project, "mcpServers": []});
    let offer = exchange("session/new", session, "mcp__s__Get_Weather");
    let prompt = json!([{"type": "text", "text": "/mcp__s__Get_Weather Oslo"}]);
    let params = json!({"sessionId": offer["params"]["sessionId"], "prompt": prompt});
    let response = exchange("session/prompt", params, "stopReason");
    drop(input);
    agent.wait().unwrap();
    assert_eq!(response["result"]["stopReason"], "end_turn", "{response}");
    assert_has!(last_request(&world), "Forecast Oslo for - days");
}

/// A server that never gives its prompt.
fn hanging_server() -> MockMcpServer {
    let mock = prompt_server();
    mock.method("prompts/get", |_| MockToolResult::Never);
    mock
}

#[test]
fn a_slow_prompt_holds_up_no_other_request_and_an_interrupt_cancels_it() {
    let mock = hanging_server();
    let world = world_with(mock.stdio());
    let daemon = world.start_daemon(&[]);
    let mut client = daemon.connect();
    let session = client.open(json!({"model": Api::Messages.model()}));
    let attachments = json!([{"mcp_prompt": "mcp__s__Get_Weather"}]);
    let prompt = json!({"text": "/mcp__s__Get_Weather Oslo", "attachments": attachments});
    let run = client.send("session.prompt", json!({"session_id": session, "prompt": prompt}));
    mock.await_received("prompts/get", 1);

    client.call("session.status", json!({"session_id": session}));
    client.call("session.interrupt", json!({"session_id": session}));
    assert_has!(client.result(run)["outcome"].to_string(), "interrupted");
    mock.await_received("notifications/cancelled", 1);

    world.server.enqueue([Turn::text("Still here")]);
    let run = client.prompt(&session, "go");
    assert_eq!(client.result(run)["answer"], "Still here");
    assert!(!last_request(&world).contains("Oslo"));
}

#[test]
fn ctrl_c_in_exec_and_escape_in_the_terminal_end_a_slow_prompt() {
    let mock = hanging_server();
    let world = world_with(mock.stdio());
    let running = RunningProcess::start(&mut world.exec_command(&["/mcp__s__Get_Weather Oslo"]));
    mock.await_received("prompts/get", 1);
    running.interrupt().expect(130);

    let mock = hanging_server();
    let world = world_with(mock.stdio());
    let mut pty = Pty::start(world.troupe(&["-m", Api::Messages.model()]), 100, 30);
    pty.wait_for_text("context ");
    pty.send("/mcp__s__Get").wait_for_text("Looks outside");
    pty.send("\t Oslo\r");
    mock.await_received("prompts/get", 1);
    pty.send("\x1b");
    mock.await_received("notifications/cancelled", 1);
}
