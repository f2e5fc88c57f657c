//! What each API is sent, and what is made of its answers.

use serde_json::{Value, json};
use troupe_testkit::{Api, RunningProcess, Turn, assert_has};

use crate::{done, on_every_api, world, world_on};

#[test]
fn usage_and_cost_add_up_over_the_run() {
    on_every_api(|world, api| {
        let result =
            world.exec(&["-o", "json", "go"], [Turn::script("1"), done()]).expect(0).json();
        let usage = json!({
            "input_tokens": 200, "output_tokens": 40,
            "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 100,
        });
        let cost = match api {
            Api::Messages => 0.0025,
            Api::Responses => 0.00125,
            Api::Chat => 0.0014,
        };
        assert_eq!((&result["usage"], &result["cost_usd"]), (&usage, &json!(cost)));
    });
}

#[test]
fn reasoning_is_replayed_unchanged_and_in_place() {
    on_every_api(|world, _| {
        world
            .exec(&["go"], [Turn::script("1").with_text("First"), Turn::script("2"), done()])
            .expect(0);
        // The server has checked each signature against all that came before it.
        assert_eq!(world.server.last().body.matches("signed-").count(), 2);
    });
}

#[test]
fn messages_marks_the_shared_prefix_and_the_last_two_requests() {
    let world = world();
    world.exec(&["-r", "xhigh", "go"], [Turn::script("1"), Turn::script("2"), done()]).expect(0);
    let request = world.server.last();
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let is_marked =
        |blocks: &Value| blocks.as_array().unwrap().last().unwrap().get("cache_control").is_some();
    let marked =
        body["messages"].as_array().unwrap().iter().map(|message| is_marked(&message["content"]));
    assert_eq!(Vec::from_iter(marked), [false, false, true, false, true]);
    assert!(is_marked(&body["system"]));
    assert_eq!(body["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    assert_eq!(body["output_config"], json!({"effort": "xhigh"}));
    assert_eq!(
        (&*request.path, &*request.headers["x-api-key"]),
        ("/v1/messages", "dummy-ANTHROPIC-key")
    );
}

#[test]
fn responses_takes_script_as_raw_text_under_one_cache_key() {
    let world = world_on(Api::Responses);
    world.exec(&["go"], [Turn::script("text(\"a\")").with_text("Looking"), done()]).expect(0);
    let request = world.server.last();
    assert_eq!(request.json["tools"][0]["type"], "custom");
    assert_eq!(request.json["tools"][1]["strict"], false);
    assert_eq!(request.json["prompt_cache_key"], world.session_id());
    assert_eq!(request.json["include"], json!(["reasoning.encrypted_content"]));
    assert_eq!(request.items()[2]["phase"], "commentary");
    assert_eq!(request.items()[3]["input"], "text(\"a\")");
    assert_eq!(request.headers["authorization"], "Bearer dummy-OPENAI-key");
}

#[test]
fn each_chat_preset_gets_what_its_vendor_needs() {
    for (model, pointer, expected) in [
        ("deepseek/deepseek-v4-pro", "/max_tokens", json!(64_000)),
        ("zai/glm-5.3", "/thinking/clear_thinking", json!(false)),
        ("openrouter/anthropic/claude-opus-5.5", "/reasoning/effort", json!("high")),
        (
            "openrouter/anthropic/claude-opus-5.5",
            "/messages/3/content/0/cache_control/type",
            json!("ephemeral"),
        ),
        (
            "gemini/gemini-4-carbon",
            "/messages/2/tool_calls/0/extra_content/google/thought_signature",
            json!("skip_thought_signature_validator"),
        ),
        ("ollama/qwen3:8b", "/model", json!("qwen3:8b")),
        ("llamacpp/any", "/stream_options/include_usage", json!(true)),
    ] {
        let world = world();
        world
            .exec(&["-m", model, "go"], [Turn::call("Jobs", json!({"action": "list"})), done()])
            .expect(0);
        let request = world.server.last();
        let body: Value = serde_json::from_str(&request.body).unwrap();
        assert_eq!(
            (&*request.path, body.pointer(pointer)),
            ("/v1/chat/completions", Some(&expected)),
            "{model}"
        );
    }
}

#[test]
fn a_provider_of_the_users_own_serves_a_model_with_no_profile() {
    for api in ["messages", "responses", "chat"] {
        let world = world();
        world.configure(format!(
            "model = 'mine/new-one'\n[providers.mine]\napi = '{api}'\nbase_url = '{}/v1/'\n\
             headers = {{ X-Team = 'core' }}\nbody = {{ seed = 7 }}",
            world.server.url
        ));
        world.server.enqueue([done()]);
        let result =
            RunningProcess::start(&mut world.troupe_without_keys(&["exec", "-o", "json", "hi"]))
                .wait()
                .expect(0);
        let request = world.server.last();
        assert_eq!(result.json()["cost_usd"], Value::Null);
        assert_eq!((&*request.headers["x-team"], &request.json["seed"]), ("core", &json!(7)));
        assert!(
            request.tool_names().contains(&"Read") && request.path.matches("/v1/").count() == 1
        );
    }
}

#[test]
fn with_no_model_named_the_keys_choose_one() {
    let world = world();
    world.server.enqueue([done()]);
    RunningProcess::start(
        world.troupe_without_keys(&["exec", "hi"]).env("OPENAI_API_KEY", " dummy\n"),
    )
    .wait()
    .expect(0);
    assert_eq!(world.server.last().json["model"], "gpt-6.2-sol");
}

#[test]
fn repeated_or_illegal_call_ids_are_replaced() {
    on_every_api(|world, _| {
        let turn = |id| {
            Turn::script("return 1").and_call("Jobs", json!({"action": "list"})).with_call_id(id)
        };
        let results =
            world.results("low", [turn("call_0"), turn("call_0"), turn("f.Script:0"), turn("")]);
        assert_eq!(Vec::from_iter(results.iter().map(|result| &result[..1])), ["1", "T"].repeat(4));
    });
}

#[test]
fn empty_replies_and_results_never_become_empty_blocks() {
    on_every_api(|world, _| {
        world.write("blank", " \n");
        let read = Turn::call("Read", json!({"file_path": "blank"})).with_text(" \n");
        let results = world.results(
            "medium",
            [Turn::text(""), Turn::text(" \n"), read, crate::execute("touch x")],
        );
        assert_eq!(results, ["(no output)", "[exit 0]"]);
        assert_has!(world.server.requests()[1].latest_input(), "Your last response was empty");
    });
}

#[test]
fn a_call_cut_by_the_output_limit_is_never_run() {
    on_every_api(|world, _| {
        let broken = Turn::raw_call("Create", r#"{"file_path": "a", "content": "half"#).truncated();
        let repaired = Turn::call("Create", json!({"file_path": "whole", "content": "1"}))
            .and_call(
                "Script",
                json!({"script": "await tools.Create({file_path: 'b', content: ''})"}),
            );
        let results = world.results("low", [broken, repaired.truncated()]);
        assert_has!(results[0], "Not run", "output limit");
        assert_has!(results[2], "Not run", "output limit");
        assert_eq!(["a", "whole", "b"].map(|name| world.path(name).exists()), [false, true, false]);
    });
}

#[test]
fn cut_text_is_continued_and_an_empty_cut_turn_is_no_success() {
    on_every_api(|world, _| {
        let run =
            world.exec(&["go"], [Turn::text("one tw").truncated(), Turn::text("o")]).expect(0);
        assert_eq!(run.stdout, "one two\n");

        let result = world
            .exec(&["-c", "-o", "json", "again"], vec![Turn::text("").truncated(); 3])
            .expect(3)
            .json();
        assert_eq!(
            (&result["subtype"], &result["stop_reason"]),
            (&json!("stopped"), &json!("output_limit"))
        );
    });
}

#[test]
fn a_run_keeps_one_connection() {
    let world = world();
    world.results("medium", (0..10).map(|number| crate::execute(&format!("echo {number}"))));
    assert_eq!(world.server.connections(), 1);
}

#[test]
fn the_server_itself_rejects_what_the_real_ones_do() {
    use std::io::{Read, Write};
    let server = troupe_testkit::Server::start();
    server.enqueue([done()]);
    let said = |text| json!({"role": "user", "content": [{"type": "text", "text": text}]});
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "T", "input": {}}]});
    for messages in
        [json!([said("a")]), json!([said("b")]), json!([said(" ")]), json!([call, said("b")])]
    {
        let body = json!({"messages": messages}).to_string();
        let mut socket = std::net::TcpStream::connect(&server.url["http://".len()..]).unwrap();
        write!(
            socket,
            "POST /v1/messages HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        socket.read_exact(&mut [0]).unwrap();
    }

    let expected = [
        "history was edited",
        "item 0: empty content",
        "item 1: a call's result does not follow it",
    ];
    assert_eq!(server.take_rejections(), expected);
}
