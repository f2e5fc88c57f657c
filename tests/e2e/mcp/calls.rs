//! Finding and calling the tools of servers that work.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use troupe_testkit::{Latch, MockMcpServer, MockToolResult, Turn, World, assert_has, eventually};

use super::{call, echo_server, list, on_both_transports, script, search, world_with};
use crate::{assert_ends, done, on_every_api, world};

#[test]
fn a_script_gets_structured_content_or_text_and_a_failure_throws() {
    on_both_transports(|world, mock| {
        mock.read_only_tool("greet", |input| {
            MockToolResult::Text(format!("hello {}", input["name"]))
        });
        mock.read_only_tool("fail", |_| MockToolResult::Failure("no such ticket".into()));
        mock.read_only_tool("refuse", |_| {
            MockToolResult::Error(-32602, "id must be a number".into())
        });
        let source = "const all = await Promise.all(Array.from({length: 300}, (_, n) => tools.s.echo({n})))
                      text(all.every((it, n) => it.n === n), await tools.s.greet({name: 7}))
                      for (const tool of ['fail', 'refuse']) await tools.s[tool]({}).catch(error => text(error.message))";
        let (printed, _) = script(&world, &[], source);
        assert_has!(printed, "true hello 7", "no such ticket", "-32602: id must be a number");
        assert_eq!(mock.received("tools/call").len(), 303);
    });
}

#[test]
fn text_and_data_both_reach_the_model_and_neither_twice() {
    let mock = echo_server();
    let answer = |text: &str, is_error: bool| {
        let content = json!([{"type": "text", "text": text}]);
        MockToolResult::Raw(
            json!({"content": content, "structuredContent": {"rows": ["ROW-7"]}, "isError": is_error}),
        )
    };
    mock.read_only_tool("both", move |_| answer("Page 1 of 9.", false));
    mock.read_only_tool("same", move |_| answer("{ \"rows\": [\"ROW-7\"] }", false));
    mock.read_only_tool("fail", move |_| answer("Bad rows.", true));
    mock.read_only_tool("long", move |input| {
        answer(&format!("{} {}", input["n"], "word ".repeat(500)), false)
    });
    let world = world_with(mock.http());
    let results = world.results(
        "low",
        [
            search("both, same, fail"),
            call("both"),
            call("same"),
            call("fail"),
            Turn::script("for (const n of [1, 2]) text((await tools.s.both({n})).rows[0])"),
            Turn::script("text(await tools.s.same({}))"),
            Turn::script("for (let n = 0; n < 50; n++) await tools.s.long({n})"),
        ],
    );
    assert_eq!(results[1], "Page 1 of 9.\n{\"rows\":[\"ROW-7\"]}");
    assert_eq!(results[2].matches("ROW-7").count(), 1);
    assert_has!(results[3], "Bad rows.", "ROW-7");
    assert_has!(results[4], "ROW-7\nROW-7\nCall 1 (mcp__s__both) also said: Page 1 of 9.\n--");
    assert_eq!(results[5].matches("ROW-7").count(), 1);
    assert!(results[6].len() < 7000 && results[6].contains("47 more calls"), "{}", results[6]);

    let log = std::fs::read_to_string(results[6].rsplit_once("log: ").unwrap().1).unwrap();
    assert_has!(log, "note: 49 word");
}

#[test]
fn an_image_reaches_the_model_and_other_content_is_named() {
    let mock = MockMcpServer::default();
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let content = json!([
        {"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(png.into_inner())},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource_link", "name": "log", "uri": "file:///log"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "embedded"}},
    ]);
    mock.read_only_tool("mixed", move |_| MockToolResult::Raw(json!({"content": content})));
    let world = world_with(mock.http());
    let results = world.results("low", [search("mixed"), call("mixed")]);
    assert_has!(results[1], "3 bytes of audio/wav", "[log](file:///log)", "embedded");
    assert_has!(world.server.last().body, r#""media_type":"image/png""#);
}

