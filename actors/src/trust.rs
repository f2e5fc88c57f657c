//! Trusting a project's own config, hooks and MCP servers, as they are at one moment.

use std::path::{Path, PathBuf};

pub use troupe_permissions::TrustError;
use troupe_permissions::{ProjectSettings, TrustStore};
use troupe_tools::Toolbox;

use crate::base::{Error, real_folder};

/// Which projects' settings a runtime uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// The settings that were given to [`grant`], and have not changed since.
    #[default]
    Granted,
    /// Every project's settings, as the runtime first finds them.
    All,
}

/// The settings that [`grant`] has trusted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrustedProject {
    /// The folder that holds the settings.
    pub root: PathBuf,
    /// The files whose content is pinned, by their paths from there.
    pub files: Vec<String>,
    /// The settings in those files that have no effect, each in a sentence.
    pub not_carried_over: Vec<String>,
}

/// Trusts the settings that apply in `project`, if there are any. `home` is Troupe's home.
pub fn grant(home: &Path, project: &Path) -> Result<Option<TrustedProject>, Error> {
    let store = TrustStore::new(home);
    let folder = real_folder(Some(project))?;
    let Some(root) =
        deeper(ProjectSettings::find_root(&folder, home), store.find_trusted_root(&folder))
    else {
        return Ok(None);
    };
    let project = ProjectSettings::read(root)?;
    store.grant(&project)?;

    let toolbox = Toolbox::default();
    let tools = Vec::from_iter(toolbox.names());
    let mut not_carried_over = project.layer.config.hooks.unsupported().to_vec();
    for file in &project.claude {
        not_carried_over.extend(troupe_tools::unsupported_claude_settings(file, &tools));
    }
    let files = project.files().map(Into::into).collect();
    Ok(Some(TrustedProject { root: root.into(), files, not_carried_over }))
}

/// Revokes the trust that applies in `project`, and returns the folder that had it.
pub fn revoke(home: &Path, project: &Path) -> Result<Option<PathBuf>, Error> {
    let store = TrustStore::new(home);
    let folder = real_folder(Some(project))?;
    let Some(root) = store.find_trusted_root(&folder) else { return Ok(None) };
    store.revoke(root)?;
    Ok(Some(root.into()))
}

/// The project whose settings apply in the canonical `folder`. `known` has been read already.
pub(crate) fn load_project(
    home: &Path,
    folder: &Path,
    trust: Trust,
    known: Option<&ProjectSettings>,
) -> Result<Option<ProjectSettings>, Error> {
    let store = TrustStore::new(home);
    let root = match trust {
        Trust::Granted => store.find_trusted_root(folder),
        Trust::All => nearest_root(home, folder, known),
    };
    let Some(root) = root else { return Ok(None) };

    if let Some(known) = known.filter(|known| known.root == root) {
        return Ok(Some(known.clone()));
    }
    let project = match trust {
        Trust::Granted => store.open(root)?,
        Trust::All => ProjectSettings::read(root)?,
    };
    Ok(Some(project))
}

/// The nearest folder at or above `folder` that has settings, trusted or not.
fn nearest_root<'a>(
    home: &Path,
    folder: &'a Path,
    known: Option<&'a ProjectSettings>,
) -> Option<&'a Path> {
    let has_own_settings = |root: &Path| ProjectSettings::troupe_settings_path(root).is_some();
    let known_root = known.map(|project| &*project.root).filter(|root| folder.starts_with(root));
    let mut found_root = ProjectSettings::find_root(folder, home);
    if known_root.is_some_and(has_own_settings) {
        // Claude Code's settings alone must not hide Troupe's own above them.
        found_root = found_root.filter(|root| has_own_settings(root));
    }
    deeper(found_root, known_root)
}

fn deeper<'a>(first: Option<&'a Path>, second: Option<&'a Path>) -> Option<&'a Path> {
    first.into_iter().chain(second).max_by_key(|path| path.as_os_str().len())
}
