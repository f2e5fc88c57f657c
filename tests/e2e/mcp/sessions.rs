//! Servers' tools in the life of a session: declarations, guards, sub-agents, resuming and crashes.

use serde_json::json;
use troupe_testkit::{Latch, MockMcpServer, MockToolResult, Turn, assert_has};

use super::{echo_server, script, search, world_with};
use crate::{done, orchestrate, requests_of, run_top};

#[test]
fn a_script_is_shown_types_made_from_the_schemas() {
    let mock = MockMcpServer::default();
    let input = json!({"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "description": "The ticket's number"},
        "to": {"enum": ["todo", "done"], "default": "done"},
    }});
    let output = json!({"type": "object", "properties": {"moved": {"type": "boolean"}}, "required": ["moved"]});
    let tool = json!({"name": "move-ticket", "description": "Moves a ticket.", "inputSchema": input, "outputSchema": output});
    mock.declare(tool, |_| MockToolResult::Json(json!({"moved": true})));
    let source = "text(await tools.ToolSearch({query: 'moving tickets'}), await tools.s.move_ticket({id: 1}))";
    let expected = r#"// Moves a ticket.
// id: The ticket's number
// to: (default "done")
tools.s["move-ticket"](a:{id:number,to?:'todo'|'done'}):Promise<{moved:boolean}> {"moved":true}"#;
    assert_has!(script(&world_with(mock.http()), &["--auto", "high"], source).0, expected);
}

#[test]
fn no_spelling_of_a_name_gets_past_a_rule_or_a_hook() {
    let mock = MockMcpServer::default();
    mock.read_only_tool("drop.table", |_| MockToolResult::Never)
        .read_only_tool("send-mail", |_| MockToolResult::Never);
    let world = world_with(mock.http());
    world.configure(
        "permissions.deny = ['mcp__s__drop.table']
         hooks.PreToolUse = [{matcher = 'mcp__s__send-mail', command = 'echo no mail >&2; exit 2'}]",
    );
    let source = "for (const name of ['drop.table', 'drop_table', 'send-mail', 'send_mail'])
                    await tools.s[name]({}).catch(it => text(it.message))";
    let (printed, stderr) = script(&world, &["--auto", "high"], source);
    assert_eq!(
        [printed.matches("is denied by").count(), printed.matches("no mail").count()],
        [2, 2]
    );
    assert!(mock.received("tools/call").is_empty() && !stderr.contains("warning"), "{stderr}");
}

#[test]
fn a_sub_agent_has_only_the_tools_that_its_type_allows() {
    let mock = echo_server();
    let world = world_with(mock.tool("write", |_| MockToolResult::Text("written".into())).http());
    world.configure("permissions.allow = ['mcp__s']");
    for (kind, tools) in [("writer", "mcp__s__wr*"), ("whole", "mcp__s"), ("local", "Read")] {
        world.write(&format!(".troupe/agents/{kind}.md"), format!("---\ntools: {tools}\n---"));
    }

    world.write(".claude/agents/barred.md", "---\ndisallowedTools: mcp__s__write\n---");
    let top =
        "for (const subagent_type of ['worker', 'explorer', 'writer', 'whole', 'local', 'barred'])
                 text((await tools.Task({prompt: subagent_type, subagent_type})).result)";
    orchestrate(&world, top, |request| {
        match request.results().first() {
        None => Turn::script(
            "const tried = []
             for (const name of ['echo', 'write']) try { await tools.s[name]({}); tried.push(name) } catch {}
             text(tried.join() || 'none')",
        ),
        Some(printed) => Turn::text(printed.lines().next().unwrap()),
    }
    });
    assert_eq!(
        run_top(&world, &[]).expect(0).json()["result"],
        "echo,write\necho\nwrite\necho,write\nnone\necho"
    );
    assert!(!requests_of(&world, "local")[0].latest_input().contains("MCP servers"));
}

#[test]
fn neither_a_restart_nor_a_resume_changes_what_the_model_has_seen() {
    let mock = echo_server();
    let world = world_with(mock.read_only_tool("die", |_| MockToolResult::Die).stdio());
    let call = |tool| Turn::call(tool, json!({}));
    let turns = [search("s"), call("mcp__s__die"), call("mcp__s__echo"), done()];
    world.exec(&["--tool-mode", "direct", "go"], turns).expect(0);
    let told = world.server.last().body.matches("MCP servers, and").count();
    world.exec(&["-c", "more"], [call("mcp__s__echo"), done()]).expect(0);
    assert_eq!(
        (mock.pids().len(), world.server.last().body.matches("MCP servers, and").count()),
        (3, told)
    );
    assert!(
        world.events("response")[1..]
            .iter()
            .all(|response| response["cache"]["status"] == "appended")
    );
}

#[test]
fn after_kill_9_a_read_is_made_again_and_nothing_else_is() {
    let mock = echo_server();
    let resumed = Latch::default();
    let is_resumed = resumed.clone();
    mock.tool("done", |_| MockToolResult::Text("once".into()))
        .tool("write", |_| MockToolResult::Never);
    mock.read_only_tool("read", move |_| {
        if is_resumed.is_open() {
            MockToolResult::Text("read".into())
        } else {
            MockToolResult::Never
        }
    });
    let world = world_with(mock.stdio());
    let source = "text(await tools.s.done({}))
                  text(await Promise.all([tools.s.read({}), tools.s.write({}).catch(it => /outcome unknown/.test(it))]))";
    let running = world.start(&["--auto", "high", "go"], [Turn::script(source), done()]);
    mock.await_received("tools/call", 3);
    drop(running);
    resumed.open();
    world.exec(&["--auto", "high", "-s", &world.session_id()], []).expect(0);
    assert_has!(world.server.last().results()[0], "once\n[\"read\",true]");

    let calls = mock.received("tools/call");
    assert_eq!((calls.len(), &calls[3]["params"]["name"]), (4, &json!("read")));
}
