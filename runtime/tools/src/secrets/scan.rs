//! Watching a project for `.env` files, at the cost of one `stat` for each of its folders.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_core::text;
use troupe_journal::disk;

use super::dotenv::{TEMPLATE_WORDS, is_dotenv_file};

/// Only the folders nearest the top are watched. A deeper file is found once a call names it.
const MAX_FOLDERS: usize = 1000;
const MAX_ENTRIES_PER_FOLDER: usize = 5000;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// These folders are large, and hold nothing that the user wrote.
const SKIPPED_FOLDERS: &str = ".cache .git .gradle .hg .next .tox .venv Library __pycache__ \
    node_modules site-packages target vendor venv";
/// A second change within one tick of the file system's clock leaves the time unchanged.
const CLOCK_TICK: Duration = Duration::from_millis(50);

/// A modification time, or `None` if the time is too recent to reveal a later change.
type ChangeTime = Option<SystemTime>;

/// The folders and files that are watched in one project.
pub(super) struct DotenvScan {
    root: PathBuf,
    /// The folders in the order of discovery, which is from the top down.
    folders: Vec<(PathBuf, ChangeTime)>,
    folder_names: HashSet<OsString>,
    files: BTreeMap<PathBuf, ChangeTime>,
}

/// A file that is new or has changed.
pub(super) struct DotenvFile {
    pub(super) path: PathBuf,
    pub(super) source: String,
    /// The text of the templates in the same folder.
    pub(super) templates: String,
}

impl DotenvScan {
    /// Watches all below `root`, and the files that lie directly in `other_folders`.
    pub(super) fn new(root: &Path, other_folders: &[&Path]) -> Self {
        let mut scan = Self {
            root: root.into(),
            folders: Vec::new(),
            folder_names: HashSet::new(),
            files: BTreeMap::new(),
        };
        for folder in other_folders.iter().chain([&root]) {
            scan.watch(folder.into());
        }
        scan
    }

    /// Returns the files that are new or have changed. The `named` files are watched from here on.
    pub(super) fn changed_files(&mut self, named: Vec<PathBuf>) -> Vec<DotenvFile> {
        for path in named {
            self.files.entry(path).or_default();
        }
        self.list_changed_folders();

        let mut changed = Vec::new();
        self.files.retain(|path, known_time| {
            let Some(metadata) = path.metadata().ok().filter(fs::Metadata::is_file) else {
                return false;
            };
            let time = change_time(&metadata);
            if (time.is_none() || time != *known_time)
                && let Ok(bytes) = disk::read_at_most(path, MAX_FILE_BYTES)
            {
                *known_time = time;
                let source = text::decode(&bytes).into_owned();
                changed.push(DotenvFile {
                    path: path.clone(),
                    source,
                    templates: templates_beside(path),
                });
            }
            true
        });
        changed
    }

    fn list_changed_folders(&mut self) {
        // Listing a folder appends its sub-folders, so this cannot be a `for` loop.
        let mut index = 0;
        while let Some((folder, known_time)) = self.folders.get(index) {
            let Ok(metadata) = folder.metadata() else {
                let (removed, _) = self.folders.remove(index);
                self.folder_names.remove(removed.as_os_str());
                continue;
            };
            let time = change_time(&metadata);
            if (time.is_none() || time != *known_time) && self.list(&folder.clone()).is_ok() {
                self.folders[index].1 = time;
            }
            index += 1;
        }
    }

    fn watch(&mut self, folder: PathBuf) {
        if self.folders.len() < MAX_FOLDERS && self.folder_names.insert(folder.clone().into()) {
            self.folders.push((folder, None));
        }
    }

    fn list(&mut self, folder: &Path) -> std::io::Result<()> {
        let descends = folder.starts_with(&self.root);
        for entry in fs::read_dir(folder)?.flatten().take(MAX_ENTRIES_PER_FOLDER) {
            let name = entry.file_name();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if is_dotenv_file(name.as_ref()) {
                    self.files.entry(entry.path()).or_default();
                }
            } else if descends && !SKIPPED_FOLDERS.split(' ').any(|skipped| name == skipped) {
                self.watch(entry.path());
            }
        }
        Ok(())
    }
}

fn templates_beside(file: &Path) -> String {
    let paths = TEMPLATE_WORDS.map(|word| file.with_file_name(format!(".env.{word}")));
    let files = paths.iter().filter(|path| path.is_file());
    let contents = files.filter_map(|path| disk::read_at_most(path, MAX_FILE_BYTES).ok());
    contents.map(|bytes| text::decode(&bytes).into_owned()).collect()
}

fn change_time(metadata: &fs::Metadata) -> ChangeTime {
    metadata.modified().ok().filter(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK))
}
