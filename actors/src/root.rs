//! The top of the tree. It keeps one session's failure from reaching the others.

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::tree::casualty;

pub(crate) struct Root;

impl Actor for Root {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let Some((_, reason)) = casualty(event) {
            tracing::error!(reason, "a session, a fleet or a server failed");
        }
        Ok(())
    }
}
