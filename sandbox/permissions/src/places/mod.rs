//! What a session may read and write at each level.

mod caches;
mod credentials;
mod file_cache;
mod git_settings;
mod repository;
mod tool_settings;
mod user_environment;
mod variables;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use git_settings::{CommitSigning, is_git_setting_true};
pub use repository::{Repository, WorktreeSource};
use troupe_core::Autonomy;
use troupe_process::{FilePolicy, HiddenPaths, ProtectedPaths, Protection};
pub use user_environment::UserEnvironment;

use crate::paths::{normalize_lexically, real_path};
use crate::programs::GitLimits;

/// Builds and test runners keep shared memory and terminals here.
const BUILD_DEVICES: [&str; 3] = ["/dev/shm", "/dev/ptmx", "/dev/pts"];
/// The files that run when the user logs in or opens a shell. They need protection when a writable
/// folder contains the user's home.
const STARTUP_FILES: &str = "~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.profile ~/.zshrc ~/.zshenv \
    ~/.zprofile ~/.zlogin ~/.xprofile ~/.vimrc $XDG_CONFIG_HOME/fish $XDG_CONFIG_HOME/nvim $XDG_CONFIG_HOME/autostart \
    $XDG_CONFIG_HOME/systemd $XDG_CONFIG_HOME/environment.d ~/Library/LaunchAgents";

/// Why a file cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HiddenReason {
    /// The user lists the path in `confinement.hidden`, which applies to the file tools at every
    /// level.
    Listed,
    /// The path is a built-in store of credentials, which is hidden below `high`.
    Credentials,
}