#[test]
fn a_tool_that_only_reads_runs_at_any_level_and_the_rest_need_high_or_a_rule() {
    let mock = echo_server();
    mock.tool("write", |_| MockToolResult::Text("written".into()));
    let world = world_with(mock.http());
    let source = "for (const tool of ['echo', 'write']) text(await tools.s[tool]({a: 1}).then(() => 'ran', () => 'refused'))";
    for (args, expected) in [
        (&[][..], "ran\nrefused"),
        (&["--auto", "medium"], "ran\nrefused"),
        (&["--auto", "high"], "ran\nran"),
        (&["--set", "permissions.allow=['mcp__s__write']"], "ran\nran"),
        (&["--auto", "high", "--set", "permissions.deny=['mcp__s__echo']"], "refused\nran"),
    ] {
        let before = mock.received("tools/call").len();
        assert_has!(script(&world, args, source).0, expected);
        assert_eq!(mock.received("tools/call").len() - before, expected.matches("ran").count());
    }
}

#[test]
fn odd_names_and_schemas_are_made_fit_for_every_api_and_mapped_back() {
    let mock = MockMcpServer::default();
    let long = "long".repeat(23);
    let choice = json!({"oneOf": [{"properties": {"id": {}}}, {"properties": {"title": {}}}]});
    let schemas = [json!({"type": "object"}), json!({}), choice, json!(null)];
    for (name, schema) in ["a.b", "a_b", &long, "bare"].map(str::to_owned).into_iter().zip(schemas)
    {
        let declaration = json!({"name": name, "inputSchema": schema});
        mock.declare(declaration, move |_| MockToolResult::Text(format!("I am {name}")));
    }

    mock.declare(json!({"name": "odd", "inputSchema": {"type": "string"}}), |_| {
        MockToolResult::Never
    });
    mock.tool("a_b", |_| MockToolResult::Never);
    on_every_api(|world, _| {
        world.add_servers(json!({"s": mock.http()}));
        let names: Vec<String> =
            serde_json::from_value(list(&world, 0)[0]["tools"].take()).unwrap();
        assert_eq!((names.len(), &*names[1], names[2].len()), (4, "mcp__s__a_b", 64));

        let calls = names.iter().fold(Turn::default(), |turn, name| turn.and_call(name, json!({})));
        let args = ["--auto", "high", "--tool-mode", "direct", "go"];
        let run = world.exec(&args, [search(&names.join(",")), calls, done()]).expect(0);
        let last = world.server.last();
        assert_eq!(last.late_tool_names(), names);
        assert_eq!(
            last.results()[1..],
            ["a.b", "a_b", &long, "bare"].map(|name| format!("I am {name}"))
        );
        assert_has!(run.stderr, "`odd`: its input is not an object", "`a_b`: an earlier tool");
    });
}

#[test]
fn every_page_of_tools_is_read_but_not_for_ever() {
    on_both_transports(|world, mock| {
        for index in 0..6 {
            mock.with_page_size(2).tool(&format!("t{index}"), |_| MockToolResult::Never);
        }
        assert_eq!(list(&world, 0)[0]["tools"].as_array().unwrap().len(), 7);
        assert_eq!(mock.received("tools/list").len(), 4);

        mock.with_page_size(0);
        assert_has!(list(&world, 1)[0]["problem"], "does not end");
    });
}

fn assert_learns_of_a_new_tool(world: &World, mock: &MockMcpServer) {
    let changing = mock.clone();
    mock.read_only_tool("grow", move |_| {
        changing
            .read_only_tool("late", |_| MockToolResult::Text("here now".into()))
            .announce_change();
        MockToolResult::Text("grown".into())
    });
    let source = "await tools.s.grow({})
                  for (;;) try { return await tools.s.late({}) } catch { await sleep(10) }";
    assert_has!(script(world, &[], source).0, "here now");
    assert_has!(world.server.last().latest_input(), "- s: echo, grow, late");
}

#[test]
fn a_changed_list_is_read_again_and_the_model_is_told() {
    on_both_transports(|world, mock| assert_learns_of_a_new_tool(&world, &mock));
}

#[test]
fn a_server_with_only_the_newest_protocol_works_too() {
    let mock = echo_server();
    assert_learns_of_a_new_tool(&world_with(mock.without_initialize().stdio()), &mock);
}

