//! The folders outside a project that its commands may write.

use std::path::{Path, PathBuf};

use troupe_core::policy::ConfigPath;

use super::mentions_any_program;
use super::variables::PathVariables;
use crate::paths::{normalize_lexically, real_path};

/// Programs and their caches: downloads and lock files, but never settings or executables. A
/// confined command cannot create these, so a path that ends in `/` is created for a command that
/// names one of its programs.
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

/// A writable path, both as it was listed and with its links resolved.
#[derive(Debug)]
pub(super) struct WritablePath {
    listed: PathBuf,
    pub(super) real: PathBuf,
}

/// The caches that commands may write: the user's list, or else the built-in one.
#[derive(Debug)]
pub(super) struct Caches {
    /// Each cache's path, with the programs that it is created for.
    listed: Vec<(&'static str, PathBuf)>,
}

impl Caches {
    pub(super) fn new(configured: Option<&[ConfigPath]>, variables: &PathVariables) -> Self {
        let mut listed = Vec::new();
        let mut add = |programs, path: &str| {
            if let Some(path) = variables.expand(path) {
                listed.push((programs, path));
            }
        };
        if let Some(configured) = configured {
            for path in configured {
                add("", path.as_str());
            }
        } else {
            for (programs, paths) in CACHES {
                for path in paths.split(' ') {
                    add(programs, path);
                }
            }
        }
        Self { listed }
    }

    /// Creates the cache folders of the programs that `command` names.
    pub(super) fn create_for(&self, command: &str) {
        for (programs, path) in &self.listed {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            if is_folder && mentions_any_program(command, programs) {
                let _ = std::fs::create_dir_all(path);
            }
        }
    }

    /// Resolves the links in every cache's path.
    pub(super) fn resolve(&self) -> impl Iterator<Item = WritablePath> {
        self.listed.iter().filter_map(|(_, path)| WritablePath::resolve(path.clone()))
    }
}

impl WritablePath {
    pub(super) fn resolve(listed: PathBuf) -> Option<Self> {
        real_path(&listed).ok().map(|real| Self { listed: normalize_lexically(&listed), real })
    }

    /// Returns the resolved path, unless it was listed inside `project`. Such a path is writable
    /// anyway, and an agent could turn it into a link to anywhere.
    pub(super) fn for_project(&self, project: &Path) -> Option<PathBuf> {
        let Self { listed, real } = self;
        let is_inside =
            |folder: &Path| folder.canonicalize().is_ok_and(|real| real.starts_with(project));
        let is_in_project = listed.starts_with(project)
            || (listed != real && listed.ancestors().skip(1).any(is_inside));
        (!is_in_project).then(|| real.clone())
    }
}
