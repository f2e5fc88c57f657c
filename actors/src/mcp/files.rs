//! Adding a server to a file, and taking one out.

use std::path::{Path, PathBuf};

use serde_json::Value;
use troupe_journal::disk;
use troupe_mcp::config::{ConfigEditor, FileError};
use troupe_permissions::{ProjectSettings, TrustStore};

use crate::base::{Error, real_folder};

pub(super) const USER_FILE: &str = "mcp.json";
pub(super) const PROJECT_FILE: &str = ".mcp.json";

/// Which file of servers to change.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scope<'a> {
    /// The user's file, which applies in every project.
    User,
    /// The file of the project that this folder is in.
    Project(&'a Path),
}

/// A change that was saved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedChange {
    /// The file that was written.
    pub file: PathBuf,
    /// Whether runs will not use the file until its project is trusted.
    pub needs_trust: bool,
}

/// Adds the server `name`, whose `entry` is as the file will have it. `home` is Troupe's home.
pub fn add(home: &Path, scope: Scope<'_>, name: &str, entry: Value) -> Result<SavedChange, Error> {
    edit(home, scope, |editor| editor.add(name, entry))
}

/// Removes the server `name`.
pub fn remove(home: &Path, scope: Scope<'_>, name: &str) -> Result<SavedChange, Error> {
    edit(home, scope, |editor| editor.remove(name))
}

fn edit(
    home: &Path,
    scope: Scope<'_>,
    change: impl FnOnce(&ConfigEditor) -> Result<(), FileError>,
) -> Result<SavedChange, Error> {
    match scope {
        Scope::User => edit_user_file(home, change),
        Scope::Project(project) => edit_project_file(home, project, change),
    }
}

fn edit_user_file(
    home: &Path,
    change: impl FnOnce(&ConfigEditor) -> Result<(), FileError>,
) -> Result<SavedChange, Error> {
    disk::make_private_folder(home)
        .map_err(|source| FileError::Io { path: home.into(), source })?;
    let file = home.join(USER_FILE);
    let editor = ConfigEditor::open(&file)?;
    change(&editor)?;
    editor.save(0o600)?;
    Ok(SavedChange { file, needs_trust: false })
}

fn edit_project_file(
    home: &Path,
    project: &Path,
    change: impl FnOnce(&ConfigEditor) -> Result<(), FileError>,
) -> Result<SavedChange, Error> {
    let folder = real_folder(Some(project))?;
    let root = ProjectSettings::find_root(&folder, home).unwrap_or(&folder);
    let file = root.join(PROJECT_FILE);
    let editor = ConfigEditor::open(&file)?;

    // The user's own change keeps a project trusted, but must not make any other change trusted.
    let trust_store = TrustStore::new(home);
    let was_trusted = trust_store.open(root).is_ok();
    change(&editor)?;
    editor.save(0o644)?;
    if was_trusted {
        trust_store.grant(&ProjectSettings::read(root)?)?;
    }
    Ok(SavedChange { file, needs_trust: !was_trusted })
}