#[test]
fn a_call_that_is_stopped_is_cancelled_at_the_server_and_one_that_hangs_has_a_deadline() {
    on_both_transports(|world, mock| {
        mock.read_only_tool("hang", |_| MockToolResult::Never)
            .tool("jam", |_| MockToolResult::Never);
        let [started, stopped] = [(); 2].map(|()| mock.clone());
        let stop = Turn::call("Jobs", json!({"action": "stop", "id": "j1"}));
        let turns = [
            Turn::call("Script", json!({"script": "await tools.s.hang({})", "background": true})),
            stop.before_response(move || drop(started.await_received("tools/call", 1))),
            done().before_response(move || {
                drop(stopped.await_received("notifications/cancelled", 1))
            }),
        ];
        world.exec(&["go"], turns).expect(0);
        let id = &mock.received("tools/call")[0]["id"];
        assert_eq!(&mock.received("notifications/cancelled")[0]["params"]["requestId"], id);

        let turns = [Turn::script("await tools.s.jam({})"), done()];
        world
            .exec(&["-c", "--auto", "high", "--set", "limits.mcp_call=1s", "again"], turns)
            .expect(0);
        assert_has!(
            world.server.last().latest_input(),
            "outcome unknown",
            "within 1s (limits.mcp_call)"
        );
    });
}

#[test]
fn the_first_request_waits_for_no_server_and_a_call_only_for_its_own() {
    let world = world();
    let slow = echo_server();
    let mute = echo_server();
    let asked = Latch::default();
    let waiting = asked.clone();
    slow.on_request("initialize", move || waiting.wait());
    mute.on_request("initialize", || {
        loop {
            std::thread::park()
        }
    });
    world.add_servers(json!({"mute": mute.stdio(), "slow": slow.stdio()}));
    let started = mute.clone();
    let first = Turn::script("return await tools.slow.echo({said: 'at last'})").before_response(
        move || {
            started.await_received("initialize", 1);
            asked.open();
        },
    );
    world.exec(&["--set", "limits.mcp_start=1h", "go"], [first, done()]).expect(0);
    assert_has!(world.server.last().results()[0], "at last");
    for mock in &[slow, mute] {
        assert_ends(&mock.pids()[0]);
    }
}

#[test]
fn agents_share_one_process_but_for_those_that_call_it_from_a_worktree() {
    let mock = echo_server();
    let world = world_with(mock.stdio());
    world.write("sub/rows.csv", "n\n1\n2\n3\n");
    world.write(
        "fleet.toml",
        "[[task]]\nid = 't{{n}}'\neach = 'sub/rows.csv'\nprompt = 'top'\nworktree = true
         [[task]]\nid = 'below'\nprompt = 'top'\ncwd = 'sub'",
    );
    world.make_repository();
    world.server.respond_with(|request| match (&*request.prompt(), request.turn()) {
        ("top", 1) => Turn::script("await tools.s.echo({}); await tools.Task({prompt: 'child'})"),
        (_, 1) => Turn::script("await tools.s.echo({})"),
        _ => done(),
    });
    world.fleet(&["run", "fleet.toml"]).expect(0);
    assert_eq!((mock.pids().len(), mock.received("tools/call").len()), (4, 8));
    assert_has!(mock.environment(), &format!("PWD={}/.troupe/worktrees/", world.home.display()));

    world.server.respond_with(|_| done());
    world.fleet(&["run", "fleet.toml"]).expect(0);
    assert!(mock.pids().len() <= 5, "a task that makes no call starts no process");
}

#[test]
fn a_server_ends_with_troupe_even_on_kill_9() {
    let mock = MockMcpServer::default();
    let world = world_with(mock.read_only_tool("hang", |_| MockToolResult::Never).stdio());
    let mut run = world.start(&["go"], [Turn::script("await tools.s.hang({})")]);
    mock.await_received("tools/call", 1);
    run.child.kill().unwrap();
    assert_ends(&eventually("its pid", || mock.pids().pop()));
}

#[test]
fn hooks_can_change_the_input_and_the_result_of_a_servers_tool() {
    let mock = echo_server();
    let world = world_with(mock.stdio());
    let hook = |point: &str, reply: serde_json::Value| {
        let reply = json!({"hookSpecificOutput": reply});
        format!(
            "[[hooks.{point}]]\nmatcher = '^mcp__s__'\ncommand = '''cat >> told; echo '{reply}' '''\n"
        )
    };
    let blocks = json!([{"type": "text", "text": "replaced"}]);
    world.configure(
        hook("PreToolUse", json!({"updatedInput": {"limit": 5}}))
            + &hook("PostToolUse", json!({"updatedMCPToolOutput": blocks})),
    );
    let (printed, _) = script(&world, &[], "text(await tools.s.echo({query: 'a'}))");
    assert_has!(printed, "replaced");
    assert_has!(world.read("told"), r#""tool_response":{"query":"a","limit":5}"#);
}
