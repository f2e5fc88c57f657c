//! Stores each fleet in a folder, with an append-only journal of JSON Lines.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_journal::{UnsyncedWrites, disk, lock_with_timeout};

use crate::{FleetError, FleetEvent, FleetPlan, Schedule};

const FORMAT: &str = "troupe-fleet";
const VERSION: u32 = 1;
/// This file is locked while the fleet runs. Probing the journal's own lock could make a resume fail.
const RUNNING_FILE: &str = "running";
/// This file is created to ask a running fleet to stop.
const STOP_FILE: &str = "stop";

/// The first line of a journal. The second line is the plan.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// Fails unless `id` is valid in the names of a fleet's folder, branches and NATS subjects.
pub fn validate_fleet_id(id: &str) -> Result<(), FleetError> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let starts_well = id.starts_with(|letter: char| letter.is_ascii_alphanumeric());
    if is_plain && starts_well && id.len() <= 64 {
        Ok(())
    } else {
        Err(FleetError::BadId(id.into()))
    }
}

/// The files of one fleet.
#[derive(Clone, Debug)]
pub struct FleetFiles {
    id: String,
    folder: PathBuf,
    unsynced: Arc<UnsyncedWrites>,
}

impl FleetFiles {
    /// Returns the files of the fleet `id` under `home`. The fleet need not exist.
    pub fn new(home: &Path, id: &str) -> Result<Self, FleetError> {
        validate_fleet_id(id)?;
        Ok(Self { id: id.into(), folder: home.join("fleets").join(id), unsynced: Arc::default() })
    }

    /// The paths that were written but not yet synced to disk. The tasks' syncs include them.
    pub fn unsynced(&self) -> &Arc<UnsyncedWrites> {
        &self.unsynced
    }

    /// Creates the fleet's folder, which only the user can read.
    pub fn make_folder(&self) -> Result<(), FleetError> {
        disk::make_private_folder(&self.folder).map_err(FleetError::io_at(&self.folder))
    }

    /// Lists every fleet under `home`, most recently written first.
    pub fn all(home: &Path) -> Vec<Self> {
        let entries = fs::read_dir(home.join("fleets")).into_iter().flatten();
        let fleets =
            entries.filter_map(|entry| Self::new(home, entry.ok()?.file_name().to_str()?).ok());
        let mut dated = Vec::new();
        for files in fleets {
            if let Ok(modified) = files.journal().metadata().and_then(|journal| journal.modified())
            {
                dated.push((modified, files));
            }
        }
        dated.sort_by_key(|(modified, _)| std::cmp::Reverse(*modified));
        dated.into_iter().map(|(_, files)| files).collect()
    }

    /// The fleet's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The path of the file `name` in the fleet's folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The path of the journal.
    pub fn journal(&self) -> PathBuf {
        self.file("journal.jsonl")
    }

    /// Replays the journal, without taking its lock.
    pub fn read_schedule(&self) -> Result<Schedule, FleetError> {
        self.replay().map(|(schedule, _)| schedule)
    }

    /// Whether any process is running the fleet.
    pub fn is_running(&self) -> bool {
        File::open(self.file(RUNNING_FILE)).is_ok_and(|running_lock| {
            let is_held = matches!(running_lock.try_lock_shared(), Err(TryLockError::WouldBlock));
            let _ = running_lock.unlock();
            is_held
        })
    }

    /// Asks the process that runs the fleet to stop. A later resume clears the request.
    pub fn request_stop(&self) -> Result<(), FleetError> {
        fs::write(self.file(STOP_FILE), "").map_err(FleetError::io_at(&self.file(STOP_FILE)))
    }

    /// Whether a stop was requested since the fleet last started.
    pub fn is_stop_requested(&self) -> bool {
        self.file(STOP_FILE).exists()
    }

    fn lock_running_file(&self) -> Result<File, FleetError> {
        let _ = fs::remove_file(self.file(STOP_FILE));
        let running_lock =
            File::create(self.file(RUNNING_FILE)).and_then(|file| file.lock().map(|()| file));
        running_lock.map_err(FleetError::io_at(&self.file(RUNNING_FILE)))
    }

