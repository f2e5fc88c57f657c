use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;
use troupe_core::{Block, CallId, Event, ModelResponse, Record, SessionFold, Timestamp, Usage};

use super::*;

fn prompt(text: &str) -> Event {
    Event::Prompt { text: text.into(), key: None }
}

fn request() -> Event {
    Event::Request { attempt: 1, summary: None, output_limit: None }
}

fn compacted() -> Event {
    Event::Compacted {
        summary: "so far".into(),
        standing: String::new(),
        tokens_before: 9,
        usage: Usage::default(),
        cost_usd: None,
    }
}

/// A session of `events`, written as the runtime writes one.
fn session(events: impl IntoIterator<Item = Event>) -> (TempDir, SessionFiles) {
    let home = tempfile::tempdir().unwrap();
    let files = Store::new(home.path()).create().unwrap();
    let (mut journal, _) = Journal::open(files.clone()).unwrap();
    for event in events {
        if matches!(event, Event::Compacted { .. }) {
            journal.checkpoint(&History::load(&files, u64::MAX).unwrap().fold.state);
        }
        journal.append(event, Timestamp(1)).unwrap();
    }
    (home, files)
}

fn records(files: &SessionFiles) -> Vec<Record> {
    Reader::open(files).unwrap().map(Result::unwrap).collect()
}

fn checkpoint_file(files: &SessionFiles) -> PathBuf {
    files.folder().join(files::CHECKPOINT_FILE)
}

fn replace(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(path, text.replace(old, new)).unwrap();
}

/// Opens the journal, and appends a record.
fn resume(files: &SessionFiles) -> (SessionFold, Record) {
    let (mut journal, history) = Journal::open(files.clone()).unwrap();
    (history.fold, journal.append(prompt("next"), Timestamp(2)).unwrap())
}

#[test]
fn a_wrong_sequence_number_is_not_given_again_and_hides_no_record() {
    for (old, new, next) in [("2", "7", 8), ("3", "1", 3)] {
        let (_home, files) = session(["a", "b", "c"].map(prompt));
        replace(&files.journal_path(), &format!("\"seq\":{old}"), &format!("\"seq\":{new}"));
        let (fold, added) = resume(&files);
        assert_eq!(added.seq, next);
        assert_eq!(History::load(&files, fold.seq).unwrap().fold.state.prompts, ["a", "b", "c"]);
    }
}

#[test]
fn a_sequence_number_that_leaves_no_room_for_the_next_is_damage() {
    let (_home, files) = session(["a", "b", "c"].map(prompt));
    replace(&files.journal_path(), "\"seq\":3", &format!("\"seq\":{}", u64::MAX));
    assert_eq!(History::load(&files, u64::MAX).unwrap().damaged, 1);
    assert_eq!(resume(&files).1.seq, 3);
}

#[test]
fn a_checkpoint_is_used_only_as_it_was_written() {
    let (_home, files) = session([prompt("abc"), request(), compacted()]);
    let prompts = || History::load(&files, u64::MAX).unwrap().fold.state.prompts;
    replace(&files.journal_path(), "abc", "xyz");
    assert_eq!(prompts(), ["abc"]);
    replace(&checkpoint_file(&files), "abc", "abd");
    assert_eq!(prompts(), ["xyz"]);
}

#[test]
fn the_deepest_input_that_can_be_parsed_is_read_back() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(serde_json::from_str::<Value>(&nested(128)).is_err());
    let input = serde_json::from_str(&nested(127)).unwrap();
    let call = Event::ToolCall { call: CallId::new(1, 1), tool: "\"[".repeat(300), input };
    let (_home, files) = session([call.clone()]);
    assert_eq!(Vec::from_iter(records(&files).into_iter().map(|record| record.event)), [call]);

    replace(&files.journal_path(), &nested(127), &nested(100_000));
    assert_eq!(History::load(&files, u64::MAX).unwrap().damaged, 1);
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let reply =
        ModelResponse::new([Block::text("hm"), Block::call("Read", &json!({"file_path": "a"}))]);
    let step = prop_oneof![
        3 => "[a\n\"\\\\\0語]{0,6}".prop_map(|text| vec![prompt(&text)]),
        3 => select(vec![Event::Response(reply.into()), compacted()]).prop_map(|answer| vec![request(), answer]),
        1 => (1..9u64).prop_map(|to| vec![Event::Rewound { to }]),
    ];
    proptest::collection::vec(step, 0..8).prop_map(|steps| steps.concat())
}

