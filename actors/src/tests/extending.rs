//! Custom tools, providers, rules and supervisors from the embedding program.

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use serde_json::json;
use tokio::sync::mpsc;

use super::harness::{Harness, ModelAction, call, say, script, stop_reason};
use crate::fleet::{FleetOptions, FleetPlan, FleetTask, FleetUpdate, TaskStatus};
use crate::provider::{Block, FailureKind, Message, Provider, Request};
use crate::tools::{Access, ToolError};
use crate::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Pair {
    a: i64,
    b: i64,
}

#[tokio::test(start_paused = true)]
async fn a_function_is_a_typed_tool() {
    let program = "text(await tools.Divide({a: 84, b: 2}))
                   for (const b of [0, 'two']) await tools.Divide({a: 1, b}).catch(it => text(it.message))";
    let harness = Harness::new([script(program)]);
    let divide =
        |Pair { a, b }, _| async move { a.checked_div(b).ok_or(ToolError::failed("no zeros")) };
    let (_runtime, session) =
        harness.open(harness.options().function("Divide", "Divides.", Access::Reads, divide)).await;
    session.run("go").await.unwrap();
    let printed = &harness.results()[0].text;
    assert!(["42\n", "no zeros", "two"].iter().all(|part| printed.contains(part)), "{printed}");

    let misnamed = harness.options().function("di vide", "Divides.", Access::Reads, divide);
    assert!(matches!(Runtime::start(misnamed).await, Err(Error::Tool(_))));
}

/// Fails once, then repeats the last thing that it was told.
#[derive(Default)]
struct Echo(std::sync::OnceLock<()>);

impl Provider for Echo {
    async fn respond(&self, request: Request) -> Result<ModelResponse, Failure> {
        if self.0.set(()).is_ok() {
            return Err(Failure::new(FailureKind::Passing, "warming up"));
        }
        let Some(Message::User(turn)) = request.messages().last() else { unreachable!() };
        let mut reply = ModelResponse::new([Block::text(turn.texts.last().unwrap())]);
        reply.usage.output_tokens = 1_000_000;
        Ok(reply)
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_is_retried_and_priced_and_can_run_a_fleet() {
    let harness = Harness::new([])
        .with_setting("model=echo/one")
        .with_setting(r#"models."echo/one".prices={input=1, output=2}"#);
    let mut options = harness.options().provider("echo", Echo::default());
    options.test_model = None;
    let runtime = Runtime::start(options).await.unwrap();
    let mut plan =
        FleetPlan::new([FleetTask::new("b", "second").needs("a"), FleetTask::new("a", "first")]);
    plan.cwd = Some(harness.folder.path().into());
    let fleet = runtime.start_fleet(plan, FleetOptions::default()).await.unwrap();
    let result = fleet.wait().await.unwrap();
    assert_eq!((result.outcome, result.progress.tally.cost_usd), (Outcome::Done, Some(4.0)));
    assert!(result.tasks[0].answer.ends_with(r#"{"task":"a","result":"first"}"#));

    // A subscriber that comes late has missed nothing.
    let mut updates = fleet.subscribe();
    let mut ended = Vec::new();
    while let Some(update) = updates.next().await {
        if let FleetUpdate::Ended(report) = update {
            ended.push((report.task.clone(), report.status));
        }
    }
    assert_eq!(ended, [("a".into(), TaskStatus::Done), ("b".into(), TaskStatus::Done)]);
}

#[tokio::test(start_paused = true)]
async fn rules_nudge_and_stop() {
    let effect_call = |n| call("Stunt", json!({"effect": n}));
    let harness = Harness::new([
        say("curt"),
        say("thank you"),
        effect_call("1"),
        effect_call("2"),
        effect_call("3"),
    ]);
    let options = harness.options().rule(|run| {
        (run.is_ending() && !run.answer().contains("thank"))
            .then(|| Verdict::Nudge("Be polite.".into()))
    });
    let options = options.rule(|run| {
        (run.tally().turns >= 2 && !run.is_ending()).then(|| Verdict::Stop("enough".into()))
    });
    let (_runtime, session) = harness.open(options).await;
    assert_eq!(session.run("go").await.unwrap().answer, "thank you");
    assert_eq!(harness.nudge_causes(), [(1, NudgeCause::Objection)]);
    assert_eq!(stop_reason(&session.run("more").await.unwrap()), Some(StopReason::Rule));
    assert_eq!(harness.effects(), ["1", "2"]);
}

/// A supervisor that reports the exit reason of each child.
struct Watcher;

impl Actor for Watcher {
    type Msg = ();
    type State = mpsc::UnboundedSender<Option<String>>;
    type Arguments = Self::State;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        exit_reasons: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(exit_reasons)
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        exit_reasons: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(_, _, reason) = event {
            exit_reasons.send(reason)?;
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_supervisor_sees_its_session_exit_and_stops_it_when_stopping() {
    let harness = Harness::new([ModelAction::Silence, say("back"), ModelAction::Silence]);
    let (sender, mut exit_reasons) = mpsc::unbounded_channel();
    let (watcher, _) = Actor::spawn(None, Watcher, sender).await.unwrap();
    let runtime = Runtime::start(harness.options()).await.unwrap();
    let options =
        SessionOptions::default().cwd(harness.folder.path()).supervisor(watcher.get_cell());
    let moment = || tokio::time::sleep(std::time::Duration::from_secs(1));

    let session = runtime.open(options.clone()).await.unwrap();
    let running = session.run("go");
    moment().await;
    session.actor().kill();
    assert_eq!(exit_reasons.recv().await.unwrap().as_deref(), Some("killed"));

    let session = runtime.open(options.resume(Resume::Id(session.id().to_string()))).await.unwrap();
    assert!(matches!(running.await, Err(Error::Gone)));
    assert_eq!(session.finish().await.unwrap().answer, "back");

    let running = session.run("more");
    moment().await;
    watcher.stop(None);
    assert!(matches!(running.await, Err(Error::Gone)));
}

#[tokio::test(start_paused = true)]
async fn a_session_under_a_custom_supervisor_ends_with_its_runtime() {
    let harness = Harness::new([ModelAction::Silence]);
    let (sender, mut exit_reasons) = mpsc::unbounded_channel();
    let (watcher, _) = Actor::spawn(None, Watcher, sender).await.unwrap();
    let runtime = Runtime::start(harness.options()).await.unwrap();
    let options =
        SessionOptions::default().cwd(harness.folder.path()).supervisor(watcher.get_cell());
    let session = runtime.open(options).await.unwrap();
    let running = session.run("go");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;

    drop(runtime);
    assert!(matches!(running.await, Err(Error::Gone)));
    assert!(matches!(session.run("more").await, Err(Error::Gone)));
    assert_eq!(exit_reasons.recv().await.unwrap().as_deref(), Some("killed"));
}
