//! A project's own settings apply only while they are unchanged since the user trusted them.

mod claude_files;
mod hook_scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use troupe_config::{ClaudeSettings, ConfigError, ConfigLayer};
use troupe_core::policy::{Hook, SettingsOwner};
use troupe_core::{Digest, PinnedFiles};
use troupe_journal::disk;

pub use self::claude_files::ClaudeFiles;
use self::claude_files::PROJECT_FILES;
use self::hook_scripts::{CLAUDE_HOOKS, TROUPE_HOOKS};
pub use self::hook_scripts::{PROJECT_VARIABLES, TRUSTED_ROOT_VARIABLE, trusted_command};
use crate::paths::real_path_or_given;

const CONFIG_FILE: &str = ".troupe/config.toml";
const MCP_FILE: &str = ".mcp.json";

/// Why a project's settings cannot be used, or why trust in them cannot be saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    /// The settings changed after they were trusted. This is an error because continuing without
    /// them would drop their restrictions too.
    #[error(
        "{} changed since you trusted {}; look it over, then run `troupe trust` there, or \
         `troupe trust --revoke` to go on without the project's settings",
        files.join(", "), root.display()
    )]
    Changed {
        /// The project's root.
        root: PathBuf,
        /// The files that were changed, added or removed.
        files: Vec<String>,
    },
    /// The project's config is invalid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file cannot be read or written.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
}

fn io_error_at(path: &Path) -> impl Fn(io::Error) -> TrustError {
    move |source| TrustError::Io { path: path.into(), source }
}

/// A snapshot of a project's settings.
#[derive(Clone, Debug)]
pub struct ProjectSettings {
    /// The folder that holds the settings.
    pub root: PathBuf,
    /// The project's `.troupe/config.toml`.
    pub layer: ConfigLayer,
    /// The content of the project's `.mcp.json`.
    pub mcp_json: Option<Vec<u8>>,
    /// The project's settings for Claude Code, if trust covers them.
    pub claude: Vec<ClaudeSettings>,
    /// The digests of the settings files and hook scripts, by path relative to the root.
    pins: PinnedDigests,
}

type PinnedDigests = BTreeMap<String, Digest>;

impl ProjectSettings {
    /// Finds the nearest folder with settings, from `folder` up to the root of its repository.
    pub fn find_root<'a>(folder: &'a Path, troupe_home: &Path) -> Option<&'a Path> {
        let top =
            folder.ancestors().find(|ancestor| ancestor.join(".git").exists()).unwrap_or(folder);
        let candidates = || folder.ancestors().take_while(|root| root.starts_with(top));
        let is_user_home = |root: &Path| {
            real_path_or_given(&root.join(".troupe")) == real_path_or_given(troupe_home)
        };

        for root in candidates() {
            if (Self::has_config(root) && !is_user_home(root)) || root.join(MCP_FILE).exists() {
                return Some(root);
            }
        }

        // Claude Code leaves a local file in any folder, which must not hide the project's
        // settings.
        PROJECT_FILES.into_iter().find_map(|name| {
            candidates().find(|root| root.join(name).exists() && !is_user_home(root))
        })
    }

    /// Whether `root` has a Troupe config, rather than only a list of MCP servers.
    pub fn has_config(root: &Path) -> bool {
        root.join(CONFIG_FILE).exists()
    }

    /// The settings in `root` that only Troupe reads, if it has any.
    pub fn troupe_settings_path(root: &Path) -> Option<PathBuf> {
        let name = if Self::has_config(root) { ".troupe" } else { MCP_FILE };
        Some(root.join(name)).filter(|path| path.exists())
    }

    /// Reads the settings in `root`, trusted or not.
    pub fn read(root: &Path) -> Result<Self, TrustError> {
        Self::read_settings(root, true)
    }

    fn read_settings(root: &Path, covers_claude: bool) -> Result<Self, TrustError> {
        let config = read_if_file(&root.join(CONFIG_FILE))?;
        let layer =
            ConfigLayer::parse(&root.join(CONFIG_FILE), config.as_deref().unwrap_or_default())?;
        let mut pins =
            PinnedDigests::from_iter(config.map(|bytes| (CONFIG_FILE.into(), Digest::of(bytes))));

        let servers = read_if_file(&root.join(MCP_FILE))?;
        if let Some(bytes) = &servers {
            pins.insert(MCP_FILE.into(), digest(&root.join(MCP_FILE), bytes));
        }

        let mut claude = Vec::new();
        for name in PROJECT_FILES.into_iter().filter(|_| covers_claude) {
            let path = root.join(name);
            let Some(bytes) = read_if_file(&path)? else { continue };
            claude.push(ClaudeSettings::parse(&path, &bytes, SettingsOwner::Project)?);
            pins.insert(name.into(), Digest::of(bytes));
        }

        let mut project = Self { root: root.into(), layer, mcp_json: servers, claude, pins };
        let mut names = hook_scripts::list_hook_files(root, TROUPE_HOOKS);
        if !project.claude.is_empty() {
            names.extend(hook_scripts::list_hook_files(root, CLAUDE_HOOKS));
        }
        names.extend(project.hooks().flat_map(|hook| hook_scripts::scripts_run_by(hook, root)));
        for name in names {
            if let Some(digest) = digest_file(&root.join(&name))? {
                project.pins.entry(name).or_insert(digest);
            }
        }
        Ok(project)
    }

    /// The project's hooks, with Troupe's before Claude Code's.
    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        let own = self.layer.config.hooks.all().map(|(_, hook)| hook);
        own.chain(claude_files::enabled_hooks(&self.claude))
    }

    /// The files that trusting the project covers.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.pins.keys().map(String::as_str)
    }

    /// The digests of those files at the time of the snapshot.
    pub fn pinned_files(&self) -> PinnedFiles {
        PinnedFiles { root: self.root.clone(), files: self.pins.clone() }
    }
}

