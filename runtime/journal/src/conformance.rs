//! Tests that every [`JournalStore`] must pass. Call [`check`] from a test of your own.

use std::collections::BTreeSet;
use std::time::Duration;

use troupe_core::{Event, Record, SessionId, Timestamp};

use super::{JournalError, JournalStore, SyncTarget};

/// Runs every test on `store`, and panics at the first failure.
///
/// The tests use sessions with random ids and delete them afterwards, so the store need not be empty.
pub fn check(store: &dyn JournalStore) {
    let tests: [fn(&dyn JournalStore, &SessionId); 9] = [
        a_journal_exists_once_it_is_opened,
        records_are_read_back_as_they_were_given,
        reading_starts_at_any_position,
        a_reopened_journal_goes_on_from_its_end,
        the_lock_admits_one_writer,
        an_opening_waits_for_a_writer_that_is_ending,
        a_checkpoint_is_the_latest_or_missing,
        a_copy_is_independent,
        a_deleted_journal_is_gone,
    ];
    for test in tests {
        let session = SessionId::random();
        test(store, &session);
        delete(store, &session);
    }
}

/// The sequence numbers have gaps and the times run backwards: a store must choose neither.
fn sample_records(count: u64) -> Vec<Record> {
    let sample = |index: u64| {
        let text = format!("line\n\"{index}\" \0 語{}", "x".repeat(index as usize * 30_000));
        let event = Event::Prompt { text, key: None };
        Record::new(event, 1 + index * 2, Timestamp(1000 - index))
    };
    (0..count).map(sample).collect()
}

/// Returns the position after each record.
fn append_all(store: &dyn JournalStore, session: &SessionId, records: &[Record]) -> Vec<u64> {
    let mut writer = store.open(session).expect("a journal that is not locked opens");
    let mut positions = Vec::new();
    for record in records {
        let before = writer.position();
        let after = writer.append(record).expect("a record is appended");
        assert!(after > before, "each append gives a higher position");
        assert_eq!(writer.position(), after, "the writer's position is its last append's");
        positions.push(after);
    }
    positions
}

fn read_all(store: &dyn JournalStore, session: &SessionId, position: u64) -> Vec<Record> {
    let mut reader = store.read(session, position).expect("a journal that exists is read");
    std::iter::from_fn(|| reader.next_record().expect("a record is read")).collect()
}

fn delete(store: &dyn JournalStore, session: &SessionId) {
    store.open(session).and_then(|writer| writer.delete()).expect("a journal is deleted");
}

fn assert_missing(store: &dyn JournalStore, session: &SessionId) {
    assert!(matches!(store.info(session), Ok(None)), "a missing journal has no info");
    assert!(store.read(session, 0).is_err(), "a missing journal cannot be read");
    assert!(!store.is_locked(session), "a missing journal is not locked");
    assert!(store.load_checkpoint(session).is_none(), "a missing journal has no checkpoint");
    let listed = store.list().expect("journals are listed");
    assert!(listed.iter().all(|info| info.session != *session), "a missing journal is not listed");
}

fn a_journal_exists_once_it_is_opened(store: &dyn JournalStore, session: &SessionId) {
    assert_missing(store, session);
    append_all(store, session, &[]);
    assert!(read_all(store, session, 0).is_empty(), "a new journal is empty");
    let empty = store.info(session).ok().flatten().expect("an empty journal has info");

    let positions = append_all(store, session, &sample_records(1));
    let info = store.info(session).ok().flatten().expect("a journal has info");
    assert_eq!(info.session, *session, "the info names its session");
    assert_eq!(info.end, positions[0], "the info's end is the last position");
    assert!(info.updated >= empty.updated, "an append does not make a journal older");
    assert!(store.list().expect("journals are listed").contains(&info), "a journal is listed");
}

fn records_are_read_back_as_they_were_given(store: &dyn JournalStore, session: &SessionId) {
    let records = sample_records(4);
    let mut writer = store.open(session).expect("a new journal opens");
    for (index, record) in records.iter().enumerate() {
        writer.append(record).expect("a record is appended");
        let read = read_all(store, session, 0);
        assert!(read == records[..=index], "readers see each record at once, with no sync");
    }

    store.sync(session).expect("a journal is synced while its writer exists");
    let failures = store.sync_batch(&BTreeSet::from([SyncTarget::Journal(session.clone())]));
    assert!(failures.is_empty(), "a batch is synced: {failures:?}");
    assert!(read_all(store, session, 0) == records, "a sync changes no record");
}

