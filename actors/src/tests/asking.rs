//! Approvals and questions, and the autonomy level that makes approvals unnecessary.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::harness::{Harness, call, prompt_and_turn, say, script};
use crate::*;

async fn next_approval(updates: &mut Updates) -> (u64, Approval) {
    loop {
        if let Some(Update::Record(record)) = updates.next().await.unwrap()
            && let Event::ApprovalAsked(approval) = &record.event
        {
            return (record.seq, Approval::clone(approval));
        }
    }
}

#[tokio::test]
async fn an_approval_pauses_its_own_call_and_no_other() {
    let script = "const create = name => tools.Create({file_path: name, content: name})
                  const asked = [create('asked'), tools.Execute({command: 'echo ran > ../ran'})].map(it => it.catch(text))
                  await create('free'); await tools.Execute({command: 'touch denied'}).catch(text)
                  await create('asked-last'); await Promise.all(asked)";
    let harness = Harness::new([call("Script", json!({"script": script}))])
        .with_setting("permissions.ask=['Edit(asked*)']")
        .with_setting("permissions.deny=['Execute(touch)']");
    let project = harness.folder.path().join("project");
    std::fs::create_dir(&project).unwrap();
    let mut options = harness.options();
    options.engine = Default::default();
    let runtime = Runtime::start(options).await.unwrap();
    let session = runtime.open(SessionOptions::default().cwd(&project).approvals()).await.unwrap();
    let mut updates = session.subscribe(Cursor::Now).await.unwrap();
    let running = session.run("go");
    let mut questions = Vec::new();
    for _ in 0..3 {
        questions.push(next_approval(&mut updates).await);
    }
    // The Script has gone on past the first two, and the denied call never asked for approval.
    let files_exist = || {
        ["free", "asked", "../ran", "denied", "asked-last"].map(|name| project.join(name).exists())
    };
    assert_eq!(files_exist(), [true, false, false, false, false]);
    assert_eq!(
        questions[0].1.reason,
        "writing asked needs the user's permission, by the rule Edit(asked*)"
    );
    assert_eq!(questions[1].1.needs, Autonomy::High);
    for ((number, _), decision) in
        questions.into_iter().zip([Decision::Allow, Decision::Allow, Decision::Deny])
    {
        session.approve(number, decision).await.unwrap();
    }
    running.await.unwrap();
    assert_eq!(files_exist(), [true, true, true, false, false]);
}

#[tokio::test(start_paused = true)]
async fn approvals_go_to_the_top_and_each_allows_one_call() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("go", 0) => call("Task", json!({"prompt": "child"})),
        ("child", turn @ 0..3) => call("Stunt", json!({"effect": turn.to_string()})),
        _ => say("over"),
    });
    let runtime = Runtime::start(harness.options()).await.unwrap();
    let options =
        SessionOptions::default().cwd(harness.folder.path()).auto(Autonomy::Low).approvals();
    let session = runtime.open(options).await.unwrap();
    let mut updates = session.subscribe(Cursor::Now).await.unwrap();
    let running = session.run("go");
    for decision in [Decision::Deny, Decision::Allow] {
        let (number, asked) = next_approval(&mut updates).await;
        assert!(
            asked.agent != *session.id()
                && asked.needs == Autonomy::Medium
                && asked.tool == "Stunt"
        );
        session.approve(number, decision).await.unwrap();
        assert!(matches!(
            session.approve(number, Decision::Allow).await,
            Err(Error::NoSuchApproval(_))
        ));
    }
    // Nobody answers the third.
    assert_eq!(running.await.unwrap().outcome, Outcome::Done);
    assert_eq!(harness.effects(), ["1"]);
}

async fn open_interactive(harness: &Harness) -> (Runtime, SessionHandle, Updates) {
    let runtime = Runtime::start(harness.options()).await.unwrap();
    let options = SessionOptions::default().cwd(harness.folder.path()).auto(Autonomy::Low);
    let session = runtime.open(options.interactive()).await.unwrap();
    let updates = session.subscribe(Cursor::Now).await.unwrap();
    (runtime, session, updates)
}

#[tokio::test(start_paused = true)]
async fn allow_always_covers_similar_waiting_calls_and_calls_of_sub_agents() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("go", 0) => script("await Promise.all(['a', 'b'].map(effect => tools.Stunt({effect})))"),
        ("go", 1) => call("Task", json!({"prompt": "child"})),
        ("child", 0) => call("Stunt", json!({"effect": "c"})),
        _ => say("over"),
    });
    let (_runtime, session, mut updates) = open_interactive(&harness).await;
    let running = session.run("go");
    let (number, first) = next_approval(&mut updates).await;
    next_approval(&mut updates).await;
    assert_eq!(first.always.as_deref(), Some("call Stunt"));
    session.approve(number, Decision::AllowAlways).await.unwrap();
    running.await.unwrap();
    assert_eq!(harness.effects().len(), 3);
    assert_eq!(session.auto(), Autonomy::Low);
}

#[tokio::test(start_paused = true)]
async fn a_question_is_answered_once_or_times_out() {
    let ask = |question| call("AskUser", json!({"question": question}));
    let harness = Harness::new([ask("Which?"), ask("And then?"), say("over")]);
    let (_runtime, session, _) = open_interactive(&harness).await;
    let running = session.run("go");
    sleep(Duration::from_secs(1)).await;
    let asked = harness
        .records()
        .into_iter()
        .find(|record| matches!(record.event, Event::QuestionAsked(_)));
    let number = asked.unwrap().seq;
    session.respond(number, Some("this".into())).await.unwrap();
    assert!(matches!(session.respond(number, None).await, Err(Error::NoSuchQuestion(_))));
    assert_eq!(running.await.unwrap().outcome, Outcome::Done);
    let [answered, timed_out] = &harness.results()[..] else { panic!() };
    assert!(answered.text.contains("this") && timed_out.text.contains("did not answer"));
}

#[tokio::test(start_paused = true)]
async fn a_new_level_reaches_a_sub_agent_at_its_next_call() {
    let harness = Harness::with_policy(|transcript| match prompt_and_turn(transcript) {
        ("go", 0) => call("Task", json!({"prompt": "child"})),
        ("child", turn @ 0..3) => call("Stunt", json!({"effect": turn.to_string(), "seconds": 10})),
        _ => say("over"),
    });
    let (_runtime, session, mut updates) = open_interactive(&harness).await;
    let running = session.run("go");
    let (number, _) = next_approval(&mut updates).await;
    assert_eq!(session.set_auto(Autonomy::Medium).await.unwrap(), Autonomy::Medium);
    assert!(matches!(session.set_model(ModelName::auto()).await, Err(Error::Busy)));
    session.approve(number, Decision::Allow).await.unwrap();
    sleep(Duration::from_secs(15)).await;
    session.set_auto(Autonomy::ReadOnly).await.unwrap();
    let (number, last) = next_approval(&mut updates).await;
    assert_eq!(last.input["effect"], "2");
    session.approve(number, Decision::Deny).await.unwrap();
    running.await.unwrap();
    assert_eq!(harness.effects(), ["0", "1"]);
}
