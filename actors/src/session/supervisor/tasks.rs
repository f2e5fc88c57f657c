//! A session's background tasks: hooks, git, `verify`, the scan for secrets, and snapshots.

use std::collections::HashMap;

use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Event, Record};
use troupe_session::{HookCall, HookStage, TaskEffect, TaskInput, VerifyResult};
use troupe_tools::context_notes::git_status;

use super::open_session::OpenSession;

/// Dropping a task's handle cancels it.
#[derive(Default)]
pub(super) struct BackgroundTasks {
    hooks: HashMap<HookStage, AbortOnDropHandle<()>>,
    git_status: Option<AbortOnDropHandle<()>>,
    verify: Option<AbortOnDropHandle<()>>,
    /// Scans and snapshots, which end with the run.
    of_run: Vec<AbortOnDropHandle<()>>,
}

impl BackgroundTasks {
    pub(super) fn run(&mut self, effect: TaskEffect, session: &OpenSession) {
        let workspace = session.workspace.clone();
        match effect {
            TaskEffect::RunHooks { stage, round, hooks } => {
                let task = session.spawn_reporting(async move {
                    let mut results = Vec::new();
                    for HookCall { point, name, fields } in hooks {
                        results.push(workspace.run_hooks(point, name.as_deref(), fields).await);
                    }
                    TaskInput::HooksFinished { stage, round, results }
                });
                self.hooks.insert(stage, task);
            }
            TaskEffect::CancelHooks(stage) => _ = self.hooks.remove(&stage),
            TaskEffect::ReadGitStatus { is_first } => {
                self.git_status = Some(session.spawn_reporting(async move {
                    TaskInput::GitStatus(git_status::read_note(&workspace, is_first).await)
                }));
            }
            TaskEffect::RunVerify { seq, command } => {
                workspace.kill_orphan_processes();
                let timeout = session.services.config.limits.check_time;
                self.verify = Some(session.spawn_reporting(async move {
                    let result = match Box::pin(workspace.verify(&command, seq, timeout)).await {
                        Ok(()) => VerifyResult::Passed,
                        Err(failure) if failure.has_started() => {
                            VerifyResult::Failed(failure.to_string())
                        }
                        Err(failure) => VerifyResult::NotStarted(failure.to_string()),
                    };
                    TaskInput::Verified { seq, result }
                }));
            }
            TaskEffect::CancelVerify => self.verify = None,
            TaskEffect::ScanForSecrets => self.keep(session.spawn(async move {
                if let Some(scan) = workspace.early_secret_scan() {
                    scan.await;
                }
            })),
            TaskEffect::TakeFinalSnapshot => {
                workspace.kill_orphan_processes();
                self.keep(session.spawn_reporting(async move {
                    workspace.take_final_snapshot().await;
                    TaskInput::FinalSnapshotTaken
                }));
            }
            TaskEffect::EndRun => {
                workspace.kill_orphan_processes();
                self.git_status = None;
                self.of_run = Vec::new();
            }
        }
    }

    /// Keeps the workspace in step with the journal.
    pub(super) fn on_record(&mut self, record: &Record, session: &OpenSession) {
        let workspace = &session.workspace;
        match &record.event {
            Event::RunStarted { .. } => {
                workspace.forget_folder_instructions();
                workspace.changes.mark_prompt();
            }
            Event::Prompt { .. } => workspace.changes.mark_prompt(),
            Event::Request { .. } => {
                workspace.request_sent();
                let may_copy_ahead = session.parent_budget.is_none();
                if let Some(snapshot) = workspace.snapshot_during_request(may_copy_ahead) {
                    self.keep(session.spawn(snapshot));
                }
            }
            Event::ToolResult { output, .. } => {
                workspace.record_seen_files(
                    output.seen.iter().map(|file| (file.path.clone(), file.digest)),
                );
            }
            Event::Compacted { .. } => workspace.forget_folder_instructions(),
            Event::RunEnded { .. } => workspace.run_ended(),
            _ => {}
        }
    }

    fn keep(&mut self, task: AbortOnDropHandle<()>) {
        self.of_run.retain(|task| !task.is_finished());
        self.of_run.push(task);
    }
}
