//! Finds Claude Code's settings files for a folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_config::ClaudeSettings;
use troupe_core::policy::{Hook, SettingsOwner};

use super::{ProjectSettings, TrustError, read_if_file};
use crate::paths::real_path_or_given;

/// A project's settings files. The later file overrides the earlier.
pub(crate) const PROJECT_FILES: [&str; 2] =
    [".claude/settings.json", ".claude/settings.local.json"];

/// A snapshot of the Claude Code settings files that apply to one folder.
#[derive(Clone, Debug, Default)]
pub struct ClaudeFiles {
    /// The user's own settings, which apply in full.
    pub user: Option<ClaudeSettings>,
    /// The trusted project's settings, which also apply in full.
    pub trusted: Vec<ClaudeSettings>,
    /// Other settings in the folder and above it, of which only the deny and ask rules apply.
    pub untrusted: Vec<ClaudeSettings>,
    /// Every path that was checked, except the trusted files, with the version found there.
    versions: Vec<(PathBuf, Option<FileVersion>)>,
}

/// A file's modification time and length.
type FileVersion = (SystemTime, u64);

impl ClaudeFiles {
    /// The path of the user's own settings. `config_folder` is `$CLAUDE_CONFIG_DIR`.
    fn user_settings_path(home: Option<&Path>, config_folder: Option<&Path>) -> Option<PathBuf> {
        let folder = match config_folder.filter(|folder| *folder != Path::new("")) {
            Some(folder) => match folder.strip_prefix("~") {
                Ok(rest) => home?.join(rest),
                Err(_) => folder.into(),
            },
            None => home?.join(".claude"),
        };
        // A relative folder would let a project's file pass for the user's.
        folder.is_absolute().then(|| folder.join("settings.json"))
    }

    /// Reads the settings for `folder`, whose links are resolved and whose trusted settings are
    /// `project`. The search does not stop at a repository's root, since an agent can create a
    /// repository anywhere.
    pub fn read(
        folder: &Path,
        project: Option<&ProjectSettings>,
        home: Option<&Path>,
        config_folder: Option<&Path>,
    ) -> Result<Self, TrustError> {
        let mut files = Self::default();
        let user_settings_path = Self::user_settings_path(home, config_folder);
        if let Some(path) = &user_settings_path {
            files.versions.push((path.clone(), file_version(path)));
            files.user = read_file(path, SettingsOwner::User)?;
        }

        let user_settings_path = user_settings_path.as_deref().map(real_path_or_given);
        let is_user_settings = |path: &Path| Some(real_path_or_given(path)) == user_settings_path;
        files.trusted.extend(project.iter().flat_map(|project| project.claude.clone()));
        files.trusted.retain(|file| !is_user_settings(&file.path));

        let home = home.map(real_path_or_given);
        let may_be_project = |root: &&Path| {
            let is_shared = root.metadata().is_ok_and(|folder| folder.mode() & 0o1002 == 0o1002);
            *root == folder || (!is_shared && Some(*root) != home.as_deref())
        };
        for root in folder.ancestors().filter(may_be_project) {
            for path in PROJECT_FILES.map(|name| root.join(name)) {
                if files.trusted.iter().any(|file| file.path == path) {
                    continue;
                }
                let version = file_version(&path);
                files.versions.push((path.clone(), version));
                if version.is_some() && !is_user_settings(&path) {
                    files.untrusted.extend(read_file(&path, SettingsOwner::Project)?);
                }
            }
        }
        Ok(files)
    }

    /// Whether a file that needs no trust has been changed, added or removed since the snapshot.
    pub fn have_changed(&self) -> bool {
        self.versions.iter().any(|(path, version)| file_version(path) != *version)
    }

    /// Every settings file, trusted or not.
    pub fn all(&self) -> impl Iterator<Item = &ClaudeSettings> {
        self.fully_trusted().chain(&self.untrusted)
    }

    /// The settings files whose allow rules and hooks apply.
    pub fn fully_trusted(&self) -> impl Iterator<Item = &ClaudeSettings> {
        self.user.iter().chain(&self.trusted)
    }

    /// The user's hooks.
    pub fn user_hooks(&self) -> impl Iterator<Item = &Hook> {
        enabled_hooks(self.user.as_slice())
    }
}

/// The hooks in one owner's `files`, or none if the owner has disabled all hooks.
pub(crate) fn enabled_hooks(files: &[ClaudeSettings]) -> impl Iterator<Item = &Hook> {
    let is_disabled = files.iter().rev().find_map(|file| file.disables_hooks) == Some(true);
    let enabled = if is_disabled { &[] } else { files };
    enabled.iter().flat_map(|file| file.hooks.all()).map(|(_, hook)| hook)
}

fn file_version(path: &Path) -> Option<FileVersion> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

fn read_file(path: &Path, owner: SettingsOwner) -> Result<Option<ClaudeSettings>, TrustError> {
    let Some(bytes) = read_if_file(path)? else { return Ok(None) };
    Ok(Some(ClaudeSettings::parse(path, &bytes, owner)?))
}
