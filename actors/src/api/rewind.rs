//! Taking a stored session back to before a prompt, with or without its files.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Event, State, Worktree, WorktreeBaseline};
use troupe_git::SourceCheckout;
use troupe_git::worktree::{
    Checkout, CheckoutPolicy, FinalizeRequest, PrepareRequest, finalize_worktree,
    remove_saved_ignored_files, reopen,
};
use troupe_journal::{Journal, SessionFiles};
use troupe_tools::{RewindPlan, sync_journal};

use super::changes::ChangeRecords;
use super::stored;
use crate::base::Error;
use crate::base::actor::run_blocking;
use crate::session::Services;
use crate::session::opening::{check_checkout_not_reused, current_worktree};

/// What a rewind does about the files that the session has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Restore {
    /// Leaves the files as they are.
    Nothing,
    /// Restores the files, unless something else has changed any of them too.
    Files,
    /// Restores the files in any case. What they held is kept in the session's blobs.
    FilesByForce,
}

/// What a rewind did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rewound {
    /// The number of the first prompt that was taken back.
    pub number: usize,
    /// That prompt's text.
    pub prompt: String,
    /// What the rewind did to files.
    #[serde(flatten)]
    pub files: RestoredFiles,
}

/// What a rewind, or its undoing, did to files.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RestoredFiles {
    /// The files that were put back.
    pub restored: Vec<PathBuf>,
    /// The files that were left as they are, since they were ignored or too large for a snapshot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<PathBuf>,
    /// For a session with a worktree, the branch that has the files as they now are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

pub(super) async fn rewind(
    services: &Services,
    files: &SessionFiles,
    number: Option<usize>,
    restore: Restore,
) -> Result<Rewound, Error> {
    let mut session = LockedSession::open(services, files).await?;

    let files_to_list = files.clone();
    let prompts = run_blocking(move || stored::prompts(&files_to_list)).await?;
    let count = prompts.len();
    let number = number.unwrap_or(count.max(1));
    let chosen = number.checked_sub(1).and_then(|index| prompts.into_iter().nth(index));
    let (prompt_seq, prompt) = chosen.ok_or(Error::NoSuchPrompt { number, count })?;

    // The snapshot is taken now: after the rewind, nothing would tell what a crashed run's commands did.
    let mut changes = ChangeRecords::read(files).await?;
    let last_snapshot = changes.add_open_run(services, files, &session.state).await?;

    let mut restored = RestoredFiles::default();
    if restore != Restore::Nothing {
        changes.records.retain(|record| record.seq > prompt_seq);
        let force = restore == Restore::FilesByForce;
        let subject = format!("Undo the changes since prompt {number}");
        restored = session.restore(&changes, last_snapshot, force, &subject).await?;
    } else if let Some(event) = last_snapshot {
        session.record(event)?;
    }
    session.record(Event::Rewound { to: prompt_seq })?;
    Ok(Rewound { number, prompt, files: restored })
}

/// Undoes what the latest rewind did to files.
pub(super) async fn undo(
    services: &Services,
    files: &SessionFiles,
    force: bool,
) -> Result<RestoredFiles, Error> {
    let mut session = LockedSession::open(services, files).await?;
    let mut changes = ChangeRecords::read(files).await?;
    let latest = changes.records.iter().rfind(|record| is_restoration(&record.event)).cloned();
    changes.records = vec![latest.ok_or(Error::NothingToUndo)?];
    session.restore(&changes, None, force, "Undo a rewind").await
}

/// Only a rewind changes files outside a call.
fn is_restoration(event: &Event) -> bool {
    matches!(event, Event::FilesPlanned { call: None, plan } if !plan.changes.is_empty())
}

/// A stored session whose lock is held for a rewind.
struct LockedSession<'a> {
    services: &'a Services,
    journal: Journal,
    state: State,
}

/// The checkout in which a session's files are restored.
struct RewoundCheckout {
    worktree: Worktree,
    baseline: WorktreeBaseline,
    /// Whether the session had freed the checkout, and has it again only for the rewind.
    is_temporary: bool,
}

impl<'a> LockedSession<'a> {
    async fn open(services: &'a Services, files: &SessionFiles) -> Result<Self, Error> {
        let files = files.clone();
        let (journal, history) = run_blocking(move || Journal::open(files)).await?;
        Ok(Self { services, journal, state: history.fold.state })
    }

    fn record(&mut self, event: Event) -> Result<(), Error> {
        self.journal.append(event, self.services.clock.now())?;
        Ok(())
    }

