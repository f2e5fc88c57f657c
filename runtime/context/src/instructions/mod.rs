//! Instruction files: AGENTS.md, the files that Claude Code reads, and everything they import.

mod imports;
mod rules;
mod tracker;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use tracker::{InstructionTracker, TouchedFiles};
use troupe_core::{Digest, text};
use troupe_journal::disk;

use self::rules::ScopedRule;
use crate::folders::{folders_down_to, repository_root};
use crate::markdown::front_matter;
use crate::{HomeFolders, ProjectFiles, markdown};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_FILE_CHARS: usize = 64_000;
/// The most that rules and imports may add to one note, so that they cannot fill the context
/// window.
const MAX_EXTRA_CHARS: usize = 200_000;
/// The longest chain of imports that is followed.
const MAX_IMPORT_DEPTH: usize = 5;

/// Who wrote an instruction file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// The user's files may import files from anywhere.
    User,
    /// A project's files are untrusted, so they import nothing from outside the repository.
    Project,
}

/// Gathers the instructions for one note, including each file only once.
pub(crate) struct InstructionLoader<'a> {
    homes: &'a dyn HomeFolders,
    files: &'a dyn ProjectFiles,
    /// The repository's root, or else the project's.
    top: &'a Path,
    /// The real paths of the files that have been gathered.
    loaded: HashSet<PathBuf>,
    /// The digests of the gathered texts. People keep copies of one text for several agents.
    contents: HashSet<Digest>,
    extra_chars: usize,
    sections: Vec<String>,
    /// The rules that are held back until the agent touches a file that they cover.
    pub(crate) scoped_rules: Vec<ScopedRule>,
}

impl<'a> InstructionLoader<'a> {
    pub(crate) fn new(homes: &'a dyn HomeFolders, files: &'a dyn ProjectFiles) -> Self {
        Self {
            homes,
            files,
            top: repository_root(files.project()).unwrap_or(files.project()),
            loaded: HashSet::new(),
            contents: HashSet::new(),
            extra_chars: 0,
            sections: Vec::new(),
            scoped_rules: Vec::new(),
        }
    }

    /// Adds the user's own instructions, which apply in every project.
    pub(crate) fn add_user_files(&mut self) {
        if let Some(home) = self.homes.user_home() {
            let claude = home.join(".claude");
            self.add_main_file([claude.join("CLAUDE.md")], Owner::User);
            self.add_rules(&claude.join("rules"), self.files.project(), Owner::User);
        }
        self.add_main_file(main_files(self.homes.troupe_home()), Owner::User);
    }

    /// Adds the instructions in one folder of the project, from the most general to the most
    /// personal.
    pub(crate) fn add_folder(&mut self, folder: &Path) {
        self.add_main_file(main_files(folder), Owner::Project);
        self.add_extra_file(&folder.join(".claude/CLAUDE.md"), Owner::Project, 0);
        self.add_rules(&folder.join(".claude/rules"), folder, Owner::Project);
        self.add_extra_file(&folder.join("CLAUDE.local.md"), Owner::Project, 0);
    }

    /// Adds a rule that was held back, once the agent has touched a file that the rule covers.
    pub(crate) fn add_scoped_rule(&mut self, rule: &ScopedRule) {
        if let Some(source) = self.read_extra_file(&rule.path, rule.owner) {
            let (_, body) = front_matter::split_optional(&source);
            self.add_text(&rule.path, &body, rule.owner, 0);
        }
    }

    /// The gathered instructions, or `None` if there are none.
    pub(crate) fn text(&self) -> Option<String> {
        (!self.sections.is_empty()).then(|| self.sections.join("\n\n"))
    }

    /// Adds the first of `paths` that has any text.
    fn add_main_file(&mut self, paths: impl IntoIterator<Item = PathBuf>, owner: Owner) {
        for path in paths.into_iter().filter(|path| self.files.may_open(path)) {
            let source = read(&path);
            if !source.is_empty() {
                return self.add_text(&path, &source, owner, 0);
            }
        }
    }

