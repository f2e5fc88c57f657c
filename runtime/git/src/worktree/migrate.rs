//! Making a repository of its own of a linked worktree, as release 0.1.0 left them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use troupe_core::{SessionId, Worktree};

use super::Checkout;
use super::pool::{lock_pool, record_folder_of};
use super::record::{CheckoutAssignment, CheckoutRecord};
use super::repository::RepositoryCopy;
use crate::error::{Result, cannot};
use crate::{Git, SourceCheckout, folders};

/// The files that tie a linked worktree to its repository.
const LINK_FILES: [&str; 5] = ["commondir", "gitdir", "locked", "config.worktree", "modules"];

impl Checkout {
    /// The checkout of `worktree`, if `session` has it.
    pub(super) async fn assigned_or_migrated(
        git: &Git,
        worktree: &Worktree,
        session: &SessionId,
    ) -> Result<Option<Self>> {
        let folder = &worktree.folder;
        let has_record = match record_folder_of(git, folder) {
            Some(record_folder) => CheckoutRecord::read(&record_folder)?.is_some(),
            None => return Ok(None),
        };
        // Such a worktree is named after its session.
        if !has_record
            && folder.ends_with(session.as_str())
            && folders::exists(&folder.join(".git"))
        {
            let source = SourceCheckout::of(git, &worktree.repository).await?;
            let tip =
                source.branches().tip(&worktree.branch).await?.unwrap_or(worktree.base.clone());
            let mut assignment = CheckoutAssignment::new(session, worktree, tip);
            assignment.since = SystemTime::UNIX_EPOCH;
            let main_checkout = worktree.main_checkout().into();
            let record = CheckoutRecord {
                main_checkout,
                assignment: Some(assignment),
                ..Default::default()
            };
            let _pool = lock_pool(git).await?;
            Self::create(git, session.as_str(), record).await?;
        }
        let Some(checkout) = Self::assigned(git, folder, session).await? else { return Ok(None) };
        if checkout.git_folder().is_symlink() {
            return Err(cannot("use the worktree")(std::io::Error::other(
                "its .git has become a link",
            )));
        } else if checkout.git_folder().is_file() {
            checkout
                .copy_linked_repository(&SourceCheckout::of(git, &worktree.repository).await?)
                .await?;
        }
        let [draft, git_folder] = [checkout.record_folder.join("git"), checkout.git_folder()];
        if !git_folder.exists() && draft.exists() {
            let source = SourceCheckout::of(git, &worktree.repository).await?;
            let linked = source.common_folder.join("worktrees").join(session.as_str());
            let moved =
                folders::remove(&linked).and_then(|()| folders::rename(&draft, &git_folder));
            moved.map_err(cannot("convert a linked worktree"))?;
        }
        Ok(Some(checkout))
    }

    /// Makes a draft of the new repository, with the worktree's HEAD, index and any merge under way. The
    /// link is removed last, so after a crash either it is there or the draft is whole.
    async fn copy_linked_repository(&self, source: &SourceCheckout) -> Result<()> {
        let linked = source
            .common_folder
            .join("worktrees")
            .join(self.folder.file_name().unwrap_or_default());
        self.move_submodules(&linked.join("modules")).await?;
        let copy = RepositoryCopy::of(source).await?;
        self.add_known_references(copy.references.lines().map(Into::into))?;
        let draft = self.record_folder.join("git");
        let borrowed = self.borrowed_for("".as_ref());
        let link = self.git_folder();
        let copying = move || {
            let head = std::fs::read_to_string(linked.join("HEAD"))?;
            copy.write(&draft, head.trim_end(), &borrowed, &[])?;
            for path in folders::entries(&linked) {
                if !LINK_FILES.iter().any(|name| path.ends_with(name)) {
                    folders::copy(&path, &draft.join(path.file_name().unwrap_or_default()))?;
                }
            }
            std::fs::remove_file(link)
        };
        self.git.blocking("convert a linked worktree", copying).await
    }

    /// Moves the git folders below `modules` into their submodules, the innermost first.
    async fn move_submodules(&self, modules: &Path) -> Result<()> {
        let all = folders::walk(modules).contents_first(true).into_iter().flatten();
        let is_repository =
            |path: &PathBuf| path.join("HEAD").is_file() && path.join("config").is_file();
        for git_folder in Vec::from_iter(all.map(|entry| entry.into_path()).filter(is_repository)) {
            let config = git_folder.join("config");
            let outside = self.git.at("/".as_ref()).writing(&self.folder);
            let Ok(place) = outside
                .run(&["config", "--file", &config.to_string_lossy(), "core.worktree"])
                .await
            else {
                continue;
            };
            let Ok(top) = git_folder.join(place).canonicalize() else { continue };
            if top.starts_with(&self.folder) && top != self.folder {
                folders::rename(&git_folder, &top.join(".git"))
                    .map_err(cannot("move a submodule"))?;
                let config = top.join(".git/config");
                outside
                    .run(&[
                        "config",
                        "--file",
                        &config.to_string_lossy(),
                        "--unset",
                        "core.worktree",
                    ])
                    .await?;
            }
        }
        Ok(())
    }
}

/// Git takes a branch for checked out as long as it knows of a linked worktree, even one that is gone.
pub(super) fn forget_removed_worktree(source: &SourceCheckout, session: &SessionId) {
    let linked = source.common_folder.join("worktrees").join(session.as_str());
    let link = std::fs::read_to_string(linked.join("gitdir"));
    if link.is_ok_and(|link| !Path::new(link.trim_end()).is_file()) {
        let _ = folders::remove(&linked);
    }
}
