//! What a session may read and write at each level.

mod caches;
mod credentials;
mod git_settings;
mod repository;
mod surroundings;
mod tool_settings;
mod variables;
mod watched;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use git_settings::{CommitSigning, is_git_setting_true};
pub use repository::{Repository, WorktreeSource};
pub use surroundings::Surroundings;
use troupe_core::Autonomy;
use troupe_process::{FilePolicy, HiddenPaths, ProtectedPaths, Protection};

use crate::programs::GitBounds;

/// Builds and test runners keep shared memory and terminals here.
const FOR_BUILDS: [&str; 3] = ["/dev/shm", "/dev/ptmx", "/dev/pts"];
/// What runs when the user logs in or opens a shell. It matters where a project holds the home.
const STARTUP_FILES: &str = "~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.profile ~/.zshrc ~/.zshenv \
    ~/.zprofile ~/.zlogin ~/.xprofile ~/.vimrc $XDG_CONFIG_HOME/fish $XDG_CONFIG_HOME/nvim $XDG_CONFIG_HOME/autostart \
    $XDG_CONFIG_HOME/systemd $XDG_CONFIG_HOME/environment.d ~/Library/LaunchAgents";

/// Why a file cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Concealment {
    /// The user lists it in `confinement.hidden`, which binds the file tools at any level.
    Listed,
    /// It is among the built-in ones, which bind below `high`.
    Credentials,
}