fn reading_starts_at_any_position(store: &dyn JournalStore, session: &SessionId) {
    let records = sample_records(4);
    let positions = append_all(store, session, &records);

    let mut reader = store.read(session, 0).expect("a journal is read");
    for (index, &position) in positions.iter().enumerate() {
        reader.next_record().expect("a record is read");
        assert_eq!(reader.position(), position, "readers and writers agree on positions");
        let rest = read_all(store, session, position);
        assert!(rest == records[index + 1..], "a read starts after its position");

        for count in [0, 1, 2, 9, usize::MAX] {
            let start = store.position_before(session, position, count);
            let rest = read_all(store, session, start.expect("an earlier position is found"));
            let first = (index + 1).saturating_sub(count);
            assert!(rest == records[first..], "position_before goes back {count} records");
        }
    }
    assert_eq!(reader.damaged(), 0, "a sound journal has no damage");
}

fn a_reopened_journal_goes_on_from_its_end(store: &dyn JournalStore, session: &SessionId) {
    let records = sample_records(3);
    let positions = append_all(store, session, &records[..2]);

    let writer = store.open(session).expect("a journal opens again");
    assert_eq!(writer.position(), positions[1], "a new writer starts at the end");
    assert!(!writer.removed_torn_record(), "a sound journal has no torn record");
    drop(writer);

    append_all(store, session, &records[2..]);
    assert!(read_all(store, session, 0) == records, "the records of both writers are kept");
}

fn the_lock_admits_one_writer(store: &dyn JournalStore, session: &SessionId) {
    let writer = store.open(session).expect("a new journal opens");
    assert!(store.is_locked(session), "a writer holds the lock");
    let second = store.open(session);
    assert!(matches!(second, Err(JournalError::InUse(_))), "a second writer gets InUse");
    assert!(store.is_locked(session), "a refused opening leaves the lock held");

    // Another session is not held up.
    delete(store, &SessionId::random());

    drop(writer);
    assert!(!store.is_locked(session), "dropping the writer releases the lock");
}

fn an_opening_waits_for_a_writer_that_is_ending(store: &dyn JournalStore, session: &SessionId) {
    let writer = store.open(session).expect("a new journal opens");
    std::thread::scope(|scope| {
        scope.spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            drop(writer);
        });
        assert!(store.open(session).is_ok(), "an opening waits a moment for the lock");
    });
}

fn a_checkpoint_is_the_latest_or_missing(store: &dyn JournalStore, session: &SessionId) {
    let mut writer = store.open(session).expect("a new journal opens");
    for checkpoint in [&b"the first"[..], b"another"] {
        writer.save_checkpoint(checkpoint).expect("a checkpoint is saved");
        let loaded = store.load_checkpoint(session);
        assert!(loaded.is_none_or(|loaded| loaded == checkpoint), "a checkpoint is the latest");
    }
    assert!(read_all(store, session, 0).is_empty(), "a checkpoint is not a record");
}

fn a_copy_is_independent(store: &dyn JournalStore, session: &SessionId) {
    let records = sample_records(3);
    append_all(store, session, &records[..2]);
    let _writer = store.open(session).expect("a journal opens again");

    let copy = SessionId::random();
    store.copy(session, &copy).expect("a journal that is in use is copied");
    append_all(store, &copy, &records[2..]);
    assert!(read_all(store, &copy, 0) == records, "a copy has the original's records");

    delete(store, &copy);
    assert!(read_all(store, session, 0) == records[..2], "the original is left as it was");
}

fn a_deleted_journal_is_gone(store: &dyn JournalStore, session: &SessionId) {
    append_all(store, session, &sample_records(1));
    let mut writer = store.open(session).expect("a journal opens again");
    writer.save_checkpoint(b"state").expect("a checkpoint is saved");
    writer.delete().expect("a journal is deleted");
    assert_missing(store, session);
}

#[cfg(test)]
mod tests {
    use super::super::{FileStore, JournalInfo, JournalReader, JournalWriter, MemoryStore};
    use super::*;

    /// Has only the required methods, so that the provided ones are tested.
    struct MinimalStore(FileStore);

    impl JournalStore for MinimalStore {
        fn open(&self, session: &SessionId) -> Result<Box<dyn JournalWriter>, JournalError> {
            self.0.open(session)
        }

        fn read(
            &self,
            session: &SessionId,
            position: u64,
        ) -> Result<Box<dyn JournalReader>, JournalError> {
            self.0.read(session, position)
        }

        fn info(&self, session: &SessionId) -> Result<Option<JournalInfo>, JournalError> {
            self.0.info(session)
        }

        fn list(&self) -> Result<Vec<JournalInfo>, JournalError> {
            self.0.list()
        }

        fn is_locked(&self, session: &SessionId) -> bool {
            self.0.is_locked(session)
        }

        fn sync(&self, session: &SessionId) -> Result<(), JournalError> {
            self.0.sync(session)
        }
    }

    #[test]
    fn the_file_store_conforms() {
        check(&FileStore::new(tempfile::tempdir().unwrap().path()));
    }

    #[test]
    fn the_memory_store_conforms() {
        check(&MemoryStore::default());
    }

    #[test]
    fn the_provided_methods_conform() {
        check(&MinimalStore(FileStore::new(tempfile::tempdir().unwrap().path())));
    }
}
