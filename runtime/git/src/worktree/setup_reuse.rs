//! Whether a checkout's last setup serves another task too.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::{Digest, Worktree};
use troupe_journal::disk;

use super::Checkout;
use crate::folders;

const MOST_SCRIPT_BYTES: u64 = 1 << 20;

/// All that a setup's result may depend on.
pub(super) struct SetupInputs<'a> {
    pub(super) worktree: &'a Worktree,
    /// The tree of the commit that it runs on.
    pub(super) tree: &'a str,
    /// A fingerprint of the files that are copied in.
    pub(super) included: Digest,
    /// The task's own variables, such as those of its row.
    pub(super) variables: &'a [(String, String)],
}

impl SetupInputs<'_> {
    /// Of the variables, only those called `names` count.
    pub(super) fn digest(&self, names: &[String]) -> Digest {
        let Worktree { setup, project, .. } = self.worktree;
        let value =
            |name| self.variables.iter().find(|(other, _)| other == name).map(|(_, value)| value);
        let values = Vec::from_iter(names.iter().map(value));
        let all_names = Vec::from_iter(self.variables.iter().map(|(name, _)| name));
        let Self { tree, included, .. } = self;
        Digest::of(format!("{setup:?} {project:?} {tree} {included} {all_names:?} {values:?}"))
    }

    /// The variables that the setup may read: those that its command, a file that this names, or any
    /// tracked code mentions. A fleet file, its rows and its notes mention them without reading them.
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
            let file = match word
                .strip_prefix("~/")
                .or(word.strip_prefix("$HOME/"))
                .zip(checkout.git.user_home())
            {
                Some((rest, home)) => home.join(rest),
                None => project.join(word),
            };
            if file.is_file() {
                text.extend(disk::read_at_most(&file, MOST_SCRIPT_BYTES).unwrap_or_default());
            }
        }
        let mut search = vec!["grep", "--no-color", "-FIoh"];
        search.extend(self.variables.iter().flat_map(|(name, _)| ["-e", name]));
        search.extend(["--", ":!*.toml", ":!*.md", ":!*.csv"]);
        // It fails if it finds nothing.
        text.extend(checkout.command().bytes(&search).await.unwrap_or_default());
        let names = self.variables.iter().map(|(name, _)| name);
        names.filter(|name| text.contains_str(name)).cloned().collect()
    }
}

/// A fingerprint of what a setup may write in the git folder. That is made anew for each task, so a
/// setup that changes it must run each time.
pub(super) fn git_setup_fingerprint(git_folder: &Path) -> Digest {
    let parts: [PathBuf; 5] =
        ["config", "hooks", "info", "modules", "refs"].map(|name| git_folder.join(name));
    folders::fingerprint(parts, |_| false)
}
