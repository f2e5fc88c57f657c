//! One open session, and what the user has under way in it.

use std::collections::VecDeque;

use troupe_actors::journal::{SessionFiles, Store, Summary};
use troupe_actors::{Autonomy, Cursor, Error, Event, SessionHandle, Status, Update, Updates};

use super::dialog::Dialog;
use crate::tui::conversation::{Conversation, RECORDS_READ};
use crate::tui::input::{Editor, History};
use crate::tui::ready_updates;
use crate::tui::text::theme::WARN;

pub(crate) struct Tab {
    pub(super) session: SessionHandle,
    pub(super) files: SessionFiles,
    /// `None` once the session has stopped.
    pub(super) updates: Option<Updates>,
    pub(super) conversation: Conversation,
    /// The start of its first prompt, if it has had one.
    pub(super) title: String,
    pub(super) status: Status,
    pub(super) is_status_stale: bool,
    pub(super) is_status_asked: bool,
    /// How many runs and compactions are awaited.
    pub(super) runs: usize,
    /// Whether a run has ended since the user last looked.
    pub(super) has_news: bool,
    pub(super) editor: Editor,
    /// Prompts that have been sent, and are not in the journal yet.
    pub(super) sent: VecDeque<String>,
    /// Prompts for after this run.
    pub(super) queue: VecDeque<String>,
    pub(super) dialog: Option<Dialog>,
    /// The level that the user has cycled to, until the session has it.
    pub(super) chosen_auto: Option<Autonomy>,
}

impl Tab {
    pub(crate) async fn open(
        opening: impl Future<Output = Result<SessionHandle, Error>>,
        store: &Store,
    ) -> Result<Self, Error> {
        let session = opening.await?;
        let mut updates = session.subscribe(Cursor::Last(RECORDS_READ)).await?;
        let (status, files) = (session.status().await?, store.find(session.id().as_str())?);
        let mut conversation = Conversation::new(files.clone(), status.cwd.clone());
        ready_updates(&mut updates).for_each(|update| conversation.apply(&update));
        conversation.rest();
        session.warnings().iter().for_each(|it| conversation.notice(WARN, format!("! {it}")));
        let (is_status_stale, is_status_asked, runs, has_news) = Default::default();
        let (editor, sent, queue, dialog, chosen_auto) = Default::default();
        let (title, updates) = (Summary::read(&files)?.title, Some(updates));
        Ok(Self {
            session,
            files,
            updates,
            conversation,
            title,
            status,
            is_status_stale,
            is_status_asked,
            runs,
            has_news,
            editor,
            sent,
            queue,
            dialog,
            chosen_auto,
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.runs > 0
    }

    pub(super) fn needs_user(&self) -> bool {
        self.dialog.is_some() || !self.conversation.asks.is_empty()
    }

    pub(super) fn auto(&self) -> Autonomy {
        self.chosen_auto.unwrap_or(self.status.auto)
    }

    /// Waits for an update. Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<Update>, Error> {
        match &mut self.updates {
            Some(updates) => updates.next().await,
            None => std::future::pending().await,
        }
    }

    /// Applies `first`, and the updates that are there beside it.
    pub(super) fn catch_up(&mut self, first: Option<Update>, history: &History) {
        for update in first.into_iter().chain(self.updates.iter_mut().flat_map(ready_updates)) {
            self.conversation.apply(&update);
            let Update::Record(record) = update else { continue };
            self.is_status_stale = true;
            // As the journal has it, so that no key is stored.
            if let Event::Prompt { text, .. } = &record.event {
                self.sent.pop_front().into_iter().for_each(|_| history.store(text));
                if self.title.is_empty() {
                    self.title = troupe_actors::text::first_line(text, 100);
                }
            }
        }
    }

    /// Puts prompts that will not be sent back into the editor, before what is there.
    pub(super) fn give_back(&mut self, prompts: impl IntoIterator<Item = String>) {
        let mut texts = Vec::from_iter(prompts);
        if !texts.is_empty() {
            texts.extend(Some(self.editor.take()).filter(|draft| !draft.is_empty()));
            self.editor.set(&texts.join("\n\n"));
        }
    }
}
