//! Finds the files that only uncommitted `.gitignore` patterns ignore. `git reset --hard` drops such
//! patterns, and `git clean` then deletes the files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use troupe_core::text;

use crate::command::runner::GitCommand;
use crate::error::Result;
use crate::folders;

/// Lists the files that only uncommitted patterns ignore, relative to the top of `repository`.
pub(super) async fn ignored_by_uncommitted_patterns(
    repository: &GitCommand,
) -> Result<Vec<PathBuf>> {
    let matchers = uncommitted_patterns(repository).await;
    if matchers.is_empty() {
        return Ok(Vec::new());
    }

    let mut ignored = repository
        .paths(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
        .await?;
    let top = repository.folder.clone();
    ignored.retain(|path| {
        matchers.iter().any(|(folder, matcher)| {
            let below = path.strip_prefix(folder);
            below.is_ok_and(|below| {
                matcher.matched_path_or_any_parents(below, top.join(path).is_dir()).is_ignore()
            })
        })
    });

    let listing = move || {
        let entries = ignored.iter().flat_map(|path| {
            folders::walk(&top.join(path))
                .into_iter()
                .filter_entry(|entry| entry.file_name() != ".git")
        });
        let files = entries.flatten().filter(|entry| !folders::is_folder(entry));
        let mut files = Vec::from_iter(
            files.filter_map(|entry| Some(entry.path().strip_prefix(&top).ok()?.to_owned())),
        );
        files.sort();
        files.dedup();
        Ok(files)
    };
    repository.git.run_blocking("look through the project", listing).await
}

/// Returns a matcher for the uncommitted lines of each changed `.gitignore`, with that file's folder.
async fn uncommitted_patterns(repository: &GitCommand) -> Vec<(PathBuf, Gitignore)> {
    let args = ["diff-index", "-z", "--name-only", "HEAD", "--", ":(glob)**/.gitignore"];
    let mut matchers = Vec::new();
    // This fails in a repository that has no commit.
    for file in repository.paths(&args).await.unwrap_or_default() {
        let committed =
            repository.bytes(&["cat-file", "blob", &format!("HEAD:{}", file.display())]).await;
        let committed = committed.unwrap_or_default();
        let now = folders::read_small_file(&repository.folder.join(&file));
        let committed = text::decode(&committed);
        let committed: HashSet<_> = committed.lines().collect();
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        let mut builder = GitignoreBuilder::new("");
        for line in text::decode(&now).lines().filter(|line| !committed.contains(line)) {
            let _ = builder.add_line(None, line);
        }
        if let Ok(matcher) = builder.build()
            && !matcher.is_empty()
        {
            matchers.push((folder, matcher));
        }
    }
    matchers
}
