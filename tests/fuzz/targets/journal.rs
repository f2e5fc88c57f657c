//! A session's journal: reading it, repairing it, and appending to it.

#![no_main]

use std::fs;

use bstr::ByteSlice;
use troupe_core::{Event, Record, Timestamp};
use troupe_journal::{History, Journal, JournalError, Reader, SessionFiles, Store, Summary};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let home = tempfile::tempdir().unwrap();
    let files = Store::new(home.path()).create().unwrap();
    fs::write(files.journal_path(), bytes).unwrap();

    let (mut journal, history) = match Journal::open(files.clone()) {
        Err(JournalError::TooNew { .. }) => {
            return assert_eq!(fs::read(files.journal_path()).unwrap(), bytes);
        }
        opened => opened.unwrap(),
    };
    let whole_lines = &bytes[..bytes.rfind_byte(b'\n').map_or(0, |index| index + 1)];
    assert!(fs::read(files.journal_path()).unwrap().starts_with(whole_lines));
    Summary::read(&files).unwrap();

    let mut expected = read_records(&files);
    let added = journal.append(Event::Asleep, Timestamp(1)).unwrap();
    assert!(expected.iter().all(|record| record.seq < added.seq));
    let reloaded = History::load(&files, history.fold.seq).unwrap().fold;
    assert_eq!(reloaded.transcript.messages(), history.fold.transcript.messages());
    assert_eq!(History::load(&files, u64::MAX).unwrap().fold.seq, added.seq);
    expected.push(added);
    assert_eq!(read_records(&files), expected);

    // What could be read can be written, and is then read the same.
    for record in &mut expected {
        *record = journal.append(record.event.clone(), record.at).unwrap();
    }
    assert!(read_records(&files).ends_with(&expected));
});

fn read_records(files: &SessionFiles) -> Vec<Record> {
    Reader::open(files).unwrap().map(Result::unwrap).collect()
}
