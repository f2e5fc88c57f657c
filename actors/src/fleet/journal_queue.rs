//! Appends to a fleet's journal in order, on a blocking thread, so that the actor never waits for
//! the disk.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use troupe_fleet::{FleetError, FleetEvent, FleetJournal};

use crate::base::actor::lock;

/// An event for the journal.
#[derive(Debug)]
pub(super) struct QueuedEvent {
    pub(super) event: FleetEvent,
    /// Notified once the event is written.
    pub(super) on_written: Option<oneshot::Sender<()>>,
}

impl From<FleetEvent> for QueuedEvent {
    fn from(event: FleetEvent) -> Self {
        Self { event, on_written: None }
    }
}

/// The result of writing one batch of events.
#[derive(Debug, Default)]
pub(super) struct WrittenBatch {
    /// The events that are in the journal, in order.
    pub(super) events: Vec<QueuedEvent>,
    /// Why the rest of the batch was not written.
    pub(super) error: Option<FleetError>,
}

/// A fleet's journal, and the events that wait to be written. One batch is written at a time.
pub(super) struct JournalQueue {
    /// A batch holds only a weak reference, so dropping the queue ends the batch and unlocks the
    /// journal.
    journal: Arc<Mutex<FleetJournal>>,
    waiting: Vec<QueuedEvent>,
    is_writing: bool,
}

impl JournalQueue {
    pub(super) fn new(journal: FleetJournal) -> Self {
        Self { journal: Arc::new(Mutex::new(journal)), waiting: Vec::new(), is_writing: false }
    }

    pub(super) fn push(&mut self, event: QueuedEvent) {
        self.waiting.push(event);
    }

    /// Whether every event that was pushed has been written.
    pub(super) fn is_flushed(&self) -> bool {
        !self.is_writing && self.waiting.is_empty()
    }

    /// Returns a blocking job that writes the waiting events, unless there are none or a batch is
    /// being written. The job writes nothing more once `is_halted` returns true.
    pub(super) fn start_batch<H: Fn() -> bool>(
        &mut self,
        is_halted: H,
    ) -> Option<impl FnOnce() -> WrittenBatch + use<H>> {
        if self.is_writing || self.waiting.is_empty() {
            return None;
        }
        self.is_writing = true;

        let events = std::mem::take(&mut self.waiting);
        let journal = Arc::downgrade(&self.journal);
        Some(move || {
            let mut batch = WrittenBatch::default();
            for queued in events {
                let Some(journal) = journal.upgrade() else { break };
                if is_halted() {
                    break;
                }
                if let Err(error) = lock(&journal).append(&queued.event) {
                    batch.error = Some(error);
                    break;
                }
                batch.events.push(queued);
            }
            batch
        })
    }

    /// Lets the next batch start. Do not call this after a batch has failed.
    pub(super) fn finish_batch(&mut self) {
        self.is_writing = false;
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use troupe_core::SessionId;
    use troupe_fleet::{FleetFiles, FleetPlan, FleetTask};

    use super::*;

    fn queue_with_one_event() -> (TempDir, FleetFiles, JournalQueue) {
        let home = TempDir::new().unwrap();
        let files = FleetFiles::new(home.path(), "fleet").unwrap();
        let plan = FleetPlan::new([FleetTask::new("a", "first"), FleetTask::new("b", "second")]);
        let mut queue = JournalQueue::new(FleetJournal::create(files.clone(), &plan).unwrap());
        queue.push(started(0));
        (home, files, queue)
    }

    fn started(task: usize) -> QueuedEvent {
        FleetEvent::Started { task, session: SessionId::random() }.into()
    }

    fn recorded_starts(files: &FleetFiles) -> usize {
        files.read_schedule().unwrap().progress().running
    }

    #[test]
    fn one_batch_is_written_at_a_time() {
        let (_home, files, mut queue) = queue_with_one_event();
        let write = queue.start_batch(|| false).unwrap();
        queue.push(started(1));
        assert!(queue.start_batch(|| false).is_none());
        assert_eq!(recorded_starts(&files), 0);

        assert_eq!(write().events.len(), 1);
        queue.finish_batch();
        assert!(!queue.is_flushed());

        queue.start_batch(|| false).unwrap()();
        queue.finish_batch();
        assert!(queue.is_flushed());
        assert_eq!(recorded_starts(&files), 2);
    }

    #[test]
    fn nothing_is_written_after_a_halt() {
        let (_home, files, mut queue) = queue_with_one_event();
        assert!(queue.start_batch(|| true).unwrap()().events.is_empty());
        assert_eq!(recorded_starts(&files), 0);
    }

    #[test]
    fn dropping_the_queue_unlocks_the_journal_and_ends_its_batch() {
        let (_home, files, mut queue) = queue_with_one_event();
        let write = queue.start_batch(|| false).unwrap();
        drop(queue);
        assert!(!files.is_running());
        assert!(write().events.is_empty());
        assert_eq!(recorded_starts(&files), 0);
    }
}
