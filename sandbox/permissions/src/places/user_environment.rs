//! The user's folders and settings that the sessions of one project share.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use troupe_core::Digest;
use troupe_core::policy::{ConfigPath, ConfinementConfig, NetworkMode};
use troupe_journal::disk;

use super::caches::{Caches, WritablePath};
use super::credentials::Credentials;
use super::file_cache::FileBackedCache;
use super::git_settings::GitSettings;
use super::variables::PathVariables;
use super::{Repository, mentions_any_program, tool_settings};
use crate::paths::real_path_or_given;
use crate::rules::matches_host;

/// The user's folders and settings, as they apply to one project. Every path has its links
/// resolved. Anything that needs a search of the disk is computed on first use.
#[derive(Debug)]
pub struct UserEnvironment {
    pub(crate) home: Option<PathBuf>,
    /// Troupe's own folder.
    pub troupe_home: PathBuf,
    /// What commands may connect to at `medium`.
    pub network: NetworkMode,
    /// The most memory that one command may use, in bytes.
    pub max_memory_bytes: Option<u64>,
    pub(super) temporary: PathBuf,
    pub(super) variables: PathVariables,
    pub(super) writable: Vec<WritablePath>,
    /// The paths in `confinement.hidden`.
    pub(super) hidden: Vec<PathBuf>,
    /// The paths in `confinement.readable`, which override the built-in hidden paths.
    pub(super) readable: Vec<PathBuf>,
    caches: Caches,
    resolved_caches: OnceLock<Vec<WritablePath>>,
    credentials: FileBackedCache<Credentials>,
    git_settings: FileBackedCache<GitSettings>,
    mirrors: FileBackedCache<Vec<(String, u16)>>,
}

impl UserEnvironment {
    /// A configured path is ignored if it uses a variable that `env` lacks.
    pub fn new(
        env: &HashMap<OsString, OsString>,
        troupe_home: &Path,
        config: &ConfinementConfig,
    ) -> Self {
        let variables = PathVariables::new(env);
        let expand = |paths: &[ConfigPath]| {
            Vec::from_iter(paths.iter().filter_map(|path| variables.expand(path.as_str())))
        };
        Self {
            home: variables.path("HOME").map(real_path_or_given),
            troupe_home: real_path_or_given(troupe_home),
            network: config.network.unwrap_or_default(),
            max_memory_bytes: config.memory.map(|size| size.as_u64()),
            temporary: real_path_or_given(variables.path("TMPDIR").unwrap_or("/tmp".as_ref())),
            writable: expand(&config.writable)
                .into_iter()
                .filter_map(WritablePath::resolve)
                .collect(),
            hidden: expand(&config.hidden).iter().map(|path| real_path_or_given(path)).collect(),
            readable: expand(&config.readable)
                .iter()
                .map(|path| real_path_or_given(path))
                .collect(),
            caches: Caches::new(config.caches.as_deref(), &variables),
            variables,
            resolved_caches: OnceLock::new(),
            credentials: FileBackedCache::default(),
            git_settings: FileBackedCache::default(),
            mirrors: FileBackedCache::default(),
        }
    }

    /// The folder for files that Troupe gives to confined commands, which they can read but not
    /// write.
    pub fn sandbox_files_folder(&self) -> PathBuf {
        self.troupe_home.join("sandbox")
    }

    /// Whether the user's home or Troupe's is at or below `folder`.
    pub(super) fn contains_home_folder(&self, folder: &Path) -> bool {
        self.home.iter().chain([&self.troupe_home]).any(|home| home.starts_with(folder))
    }
    pub(super) fn is_made_readable(&self, path: &Path) -> bool {
        self.readable.iter().any(|readable| path.starts_with(readable))
    }

    /// Resolves only the home folder in `path`, which saves a lookup for each of the many paths
    /// that do not exist.
    pub(super) fn below_real_home(&self, path: PathBuf) -> PathBuf {
        if let Some(home) = self.variables.path("HOME")
            && let Ok(inside) = path.strip_prefix(home)
            && let Some(real_home) = &self.home
        {
            return real_home.join(inside);
        }
        path
    }

