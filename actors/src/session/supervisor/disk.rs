//! The file work that a Supervisor needs done, off the actor.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{CallId, ModelName, Note, State};
use troupe_journal::{JournalError, SessionFiles};
use troupe_process::resources::retry_blocking;
use troupe_session::{DiskRequest, DiskResult, Input, RunInputs};
use troupe_tools::Workspace;
use troupe_tools::context_notes::{self, git_status};

use super::open_session::{OpenSession, on_blocking_pool};
use super::replies::PendingReplies;
use crate::calls::{Recording, Recordings};
use crate::session::internal_message::InternalMsg;
use crate::session::opening::{AgentTypeOverrides, RouterCandidates};
use crate::{Attachment, ReplyPort, Resume, SessionHandle, SessionOptions};

/// Starts the work that `request` asks for, which ends in a message to the Supervisor.
pub(super) fn start(
    request: DiskRequest,
    replies: &mut PendingReplies,
    session: &OpenSession,
) -> Option<AbortOnDropHandle<()>> {
    let files = session.files.clone();
    let services = session.services.clone();
    let work: Box<dyn FnOnce() -> InternalMsg + Send> = match request {
        DiskRequest::PrepareRun { reply, unfinished, open_calls, describes_project } => {
            let attachments = replies.take_attachments(reply);
            let workspace = session.workspace.clone();
            let logs = open_calls.into_iter().map(|call| (call, session.log_path(call))).collect();
            Box::new(move || {
                let unfinished = unfinished.as_deref();
                let mut result = prepare_run(&workspace, &files, unfinished, logs, attachments);
                if describes_project && let Ok((inputs, _)) = &mut result {
                    inputs.project = context_notes::project_note(&workspace);
                }
                InternalMsg::RunPrepared { reply, result }
            })
        }
        DiskRequest::SaveAttachments(reply) => {
            let attachments = replies.take_attachments(reply);
            Box::new(move || {
                Input::Disk(DiskResult::SaveAttachments(save(attachments, &files))).into()
            })
        }
        DiskRequest::ChooseModel(reply, state) => {
            let options = SessionOptions::default().model(replies.named_model(reply)?);
            let counts_dollars = session.settings.budget.limits().cost.is_some();
            Box::new(move || {
                let overrides = AgentTypeOverrides::default();
                let result = RouterCandidates::choose(
                    &services,
                    &options,
                    overrides,
                    &state,
                    counts_dollars,
                );
                InternalMsg::ModelChosen { reply, result }
            })
        }
        DiskRequest::SessionExists(id) => Box::new(move || {
            Input::Disk(DiskResult::SessionExists(services.store.find(id.as_str()).is_ok())).into()
        }),
    };
    Some(session.spawn_reporting(on_blocking_pool(work)))
}

/// Opens a copy of the session, with the same options.
pub(super) fn fork(port: ReplyPort<SessionHandle>, state: &State, session: &OpenSession) {
    let settings = &session.settings;
    let mut options = SessionOptions {
        resume: Some(Resume::Fork(session.files.id().to_string())),
        cwd: state.worktree.is_none().then(|| settings.cwd.clone()),
        model: Some(settings.resolved_model.setup.model.clone()),
        auto: Some(session.workspace.permissions.autonomy()),
        budget: settings.budget.given,
        approvals: settings.approvals,
        interactive: settings.interactive,
        ..SessionOptions::default()
    };
    if let Some(router) = &settings.candidates {
        options.model = Some(ModelName::auto());
        options.effort = router.effort;
        options.tool_mode = router.tool_mode;
    }
    let services = session.services.clone();
    let task = session.spawn(async move {
        let _ = port.send(super::open(services, options, None, Default::default()).await);
    });
    // The copy is wanted even if this session stops meanwhile.
    task.detach();
}

fn prepare_run(
    workspace: &Workspace,
    files: &SessionFiles,
    unfinished: Option<&State>,
    mut logs: BTreeMap<CallId, PathBuf>,
    attachments: Vec<Attachment>,
) -> Result<(Box<RunInputs>, BTreeMap<CallId, Recording>), JournalError> {
    let recordings = match unfinished {
        // A shortage of descriptors is waited out, since it would suspend the whole tree.
        Some(state) => {
            retry_blocking(&CancellationToken::new(), || Recordings::read(files, state))?
        }
        None => Recordings::default(),
    };
    logs.retain(|_, log| log.exists());
    let inputs = RunInputs {
        instructions: context_notes::instructions_note(workspace),
        project: None,
        git_wait: git_status::first_request_wait(workspace),
        attachments: save(attachments, files),
        unfinished: recordings.work,
        logs,
    };
    Ok((inputs.into(), recordings.scripts))
}

fn save(attachments: Vec<Attachment>, files: &SessionFiles) -> Vec<Result<Note, String>> {
    let notes = attachments.into_iter().map(|attachment| attachment.into_note(files));
    notes.map(|note| note.map_err(|error| error.to_string())).collect()
}