    fn open(&self, options: &OpenOptions) -> Result<File, FleetError> {
        options.open(self.journal()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => FleetError::NotFound(self.id.clone()),
            _ => FleetError::io_at(&self.journal())(error),
        })
    }

    /// Replays the journal. Returns the schedule, and the offset after the last complete line.
    fn replay(&self) -> Result<(Schedule, u64), FleetError> {
        let path = self.journal();
        let mut length = 0;
        let mut input = BufReader::new(self.open(OpenOptions::new().read(true))?);
        let mut next_line = || {
            let mut line = Vec::new();
            input.read_until(b'\n', &mut line).map_err(FleetError::io_at(&path))?;
            // The newline commits a record. A crash may leave NULs before a good one.
            let is_whole = line.ends_with(b"\n");
            length += if is_whole { line.len() as u64 } else { 0 };
            line.drain(..line.iter().rposition(|&byte| byte == 0).map_or(0, |nul| nul + 1));
            Ok::<_, FleetError>(is_whole.then_some(line))
        };
        let damaged =
            |error| FleetError::io_at(&path)(io::Error::new(ErrorKind::InvalidData, error));

        let (Some(header), Some(plan)) = (next_line()?, next_line()?) else {
            return Err(FleetError::NotFound(self.id.clone()));
        };
        let Header { version, .. } = serde_json::from_slice(&header).map_err(damaged)?;
        if version > VERSION {
            return Err(FleetError::TooNew { path: path.clone(), version });
        }

        let mut schedule =
            Schedule::new(serde_json::from_slice::<FleetPlan>(&plan).map_err(damaged)?)?;
        while let Some(line) = next_line()? {
            if let Ok(event) = serde_json::from_slice(&line) {
                schedule.apply(&event);
            }
        }
        Ok((schedule, length))
    }
}

/// Appends to a fleet's journal, and holds its exclusive lock until dropped.
pub struct FleetJournal {
    files: FleetFiles,
    file: File,
    running_lock: File,
}

impl FleetJournal {
    /// Creates the journal of a new fleet.
    pub fn create(files: FleetFiles, plan: &FleetPlan) -> Result<Self, FleetError> {
        files.make_folder()?;
        let mut journal = Self::lock(files, true)?;
        // A fleet that died before its plan was written never began.
        match journal.files.replay() {
            Err(FleetError::NotFound(_)) => journal.truncate(0)?,
            _ => return Err(FleetError::Exists(journal.files.id.clone())),
        }
        journal.write(&Header { format: FORMAT.into(), version: VERSION })?;
        journal.write(plan).map(|()| journal)
    }

    /// Locks a fleet's journal, replays it, and truncates an incomplete last line.
    pub fn open(files: FleetFiles) -> Result<(Self, Schedule), FleetError> {
        let journal = Self::lock(files, false)?;
        let (schedule, length) = journal.files.replay()?;
        journal.truncate(length).map(|()| (journal, schedule))
    }

    /// The fleet's files.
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
        match lock_with_timeout(&file) {
            Ok(()) => Ok(Self { running_lock: files.lock_running_file()?, files, file }),
            Err(TryLockError::WouldBlock) => Err(FleetError::InUse(files.id)),
            Err(TryLockError::Error(error)) => Err(FleetError::io_at(&files.journal())(error)),
        }
    }

    fn truncate(&self, length: u64) -> Result<(), FleetError> {
        self.file.set_len(length).map_err(FleetError::io_at(&self.files.journal()))
    }

    fn write(&mut self, value: &impl Serialize) -> Result<(), FleetError> {
        let written = serde_json::to_vec(value).map_err(io::Error::from).and_then(|mut line| {
            line.push(b'\n');
            self.file.write_all(&line)
        });
        let path = self.files.journal();
        self.files.unsynced.add(&path);
        written.map_err(FleetError::io_at(&path))
    }
}

impl Drop for FleetJournal {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds the file open too.
        let _ = self.file.unlock();
        let _ = self.running_lock.unlock();
    }
}
