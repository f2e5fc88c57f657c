//! Prompts that are sent again with the same idempotency key.

use std::time::Duration;

use tokio::time::sleep;

use super::harness::{Harness, ModelAction, call, say, stop_reason};
use crate::*;

const ONE_SECOND: Duration = Duration::from_secs(1);

fn prompt_with_key(key: &str) -> Prompt {
    Prompt::new(format!("prompt {key}")).key(key)
}

fn slow_call() -> ModelAction {
    call("Stunt", serde_json::json!({"seconds": 60}))
}

#[tokio::test(start_paused = true)]
async fn a_prompt_with_a_key_runs_only_once() {
    let harness = Harness::new([say("first"), ModelAction::Silence, say("second")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    for _ in 0..2 {
        assert_eq!(session.run(Prompt::new("one").key("a")).await.unwrap().answer, "first");
    }
    let interrupted = session.run(Prompt::new("two").key("b"));
    sleep(ONE_SECOND).await;
    session.interrupt();
    assert_eq!(stop_reason(&interrupted.await.unwrap()), Some(StopReason::Interrupted));
    assert_eq!(session.run(Prompt::new("two").key("b")).await.unwrap().answer, "second");
    assert_eq!((harness.requests().len(), harness.last_request().matches("two").count()), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn an_old_key_gives_its_own_result_after_later_prompts_a_compaction_and_a_restart() {
    let harness = Harness::new([slow_call(), say("first"), say("second"), say("the gist")]);
    let (runtime, session) = harness.open(harness.options()).await;
    let first = session.run(prompt_with_key("a")).await.unwrap();
    session.run(prompt_with_key("b")).await.unwrap();
    session.compact().await.unwrap();
    runtime.shut_down().await;

    let (_runtime, session) = harness.reopen(SessionOptions::default()).await;
    let repeat = session.run(prompt_with_key("a")).await.unwrap();
    assert_eq!((&*repeat.answer, repeat.tally), ("first", first.tally));
    assert!(repeat.is_repeat && !first.is_repeat);
    assert_eq!(session.run(prompt_with_key("b")).await.unwrap().answer, "second");
    assert_eq!(harness.requests().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn during_a_run_its_key_joins_it_and_an_old_key_is_answered_at_once() {
    let harness = Harness::new([say("first"), slow_call(), say("second")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    session.run(prompt_with_key("a")).await.unwrap();

    let running = session.run(prompt_with_key("b"));
    let joined_before_it_began = session.run(prompt_with_key("b"));
    sleep(ONE_SECOND).await;
    let joined = session.run(prompt_with_key("b"));
    assert_eq!(session.run(prompt_with_key("a")).await.unwrap().answer, "first");
    assert!(matches!(session.run(prompt_with_key("c")).await, Err(Error::Busy)));
    for result in [running.await, joined_before_it_began.await, joined.await] {
        assert_eq!(result.unwrap().answer, "second");
    }
    assert_eq!(harness.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_run_did_not_succeed_never_gets_a_later_prompts_answer() {
    let rejected = ModelAction::Fail(Failure::new(provider::FailureKind::Permanent, "rejected"));
    let harness = Harness::new([rejected, ModelAction::Silence, say("third")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    let failed = session.run(prompt_with_key("a")).await.unwrap();
    let interrupted = session.run(prompt_with_key("b"));
    sleep(ONE_SECOND).await;
    session.interrupt();
    interrupted.await.unwrap();
    session.run(prompt_with_key("c")).await.unwrap();

    assert_eq!(session.run(prompt_with_key("a")).await.unwrap().outcome, failed.outcome);
    let repeat = session.run(prompt_with_key("b")).await.unwrap();
    assert_eq!((stop_reason(&repeat), &*repeat.answer), (Some(StopReason::Interrupted), ""));
    assert_eq!(harness.requests().len(), 3);
}