pub(crate) fn digest_file(path: &Path) -> Result<Option<Digest>, TrustError> {
    Ok(read_if_file(path)?.map(|bytes| digest(path, &bytes)))
}

/// Hashes a file's executable bit with its content, because a hook that cannot be run guards
/// nothing.
fn digest(path: &Path, content: &[u8]) -> Digest {
    let is_program = path.metadata().is_ok_and(|file| file.mode() & 0o100 != 0);
    Digest::of([&[u8::from(is_program)], content].concat())
}

/// Returns the content of `path`, or `None` if it is not a regular file.
pub(crate) fn read_if_file(path: &Path) -> Result<Option<Vec<u8>>, TrustError> {
    // Opening a pipe would wait for ever.
    match path.metadata() {
        Ok(file) if file.is_file() => disk::read(path).map(Some).map_err(io_error_at(path)),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(io_error_at(path)(error))
        }
        _ => Ok(None),
    }
}

/// The projects that the user trusts. Each project has its own file, which is replaced atomically,
/// so any number of processes can save at once.
#[derive(Clone, Debug)]
pub struct TrustStore(PathBuf);

#[derive(Serialize, Deserialize)]
struct TrustRecord {
    root: String,
    files: PinnedDigests,
    /// Whether the user was also shown Claude Code's settings. If not, those are not trusted yet.
    #[serde(default)]
    covers_claude: bool,
}

impl TrustStore {
    /// The store in Troupe's `home`.
    pub fn new(home: &Path) -> Self {
        Self(home.join("trust"))
    }

    /// Finds the nearest trusted folder at or above `folder`. An agent cannot hide it by adding
    /// nearer settings or a repository in between.
    pub fn find_trusted_root<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        folder.ancestors().find(|root| self.file(root).exists())
    }

    /// Reads the settings of the trusted folder `root`, and fails if they have changed.
    pub fn open(&self, root: &Path) -> Result<ProjectSettings, TrustError> {
        let file = self.file(root);
        let grant = std::fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let TrustRecord { files: trusted_pins, covers_claude, .. } =
            grant.map_err(io_error_at(&file))?;
        let project = ProjectSettings::read_settings(root, covers_claude)?;

        let names = BTreeSet::from_iter(trusted_pins.keys().chain(project.pins.keys()));
        let files = Vec::from_iter(
            names
                .into_iter()
                .filter(|name| trusted_pins.get(*name) != project.pins.get(*name))
                .cloned(),
        );
        if files.is_empty() {
            Ok(project)
        } else {
            Err(TrustError::Changed { root: root.into(), files })
        }
    }

    /// Trusts `project` as it was read.
    pub fn grant(&self, project: &ProjectSettings) -> Result<(), TrustError> {
        let grant = TrustRecord {
            root: project.root.to_string_lossy().into(),
            files: project.pins.clone(),
            covers_claude: true,
        };
        let file = self.file(&project.root);
        let save = || {
            disk::make_private_folder(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(&serde_json::to_vec_pretty(&grant)?)?;
            draft.as_file().sync_all()?;
            draft.persist(&file).map(drop).map_err(|error| error.error)
        };
        save().map_err(io_error_at(&file))
    }

    /// Stops trusting `root`.
    pub fn revoke(&self, root: &Path) -> Result<(), TrustError> {
        let file = self.file(root);
        std::fs::remove_file(&file).map_err(io_error_at(&file))
    }

    fn file(&self, root: &Path) -> PathBuf {
        self.0.join(format!("{}.json", Digest::of(root.as_os_str().as_encoded_bytes())))
    }
}
