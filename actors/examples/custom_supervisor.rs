//! A session under a ractor supervisor of your own, driven by messages alone.
//!
//! The keeper takes a dead session up again from its journal. Its prompt has a key, so sending it
//! once more finishes the run instead of beginning another.

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{mpsc, oneshot};
use troupe_actors::{
    Prompt, Resume, RunResult, Runtime, RuntimeOptions, SessionMsg, SessionOptions,
};

struct Keeper;

struct Keeping {
    runtime: Runtime,
    options: SessionOptions,
    results: mpsc::UnboundedSender<RunResult>,
}

impl Keeping {
    async fn start_session(&mut self) -> Result<(), ActorProcessingErr> {
        let session = self.runtime.open(self.options.clone()).await?;
        self.options.resume = Some(Resume::Id(session.id().to_string()));

        let prompt = Prompt::new("Which crates does this workspace have?").key("the question");
        let (reply, answer) = oneshot::channel();
        session.actor().cast(SessionMsg::Prompt(prompt, reply.into()))?;
        let results = self.results.clone();
        tokio::spawn(async move {
            if let Ok(Ok(result)) = answer.await {
                let _ = results.send(result);
            }
        });
        Ok(())
    }
}

impl Actor for Keeper {
    type Msg = ();
    type State = Keeping;
    type Arguments = Keeping;

    async fn pre_start(
        &self,
        myself: ActorRef<()>,
        mut this: Keeping,
    ) -> Result<Keeping, ActorProcessingErr> {
        this.options.supervisor = Some(myself.get_cell());
        this.start_session().await?;
        Ok(this)
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        this: &mut Keeping,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(..) | SupervisionEvent::ActorTerminated(..) = event {
            println!("The session died; taking it up again");
            this.start_session().await?;
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), ActorProcessingErr> {
    let runtime = Runtime::start(RuntimeOptions::from_env(&[])?).await?;
    let (results, mut finished) = mpsc::unbounded_channel();
    let keeping = Keeping { runtime, options: SessionOptions::default(), results };
    let (keeper, _) = Actor::spawn(None, Keeper, keeping).await?;

    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    keeper.get_children().iter().for_each(ractor::ActorCell::kill);

    let result = finished.recv().await.ok_or("the keeper gave up")?;
    println!("{:?}: {}", result.outcome, result.answer);
    Ok(())
}
