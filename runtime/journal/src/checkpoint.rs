//! The state at the last compaction, so that an opening need not read what came before it.
//!
//! A checkpoint is only a cache of the fold, and not a stored format: it is ignored if it does not fit.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use troupe_core::{Digest, Event, SessionFold, State};

use super::{Reader, SessionFiles};

/// The last number changes whenever [`State`] gains something that older checkpoints lack.
const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "+5");

#[derive(Serialize, Deserialize)]
struct Checkpoint<'a> {
    release: Cow<'a, str>,
    /// Where the compaction's record starts.
    offset: u64,
    /// The sequence number of the record before the compaction.
    seq: u64,
    state: Cow<'a, State>,
}

/// The bytes of a checkpoint. They carry their own digest, since damage may leave a checkpoint
/// readable, and it would then overrule a sound journal.
pub(super) fn encode(state: &State, offset: u64, seq: u64) -> serde_json::Result<Vec<u8>> {
    let checkpoint =
        Checkpoint { release: RELEASE.into(), offset, seq, state: Cow::Borrowed(state) };
    let json = to_raw_value(&checkpoint)?;
    serde_json::to_vec(&(Digest::of(json.get()), json))
}

/// The fold through the last compaction, and a reader of the records after it. `None` if there is no
/// usable checkpoint at or before the sequence number `until`.
pub(super) fn load(files: &SessionFiles, until: u64) -> Option<(SessionFold, Reader)> {
    let bytes = files.store().journals().load_checkpoint(files.id())?;
    let (digest, json): (Digest, &RawValue) = serde_json::from_slice(&bytes).ok()?;
    if Digest::of(json.get()) != digest {
        return None;
    }
    let Checkpoint { release, offset, seq, state } = serde_json::from_str(json.get()).ok()?;

    let mut reader = Reader::open_at(files, offset).ok()?;
    let record = reader.next()?.ok()?;
    let is_its_compaction =
        matches!(record.event, Event::Compacted { .. }) && record.seq == seq + 1;
    if release != RELEASE || !is_its_compaction || record.seq > until {
        return None;
    }

    let mut fold = SessionFold { state: state.into_owned(), ..SessionFold::default() };
    fold.apply(&record);
    Some((fold, reader))
}
