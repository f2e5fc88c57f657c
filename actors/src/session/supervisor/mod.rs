//! One session's Supervisor: the only writer of its journal, and the parent of all its work.
//!
//! It decides nothing. It turns each message into an input for [`SessionCore`], and runs the effects
//! that come out. No handler blocks or awaits: whatever takes time runs in a task, which reports back
//! by message.

mod admission;
mod call_actors;
mod closing;
mod disk;
mod effect_runner;
mod environment;
mod inputs;
mod journal_log;
mod open_session;
mod replies;
mod status;
mod stored_result;
mod sub_agents;
mod tasks;
mod turn_loop_handle;

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio_util::sync::CancellationToken;
use troupe_session::{Input, SessionCore};

use self::effect_runner::EffectRunner;
use self::open_session::OpenSession;
use crate::base::actor::{ActorStateCell, unexpected_exit};
use crate::session::Services;
use crate::session::opening::{self, ChildSpec, SessionInit};
use crate::{Error, SessionHandle, SessionMsg, SessionOptions};

/// Opens a session and starts its supervisor. `cancel` gives up on a worktree that is being made.
pub(crate) async fn open(
    services: Arc<Services>,
    options: SessionOptions,
    child_spec: Option<ChildSpec>,
    cancel: CancellationToken,
) -> Result<SessionHandle, Error> {
    let parent_actor = options.supervisor.clone().unwrap_or(services.tree.root());
    let is_outside_root = options.supervisor.is_some() && child_spec.is_none();

    let mut init = opening::prepare(services.clone(), options, child_spec, &cancel).await?;
    let info = Arc::new(init.take_info());

    let supervisor = Supervisor(ActorStateCell::empty());
    let spawned = ActorRuntime::spawn_linked(None, supervisor, init, parent_actor).await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if is_outside_root {
        services.tree.kill_on_halt(actor.get_cell());
    }
    tracing::debug!(session = %info.files.id(), model = %info.setup.model, "session opened");
    Ok(SessionHandle { actor, info })
}

struct Supervisor(ActorStateCell<SupervisorState>);

struct SupervisorState {
    core: SessionCore,
    runner: EffectRunner,
}

impl Actor for Supervisor {
    type Msg = SessionMsg;
    type State = ();
    type Arguments = Box<SessionInit>;

    async fn pre_start(
        &self,
        myself: ActorRef<SessionMsg>,
        init: Box<SessionInit>,
    ) -> Result<(), ActorProcessingErr> {
        let (session, journal, fold) = OpenSession::new(myself, *init);
        let core = session.new_core(&fold);
        let spend_known_to_parent = session.parent_budget.as_ref().map(|parent| parent.known_spend);
        let runner = EffectRunner::new(session, journal, fold);

        let mut state = Box::new(SupervisorState { core, runner });
        state.handle(|_, _| Ok(Some(Input::Opened { spend_known_to_parent })))?;
        self.0.fill(state);
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<SessionMsg>,
        message: SessionMsg,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0
            .with(|state| state.handle(|runner, core| inputs::from_message(message, runner, core)))
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SessionMsg>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let Some((child, reason)) = unexpected_exit(event) else { return Ok(()) };
        self.0.with(|state| state.handle(|runner, _| inputs::from_exit(&child, reason, runner)))
    }
}

impl SupervisorState {
    /// Gives the core the input that `make_input` makes, if any, and runs the effects that are due. An
    /// error stops the Supervisor, and with it all the session's work.
    fn handle(
        &mut self,
        make_input: impl FnOnce(&mut EffectRunner, &SessionCore) -> inputs::InputResult,
    ) -> Result<(), ActorProcessingErr> {
        let Self { core, runner } = self;
        if runner.session.services.tree.is_halted() {
            return Ok(());
        }
        let _entered = runner.session.span.clone().entered();

        if let Some(input) = make_input(runner, core)? {
            let mut effects = Vec::new();
            core.handle(input, runner.session.now(), &runner.environment(), &mut effects);
            runner.enqueue(effects);
        }
        runner.run_queued(core);
        Ok(())
    }
}
