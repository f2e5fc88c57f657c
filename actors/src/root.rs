//! The top of the tree. It keeps one session's failure from reaching the others.

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;

use crate::opening::Opening;
use crate::supervisor::{Supervisor, SupervisorMsg};
use crate::tree::{casualty, spawn_child};

pub(crate) struct Root;

pub(crate) enum RootMsg {
    Supervise(Box<Opening>, oneshot::Sender<ActorRef<SupervisorMsg>>),
}

impl Actor for Root {
    type Msg = RootMsg;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<RootMsg>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<RootMsg>,
        RootMsg::Supervise(opening, reply): RootMsg,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let Err(unwanted) = reply.send(spawn_child(Supervisor, *opening, myself.get_cell())) {
            unwanted.kill();
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<RootMsg>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let Some((_, reason)) = casualty(event) {
            tracing::error!(reason, "a supervisor failed");
        }
        Ok(())
    }
}
