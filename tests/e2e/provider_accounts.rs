//! What differs from one account or gateway to the next: credentials, headers, features and bills.

use serde_json::{Value, json};
use troupe_testkit::{
    Api, Fault, FinishedProcess, Request, RunningProcess, Turn, World, assert_has,
};

use crate::properties::decode;
use crate::{done, execute, world, world_on};

const TOKEN: &str = "dummy-bearer-token-0123";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// Runs a prompt with no key but those in `env`.
fn exec_with(
    world: &World,
    env: &[(&str, &str)],
    turns: impl IntoIterator<Item = Turn>,
) -> FinishedProcess {
    world.server.allow_rewrite();
    world.server.enqueue(turns);
    let mut exec =
        world.troupe_without_keys(&["exec", "--auto", "high", "--tool-mode", "both", "go"]);
    RunningProcess::start(exec.envs(env.iter().copied())).wait()
}

#[test]
fn anthropics_token_is_sent_as_a_bearer_unless_there_is_a_key() {
    let world = world();
    let token = ("ANTHROPIC_AUTH_TOKEN", TOKEN);
    exec_with(&world, &[token], [done()]).expect(0);
    let headers = world.server.last().headers;
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    assert!(headers.contains_key("anthropic-version") && !headers.contains_key("x-api-key"));

    exec_with(&world, &[token, ("ANTHROPIC_API_KEY", "dummy")], [done()]).expect(0);
    let headers = world.server.last().headers;
    assert!(headers["x-api-key"] == "dummy" && !headers.contains_key("authorization"));

    let refusal = Turn::error(401, json!({"message": format!("bad {TOKEN}")}));
    let run = exec_with(&world, &[token], [refusal]);
    assert_has!(run.stderr, "bad [key]", "Check ANTHROPIC_AUTH_TOKEN");
}

#[test]
fn anthropics_token_and_secret_headers_reach_no_command_model_or_journal() {
    let world = world();
    world.write("notes", format!("{TOKEN} gateway-secret-0123 wrkspc_0123456789"));
    let headers =
        "X-Gateway-Auth: Bearer gateway-secret-0123\nanthropic-workspace-id: wrkspc_0123456789";
    let env = [("ANTHROPIC_AUTH_TOKEN", TOKEN), (HEADERS, headers)];
    let show = execute("echo [$ANTHROPIC_AUTH_TOKEN$ANTHROPIC_CUSTOM_HEADERS]; cat notes");
    exec_with(&world, &env, [show, done()]).expect(0);
    assert_has!(world.server.last().results()[0], "[]\n[key] [key] wrkspc_0123456789");

    let stored = world.sh("find ~/.troupe -type f -exec cat {} +");
    assert!(!stored.contains(TOKEN) && !stored.contains("gateway-secret"));
}

#[test]
fn custom_headers_go_to_anthropic_alone_and_yield_to_the_config() {
    let world = world();
    world.configure("providers.anthropic.headers.X-Team = 'from-config'");
    let headers = (HEADERS, "X-Url : http://a:1/ \r\n\nx-team: from-env\n");
    exec_with(&world, &[("ANTHROPIC_API_KEY", "dummy"), headers], [done()]).expect(0);
    let sent = world.server.last().headers;
    assert_eq!([&sent["x-url"], &sent["x-team"]], ["http://a:1/", "from-config"]);

    world.server.allow_rewrite();
    exec_with(&world, &[("OPENAI_API_KEY", "dummy"), headers], [done()]).expect(0);
    assert!(!world.server.last().headers.contains_key("x-url"));
}

#[test]
fn a_malformed_custom_header_is_named_and_not_shown() {
    for headers in ["a: b\nhidden-value", "a: b\nno name: hidden-value"] {
        let run = exec_with(&world(), &[("ANTHROPIC_API_KEY", "dummy"), (HEADERS, headers)], [])
            .expect(2);
        assert_has!(run.stderr, HEADERS, "`Name: value`", "header 2");
        assert!(!run.stderr.contains("hidden-value"));
    }
}

#[test]
fn a_key_that_needs_a_workspace_is_explained() {
    let world = world();
    let message = "anthropic-workspace-id is required when authenticating with an identity-linked \
                   API key; send the id of the workspace this request acts in.";
    let refusal = Turn::error(400, json!({"type": "invalid_request_error", "message": message}));
    let run = world.exec(&["go"], [refusal]);
    assert_has!(run.stderr, "Claude Console", "ANTHROPIC_CUSTOM_HEADERS='anthropic-workspace-id: ");
    assert_eq!(world.server.requests().len(), 1);
}

