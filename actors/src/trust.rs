//! Trusting a project's own config, hooks and MCP servers, as they are at one moment.

use std::path::{Path, PathBuf};

pub use troupe_permissions::TrustError;
use troupe_permissions::{Project, TrustStore};
use troupe_tools::Toolbox;

use crate::Error;
use crate::base::real_folder;

/// Which projects' settings a runtime uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// Those that were given to [`grant`], and have not changed.
    #[default]
    Granted,
    /// Every project's, as the runtime first finds them.
    All,
}

/// What has been trusted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trusted {
    /// The folder that holds the settings.
    pub root: PathBuf,
    /// The files whose content is pinned, by their paths from there.
    pub files: Vec<String>,
    /// What in them has no effect, each in a sentence.
    pub not_carried_over: Vec<String>,
}

/// Trusts the settings that apply in `project`, if there are any. `home` is Troupe's.
pub fn grant(home: &Path, project: &Path) -> Result<Option<Trusted>, Error> {
    let (store, folder) = (TrustStore::new(home), real_folder(Some(project))?);
    let Some(root) = nearest(Project::root_of(&folder, home), store.root_of(&folder)) else {
        return Ok(None);
    };
    let project = Project::read(root)?;
    store.grant(&project)?;
    let toolbox = Toolbox::default();
    let tools = Vec::from_iter(toolbox.names());
    let mut not_carried_over = project.layer.config.hooks.unsupported().to_vec();
    for file in &project.claude {
        not_carried_over.extend(troupe_tools::not_carried_over(file, &tools));
    }
    let files = project.files().map(Into::into).collect();
    Ok(Some(Trusted { root: root.into(), files, not_carried_over }))
}

/// Takes back the trust that applies in `project`, and gives the folder that had it.
pub fn revoke(home: &Path, project: &Path) -> Result<Option<PathBuf>, Error> {
    let (store, folder) = (TrustStore::new(home), real_folder(Some(project))?);
    let Some(root) = store.root_of(&folder) else { return Ok(None) };
    store.revoke(root)?;
    Ok(Some(root.into()))
}

/// The settings that count in the real `folder`. `known` have been read already.
pub(crate) fn settings(
    home: &Path,
    folder: &Path,
    trust: Trust,
    known: Option<&Project>,
) -> Result<Option<Project>, Error> {
    let store = TrustStore::new(home);
    let root = match trust {
        Trust::Granted => store.root_of(folder),
        Trust::All => {
            let known = known.map(|project| &*project.root).filter(|root| folder.starts_with(root));
            // Claude Code's settings alone must not hide Troupe's own above them.
            let has_troupes = known.is_some_and(|root| Project::own_settings(root).is_some());
            let counts = |root: &&Path| !has_troupes || Project::own_settings(root).is_some();
            nearest(Project::root_of(folder, home).filter(counts), known)
        }
    };
    let read = |root| match trust {
        _ if let Some(known) = known.filter(|it| it.root == root) => Ok(known.clone()),
        Trust::Granted => store.open(root),
        Trust::All => Project::read(root),
    };
    Ok(root.map(read).transpose()?)
}

fn nearest<'a>(one: Option<&'a Path>, other: Option<&'a Path>) -> Option<&'a Path> {
    one.into_iter().chain(other).max_by_key(|path| path.as_os_str().len())
}
