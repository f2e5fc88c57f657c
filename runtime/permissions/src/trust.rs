//! A project's own settings count only as they were when the user trusted them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use troupe_core::config::{ClaudeSettings, ConfigError, Hook, Layer, SettingsOwner};
use troupe_core::{Digest, PinnedFiles, disk};

use crate::claude_files::{self, PROJECT_FILES};
use crate::hook_scripts::{self, CLAUDE_HOOKS, TROUPE_HOOKS};
use crate::real_path;

const CONFIG: &str = ".troupe/config.toml";
const SERVERS: &str = ".mcp.json";

/// Why a project's settings cannot be used, or trust in them cannot be kept.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    /// Going on without them would drop their restrictions too.
    #[error(
        "{} changed since you trusted {}; look it over, then run `troupe trust` there, or \
         `troupe trust --revoke` to go on without the project's settings",
        files.join(", "), root.display()
    )]
    Changed {
        /// The project.
        root: PathBuf,
        /// What was changed, added or removed.
        files: Vec<String>,
    },
    /// The project's config is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file cannot be read or written.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
}

fn at(path: &Path) -> impl Fn(io::Error) -> TrustError {
    move |source| TrustError::Io { path: path.into(), source }
}

/// A project's settings, as they were read once.
#[derive(Clone, Debug)]
pub struct Project {
    /// The folder that holds them.
    pub root: PathBuf,
    /// Its config.
    pub layer: Layer,
    /// Its `.mcp.json`.
    pub servers: Option<Vec<u8>>,
    /// Its settings for Claude Code, if trust covers them.
    pub claude: Vec<ClaudeSettings>,
    /// Its settings, MCP servers and hooks' scripts, by their paths from the root.
    pins: Pins,
}

type Pins = BTreeMap<String, Digest>;

impl Project {
    /// The nearest folder with settings, from `folder` up to the top of its repository.
    pub fn root_of<'a>(folder: &'a Path, troupe_home: &Path) -> Option<&'a Path> {
        let top = folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder);
        let real = |path: &Path| real_path(path).unwrap_or(path.into());
        let is_users = |root: &Path| real(&root.join(".troupe")) == real(troupe_home);
        let folders = || folder.ancestors().take_while(|root| root.starts_with(top));
        let has_troupes =
            |root: &&Path| Self::has_config(root) && !is_users(root) || root.join(SERVERS).exists();
        let with_file = |name| folders().find(|root| root.join(name).exists() && !is_users(root));
        // Claude Code leaves a local file in any folder, which must not hide the project's settings.
        folders().find(has_troupes).or_else(|| PROJECT_FILES.into_iter().find_map(with_file))
    }

    /// Whether `root` has a config, which says more than which MCP servers to use.
    pub fn has_config(root: &Path) -> bool {
        root.join(CONFIG).exists()
    }

    /// The settings in `root` that only Troupe reads, if it has any.
    pub fn own_settings(root: &Path) -> Option<PathBuf> {
        let name = if Self::has_config(root) { ".troupe" } else { SERVERS };
        Some(root.join(name)).filter(|path| path.exists())
    }

    /// Reads the settings in `root`, trusted or not.
    pub fn read(root: &Path) -> Result<Self, TrustError> {
        Self::read_covering(root, true)
    }

    fn read_covering(root: &Path, covers_claude: bool) -> Result<Self, TrustError> {
        let config = content(&root.join(CONFIG))?;
        let layer = Layer::parse(&root.join(CONFIG), config.as_deref().unwrap_or_default())?;
        let mut pins = Pins::from_iter(config.map(|bytes| (CONFIG.into(), Digest::of(bytes))));
        let servers = content(&root.join(SERVERS))?;
        pins.extend(
            servers.iter().map(|bytes| (SERVERS.into(), digest(&root.join(SERVERS), bytes))),
        );
        let mut claude = Vec::new();
        for name in PROJECT_FILES.into_iter().filter(|_| covers_claude) {
            let path = root.join(name);
            let Some(bytes) = content(&path)? else { continue };
            claude.push(ClaudeSettings::parse(&path, &bytes, SettingsOwner::Project)?);
            pins.insert(name.into(), Digest::of(bytes));
        }
        let mut project = Self { root: root.into(), layer, servers, claude, pins };
        let mut names = hook_scripts::files_in(root, TROUPE_HOOKS);
        if !project.claude.is_empty() {
            names.extend(hook_scripts::files_in(root, CLAUDE_HOOKS));
        }
        names.extend(project.hooks().flat_map(|hook| hook_scripts::run_by(hook, root)));
        for name in names {
            if let Some(digest) = pin(&root.join(&name))? {
                project.pins.entry(name).or_insert(digest);
            }
        }
        Ok(project)
    }

    /// Its hooks, Troupe's first.
    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        let own = self.layer.config.hooks.all().map(|(_, hook)| hook);
        own.chain(claude_files::enabled_hooks(&self.claude))
    }

    /// The files that trust in it covers.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.pins.keys().map(String::as_str)
    }

    /// Those files as they were read.
    pub fn pinned_files(&self) -> PinnedFiles {
        PinnedFiles { root: self.root.clone(), files: self.pins.clone() }
    }
}