fn tools_are_eager(request: &Request) -> Vec<bool> {
    let tools = request.json["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["eager_input_streaming"] == true).collect()
}

#[test]
fn tool_input_is_streamed_eagerly_until_a_gateway_refuses_that() {
    let world = world();
    let message = "tools.0.custom.eager_input_streaming: Extra inputs are not permitted";
    let refusal = Turn::error(400, json!({"message": message}));
    let prompt = r#"{"eager_input_streaming":true,"name":"a"}"#;
    world.server.allow_rewrite();
    world
        .exec(&["--set", "limits.retries=0", prompt], [refusal, Turn::script("1"), done()])
        .expect(0);
    let eager = Vec::from_iter(world.server.requests().iter().map(tools_are_eager));
    assert_eq!(eager, [[true; 2], [false; 2], [false; 2]]);
    assert_eq!(world.server.last().prompt(), prompt);
}

#[test]
fn gpt_is_asked_for_its_reasoning_summary_until_the_account_is_refused_one() {
    let world = world_on(Api::Responses);
    let refusal = Turn::error(
        400,
        json!({
            "type": "invalid_request_error", "param": "reasoning.summary", "code": "unsupported_value",
            "message": "Your organization must be verified to generate reasoning summaries.",
        }),
    );
    world.server.allow_rewrite();
    let run = world.exec(&["go"], [refusal, Turn::script("1"), done()]).expect(0);
    let asked = Vec::from_iter(
        world.server.requests().iter().map(|request| request.json["reasoning"].clone()),
    );
    let plain = json!({"effort": "medium"});
    assert_eq!(asked, [json!({"effort": "medium", "summary": "auto"}), plain.clone(), plain]);
    assert!(!run.stderr.contains("verified"), "{}", run.stderr);
}

#[test]
fn a_refusal_that_outlasts_the_optional_feature_is_final() {
    let world = world_on(Api::Responses);
    let refusal = Turn::error(400, json!({"param": "reasoning.summary", "message": "Still no"}));
    world.server.allow_rewrite();
    assert_has!(world.exec(&["go"], vec![refusal; 2]).expect(1).stderr, "Still no");
    assert_eq!(world.server.requests().len(), 2);
}

#[test]
fn no_summary_is_asked_of_a_model_that_does_not_reason() {
    let world = world_on(Api::Responses);
    world.exec(&["-m", "openai/gpt-6-luna", "-r", "none", "go"], [done()]).expect(0);
    assert_eq!(world.server.last().json["reasoning"], json!({"effort": "none"}));
}

fn usage(is_byok: bool, upstream_cost: Value) -> Value {
    json!({
        "prompt_tokens": 1_000_000, "input_tokens": 1_000_000, "cost": 0.25, "is_byok": is_byok,
        "cost_details": {"upstream_inference_cost": upstream_cost},
    })
}

#[test]
fn with_ones_own_key_openrouter_costs_its_fee_and_the_vendors_bill() {
    for (usage, expected) in [
        (usage(true, json!(2.0)), 2.25),
        (usage(false, json!(0.25)), 0.25),
        // With no upstream cost reported, the list price is a better estimate than the fee.
        (usage(true, Value::Null), 4.0),
    ] {
        let world = world();
        world.configure("models.'*'.window = 2_000_000");
        let choice = json!({"delta": {"content": "done"}, "finish_reason": "stop"});
        let stream = format!("data: {}\n\n", json!({"choices": [choice], "usage": usage}));
        let turn = Turn::default().with_fault(Fault::Status(200, vec![], stream));
        let args = ["-m", "openrouter/anthropic/claude-opus-5.5", "-o", "json", "go"];
        assert_eq!(world.exec(&args, [turn]).expect(0).json()["cost_usd"], expected);
    }
}

#[test]
fn openrouters_cost_is_read_on_its_other_apis_too() {
    let usage = usage(true, json!(2.0));
    for (api, event) in [
        (Api::Messages, json!({"type": "message_delta", "usage": usage})),
        (Api::Responses, json!({"type": "response.completed", "response": {"usage": usage}})),
    ] {
        let stream = format!("data: {event}\n\ndata: {}\n\n", json!({"type": "message_stop"}));
        assert_eq!(decode(api, stream.as_bytes(), &[]).unwrap().cost_usd, Some(2.25));
    }
}
