//! Writing a session's journal off the actor, and showing what has been written to subscribers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Record, State};
use troupe_journal::{Journal, JournalError};
use troupe_session::{JournalEffect, PublishEffect};
use troupe_telemetry::Tracer;
use troupe_tools::OutputCapture;

use super::call_actors::CallActors;
use super::open_session::OpenSession;
use crate::base::actor::{lock, run_blocking_in_place};
use crate::session::Services;
use crate::session::internal_message::InternalMsg;
use crate::session::updates::UpdateAtOffset;
use crate::{Cursor, Update, Updates};

/// How far a subscriber may fall behind before it reads from the journal instead.
const LIVE_UPDATES: usize = 256;

pub(super) struct JournalLog {
    /// A write holds it for one record at a time, so a killed session soon frees its journal.
    journal: Arc<Mutex<Journal>>,
    write_task: Option<AbortOnDropHandle<()>>,
    /// The journal's offset after the last record that has been published.
    offset: u64,
    /// It is made for the first subscriber, since most sessions of a fleet have none.
    subscribers: Option<broadcast::Sender<UpdateAtOffset>>,
    /// The text of the response under way, for subscribers who come in the middle of it.
    streamed_text: String,
    tracer: Tracer,
}

/// A [`JournalEffect`], with what it needs on another thread.
enum Write {
    Append(Arc<Record>),
    Checkpoint(Arc<State>),
    MarkLatest(PathBuf),
    CallOutput(Option<OutputCapture>, String),
}

impl JournalLog {
    pub(super) fn new(journal: Journal, state: &State, session: &OpenSession) -> Self {
        Self {
            offset: journal.offset(),
            journal: Arc::new(Mutex::new(journal)),
            write_task: None,
            subscribers: None,
            streamed_text: String::new(),
            tracer: session.services.telemetry.tracer(session.files.id(), state),
        }
    }

    /// Carries out `effects` in order, and then sends [`InternalMsg::Written`].
    pub(super) fn write(
        &mut self,
        effects: &[&JournalEffect],
        calls: &CallActors,
        session: &OpenSession,
    ) {
        let writes = Vec::from_iter(effects.iter().map(|effect| match effect {
            JournalEffect::Append(record) => Write::Append(record.clone()),
            JournalEffect::Checkpoint(state) => Write::Checkpoint(state.clone()),
            JournalEffect::MarkLatest(project) => Write::MarkLatest(project.clone()),
            JournalEffect::WriteCallOutput(call, text) => {
                Write::CallOutput(calls.output(*call).cloned(), text.clone())
            }
        }));
        let journal = Arc::downgrade(&self.journal);
        let services = session.services.clone();
        self.write_task = Some(session.spawn_reporting(async move {
            let _permit = services.journal_threads.acquire().await;
            // Tools hold threads of the blocking pool while they wait for their records, so a write
            // that needed another of its threads could wait for ever.
            run_blocking_in_place(|| write_all(writes, &journal, &services))
        }));
    }

    pub(super) fn on_appended(&mut self, record: Arc<Record>, offset: u64) {
        self.tracer.observe(&record);
        self.offset = offset;
        self.send(Update::Record(record));
    }

    pub(super) fn publish(&mut self, effect: PublishEffect) {
        match effect {
            PublishEffect::Text(text) => {
                self.streamed_text += &text;
                self.send(Update::Text(text.into()));
            }
            PublishEffect::Reasoning(text) => self.send(Update::Reasoning(text.into())),
            PublishEffect::EndOfResponse => self.streamed_text = String::new(),
        }
    }

    pub(super) fn subscribe(&mut self, cursor: Cursor, session: &OpenSession) -> Updates {
        let sender = self.subscribers.get_or_insert_with(|| broadcast::Sender::new(LIVE_UPDATES));
        let mut updates = Updates::new(sender.subscribe(), &session.files, self.offset, cursor);
        if cursor != Cursor::Now && !self.streamed_text.is_empty() {
            let text = Update::Text(self.streamed_text.as_str().into());
            updates.streamed = Some((text, self.offset));
        }
        updates
    }

    fn send(&self, update: Update) {
        if let Some(subscribers) = &self.subscribers {
            let _ = subscribers.send((update, self.offset));
        }
    }
}

fn write_all(
    writes: Vec<Write>,
    journal: &Weak<Mutex<Journal>>,
    services: &Services,
) -> InternalMsg {
    let mut offsets = Vec::new();
    for write in writes {
        let Some(journal) = journal.upgrade().filter(|_| !services.tree.is_halted()) else { break };
        let mut journal = lock(&journal);
        if let Err(error) = write_one(write, &mut journal, services) {
            return InternalMsg::Written { offsets, error: Some(error) };
        }
        offsets.push(journal.offset());
    }
    InternalMsg::Written { offsets, error: None }
}

fn write_one(write: Write, journal: &mut Journal, services: &Services) -> Result<(), JournalError> {
    match write {
        Write::Append(record) => _ = journal.append_record(&record)?,
        Write::Checkpoint(state) => journal.checkpoint(&state),
        Write::MarkLatest(project) => services.store.mark_latest(&project, journal.files())?,
        Write::CallOutput(Some(output), text) => output.push(text.as_bytes()),
        Write::CallOutput(None, _) => {}
    }
    Ok(())
}
