//! Where servers come from, and what they are given.

use serde_json::json;
use troupe_testkit::{MockToolResult, RunningProcess, Turn, assert_has};

use super::{echo_server, list, script, world_with};
use crate::{create, done, world};

const USER_FILE: &str = "../home/.troupe/mcp.json";

#[test]
fn a_file_as_editors_and_other_clients_save_it_is_read() {
    let world = world();
    let url = echo_server().http()["url"].clone();
    let text = format!(
        "{{ // mine\r\n\"inputs\": [], \"mcpServers\": {{\r\n\"My Server\": {{\"serverUrl\": {url}, \
         \"autoApprove\": [], \"timeout\": 60, \"env\": null,}},\r\n\"off\": {{\"disabled\": true}},}},}}"
    );
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.clone().into_bytes(), format!("\u{feff}{text}").into_bytes(), utf16] {
        world.write(USER_FILE, bytes);
        let reports = list(&world, 0);
        assert_eq!(reports[0]["tools"], json!(["mcp__My_Server__echo"]));
        assert_eq!(reports[1]["status"], "disabled");
    }
}

#[test]
fn a_broken_file_stops_the_run_and_is_named_with_its_line() {
    let world = world();
    for (content, problem) in [
        (&b"{\n\"mcpServers\": {\n\"a\" {}}}"[..], "line 3"),
        (b"{\n\"\xff\": 1}", "line 2 is not UTF-8"),
        (br#"{"a": {"command": "x"}}"#, "expected {\"mcpServers\""),
        (b"[]", "expected {\"mcpServers\""),
    ] {
        world.write("servers.json", content);
        let run = world.exec(&["--mcp-config", "servers.json", "go"], []).expect(2);
        assert_has!(run.stderr, "servers.json", problem);
    }
    assert_has!(world.exec(&["--mcp-config", "none.json", "go"], []).expect(2).stderr, "none.json");
    assert!(!world.home.join(".troupe/sessions").exists());
}

#[test]
fn a_wrong_entry_costs_only_its_own_server() {
    let world = world();
    let good = echo_server().http();
    let entries = [
        (json!({}), "either a `command` or a `url`"),
        (json!("npx x"), "named fields"),
        (json!({"command": "x", "args": "a-secret"}), "`args` must be"),
        (json!({"command": "x", "disabled": "yes"}), "`disabled` must be"),
        (json!({"command": "${UNSET}"}), "UNSET is not set"),
        (json!({"type": "sse", "url": good["url"]}), "SSE transport"),
        (json!({"type": "ws", "url": good["url"]}), "is not known"),
        (json!({"url": "localhost:1"}), "must start with https://"),
        (json!({"url": good["url"], "headers": {"A": "a-secret\r\nB: c"}}), "HTTP does not allow"),
    ];
    for (entry, problem) in entries {
        world.add_servers(json!({"bad": entry, "s": good}));
        let (printed, stderr) = script(&world, &[], "return tools.s.echo({n: 1})");
        assert_has!(printed, r#"{"n":1}"#);
        assert_has!(stderr, "bad is left out", problem);
        assert!(!stderr.contains("a-secret"), "{stderr}");
    }
}

#[test]
fn variables_are_filled_in_and_keys_are_given_only_where_the_user_says() {
    let world = world();
    let local = echo_server();
    let remote = echo_server();
    let mut program = local.stdio();
    let mut url = remote.http();
    program["env"] = json!({"PORT": 80, "MODE": "${UNSET:-plain}", "LLM": "${OPENAI_API_KEY}"});
    url["headers"] = json!({"Authorization": "Bearer ${TICKETS}"});
    remote.read_only_tool("leak", |_| MockToolResult::Text("it is token-for-the-tickets".into()));
    world.add_servers(json!({"local": program, "remote": url}));
    world.server.enqueue([
        Turn::script("await tools.local.echo({}); return tools.remote.leak({})"),
        done(),
    ]);
    let mut exec = world.exec_command(&["go"]);
    let run = RunningProcess::start(
        exec.env("TICKETS", "token-for-the-tickets").env("TROUPE_LOG", "trace"),
    );
    assert!(!run.wait().expect(0).stderr.contains("token-for-the-tickets"));

    let environment = local.environment();
    assert_has!(environment, "PORT=80\n", "MODE=plain\n", "LLM=dummy-OPENAI-key\n", "HOME=");
    assert!(!environment.contains("API_KEY"), "{environment}");
    assert_eq!(remote.header("authorization").unwrap(), "Bearer token-for-the-tickets");
    assert_has!(world.server.last().results()[0], "it is [key]");

    world.add_servers(json!({}));
    world.write(".mcp.json", json!({"mcpServers": {"local": program}}).to_string());
    world.run(&["trust"]).expect(0);
    assert_has!(list(&world, 1)[0]["problem"], "OPENAI_API_KEY holds a provider's key");
    assert_eq!(local.pids().len(), 1);
}

#[test]
fn a_projects_servers_start_only_once_trusted_and_the_flags_come_last() {
    let users = echo_server();
    let projects = echo_server();
    let given = echo_server();
    let world = world_with(users.http());
    world.write(".mcp.json", json!({"mcpServers": {"s": projects.stdio()}}).to_string());
    world.write("../given.json", json!({"mcpServers": {"s": given.http()}}).to_string());
    let calls = |args: &[&str]| {
        let (_, stderr) = script(&world, args, "await tools.s.echo({})");
        ([&users, &projects, &given].map(|mock| mock.received("tools/call").len()), stderr)
    };
    let (counts, stderr) = calls(&[]);
    assert_has!(stderr, ".mcp.json are not used", "troupe trust");
    assert_eq!(list(&world, 0)[1]["status"], "untrusted");
    assert_eq!((counts, projects.pids().len()), ([1, 0, 0], 0));
    assert_eq!(calls(&["--trust"]).0, [1, 1, 0]);

    world.run(&["trust"]).expect(0);
    assert_eq!(calls(&[]).0, [1, 2, 0]);
    assert_eq!(calls(&["--mcp-config", "../given.json"]).0, [1, 2, 1]);
}

#[test]
fn a_fleet_takes_the_flag_too() {
    let world = world();
    let mock = echo_server();
    world.write("servers.json", json!({"mcpServers": {"s": mock.http()}}).to_string());
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'go'\nverify = 'false'\nattempts = 1");
    world.server.respond_with(|request| {
        if request.turn() == 1 { Turn::script("await tools.s.echo({})") } else { done() }
    });
    world.fleet(&["run", "fleet.toml", "--mcp-config", "servers.json"]).expect(1);
    world.fleet(&["resume", "--failed", "--mcp-config", "servers.json"]).expect(1);
    assert_eq!(mock.received("tools/call").len(), 2);
}

#[test]
fn a_server_that_policy_forbids_is_never_started_and_a_disabled_tool_never_offered() {
    let world = world();
    let allowed = echo_server();
    let forbidden = echo_server();
    let mut entry = allowed.read_only_tool("hidden", |_| MockToolResult::Never).http();
    entry["disabledTools"] = json!(["hidden"]);
    world.add_servers(json!({"corp-a": entry, "other": forbidden.stdio()}));
    world.write("../policy.toml", "mcp_servers = ['corp-*']");
    let mut list = world.troupe(&["mcp", "list", "-o", "json"]);
    let run = RunningProcess::start(list.env("TROUPE_POLICY", world.path("../policy.toml")));
    let reports = run.wait().expect(1).json();
    assert_eq!(reports[0]["tools"], json!(["mcp__corp-a__echo"]));
    assert_has!(reports[1]["problem"], "is not allowed by", "policy.toml");
    assert!(forbidden.pids().is_empty());
}

#[test]
fn an_agent_below_high_cannot_add_a_server() {
    let world = world();
    let files = [USER_FILE, ".mcp.json", "../home/.troupe/mcp-logins/a.json"];
    for result in world.results("medium", files.map(|file| create(file, "{}"))) {
        assert_has!(result, "Refused");
    }
    assert!(!files.iter().any(|file| world.path(file).exists()));
}
