//! What one command may do.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{ConnectionGate, ProtectedPaths};

/// All that a sandbox holds one command to.
pub struct CommandPolicy {
    /// What it may read and write.
    pub files: FilePolicy,
    /// What it may connect to.
    pub network: NetworkPolicy,
    /// Is told of each protected path that the command was kept from changing.
    pub on_protected_write: PathCallback<()>,
    /// Says which other files it is not to read, on Linux. Unlike [`HiddenPaths`], this slows every read,
    /// and stops only a program that does not race to get round it.
    pub is_unreadable: Option<PathCallback<bool>>,
}

/// A function of a real path.
pub type PathCallback<T> = Box<dyn Fn(&Path) -> T + Send + Sync>;

/// What a command may connect to.
#[derive(Clone)]
pub enum NetworkPolicy {
    /// Nothing: it cannot open a socket.
    Closed,
    /// The servers of its own sandbox, and what the gate allows.
    Gated(Arc<dyn ConnectionGate>),
    /// Anything.
    Open,
}

/// What a command may do to files. Every path has its links resolved.
#[derive(Clone, Debug, Default)]
pub struct FilePolicy {
    /// The files and folders that it may write. One that is missing is left out, and so is one whose
    /// path has a link in it, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// What it may not change inside those.
    pub protected: ProtectedPaths,
    /// What it may not read.
    pub hidden: HiddenPaths,
    /// Hidden files, each with the file that a command on Linux reads in its place.
    pub substitutes: Vec<(PathBuf, PathBuf)>,
}

/// The files whose content is kept from a command. It may still see their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HiddenPaths {
    /// Each hides all that is below it.
    pub hidden: Vec<PathBuf>,
    /// The exceptions inside those. Of the two lists, the longer path that covers a file decides.
    pub visible: Vec<PathBuf>,
}

impl HiddenPaths {
    /// Whether the real `path` is hidden.
    pub fn hides(&self, path: &Path) -> bool {
        Self::decide(
            path,
            self.hidden.iter().map(PathBuf::as_path),
            self.visible.iter().map(PathBuf::as_path),
        )
    }

    /// The same, for lists that are held elsewhere.
    pub fn decide<'a>(
        path: &Path,
        hidden: impl Iterator<Item = &'a Path>,
        visible: impl Iterator<Item = &'a Path>,
    ) -> bool {
        longest_cover(hidden, path)
            .is_some_and(|length| Some(length) > longest_cover(visible, path))
    }
}

fn longest_cover<'a>(tops: impl Iterator<Item = &'a Path>, path: &Path) -> Option<usize> {
    tops.filter(|top| is_within(path, top)).map(|top| top.as_os_str().len()).max()
}

/// The same as `starts_with` for normalized paths, and quick enough to ask of hundreds.
pub(crate) fn is_within(path: &Path, top: &Path) -> bool {
    let top = top.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(top);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || top.ends_with(b"/"))
}

impl FilePolicy {
    /// Whether the real `path` lies in a writable place, protected or not.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|top| is_within(path, top))
    }
}