    /// The paths in `confinement.writable` that are outside `project`.
    pub(super) fn writable(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        self.writable.iter().filter_map(move |place| place.for_project(project))
    }

    /// The caches that are outside `project`.
    pub(super) fn caches(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        let caches = self.resolved_caches.get_or_init(|| {
            // A variable may name far more than a cache.
            self.caches.resolve().filter(|place| !self.contains_home_folder(&place.real)).collect()
        });
        caches.iter().filter_map(move |place| place.for_project(project))
    }

    /// The folders that a confined command of any session in `project` may write, apart from the
    /// session's own.
    pub fn writable_folders(&self, project: &Path) -> Vec<PathBuf> {
        // From a subfolder, builds also write to the checkout's shared output folders.
        let checkout = Repository::discover(project).map(|repository| repository.root);
        let shared = checkout.into_iter().chain([self.temporary.clone()]);
        let shared = shared.filter(|folder| !self.contains_home_folder(folder));
        let own = [project.to_owned()].into_iter().chain(self.writable(project));
        own.chain(self.caches(project)).chain(shared).collect()
    }

    pub(super) fn create_caches_for(&self, command: &str) {
        self.caches.create_for(command);
    }

    pub(super) fn credentials(&self) -> Arc<Credentials> {
        self.credentials.get(|| (Credentials::find(self), Credentials::dependencies(self)))
    }

    /// Writes redacted copies of the hidden settings files that a variable can redirect. Returns
    /// each variable with its copy.
    pub(super) fn redacted_settings(&self) -> io::Result<Vec<(&'static str, PathBuf)>> {
        let mut variables = Vec::new();
        for settings in &self.credentials().redacted {
            if let Some(variable) = settings.file.variable {
                variables.push((variable, self.write_sandbox_file(&settings.content)?));
            }
        }
        Ok(variables)
    }

    /// Writes the redacted copies that `command` gets when it opens a hidden settings file. Returns
    /// each hidden file with its copy.
    pub(super) fn substitutes(&self, command: &str) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut substitutes = Vec::new();
        for settings in &self.credentials().redacted {
            if mentions_any_program(command, settings.file.programs) {
                substitutes
                    .push((settings.real.clone(), self.write_sandbox_file(&settings.content)?));
            }
        }
        Ok(substitutes)
    }

    /// Writes `content` to a file that confined commands can read and run, and returns its path.
    pub fn write_sandbox_file(&self, content: &str) -> io::Result<PathBuf> {
        let folder = self.sandbox_files_folder();
        let path = folder.join(Digest::of(content).to_string());
        if std::fs::read(&path).is_ok_and(|bytes| bytes == content.as_bytes()) {
            return Ok(path);
        }

        disk::make_private_folder(&folder)?;
        let mut draft = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o700))
            .tempfile_in(&folder)?;
        draft.write_all(content.as_bytes())?;
        draft.into_temp_path().persist(&path)?;
        Ok(path)
    }

    /// `folder` is the root of a checkout. All of a project's checkouts share their settings.
    pub(super) fn git_settings(&self, folder: &Path) -> io::Result<Arc<GitSettings>> {
        self.git_settings.try_get(|| {
            let settings = GitSettings::read(&self.variables, folder)?;
            let mut dependencies = settings.files.clone();
            dependencies.extend(self.variables.expand("~/.gitconfig"));
            Ok((settings, dependencies))
        })
    }

    /// Whether the user's own settings send a package manager to `host`. A project's settings do
    /// not count, since an agent can write them.
    pub(crate) fn is_mirror(&self, host: &str, port: u16) -> bool {
        let mirrors = self.mirrors.get(|| {
            (
                tool_settings::find_mirrors(&self.variables),
                tool_settings::paths(&self.variables).collect(),
            )
        });
        mirrors
            .iter()
            .any(|(mirror, mirror_port)| *mirror_port == port && matches_host(mirror, host, port))
    }
}