    /// In a worktree, the outcome is committed with `subject`, so that the branch agrees with it.
    async fn restore(
        &mut self,
        changes: &ChangeRecords,
        last_snapshot: Option<Event>,
        force: bool,
        subject: &str,
    ) -> Result<RestoredFiles, Error> {
        let Some(RewoundCheckout { worktree, baseline, is_temporary }) =
            self.reopen_checkout().await?
        else {
            check_checkout_not_reused(self.services, &self.state)?;
            return self.write_files(changes, last_snapshot, force, None).await;
        };
        let written = self.write_files(changes, last_snapshot, force, Some(&worktree.folder)).await;
        if written.is_err() && !is_temporary {
            return written;
        }

        // Settling sets aside again the ignored files that the rewind has left.
        remove_saved_ignored_files(self.journal.files())?;
        let is_reusable = is_temporary || self.state.origin.is_some();
        let written_files = self.state.all_changed_files();
        let request = FinalizeRequest {
            worktree: &worktree,
            baseline: &baseline,
            session: self.journal.files(),
            prompt: subject,
            policy: if is_reusable { CheckoutPolicy::Reuse } else { CheckoutPolicy::KeepIfChanged },
            is_unfinished: !is_temporary,
            written_files: &written_files,
        };
        let finalized = finalize_worktree(&self.services.host_env.git, &request).await;

        let mut restored = written?;
        let committed = finalized.work.filter(|kept| kept.uncommitted.is_none());
        restored.branch = committed.map(|kept| kept.branch);
        if !finalized.keeps_checkout {
            for path in restored.restored.iter_mut().chain(&mut restored.skipped) {
                *path = path.strip_prefix(&worktree.folder).unwrap_or(path).to_owned();
            }
        }
        Ok(restored)
    }

    async fn write_files(
        &mut self,
        changes: &ChangeRecords,
        last_snapshot: Option<Event>,
        force: bool,
        checkout: Option<&Path>,
    ) -> Result<RestoredFiles, Error> {
        let history = changes.history(&self.services.host_env.git, checkout).await?;
        let files = self.journal.files().clone();
        let files_for_plan = files.clone();
        let restoration = run_blocking(move || RewindPlan::plan(&history, &files_for_plan)).await?;
        if !force && !restoration.conflicts.is_empty() {
            return Err(Error::Conflicts(restoration.conflicts));
        }

        if let Some(event) = last_snapshot {
            self.record(event)?;
        }
        self.record(Event::FilesPlanned { call: None, plan: restoration.to_plan().into() })?;
        sync_journal(&files).await?;

        let as_text = |path: &PathBuf| PathBuf::from(&*path.to_string_lossy());
        let restored = RestoredFiles {
            restored: restoration.changes.iter().map(|change| as_text(&change.path)).collect(),
            skipped: restoration.skipped.iter().map(as_text).collect(),
            branch: None,
        };
        let project = checkout.unwrap_or(&self.state.cwd).to_owned();
        run_blocking(move || restoration.apply(&files, &project)).await?;
        Ok(restored)
    }

    /// The session's checkout, which is made again from its branch if it has been freed.
    async fn reopen_checkout(&mut self) -> Result<Option<RewoundCheckout>, Error> {
        let git = &self.services.host_env.git;
        let Some(mut worktree) = current_worktree(git, &self.state, None) else { return Ok(None) };
        let Some((earlier, is_ready)) = self.state.baseline.clone() else { return Ok(None) };
        let files = self.journal.files().clone();
        if reopen(git, &worktree, &files).await? && is_ready {
            return Ok(Some(RewoundCheckout {
                worktree,
                baseline: WorktreeBaseline::clone(&earlier),
                is_temporary: false,
            }));
        }

        let source = SourceCheckout::discover(git, &worktree.repository).await?;
        let checkout = Checkout::claim(git, &worktree, Some(files.id())).await?;
        worktree.folder = checkout.folder().into();
        self.record(Event::WorktreePlanned(worktree.clone().into()))?;

        // No agent runs, so the checkout needs no setup and none of the source's own files.
        let request = PrepareRequest {
            source: &source,
            worktree: &worktree,
            earlier_baseline: Some(&earlier),
            session: &files,
            policy: CheckoutPolicy::Reuse,
            variables: &[],
            run_setup: None,
            is_hidden: Box::new(|_| true),
            is_unreadable: Box::new(|_| true),
        };
        let baseline = troupe_git::worktree::prepare_checkout(checkout, &request).await?;
        drop(request);
        Ok(Some(RewoundCheckout { worktree, baseline, is_temporary: true }))
    }
}
