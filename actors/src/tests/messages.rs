//! The messages that a `SessionHandle` sends to its session.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::harness::{Harness, ModelAction, call, prompt_and_turn, say, script};
use crate::*;

const ONE_SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn steering_reaches_the_next_request_and_ends_a_wait() {
    let job = script("// background\nawait tools.Stunt({seconds: 500})");
    let harness = Harness::new([job, call("Jobs", json!({"action": "wait"})), say("turned")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    assert!(matches!(session.steer("early").await, Err(Error::NotRunning)));
    let running = session.run("go");
    sleep(ONE_SECOND).await;
    assert!(matches!(session.run("again").await, Err(Error::Busy)));
    session.steer("turn left").await.unwrap();
    sleep(ONE_SECOND).await;
    assert!(harness.last_request().contains("turn left"));
    assert_eq!(session.inspect().await.unwrap().activity, Activity::Asleep);
    assert_eq!(running.await.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn compacting_works_when_idle_and_during_a_run() {
    let harness = Harness::with_policy(|transcript| match transcript.turns() {
        _ if transcript.summary_request().is_some() => say("the gist"),
        0 => say("a long story"),
        1 | 2 => call("Stunt", json!({"seconds": 10 + transcript.turns()})),
        _ => say("over"),
    });
    let (_runtime, session) = harness.open(harness.options()).await;
    assert!(matches!(session.compact().await, Err(Error::NothingToCompact)));
    session.run("the old task").await.unwrap();
    assert_eq!(session.compact().await.unwrap().outcome, Outcome::Done);
    assert_eq!(harness.requests().len(), 2);

    let running = session.run("the new task");
    sleep(ONE_SECOND).await;
    let sent = harness.last_request();
    assert!(
        sent.contains("the gist") && !sent.contains("old task") && !sent.contains("long story")
    );
    assert_eq!(session.compact().await.unwrap().answer, running.await.unwrap().answer);
    assert_eq!(
        harness.requests().iter().filter(|request| request.summary_request.is_some()).count(),
        2
    );
    assert!(harness.last_request().contains("the new task"));
}

#[tokio::test(start_paused = true)]
async fn a_fork_shares_the_history_and_then_diverges() {
    let harness = Harness::new([say("shared")]);
    let (runtime, session) = harness.open(harness.options()).await;
    session.run("begin").await.unwrap();
    let fork = session.fork().await.unwrap();
    fork.run("left").await.unwrap();
    assert!(harness.last_request().contains("shared") && fork.id() != session.id());
    session.run("right").await.unwrap();
    assert!(!harness.last_request().contains("left"));
    assert_eq!(runtime.inspect().await.len(), 2);
    runtime.shut_down().await;
    assert!(matches!(fork.run("late").await, Err(Error::Gone)));
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_gets_every_record_after_its_cursor_once() {
    let harness =
        Harness::new([say("one"), script("for (let n = 0; n < 300; n++) await tools.Stunt({})")]);
    let (_runtime, session) = harness.open(harness.options()).await;
    session.run("first").await.unwrap();
    let last_seq = harness.records().len() as u64;
    let mut subscribers = Vec::new();
    for (cursor, first) in [
        (Cursor::Start, 1),
        (Cursor::After(3), 4),
        (Cursor::Now, last_seq + 1),
        (Cursor::After(last_seq + 5), last_seq + 6),
        (Cursor::Last(0), last_seq + 1),
        (Cursor::Last(2), last_seq - 1),
        (Cursor::Last(usize::MAX), 1),
    ] {
        subscribers.push((session.subscribe(cursor).await.unwrap(), first));
    }
    session.run("second").await.unwrap();
    session.stop().await.unwrap();
    for (mut updates, first) in subscribers {
        let mut seen = Vec::new();
        while let Some(update) = updates.next().await.unwrap() {
            seen.extend(if let Update::Record(record) = update { Some(record.seq) } else { None });
        }
        assert_eq!(seen, Vec::from_iter(first..=harness.records().len() as u64));
    }
}

#[tokio::test]
async fn a_steering_prompt_passes_through_the_hooks_and_keeps_its_order() {
    let hook =
        "hooks.UserPromptSubmit=[{command = 'if grep -q password; then echo no >&2; exit 2; fi'}]";
    let harness =
        Harness::new([call("Execute", json!({"command": "sleep 600"}))]).with_setting(hook);
    let (_runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    let blocked = session.steer("password");
    let accepted = session.steer("more");
    assert!(matches!(blocked.await, Err(Error::Blocked(reason)) if reason == "no"));
    accepted.await.unwrap();
    session.interrupt();
    running.await.unwrap();
    let prompt = |record: crate::Record| {
        if let Event::Prompt { text, .. } = record.event { Some(text) } else { None }
    };
    assert_eq!(Vec::from_iter(harness.records().into_iter().filter_map(prompt)), ["go", "more"]);
}

#[tokio::test(start_paused = true)]
async fn the_tree_shows_each_agents_activity_and_any_agent_can_be_stopped() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("go", 0) => {
            script("await Promise.allSettled(['a', 'b'].map(prompt => tools.Task({prompt})))")
        }
        ("a", 0) => call("Task", json!({"prompt": "deep", "subagent_type": "explorer"})),
        ("deep", _) => ModelAction::EndlessStream,
        _ => say("over"),
    });
    let harness = harness.with_setting("limits.agents=1");
    let (_runtime, session) = harness.open(harness.options()).await;
    let running = session.run("go");
    sleep(ONE_SECOND).await;
    let top = session.inspect().await.unwrap();
    let [a, b] = &top.children[..] else { panic!("{top:?}") };
    let deep = &a.children[0];
    assert_eq!(
        [top.activity, a.activity, deep.activity, b.activity],
        [Activity::Working, Activity::Working, Activity::Thinking, Activity::Queued]
    );
    assert_eq!(
        (deep.name.as_deref(), &*a.doing, top.tally.all_turns()),
        (Some("explorer"), "Task deep", 2)
    );

    deep.actor.as_ref().unwrap().cast(SessionMsg::Interrupt).unwrap();
    assert_eq!(running.await.unwrap().tally.agent_turns, 3);
    assert!(session.inspect().await.unwrap().children.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_handle_and_its_forks_know_whether_the_router_chooses_the_model() {
    let harness = Harness::new([]).with_setting("router.models=['test/puppet']");
    let harness = harness.with_setting("models.puppet.prices={input=1,output=1}");
    let (_runtime, session) = harness.open(harness.options()).await;
    session.run("begin").await.unwrap();
    for (model, is_routed) in [("auto", true), ("test/puppet", false)] {
        session.set_model(model.parse().unwrap()).await.unwrap();
        assert_eq!(session.is_routed(), is_routed);
        assert_eq!(session.fork().await.unwrap().is_routed(), is_routed);
    }
}
