//! What this crate needs to know about the machine, the session and the tools.

use std::path::Path;
use std::sync::Arc;

use troupe_core::ToolSpec;

/// The folders that hold the user's own instructions, skills and agent types.
pub trait HomeFolders {
    /// Troupe's own folder.
    fn troupe_home(&self) -> &Path;

    /// The user's home folder, if `HOME` is set.
    fn user_home(&self) -> Option<&Path>;
}

/// A session's project, and the files that the session may be shown.
pub trait ProjectFiles {
    /// The project's folder, with links resolved.
    fn project(&self) -> &Path;

    /// Whether `path` leads to a regular file that the session may read without approval.
    fn may_open(&self, path: &Path) -> bool;

    /// Whether the file at the real `path` is of a kind that often holds secrets.
    fn may_hold_secrets(&self, path: &Path) -> bool;
}

/// The tools that skills and agent types can refer to.
pub trait ToolCatalog {
    /// The names of all the tools.
    fn tool_names(&self) -> Vec<&str>;

    /// Whether the tool called `name` changes nothing.
    fn only_reads(&self, name: &str) -> bool;

    /// Whether the tool called `name` is a file-editing tool.
    fn writes_files(&self, name: &str) -> bool;

    /// The declaration of the tool called `name`, if that tool is offered on demand.
    fn on_demand_spec(&self, name: &str) -> Option<ToolSpec>;
}

impl<T: HomeFolders> HomeFolders for Arc<T> {
    fn troupe_home(&self) -> &Path {
        T::troupe_home(self)
    }

    fn user_home(&self) -> Option<&Path> {
        T::user_home(self)
    }
}

impl<T: ProjectFiles> ProjectFiles for Arc<T> {
    fn project(&self) -> &Path {
        T::project(self)
    }

    fn may_open(&self, path: &Path) -> bool {
        T::may_open(self, path)
    }

    fn may_hold_secrets(&self, path: &Path) -> bool {
        T::may_hold_secrets(self, path)
    }
}
