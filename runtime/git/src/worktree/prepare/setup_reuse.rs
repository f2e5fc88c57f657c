//! Decides whether a checkout's last setup is valid for another task.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::{Digest, Worktree};
use troupe_journal::disk;

use crate::folders;
use crate::worktree::checkout::Checkout;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// All that a setup's result may depend on.
pub(super) struct SetupInputs<'a> {
    pub(super) worktree: &'a Worktree,
    /// The tree of the commit that the setup runs on.
    pub(super) tree: &'a str,
    /// A fingerprint of the files that are copied in.
    pub(super) included: Digest,
    /// The task's own variables, such as those of its row.
    pub(super) variables: &'a [(String, String)],
}

impl SetupInputs<'_> {
    /// Hashes the inputs. Only the values of the variables in `names` count.
    pub(super) fn digest(&self, names: &[String]) -> Digest {
        let Worktree { setup, project, .. } = self.worktree;
        let value =
            |name| self.variables.iter().find(|(other, _)| other == name).map(|(_, value)| value);
        let values = Vec::from_iter(names.iter().map(value));
        let all_names = Vec::from_iter(self.variables.iter().map(|(name, _)| name));
        let Self { tree, included, .. } = self;
        Digest::of(format!("{setup:?} {project:?} {tree} {included} {all_names:?} {values:?}"))
    }

    /// Lists the variables that the setup may read: those mentioned in its command, in a file that the command
    /// names, or in tracked code. Fleet files, rows and notes are skipped, since they only mention variables.
    pub(super) async fn variables_read(&self, checkout: &Checkout) -> Vec<String> {
        let Some(command) = self.worktree.setup.as_ref().filter(|_| !self.variables.is_empty())
        else {
            return Vec::new();
        };

        let mut text = command.clone().into_bytes();
        let project = checkout.folder.join(&self.worktree.project);
        for word in
            command.split(|letter: char| letter.is_whitespace() || "\"';&|()".contains(letter))
        {
            let below_home = word.strip_prefix("~/").or(word.strip_prefix("$HOME/"));
            let file = match below_home.zip(checkout.git.user_home()) {
                Some((rest, home)) => home.join(rest),
                None => project.join(word),
            };
            if file.is_file() {
                text.extend(disk::read_at_most(&file, MAX_SCRIPT_BYTES).unwrap_or_default());
            }
        }

        let mut search = vec!["grep", "--no-color", "-FIoh"];
        search.extend(self.variables.iter().flat_map(|(name, _)| ["-e", name]));
        search.extend(["--", ":!*.toml", ":!*.md", ":!*.csv"]);
        // `git grep` fails if it finds nothing.
        text.extend(checkout.command().bytes(&search).await.unwrap_or_default());
        let names = self.variables.iter().map(|(name, _)| name);
        names.filter(|name| text.contains_str(name)).cloned().collect()
    }
}

/// Fingerprints what a setup may write in the git folder. That folder is recreated for each task, so a
/// setup that changes it must run every time.
pub(super) fn git_setup_fingerprint(git_folder: &Path) -> Digest {
    let parts: [PathBuf; 5] =
        ["config", "hooks", "info", "modules", "refs"].map(|name| git_folder.join(name));
    folders::fingerprint(parts, |_| false)
}