/// The paths that one session may read and write.
#[derive(Clone, Debug)]
pub struct SessionPaths {
    /// The project's folder, with links resolved.
    pub(crate) project: PathBuf,
    pub(crate) environment: Arc<UserEnvironment>,
    repository: Option<Repository>,
    /// The machine's temporary folder if it is safe to share, and otherwise the session's own.
    temporary: PathBuf,
    own_temporary: PathBuf,
    /// The session's folder, which holds its logs, and the folders of its ancestors.
    session_folders: Vec<PathBuf>,
    /// The log folders and worktrees of the session's sub-agents, which their results refer to.
    children: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl SessionPaths {
    /// `own_temporary` is the session's private temporary folder, inside the folder with its logs.
    /// It and `project` must have their links resolved. `parent` is given for a sub-agent.
    pub fn new(
        project: PathBuf,
        repository: Option<Repository>,
        user_environment: Arc<UserEnvironment>,
        own_temporary: PathBuf,
        parent: Option<&Self>,
    ) -> Self {
        // Sharing the machine's temporary folder would make everything inside it writable.
        let homes = user_environment.home.iter().chain([&user_environment.troupe_home]);
        let borrowed = repository.iter().flat_map(Repository::borrowed_object_folders);
        let can_share = !homes
            .chain(borrowed)
            .chain(&user_environment.hidden)
            .any(|path| path.starts_with(&user_environment.temporary));
        let temporary =
            if can_share { user_environment.temporary.clone() } else { own_temporary.clone() };

        let session_folder = own_temporary.parent().map(Path::to_owned);
        let mut session_folders = Vec::from_iter(session_folder.clone());
        if let Some(parent) = parent {
            session_folders.extend(parent.session_folders.iter().cloned());

            let mut visible_to_parent = parent.children();
            visible_to_parent.extend(session_folder);
            if let Some(repository) = &repository
                && repository.source.is_some()
            {
                visible_to_parent.insert(repository.root.clone());
            }
        }

        Self {
            project,
            environment: user_environment,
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

    /// The limits that confinement puts on git when it runs in `folder`.
    pub(crate) fn git_limits(&self, folder: &Path) -> GitLimits {
        let is_limited_to_subfolder = self.repository.as_ref().is_some_and(|repository| {
            folder.starts_with(&repository.root)
                && repository.root != self.project
                && repository.source.is_none()
        });
        GitLimits { is_limited_to_subfolder }
    }

    /// The `$TMPDIR` of a command that runs at `level`.
    pub fn temporary(&self, level: Autonomy) -> &Path {
        if level == Autonomy::ReadOnly { &self.own_temporary } else { &self.temporary }
    }

    /// Creates the folders and files that `command` may need at `level` and could not create
    /// itself. Returns the environment variables that point to them.
    pub fn prepare(
        &self,
        level: Autonomy,
        command: &str,
    ) -> io::Result<Vec<(&'static str, PathBuf)>> {
        if level >= Autonomy::Medium {
            self.environment.create_caches_for(command);
        }
        std::fs::create_dir_all(self.temporary(level))?;

        let mut variables = self.environment.redacted_settings()?;
        if mentions_any_program(command, "uvx") {
            // The default folder holds programs that the user runs.
            variables.push(("UV_TOOL_DIR", self.temporary(level).join("uv-tools")));
        }
        // An install would fail when husky writes its hooks. But if the command also runs git, this
        // variable would disable the hooks.
        if mentions_any_program(command, "npm pnpm yarn bun")
            && !mentions_any_program(command, "git")
        {
            variables.push(("HUSKY", "0".into()));
        }
        variables.push(("TMPDIR", self.temporary(level).into()));
        Ok(variables)
    }

    /// The sandbox's file policy for `command` at `level`, which must be below `high`.
    pub fn file_policy(&self, level: Autonomy, command: &str) -> io::Result<FilePolicy> {
        let substitutes = self.environment.substitutes(command)?;
        let mut policy =
            FilePolicy { writable: self.writable(level), substitutes, ..FilePolicy::default() };

        let mut hidden = self.hidden_paths();
        // A hidden path in a writable folder slows a command down, so it is kept only if it exists.
        hidden.hidden.retain(|path| !policy.is_writable(path) || path.symlink_metadata().is_ok());
        if level > Autonomy::ReadOnly {
            let hidden_and_writable = Vec::from_iter(
                hidden.hidden.iter().filter(|path| policy.is_writable(path)).cloned(),
            );
            policy.protected = self.protected_paths(&policy.writable, &hidden_and_writable)?;
        }
        Ok(FilePolicy { hidden, ..policy })
    }

    /// How git is configured to sign commits in this project, if at all.
    pub fn commit_signing(&self) -> io::Result<Option<CommitSigning>> {
        Ok(self.environment.git_settings(self.checkout())?.signing.clone())
    }

    /// The files of the project's checkout that differ between `revisions`. Empty if `folder` is
    /// not in that checkout, or if git does not know the revisions.
    pub(crate) fn files_changed_between(
        &self,
        folder: &Path,
        revisions: &[String],
    ) -> Vec<PathBuf> {
        let top = self.checkout();
        if Repository::discover(&normalize_lexically(folder))
            .is_none_or(|repository| repository.root != top)
        {
            return Vec::new();
        }

        let mut git = git_settings::git_command(&self.environment.variables, top);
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

    /// For a worktree that Troupe made, the user's own checkout, unless that contains the user's
    /// home.
    pub fn main_checkout(&self) -> Option<&Path> {
        let top = &self.repository.as_ref()?.source.as_ref()?.main_checkout;
        self.environment.home.as_ref().is_none_or(|home| !home.starts_with(top)).then_some(top)
    }

    /// The session's folder, followed by the folders of its ancestors.
    pub fn session_folders(&self) -> &[PathBuf] {
        &self.session_folders
    }

    fn checkout(&self) -> &Path {
        self.repository.as_ref().map_or(&self.project, |repository| &repository.root)
    }

    fn writable(&self, level: Autonomy) -> Vec<PathBuf> {
        let mut writable = vec![self.temporary(level).to_owned()];
        if level >= Autonomy::Low {
            writable.push(self.project.clone());
            writable.extend(self.environment.writable(&self.project));
        }
        if level >= Autonomy::Medium {
            writable.extend(BUILD_DEVICES.map(PathBuf::from));
            // From a worktree, a virtual environment in the user's checkout is not a cache to
            // share.
            let is_in_main_checkout =
                |path: &Path| self.main_checkout().is_some_and(|top| path.starts_with(top));
            writable.extend(
                self.environment.caches(&self.project).filter(|path| !is_in_main_checkout(path)),
            );
            if let Some(repository) = &self.repository {
                writable.push(repository.git_writable_folder().to_owned());
                writable.extend(repository.workspace_build_outputs(&self.project));
            }
        }
        writable
    }

    /// The paths inside `writable` that must not be changed. They include the `hidden` paths.
    fn protected_paths(
        &self,
        writable: &[PathBuf],
        hidden: &[PathBuf],
    ) -> io::Result<ProtectedPaths> {
        let user_environment = &self.environment;
        let git = user_environment.git_settings(self.checkout())?;
        let mut protected = ProtectedPaths {
            git: user_environment.variables.find_program("git"),
            ..ProtectedPaths::default()
        };

        protected.projects.push(self.project.clone());
        protected
            .projects
            .extend(user_environment.writable(&self.project).filter(|path| path.is_dir()));
        if let Some(repository) = &self.repository {
            protected.git_folders.push(repository.common_git_folder.clone());
            // A shared temporary folder may hold the rest of the checkout.
            let is_writable =
                repository.source.is_some() || repository.root.starts_with(&self.temporary);
            if repository.root != self.project && is_writable {
                protected.projects.push(repository.root.clone());
            }
        }
        protected.add_link_targets();

        let is_in_git =
            |file: &&PathBuf| protected.protection_of(file) == Some(Protection::GitConfig);
        let mut read_only =
            Vec::from_iter(git.files.iter().filter(|file| !is_in_git(file)).cloned());
        read_only.extend(
            git.hooks.as_ref().and_then(|hooks| real_path(&self.checkout().join(hooks)).ok()),
        );
        read_only.extend(hidden.iter().chain([&user_environment.troupe_home]).cloned());

        if writable.iter().any(|top| user_environment.contains_home_folder(top)) {
            let startup = STARTUP_FILES
                .split_whitespace()
                .filter_map(|path| user_environment.variables.expand(path));
            read_only.extend(
                startup
                    .chain(tool_settings::paths(&user_environment.variables))
                    .filter_map(|path| real_path(&path).ok()),
            );
            // This keeps the session's temporary folder writable inside Troupe's home.
            protected.projects.push(self.own_temporary.clone());
        }

        protected.listed.extend(read_only);
        protected.listed.retain(|path| writable.iter().any(|top| path.starts_with(top)));
        Ok(protected)
    }

    /// The session's own folders, which stay visible inside a hidden folder.
    fn own_folders(&self) -> impl Iterator<Item = &Path> {
        let repository = self.repository.iter().flat_map(|repository| {
            [&repository.root, &repository.common_git_folder]
                .into_iter()
                .chain(repository.borrowed_object_folders())
        });
        let visible =
            repository.chain(&self.session_folders).filter(|path| !self.is_listed_as_hidden(path));
        visible.chain([&self.project, &self.own_temporary]).map(PathBuf::as_path)
    }

    fn hidden_paths(&self) -> HiddenPaths {
        let credentials = self.environment.credentials();
        let children = self.children();
        let visible = credentials
            .visible
            .iter()
            .chain(&*children)
            .filter(|path| !self.is_listed_as_hidden(path));
        HiddenPaths {
            hidden: credentials.hidden.iter().chain(&self.environment.hidden).cloned().collect(),
            visible: visible.cloned().chain(self.own_folders().map(Path::to_owned)).collect(),
        }
    }

    /// Whether `confinement.hidden` covers `path`. A project inside a hidden folder stays visible.
    fn is_listed_as_hidden(&self, path: &Path) -> bool {
        let is_own = |top: &Path| path.starts_with(&self.project) && self.project.starts_with(top);
        self.environment.hidden.iter().any(|top| path.starts_with(top) && !is_own(top))
    }

    /// Why `path`, whose links are resolved, is hidden. `None` if it is visible.
    pub(crate) fn hidden_reason(&self, path: &Path) -> Option<HiddenReason> {
        if self.is_listed_as_hidden(path) {
            return Some(HiddenReason::Listed);
        }
        let credentials = self.environment.credentials();
        let visible = credentials.visible.iter().map(PathBuf::as_path).chain(self.own_folders());
        let is_hidden = HiddenPaths::is_hidden_by(
            path,
            credentials.hidden.iter().map(PathBuf::as_path),
            visible,
        ) && !path.ancestors().any(|folder| self.children().contains(folder));
        is_hidden.then_some(HiddenReason::Credentials)
    }

    /// Whether a search at level `auto` must skip `path`, whose links are resolved. The search was
    /// allowed to start at `start`.
    pub fn is_hidden_from_search(&self, path: &Path, start: &Path, auto: Autonomy) -> bool {
        match self.hidden_reason(path) {
            Some(HiddenReason::Credentials) => {
                auto < Autonomy::High && self.hidden_reason(start).is_none()
            }
            hidden_reason => hidden_reason.is_some(),
        }
    }

    /// The folders that the config makes as writable as the project.
    pub fn extra_writable_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.environment.writable(&self.project)
    }

    /// The paths that are protected from the file tools and from commands that name them.
    pub(crate) fn protected_from_edits(&self) -> io::Result<ProtectedPaths> {
        self.protected_paths(&self.writable(Autonomy::Low), &[])
    }

    /// The level needed to write `path`, whose links are resolved, and the reason.
    pub(crate) fn level_to_write(
        &self,
        path: &Path,
        by_command: bool,
        protected: &ProtectedPaths,
    ) -> (Autonomy, &'static str) {
        if path.starts_with(&self.own_temporary) {
            return (Autonomy::Low, "it is temporary");
        }

        let mut project_roots =
            [self.project.clone()].into_iter().chain(self.environment.writable(&self.project));
        if let Some(root) = project_roots.find(|root| path.starts_with(root)) {
            if path.strip_prefix(&root).is_ok_and(has_git_component) {
                return (Autonomy::High, "it is git's own");
            }
            return match protected.protection_of(path) {
                Some(Protection::ReadOnly | Protection::GitConfig) => (
                    Autonomy::High,
                    "it is a hook or a setting, which can run commands outside the sandbox",
                ),
                _ => (Autonomy::Low, "it is in the project"),
            };
        }

        if path.starts_with(&self.temporary) {
            return (Autonomy::Low, "it is temporary");
        }
        if by_command {
            let writable = self.writable(Autonomy::Medium);
            if writable.iter().any(|root| path.starts_with(root) && !has_git_component(root)) {
                return (Autonomy::Medium, "it is a tool's cache");
            }
        }
        if path.starts_with(&self.environment.temporary) {
            return (Autonomy::High, "it is outside the project; temporary files go in $TMPDIR");
        }
        (Autonomy::High, "it is outside the project")
    }
}

fn has_git_component(path: &Path) -> bool {
    // Some file systems ignore case.
    path.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

/// Whether any word of `command` is in the space-separated list `programs`.
fn mentions_any_program(command: &str, programs: &str) -> bool {
    let mut words = command.split(|letter: char| !letter.is_alphanumeric());
    words.any(|word| crate::programs::is_listed(programs, word))
}
