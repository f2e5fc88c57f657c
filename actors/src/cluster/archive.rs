//! Sessions in the server's object store. Each session is a tar file of its folder.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use troupe_core::{Event, Secrets, SessionId};
use troupe_journal::{JournalError, Reader, SessionFiles, Store};
use troupe_nats::Nats;

use super::context::WorkerContext;
use super::error::{ClusterError, Result};
use super::wire::session_object;
use crate::base::actor::run_blocking;

/// A running session is first uploaded after this long. The interval doubles each time, so that all
/// the uploads come to about twice the session's size.
const FIRST_UPLOAD_DELAY: Duration = Duration::from_secs(15);
/// A blob or a log is left out if it would make the archive larger than this.
const MAX_ARCHIVE_BYTES: u64 = 64 << 20;

/// Keeps uploading a session, so that it can be read while it runs, and if its worker dies.
pub(super) async fn upload_periodically(worker: &WorkerContext, session: &SessionId) -> Infallible {
    let mut delay = FIRST_UPLOAD_DELAY;
    loop {
        tokio::time::sleep(delay).await;
        if let Err(error) = upload(worker, session).await {
            tracing::debug!(%session, %error, "uploading a running session failed");
        }
        delay = delay.saturating_mul(2);
    }
}

/// Uploads a session and its sub-agents.
pub(super) async fn upload(worker: &WorkerContext, session: &SessionId) -> Result<()> {
    let mut pending = vec![session.clone()];
    let mut seen = HashSet::new();
    while let Some(session) = pending.pop() {
        let services = worker.runtime.services.clone();
        let Some(files) = services.store.get(&session) else { continue };
        if !seen.insert(session.clone()) {
            continue;
        }

        let read_session = move || {
            let tar = pack(&files, &services.host_env.secrets).map_err(journal_error(&files))?;
            Ok::<_, JournalError>((tar, sub_agents(&files)?))
        };
        let (tar, children) = run_blocking(read_session).await?;
        worker.cluster.nats.put_object(&session_object(&session), &tar).await?;
        pending.extend(children);
    }
    Ok(())
}

/// Downloads a session and its sub-agents into `store`.
pub(super) async fn download(nats: &Nats, store: &Store, id: &str) -> Result<SessionFiles> {
    let not_found = || ClusterError::NoSession(id.into());
    let root: SessionId = serde_json::from_value(id.trim().into()).map_err(|_| not_found())?;

    let mut pending = vec![root.clone()];
    let mut downloaded = HashSet::new();
    while let Some(session) = pending.pop() {
        let Some(tar) = nats.get_object(&session_object(&session)).await? else { continue };
        if !downloaded.insert(session.clone()) {
            continue;
        }

        let files = store.create_with_id(&session)?;
        let write_session = move || {
            unpack(&tar, &files).map_err(journal_error(&files))?;
            sub_agents(&files)
        };
        pending.extend(run_blocking(write_session).await?);
    }

    if !downloaded.contains(&root) {
        return Err(not_found());
    }
    store.get(&root).ok_or_else(not_found)
}

fn journal_error(files: &SessionFiles) -> impl Fn(io::Error) -> JournalError + '_ {
    |source| JournalError::Io { path: files.journal_path(), source }
}

fn sub_agents(files: &SessionFiles) -> Result<Vec<SessionId>, JournalError> {
    let mut agents = Vec::new();
    for record in Reader::open(files)?.flatten() {
        if let Event::AgentStarted { agent, .. } = record.event {
            agents.push(agent);
        }
    }
    Ok(agents)
}

/// Makes a tar file of a session's journal, blobs and logs.
fn pack(files: &SessionFiles, secrets: &Secrets) -> io::Result<Vec<u8>> {
    let journal = files.journal_path();
    let folder = journal.parent().unwrap_or(Path::new(""));
    let mut paths = vec![journal.clone()];
    paths.extend(files.blob_files().map(|(_, path)| path));
    paths.extend(log_files(folder)?);

    let mut tar = tar::Builder::new(Vec::new());
    for path in paths {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let fits = tar.get_ref().len() as u64 + metadata.len() <= MAX_ARCHIVE_BYTES;
        let is_included = path == journal || (metadata.is_file() && fits);
        if !is_included {
            continue;
        }

        let content = read_masked(&path, secrets)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        tar.append_data(&mut header, path.strip_prefix(folder).unwrap_or(&path), &*content)?;
    }
    tar.into_inner()
}

fn log_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        let path = entry.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("log" | "stdout" | "stderr")) {
            logs.push(path);
        }
    }
    Ok(logs)
}

/// Reads a file with any keys masked. The journal's keys are already masked, but a blob is an exact
/// copy of a file, and a log is a command's raw output.
fn read_masked(path: &Path, secrets: &Secrets) -> io::Result<Vec<u8>> {
    let content = std::fs::read(path)?;
    if !secrets.has_key_in(&content) {
        return Ok(content);
    }
    let mut text = String::from_utf8_lossy(&content).into_owned();
    secrets.mask(&mut text);
    Ok(text.into())
}

/// Unpacks only regular files, and only inside the session's folder.
fn unpack(tar: &[u8], files: &SessionFiles) -> io::Result<()> {
    let journal = files.journal_path();
    let folder = journal.parent().unwrap_or(&journal);
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(folder)?;
        }
    }
    Ok(())
}
