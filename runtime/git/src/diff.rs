//! What differs between two commits or trees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::{GitCommand, as_path, fields};
use crate::error::Result;

/// One path that differs.
pub(crate) struct TreeChange {
    pub(crate) path: PathBuf,
    /// Unset if it is new.
    pub(crate) before: Option<TreeEntry>,
    /// Unset if it is removed.
    pub(crate) after: Option<TreeEntry>,
}

/// What a tree has at one path.
pub(crate) struct TreeEntry {
    pub(crate) mode: String,
    pub(crate) id: String,
}

impl TreeEntry {
    fn new(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.into(), id: id.into() })
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

impl GitCommand {
    pub(crate) async fn changes(&self, before: &str, after: &str) -> Result<Vec<TreeChange>> {
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--ignore-submodules=none",
            "--end-of-options",
            before,
            after,
        ];
        let listed = self.bytes(&args).await?;
        let mut changes = Vec::new();
        for [about, path] in Vec::from_iter(fields(&listed)).as_chunks().0 {
            let about = about.to_str_lossy();
            if let [old_mode, mode, old_id, id, _] =
                Vec::from_iter(about.trim_start_matches(':').split(' '))[..]
            {
                changes.push(TreeChange {
                    path: as_path(path),
                    before: TreeEntry::new(old_mode, old_id),
                    after: TreeEntry::new(mode, id),
                });
            }
        }
        Ok(changes)
    }

    pub(crate) async fn changed_paths(
        &self,
        before: &str,
        after: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changes(before, after).await?.into_iter().map(|change| change.path).collect())
    }

    /// What `git apply` takes to make `after` of `before`.
    pub(crate) async fn patch(&self, before: &str, after: &str) -> Result<Vec<u8>> {
        self.bytes(&["diff-tree", "--patch", "--binary", "--find-renames", before, after]).await
    }

    /// The same with the files of each submodule in the place of its commit, since `git apply` passes
    /// over that. The paths start with `prefix`.
    pub(crate) async fn patch_of_files(
        &self,
        before: &str,
        after: &str,
        prefix: &Path,
    ) -> Result<Vec<u8>> {
        let [source, target] = [("src", "a"), ("dst", "b")].map(|(side, letter)| {
            format!("--{side}-prefix={}", Path::new(letter).join(prefix).join("").display())
        });
        // The lines that name a renamed file take no prefix.
        let renames = if prefix == Path::new("") { "--find-renames" } else { "--no-renames" };
        let options = ["diff-tree", "--patch", "--binary", "--ignore-submodules=all"];
        let args = [&options[..], &[renames, &source, &target, before, after]].concat();
        let mut patch = self.bytes(&args).await?;
        for TreeChange { path, before, after } in self.changes(before, after).await? {
            if let Some((before, after)) = before.zip(after)
                && before.is_submodule()
                && after.is_submodule()
            {
                let (inner, prefix) = (self.inside(&path), prefix.join(&path));
                // One that is not filled has no files to change.
                let inner_patch = Box::pin(inner.patch_of_files(&before.id, &after.id, &prefix));
                patch.extend(inner_patch.await.unwrap_or_default());
            }
        }
        Ok(patch)
    }

    pub(crate) async fn is_ancestor(&self, commit: &str, later: &str) -> bool {
        self.succeeds(&["merge-base", "--is-ancestor", commit, later]).await
    }

    /// Whether `target` has each file that `commit` changed since the two parted, just as `commit` has it.
    pub(crate) async fn has_work_of(&self, target: &str, commit: &str) -> bool {
        let compare = async {
            let parted = self.run(&["merge-base", commit, target]).await?;
            let changed = self.changed_paths(&parted, commit).await?;
            Result::<bool>::Ok(changed.is_disjoint(&self.changed_paths(target, commit).await?))
        };
        compare.await.unwrap_or(false)
    }
}
