//! Reading a session's records from any store.

use std::fmt;

use troupe_core::Record;

use super::{JournalError, JournalReader, SessionFiles};

/// Yields every good record of a journal, and counts the damaged ones. An offset is a position in the
/// session's [`JournalStore`](super::JournalStore).
pub struct Reader(Box<dyn JournalReader>);

impl Reader {
    /// Reads from the start.
    pub fn open(files: &SessionFiles) -> Result<Self, JournalError> {
        Self::open_at(files, 0)
    }

    /// Reads from `offset`.
    pub fn open_at(files: &SessionFiles, offset: u64) -> Result<Self, JournalError> {
        files.store().journals().read(files.id(), offset).map(Self)
    }

    /// Reads the last `records` records before the offset `end`, and on from there.
    pub fn open_before(
        files: &SessionFiles,
        end: u64,
        records: usize,
    ) -> Result<Self, JournalError> {
        Self::open_at(files, files.store().journals().position_before(files.id(), end, records)?)
    }

    /// Reads from no later than the record after `seq`, skipping most of the records before that.
    pub fn open_near(files: &SessionFiles, end: u64, seq: u64) -> Result<Self, JournalError> {
        let records_after = Self::last_seq(files, end)?.saturating_sub(seq) as usize;
        let start = Self::open_before(files, end, records_after.saturating_add(1))?.offset();

        // Damaged records make the count wrong, and then only the start is safe.
        let first = Self::open_at(files, start)?.next().transpose()?;
        let is_early_enough = first.is_some_and(|record| record.seq <= seq);
        Self::open_at(files, if is_early_enough { start } else { 0 })
    }

    /// The `seq` of the last record before the offset `end`, or of a record that was written since.
    pub fn last_seq(files: &SessionFiles, end: u64) -> Result<u64, JournalError> {
        let last = match Self::open_before(files, end, 1)?.next() {
            None => Self::open(files)?.last(),
            last => last,
        };
        Ok(last.transpose()?.map_or(0, |record| record.seq))
    }

    /// The offset after what has been read.
    pub fn offset(&self) -> u64 {
        self.0.position()
    }

    /// How many damaged records were skipped so far.
    pub fn damaged(&self) -> usize {
        self.0.damaged()
    }
}

impl Iterator for Reader {
    type Item = Result<Record, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_record().transpose()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("offset", &self.offset()).finish_non_exhaustive()
    }
}
