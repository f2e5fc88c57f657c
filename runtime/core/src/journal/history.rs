//! From a journal to the session that it describes, in bounded memory.

use std::ops::Range;

use super::{JournalError, Reader, SessionFiles, checkpoint};
use crate::{Event, Fold, Record};

/// A journal, folded.
#[derive(Debug)]
pub struct History {
    /// The session. Its `seq` is the highest that was read, which damage can make other than the
    /// last: so no number is given twice, and a load up to it misses nothing.
    pub fold: Fold,
    /// How many of the lines that were read were damaged.
    pub damaged: usize,
}

impl History {
    /// Folds the records up to sequence number `until`, from the last compaction if it can.
    pub fn load(files: &SessionFiles, until: u64) -> Result<Self, JournalError> {
        let mut from_start = Reader::open(files)?;
        // This reads the header too, which a checkpoint would skip.
        let first = from_start.next().transpose()?;
        let (mut fold, mut reader) = checkpoint::load(files, until).unwrap_or_else(|| {
            let mut fold = Fold::default();
            first.iter().filter(|first| first.seq <= until).for_each(|first| fold.apply(first));
            (fold, from_start)
        });
        while let Some(record) = reader.next().transpose()?.filter(|record| record.seq <= until) {
            if matches!(record.event, Event::Rewound { .. }) {
                return Self::load_rewound(files, until);
            }
            let highest = fold.seq.max(record.seq);
            fold.apply(&record);
            fold.seq = highest;
        }
        Ok(Self { fold, damaged: reader.damaged() })
    }

    fn load_rewound(files: &SessionFiles, until: u64) -> Result<Self, JournalError> {
        let (mut fold, mut past) = (Fold::default(), Past::open(files)?);
        while let Some((record, counts)) =
            past.next().transpose()?.filter(|(it, _)| it.seq <= until)
        {
            let highest = fold.seq.max(record.seq);
            if counts {
                fold.apply(&record)
            } else {
                fold.state.pass_over(&record.event)
            }
            fold.seq = highest;
        }
        Ok(Self { fold, damaged: past.reader.damaged() })
    }
}

/// Yields every record of a journal, with whether it still counts or has been rewound.
#[derive(Debug)]
pub struct Past {
    reader: Reader,
    rewound: Vec<Range<u64>>,
}

impl Past {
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

impl Iterator for Past {
    type Item = Result<(Record, bool), JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        let counts =
            |record: &Record| !self.rewound.iter().any(|range| range.contains(&record.seq));
        Some(self.reader.next()?.map(|record| {
            let counts = counts(&record);
            (record, counts)
        }))
    }
}
