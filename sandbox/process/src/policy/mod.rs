//! Describes what one command may do.

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a broker"))]
pub(crate) mod git_config;
pub(crate) mod protected;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::git_config::{is_harmless_git_key, list_git_config};
pub use self::protected::{ProtectedPaths, Protection};
use crate::network::ConnectionGate;

/// The limits that a sandbox enforces on one command.
pub struct CommandPolicy {
    /// What the command may read and write.
    pub files: FilePolicy,
    /// What the command may connect to.
    pub network: NetworkPolicy,
    /// Called with each protected path that the command was kept from changing.
    pub on_protected_write: PathCallback<()>,
    /// Says which other files the command must not read, on Linux. Unlike [`HiddenPaths`], this
    /// slows every read, and a program can get round it with a race.
    pub is_unreadable: Option<PathCallback<bool>>,
}

/// A callback that takes a path whose links are resolved.
pub type PathCallback<T> = Box<dyn Fn(&Path) -> T + Send + Sync>;

/// What a command may connect to.
#[derive(Clone)]
pub enum NetworkPolicy {
    /// Nothing: the command cannot open a socket.
    Closed,
    /// The servers in the command's own sandbox, and whatever the gate allows.
    Gated(Arc<dyn ConnectionGate>),
    /// Anything.
    Open,
}

/// What a command may do to files. Every path has its links resolved.
#[derive(Clone, Debug, Default)]
pub struct FilePolicy {
    /// The files and folders that may be written. A missing path is skipped, and so is a path
    /// through a link, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// What may not be changed inside the writable paths.
    pub protected: ProtectedPaths,
    /// What may not be read.
    pub hidden: HiddenPaths,
    /// Hidden files, each with the file that a command on Linux reads instead.
    pub substitutes: Vec<(PathBuf, PathBuf)>,
}

/// The files whose content is hidden from a command. The command may still see their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HiddenPaths {
    /// Each path hides everything below it.
    pub hidden: Vec<PathBuf>,
    /// The exceptions inside the hidden paths. The longest path in either list that contains a file
    /// decides.
    pub visible: Vec<PathBuf>,
}

impl HiddenPaths {
    /// Whether `path`, whose links are resolved, is hidden.
    pub fn hides(&self, path: &Path) -> bool {
        Self::is_hidden_by(
            path,
            self.hidden.iter().map(PathBuf::as_path),
            self.visible.iter().map(PathBuf::as_path),
        )
    }

    /// Like [`hides`](Self::hides), for lists that are stored elsewhere.
    pub fn is_hidden_by<'a>(
        path: &Path,
        hidden: impl Iterator<Item = &'a Path>,
        visible: impl Iterator<Item = &'a Path>,
    ) -> bool {
        longest_containing_path(hidden, path)
            .is_some_and(|length| Some(length) > longest_containing_path(visible, path))
    }
}

fn longest_containing_path<'a>(
    folders: impl Iterator<Item = &'a Path>,
    path: &Path,
) -> Option<usize> {
    folders.filter(|folder| is_within(path, folder)).map(|folder| folder.as_os_str().len()).max()
}

/// Equals `starts_with` for normalized paths, and is fast enough to call for hundreds of them.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || folder.ends_with(b"/"))
}

impl FilePolicy {
    /// Whether `path`, whose links are resolved, is in a writable folder. It may still be
    /// protected.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|top| is_within(path, top))
    }
}
