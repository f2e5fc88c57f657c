//! Vendors' recorded streams, from the folder that `TROUPE_SHARED` names.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use troupe_core::{Failure, FinishReason, ModelResponse, Usage};
use troupe_testkit::Api;

use crate::properties::decode;

#[test]
#[ignore = "needs recordings from outside the repository"]
fn every_recording_decodes_to_its_expected_outcome() {
    let shared =
        PathBuf::from(std::env::var_os("TROUPE_SHARED").expect("TROUPE_SHARED is not set"));
    for (folder, api) in
        [("anthropic", Api::Messages), ("responses", Api::Responses), ("chat", Api::Chat)]
    {
        let paths = fs::read_dir(shared.join("streams").join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let recordings = Vec::from_iter(
            paths.filter(|path| path.extension().is_some_and(|extension| extension == "sse")),
        );
        assert!(!recordings.is_empty(), "there are no recordings in {folder}");
        for path in &recordings {
            let stream = fs::read(path).unwrap();
            let expected: Value =
                serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
            let decoded = decode(api, &stream, &[]);
            assert_eq!(decoded, decode(api, &stream, &Vec::from_iter(0..stream.len())), "{path:?}");
            for (key, value) in outcome(&decoded).as_object().unwrap() {
                assert_eq!(value, &expected[key], "{key} of {path:?}");
            }
            if let Err(failure) = decoded {
                assert_eq!(failure.message, expected["error"]["message"]);
            }
        }

        println!("{folder}: {} recordings", recordings.len());
    }
}

fn outcome(decoded: &Result<ModelResponse, Failure>) -> Value {
    let usage = |usage: Usage| {
        json!({
            "input": usage.input_tokens, "output": usage.output_tokens,
            "cache_read": usage.cache_read_input_tokens, "cache_write": usage.cache_creation_input_tokens,
        })
    };
    let reply = match decoded {
        Ok(reply) => reply,
        Err(failure) => {
            return json!({"text": "", "tool_calls": [], "stop": "error", "usage": usage(failure.usage)});
        }
    };
    let (cut, whole): (Vec<_>, Vec<_>) = reply.calls().partition(|call| call.cut);
    let cut = Vec::from_iter(
        cut.iter().map(|call| json!({"name": call.name, "partial_arguments": call.arguments})),
    );
    json!({
        "text": reply.text(),
        "tool_calls": Vec::from_iter(whole.iter().map(|call| json!({"name": call.name, "input": call.parse_input(None).unwrap()}))),
        "truncated_tool_calls": (!cut.is_empty()).then_some(cut),
        "stop": match reply.stop {
            FinishReason::Cut => "max_tokens",
            _ if whole.is_empty() => "end_turn",
            _ => "tool_use",
        },
        "usage": usage(reply.usage),
    })
}
