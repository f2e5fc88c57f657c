//! What can be done with a session whether or not it is open.

use std::sync::Arc;

use base64::prelude::*;
use troupe_actors::journal::{self, Reader, Rewound, SessionFiles, Summary};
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
        let (digest, path) = (self.digest, patron.host.files(&self.session_id)?.blob(self.digest));
        let missing = move |error| Cause::NotFound.because(format_args!("blob {digest}: {error}"));
        blocking(move || std::fs::read(path).map(|it| BASE64_STANDARD.encode(it)).map_err(missing))
            .await
    }
}

impl Handle for SessionRewind {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Rewound, Fault> {
        let (host, Self { session_id: id, number, restore }) = (&patron.host, self);
        let _turn = host.turns.take(&id).await;
        let (files, earlier) = (host.files(&id)?, host.free_journal(&id).await?);
        let rewound = blocking(move || journal::rewind(&files, number, restore)).await;
        if let Some(earlier) = earlier {
            host.reopen(&earlier).await?;
        }
        rewound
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
    /// Closes the session if it is open, in its turn, and gives what it was.
    async fn free_journal(&self, id: &SessionId) -> Result<Option<Arc<Resident>>, Fault> {
        match self.resident(id) {
            Some(resident) if resident.is_running() => Err(Error::Busy.into()),
            Some(resident) => self.close(&resident).await.map(|_| Some(resident)),
            None => Ok(None),
        }
    }
}
