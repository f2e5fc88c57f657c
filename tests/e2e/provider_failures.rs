//! Responses that are no answer: policy blocks, and endings that we do not know.

use serde_json::{Value, json};
use troupe_core::{Failure, FailureKind, FinishReason, ModelResponse};
use troupe_testkit::{Api, Fault, Turn, assert_has, events};

use crate::properties::decode;
use crate::{done, execute, on_every_api};

fn stream_of(event: &Value) -> String {
    format!("data: {event}\n\ndata: [DONE]\n\n")
}

/// A stream that holds nothing but `error`, in the way of `api`.
fn failing_stream(api: Api, error: &Value) -> Turn {
    let event = match api {
        Api::Messages => json!({"type": "error", "error": error}),
        Api::Responses => json!({"type": "response.failed", "response": {"error": error}}),
        Api::Chat => json!({"error": error}),
    };
    let headers = vec![("content-type", "text/event-stream")];
    Turn::default().with_fault(Fault::Status(200, headers, stream_of(&event)))
}

fn ending(api: Api, reason: &str) -> Result<FinishReason, FailureKind> {
    let stream = events(api, &done().with_finish_reason(reason), "signed-1", false).concat();
    outcome(decode(api, stream.as_bytes(), &[]))
}

fn outcome(decoded: Result<ModelResponse, Failure>) -> Result<FinishReason, FailureKind> {
    decoded.map(|reply| reply.stop).map_err(|failure| failure.kind)
}

#[test]
fn a_policy_block_ends_the_run_after_one_request() {
    on_every_api(|world, api| {
        let error = json!({"code": "bio_policy", "message": "This content was flagged."});
        for block in [failing_stream(api, &error), Turn::error(500, error)] {
            world.server.allow_rewrite();
            let run = world.exec(&["go"], [block]).expect(1);
            assert_has!(
                run.stderr,
                "blocked the request under its policy: This content was flagged"
            );
        }
        assert_eq!(world.server.requests().len(), 2);
    });
}

#[test]
fn a_permanent_error_in_a_stream_is_not_retried() {
    on_every_api(|world, api| {
        let error = json!({"code": "image_parse_error", "message": "Not an image"});
        assert_has!(
            world.exec(&["go"], [failing_stream(api, &error)]).expect(1).stderr,
            "Not an image"
        );
        assert_eq!(world.server.requests().len(), 1);
    });
}

#[test]
fn a_response_with_an_unknown_ending_is_paid_for_dropped_and_asked_for_again() {
    on_every_api(|world, _| {
        let unknown =
            execute("touch ran").with_text("I will edit it.").with_finish_reason("new_reason");
        let run = world.exec(&["--auto", "high", "-o", "json", "go"], [unknown, done()]).expect(0);
        let result = run.json();
        assert_eq!(result["result"], "done");
        assert_eq!(result["usage"]["output_tokens"], 40);
        assert!(!world.path("ran").exists());

        let requests = world.server.requests();
        assert_eq!(requests[0].body, requests[1].body);
        assert_eq!(world.events("request_failed")[0]["failure"]["kind"], "unusable");
    });
}

#[test]
fn responses_that_stay_unusable_fail_the_run_with_their_reason() {
    on_every_api(|world, _| {
        let malformed = done().with_finish_reason("function_call_filter: MALFORMED_FUNCTION_CALL");
        let run = world.exec(&["--set", "limits.retries=1", "go"], vec![malformed; 2]).expect(1);
        assert_has!(run.stderr, "MALFORMED_FUNCTION_CALL", "gave up after 2 attempts");
    });
}

#[test]
fn each_known_ending_keeps_its_meaning_on_every_api() {
    let unusable = Err(FailureKind::Unusable);
    for api in Api::ALL {
        // On Responses, any reason at all says that the response is incomplete.
        let finished = if api == Api::Responses { unusable } else { Ok(FinishReason::Finished) };
        for (reasons, expected) in [
            ("stop,STOP,eos,eos_token,end,end_turn,stop_sequence,COMPLETE,tool_calls", finished),
            ("length,model_length,MAX_TOKENS,model_context_window_exceeded", Ok(FinishReason::Cut)),
            (
                "refusal,content_filter,content_filter: OTHER,SAFETY,sensitive",
                Ok(FinishReason::Refused),
            ),
            ("error,network_error,insufficient_system_resource", Err(FailureKind::Passing)),
            ("abort,OTHER,pause_turn,server_timeout,max_messages,stop: early", unusable),
            ("MALFORMED_FUNCTION_CALL,schema_enforcement_failed", unusable),
        ] {
            for reason in reasons.split(',') {
                assert_eq!(ending(api, reason), expected, "{reason} on {api:?}");
            }
        }
    }
}

#[test]
fn the_native_finish_reason_behind_a_gateway_counts_when_it_is_a_failure() {
    for (reason, native, expected) in [
        ("stop", "MALFORMED_FUNCTION_CALL", Err(FailureKind::Unusable)),
        ("error", "MALFORMED_FUNCTION_CALL", Err(FailureKind::Unusable)),
        ("stop", "SAFETY", Ok(FinishReason::Refused)),
        ("stop", "its_own_word_for_it", Ok(FinishReason::Finished)),
        ("error", "stop", Err(FailureKind::Passing)),
    ] {
        let chunk = json!({"choices": [{"finish_reason": reason, "native_finish_reason": native}]});
        let decoded = decode(Api::Chat, stream_of(&chunk).as_bytes(), &[]);
        assert_eq!(outcome(decoded), expected, "{reason} for {native}");
    }
}

#[test]
fn a_responses_stream_is_an_answer_only_if_its_status_is_completed() {
    for (kind, response, expected) in [
        ("completed", json!({"status": "completed"}), Ok(FinishReason::Finished)),
        ("completed", json!({"status": "cancelled"}), Err(FailureKind::Unusable)),
        ("incomplete", json!({}), Err(FailureKind::Unusable)),
        ("failed", json!({}), Err(FailureKind::Passing)),
        (
            "completed",
            json!({"status": "failed", "error": {"code": "cyber_policy"}}),
            Err(FailureKind::Blocked),
        ),
    ] {
        let event = json!({"type": format!("response.{kind}"), "response": response});
        let decoded = decode(Api::Responses, stream_of(&event).as_bytes(), &[]);
        assert_eq!(outcome(decoded), expected, "{event}");
    }
}

#[test]
fn the_usage_that_follows_a_bad_ending_is_counted() {
    let ending = json!({"choices": [{"finish_reason": "abort"}]});
    let usage = json!({"usage": {"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.5}});
    let stream = format!("data: {ending}\n\n{}", stream_of(&usage));
    let failure = decode(Api::Chat, stream.as_bytes(), &[]).unwrap_err();
    assert_eq!((failure.usage.output_tokens, failure.cost_usd), (3, Some(0.5)));
}
