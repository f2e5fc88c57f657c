//! Resuming what an earlier daemon left running. API keys are not stored, so this waits for a
//! `hello`.

use futures_util::future::join_all;
use troupe_actors::SessionId;
use troupe_actors::fleet::FleetOptions;
use troupe_actors::journal::Summary;

use super::Requester;
use crate::protocol::{Fault, FaultKind};
use crate::state::recovery::{Bucket, WorkId};
use crate::sync::run_blocking;

/// Tries to resume all the work in the backlog, with the secrets that this client has.
pub(crate) async fn resume_backlog(requester: &Requester) {
    let backlog = requester.host.recovery.backlog();
    let _attempt = backlog.lock_for_attempt().await;
    join_all(backlog.work().into_iter().map(|work| resume_work(requester, work))).await;
}

async fn resume_work(requester: &Requester, work: WorkId) {
    let result = match &work {
        WorkId::Session(id) => resume_session(requester, id).await,
        WorkId::Fleet(id) => resume_fleet(requester, id).await,
    };

    let recovery = &requester.host.recovery;
    match result {
        Ok(()) => drop(recovery.backlog().remove(&work)),
        // The work has been removed, or another process has resumed it.
        Err(Fault { data: FaultKind::NotFound | FaultKind::InUse, .. }) => recovery.abandon(&work),
        Err(fault) => {
            tracing::info!("{work} cannot be recovered yet: {fault}");
            recovery.backlog().set_reason(&work, &fault.message);
        }
    }
}

async fn resume_session(requester: &Requester, id: &SessionId) -> Result<(), Fault> {
    let host = &requester.host;
    let work = WorkId::Session(id.clone());
    let _guard = host.sessions.lock(id).await;
    let Some(record) = host.recovery.load(Bucket::Running, &work) else { return Ok(()) };

    let files = host.sessions.stored().files(id)?;
    let summary = run_blocking(move || Summary::read(&files)).await?;
    if host.sessions.get(id).is_some() {
        return Err(FaultKind::Busy.with_message("a client has it open, and may go on with it"));
    }
    // The daemon may have died just after the run ended, or just before it began.
    if summary.outcome.is_some() || summary.title.is_empty() {
        host.recovery.abandon(&work);
        return Ok(());
    }

    let session = requester.opener().recover(&record).await?;
    drop(host.sessions.start_run(session, |handle| handle.finish()));
    tracing::info!(session = %id, "a session was recovered");
    Ok(())
}

async fn resume_fleet(requester: &Requester, id: &str) -> Result<(), Fault> {
    let host = &requester.host;
    let work = WorkId::Fleet(id.into());
    let _guard = host.fleets.lock(id).await;
    let Some(record) = host.recovery.load(Bucket::Running, &work) else { return Ok(()) };
    if host.fleets.get(id).is_some() {
        return Ok(());
    }

    let project = requester.client.restore_runtime(&host.recovery, &record, false).await?;
    let handle = project.runtime().resume_fleet(id, FleetOptions::default()).await?;
    host.fleets.insert(handle, project);
    tracing::info!(fleet = id, "a fleet was recovered");
    Ok(())
}
