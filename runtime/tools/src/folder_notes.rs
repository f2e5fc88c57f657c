//! The AGENTS.md of a sub-folder, which the model gets once it reads or writes a file there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use troupe_core::{Event, FileVersion, Note, Topic};

use crate::{Context, briefing, lock};

/// A Script that reads a whole tree must not fill the window. The rest come with a later touch.
const NOTES_PER_REQUEST: usize = 8;

/// The sub-folders that a session has been to.
#[derive(Default)]
pub(crate) struct Visits {
    pub(crate) folders: HashSet<PathBuf>,
    /// How many notes they have had for the next request.
    pub(crate) notes: usize,
}

impl Context {
    /// Passes on the instructions of the folders between the project and `files`, outermost first.
    pub(crate) async fn mind_folders(&self, files: &[FileVersion]) {
        let (root, mut fresh) = (&self.workspace.root, Vec::<PathBuf>::new());
        for file in files.iter().filter(|it| it.path.starts_with(root)) {
            let visits = lock(&self.workspace.visits);
            let folders = file.path.ancestors().skip(1).take_while(|it| it != root);
            fresh.extend(folders.filter(|it| !visits.folders.contains(*it)).map(Path::to_owned));
        }
        if fresh.is_empty() {
            return;
        }
        fresh.sort();
        let visit = move |context: &Self| {
            fresh.into_iter().for_each(|folder| context.visit(folder));
            Ok(())
        };
        let _ = self.clone().blocking(visit).await;
    }

    fn visit(&self, folder: PathBuf) {
        // What comes with a dependency was not written for this project.
        let is_foreign = self
            .workspace
            .relative(&folder)
            .split('/')
            .any(|it| ["node_modules", "site-packages", ".git"].contains(&it));
        let instructions =
            (!is_foreign).then(|| briefing::instructions_in(&folder, &self.workspace));
        let mut visits = lock(&self.workspace.visits);
        match instructions.flatten() {
            Some(_) if visits.notes >= NOTES_PER_REQUEST => {}
            Some(text) if visits.folders.insert(folder.clone()) => {
                visits.notes += 1;
                drop(self.record(Event::Note(Note::new(Topic::Folder, text))));
            }
            _ => drop(visits.folders.insert(folder)),
        }
    }
}
