//! The folders outside a project that its commands may write.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use troupe_core::config::{ConfinementConfig, NetworkMode};

use super::{real_path, tidy};

/// Each tool's downloads and locks, and never its settings or its programs. A confined command cannot
/// make these, so those that end in `/` are made for one that names the tool.
const CACHES: [(&str, &str); 11] = [
    (
        "cargo",
        "$CARGO_HOME/registry/ $CARGO_HOME/git/ $CARGO_TARGET_DIR/ $CARGO_HOME/.package-cache \
         $CARGO_HOME/.package-cache-mutate $CARGO_HOME/.global-cache",
    ),
    ("pip pip3 uv uvx poetry go yarn pnpm deno make", "$XDG_CACHE_HOME/"),
    ("npm npx", "$npm_config_cache/"),
    ("pnpm", "~/.local/share/pnpm/store/"),
    ("yarn", "~/.yarn/berry/"),
    ("bun bunx", "~/.bun/install/cache/"),
    ("pip pip3 uv", "$VIRTUAL_ENV $PIP_CACHE_DIR/ $UV_CACHE_DIR/"),
    ("go", "$GOPATH/pkg/ $GOMODCACHE/ $GOCACHE/"),
    ("mvn mvnw", "~/.m2/repository/ ~/.m2/wrapper/"),
    (
        "gradle gradlew",
        "~/.gradle/caches/ ~/.gradle/daemon/ ~/.gradle/native/ ~/.gradle/wrapper/ ~/.gradle/.tmp/",
    ),
    ("dotnet", "~/.nuget/packages/"),
];
/// What those variables stand for where they are not set.
const USUAL: [(&str, &str); 4] = [
    ("CARGO_HOME", ".cargo"),
    ("XDG_CACHE_HOME", ".cache"),
    ("npm_config_cache", ".npm"),
    ("GOPATH", "go"),
];

/// What the sessions of one project have around them. Every path has its links resolved.
#[derive(Debug)]
pub struct Surroundings {
    pub(crate) home: Option<PathBuf>,
    /// Troupe's own folder.
    pub troupe_home: PathBuf,
    pub(crate) network: NetworkMode,
    pub(super) temporary: PathBuf,
    writable: Vec<Place>,
    pub(super) hidden: Vec<PathBuf>,
    /// Each with the programs that it is made for.
    listed_caches: Vec<(&'static str, PathBuf)>,
    caches: OnceLock<Vec<Place>>,
}

/// A path as it was listed, and as it really is.
#[derive(Debug)]
struct Place(PathBuf, PathBuf);

impl Surroundings {
    /// A listed path whose variable `env` lacks is left out.
    pub fn new(
        env: &HashMap<OsString, OsString>,
        troupe_home: &Path,
        ConfinementConfig { writable, caches, hidden, network, .. }: &ConfinementConfig,
    ) -> Self {
        let var =
            |name: &str| env.get(OsStr::new(name)).filter(|it| !it.is_empty()).map(PathBuf::from);
        let expand = |text: &str| {
            let (first, rest) = text.split_once('/').unwrap_or((text, ""));
            let usual = |name| Some(var("HOME")?.join(USUAL.iter().find(|(it, _)| *it == name)?.1));
            let mut path = match first.strip_prefix('$') {
                Some(name) => var(name).or_else(|| usual(name))?.join(rest),
                None if first == "~" => var("HOME")?.join(rest),
                None => text.into(),
            };
            if !text.ends_with('/') {
                path = path.components().collect();
            }
            Some(path).filter(|path| path.is_absolute())
        };
        let built_in =
            CACHES.iter().flat_map(|(program, paths)| paths.split(' ').map(|it| (*program, it)));
        let listed = caches.as_ref().map_or(built_in.collect(), |own| {
            Vec::from_iter(own.iter().map(|it| ("", it.as_str())))
        });
        let real = |path: PathBuf| real_path(&path).unwrap_or(path);
        Self {
            home: var("HOME").map(real),
            troupe_home: real(troupe_home.into()),
            network: network.unwrap_or_default(),
            temporary: real(var("TMPDIR").unwrap_or("/tmp".into())),
            writable: writable.iter().filter_map(|it| Place::of(expand(it.as_str())?)).collect(),
            hidden: hidden.iter().filter_map(|it| expand(it.as_str())).map(real).collect(),
            listed_caches: listed
                .into_iter()
                .filter_map(|(program, it)| Some((program, expand(it)?)))
                .collect(),
            caches: OnceLock::new(),
        }
    }

    pub(super) fn writable(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        self.writable.iter().filter_map(move |place| place.for_project(project))
    }

    /// Makes the caches of the tools that `command` names.
    pub(super) fn make_caches(&self, command: &str) {
        let words = HashSet::<_>::from_iter(command.split(|it: char| !it.is_alphanumeric()));
        for (programs, path) in &self.listed_caches {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            if is_folder && programs.split_whitespace().any(|it| words.contains(it)) {
                let _ = std::fs::create_dir_all(path);
            }
        }
    }

    pub(super) fn caches(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        // A variable may name far more than a cache.
        let is_narrow = |Place(_, real): &Place| {
            !self.home.iter().chain([&self.troupe_home]).any(|it| it.starts_with(real))
        };
        let places = self.listed_caches.iter().filter_map(|(_, path)| Place::of(path.clone()));
        let caches = self.caches.get_or_init(|| places.filter(is_narrow).collect());
        caches.iter().filter_map(move |place| place.for_project(project))
    }
}

impl Place {
    fn of(listed: PathBuf) -> Option<Self> {
        real_path(&listed).ok().map(|real| Self(tidy(&listed), real))
    }

    /// One that lies in the project is writable anyway, and an agent could make it a link to anywhere.
    fn for_project(&self, project: &Path) -> Option<PathBuf> {
        let Self(listed, real) = self;
        let is_inside = |it: &Path| it.canonicalize().is_ok_and(|it| it.starts_with(project));
        let is_own = listed.starts_with(project)
            || listed != real && listed.ancestors().skip(1).any(is_inside);
        (!is_own).then(|| real.clone())
    }
}
