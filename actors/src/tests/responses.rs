//! Complete responses that cannot be used: refusals, and answers to a prompt that the server
//! truncated.

use serde_json::json;
use troupe_core::{FinishReason, Transcript, text};

use super::harness::{Harness, ModelAction, call, say, stop_reason};
use crate::*;

fn sent_text(transcript: &Transcript) -> String {
    format!("{:?}", transcript.messages())
}

/// A model that refuses every conversation that holds a certain word, and else does as `policy` says.
fn refusing_model(policy: impl Fn(&Transcript) -> ModelAction + Send + 'static) -> Harness {
    Harness::with_policy(move |transcript| {
        if !sent_text(transcript).contains("FORBIDDEN") {
            return policy(transcript);
        }
        let ModelAction::Reply(begun) = call("Stunt", json!({"effect": "begun"})) else {
            unreachable!()
        };
        ModelAction::Reply(begun.with_stop(FinishReason::Refused))
    })
}

#[tokio::test(start_paused = true)]
async fn a_refused_prompt_leaves_the_history_permanently() {
    let harness = refusing_model(|_| say("fine"));
    let (runtime, session) = harness.open(harness.options()).await;
    session.run("the first task").await.unwrap();
    assert!(session.run("a FORBIDDEN task").await.unwrap().is_refusal);
    assert!(harness.effects().is_empty());
    runtime.shut_down().await;

    let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
    assert_eq!(session.run("the third task").await.unwrap().outcome, Outcome::Done);
    assert!(harness.last_request().contains("the first task"));
    session.compact().await.unwrap();
    assert_eq!(session.run("the fourth task").await.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_refused_result_is_withheld_and_its_call_still_has_an_answer() {
    let harness = refusing_model(|transcript| match transcript.turns() {
        0 => call("Read", json!({"file_path": "page"})),
        _ => say("fine"),
    });
    std::fs::write(harness.folder.path().join("page"), "FORBIDDEN").unwrap();
    let (_runtime, session) = harness.open(harness.options()).await;
    assert!(session.run("read the page").await.unwrap().is_refusal);
    assert_eq!(session.run("do without it").await.unwrap().outcome, Outcome::Done);
    let sent = harness.last_request();
    assert!(sent.contains("read the page") && sent.contains("its result is left out"), "{sent}");
}

#[tokio::test(start_paused = true)]
async fn a_stored_refusal_that_was_never_withdrawn_stays_in_the_history() {
    let harness = refusing_model(|_| say("fine"));
    let (runtime, session) = harness.open(harness.options()).await;
    session.run("a FORBIDDEN task").await.unwrap();
    runtime.shut_down().await;
    let path = session.info.files.journal_path();
    let journal = std::fs::read_to_string(&path).unwrap();
    let released_form =
        journal.replace(r#","withdrawn":true"#, "").replace("FORBIDDEN", "harmless");
    std::fs::write(path, released_form).unwrap();

    let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
    session.run("go on").await.unwrap();
    assert!(harness.last_request().contains("a harmless task"));
}

/// A server that reads at most `window` tokens of a request, and does not say when there were more.
fn truncating_server(
    window: u64,
    policy: impl Fn(&Transcript) -> ModelAction + Send + 'static,
) -> Harness {
    Harness::with_policy(move |transcript| {
        let (action, sent) = match transcript.summary_request() {
            Some(summary_request) if summary_request.replaces_messages => {
                (say("the gist"), format!("{:?}", summary_request.turn))
            }
            Some(_) => (say("the gist"), sent_text(transcript)),
            None => (policy(transcript), sent_text(transcript)),
        };
        let ModelAction::Reply(reply) = action else { unreachable!() };
        let input_tokens = (3000 + text::estimate_tokens(&sent)).min(window);
        ModelAction::Reply(reply.with_usage(Usage {
            input_tokens,
            output_tokens: 10,
            ..Usage::default()
        }))
    })
}

#[tokio::test(start_paused = true)]
async fn a_history_that_the_server_cuts_is_compacted_and_the_cut_answer_is_dropped() {
    let harness = truncating_server(8192, |transcript| match transcript.turns() {
        0 => call("Read", json!({"file_path": "long"})),
        _ if sent_text(transcript).contains("the gist") => say("from the summary"),
        _ => say("from half a prompt"),
    });
    std::fs::write(harness.folder.path().join("long"), "a b c d e f g h i j\n".repeat(1500))
        .unwrap();
    let result = harness.run().await;
    assert_eq!((result.outcome, &*result.answer), (Outcome::Done, "from the summary"));
}

#[tokio::test(start_paused = true)]
async fn a_count_that_stays_at_the_windows_size_is_noticed_within_a_request() {
    let harness = truncating_server(32_768, |transcript| match transcript.turns() {
        _ if sent_text(transcript).contains("the gist") => say("from the summary"),
        turn => call("Stunt", json!({"effect": format!("{turn}{}", " lengthened".repeat(500))})),
    });
    assert_eq!(harness.run().await.answer, "from the summary");
    let is_truncated = |record: &Record| match &record.event {
        Event::Response(reply) => reply.usage.input_tokens == 32_768,
        _ => false,
    };
    assert_eq!(harness.records().into_iter().filter(is_truncated).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_the_server_cuts_stops_the_run_and_names_the_cause() {
    let harness = truncating_server(4096, |_| say("from half a prompt"));
    let (_runtime, session) = harness.open(harness.options()).await;
    let result = session.run("one more word ".repeat(4000)).await.unwrap();
    assert_eq!((stop_reason(&result), &*result.answer), (Some(StopReason::Context), ""));
    assert!(format!("{:?}", result.outcome).contains("the server cut the prompt to 4096 tokens"));
}
