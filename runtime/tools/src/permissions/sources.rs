//! The settings files that apply to one project folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::policy::Permissions;
use troupe_permissions::{ClaudeFiles, ProjectSettings, TrustError};

use crate::host_env::HostEnv;

/// The settings files that apply to one project folder, as they were when read.
pub struct PolicySources {
    pub(super) folder: PathBuf,
    pub(super) project: Option<ProjectSettings>,
    /// Whether the user's trust is stored, so that a later run finds the project trusted too.
    pub(super) is_trust_stored: bool,
    pub(super) claude: Arc<ClaudeFiles>,
}

impl PolicySources {
    /// Reads Claude Code's settings for the real path `folder`. `project` is Troupe's own settings
    /// there, if they are trusted.
    pub fn read(
        host_env: &HostEnv,
        folder: &Path,
        project: Option<ProjectSettings>,
        is_trust_stored: bool,
    ) -> Result<Self, TrustError> {
        let home = host_env.var("HOME");
        let config_folder = host_env.var("CLAUDE_CONFIG_DIR");
        let claude = ClaudeFiles::read(folder, project.as_ref(), home, config_folder)?.into();
        Ok(Self { folder: folder.into(), project, is_trust_stored, claude })
    }

    /// The rules of each file. An untrusted file may restrict, but its allow rules are dropped.
    pub(super) fn permissions(&self) -> Vec<Permissions> {
        let mut all = Vec::new();
        if let Some(project) = &self.project {
            all.push(project.layer.config.permissions.clone());
        }
        for file in self.claude.fully_trusted() {
            all.push(file.permissions.clone());
        }
        for file in &self.claude.untrusted {
            let mut permissions = file.permissions.clone();
            permissions.allow.clear();
            all.push(permissions);
        }
        all
    }

    /// The folder, and each of its ancestors that a rule may mean by the project's root.
    pub(super) fn possible_roots(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for folder in self.folder.ancestors() {
            let is_known_root = folder == self.folder
                || self.project.as_ref().is_some_and(|project| project.root == folder);
            if is_known_root || (Some(folder) != home && looks_like_root(folder)) {
                roots.push(folder.to_owned());
            }
        }
        roots
    }
}

fn looks_like_root(folder: &Path) -> bool {
    folder.join(".git").exists()
        || folder.join(".claude").exists()
        || ProjectSettings::has_config(folder)
}
