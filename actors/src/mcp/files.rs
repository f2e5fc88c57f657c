//! Adding a server to a file, and taking one out.

use std::path::{Path, PathBuf};

use serde_json::Value;
use troupe_core::disk;
use troupe_mcp::config::{Editor, FileError};
use troupe_permissions::{Project, TrustStore};

use crate::Error;
use crate::base::real_folder;

pub(super) const USERS_FILE: &str = "mcp.json";
pub(super) const PROJECTS_FILE: &str = ".mcp.json";

/// Whose file of servers is meant.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scope<'a> {
    /// The user's, which counts in every project.
    User,
    /// That of the project which this folder is in.
    Project(&'a Path),
}

/// A change that was saved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// Where.
    pub file: PathBuf,
    /// Whether runs will not use the file until its project is trusted.
    pub needs_trust: bool,
}

/// Adds the server `name`, whose `entry` is as the file will have it. `home` is Troupe's.
pub fn add(home: &Path, scope: Scope<'_>, name: &str, entry: Value) -> Result<Saved, Error> {
    edit(home, scope, |editor| editor.add(name, entry))
}

/// Removes the server `name`.
pub fn remove(home: &Path, scope: Scope<'_>, name: &str) -> Result<Saved, Error> {
    edit(home, scope, |editor| editor.remove(name))
}

fn edit(
    home: &Path,
    scope: Scope<'_>,
    change: impl FnOnce(&Editor) -> Result<(), FileError>,
) -> Result<Saved, Error> {
    let Scope::Project(project) = scope else {
        let made = disk::make_private_folder(home);
        made.map_err(|source| FileError::Io { path: home.into(), source })?;
        let file = home.join(USERS_FILE);
        let editor = Editor::open(&file)?;
        change(&editor).and_then(|()| editor.save(0o600))?;
        return Ok(Saved { file, needs_trust: false });
    };
    let (store, folder) = (TrustStore::new(home), real_folder(Some(project))?);
    let root = Project::root_of(&folder, home).unwrap_or(&folder);
    let file = root.join(PROJECTS_FILE);
    let editor = Editor::open(&file)?;
    // The user's own change keeps a project trusted, but must not vouch for any other.
    let was_trusted = store.open(root).is_ok();
    change(&editor).and_then(|()| editor.save(0o644))?;
    if was_trusted {
        store.grant(&Project::read(root)?)?;
    }
    Ok(Saved { file, needs_trust: !was_trusted })
}
