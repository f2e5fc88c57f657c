//! A project's own settings count only as they were when the user trusted them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use troupe_core::config::{ConfigError, Layer};
use troupe_core::{Digest, disk};

use crate::places::tidy;
use crate::programs;
use crate::shell::{self, Part, Word};

const CONFIG: &str = ".troupe/config.toml";
const SERVERS: &str = ".mcp.json";
const HOOKS: &str = ".troupe/hooks";
/// The variables in which a hook is told the project's folder.
pub const PROJECT_VARIABLES: [&str; 3] =
    ["TROUPE_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "FACTORY_PROJECT_DIR"];
/// The first operand of one of these is a script, and so is any with one of those extensions.
const RUNNERS: &str = "sh bash zsh source . python python3 node bun deno tsx ruby perl uv poetry npx env exec timeout";
const EXTENSIONS: &str = "sh bash py js mjs cjs ts rb pl";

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
    /// Its config, MCP servers and hooks' scripts, by their paths from the root.
    pins: Pins,
}

type Pins = BTreeMap<String, Digest>;

impl Project {
    /// The nearest folder with settings, from `folder` up to the top of its repository.
    pub fn root_of<'a>(folder: &'a Path, troupe_home: &Path) -> Option<&'a Path> {
        let top = folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder);
        let is_users = |root: &Path| {
            root.join(".troupe").canonicalize().ok() == troupe_home.canonicalize().ok()
        };
        let mut folders = folder.ancestors().take_while(|it| it.starts_with(top));
        folders.find(|it| it.join(CONFIG).exists() && !is_users(it) || it.join(SERVERS).exists())
    }

    /// Whether `root` has a config, which says more than which MCP servers to use.
    pub fn has_config(root: &Path) -> bool {
        root.join(CONFIG).exists()
    }

    /// Reads the settings in `root`, trusted or not.
    pub fn read(root: &Path) -> Result<Self, TrustError> {
        let config = content(&root.join(CONFIG))?;
        let layer = Layer::parse(&root.join(CONFIG), config.as_deref().unwrap_or_default())?;
        let mut pins = Pins::from_iter(config.map(|it| (CONFIG.into(), Digest::of(it))));
        let scripts =
            layer.config.hooks.all().flat_map(|(_, hook)| scripts(&hook.command, root, root));
        for (name, path) in hook_files(root).into_iter().chain(scripts) {
            pins.extend(pin(&path)?.map(|it| (name, it)));
        }
        let servers = content(&root.join(SERVERS))?;
        pins.extend(servers.iter().map(|it| (SERVERS.into(), digest(&root.join(SERVERS), it))));
        Ok(Self { root: root.into(), layer, servers, pins })
    }

    /// The files that trust in it covers.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.pins.keys().map(String::as_str)
    }

    /// The first file that a hook's `command` would run from `folder`, and that is not as it was.
    pub fn changed_script(&self, command: &str, folder: &Path) -> Option<String> {
        let pinned = self.pins.keys().filter(|it| Path::new(it).starts_with(HOOKS));
        let pinned = pinned.map(|name| (name.clone(), self.root.join(name)));
        let mut files = hook_files(&self.root)
            .into_iter()
            .chain(pinned)
            .chain(scripts(command, &self.root, folder));
        let is_changed = |(name, path): &(String, PathBuf)| {
            !pin(path).is_ok_and(|now| now.as_ref() == self.pins.get(name))
        };
        files.find(is_changed).map(|(name, _)| name)
    }
}

fn pin(path: &Path) -> Result<Option<Digest>, TrustError> {
    Ok(content(path)?.map(|bytes| digest(path, &bytes)))
}

/// A hook that can no longer be run guards nothing, so whether it can is pinned with its content.
fn digest(path: &Path, content: &[u8]) -> Digest {
    let is_program = path.metadata().is_ok_and(|file| file.mode() & 0o100 != 0);
    Digest::of([&[u8::from(is_program)], content].concat())
}

/// What a file holds, if there is one.
fn content(path: &Path) -> Result<Option<Vec<u8>>, TrustError> {
    // Opening a pipe would wait for ever.
    match path.metadata() {
        Ok(file) if file.is_file() => disk::read(path).map(Some).map_err(at(path)),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(at(path)(error))
        }
        _ => Ok(None),
    }
}

/// All that is in the folder for hooks, three levels deep. Python writes its own cache there.
fn hook_files(root: &Path) -> Vec<(String, PathBuf)> {
    let folder = glob::Pattern::escape(&root.join(HOOKS).to_string_lossy());
    let found = ["*", "*/*", "*/*/*"]
        .into_iter()
        .flat_map(|it| glob::glob(&format!("{folder}/{it}")).into_iter().flatten().flatten());
    let named = |path: PathBuf| Some((path.strip_prefix(root).ok()?.to_str()?.to_owned(), path));
    found.filter(|path| !path.iter().any(|it| it == "__pycache__")).filter_map(named).collect()
}

/// The project's own scripts that `command` runs from `folder`, by their paths from the `root`.
fn scripts(command: &str, root: &Path, folder: &Path) -> Vec<(String, PathBuf)> {
    let known =
        |name: &str| root.to_str().filter(|_| PROJECT_VARIABLES.contains(&name)).map(Into::into);
    let (mut inside, mut scripts) = (PathBuf::new(), Vec::new());
    for part in shell::parse(command, &known).unwrap_or_default() {
        let Part::Run(words) = part else { continue };
        let Some((program, args)) = words.split_first() else { continue };
        let operands = args.iter().filter(|it| !it.is_flag()).filter_map(Word::literal);
        inside.extend(operands.clone().take(usize::from(program.is("cd"))));
        let is_runner = programs::name(program).is_some_and(|name| programs::listed(RUNNERS, name));
        let is_script = |text: &str| {
            text.starts_with("./")
                || text.rsplit_once('.').is_some_and(|(_, end)| programs::listed(EXTENSIONS, end))
        };
        let operands =
            operands.enumerate().filter(|(index, it)| is_runner && (*index == 0 || is_script(it)));
        for text in program
            .literal()
            .filter(|it| it.contains('/'))
            .into_iter()
            .chain(operands.map(|(_, it)| it))
        {
            let path = tidy(&root.join(&inside).join(text));
            let name = path.strip_prefix(root).ok().and_then(Path::to_str);
            scripts.extend(name.map(|name| (name.to_owned(), folder.join(&inside).join(text))));
        }
    }
    scripts
}

/// The projects that the user trusts. Each has a file of its own, which is replaced in one step, so
/// any number of processes can save at once.
#[derive(Clone, Debug)]
pub struct TrustStore(PathBuf);

#[derive(Serialize, Deserialize)]
struct Grant {
    root: String,
    files: Pins,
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
        let Grant { files: before, .. } = grant.map_err(at(&file))?;
        let project = Project::read(root)?;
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
        let grant =
            Grant { root: project.root.to_string_lossy().into(), files: project.pins.clone() };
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
