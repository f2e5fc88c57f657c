//! Fleets on disk: a folder each, with an append-only file of JSON Lines.

use std::fs::{
    File, OpenOptions, TryLockError, {self},
};
use std::io::{
    BufRead, BufReader, ErrorKind, Write, {self},
};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::{SessionId, Tally};
use troupe_journal::{UnsyncedPaths, disk, lock_patiently};

use crate::{FleetError, FleetPlan, FleetRestrictions, Schedule, TaskReport};

const FORMAT: &str = "troupe-fleet";
const VERSION: u32 = 1;
/// Locked while the fleet runs. The journal's own lock cannot be tried without keeping a resume out.
const BEACON: &str = "running";
/// Made to ask a running fleet to stop.
const STOP: &str = "stop";

/// Something that happened to a fleet. A task is known by its place in the plan, from 0. These change
/// only by addition.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FleetEvent {
    /// It was taken up again, with these limits.
    Resumed {
        /// How many tasks run at once.
        concurrency: Option<NonZeroUsize>,
        /// What they may spend, with what they have.
        budget: Budget,
        /// Whether the tasks that failed start afresh.
        failed: bool,
    },
    /// Its tasks are held to these from now on.
    Restricted {
        /// For each folder that still has work.
        restrictions: FleetRestrictions,
    },
    /// A task is about to begin, or to go on.
    Started {
        /// The task.
        task: usize,
        /// Its session.
        session: SessionId,
    },
    /// That session has spent more.
    Spent {
        /// The task.
        task: usize,
        /// All that it has spent, so that saying it twice does no harm.
        total: Tally,
    },
    /// A task's `verify` command has run.
    Verified {
        /// The task.
        task: usize,
        /// The attempt that it judged, from 1.
        attempt: u32,
        /// How it failed, if it did.
        problem: Option<String>,
    },
    /// A task is over, or was cut short.
    Ended {
        /// The task.
        task: usize,
        /// How.
        report: Box<TaskReport>,
    },
    /// An event that a later release added. It changes nothing.
    #[serde(other)]
    Unknown,
}

/// The first line of a journal. The second is the plan.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// Fails unless `id` is fit to name a fleet's folder, branches and subjects.
pub fn check_id(id: &str) -> Result<(), FleetError> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let fits = is_plain && id.len() <= 64 && id.starts_with(|it: char| it.is_ascii_alphanumeric());
    fits.then_some(()).ok_or_else(|| FleetError::BadId(id.into()))
}

/// Where a fleet is kept.
#[derive(Clone, Debug)]
pub struct FleetFiles {
    id: String,
    folder: PathBuf,
    unsynced: Arc<UnsyncedPaths>,
}

impl FleetFiles {
    /// The place under `home` of the fleet called `id`, whether or not there is one.
    pub fn new(home: &Path, id: &str) -> Result<Self, FleetError> {
        check_id(id)?;
        Ok(Self { id: id.into(), folder: home.join("fleets").join(id), unsynced: Arc::default() })
    }

    /// What has been written to its journal and not yet synced. Its tasks' syncs include that.
    pub fn unsynced(&self) -> &Arc<UnsyncedPaths> {
        &self.unsynced
    }

    /// Makes its folder, which only the user can read.
    pub fn make_folder(&self) -> Result<(), FleetError> {
        disk::make_private_folder(&self.folder).map_err(FleetError::at(&self.folder))
    }

    /// Every fleet under `home`, the last written first.
    pub fn all(home: &Path) -> Vec<Self> {
        let entries = fs::read_dir(home.join("fleets")).into_iter().flatten();
        let fleets =
            entries.filter_map(|entry| Self::new(home, entry.ok()?.file_name().to_str()?).ok());
        let mut dated = Vec::from_iter(
            fleets.filter_map(|it| Some((it.journal().metadata().ok()?.modified().ok()?, it))),
        );
        dated.sort_by_key(|(modified, _)| std::cmp::Reverse(*modified));
        dated.into_iter().map(|(_, files)| files).collect()
    }

    /// Its name.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The place for a file of its own.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Its journal.
    pub fn journal(&self) -> PathBuf {
        self.file("journal.jsonl")
    }

    /// Folds its journal, without taking the lock.
    pub fn read(&self) -> Result<Schedule, FleetError> {
        self.fold().map(|(schedule, _)| schedule)
    }

    /// Whether some process runs it now.
    pub fn is_running(&self) -> bool {
        File::open(self.file(BEACON)).is_ok_and(|beacon| {
            let is_held = matches!(beacon.try_lock_shared(), Err(TryLockError::WouldBlock));
            let _ = beacon.unlock();
            is_held
        })
    }

    /// Asks whichever process runs it to stop. A later resume takes no notice.
    pub fn ask_to_stop(&self) -> Result<(), FleetError> {
        fs::write(self.file(STOP), "").map_err(FleetError::at(&self.file(STOP)))
    }

