//! Work between machines: a commit fetched from a URL, and branches as bundles.

use std::io;
use std::path::PathBuf;

use troupe_core::{Digest, Secrets};

use crate::error::{Result, cannot};
use crate::lock::FileLock;
use crate::{Git, SourceCheckout, folders};

/// Not `ext`, nor a remote helper: either would run a program that the URL names.
const REMOTE_PROTOCOLS: &str = "https:http:ssh:git";
const REPOSITORIES_FOLDER: &str = "repositories";

/// A repository under Troupe's home that has `commit` of `url` checked out. It is fetched once.
pub async fn fetched(git: &Git, url: &str, commit: &str) -> Result<PathBuf> {
    let all = git.private_folder(REPOSITORIES_FOLDER)?;
    let place = all.join(format!("{:.16}", Digest::of(format!("{url} {commit}")).to_string()));
    let lock = FileLock::take(&place.with_extension("lock")).await?;
    if place.exists() {
        return Ok(place);
    }
    // So that a crash cannot leave half of it to be taken for the whole.
    let draft = place.with_extension("draft");
    let emptied = folders::remove(&draft).and_then(|()| std::fs::create_dir(&draft));
    emptied.map_err(cannot("make a repository's folder"))?;
    let with_files = format!("{REMOTE_PROTOCOLS}:file");
    let repository =
        git.at(&draft).writing(&draft).holding(&lock).env("GIT_ALLOW_PROTOCOL", &with_files);
    // Submodules and large files are found from the remote's address. It may hold a token, so no file gets it.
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
        // A repository elsewhere must not name one on this machine.
        let is_local = url.starts_with('/') || url.starts_with("file:");
        let protocols = if is_local { &with_files } else { REMOTE_PROTOCOLS };
        let update = ["-c", &remote, "submodule", "update", "--init", "--recursive"];
        // The agent is told of any that stays empty.
        repository.env("GIT_ALLOW_PROTOCOL", protocols).succeeds(&update).await;
    }
    std::fs::rename(&draft, &place).map_err(cannot("keep a repository"))?;
    Ok(place)
}

/// The repositories that [`fetched`] has made.
pub fn fetched_repositories(git: &Git) -> Vec<PathBuf> {
    let mut all = folders::entries(&git.home().join(REPOSITORIES_FOLDER));
    all.retain(|path| path.is_dir());
    all
}

/// The commits of `branch` that come after `base`, if there are any. It fails if one holds a secret.
pub async fn bundle(
    source: &SourceCheckout,
    branch: &str,
    base: &str,
    secrets: &Secrets,
) -> Result<Option<Vec<u8>>> {
    let range = format!("{base}..refs/heads/{branch}");
    let log = ["log", "--patch", "-m", "--text", "--no-textconv", "--no-ext-diff", &range];
    match source.git.at(&source.top).bytes(&log).await? {
        log if log.is_empty() => return Ok(None),
        log if secrets.are_in(&log) => {
            return Err(cannot("send its commits")(io::Error::other("one holds a key")));
        }
        _ => {}
    }
    // A bundle names its commit HEAD, which takes a repository whose HEAD that is.
    let tip =
        source.git.at(&source.top).run(&["rev-parse", &format!("refs/heads/{branch}")]).await?;
    let folder =
        tempfile::tempdir_in(source.git.home()).map_err(cannot("make a temporary folder"))?;
    let written = std::fs::write(folder.path().join("HEAD"), format!("{tip}\n"));
    written.map_err(cannot("write a temporary file"))?;
    let pointer = folder.path().join("commondir");
    std::fs::write(pointer, source.common_folder.as_os_str().as_encoded_bytes())
        .map_err(cannot("write a temporary file"))?;
    let detached = source.git.at(folder.path()).env("GIT_DIR", folder.path());
    detached.bytes(&["bundle", "create", "--quiet", "-", &format!("{base}..HEAD")]).await.map(Some)
}

/// Makes `branch` of a [`bundle`], in a repository that has the commit which that comes after.
pub async fn unbundle(source: &SourceCheckout, bundle: &[u8], branch: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new().map_err(cannot("make a temporary file"))?;
    std::fs::write(&file, bundle).map_err(cannot("write a temporary file"))?;
    source.branches().fetch(file.path(), &format!("HEAD:refs/heads/{branch}")).await
}
