//! Moves work between machines: fetches a commit from a URL, and packs branches as bundles.

use std::io;
use std::path::PathBuf;

use troupe_core::{Digest, Secrets};

use super::source::SourceCheckout;
use crate::command::git::Git;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::lock::FileLock;

/// Excludes `ext` and remote helpers, which would run a program that the URL names.
const REMOTE_PROTOCOLS: &str = "https:http:ssh:git";
const REPOSITORIES_FOLDER: &str = "repositories";

/// Returns a repository in Troupe's home with `commit` of `url` checked out. Later calls reuse it.
pub async fn fetch_repository(git: &Git, url: &str, commit: &str) -> Result<PathBuf> {
    let all = git.private_folder(REPOSITORIES_FOLDER)?;
    let place = all.join(format!("{:.16}", Digest::of(format!("{url} {commit}")).to_string()));
    let lock = FileLock::acquire(&place.with_extension("lock")).await?;
    if place.exists() {
        return Ok(place);
    }

    // The repository is renamed into place when complete, so a crash cannot leave a partial one.
    let draft = place.with_extension("draft");
    let emptied = folders::remove(&draft).and_then(|()| std::fs::create_dir(&draft));
    emptied.map_err(failed_to("make a repository's folder"))?;
    let with_files = format!("{REMOTE_PROTOCOLS}:file");
    let repository = git
        .command_in(&draft)
        .allow_writes(&draft)
        .with_lock(&lock)
        .env("GIT_ALLOW_PROTOCOL", &with_files);
    // Submodules and LFS need the remote's URL. It may contain a token, so it is never written to a file.
    let remote = format!("remote.origin.url={url}");

    let fetching = async {
        repository.run(&["init", "--quiet"]).await?;
        repository.run(&["fetch", "--quiet", "--no-recurse-submodules", "--", url, commit]).await?;
        repository.run(&["-c", &remote, "checkout", "--quiet", "--detach", "FETCH_HEAD"]).await
    };
    if let Err(error) = fetching.await {
        let _ = folders::remove(&draft);
        return Err(error);
    }

    if draft.join(".gitmodules").exists() {
        // A remote repository must not name a submodule on this machine.
        let is_local = url.starts_with('/') || url.starts_with("file:");
        let protocols = if is_local { &with_files } else { REMOTE_PROTOCOLS };
        let update = ["-c", &remote, "submodule", "update", "--init", "--recursive"];
        // A failure is not fatal: the agent is told which submodules are empty.
        repository.env("GIT_ALLOW_PROTOCOL", protocols).succeeds(&update).await;
    }

    std::fs::rename(&draft, &place).map_err(failed_to("keep a repository"))?;
    Ok(place)
}

/// Lists the repositories that [`fetch_repository`] has created.
pub fn fetched_repositories(git: &Git) -> Vec<PathBuf> {
    let mut all = folders::entries(&git.home().join(REPOSITORIES_FOLDER));
    all.retain(|path| path.is_dir());
    all
}

/// Bundles the commits of `branch` after `base`, if there are any. Fails if a commit contains a secret.
pub async fn create_bundle(
    source: &SourceCheckout,
    branch: &str,
    base: &str,
    secrets: &Secrets,
) -> Result<Option<Vec<u8>>> {
    let range = format!("{base}..refs/heads/{branch}");
    let log = ["log", "--patch", "-m", "--text", "--no-textconv", "--no-ext-diff", &range];
    let patches = source.git.command_in(&source.top).bytes(&log).await?;
    if patches.is_empty() {
        return Ok(None);
    }
    if secrets.has_key_in(&patches) {
        return Err(failed_to("send its commits")(io::Error::other("a commit contains a secret")));
    }

    // The bundle must name its commit HEAD, so it is made in a temporary git folder with that HEAD.
    let tip = source
        .git
        .command_in(&source.top)
        .run(&["rev-parse", &format!("refs/heads/{branch}")])
        .await?;
    let folder =
        tempfile::tempdir_in(source.git.home()).map_err(failed_to("make a temporary folder"))?;
    let written = std::fs::write(folder.path().join("HEAD"), format!("{tip}\n"));
    written.map_err(failed_to("write a temporary file"))?;
    let pointer = folder.path().join("commondir");
    std::fs::write(pointer, source.common_folder.as_os_str().as_encoded_bytes())
        .map_err(failed_to("write a temporary file"))?;

    let detached = source.git.command_in(folder.path()).env("GIT_DIR", folder.path());
    detached.bytes(&["bundle", "create", "--quiet", "-", &format!("{base}..HEAD")]).await.map(Some)
}

/// Creates `branch` from a [bundle](create_bundle). The repository must have the bundle's base commit.
pub async fn import_bundle(source: &SourceCheckout, bundle: &[u8], branch: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new().map_err(failed_to("make a temporary file"))?;
    std::fs::write(&file, bundle).map_err(failed_to("write a temporary file"))?;
    source.branches().fetch(file.path(), &format!("HEAD:refs/heads/{branch}")).await
}
