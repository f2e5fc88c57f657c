//! What the sandbox needs from git's config: where hooks and included files are, and how commits
//! are signed.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use troupe_process::list_git_config;

use super::variables::PathVariables;
use crate::paths::real_path;

/// The git settings of one repository, merged with the user's and the system's.
#[derive(Debug, Default)]
pub(super) struct GitSettings {
    /// The config files and the files that they include, whether or not those exist.
    pub(super) files: Vec<PathBuf>,
    /// `core.hooksPath`, which may be relative to the root of a checkout.
    pub(super) hooks: Option<PathBuf>,
    pub(super) signing: Option<CommitSigning>,
}

/// How git is configured to sign commits or tags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitSigning {
    /// The program that signs.
    pub program: String,
    /// Whether the program takes `ssh-keygen`'s arguments rather than GnuPG's.
    pub is_ssh: bool,
    /// The key from `user.signingKey`, or else the committer's email address.
    pub key: String,
}

/// Builds a git command in `folder` with a minimal environment. Use it only for subcommands that
/// run none of the repository's programs.
pub(super) fn git_command(variables: &PathVariables, folder: &Path) -> Command {
    let mut git = Command::new(variables.find_program("git"));
    git.current_dir(folder).stdin(Stdio::null()).env_clear();
    for (name, value) in variables.all() {
        let locates_config = name == "HOME" || name == "XDG_CONFIG_HOME";
        if locates_config || name.as_encoded_bytes().starts_with(b"GIT_CONFIG") {
            git.env(name, value);
        }
    }
    git
}

impl GitSettings {
    /// Asks git for the settings of the checkout whose root is `folder`.
    pub(super) fn read(variables: &PathVariables, folder: &Path) -> io::Result<Self> {
        let mut git = git_command(variables, folder);
        git.args(["config", "--list", "-z", "--show-origin"]);
        match list_git_config(&mut git) {
            Ok(listed) => Ok(Self::parse(variables, folder, &listed)),
            // Without git, or with a config that git cannot read, no hook runs either.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
            {
                Ok(Self::default())
            }
            Err(error) => Err(error),
        }
    }

    /// In `listed`, each setting follows an entry with its origin.
    fn parse(variables: &PathVariables, folder: &Path, listed: &[(String, String)]) -> Self {
        let expand_home = |text: &str| {
            if text.starts_with('~')
                && let Some(path) = variables.expand(text)
            {
                return path;
            }
            PathBuf::from(text)
        };

        let mut files = Vec::new();
        let mut values = HashMap::new();
        for [(origin, _), (key, value)] in listed.as_chunks().0 {
            if let Some(file) = origin.strip_prefix("file:").map(|file| folder.join(file)) {
                if key.starts_with("include") && key.ends_with(".path") {
                    files.push(file.with_file_name("").join(expand_home(value)));
                }
                files.push(file);
            }
            values.insert(key.as_str(), value.as_str());
        }
        files.dedup();

        let signs = is_git_setting_true(&values, "commit.gpgsign")
            || is_git_setting_true(&values, "tag.gpgsign");
        Self {
            files: files.iter().filter_map(|file| real_path(file).ok()).collect(),
            hooks: values.get("core.hookspath").map(|path| expand_home(path)),
            signing: signs.then(|| CommitSigning::from_git_config(&values, variables.path("HOME"))),
        }
    }
}

/// Whether git's setting `key` is true.
pub fn is_git_setting_true(values: &HashMap<&str, &str>, key: &str) -> bool {
    values
        .get(key)
        .is_some_and(|value| ["true", "yes", "on", "1"].contains(&&*value.to_lowercase()))
}

impl CommitSigning {
    /// Reads the signing settings from git's config `values`, whose keys are in lower case.
    pub fn from_git_config(values: &HashMap<&str, &str>, home: Option<&Path>) -> Self {
        let format = values.get("gpg.format").copied().unwrap_or("openpgp");
        let default_program = match format {
            "ssh" => "ssh-keygen",
            "x509" => "gpgsm",
            _ => values.get("gpg.program").copied().unwrap_or("gpg"),
        };
        let program = values.get(&*format!("gpg.{format}.program")).unwrap_or(&default_program);

        let key = values.get("user.signingkey").or(values.get("user.email")).unwrap_or(&"");
        let key = match key.strip_prefix("~/").zip(home) {
            Some((rest, home)) => home.join(rest).to_string_lossy().into(),
            None => (*key).into(),
        };
        Self { program: (*program).into(), is_ssh: format == "ssh", key }
    }
}