#[derive(Clone, Debug)]
enum Damage {
    Cut,
    Remove(usize),
    Zero(usize),
    Insert(Vec<u8>),
    /// Changes the next sequence number, which leaves its record readable.
    Renumber(u8),
}

impl Damage {
    fn apply(&self, bytes: &mut Vec<u8>, place: Index) {
        let size = bytes.len();
        let at = place.index(size + 1);
        let span = |length: &usize| at..size.min(at + length);
        match self {
            Self::Cut => bytes.truncate(at),
            Self::Remove(length) => drop(bytes.drain(span(length))),
            Self::Zero(length) => bytes[span(length)].fill(0),
            Self::Insert(junk) => drop(bytes.splice(at..at, junk.clone())),
            Self::Renumber(digit) => {
                if let Some(key) =
                    bytes[at..].windows(7).position(|window| window.starts_with(b"\"seq\":"))
                {
                    bytes[at + key + 6] = *digit;
                }
            }
        }
    }
}

fn damage() -> impl Strategy<Value = (Damage, Index)> {
    let byte = prop_oneof![any::<u8>(), select(&b"\n\0\"{}"[..])];
    let damage = prop_oneof![
        Just(Damage::Cut),
        (1..150usize).prop_map(Damage::Remove),
        (1..150usize).prop_map(Damage::Zero),
        proptest::collection::vec(byte, 1..9).prop_map(Damage::Insert),
        (b'0'..=b'9').prop_map(Damage::Renumber),
    ];
    (damage, any::<Index>())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn after_any_damage_every_whole_record_loads_and_the_journal_goes_on(
        events in events(),
        damages in proptest::collection::vec(damage(), 1..4),
    ) {
        let (_home, files) = session(events);
        let written = records(&files);
        let sound = fs::read(files.journal_path()).unwrap();
        let mut bytes = sound.clone();
        for (damage, place) in &damages {
            damage.apply(&mut bytes, *place);
        }
        fs::write(files.journal_path(), &bytes).unwrap();

        let mut found = records(&files);
        let pieces = Vec::from_iter(bytes.split_inclusive(|byte| b"\n\0".contains(byte)));
        let lines = sound.split_inclusive(|&byte| byte == b'\n').skip(1);
        let mut rest = found.iter();
        for (_, whole) in lines.zip(&written).filter(|(line, _)| pieces.contains(line)) {
            prop_assert!(rest.any(|record| record == whole), "{whole:?} is lost");
        }
        prop_assert!(Summary::read(&files).is_ok());

        let (fold, added) = resume(&files);
        let ended = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        prop_assert!(fs::read(files.journal_path()).unwrap().starts_with(&bytes[..ended]));
        // A restarted turn loop must come to what the opening did.
        let again = History::load(&files, fold.seq).unwrap().fold;
        prop_assert_eq!(again.seq, fold.seq);
        prop_assert_eq!(again.transcript.messages(), fold.transcript.messages());
        prop_assert_eq!(History::load(&files, u64::MAX).unwrap().fold.seq, added.seq);
        found.push(added);
        prop_assert_eq!(records(&files), found);
    }

    #[test]
    fn a_checkpoint_whole_or_damaged_changes_nothing(
        before in events(),
        after in events(),
        damage in proptest::option::of(damage()),
    ) {
        let (_home, files) = session([before, vec![request(), compacted()], after].concat());
        let mut bytes = fs::read(checkpoint_file(&files)).unwrap();
        damage.inspect(|(damage, place)| damage.apply(&mut bytes, *place));
        fs::write(checkpoint_file(&files), bytes).unwrap();
        let load = || {
            let SessionFold { state, transcript, seq } = History::load(&files, u64::MAX).unwrap().fold;
            (json!(state), transcript.messages().to_vec(), seq)
        };
        let with = load();
        fs::remove_file(checkpoint_file(&files)).unwrap();
        prop_assert_eq!(with, load());
    }
}

#[test]
fn deleting_a_session_that_was_moved_and_linked_back_removes_only_the_link() {
    let home = tempfile::tempdir().unwrap();
    let files = Store::new(home.path()).create().unwrap();
    drop(Journal::open(files.clone()).unwrap());
    let moved = home.path().join("elsewhere");
    std::fs::rename(files.folder(), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, files.folder()).unwrap();

    let (journal, _) = Journal::open(files.clone()).unwrap();
    journal.delete().unwrap();

    assert!(!files.folder().is_symlink());
    assert!(moved.join("journal.jsonl").exists());
}
