//! Decides when a session is given which instructions.
//!
//! A run starts with the instructions of the user and the project. Those of a sub-folder, and rules
//! that are limited to some paths, follow once the agent reads or writes a file that they cover.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use troupe_core::{Note, NoteKind};

use super::{InstructionLoader, ScopedRule};
use crate::folders::folders_down_to;
use crate::{HomeFolders, ProjectFiles};

/// Keeps a Script that reads a whole tree from filling the context window. The remaining notes
/// are sent when their files are next touched.
const MAX_NOTES_PER_REQUEST: usize = 8;
/// Instructions inside these folders were not written for the project.
const FOREIGN_FOLDERS: [&str; 4] = ["node_modules", "site-packages", ".git", ".claude"];

/// Tracks which instructions one session has been given.
#[derive(Default)]
pub struct InstructionTracker(Mutex<TrackerState>);

#[derive(Default)]
struct TrackerState {
    /// The sub-folders and rule files whose instructions the model has been given.
    delivered: HashSet<PathBuf>,
    /// The path-limited rules that are known in the current run.
    rules: Vec<ScopedRule>,
    /// How many notes have been added since the last request.
    note_count: usize,
}

/// Files that the agent has read or written, and that may have instructions not yet delivered.
pub struct TouchedFiles {
    paths: Vec<PathBuf>,
    /// The unvisited folders between the project and the files, outermost first.
    new_folders: Vec<PathBuf>,
}

impl InstructionTracker {
    /// Loads the user's instructions, then those from the repository's root down to the project.
    pub fn load_initial(&self, homes: &dyn HomeFolders, files: &dyn ProjectFiles) -> Option<Note> {
        let mut loader = InstructionLoader::new(homes, files);
        loader.add_user_files();
        for folder in folders_down_to(files.project()) {
            loader.add_folder(folder);
        }

        let text = loader.text();
        self.state().add_rules(loader.scoped_rules);
        Some(Note::new(NoteKind::Instructions, text?))
    }

    /// Checks, without reading any file, whether touching `paths` may bring in more instructions.
    pub fn check_touched(&self, project: &Path, paths: Vec<PathBuf>) -> Option<TouchedFiles> {
        let state = self.state();
        let mut new_folders = Vec::new();
        for path in paths.iter().filter(|path| path.starts_with(project)) {
            for folder in path.ancestors().skip(1).take_while(|folder| *folder != project) {
                if !state.delivered.contains(folder) {
                    new_folders.push(folder.to_owned());
                }
            }
        }
        if new_folders.is_empty() && state.undelivered_rules(&paths).is_empty() {
            return None;
        }

        new_folders.sort();
        Some(TouchedFiles { paths, new_folders })
    }

    /// Loads the instructions of the new folders, then the rules that cover the touched files, and
    /// passes each note to `deliver`. Blocks on the disk.
    pub fn load_for(
        &self,
        touched: TouchedFiles,
        homes: &dyn HomeFolders,
        files: &dyn ProjectFiles,
        deliver: &dyn Fn(Note),
    ) {
        for folder in touched.new_folders {
            let relative = folder.strip_prefix(files.project()).unwrap_or(&folder);
            let is_foreign =
                relative.iter().any(|part| FOREIGN_FOLDERS.iter().any(|name| part == *name));
            let mut loader = InstructionLoader::new(homes, files);
            if !is_foreign {
                loader.add_folder(&folder);
            }

            let mut state = self.state();
            state.deliver_once(folder, loader.text(), deliver);
            state.add_rules(loader.scoped_rules);
        }

        let rules = self.state().undelivered_rules(&touched.paths);
        for rule in rules {
            let mut loader = InstructionLoader::new(homes, files);
            loader.add_scoped_rule(&rule);
            self.state().deliver_once(rule.path, loader.text(), deliver);
        }
    }

    /// Resets the limit on notes, because the notes so far have been sent to the model.
    pub fn request_sent(&self) {
        self.state().note_count = 0;
    }

    /// Makes instructions be delivered again when their files are next touched.
    pub fn forget_delivered(&self) {
        self.state().delivered.clear();
    }

    /// Frees all state at the end of a run.
    pub fn reset(&self) {
        *self.state() = TrackerState::default();
    }

    fn state(&self) -> MutexGuard<'_, TrackerState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TrackerState {
    fn add_rules(&mut self, rules: Vec<ScopedRule>) {
        self.rules.retain(|known| rules.iter().all(|rule| rule.path != known.path));
        self.rules.extend(rules);
    }

    fn undelivered_rules(&self, paths: &[PathBuf]) -> Vec<ScopedRule> {
        let undelivered = self.rules.iter().filter(|rule| !self.delivered.contains(&rule.path));
        undelivered.filter(|rule| paths.iter().any(|path| rule.covers(path))).cloned().collect()
    }

    /// `source` is the folder or the rule file that `instructions` come from.
    fn deliver_once(
        &mut self,
        source: PathBuf,
        instructions: Option<String>,
        deliver: &dyn Fn(Note),
    ) {
        let Some(text) = instructions else {
            self.delivered.insert(source);
            return;
        };
        if self.note_count < MAX_NOTES_PER_REQUEST && self.delivered.insert(source) {
            self.note_count += 1;
            deliver(Note::new(NoteKind::Folder, text));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::fs;

    use super::*;

    struct Project(PathBuf);

    impl HomeFolders for Project {
        fn troupe_home(&self) -> &Path {
            &self.0
        }

        fn user_home(&self) -> Option<&Path> {
            None
        }
    }

    impl ProjectFiles for Project {
        fn project(&self) -> &Path {
            &self.0
        }

        fn may_open(&self, path: &Path) -> bool {
            path.is_file()
        }

        fn may_hold_secrets(&self, _: &Path) -> bool {
            false
        }
    }

    /// Touches a file in `folder`, which has instructions, and returns the notes that this brings.
    fn touch(tracker: &InstructionTracker, project: &Project, folder: &str) -> Vec<String> {
        let folder = project.0.join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("AGENTS.md"), "Be brief.").unwrap();

        let notes = RefCell::new(Vec::new());
        if let Some(touched) = tracker.check_touched(&project.0, vec![folder.join("file")]) {
            tracker.load_for(touched, project, project, &|note| notes.borrow_mut().push(note.text));
        }
        notes.into_inner()
    }

    #[test]
    fn a_folders_instructions_are_delivered_once_and_within_the_limit() {
        let root = tempfile::tempdir().unwrap();
        let project = Project(root.path().canonicalize().unwrap());
        let tracker = InstructionTracker::default();

        assert_eq!(touch(&tracker, &project, "a"), ["Instructions from a/AGENTS.md:\n\nBe brief."]);
        assert!(touch(&tracker, &project, "a").is_empty());
        assert!(touch(&tracker, &project, "node_modules/b").is_empty());

        for index in 1..MAX_NOTES_PER_REQUEST {
            assert_eq!(touch(&tracker, &project, &index.to_string()).len(), 1);
        }
        assert!(touch(&tracker, &project, "late").is_empty());
        tracker.request_sent();
        assert_eq!(touch(&tracker, &project, "late").len(), 1);
    }
}
