//! One client's place in the updates of one session.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use troupe_actors::journal::{self, SessionFiles, Summary, diff_of_plan};
use troupe_actors::ractor::ActorRef;
use troupe_actors::{Cursor, Event, Record, SessionMsg, Update as SessionUpdate, Updates};

use super::view_fold::ViewFold;
use crate::protocol::{Fault, RecordUpdate, SessionSubscribe, Update};
use crate::state::sessions::{LiveSession, SessionRegistry, send_message};
use crate::sync::block_in_place;

pub(crate) struct SessionFollower {
    sessions: Arc<SessionRegistry>,
    files: SessionFiles,
    updates: Updates,
    /// The `seq` of the journal's last record when the subscription began.
    began_at: u64,
    /// The `seq` of the last record that the client was given.
    last_seq: u64,
    /// The number of the live session that `updates` come from, unless the agent is stored or
    /// delegated.
    session_number: Option<u64>,
    /// The folder that the paths in diffs are relative to. `None` if the client wants no diffs.
    diff_root: Option<PathBuf>,
    /// `None` if the client does not want the changes to the view.
    view: Option<ViewFold>,
}

impl SessionFollower {
    /// `session` is set for a session that a client has opened, and `agent` for any live agent.
    /// With neither, the follower reads the stored journal and ends. The caller holds the session's
    /// lock.
    pub(crate) async fn start(
        sessions: Arc<SessionRegistry>,
        files: SessionFiles,
        session: Option<&LiveSession>,
        agent: Option<ActorRef<SessionMsg>>,
        params: &SessionSubscribe,
    ) -> Result<Self, Fault> {
        let began_at = block_in_place(|| journal::last_seq(&files))?;
        let cursor = match params.cursor {
            Cursor::Now | Cursor::Last(0) => Cursor::After(began_at),
            cursor => cursor,
        };
        let updates = subscribe(&files, agent, cursor).await?;

        let diff_root = match session {
            _ if !params.diffs => None,
            Some(session) => Some(session.handle().cwd().into()),
            None => {
                let summary = block_in_place(|| Summary::read(&files));
                Some(summary.ok().and_then(|summary| summary.cwd).unwrap_or_default())
            }
        };
        let view = params.view.then(|| ViewFold::new(files.clone()));
        Ok(Self {
            sessions,
            files,
            updates,
            began_at,
            last_seq: if let Cursor::After(seq) = cursor { seq } else { 0 },
            session_number: session.map(LiveSession::number),
            diff_root,
            view,
        })
    }

    pub(crate) fn began_at(&self) -> u64 {
        self.began_at
    }

    /// Waits for one update, and adds those that are ready, up to about `limit`. The batch is empty
    /// once the session has closed.
    pub(super) async fn read_batch(&mut self, limit: usize) -> Result<Vec<Update>, Fault> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            match self.updates.next().await? {
                Some(update) => self.push_update(update, &mut batch).await?,
                None if self.resubscribe().await => {}
                None => return Ok(batch),
            }
        }

        while batch.len() < limit
            && let Some(Ok(Some(update))) =
                tokio::task::unconstrained(self.updates.next()).now_or_never()
        {
            self.push_update(update, &mut batch).await?;
        }
        Ok(batch)
    }

    /// A rewind or a change of owner closes and reopens a session under one hold of its lock.
    /// Returns whether that has happened, and the reopened session is being followed.
    async fn resubscribe(&mut self) -> bool {
        let _guard = self.sessions.lock(self.files.id()).await;
        let Some(session) = self.sessions.get(self.files.id()) else { return false };
        if self.session_number.is_none_or(|number| number == session.number()) {
            return false;
        }

        self.session_number = Some(session.number());
        let Ok(updates) = session.handle().subscribe(Cursor::After(self.last_seq)).await else {
            return false;
        };
        self.updates = updates;
        true
    }

    async fn push_update(
        &mut self,
        update: SessionUpdate,
        batch: &mut Vec<Update>,
    ) -> Result<(), Fault> {
        match update {
            SessionUpdate::Text(text) => batch.push(Update::Text { text }),
            SessionUpdate::Reasoning(text) => batch.push(Update::Reasoning { text }),
            SessionUpdate::Record(record) => {
                self.last_seq = record.seq;
                let diff = self.diff_after(&record);
                batch.push(self.with_changes(record).await?);
                batch.extend(diff);
            }
            _ => {}
        }
        Ok(())
    }

    async fn with_changes(&mut self, record: Arc<Record>) -> Result<Update, Fault> {
        let Some(view) = &mut self.view else { return Ok(Update::Record(record)) };
        let changes = view.apply(&record).await?;
        if changes.is_empty() {
            return Ok(Update::Record(record));
        }
        Ok(Update::RecordWithChanges(RecordUpdate { record, changes }))
    }

    fn diff_after(&mut self, record: &Record) -> Option<Update> {
        let root = self.diff_root.as_mut()?;
        match &record.event {
            Event::RunStarted { cwd, .. } => {
                root.clone_from(cwd);
                None
            }
            Event::FilesPlanned { call: Some(call), plan } => {
                let diff = block_in_place(|| diff_of_plan(plan, &self.files, root));
                Some(Update::Diff { call: *call, diff })
            }
            _ => None,
        }
    }
}

/// Subscribes to the agent, or reads its journal if the agent is not running or has just stopped.
async fn subscribe(
    files: &SessionFiles,
    agent: Option<ActorRef<SessionMsg>>,
    cursor: Cursor,
) -> Result<Updates, Fault> {
    if let Some(agent) = agent
        && let Ok(updates) =
            send_message(&agent, |reply| SessionMsg::Subscribe(cursor, reply)).await
    {
        return Ok(updates?);
    }
    Ok(block_in_place(|| journal::follow(files, cursor))?)
}