    fn add_rules(&mut self, folder: &Path, base: &Path, owner: Owner) {
        for path in markdown::list_files(folder) {
            let Some(source) = self.read_extra_file(&path, owner) else { continue };
            let (fields, body) = front_matter::split_optional(&source);
            match ScopedRule::new(&path, base, owner, &fields) {
                Some(rule) => self.scoped_rules.push(rule),
                None => self.add_extra_text(&path, &body, owner, 0),
            }
        }
    }

    fn add_extra_file(&mut self, path: &Path, owner: Owner, depth: usize) {
        if let Some(source) = self.read_extra_file(path, owner) {
            self.add_extra_text(path, &source, owner, depth);
        }
    }

    /// Reads a rule or an import, unless the file is already loaded, forbidden or binary.
    fn read_extra_file(&self, path: &Path, owner: Owner) -> Option<String> {
        let real = path.canonicalize().ok()?;
        if self.loaded.contains(&real)
            || !self.is_in_reach(&real, owner)
            || !self.files.may_open(&real)
            || self.files.may_hold_secrets(&real)
        {
            return None;
        }

        let source = read(path);
        if source.contains('\0') { None } else { Some(source) }
    }

    fn is_in_reach(&self, real: &Path, owner: Owner) -> bool {
        owner == Owner::User || real.starts_with(self.top)
    }

    fn add_extra_text(&mut self, path: &Path, source: &str, owner: Owner, depth: usize) {
        if self.extra_chars < MAX_EXTRA_CHARS {
            self.extra_chars += source.chars().count();
            self.add_text(path, source, owner, depth);
        } else {
            self.leave_out(path, "the instructions are too long");
        }
    }

    fn add_text(&mut self, path: &Path, source: &str, owner: Owner, depth: usize) {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        if source.is_empty() || !self.loaded.insert(real.clone()) {
            return;
        }

        if self.contents.insert(Digest::of(source)) {
            let name = self.display_name(path);
            self.sections.push(format!("Instructions from {name}:\n\n{source}"));
        }
        if depth == MAX_IMPORT_DEPTH {
            return;
        }

        // A user's import may lead to a project file, which stays untrusted.
        let owner = if depth > 0 && real.starts_with(self.top) { Owner::Project } else { owner };
        let folders = Vec::from_iter([&real, path].into_iter().filter_map(Path::parent));
        for mention in imports::mentions(source) {
            match imports::resolve(&mention, &folders, self.homes.user_home()) {
                Some(target) if self.is_in_reach(&target, owner) => {
                    self.add_extra_file(&target, owner, depth + 1);
                }
                Some(target) if !self.loaded.contains(&target) => {
                    self.leave_out(mention.as_ref(), "it is outside the repository");
                }
                _ => {}
            }
        }
    }

    fn leave_out(&mut self, path: &Path, reason: &str) {
        self.sections.push(format!("({} is left out: {reason}.)", self.display_name(path)));
    }

    fn display_name(&self, path: &Path) -> String {
        path.strip_prefix(self.files.project()).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// The AGENTS.md or CLAUDE.md of Troupe's `home`, and of each folder down to the project.
pub fn instruction_files(home: &Path, files: &dyn ProjectFiles) -> Vec<PathBuf> {
    let folders = [home].into_iter().chain(folders_down_to(files.project()));
    let has_text = |path: &PathBuf| {
        files.may_open(path) && path.metadata().is_ok_and(|metadata| metadata.len() > 0)
    };
    folders.filter_map(|folder| main_files(folder).into_iter().find(has_text)).collect()
}

fn main_files(folder: &Path) -> [PathBuf; 2] {
    ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name))
}

fn read(path: &Path) -> String {
    match disk::read_at_most(path, MAX_FILE_BYTES) {
        Ok(bytes) => text::clip(text::decode(&bytes).replace("\r\n", "\n").trim(), MAX_FILE_CHARS),
        Err(error) => format!("(They cannot be read; tell the user. {error})"),
    }
}
