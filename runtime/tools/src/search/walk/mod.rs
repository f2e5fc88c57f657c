//! Visits the files that git does not ignore, and keeps track of what is skipped.
//!
//! Folders are read directly, on several threads, which is much quicker than asking git for a list.
//! Git is asked only for its settings, and for the ignored files that it tracks anyway. Whatever a
//! search names, as its start or in a pattern, is visited even if it is ignored or a link.

mod filter;
mod pool;
mod repository;
mod rules;
pub(crate) mod skipped;
mod traversal;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use filter::Filter;
use futures_util::future::join_all;
use troupe_process::resources::WorkKind;

use self::repository::RepositorySettings;
use self::skipped::{SkipReason, Skipped};
use self::traversal::{Root, Traversal, Tree};
use crate::error::ToolError;
use crate::toolbox::Context;

/// Limits the number of git processes, because each tree may run one.
const TREES_AT_ONCE: usize = 8;

/// Which files to visit.
pub(crate) struct Query {
    /// A file or a folder, with its links resolved.
    pub(crate) start: PathBuf,
    pub(crate) filter: Filter,
    pub(crate) includes_ignored: bool,
}

/// A regular file that matches the query, or a link to such a file.
pub(crate) struct FoundFile<'a> {
    /// The path to open.
    pub(crate) path: &'a Path,
    /// The name to show the model.
    pub(crate) name: String,
    /// Whether the query named the file explicitly.
    pub(crate) is_named: bool,
    /// Whether the file was reached through a link, whose target is `path`. Such files are visited
    /// last.
    pub(crate) is_link: bool,
}

pub(crate) trait Visitor: Send + Sync + 'static {
    /// Returns the function with which one thread visits files.
    fn for_thread(&self) -> impl FnMut(FoundFile<'_>) -> Result<(), SkipReason>;
}

/// What a walk skipped, and whether it visited any file.
pub(crate) struct WalkReport {
    pub(crate) skipped: Skipped,
    pub(crate) has_visited: bool,
}

/// The real path of the file or folder that the model calls `name`.
pub(crate) async fn resolve_start(
    name: Option<&str>,
    context: &Context,
) -> Result<PathBuf, ToolError> {
    let name = name.unwrap_or(".").to_owned();
    let resolve = move |context: &Context| {
        context.workspace.absolute(&name).canonicalize().map_err(ToolError::at(&name))
    };
    context.clone().run_blocking(WorkKind::Search, resolve).await
}

/// Visits the files that match `query`. Hidden files are included, because `.github` and the like
/// are part of a project.
pub(crate) async fn visit_files<V: Visitor>(
    query: Query,
    visitor: Arc<V>,
    context: &Context,
) -> Result<WalkReport, ToolError> {
    let traversal = Arc::new(Traversal::new(query, visitor, context.clone()));
    run_step(&traversal, context, Traversal::begin).await?;

    // No thread may block on git, so a repository found inside a tree is walked in a later round.
    loop {
        let roots = traversal.take_roots(TREES_AT_ONCE);
        if roots.is_empty() {
            return run_step(&traversal, context, Traversal::end).await;
        }
        let rounds = roots.into_iter().map(|root| walk_tree(&traversal, root, context));
        join_all(rounds).await.into_iter().collect::<Result<(), ToolError>>()?;
    }
}

async fn walk_tree<V: Visitor>(
    traversal: &Arc<Traversal<V>>,
    root: Root,
    context: &Context,
) -> Result<(), ToolError> {
    let repository = RepositorySettings::load(&root.path, context).await;
    let tree = Arc::new(Tree::new(root, repository));
    let walked = tree.clone();
    run_step(traversal, context, move |traversal| traversal.walk(&walked)).await?;
    if !tree.has_ignored() {
        return Ok(());
    }

    let tracked = match &tree.repository {
        Some(_) => repository::tracked_paths(&tree.root.path, context).await,
        None => Some(Vec::new()),
    };
    run_step(traversal, context, move |traversal| {
        traversal.visit_tracked_ignored(&tree, tracked.as_deref())
    })
    .await
}

/// Runs one step of the traversal on a blocking thread.
async fn run_step<V: Visitor, T: Send + 'static>(
    traversal: &Arc<Traversal<V>>,
    context: &Context,
    work: impl FnOnce(&Traversal<V>) -> T + Send + 'static,
) -> Result<T, ToolError> {
    let traversal = traversal.clone();
    let done =
        context.clone().run_blocking(WorkKind::Search, move |_| Ok(work(&traversal))).await?;
    context.check_cancelled()?;
    Ok(done)
}

/// The name under which `path` is shown to the model.
pub(crate) fn display_name(path: &Path, project: &Path) -> String {
    let name = strip_base(project, path).unwrap_or(path).to_string_lossy();
    if name.is_empty() { ".".into() } else { name.into_owned() }
}

/// A fast `Path::strip_prefix` for canonical paths. The standard one parses both paths, which costs
/// as much as the walk itself.
fn strip_base<'a>(base: &Path, path: &'a Path) -> Option<&'a Path> {
    let base = base.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(base.strip_suffix(b"/").unwrap_or(base))?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? };
    Some(OsStr::from_bytes(rest).as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strip_base_agrees_with_strip_prefix() {
        let paths = ["/", "/a", "/ab", "/a/b", "/a/b/c", "/b/a"].map(Path::new);
        for (base, path) in paths.iter().flat_map(|base| paths.map(|path| (base, path))) {
            assert_eq!(
                strip_base(base, path),
                path.strip_prefix(base).ok(),
                "{path:?} in {base:?}"
            );
        }
    }
}
