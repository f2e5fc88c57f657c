//! The state at the last compaction, so that an opening need not read what came before it.
//!
//! It is only a cache of the fold, and no format: one that does not fit is ignored.

use std::borrow::Cow;
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{Reader, SessionFiles, files};
use crate::{Digest, Event, Fold, State};

/// The last number changes whenever [`State`] gains something that older checkpoints lack.
const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "+3");

#[derive(Serialize, Deserialize)]
struct Checkpoint<'a> {
    release: Cow<'a, str>,
    /// Where the compaction's record starts, and the record before it.
    offset: u64,
    seq: u64,
    state: Cow<'a, State>,
}

pub(super) fn save(files: &SessionFiles, state: &State, offset: u64, seq: u64) -> io::Result<()> {
    let checkpoint =
        Checkpoint { release: RELEASE.into(), offset, seq, state: Cow::Borrowed(state) };
    let json = to_raw_value(&checkpoint)?;
    files::replace(&files.checkpoint(), &serde_json::to_vec(&(Digest::of(json.get()), json))?)
}

/// The fold through the last compaction, and a reader of what follows.
pub(super) fn load(files: &SessionFiles, until: u64) -> Option<(Fold, Reader)> {
    let bytes = std::fs::read(files.checkpoint()).ok()?;
    let (digest, json): (Digest, &RawValue) = serde_json::from_slice(&bytes).ok()?;
    // Damage may leave it readable, and it would then overrule a sound journal.
    let json = Some(json.get()).filter(|json| Digest::of(json) == digest)?;
    let Checkpoint { release, offset, seq, state } = serde_json::from_str(json).ok()?;
    let mut reader = Reader::open_at(files, offset).ok()?;
    let record =
        reader.next()?.ok().filter(|record| matches!(record.event, Event::Compacted { .. }))?;
    (release == RELEASE && record.seq == seq + 1 && record.seq <= until).then(|| {
        let mut fold = Fold { state: state.into_owned(), ..Fold::default() };
        fold.apply(&record);
        (fold, reader)
    })
}
