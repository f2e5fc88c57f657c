//! The files of instructions: AGENTS.md, the files that Claude Code reads, and all that they import.

mod imports;
mod rules;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) use rules::ScopedRule;
use troupe_core::{Digest, text};

use crate::secrets::is_dotenv_file;
use crate::{Rights, Workspace, briefing, editing, front_matter};

const MAX_FILE_CHARS: usize = 64_000;
/// What rules and imports may add to one note, so that a tree of them cannot fill the window.
const MAX_EXTRA_CHARS: usize = 200_000;
/// How many imports may lie between a file and the one that began them.
const MAX_IMPORT_DEPTH: usize = 5;

/// Whose file it is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// It may import files from anywhere.
    User,
    /// A stranger may have written it, so it brings in nothing from outside the repository.
    Project,
}

/// Gathers instructions for one note, giving each file once.
pub(crate) struct InstructionLoader<'a> {
    workspace: &'a Workspace,
    /// The repository's root, or else the project's.
    top: &'a Path,
    /// The real paths of the files that have been gathered.
    loaded: HashSet<PathBuf>,
    /// People keep copies of one text for several agents.
    contents: HashSet<Digest>,
    extra_chars: usize,
    sections: Vec<String>,
    /// The rules that wait until a file of theirs is touched.
    pub(crate) scoped_rules: Vec<ScopedRule>,
}

impl<'a> InstructionLoader<'a> {
    pub(crate) fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            top: briefing::repository(&workspace.root).unwrap_or(&workspace.root),
            loaded: HashSet::new(),
            contents: HashSet::new(),
            extra_chars: 0,
            sections: Vec::new(),
            scoped_rules: Vec::new(),
        }
    }

    /// Adds the user's own, which hold in every project.
    pub(crate) fn add_users(&mut self) {
        let Workspace { machine, root, .. } = self.workspace;
        if let Some(claude) = machine.var("HOME").map(|home| home.join(".claude")) {
            self.add_main_file([claude.join("CLAUDE.md")], Owner::User);
            self.add_rules(&claude.join("rules"), root, Owner::User);
        }
        self.add_main_file(main_files(&machine.home), Owner::User);
    }

    /// Adds those of one folder of the project, from the most general to the most personal.
    pub(crate) fn add_folder(&mut self, folder: &Path) {
        self.add_main_file(main_files(folder), Owner::Project);
        self.add_extra_file(&folder.join(".claude/CLAUDE.md"), Owner::Project, 0);
        self.add_rules(&folder.join(".claude/rules"), folder, Owner::Project);
        self.add_extra_file(&folder.join("CLAUDE.local.md"), Owner::Project, 0);
    }

    /// Adds a rule whose time has come.
    pub(crate) fn add_scoped_rule(&mut self, rule: &ScopedRule) {
        if let Some(source) = self.read_extra_file(&rule.path, rule.owner) {
            self.add_text(&rule.path, &front_matter::split_optional(&source).1, rule.owner, 0);
        }
    }

    /// All that has been gathered, if there is any.
    pub(crate) fn text(&self) -> Option<String> {
        (!self.sections.is_empty()).then(|| self.sections.join("\n\n"))
    }

    /// Adds the first of `paths` that has any text.
    fn add_main_file(&mut self, paths: impl IntoIterator<Item = PathBuf>, owner: Owner) {
        for path in paths.into_iter().filter(|path| self.workspace.rights.may_open(path)) {
            let source = read(&path);
            if !source.is_empty() {
                return self.add_text(&path, &source, owner, 0);
            }
        }
    }

    fn add_rules(&mut self, folder: &Path, base: &Path, owner: Owner) {
        for path in crate::markdown_files::below(folder) {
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

    fn read_extra_file(&self, path: &Path, owner: Owner) -> Option<String> {
        let real = path.canonicalize().ok().filter(|real| !self.loaded.contains(real))?;
        // A repository's config may hold a token in the URL of a remote.
        let may_hold_secrets = is_dotenv_file(&real) || real.iter().any(|part| part == ".git");
        let is_allowed = self.is_in_reach(&real, owner) && self.workspace.rights.may_open(&real);
        (is_allowed && !may_hold_secrets).then(|| read(path)).filter(|text| !text.contains('\0'))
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
            let name = self.workspace.relative(path);
            self.sections.push(format!("Instructions from {name}:\n\n{source}"));
        }
        if depth == MAX_IMPORT_DEPTH {
            return;
        }
        // The user's import may lead to a file of the project's.
        let owner = if depth > 0 && real.starts_with(self.top) { Owner::Project } else { owner };
        let folders = Vec::from_iter([&real, path].into_iter().filter_map(Path::parent));
        for mention in imports::mentions(source) {
            match imports::resolve(&mention, &folders, self.workspace.machine.var("HOME")) {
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
        self.sections.push(format!("({} is left out: {reason}.)", self.workspace.relative(path)));
    }
}

/// The AGENTS.md or CLAUDE.md of Troupe's `home`, and of each folder down to the project.
pub fn instruction_files(home: &Path, rights: &Rights) -> Vec<PathBuf> {
    let folders = [home].into_iter().chain(briefing::folders_down_to(rights.places.project()));
    let has_text = |path: &PathBuf| {
        rights.may_open(path) && path.metadata().is_ok_and(|metadata| metadata.len() > 0)
    };
    folders.filter_map(|folder| main_files(folder).into_iter().find(has_text)).collect()
}

fn main_files(folder: &Path) -> [PathBuf; 2] {
    ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name))
}

fn read(path: &Path) -> String {
    match editing::read_whole(path, "it") {
        Ok(bytes) => text::clip(text::decode(&bytes).replace("\r\n", "\n").trim(), MAX_FILE_CHARS),
        Err(error) => format!("(They cannot be read; tell the user. {error})"),
    }
}