pub(crate) fn pin(path: &Path) -> Result<Option<Digest>, TrustError> {
    Ok(content(path)?.map(|bytes| digest(path, &bytes)))
}

/// A hook that can no longer be run guards nothing, so whether it can is pinned with its content.
fn digest(path: &Path, content: &[u8]) -> Digest {
    let is_program = path.metadata().is_ok_and(|file| file.mode() & 0o100 != 0);
    Digest::of([&[u8::from(is_program)], content].concat())
}

/// What a file holds, if there is one.
pub(crate) fn content(path: &Path) -> Result<Option<Vec<u8>>, TrustError> {
    // Opening a pipe would wait for ever.
    match path.metadata() {
        Ok(file) if file.is_file() => disk::read(path).map(Some).map_err(at(path)),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(at(path)(error))
        }
        _ => Ok(None),
    }
}

/// The projects that the user trusts. Each has a file of its own, which is replaced in one step, so
/// any number of processes can save at once.
#[derive(Clone, Debug)]
pub struct TrustStore(PathBuf);

#[derive(Serialize, Deserialize)]
struct Grant {
    root: String,
    files: Pins,
    /// Whether the user was shown Claude Code's settings too. If not, they are not yet trusted.
    #[serde(default)]
    covers_claude: bool,
}

impl TrustStore {
    /// The one in Troupe's `home`.
    pub fn new(home: &Path) -> Self {
        Self(home.join("trust"))
    }

    /// The nearest trusted folder at or above `folder`. Settings that an agent has put nearer, or a
    /// repository that it has made in between, do not hide it.
    pub fn root_of<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        folder.ancestors().find(|root| self.file(root).exists())
    }

    /// The settings of the trusted folder `root`, which must be as they were.
    pub fn open(&self, root: &Path) -> Result<Project, TrustError> {
        let file = self.file(root);
        let grant = std::fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let Grant { files: before, covers_claude, .. } = grant.map_err(at(&file))?;
        let project = Project::read_covering(root, covers_claude)?;
        let names = std::collections::BTreeSet::from_iter(before.keys().chain(project.pins.keys()));
        let files = Vec::from_iter(
            names.into_iter().filter(|it| before.get(*it) != project.pins.get(*it)).cloned(),
        );
        if files.is_empty() {
            Ok(project)
        } else {
            Err(TrustError::Changed { root: root.into(), files })
        }
    }

    /// Trusts `project` as it was read.
    pub fn grant(&self, project: &Project) -> Result<(), TrustError> {
        let grant = Grant {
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
            draft.persist(&file).map(drop).map_err(|it| it.error)
        };
        save().map_err(at(&file))
    }

    /// Trusts `root` no longer.
    pub fn revoke(&self, root: &Path) -> Result<(), TrustError> {
        let file = self.file(root);
        std::fs::remove_file(&file).map_err(at(&file))
    }

    fn file(&self, root: &Path) -> PathBuf {
        self.0.join(format!("{}.json", Digest::of(root.as_os_str().as_encoded_bytes())))
    }
}
