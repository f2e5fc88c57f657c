//! The instructions that the model gets once it reads or writes a file: those of the sub-folders above
//! it, and the rules whose paths match it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use troupe_core::{Event, FileVersion, Note, Topic};

use crate::instructions::{InstructionLoader, ScopedRule};
use crate::{Context, lock};

/// A Script that reads a whole tree must not fill the window. The rest come with a later touch.
const NOTES_PER_REQUEST: usize = 8;

/// The sub-folders that a session has been to.
#[derive(Default)]
pub(crate) struct Visits {
    /// Those folders, and the files of the rules that the model has had.
    pub(crate) told: HashSet<PathBuf>,
    /// The rules of the run under way that wait for a file.
    rules: Vec<ScopedRule>,
    /// How many notes they have had for the next request.
    pub(crate) notes: usize,
}

impl Visits {
    pub(crate) fn add_rules(&mut self, rules: Vec<ScopedRule>) {
        self.rules.retain(|known| rules.iter().all(|rule| rule.path != known.path));
        self.rules.extend(rules);
    }

    fn due_rules(&self, files: &[PathBuf]) -> Vec<ScopedRule> {
        let untold = self.rules.iter().filter(|rule| !self.told.contains(&rule.path));
        untold.filter(|rule| files.iter().any(|file| rule.covers(file))).cloned().collect()
    }
}

impl Context {
    /// Passes on the instructions of the folders between the project and `files`, outermost first, and
    /// then the rules for those files.
    pub(crate) async fn mind_folders(&self, files: &[FileVersion]) {
        let root = &self.workspace.root;
        let files = Vec::from_iter(files.iter().map(|file| file.path.clone()));
        let mut fresh = Vec::<PathBuf>::new();
        for file in files.iter().filter(|file| file.starts_with(root)) {
            let visits = lock(&self.workspace.visits);
            let folders = file.ancestors().skip(1).take_while(|folder| folder != root);
            fresh.extend(
                folders.filter(|folder| !visits.told.contains(*folder)).map(Path::to_owned),
            );
        }
        if fresh.is_empty() && lock(&self.workspace.visits).due_rules(&files).is_empty() {
            return;
        }
        fresh.sort();
        let visit = move |context: &Self| {
            fresh.into_iter().for_each(|folder| context.visit(folder));
            let rules = lock(&context.workspace.visits).due_rules(&files);
            for rule in rules {
                let mut loader = InstructionLoader::new(&context.workspace);
                loader.add_scoped_rule(&rule);
                context.tell_once(rule.path, loader.text());
            }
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
            .any(|name| ["node_modules", "site-packages", ".git", ".claude"].contains(&name));
        let mut loader = InstructionLoader::new(&self.workspace);
        if !is_foreign {
            loader.add_folder(&folder);
        }
        self.tell_once(folder, loader.text());
        lock(&self.workspace.visits).add_rules(loader.scoped_rules);
    }

    /// `source` is the folder or the rule that `instructions` come from.
    fn tell_once(&self, source: PathBuf, instructions: Option<String>) {
        let mut visits = lock(&self.workspace.visits);
        match instructions {
            Some(_) if visits.notes >= NOTES_PER_REQUEST => {}
            Some(text) if visits.told.insert(source.clone()) => {
                visits.notes += 1;
                drop(self.record(Event::Note(Note::new(Topic::Folder, text))));
            }
            _ => drop(visits.told.insert(source)),
        }
    }
}
