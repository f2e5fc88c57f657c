//! The methods that work on a session whether or not it is open.

use base64::prelude::*;
use troupe_actors::journal::{self, RestoredFiles, Rewound, Summary};

use super::{HandleRequest, Requester};
use crate::protocol::*;
use crate::sync::{block_in_place, run_blocking};

const DEFAULT_LIST_LIMIT: usize = 200;

impl HandleRequest for SessionList {
    async fn handle(self, requester: &Requester) -> Result<Vec<Summary>, Fault> {
        let folder = self.cwd.map(|folder| requester.client.context().resolve_path(&folder));
        let limit = self.limit.unwrap_or(DEFAULT_LIST_LIMIT);
        requester.host.sessions.stored().list(folder, self.all, limit).await
    }
}

impl HandleRequest for SessionSummary {
    async fn handle(self, requester: &Requester) -> Result<Summary, Fault> {
        let files = requester.host.sessions.stored().files(&self.session_id)?;
        Ok(block_in_place(|| Summary::read(&files))?)
    }
}

impl HandleRequest for SessionPrompts {
    async fn handle(self, requester: &Requester) -> Result<Vec<PastPrompt>, Fault> {
        let files = requester.host.sessions.stored().files(&self.session_id)?;
        let prompts = run_blocking(move || journal::prompts(&files)).await?;
        Ok(prompts.into_iter().map(|(seq, text)| PastPrompt { seq, text }).collect())
    }
}

impl HandleRequest for SessionBlob {
    async fn handle(self, requester: &Requester) -> Result<String, Fault> {
        let files = requester.host.sessions.stored().files(&self.session_id)?;
        let digest = self.digest;
        run_blocking(move || match files.read_blob(digest) {
            Ok(bytes) => Ok(BASE64_STANDARD.encode(bytes)),
            Err(error) => {
                Err(FaultKind::NotFound.with_message(format_args!("blob {digest}: {error}")))
            }
        })
        .await
    }
}

impl HandleRequest for SessionRewind {
    async fn handle(self, requester: &Requester) -> Result<Rewound, Fault> {
        let sessions = &requester.host.sessions;
        let _guard = sessions.lock(&self.session_id).await;
        let project = requester.client.runtime_in(None).await?;
        let files = sessions.stored().files(&self.session_id)?;
        let rewind =
            async move { project.runtime().rewind(&files, self.number, self.restore).await };
        sessions.run_while_closed(&self.session_id, rewind).await
    }
}

impl HandleRequest for SessionUndoRewind {
    async fn handle(self, requester: &Requester) -> Result<RestoredFiles, Fault> {
        let sessions = &requester.host.sessions;
        let _guard = sessions.lock(&self.session_id).await;
        let project = requester.client.runtime_in(None).await?;
        let files = sessions.stored().files(&self.session_id)?;
        let undo = async move { project.runtime().undo_rewind(&files, self.force).await };
        sessions.run_while_closed(&self.session_id, undo).await
    }
}

impl HandleRequest for SessionDiff {
    async fn handle(self, requester: &Requester) -> Result<String, Fault> {
        let project = requester.client.runtime_in(None).await?;
        let files = requester.host.sessions.stored().files(&self.session_id)?;
        let patch = project.runtime().session_diff(&files).await?;
        Ok(project.runtime().mask_secrets(String::from_utf8_lossy(&patch).into_owned()))
    }
}

impl HandleRequest for SessionRemove {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        requester.host.sessions.remove(&self.session_id).await
    }
}
