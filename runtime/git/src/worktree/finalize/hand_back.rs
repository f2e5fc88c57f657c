//! Separates a sub-agent's own changes from those it inherited, and hands them to its parent as a patch.

use std::path::Path;

use bstr::ByteSlice;
use troupe_core::Worktree;
use troupe_journal::SessionFiles;

use crate::command::diff::{TreeChange, TreeEntry};
use crate::error::{Result, failed_to};
use crate::folders;
use crate::repository::signing::CommitSigner;
use crate::repository::source::SourceCheckout;
use crate::worktree::checkout::staging::ScratchIndex;
use crate::worktree::checkout::{BUNDLE_FILE, Checkout};

const PATCH_FILE: &str = "changes.patch";
/// Limits how many of the sub-agent's latest commits are checked for being already applied in the parent.
const APPLIED_COMMITS_LIMIT: &str = "--max-count=20";

/// As with patch(1), one matching line on each side is enough once a change fits nowhere with three. So
/// the parent can take the changes that two sub-agents made close together.
const MIN_CONTEXT: &str = "-C1";
const NO_PATCH: &str =
    "the same lines have changed in the parent's files since, so the branch must be merged";
const ONLY_LATEST: &str = "`take` has only the changes of this follow-up, since the parent has \
    changed the lines of the earlier ones";

/// How the parent can apply a sub-agent's changes.
pub(super) struct HandBack {
    /// The shell command. `None` if the parent already has the changes, or cannot apply them.
    pub(super) command: Option<String>,
    /// Why the command does not apply all the changes.
    pub(super) note: Option<&'static str>,
}

/// A sub-agent's commits.
pub(super) struct SubAgentCommits<'a> {
    /// The commit that the sub-agent first started on.
    pub(super) start: &'a str,
    /// The commit that this run started on.
    pub(super) resumed: &'a str,
    pub(super) tip: &'a str,
}

/// Replays the commits from `start` to `tip` on the worktree's base, and returns the new tip.
pub(super) async fn replay_without_inherited_changes(
    checkout: &Checkout,
    worktree: &Worktree,
    start: &str,
    tip: &str,
    session: &SessionFiles,
    signer: &mut CommitSigner,
) -> Result<String> {
    let repository = checkout.command();
    let range = format!("{}..refs/heads/{}", worktree.base, worktree.branch);
    let bundle = repository.bytes(&["bundle", "create", "--quiet", "-", &range]).await?;
    folders::replace(&session.folder().join(BUNDLE_FILE), &bundle)
        .map_err(failed_to("keep its commits"))?;

    let listed = repository
        .run(&["rev-list", "--first-parent", "--reverse", &format!("{start}..{tip}")])
        .await?;
    // If the agent rewrote its starting commit, only the overall difference can be replayed.
    let commits = if repository.is_ancestor(start, tip).await {
        Vec::from_iter(listed.lines())
    } else {
        vec![tip]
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
    checkout: &Checkout,
    parent: &SourceCheckout,
    project: &Path,
    commits: &SubAgentCommits<'_>,
    session: &SessionFiles,
) -> Result<HandBack> {
    let SubAgentCommits { start, resumed, tip } = *commits;
    let repository = checkout.command();
    let between =
        async |from: &str, to: &str| repository.patch_with_submodules(from, to, "".as_ref()).await;
    let listed = repository
        .run(&["rev-list", "--first-parent", APPLIED_COMMITS_LIMIT, &format!("{start}..{tip}")])
        .await?;
    let whole_patch = between(start, tip).await?;

    // Added lines can be applied twice, so first find the latest commit that the parent already has.
    let mut applied = None;
    for commit in listed.lines() {
        let patch = if commit == tip { &whole_patch } else { &between(start, commit).await? };
        if parent.can_apply(patch, &["--reverse"]).await? {
            applied = Some(commit);
            break;
        }
    }

    let mut patch = match applied {
        Some(commit) => between(commit, tip).await?,
        None => whole_patch,
    };
    let mut note = None;
    if applied.is_none() && resumed != start && !parent.can_apply(&patch, &[]).await? {
        patch = between(resumed, tip).await?;
        note = Some(ONLY_LATEST);
    }

    if patch.is_empty() {
        return Ok(HandBack { command: None, note: note.and(Some(NO_PATCH)) });
    }
    if !parent.can_apply(&patch, &[MIN_CONTEXT]).await? {
        return Ok(HandBack { command: None, note: Some(NO_PATCH) });
    }

    let file = session.folder().join(PATCH_FILE);
    folders::replace(&file, &patch).map_err(failed_to("write its patch"))?;

    // In a subfolder, `git apply` silently skips the files of other folders.
    let changed = repository.changed_paths(start, tip).await?;
    let to_top = if changed.iter().all(|path| path.starts_with(project)) {
        String::new()
    } else {
        format!(" -C {}", "../".repeat(project.iter().count()))
    };
    let file = file.to_string_lossy();
    let file = shlex::try_quote(&file).unwrap_or_default();
    let command = format!("git{to_top} apply --whitespace=nowarn {MIN_CONTEXT} {file}");
    Ok(HandBack { command: Some(command), note })
}

/// Applies the change from `before` to `after` to the index. A file whose change depends on the parent's
/// uncommitted lines is copied whole.
async fn apply_change(scratch: &ScratchIndex, before: &str, after: &str) -> Result<()> {
    let index = &scratch.command;
    let apply = ["apply", "--cached", "--whitespace=nowarn"];
    if index.run_with_input(&apply, &index.patch(before, after).await?).await.is_ok() {
        return Ok(());
    }
    for TreeChange { path, after: entry, .. } in index.changes(before, after).await? {
        let name = path.to_string_lossy();
        let args =
            ["--literal-pathspecs", "diff-tree", "--patch", "--binary", before, after, "--", &name];
        if index.run_with_input(&apply, &index.bytes(&args).await?).await.is_ok() {
            continue;
        }
        let Some(TreeEntry { mode, id }) = entry else {
            index
                .run_with_paths(&["update-index", "--force-remove", "-z", "--stdin"], &[path])
                .await?;
            continue;
        };
        let line =
            [format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"]
                .concat();
        index.run_with_input(&["update-index", "--replace", "-z", "--index-info"], &line).await?;
    }
    Ok(())
}

/// Rewrites the commit `object` with a new tree and parent. Keeps its author and message, and drops its signature.
fn with_tree_and_parent(object: &[u8], tree: &str, parent: &str) -> Vec<u8> {
    let (headers, message) = object.split_once_str("\n\n").unwrap_or((object, b""));
    let is_kept = |line: &&[u8]| {
        ["author ", "committer ", "encoding "].iter().any(|name| line.starts_with_str(name))
    };
    let kept = bstr::join("\n", headers.lines().filter(is_kept));
    [format!("tree {tree}\nparent {parent}\n").as_bytes(), &kept, b"\n\n", message].concat()
}
