//! The view of a session, as one subscription sees it.

use troupe_actors::Record;
use troupe_actors::journal::{JournalError, Reader, SessionFiles};
use troupe_actors::view::{SessionView, ViewChange};

use crate::protocol::Fault;
use crate::sync::run_blocking;

/// Folds a subscription's records into a view. It first folds the records before the subscription's
/// cursor, so that a record has the same changes wherever the subscription began.
pub(super) struct ViewFold {
    files: SessionFiles,
    /// `None` until the first record. Only that record says where a cursor such as `last` began.
    view: Option<SessionView>,
}

impl ViewFold {
    pub(super) fn new(files: SessionFiles) -> Self {
        Self { files, view: None }
    }

    /// Takes the subscription's next record, and returns what it changes.
    pub(super) async fn apply(&mut self, record: &Record) -> Result<Vec<ViewChange>, Fault> {
        let view = match &mut self.view {
            Some(view) => view,
            None => {
                let files = self.files.clone();
                let seq = record.seq;
                self.view.insert(run_blocking(move || view_before(&files, seq)).await?)
            }
        };
        Ok(view.apply(record))
    }
}

/// The view just before the record `seq`. This blocks.
fn view_before(files: &SessionFiles, seq: u64) -> Result<SessionView, JournalError> {
    let mut view = SessionView::new(files.id().clone());
    for record in Reader::open(files)? {
        let record = record?;
        if record.seq >= seq {
            break;
        }
        view.apply(&record);
    }
    Ok(view)
}
