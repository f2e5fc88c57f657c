//! The folders outside a project that its commands may write.

use std::path::{Path, PathBuf};

use super::{Surroundings, names_any, real_path, tidy};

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

/// A path as it was listed, and as it really is.
#[derive(Debug)]
pub(super) struct WritablePlace {
    listed: PathBuf,
    pub(super) real: PathBuf,
}

impl Surroundings {
    pub(super) fn writable(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        self.writable.iter().filter_map(move |place| place.for_project(project))
    }

    /// Each cache, with the programs that it is made for.
    fn listed_caches(&self) -> Vec<(&'static str, PathBuf)> {
        let listed = match &self.own_caches {
            Some(own) => Vec::from_iter(own.iter().map(|path| ("", path.as_str()))),
            None => CACHES
                .iter()
                .flat_map(|(programs, paths)| paths.split(' ').map(|path| (*programs, path)))
                .collect(),
        };
        listed
            .into_iter()
            .filter_map(|(programs, path)| Some((programs, self.variables.expand(path)?)))
            .collect()
    }

    /// Makes the caches of the tools that `command` names.
    pub(super) fn make_caches(&self, command: &str) {
        for (programs, path) in self.listed_caches() {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            if is_folder && names_any(command, programs) {
                let _ = std::fs::create_dir_all(path);
            }
        }
    }

    pub(super) fn caches(&self, project: &Path) -> impl Iterator<Item = PathBuf> {
        let caches = self.caches.get_or_init(|| {
            let places =
                self.listed_caches().into_iter().filter_map(|(_, path)| WritablePlace::of(path));
            // A variable may name far more than a cache.
            places.filter(|place| !self.holds_a_home(&place.real)).collect()
        });
        caches.iter().filter_map(move |place| place.for_project(project))
    }
}

impl WritablePlace {
    pub(super) fn of(listed: PathBuf) -> Option<Self> {
        real_path(&listed).ok().map(|real| Self { listed: tidy(&listed), real })
    }

    /// One that lies in the project is writable anyway, and an agent could make it a link to anywhere.
    fn for_project(&self, project: &Path) -> Option<PathBuf> {
        let Self { listed, real } = self;
        let is_inside =
            |folder: &Path| folder.canonicalize().is_ok_and(|real| real.starts_with(project));
        let is_own = listed.starts_with(project)
            || listed != real && listed.ancestors().skip(1).any(is_inside);
        (!is_own).then(|| real.clone())
    }
}
