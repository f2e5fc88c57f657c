//! Sessions in the object store: each a tar file of its folder.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::time::Duration;

use troupe_core::{Event, Secrets, SessionId};
use troupe_journal::{JournalError, Reader, SessionFiles, Store};
use troupe_nats::Nats;

use super::worker::Post;
use super::{ClusterError, Result};
use crate::base::actor::run_blocking;

/// A running session is sent after this long, and then after twice as long each time, so that all
/// its sendings come to about twice its size.
const FIRST_AFTER: Duration = Duration::from_secs(15);
/// Blobs and logs are left out once a session has come to this.
const MOST_BYTES: u64 = 64 << 20;

fn object(session: &str) -> String {
    format!("sessions/{session}")
}

/// So that it can be read while it runs, and if its worker dies.
pub(super) async fn keep_current(post: &Post, session: &SessionId) -> Infallible {
    let mut pause = FIRST_AFTER;
    loop {
        tokio::time::sleep(pause).await;
        let _ = send(post, session).await;
        pause = pause.saturating_mul(2);
    }
}

/// Sends it, with its sub-agents.
pub(super) async fn send(post: &Post, session: &SessionId) -> Result<()> {
    let (mut pending, mut seen) = (vec![session.clone()], HashSet::new());
    while let Some(session) = pending.pop() {
        let (services, name) = (post.runtime.services.clone(), object(session.as_str()));
        let Some(files) = services.store.exactly(&session).filter(|_| seen.insert(session)) else {
            continue;
        };
        let pack = move || {
            Ok::<_, JournalError>((
                pack(&files, &services.machine.secrets).map_err(at(&files))?,
                agents(&files)?,
            ))
        };
        let (tar, agents) = run_blocking(pack).await?;
        post.cluster.nats.put(&name, &tar).await?;
        pending.extend(agents);
    }
    Ok(())
}

/// Fetches it into `store`, with its sub-agents.
pub(super) async fn fetch(nats: &Nats, store: &Store, id: &str) -> Result<SessionFiles> {
    let missing = || ClusterError::NoSession(id.into());
    let top: SessionId = serde_json::from_value(id.trim().into()).map_err(|_| missing())?;
    let (mut pending, mut fetched) = (vec![top.clone()], HashSet::new());
    while let Some(session) = pending.pop() {
        let tar = nats.get(&object(session.as_str())).await?;
        let Some(tar) = tar.filter(|_| fetched.insert(session.clone())) else { continue };
        let files = store.claim(&session)?;
        pending.extend(
            run_blocking(move || {
                unpack(&tar, &files).map_err(at(&files)).and_then(|()| agents(&files))
            })
            .await?,
        );
    }
    store.exactly(&top).filter(|_| fetched.contains(&top)).ok_or_else(missing)
}

fn at(files: &SessionFiles) -> impl Fn(io::Error) -> JournalError + '_ {
    |source| JournalError::Io { path: files.journal(), source }
}

fn agents(files: &SessionFiles) -> Result<Vec<SessionId>, JournalError> {
    let agent =
        |event| if let Event::AgentStarted { agent, .. } = event { Some(agent) } else { None };
    Ok(Reader::open(files)?.flatten().filter_map(|it| agent(it.event)).collect())
}

fn pack(files: &SessionFiles, secrets: &Secrets) -> io::Result<Vec<u8>> {
    let (journal, mut tar) = (files.journal(), tar::Builder::new(Vec::new()));
    let folder = journal.parent().unwrap_or(Path::new(""));
    let beside = folder.read_dir()?.flatten().map(|it| it.path());
    let logs = beside.filter(|it| {
        it.extension().is_some_and(|it| it == "log" || it == "stdout" || it == "stderr")
    });
    for path in
        [journal.clone()].into_iter().chain(files.blob_files().map(|(_, file)| file)).chain(logs)
    {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if path != journal
            && (!metadata.is_file() || tar.get_ref().len() as u64 + metadata.len() > MOST_BYTES)
        {
            continue;
        }
        // The journal has keys masked, but a blob is a file as it was, and a log a command's output.
        let mut content = std::fs::read(&path)?;
        if secrets.are_in(&content) {
            let mut text = String::from_utf8_lossy(&content).into_owned();
            secrets.mask(&mut text);
            content = text.into();
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        tar.append_data(&mut header, path.strip_prefix(folder).unwrap_or(&path), &*content)?;
    }
    tar.into_inner()
}

/// Only plain files, and only inside its folder.
fn unpack(tar: &[u8], files: &SessionFiles) -> io::Result<()> {
    let journal = files.journal();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(journal.parent().unwrap_or(&journal))?;
        }
    }
    Ok(())
}
