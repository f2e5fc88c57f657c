//! What can be done with a session whether or not it is open.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use troupe_actors::cleanup::CleanupReport;
use troupe_actors::journal::{self, Reader, RestoredFiles, Rewound, SessionFiles, Summary};
use troupe_actors::{Error, Event, Record, SessionId};

use super::connection::Handle;
use super::notes::{Shelf, Work};
use super::patron::Patron;
use super::resident::Resident;
use super::{Host, blocking};
use crate::protocol::*;

const LISTED: usize = 200;
/// How many of the latest sessions are looked at for those of one folder.
const SEARCHED: usize = 2000;

impl Handle for SessionList {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<Summary>, Fault> {
        let (store, cwd) = (patron.host.store.clone(), self.cwd.map(|it| patron.path(Some(&it))));
        let cwd = cwd.map(|path| path.canonicalize().unwrap_or(path));
        blocking(move || {
            let (all, most) = (store.all()?, if cwd.is_some() { SEARCHED } else { usize::MAX });
            let is_wanted = |it: &Summary| {
                (self.all || it.origin.is_none()) && (cwd.is_none() || it.cwd == cwd)
            };
            let summaries = all.iter().filter(|it| self.all || !is_delegate(it));
            let summaries = summaries.take(most).flat_map(Summary::read).filter(is_wanted);
            Ok::<_, Fault>(summaries.take(self.limit.unwrap_or(LISTED)).collect())
        })
        .await
    }
}

/// Far quicker than a summary, and a fleet leaves thousands.
pub(super) fn is_delegate(files: &SessionFiles) -> bool {
    let first = Reader::open(files).ok().and_then(|mut records| records.next());
    matches!(first, Some(Ok(Record { event: Event::Assigned(_), .. })))
}

impl Handle for SessionSummary {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Summary, Fault> {
        Ok(Summary::read(&patron.host.files(&self.session_id)?)?)
    }
}

impl Handle for SessionPrompts {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<PastPrompt>, Fault> {
        let files = patron.host.files(&self.session_id)?;
        let prompts = blocking(move || journal::prompts(&files)).await?;
        Ok(prompts.into_iter().map(|(seq, text)| PastPrompt { seq, text }).collect())
    }
}

impl Handle for SessionBlob {
    async fn handle(self, patron: &Arc<Patron>) -> Result<String, Fault> {
        let (digest, files) = (self.digest, patron.host.files(&self.session_id)?);
        let missing = move |error| Cause::NotFound.because(format_args!("blob {digest}: {error}"));
        blocking(move || {
            files.read_blob(digest).map(|it| BASE64_STANDARD.encode(it)).map_err(missing)
        })
        .await
    }
}

impl Handle for SessionRewind {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Rewound, Fault> {
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        let files = patron.host.files(&self.session_id)?;
        let rewinding =
            async move { stage.runtime.rewind(&files, self.number, self.restore).await };
        patron.host.while_closed(&self.session_id, rewinding).await
    }
}

impl Handle for SessionUndoRewind {
    async fn handle(self, patron: &Arc<Patron>) -> Result<RestoredFiles, Fault> {
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        let files = patron.host.files(&self.session_id)?;
        let undoing = async move { stage.runtime.undo_rewind(&files, self.force).await };
        patron.host.while_closed(&self.session_id, undoing).await
    }
}

impl Handle for SessionDiff {
    async fn handle(self, patron: &Arc<Patron>) -> Result<String, Fault> {
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        let patch = stage.runtime.session_diff(&patron.host.files(&self.session_id)?).await?;
        Ok(stage.runtime.masked(String::from_utf8_lossy(&patch).into_owned()))
    }
}

impl Handle for DaemonGc {
    async fn handle(self, patron: &Arc<Patron>) -> Result<CleanupReport, Fault> {
        let stage = patron.stage(patron.path(None), Servers::new()).await?;
        let age = Duration::from_millis(self.older_than_ms);
        Ok(stage.runtime.collect_garbage(age, self.dry_run).await?)
    }
}

impl Handle for SessionRemove {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let (host, id) = (&patron.host, self.session_id);
        let _turn = host.turns.take(&id).await;
        let files = host.files(&id)?;
        host.free_journal(&id).await?;
        host.forget(Shelf::Resting, &Work::Session(id));
        blocking(move || journal::remove(&files)).await
    }
}

impl Host {
    /// Does `work` in the session's turn, while it is closed. The work goes on if the client leaves, so
    /// that files are not left half restored.
    async fn while_closed<T: Send + 'static>(
        &self,
        id: &SessionId,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Fault> {
        let _turn = self.turns.take(id).await;
        let earlier = self.free_journal(id).await?;
        let done = tokio::spawn(work).await.unwrap_or(Err(Error::Gone));
        if let Some(earlier) = earlier {
            self.reopen(&earlier).await?;
        }
        Ok(done?)
    }

    /// Closes the session if it is open, in its turn, and gives what it was.
    async fn free_journal(&self, id: &SessionId) -> Result<Option<Arc<Resident>>, Fault> {
        match self.resident(id) {
            Some(resident) if resident.is_running() => Err(Error::Busy.into()),
            Some(resident) => self.close(&resident).await.map(|_| Some(resident)),
            None => Ok(None),
        }
    }
}
