//! Tells the ignored files that a build can recreate from those that may be an agent's work.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::Digest;

use super::CheckoutPolicy;
use crate::folders;
use crate::folders::changed_at;

const DEPENDENCY_FOLDERS: &str = "node_modules .venv venv .tox .nox .pixi .yarn .pnpm-store vendor \
    .bundle Pods deps .terraform bower_components";
const BUILD_FOLDERS: &str = "target build _build obj .build .gradle .next .nuxt .svelte-kit .turbo \
    .angular .dart_tool .stack-work dist-newstyle .hypothesis .lake CMakeFiles";
const BUILD_EXTENSIONS: &str = "o a d lo la obj gch pch class tsbuildinfo egg-info";
/// At the top of a build folder, such files are more likely a requested result than a build step.
const DOCUMENT_EXTENSIONS: &str = "html pdf md csv tsv xlsx docx pptx png jpg svg";

/// What an ignored file or folder is, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IgnoredKind {
    /// Python bytecode. Python validates it by times in whole seconds, so a stale file could survive a reset.
    Bytecode,
    BuildCache,
    /// Installed packages.
    Dependencies,
    /// Anything else, which may be what the agent was asked to make.
    Other,
}

impl IgnoredKind {
    /// Classifies an ignored `path` by its last component. The folders above it may be tracked.
    pub(crate) fn classify(path: &Path) -> Self {
        let is_listed =
            |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if name == "__pycache__" || extension == "pyc" {
            Self::Bytecode
        } else if is_listed(DEPENDENCY_FOLDERS, &name) {
            Self::Dependencies
        } else if is_listed(BUILD_FOLDERS, &name)
            || is_cache(&name)
            || is_listed(BUILD_EXTENSIONS, extension)
        {
            Self::BuildCache
        } else {
            Self::Other
        }
    }
}

/// Replaces the entries of a cache or package folder with the folder itself, if all are `ignored`. Git
/// lists them one by one for a pattern such as `build/*`, and for a folder that ignores itself.
pub(crate) fn collapse_ignored_folders(top: &Path, ignored: Vec<PathBuf>) -> Vec<PathBuf> {
    let listed: HashSet<&Path> = ignored.iter().map(PathBuf::as_path).collect();
    let is_placeholder =
        |path: &Path| [".gitignore", ".gitkeep", ".keep"].iter().any(|name| path.ends_with(name));
    let mut whole: BTreeSet<&Path> = ignored.iter().filter_map(|path| path.parent()).collect();
    whole.retain(|folder| {
        matches!(IgnoredKind::classify(folder), IgnoredKind::BuildCache | IgnoredKind::Dependencies)
            && (folders::entries(&top.join(folder)).iter()).all(|path| {
                is_placeholder(path)
                    || path.strip_prefix(top).is_ok_and(|path| listed.contains(path))
            })
    });

    let others = ignored.iter().filter(|path| {
        !whole.contains(path.as_path())
            && path.parent().is_none_or(|folder| !whole.contains(folder))
    });
    others.cloned().chain(whole.iter().map(|folder| folder.join(""))).collect()
}

/// Lists the documents written after `since` at the top of the build folders among `ignored`.
pub(crate) fn new_documents(top: &Path, ignored: &[PathBuf], since: SystemTime) -> Vec<PathBuf> {
    let is_new_document = |file: &PathBuf| {
        let extension = file.extension().unwrap_or_default();
        DOCUMENT_EXTENSIONS.split(' ').any(|listed| extension == listed)
            // Every run of pytest would otherwise leave a "result".
            && !file.ends_with(".pytest_cache/README.md")
            && file.symlink_metadata().is_ok_and(|found| changed_at(&found) > since)
    };
    (ignored.iter().filter(|path| IgnoredKind::classify(path) == IgnoredKind::BuildCache))
        .flat_map(|folder| folders::entries(&top.join(folder)))
        .filter(is_new_document)
        .filter_map(|file| Some(file.strip_prefix(top).ok()?.to_owned()))
        .collect()
}

fn is_cache(name: &str) -> bool {
    let name = name.to_lowercase();
    name.trim_end_matches(['_', 's']).ends_with("cache")
}

/// Decides which ignored files are fingerprinted for one use of a checkout. Checking all would be slow.
#[derive(Clone, Copy)]
pub(crate) struct FingerprintScope {
    pub(crate) policy: CheckoutPolicy,
    pub(crate) has_setup: bool,
}

impl FingerprintScope {
    /// A fingerprint for each of the `ignored` paths in the checkout at `top`.
    pub(crate) fn fingerprints(self, top: &Path, ignored: &[PathBuf]) -> BTreeMap<String, Digest> {
        let mut fingerprints = BTreeMap::new();
        for path in ignored {
            let kind = IgnoredKind::classify(path);
            let is_watched = match kind {
                IgnoredKind::Bytecode => continue,
                IgnoredKind::BuildCache => self.policy == CheckoutPolicy::KeepIfChanged,
                IgnoredKind::Dependencies => {
                    self.policy == CheckoutPolicy::KeepIfChanged || self.has_setup
                }
                IgnoredKind::Other => true,
            };
            let is_skipped = |name: &str| kind == IgnoredKind::Dependencies && is_cache(name);
            let fingerprint = folders::fingerprint(is_watched.then(|| top.join(path)), is_skipped);
            fingerprints.insert(path.to_string_lossy().into(), fingerprint);
        }
        fingerprints
    }
}

/// What an agent did to a checkout's ignored files.
#[derive(Default)]
pub(crate) struct IgnoredChanges {
    /// The new or changed paths that no build would recreate.
    pub(crate) work: Vec<PathBuf>,
    /// Whether any ignored path is new or changed, caches included.
    pub(crate) has_any: bool,
    /// Whether the setup's output was changed or removed.
    pub(crate) invalidates_setup: bool,
    /// The new or changed package folders.
    pub(crate) packages: Vec<PathBuf>,
}

impl IgnoredChanges {
    /// Compares two sets of fingerprints. `ignored` lists the current paths.
    pub(crate) fn between(
        before: &BTreeMap<String, Digest>,
        now: &BTreeMap<String, Digest>,
        ignored: &[PathBuf],
    ) -> Self {
        let mut changes = Self {
            invalidates_setup: before.keys().any(|name| !now.contains_key(name)),
            ..Self::default()
        };

        for path in ignored {
            let name = &*path.to_string_lossy();
            if before.get(name) == now.get(name) {
                continue;
            }
            let kind = IgnoredKind::classify(path);
            changes.has_any = true;
            changes.invalidates_setup |=
                before.contains_key(name) && kind != IgnoredKind::BuildCache;
            match kind {
                IgnoredKind::Dependencies => changes.packages.push(path.clone()),
                IgnoredKind::Other => changes.work.push(path.clone()),
                IgnoredKind::Bytecode | IgnoredKind::BuildCache => {}
            }
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::IgnoredKind::*;
    use super::*;

    #[test]
    fn the_last_path_component_decides_the_kind() {
        let cases = [
            (Bytecode, "src/__pycache__/ old.pyc"),
            (Dependencies, "node_modules/ web/.venv/"),
            (BuildCache, "target/ .mypy_cache/ .cache/ src/main.o a.egg-info/"),
            (
                Other,
                ".env dist/ report.pdf notes/cache-design.md src/cache/out.log tools/build/.env",
            ),
        ];
        for (kind, paths) in cases {
            for path in paths.split(' ') {
                assert_eq!(IgnoredKind::classify(path.as_ref()), kind, "{path}");
            }
        }
    }
}
