//! Encodes a turn as each API streams it. Every response starts with signed reasoning.

use serde_json::{Value, json};

use crate::{Api, Turn};

/// The default token counts: uncached input, output, cache reads and cache writes.
const USAGE: [u64; 4] = [100, 20, 1000, 50];

/// Returns the server-sent events of `turn`. The last two end the response. With `raw_script`, a
/// Script is sent as raw text if the API supports that.
pub fn events(api: Api, turn: &Turn, signature: &str, raw_script: bool) -> Vec<String> {
    let id =
        |index: usize| turn.call_id.clone().unwrap_or(format!("call_{index}_{}", &signature[7..]));
    let calls =
        turn.calls.iter().enumerate().map(|(index, (name, input))| (id(index), &**name, &**input));
    let calls = Vec::from_iter(calls);

    let mut usage = USAGE;
    usage[0] = turn.prompt_tokens.unwrap_or(usage[0]);
    [usage[2], usage[3]] = turn.cache.unwrap_or([usage[2], usage[3]]);
    let events = match api {
        Api::Messages => messages_events(turn, &calls, signature, usage),
        Api::Responses => responses_events(turn, &calls, signature, usage, raw_script),
        Api::Chat => chat_events(turn, &calls, signature, usage),
    };
    let frame = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(plain), _) => format!("data: {plain}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\r\ndata: {event}\r\n\r\n"),
        _ => format!(": comment\ndata: {event}\n\n"),
    };
    events.iter().map(frame).collect()
}

pub(crate) fn overload_event(api: Api) -> String {
    let error = json!({"type": "overloaded_error", "message": "Overloaded"});
    let event = if api == Api::Chat {
        json!({"error": error})
    } else {
        json!({"type": "error", "error": error})
    };
    format!("data: {event}\n\n")
}

/// A tool call's id, name and arguments.
type Call<'a> = (String, &'a str, &'a str);

/// Splits `text` in two, so that every field arrives in more than one delta.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn messages_events(
    turn: &Turn,
    calls: &[Call<'_>],
    signature: &str,
    usage: [u64; 4],
) -> Vec<Value> {
    let [input, output, read, written] = usage;
    let mut blocks = vec![(
        json!({"type": "thinking", "thinking": ""}),
        "signature_delta",
        "signature",
        signature,
    )];
    if !turn.text.is_empty() {
        blocks.push((json!({"type": "text", "text": ""}), "text_delta", "text", &turn.text));
    }

    for (id, name, input) in calls {
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        blocks.push((block, "input_json_delta", "partial_json", input));
    }

    let usage = json!({
        "input_tokens": input, "output_tokens": 1,
        "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
    });
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, (block, kind, field, text)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(halves(text).map(|half| {
            json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: half}})
        }));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }

    let usual = if turn.cut { "max_tokens" } else { "end_turn" };
    let delta = json!({"stop_reason": turn.finish_reason.as_deref().unwrap_or(usual)});
    let usage = json!({"input_tokens": null, "output_tokens": output});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn responses_events(
    turn: &Turn,
    calls: &[Call<'_>],
    signature: &str,
    usage: [u64; 4],
    raw_script: bool,
) -> Vec<Value> {
    let [input, output, read, written] = usage;
    let mut events = vec![json!({"type": "response.created"})];
    let mut items = vec![
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}),
    ];
    if !turn.text.is_empty() {
        events.extend(
            halves(&turn.text)
                .map(|half| json!({"type": "response.output_text.delta", "delta": half})),
        );
        let content = json!([{"type": "output_text", "text": turn.text}]);
        let phase = if calls.is_empty() { "final_answer" } else { "commentary" };
        items.push(json!({"type": "message", "id": "msg_1", "phase": phase, "content": content}));
    }

    for (index, (id, name, input)) in calls.iter().enumerate() {
        let status = if turn.cut && index + 1 == calls.len() { "incomplete" } else { "completed" };
        let mut item = json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "status": status});
        let parsed = serde_json::from_str::<Value>(input).unwrap_or_default();
        match parsed["script"].as_str().filter(|_| raw_script) {
            Some(script) => {
                let flag = if parsed["background"] == true { "// background\n" } else { "" };
                item["type"] = "custom_tool_call".into();
                item["input"] = format!("{flag}{script}").into();
            }
            None => item["arguments"] = json!(input),
        }
        items.push(item);
    }

    events.extend(
        items.iter().map(|item| json!({"type": "response.output_item.done", "item": item})),
    );
    let reason = turn.finish_reason.as_deref().or(turn.cut.then_some("max_output_tokens"));
    let response = json!({
        "output": items,
        "incomplete_details": reason.map(|reason| json!({"reason": reason})),
        "usage": {
            "input_tokens": input + read + written, "output_tokens": output,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        },
    });
    let kind = if reason.is_some() { "response.incomplete" } else { "response.completed" };
    events.extend([json!({"type": kind, "response": response}), "[DONE]".into()]);
    events
}

fn chat_events(turn: &Turn, calls: &[Call<'_>], signature: &str, usage: [u64; 4]) -> Vec<Value> {
    let [input, output, read, written] = usage;
    let mut deltas = Vec::from(halves(signature).map(|half| json!({"reasoning_content": half})));
    deltas.extend(halves(&turn.text).map(|half| json!({"content": half})));
    for (index, (id, name, input)) in calls.iter().enumerate() {
        deltas
            .push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name}}]}));
        deltas.extend(halves(input).map(
            |half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}),
        ));
    }

    let mut events =
        Vec::from_iter(deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]})));
    let usual = if turn.cut { "length" } else { "stop" };
    events.push(json!({
        "choices": [{"delta": {}, "finish_reason": turn.finish_reason.as_deref().unwrap_or(usual)}],
        "usage": {
            "prompt_tokens": input + read + written, "completion_tokens": output,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        },
    }));
    events.push("[DONE]".into());
    events
}
