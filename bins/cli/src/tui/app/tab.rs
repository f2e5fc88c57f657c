//! One open session, and what the user has under way in it.

use std::collections::VecDeque;

use troupe_actors::{Autonomy, Cursor, Event, Status};
use troupe_daemon::client::{Feed, Session};
use troupe_daemon::protocol::{Fault, Ran, Update};

use super::dialog::Dialog;
use crate::tui::conversation::{Conversation, RECORDS_READ};
use crate::tui::input::{Editor, History};
use crate::tui::text::theme::WARN;

pub(crate) struct Tab {
    pub(super) session: Session,
    /// `None` once the session has stopped.
    pub(super) updates: Option<Feed<Update>>,
    pub(super) conversation: Conversation,
    /// The start of its first prompt, if it has had one.
    pub(super) title: String,
    pub(super) status: Status,
    pub(super) is_status_stale: bool,
    pub(super) is_status_asked: bool,
    /// How many runs and compactions are awaited.
    pub(super) runs: usize,
    /// Those of them that have ended, until the conversation has had their records.
    pub(super) endings: VecDeque<Ending>,
    /// The record at which it last began to await a run that another client had begun.
    pub(super) joined_at: u64,
    /// Whether a run has ended since the user last looked.
    pub(super) has_news: bool,
    pub(super) editor: Editor,
    /// Prompts that have been sent, and are not in the journal yet.
    pub(super) sent: VecDeque<String>,
    /// Prompts for after this run.
    pub(super) queue: VecDeque<String>,
    /// How many of the last of those the history is yet to have. Only then are they shown.
    pub(super) unstored: usize,
    pub(super) dialog: Option<Dialog>,
    /// The level that the user has cycled to, until the session has it.
    pub(super) chosen_auto: Option<Autonomy>,
}

pub(super) struct Ending {
    /// Unset if another client's run has left no result.
    pub(super) result: Result<Option<Ran>, Fault>,
    /// The one that began it, if that was typed here.
    pub(super) prompt: Option<String>,
}

impl Tab {
    pub(crate) async fn open(
        opening: impl Future<Output = Result<Session, Fault>>,
    ) -> Result<Self, Fault> {
        let session = opening.await?;
        let updates = session.subscribe(Cursor::Last(RECORDS_READ), true);
        let (mut updates, status, summary) =
            tokio::try_join!(updates, session.status(), session.summary())?;
        let mut conversation = Conversation::new(session.id().clone());
        updates.past().await?.iter().for_each(|update| conversation.apply(update));
        if !session.opened.is_running {
            conversation.rest();
        }
        session.opened.warnings.iter().for_each(|it| conversation.notice(WARN, format!("! {it}")));
        let (is_status_stale, is_status_asked, runs, endings, joined_at, has_news) =
            Default::default();
        let (editor, sent, queue, unstored, dialog, chosen_auto) = Default::default();
        let (title, updates) = (summary.title, Some(updates));
        Ok(Self {
            session,
            updates,
            conversation,
            title,
            status,
            is_status_stale,
            is_status_asked,
            runs,
            endings,
            joined_at,
            has_news,
            editor,
            sent,
            queue,
            unstored,
            dialog,
            chosen_auto,
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.runs > 0
    }

    /// Whether its records and its answers, which come separately, disagree for the moment.
    pub(super) fn is_settling(&self) -> bool {
        self.is_busy() && !self.conversation.is_running()
    }

    pub(super) fn needs_user(&self) -> bool {
        self.dialog.is_some() || !self.conversation.asks.is_empty()
    }

    pub(super) fn auto(&self) -> Autonomy {
        self.chosen_auto.unwrap_or(self.status.auto)
    }

    /// Waits for an update. Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<Update>, Fault> {
        match &mut self.updates {
            Some(updates) => updates.next().await,
            None => std::future::pending().await,
        }
    }

    /// Applies `first`, and the updates that are there beside it.
    pub(super) fn catch_up(&mut self, first: Option<Update>, history: &History) {
        for update in first.into_iter().chain(self.updates.iter_mut().flat_map(Feed::ready)) {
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

    /// The next run that has ended, once the conversation and the status show all of it.
    pub(super) fn ending(&mut self) -> Option<Ending> {
        if self.is_status_stale || self.is_status_asked {
            return None;
        }
        let (is_followed, shown) = (self.updates.is_some(), self.conversation.seq());
        self.endings.pop_front_if(
            |it| !matches!(&it.result, Ok(Some(ran)) if is_followed && ran.seq > shown),
        )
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
