//! What the sandbox must know of git's config: where its hooks and included files are, and how it signs.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_process::list_git_config;

use super::{Surroundings, real_path};

/// The settings of one repository, with the user's and the system's.
#[derive(Debug, Default)]
pub(super) struct GitSettings {
    /// Its config files and those that they include, whether or not those are there.
    pub(super) files: Vec<PathBuf>,
    /// `core.hooksPath`, which may start at the top of a checkout.
    pub(super) hooks: Option<PathBuf>,
    pub(super) signing: Option<CommitSigning>,
}

/// How the user has git sign commits or tags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitSigning {
    /// The program that signs.
    pub program: String,
    /// Whether it takes `ssh-keygen`'s arguments, and not GnuPG's.
    pub is_ssh: bool,
    /// The key, as `user.signingKey` has it, or else the committer's address.
    pub key: String,
}

impl Surroundings {
    /// `folder` is the top of a checkout. All of a project's checkouts share their settings.
    pub(super) fn git_settings(&self, folder: &Path) -> io::Result<Arc<GitSettings>> {
        self.git_settings.try_get(|| {
            let settings = self.read_git_settings(folder, &self.list_git_settings(folder)?);
            let files = settings
                .files
                .iter()
                .cloned()
                .chain(self.variables.expand("~/.gitconfig"))
                .collect();
            Ok((settings, files))
        })
    }

    /// Git in `folder`, for a command that runs none of the repository's programs.
    pub(super) fn git(&self, folder: &Path) -> Command {
        let mut git = Command::new(self.variables.find_program("git"));
        git.current_dir(folder).stdin(Stdio::null());
        let is_wanted = |name: &&std::ffi::OsString| {
            ["HOME", "XDG_CONFIG_HOME"].iter().any(|wanted| name == wanted)
                || name.as_encoded_bytes().starts_with(b"GIT_CONFIG")
        };
        git.env_clear().envs(self.variables.all().iter().filter(|(name, _)| is_wanted(name)));
        git
    }

    fn list_git_settings(&self, folder: &Path) -> io::Result<Vec<(String, String)>> {
        let mut git = self.git(folder);
        git.args(["config", "--list", "-z", "--show-origin"]);
        match list_git_config(&mut git) {
            // Without git, or with a config that it cannot read, no hook runs either.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
            {
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    /// In `listed`, each setting follows its origin.
    fn read_git_settings(&self, folder: &Path, listed: &[(String, String)]) -> GitSettings {
        let expand = |text: &str| {
            text.starts_with('~')
                .then(|| self.variables.expand(text))
                .flatten()
                .unwrap_or(text.into())
        };
        let mut files = Vec::new();
        let mut values = HashMap::new();
        for [(origin, _), (key, value)] in listed.as_chunks().0 {
            if let Some(file) = origin.strip_prefix("file:").map(|file| folder.join(file)) {
                if key.starts_with("include") && key.ends_with(".path") {
                    files.push(file.with_file_name("").join(expand(value)));
                }
                files.push(file);
            }
            values.insert(key.as_str(), value.as_str());
        }
        files.dedup();
        let signs = ["commit.gpgsign", "tag.gpgsign"]
            .into_iter()
            .any(|key| is_git_setting_true(&values, key));
        let signing = signs.then(|| CommitSigning::of(&values, self.variables.path("HOME")));
        GitSettings {
            files: files.iter().filter_map(|file| real_path(file).ok()).collect(),
            hooks: values.get("core.hookspath").map(|path| expand(path)),
            signing,
        }
    }
}

/// Whether git's settings have `key` as true.
pub fn is_git_setting_true(values: &HashMap<&str, &str>, key: &str) -> bool {
    values
        .get(key)
        .is_some_and(|value| ["true", "yes", "on", "1"].contains(&&*value.to_lowercase()))
}

impl CommitSigning {
    /// How git signs with these settings, whose keys are in lower case.
    pub fn of(values: &HashMap<&str, &str>, home: Option<&Path>) -> Self {
        let format = values.get("gpg.format").copied().unwrap_or("openpgp");
        let usual_program = match format {
            "ssh" => "ssh-keygen",
            "x509" => "gpgsm",
            _ => values.get("gpg.program").copied().unwrap_or("gpg"),
        };
        let program = values.get(&*format!("gpg.{format}.program")).unwrap_or(&usual_program);
        let key = values.get("user.signingkey").or(values.get("user.email")).unwrap_or(&"");
        let key = match key.strip_prefix("~/").zip(home) {
            Some((rest, home)) => home.join(rest).to_string_lossy().into(),
            None => (*key).into(),
        };
        Self { program: (*program).into(), is_ssh: format == "ssh", key }
    }
}
