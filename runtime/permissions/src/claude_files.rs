//! Finding Claude Code's settings files for a folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::config::{ClaudeSettings, Hook, SettingsOwner};

use crate::trust::content;
use crate::{Project, TrustError, real_path};

/// A project's files. The later one has the last word.
pub(crate) const PROJECT_FILES: [&str; 2] =
    [".claude/settings.json", ".claude/settings.local.json"];

/// The files that bear on one folder, as they were read once.
#[derive(Clone, Debug, Default)]
pub struct ClaudeFiles {
    /// The user's own, all of which counts.
    pub users: Option<ClaudeSettings>,
    /// Those of the trusted project, all of which counts too.
    pub trusted: Vec<ClaudeSettings>,
    /// The others in the folder and above it, of which only the deny and ask rules count.
    pub untrusted: Vec<ClaudeSettings>,
    /// Each place that was looked at, but for the trusted files, with what was there.
    versions: Vec<(PathBuf, Option<FileVersion>)>,
}

/// When a file was last changed, and its length.
type FileVersion = (SystemTime, u64);

impl ClaudeFiles {
    /// Where the user's own file is. `config_folder` is `$CLAUDE_CONFIG_DIR`.
    fn users_path(home: Option<&Path>, config_folder: Option<&Path>) -> Option<PathBuf> {
        let folder = match config_folder.filter(|folder| *folder != Path::new("")) {
            Some(folder) => match folder.strip_prefix("~") {
                Ok(rest) => home?.join(rest),
                Err(_) => folder.into(),
            },
            None => home?.join(".claude"),
        };
        // A relative folder would make a project's file the user's.
        folder.is_absolute().then(|| folder.join("settings.json"))
    }

    /// Reads them for the real `folder`, whose trusted settings are `project`. The search does not
    /// stop at a repository's top, since an agent can make one anywhere.
    pub fn read(
        folder: &Path,
        project: Option<&Project>,
        home: Option<&Path>,
        config_folder: Option<&Path>,
    ) -> Result<Self, TrustError> {
        let real = |path: &Path| real_path(path).unwrap_or(path.into());
        let mut files = Self::default();
        let users_path = Self::users_path(home, config_folder);
        if let Some(path) = &users_path {
            files.versions.push((path.clone(), version_of(path)));
            files.users = read_file(path, SettingsOwner::User)?;
        }
        let users_path = users_path.as_deref().map(real);
        let is_users = |path: &Path| Some(real(path)) == users_path;
        files.trusted.extend(project.iter().flat_map(|project| project.claude.clone()));
        files.trusted.retain(|file| !is_users(&file.path));

        let home = home.map(real);
        let is_projects = |root: &&Path| {
            let is_shared = root.metadata().is_ok_and(|folder| folder.mode() & 0o1002 == 0o1002);
            *root == folder || !is_shared && Some(*root) != home.as_deref()
        };
        for root in folder.ancestors().filter(is_projects) {
            for path in PROJECT_FILES.map(|name| root.join(name)) {
                if files.trusted.iter().any(|file| file.path == path) {
                    continue;
                }
                let version = version_of(&path);
                files.versions.push((path.clone(), version));
                if version.is_some() && !is_users(&path) {
                    files.untrusted.extend(read_file(&path, SettingsOwner::Project)?);
                }
            }
        }
        Ok(files)
    }

    /// Whether a file that needs no trust has been changed, added or removed since they were read.
    pub fn have_changed(&self) -> bool {
        self.versions.iter().any(|(path, version)| version_of(path) != *version)
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &ClaudeSettings> {
        self.in_full().chain(&self.untrusted)
    }

    /// Those whose allow rules and hooks count.
    pub fn in_full(&self) -> impl Iterator<Item = &ClaudeSettings> {
        self.users.iter().chain(&self.trusted)
    }

    /// The user's hooks.
    pub fn users_hooks(&self) -> impl Iterator<Item = &Hook> {
        enabled_hooks(self.users.as_slice())
    }
}

/// The hooks in the `files` of one owner, who may have turned them all off.
pub(crate) fn enabled_hooks(files: &[ClaudeSettings]) -> impl Iterator<Item = &Hook> {
    let is_disabled = files.iter().rev().find_map(|file| file.disables_hooks) == Some(true);
    let enabled = if is_disabled { &[] } else { files };
    enabled.iter().flat_map(|file| file.hooks.all()).map(|(_, hook)| hook)
}

fn version_of(path: &Path) -> Option<FileVersion> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

fn read_file(path: &Path, owner: SettingsOwner) -> Result<Option<ClaudeSettings>, TrustError> {
    let Some(bytes) = content(path)? else { return Ok(None) };
    Ok(Some(ClaudeSettings::parse(path, &bytes, owner)?))
}