    /// Whether that has been asked since it was last started.
    pub fn is_asked_to_stop(&self) -> bool {
        self.file(STOP).exists()
    }

    fn light_beacon(&self) -> Result<File, FleetError> {
        let _ = fs::remove_file(self.file(STOP));
        let beacon = File::create(self.file(BEACON)).and_then(|file| file.lock().map(|()| file));
        beacon.map_err(FleetError::at(&self.file(BEACON)))
    }

    fn open(&self, options: &OpenOptions) -> Result<File, FleetError> {
        options.open(self.journal()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => FleetError::NotFound(self.id.clone()),
            _ => FleetError::at(&self.journal())(error),
        })
    }

    /// The schedule, and the end of the last whole line.
    fn fold(&self) -> Result<(Schedule, u64), FleetError> {
        let (path, mut length) = (self.journal(), 0);
        let mut input = BufReader::new(self.open(OpenOptions::new().read(true))?);
        let mut next_line = || {
            let mut line = Vec::new();
            input.read_until(b'\n', &mut line).map_err(FleetError::at(&path))?;
            // The newline commits a record. A crash may leave NULs before a good one.
            let is_whole = line.ends_with(b"\n");
            length += if is_whole { line.len() as u64 } else { 0 };
            line.drain(..line.iter().rposition(|&byte| byte == 0).map_or(0, |nul| nul + 1));
            Ok::<_, FleetError>(is_whole.then_some(line))
        };
        let damaged = |error| FleetError::at(&path)(io::Error::new(ErrorKind::InvalidData, error));
        let [header, plan] = [next_line()?, next_line()?];
        let (header, plan) =
            header.zip(plan).ok_or_else(|| FleetError::NotFound(self.id.clone()))?;
        let Header { version, .. } = serde_json::from_slice(&header).map_err(damaged)?;
        if version > VERSION {
            return Err(FleetError::TooNew { path: path.clone(), version });
        }
        let mut schedule =
            Schedule::new(serde_json::from_slice::<FleetPlan>(&plan).map_err(damaged)?)?;
        while let Some(line) = next_line()? {
            serde_json::from_slice(&line).iter().for_each(|event| drop(schedule.apply(event)));
        }
        Ok((schedule, length))
    }
}

/// Appends to a fleet's journal, and keeps every other writer out until it is dropped.
pub struct FleetJournal {
    files: FleetFiles,
    file: File,
    beacon: File,
}

impl FleetJournal {
    /// Begins the journal of a new fleet.
    pub fn create(files: FleetFiles, plan: &FleetPlan) -> Result<Self, FleetError> {
        files.make_folder()?;
        let mut journal = Self::lock(files, true)?;
        // A fleet that died before its plan was written never began.
        match journal.files.fold() {
            Err(FleetError::NotFound(_)) => journal.cut(0)?,
            _ => return Err(FleetError::Exists(journal.files.id.clone())),
        }
        journal.write(&Header { format: FORMAT.into(), version: VERSION })?;
        journal.write(plan).map(|()| journal)
    }

    /// Locks a fleet's journal, folds it, and cuts off a torn last line.
    pub fn open(files: FleetFiles) -> Result<(Self, Schedule), FleetError> {
        let journal = Self::lock(files, false)?;
        let (schedule, length) = journal.files.fold()?;
        journal.cut(length).map(|()| (journal, schedule))
    }

    /// Where the fleet is kept.
    pub fn files(&self) -> &FleetFiles {
        &self.files
    }

    /// Writes `event` through to the operating system, where it outlives this process. Nothing may be
    /// appended after a failure.
    pub fn append(&mut self, event: &FleetEvent) -> Result<(), FleetError> {
        self.write(event)
    }

    fn lock(files: FleetFiles, create: bool) -> Result<Self, FleetError> {
        let file = files.open(OpenOptions::new().append(true).create(create))?;
        files.unsynced.add_new(&files.journal(), 2);
        match lock_patiently(&file) {
            Ok(()) => Ok(Self { beacon: files.light_beacon()?, files, file }),
            Err(TryLockError::WouldBlock) => Err(FleetError::InUse(files.id)),
            Err(TryLockError::Error(error)) => Err(FleetError::at(&files.journal())(error)),
        }
    }

    fn cut(&self, length: u64) -> Result<(), FleetError> {
        self.file.set_len(length).map_err(FleetError::at(&self.files.journal()))
    }

    fn write(&mut self, value: &impl Serialize) -> Result<(), FleetError> {
        let written = serde_json::to_vec(value).map_err(io::Error::from).and_then(|mut line| {
            line.push(b'\n');
            self.file.write_all(&line)
        });
        let path = self.files.journal();
        self.files.unsynced.add(&path);
        written.map_err(FleetError::at(&path))
    }
}

impl Drop for FleetJournal {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds the file open too.
        let _ = (self.file.unlock(), self.beacon.unlock());
    }
}
