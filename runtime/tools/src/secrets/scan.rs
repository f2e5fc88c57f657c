//! Watching a project for `.env` files, at the cost of one `stat` for each of its folders.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_core::{disk, text};

use super::is_dotenv_file;

/// The folders nearest to the top are watched. A file in any other is found once a call names it.
const MOST_FOLDERS: usize = 1000;
const MOST_ENTRIES_PER_FOLDER: usize = 5000;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// These are large, and hold nothing that the user wrote.
const SKIPPED_FOLDERS: &str = ".cache .git .gradle .hg .next .tox .venv Library __pycache__ \
    node_modules site-packages target vendor venv";
/// A second change within one tick of the file system's clock leaves the same time.
const CLOCK_TICK: Duration = Duration::from_millis(50);

/// When something last changed, if any later change is sure to show.
type ChangeTime = Option<SystemTime>;

/// The folders and files that are watched in one project.
pub(super) struct DotenvScan {
    root: PathBuf,
    folders: BTreeMap<PathBuf, ChangeTime>,
    files: BTreeMap<PathBuf, ChangeTime>,
}

impl DotenvScan {
    /// Watches all below `root`, and the files that lie directly in `other_folders`.
    pub(super) fn new(root: &Path, other_folders: &[&Path]) -> Self {
        let folders = other_folders.iter().chain([&root]).map(|folder| (folder.into(), None));
        Self { root: root.into(), folders: folders.collect(), files: BTreeMap::new() }
    }

    /// The files that are new or have changed, each with its text. `named` are watched from now on.
    pub(super) fn changed_files(&mut self, named: Vec<PathBuf>) -> Vec<(PathBuf, String)> {
        for path in named {
            self.files.entry(path).or_default();
        }
        let mut unvisited = VecDeque::from_iter(self.folders.keys().cloned());
        while let Some(folder) = unvisited.pop_front() {
            self.visit(folder, &mut unvisited);
        }
        let mut changed = Vec::new();
        self.files.retain(|path, known| {
            let Some(metadata) = path.metadata().ok().filter(fs::Metadata::is_file) else {
                return false;
            };
            let time = change_time(&metadata);
            if (time.is_none() || time != *known)
                && let Ok(bytes) = disk::read_at_most(path, MAX_FILE_BYTES)
            {
                *known = time;
                changed.push((path.clone(), text::decode(&bytes).into_owned()));
            }
            true
        });
        changed
    }

    fn visit(&mut self, folder: PathBuf, unvisited: &mut VecDeque<PathBuf>) {
        let Ok(metadata) = folder.metadata() else {
            self.folders.remove(&folder);
            return;
        };
        let time = change_time(&metadata);
        if time.is_some() && self.folders.get(&folder) == Some(&time) {
            return;
        }
        let Ok(entries) = fs::read_dir(&folder) else { return };
        let descends = folder.starts_with(&self.root);
        for entry in entries.flatten().take(MOST_ENTRIES_PER_FOLDER) {
            let name = entry.file_name();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if is_dotenv_file(name.as_ref()) {
                    self.files.entry(entry.path()).or_default();
                }
            } else if descends
                && self.folders.len() < MOST_FOLDERS
                && !SKIPPED_FOLDERS.split(' ').any(|skipped| name == skipped)
                && !self.folders.contains_key(&entry.path())
            {
                self.folders.insert(entry.path(), None);
                unvisited.push_back(entry.path());
            }
        }
        self.folders.insert(folder, time);
    }
}

fn change_time(metadata: &fs::Metadata) -> ChangeTime {
    metadata.modified().ok().filter(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK))
}
