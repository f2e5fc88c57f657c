//! The folders that confined agents can write. A program that prints a credential runs outside the
//! sandbox and has every key, so it must get no code from them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The variables that hold one path or a list of paths, from which programs load code.
const CODE_PATH_VARIABLES: &str = "PATH BASH_ENV ENV ZDOTDIR XDG_CONFIG_HOME XDG_DATA_HOME \
    LD_LIBRARY_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_FRAMEWORK_PATH \
    DYLD_INSERT_LIBRARIES LD_AUDIT PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONPYCACHEPREFIX \
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_DIR UV_PROJECT UV_PROJECT_ENVIRONMENT UV_PYTHON \
    NODE_PATH NODE_COMPILE_CACHE RUBYLIB GEM_HOME GEM_PATH BUNDLE_GEMFILE PERL5LIB PERLLIB \
    CLASSPATH JAVA_HOME AZURE_CONFIG_DIR AZURE_EXTENSION_DIR CLOUDSDK_CONFIG CLOUDSDK_PYTHON \
    AWS_CONFIG_FILE KUBECONFIG";
/// The variables that hold options, any of which may name code to load.
const CODE_OPTION_VARIABLES: &str = "LD_PRELOAD NODE_OPTIONS RUBYOPT PERL5OPT JAVA_TOOL_OPTIONS \
    JDK_JAVA_OPTIONS _JAVA_OPTIONS CLOUDSDK_PYTHON_ARGS";

/// The real paths of the folders, for all the projects that a runtime has seen.
#[derive(Clone, Default)]
pub(crate) struct WritableFolders(Arc<Mutex<BTreeSet<PathBuf>>>);

impl WritableFolders {
    pub(crate) fn extend(&self, folders: impl IntoIterator<Item = PathBuf>) {
        self.lock().extend(folders);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    /// Whether an agent can change what the absolute `path` leads to. The path need not exist, and
    /// may only pass through a folder, where a link could be replaced.
    pub(super) fn contains(&self, path: &Path) -> bool {
        let real_paths = Vec::from_iter(path.ancestors().flat_map(Path::canonicalize));
        let folders = self.lock();
        let mut paths = real_paths.iter().map(PathBuf::as_path).chain([path]);
        paths.any(|path| path.ancestors().any(|ancestor| folders.contains(ancestor)))
    }

    /// Removes from `env` what would make a program that runs in `cwd` load an agent's code.
    pub(super) fn remove_from(&self, env: &mut BTreeMap<String, String>, cwd: &Path) {
        for name in CODE_PATH_VARIABLES.split_whitespace() {
            let Some(value) = env.remove(name) else { continue };
            let kept = value.split(':').filter(|entry| !self.contains(&cwd.join(entry)));
            let kept = Vec::from_iter(kept).join(":");
            if !kept.is_empty() {
                env.insert(name.into(), kept);
            }
        }
        for name in CODE_OPTION_VARIABLES.split_whitespace() {
            if env.get(name).is_some_and(|options| self.is_named_in(options)) {
                env.remove(name);
            }
        }
    }

    /// A path may start in the middle of an option, and may hold spaces.
    fn is_named_in(&self, options: &str) -> bool {
        let parts = options.split([':', '=', ',', '"', '\'']);
        let mut texts = parts.flat_map(|part| part.split(" -").chain(part.split_whitespace()));
        texts.any(|text| text.find('/').is_some_and(|start| self.contains(text[start..].as_ref())))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
