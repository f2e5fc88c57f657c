//! The snapshots that a session takes outside its calls: while the model answers, and as a run ends.

use std::sync::Arc;

use ractor::ActorRef;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::SessionFiles;
use troupe_core::{Event, State};
use troupe_tools::Workspace;
use troupe_tools::changes::ChangeTracker;

use super::{Handled, InternalMsg, Supervision};
use crate::SessionMsg;
use crate::base::actor::send_to;

#[derive(Default)]
pub(super) struct SnapshotTasks {
    during_requests: Vec<AbortOnDropHandle<()>>,
    at_end: Option<AbortOnDropHandle<()>>,
}

impl SnapshotTasks {
    pub(super) fn use_waiting_time(&mut self, workspace: &Arc<Workspace>, may_copy_ahead: bool) {
        if let Some(work) = workspace.snapshot_during_request(may_copy_ahead) {
            self.during_requests.retain(|task| !task.is_finished());
            self.during_requests.push(AbortOnDropHandle::new(tokio::spawn(work)));
        }
    }

    pub(super) fn end_run(&mut self) {
        *self = Self::default();
    }
}

/// A tracker whose snapshots `supervisor` journals.
pub(super) fn tracker(
    supervisor: &ActorRef<SessionMsg>,
    most_bytes: u64,
    files: &SessionFiles,
    state: &State,
) -> ChangeTracker {
    let supervisor = supervisor.clone();
    let recorder = move |event: Event| {
        let (recorded, is_recorded) = oneshot::channel();
        send_to(&supervisor, InternalMsg::Snapshot { event: event.into(), recorded }.into());
        is_recorded
    };
    ChangeTracker::new(Box::new(recorder), most_bytes, files, state)
}

impl Supervision {
    pub(super) fn record_snapshot(
        &mut self,
        event: Event,
        recorded: oneshot::Sender<()>,
    ) -> Handled {
        if self.run.is_some() {
            self.record(event)?;
            let _ = recorded.send(());
        }
        Ok(())
    }

    /// Whether a run that has no work left must wait to learn which files it has changed.
    pub(super) fn awaits_final_snapshot(&mut self) -> bool {
        if self.snapshots.at_end.is_none() && self.workspace.changes.needs_final_snapshot() {
            self.workspace.end_leftovers();
            let workspace = self.workspace.clone();
            let myself = self.myself.clone();
            self.snapshots.at_end = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                workspace.take_final_snapshot().await;
                send_to(&myself, InternalMsg::FinalSnapshotTaken.into());
            })));
        }
        self.snapshots.at_end.is_some()
    }
}
