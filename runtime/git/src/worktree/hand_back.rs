//! Handing a sub-agent's own changes to its parent, without the parent's that it started from.

use std::path::Path;

use bstr::ByteSlice;
use troupe_core::Worktree;
use troupe_journal::SessionFiles;

use super::Checkout;
use super::staging::ScratchIndex;
use crate::diff::{TreeChange, TreeEntry};
use crate::error::{Result, cannot};
use crate::signing::CommitSigner;
use crate::{SourceCheckout, folders};

/// Holds the sub-agent's commits as it had them, on top of its parent's changes, for a follow-up.
pub(super) const BUNDLE_FILE: &str = "worktree.bundle";
const PATCH_FILE: &str = "changes.patch";
/// How many of its latest commits a parent may be found to have taken already.
const MOST_TAKEN_COMMITS: &str = "--max-count=20";

/// As with patch(1), one matching line on each side is enough once a change fits nowhere with three. So
/// the parent can take the changes that two sub-agents made close together.
const LEAST_CONTEXT: &str = "-C1";
const NO_PATCH: &str =
    "the same lines have changed in the parent's files since, so the branch must be merged";
const ONLY_LATEST: &str = "`take` has only the changes of this follow-up, since the parent has \
    changed the lines of the earlier ones";

/// What the parent needs to take a sub-agent's changes.
pub(super) struct HandBack {
    /// Unset if it has them, or cannot take them.
    pub(super) command: Option<String>,
    /// Why that does not give it all of them.
    pub(super) note: Option<&'static str>,
}

/// A sub-agent's commits.
pub(super) struct SubAgentCommits<'a> {
    /// The one that it first started on.
    pub(super) start: &'a str,
    /// Where this run began.
    pub(super) resumed: &'a str,
    pub(super) tip: &'a str,
}

impl Checkout {
    /// Makes the commits from `start` to `tip` again on the worktree's base, and gives the last.
    pub(super) async fn without_inherited_changes(
        &self,
        worktree: &Worktree,
        start: &str,
        tip: &str,
        session: &SessionFiles,
        signer: &mut CommitSigner,
    ) -> Result<String> {
        let repository = self.command();
        let range = format!("{}..refs/heads/{}", worktree.base, worktree.branch);
        let bundle = repository.bytes(&["bundle", "create", "--quiet", "-", &range]).await?;
        folders::replace(&session.folder().join(BUNDLE_FILE), &bundle)
            .map_err(cannot("keep its commits"))?;

        let listed = repository
            .run(&["rev-list", "--first-parent", "--reverse", &format!("{start}..{tip}")])
            .await?;
        // An agent that rewrote the commit that it started on leaves only the whole difference to go by.
        let commits = match repository.is_ancestor(start, tip).await {
            true => Vec::from_iter(listed.lines()),
            false => vec![tip],
        };
        let scratch = ScratchIndex::new(&repository, &worktree.base).await?;
        let mut new_tip = worktree.base.clone();
        let mut before = start;
        for commit in commits {
            apply_change(&scratch, before, commit).await?;
            let tree = scratch.command.run(&["write-tree"]).await?;
            let object = repository.bytes(&["cat-file", "commit", commit]).await?;
            new_tip =
                signer.write(&repository, &with_tree_and_parent(&object, &tree, &new_tip)).await?;
            before = commit;
        }
        Ok(new_tip)
    }

    /// Writes the patch that gives `parent` the changes that it does not have yet. The parent runs its
    /// commands in the folder `project` of its checkout.
    pub(super) async fn hand_back(
        &self,
        parent: &SourceCheckout,
        project: &Path,
        commits: &SubAgentCommits<'_>,
        session: &SessionFiles,
    ) -> Result<HandBack> {
        let SubAgentCommits { start, resumed, tip } = *commits;
        let repository = self.command();
        let between =
            async |from: &str, to: &str| repository.patch_of_files(from, to, "".as_ref()).await;
        let listed = repository
            .run(&["rev-list", "--first-parent", MOST_TAKEN_COMMITS, &format!("{start}..{tip}")])
            .await?;
        // Added lines can be applied twice, so what the parent has taken is looked for first.
        let mut taken = None;
        for commit in listed.lines() {
            if parent.accepts(&between(start, commit).await?, &["--reverse"]).await? {
                taken = Some(commit);
                break;
            }
        }
        let mut patch = between(taken.unwrap_or(start), tip).await?;
        let mut note = None;
        if taken.is_none() && resumed != start && !parent.accepts(&patch, &[]).await? {
            patch = between(resumed, tip).await?;
            note = Some(ONLY_LATEST);
        }
        if patch.is_empty() {
            return Ok(HandBack { command: None, note: note.and(Some(NO_PATCH)) });
        } else if !parent.accepts(&patch, &[LEAST_CONTEXT]).await? {
            return Ok(HandBack { command: None, note: Some(NO_PATCH) });
        }
        let file = session.folder().join(PATCH_FILE);
        folders::replace(&file, &patch).map_err(cannot("write its patch"))?;

        // In a folder below the top, git passes over the other folders' files without a word.
        let changed = repository.changed_paths(start, tip).await?;
        let to_top = match changed.iter().all(|path| path.starts_with(project)) {
            true => String::new(),
            false => format!(" -C {}", "../".repeat(project.iter().count())),
        };
        let file = file.to_string_lossy();
        let file = shlex::try_quote(&file).unwrap_or_default();
        let command = format!("git{to_top} apply --whitespace=nowarn {LEAST_CONTEXT} {file}");
        Ok(HandBack { command: Some(command), note })
    }
}

/// Makes the change from `before` to `after` in the index. Where its lines depend on the parent's
/// uncommitted ones, the file is taken whole.
async fn apply_change(scratch: &ScratchIndex, before: &str, after: &str) -> Result<()> {
    let index = &scratch.command;
    let apply = ["apply", "--cached", "--whitespace=nowarn"];
    if index.feed(&apply, &index.patch(before, after).await?).await.is_ok() {
        return Ok(());
    }
    for TreeChange { path, after: entry, .. } in index.changes(before, after).await? {
        let name = path.to_string_lossy();
        let args =
            ["--literal-pathspecs", "diff-tree", "--patch", "--binary", before, after, "--", &name];
        if index.feed(&apply, &index.bytes(&args).await?).await.is_ok() {
            continue;
        }
        let Some(TreeEntry { mode, id }) = entry else {
            index.feed_paths(&["update-index", "--force-remove", "-z", "--stdin"], &[path]).await?;
            continue;
        };
        let line =
            [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"]
                .concat();
        index.feed(&["update-index", "--replace", "-z", "--index-info"], &line).await?;
    }
    Ok(())
}

/// The commit `object` with its author and message, and without a signature.
fn with_tree_and_parent(object: &[u8], tree: &str, parent: &str) -> Vec<u8> {
    let (headers, message) = object.split_once_str("\n\n").unwrap_or((object, b""));
    let is_kept = |line: &&[u8]| {
        ["author ", "committer ", "encoding "].iter().any(|name| line.starts_with_str(name))
    };
    let kept = bstr::join("\n", headers.lines().filter(is_kept));
    [format!("tree {tree}\nparent {parent}\n").as_bytes(), &kept, b"\n\n", message].concat()
}
