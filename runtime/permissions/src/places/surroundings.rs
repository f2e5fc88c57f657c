//! What the sessions of one project have around them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use troupe_core::config::{ConfinementConfig, ListedPath, NetworkMode};

use super::caches::WritablePlace;
use super::credentials::Credentials;
use super::git_settings::GitSettings;
use super::real_path;
use super::variables::PlaceVariables;
use super::watched::WatchedValue;

/// The user's folders and settings, as they bear on one project. Every path has its links resolved.
/// What takes a look at the disk is worked out when it is first needed.
#[derive(Debug)]
pub struct Surroundings {
    pub(crate) home: Option<PathBuf>,
    /// Troupe's own folder.
    pub troupe_home: PathBuf,
    /// What commands may connect to at `medium`.
    pub network: NetworkMode,
    /// The most memory that one command may use, in bytes.
    pub memory: Option<u64>,
    pub(super) temporary: PathBuf,
    pub(super) variables: PlaceVariables,
    pub(super) writable: Vec<WritablePlace>,
    /// What the user hides, and what the user takes out of the built-in list.
    pub(super) hidden: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) own_caches: Option<Vec<ListedPath>>,
    pub(super) caches: OnceLock<Vec<WritablePlace>>,
    pub(super) credentials: WatchedValue<Credentials>,
    pub(super) git_settings: WatchedValue<GitSettings>,
    pub(super) mirrors: WatchedValue<Vec<(String, u16)>>,
}

impl Surroundings {
    /// A listed path whose variable `env` lacks is left out.
    pub fn new(
        env: &HashMap<OsString, OsString>,
        troupe_home: &Path,
        config: &ConfinementConfig,
    ) -> Self {
        let variables = PlaceVariables::new(env);
        let real = |path: &Path| real_path(path).unwrap_or(path.into());
        let expand = |paths: &[ListedPath]| {
            Vec::from_iter(paths.iter().filter_map(|path| variables.expand(path.as_str())))
        };
        Self {
            home: variables.path("HOME").map(real),
            troupe_home: real(troupe_home),
            network: config.network.unwrap_or_default(),
            memory: config.memory.map(|size| size.as_u64()),
            temporary: real(variables.path("TMPDIR").unwrap_or("/tmp".as_ref())),
            writable: expand(&config.writable).into_iter().filter_map(WritablePlace::of).collect(),
            hidden: expand(&config.hidden).iter().map(|path| real(path)).collect(),
            readable: expand(&config.readable).iter().map(|path| real(path)).collect(),
            own_caches: config.caches.clone(),
            variables,
            caches: OnceLock::new(),
            credentials: WatchedValue::default(),
            git_settings: WatchedValue::default(),
            mirrors: WatchedValue::default(),
        }
    }

    /// The folder for what Troupe gives to confined commands, which they can read and not write.
    pub fn sandbox_files(&self) -> PathBuf {
        self.troupe_home.join("sandbox")
    }

    /// Whether the user's home or Troupe's is at or below `folder`.
    pub(super) fn holds_a_home(&self, folder: &Path) -> bool {
        self.home.iter().chain([&self.troupe_home]).any(|home| home.starts_with(folder))
    }
}
