//! Where a session may write at each level.

mod caches;
mod repository;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use caches::Surroundings;
pub use repository::Repository;
use troupe_core::Autonomy;

use crate::confinement::Blind;
use crate::programs::GitBounds;
use crate::{Confinement, Reach};

/// Folders whose files make programs run, or decide what agents may do.
const GUARDED: [&str; 3] = [".git", ".troupe", ".mcp.json"];
/// Builds and test runners keep shared memory and terminals here.
const FOR_BUILDS: [&str; 3] = ["/dev/shm", "/dev/ptmx", "/dev/pts"];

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
}

impl Places {
    /// `own_temporary` is a folder for this session alone. It and `project` have their links resolved.
    pub fn new(
        project: PathBuf,
        repository: Option<Repository>,
        surroundings: Arc<Surroundings>,
        own_temporary: PathBuf,
    ) -> Self {
        // Landlock cannot take a folder out of one that it grants.
        let kept = [
            Some(&surroundings.troupe_home),
            surroundings.home.as_ref(),
            repository.as_ref().and_then(Repository::elsewhere),
        ];
        let is_shared = !(kept.into_iter().flatten().chain(&surroundings.hidden))
            .any(|it| it.starts_with(&surroundings.temporary));
        let temporary = if is_shared { &surroundings.temporary } else { &own_temporary }.clone();
        Self { project, surroundings, repository, temporary, own_temporary }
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
            one_branch: repository.is_some_and(|it| it.elsewhere().is_some()),
            one_folder: repository.is_some_and(|it| it.top != self.project),
        }
    }

    /// The `$TMPDIR` of a command that runs at `level`.
    pub fn temporary(&self, level: Autonomy) -> &Path {
        if level == Autonomy::ReadOnly { &self.own_temporary } else { &self.temporary }
    }

    /// Makes the folders that `command` may need at `level`, and could not make for itself.
    pub fn prepare(&self, level: Autonomy, command: &str) -> io::Result<()> {
        if level >= Autonomy::Medium {
            self.surroundings.make_caches(command);
        }
        std::fs::create_dir_all(self.temporary(level))
    }

    /// What holds a command that runs at `level`, which is below `high`.
    pub fn confinement(&self, level: Autonomy) -> Confinement {
        let mut writable = vec![self.temporary(level).to_owned()];
        if level >= Autonomy::Low {
            writable.push(self.project.clone());
            writable.extend(self.surroundings.writable(&self.project));
        }
        if level >= Autonomy::Medium {
            writable.extend(FOR_BUILDS.map(PathBuf::from));
            writable.extend(self.surroundings.caches(&self.project));
            if let Some(repository) = &self.repository {
                writable.extend(repository.for_commits());
                writable.extend(repository.for_builds(&self.project));
            }
        }
        let reach = match level {
            Autonomy::ReadOnly => Reach::Nothing,
            Autonomy::Low => Reach::Attributes,
            Autonomy::Medium | Autonomy::High => Reach::Others,
        };
        let blind =
            Blind { hidden: self.surroundings.hidden.clone(), project: self.project.clone() };
        Confinement { writable, reach, blind: self.has_hidden().then_some(blind) }
    }

    /// Whether any path is kept from it.
    pub(crate) fn has_hidden(&self) -> bool {
        !self.surroundings.hidden.is_empty()
    }

    /// Whether the real `path` is. A project inside a hidden folder is still in view.
    pub fn hides(&self, path: &Path) -> bool {
        let is_own = |top: &Path| path.starts_with(&self.project) && self.project.starts_with(top);
        self.surroundings.hidden.iter().any(|top| path.starts_with(top) && !is_own(top))
    }

    /// The level that writing the real `path` needs, and what kind of place it is.
    pub(crate) fn level_of(&self, path: &Path, by_command: bool) -> (Autonomy, &'static str) {
        let is_guarded = |inside: &Path| {
            // Some file systems ignore case.
            inside.iter().any(|part| GUARDED.iter().any(|name| part.eq_ignore_ascii_case(name)))
        };
        let troupe_home = &self.surroundings.troupe_home;
        let is_troupes = |top: &Path| path.starts_with(troupe_home) && troupe_home.starts_with(top);
        let writable = self.surroundings.writable(&self.project);
        match [self.project.clone()].into_iter().chain(writable).find(|top| path.starts_with(top)) {
            _ if by_command && path.starts_with(&self.own_temporary) => {
                (Autonomy::Low, "it is temporary")
            }
            Some(top) if path.strip_prefix(&top).is_ok_and(is_guarded) || is_troupes(&top) => {
                (Autonomy::High, "it is git's or Troupe's own")
            }
            Some(_) => (Autonomy::Low, "it is in the project"),
            None if by_command && path.starts_with(&self.temporary) => {
                (Autonomy::Low, "it is temporary")
            }
            None if by_command
                && self
                    .confinement(Autonomy::Medium)
                    .writable
                    .iter()
                    .any(|it| path.starts_with(it) && !is_guarded(it)) =>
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
