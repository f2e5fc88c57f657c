//! From a journal to the session that it describes, in bounded memory.

use std::ops::Range;

use troupe_core::{Event, Record, SessionFold};

use super::{JournalError, Reader, SessionFiles, checkpoint};

/// A journal, folded.
#[derive(Debug)]
pub struct History {
    /// The session. Its `seq` is the highest that was read, which after damage may not be the last. So
    /// no number is given twice, and a load up to that number misses nothing.
    pub fold: SessionFold,
    /// How many of the records that were read were damaged.
    pub damaged: usize,
}

impl History {
    /// Folds the records up to sequence number `until`, from the last compaction if it can.
    pub fn load(files: &SessionFiles, until: u64) -> Result<Self, JournalError> {
        // Reading from the start checks the format's version, which a checkpoint would skip.
        let mut from_start = Reader::open(files)?;
        let first = from_start.next().transpose()?;
        let (mut fold, mut reader) = match checkpoint::load(files, until) {
            Some(restored) => restored,
            None => {
                let mut fold = SessionFold::default();
                if let Some(first) = first.filter(|first| first.seq <= until) {
                    fold.apply(&first);
                }
                (fold, from_start)
            }
        };

        while let Some(record) = reader.next().transpose()?
            && record.seq <= until
        {
            if matches!(record.event, Event::Rewound { .. }) {
                return Self::load_rewound(files, until);
            }
            let highest_seq = fold.seq.max(record.seq);
            fold.apply(&record);
            fold.seq = highest_seq;
        }
        Ok(Self { fold, damaged: reader.damaged() })
    }

    /// A rewind takes back records that are already folded, so the fold starts again.
    fn load_rewound(files: &SessionFiles, until: u64) -> Result<Self, JournalError> {
        let mut fold = SessionFold::default();
        let mut records = HistoryIter::open(files)?;
        while let Some((record, is_current)) = records.next().transpose()?
            && record.seq <= until
        {
            let highest_seq = fold.seq.max(record.seq);
            if is_current {
                fold.apply(&record);
            } else {
                fold.state.apply_rewound(&record.event);
            }
            fold.seq = highest_seq;
        }
        Ok(Self { fold, damaged: records.reader.damaged() })
    }
}

/// Yields every record of a journal, with `false` if a rewind has taken it back.
#[derive(Debug)]
pub struct HistoryIter {
    reader: Reader,
    /// The sequence numbers that each rewind took back.
    rewound: Vec<Range<u64>>,
}

impl HistoryIter {
    /// Reads the journal once to find its rewinds.
    pub fn open(files: &SessionFiles) -> Result<Self, JournalError> {
        let mut rewound = Vec::new();
        for record in Reader::open(files)? {
            if let Record { event: Event::Rewound { to }, seq, .. } = record? {
                rewound.push(to..seq);
            }
        }
        Ok(Self { reader: Reader::open(files)?, rewound })
    }
}

impl Iterator for HistoryIter {
    type Item = Result<(Record, bool), JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.reader.next()?.map(|record| {
            let is_current = !self.rewound.iter().any(|range| range.contains(&record.seq));
            (record, is_current)
        }))
    }
}