/// One session's part of the file system.
#[derive(Clone, Debug)]
pub struct Places {
    /// The project's folder, with links resolved.
    pub(crate) project: PathBuf,
    pub(crate) surroundings: Arc<Surroundings>,
    repository: Option<Repository>,
    /// The machine's temporary folder, or else the session's own.
    temporary: PathBuf,
    own_temporary: PathBuf,
    /// The session's folder with its logs, and those of the sessions above it.
    session_folders: Vec<PathBuf>,
    /// The logs and worktrees of its sub-agents, which their results name.
    children: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Places {
    /// `own_temporary` is a folder for this session alone, in the one with its logs. It and `project` have
    /// their links resolved. `parent` is for a sub-agent.
    pub fn new(
        project: PathBuf,
        repository: Option<Repository>,
        surroundings: Arc<Surroundings>,
        own_temporary: PathBuf,
        parent: Option<&Self>,
    ) -> Self {
        // Sharing it would make all of these writable.
        let homes = surroundings.home.iter().chain([&surroundings.troupe_home]);
        let borrowed = repository.iter().flat_map(Repository::borrowed);
        let is_shared = !(homes.chain(borrowed).chain(&surroundings.hidden))
            .any(|path| path.starts_with(&surroundings.temporary));
        let temporary = if is_shared { &surroundings.temporary } else { &own_temporary }.clone();
        let inherited =
            parent.iter().flat_map(|parent| parent.session_folders.iter().map(PathBuf::as_path));
        let session_folders =
            own_temporary.parent().into_iter().chain(inherited).map(Path::to_owned).collect();
        if let Some(parent) = parent {
            let worktree = repository
                .iter()
                .filter(|repository| repository.source.is_some())
                .map(|repository| &*repository.top);
            parent.children().extend(worktree.chain(own_temporary.parent()).map(Path::to_owned));
        }
        Self {
            project,
            surroundings,
            repository,
            temporary,
            own_temporary,
            session_folders,
            children: Arc::default(),
        }
    }

    fn children(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The project's folder.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// The repository that the project is in.
    pub fn repository(&self) -> Option<&Repository> {
        self.repository.as_ref()
    }

    /// What git is kept from by confinement, if it runs in `folder`.
    pub(crate) fn git_bounds(&self, folder: &Path) -> GitBounds {
        let repository = self.repository.as_ref().filter(|it| folder.starts_with(&it.top));
        GitBounds {
            one_folder: repository.is_some_and(|it| it.top != self.project && it.source.is_none()),
        }
    }

    /// The `$TMPDIR` of a command that runs at `level`.
    pub fn temporary(&self, level: Autonomy) -> &Path {
        if level == Autonomy::ReadOnly { &self.own_temporary } else { &self.temporary }
    }

    /// Makes what `command` may need at `level` and could not make for itself, and gives the variables
    /// that lead it there.
    pub fn prepare(
        &self,
        level: Autonomy,
        command: &str,
    ) -> io::Result<Vec<(&'static str, PathBuf)>> {
        if level >= Autonomy::Medium {
            self.surroundings.make_caches(command);
        }
        std::fs::create_dir_all(self.temporary(level))?;
        let mut variables = self.surroundings.redacted_settings()?;
        if names_any(command, "uvx") {
            // The usual folder holds programs that the user runs.
            variables.push(("UV_TOOL_DIR", self.temporary(level).join("uv-tools")));
        }
        // An install would fail at writing husky's hooks. For git, this would turn those off.
        if names_any(command, "npm pnpm yarn bun") && !names_any(command, "git") {
            variables.push(("HUSKY", "0".into()));
        }
        variables.push(("TMPDIR", self.temporary(level).into()));
        Ok(variables)
    }

    /// What holds `command`, which runs at `level`. That is below `high`.
    pub fn file_policy(&self, level: Autonomy, command: &str) -> io::Result<FilePolicy> {
        let substitutes = self.surroundings.substitutes(command)?;
        let mut policy =
            FilePolicy { writable: self.writable(level), substitutes, ..FilePolicy::default() };
        let mut hidden = self.hidden_paths();
        // A hidden path in a writable place slows a command, so it counts only if it is there.
        hidden.hidden.retain(|path| !policy.is_writable(path) || path.symlink_metadata().is_ok());
        if level > Autonomy::ReadOnly {
            let within_reach = Vec::from_iter(
                hidden.hidden.iter().filter(|path| policy.is_writable(path)).cloned(),
            );
            policy.protected = self.protected_paths(&policy.writable, &within_reach)?;
        }
        Ok(FilePolicy { hidden, ..policy })
    }

    /// How the user has git sign in this project, if at all.
    pub fn commit_signing(&self) -> io::Result<Option<CommitSigning>> {
        Ok(self.surroundings.git_settings(self.checkout())?.signing.clone())
    }

    /// The files of the project's checkout that differ between `revisions`, if `folder` is in it and git
    /// knows them.
    pub(crate) fn files_changed_between(
        &self,
        folder: &Path,
        revisions: &[String],
    ) -> Vec<PathBuf> {
        let top = self.checkout();
        if Repository::of(&tidy(folder)).is_none_or(|repository| repository.top != top) {
            return Vec::new();
        }
        let mut git = self.surroundings.git(top);
        git.args([
            "-c",
            "core.fsmonitor=false",
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
        ]);
        git.args(revisions).arg("--").env("GIT_NO_LAZY_FETCH", "1");
        let listed = git.output().map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listed).split_terminator('\0').map(|name| top.join(name)).collect()
    }

    /// For a worktree of Troupe's, the user's own checkout. One that holds the home does not count.
    pub fn main_checkout(&self) -> Option<&Path> {
        let top = &self.repository.as_ref()?.source.as_ref()?.main_checkout;
        self.surroundings.home.as_ref().is_none_or(|home| !home.starts_with(top)).then_some(top)
    }

    /// The session's folder, and then those of the sessions above it.
    pub fn session_folders(&self) -> &[PathBuf] {
        &self.session_folders
    }

    fn checkout(&self) -> &Path {
        self.repository.as_ref().map_or(&self.project, |repository| &repository.top)
    }

    fn writable(&self, level: Autonomy) -> Vec<PathBuf> {
        let mut writable = vec![self.temporary(level).to_owned()];
        if level >= Autonomy::Low {
            writable.push(self.project.clone());
            writable.extend(self.surroundings.writable(&self.project));
        }
        if level >= Autonomy::Medium {
            writable.extend(FOR_BUILDS.map(PathBuf::from));
            // From a worktree, a virtual environment in the user's checkout is not a cache to share.
            let is_users =
                |path: &Path| self.main_checkout().is_some_and(|top| path.starts_with(top));
            writable.extend(self.surroundings.caches(&self.project).filter(|path| !is_users(path)));
            if let Some(repository) = &self.repository {
                writable.push(repository.for_git().to_owned());
                writable.extend(repository.for_builds(&self.project));
            }
        }
        writable
    }

    /// What may not be changed inside `writable`, where `hidden` may lie too.
    fn protected_paths(
        &self,
        writable: &[PathBuf],
        hidden: &[PathBuf],
    ) -> io::Result<ProtectedPaths> {
        let surroundings = &self.surroundings;
        let git = surroundings.git_settings(self.checkout())?;
        let mut protected = ProtectedPaths {
            git: surroundings.variables.find_program("git"),
            ..ProtectedPaths::default()
        };
        protected.projects.push(self.project.clone());
        protected
            .projects
            .extend(surroundings.writable(&self.project).filter(|path| path.is_dir()));
        if let Some(repository) = &self.repository {
            protected.git_folders.push(repository.common.clone());
            // A shared temporary folder may hold the rest of the checkout.
            let is_writable =
                repository.source.is_some() || repository.top.starts_with(&self.temporary);
            if repository.top != self.project && is_writable {
                protected.projects.push(repository.top.clone());
            }
        }
        protected.add_link_targets();
        let is_in_git =
            |file: &&PathBuf| protected.protection_of(file) == Some(Protection::GitConfig);
        let mut listed = Vec::from_iter(git.files.iter().filter(|file| !is_in_git(file)).cloned());
        listed.extend(
            git.hooks.as_ref().and_then(|hooks| real_path(&self.checkout().join(hooks)).ok()),
        );
        listed.extend(hidden.iter().chain([&surroundings.troupe_home]).cloned());
        if writable.iter().any(|top| surroundings.holds_a_home(top)) {
            let startup = STARTUP_FILES
                .split_whitespace()
                .filter_map(|path| surroundings.variables.expand(path));
            listed.extend(
                startup
                    .chain(surroundings.tool_settings())
                    .filter_map(|path| real_path(&path).ok()),
            );
            // This keeps it writable inside Troupe's home.
            protected.projects.push(self.own_temporary.clone());
        }
        protected.listed.extend(listed);
        protected.listed.retain(|path| writable.iter().any(|top| path.starts_with(top)));
        Ok(protected)
    }

    /// The session's own places, which stay in view inside a hidden folder.
    fn own_places(&self) -> impl Iterator<Item = &Path> {
        let repository = self.repository.iter().flat_map(|repository| {
            [&repository.top, &repository.common].into_iter().chain(repository.borrowed())
        });
        let shown =
            repository.chain(&self.session_folders).filter(|path| !self.is_listed_as_hidden(path));
        shown.chain([&self.project, &self.own_temporary]).map(PathBuf::as_path)
    }

    fn hidden_paths(&self) -> HiddenPaths {
        let credentials = self.surroundings.credentials();
        let children = self.children();
        let shown = credentials
            .visible
            .iter()
            .chain(&*children)
            .filter(|path| !self.is_listed_as_hidden(path));
        HiddenPaths {
            hidden: credentials.hidden.iter().chain(&self.surroundings.hidden).cloned().collect(),
            visible: shown.cloned().chain(self.own_places().map(Path::to_owned)).collect(),
        }
    }

    /// A project inside a hidden folder is still in view.
    fn is_listed_as_hidden(&self, path: &Path) -> bool {
        let is_own = |top: &Path| path.starts_with(&self.project) && self.project.starts_with(top);
        self.surroundings.hidden.iter().any(|top| path.starts_with(top) && !is_own(top))
    }

    /// Why the real `path` is hidden, if it is.
    pub(crate) fn concealment(&self, path: &Path) -> Option<Concealment> {
        if self.is_listed_as_hidden(path) {
            return Some(Concealment::Listed);
        }
        let credentials = self.surroundings.credentials();
        let visible = credentials.visible.iter().map(PathBuf::as_path).chain(self.own_places());
        let is_hidden =
            HiddenPaths::decide(path, credentials.hidden.iter().map(PathBuf::as_path), visible)
                && !path.ancestors().any(|folder| self.children().contains(folder));
        is_hidden.then_some(Concealment::Credentials)
    }

    /// Whether the real `path` is kept from a search at `auto` that began at `start`, which was allowed.
    pub fn hides(&self, path: &Path, start: &Path, auto: Autonomy) -> bool {
        match self.concealment(path) {
            Some(Concealment::Credentials) => {
                auto < Autonomy::High && self.concealment(start).is_none()
            }
            concealment => concealment.is_some(),
        }
    }

    /// What is protected from the file tools, and from the commands that name it.
    pub(crate) fn protected_from_edits(&self) -> io::Result<ProtectedPaths> {
        self.protected_paths(&self.writable(Autonomy::Low), &[])
    }

    /// The level that writing the real `path` needs, and what kind of place it is.
    pub(crate) fn level_of(
        &self,
        path: &Path,
        by_command: bool,
        protected: &ProtectedPaths,
    ) -> (Autonomy, &'static str) {
        // Some file systems ignore case.
        let is_gits = |inside: &Path| inside.iter().any(|part| part.eq_ignore_ascii_case(".git"));
        let writable = self.surroundings.writable(&self.project);
        match [self.project.clone()].into_iter().chain(writable).find(|top| path.starts_with(top)) {
            _ if by_command && path.starts_with(&self.own_temporary) => {
                (Autonomy::Low, "it is temporary")
            }
            Some(top) if path.strip_prefix(&top).is_ok_and(is_gits) => {
                (Autonomy::High, "it is git's own")
            }
            Some(_)
                if matches!(
                    protected.protection_of(path),
                    Some(Protection::ReadOnly | Protection::GitConfig)
                ) =>
            {
                (
                    Autonomy::High,
                    "it is a hook or a setting, which can run commands outside the sandbox",
                )
            }
            Some(_) => (Autonomy::Low, "it is in the project"),
            None if by_command && path.starts_with(&self.temporary) => {
                (Autonomy::Low, "it is temporary")
            }
            None if by_command
                && self
                    .writable(Autonomy::Medium)
                    .iter()
                    .any(|top| path.starts_with(top) && !is_gits(top)) =>
            {
                (Autonomy::Medium, "it is a tool's cache")
            }
            None if by_command && path.starts_with(&self.surroundings.temporary) => {
                (Autonomy::High, "it is outside the project; temporary files go in $TMPDIR")
            }
            None => (Autonomy::High, "it is outside the project"),
        }
    }
}

/// Whether one of the words of `command` is among `programs`, which spaces divide.
fn names_any(command: &str, programs: &str) -> bool {
    let mut words = command.split(|letter: char| !letter.is_alphanumeric());
    words.any(|word| crate::programs::listed(programs, word))
}

/// The file that `path` leads to through any links, whether or not it exists yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let missing = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Err(missing) };
    match path.read_link() {
        Ok(target) => real_path(&parent.join(target)),
        Err(_) => Ok(real_path(parent)?.join(name)),
    }
}

/// `path` with its `..` worked out as text.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path {
        if part == ".." {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}
