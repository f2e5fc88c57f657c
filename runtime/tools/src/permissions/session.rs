//! One session's permissions: its project's policy, its writable paths and its autonomy level.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use troupe_context::ProjectFiles;
use troupe_core::policy::ConfinementMode;
use troupe_core::{Autonomy, PermissionDecision};
use troupe_git::worktree::PathMapping;
use troupe_permissions::{
    PermissionChecker, PermissionRequest, PermissionVerdict, Repository, SessionPaths,
};
use troupe_process::Sandbox;

use super::ProjectPolicy;
use crate::lock;
use crate::secrets::is_dotenv_file;

/// One session's permissions.
pub struct SessionPermissions {
    /// The policy of the session's project.
    pub policy: Arc<ProjectPolicy>,
    /// The paths that the session may write, and the paths hidden from it.
    pub paths: SessionPaths,
    autonomy: Mutex<Autonomy>,
    /// The parent session's permissions, which a sub-agent never exceeds.
    parent: Option<Arc<Self>>,
    /// The folders that rules are relative to: the project, then the settings root.
    pub(crate) bases: [PathBuf; 2],
    /// The sandbox for the session's commands, while one exists. Sub-agents in the same folder
    /// share it.
    pub(crate) sandbox: Arc<Mutex<Weak<Sandbox>>>,
    /// The cached variables whose values differ in the session's worktree.
    pub(crate) worktree_variables: OnceLock<HashMap<OsString, OsString>>,
}

impl SessionPermissions {
    /// `project` must have its links resolved. `temporary` is the session's own temporary folder.
    pub fn new(
        project_policy: Arc<ProjectPolicy>,
        project: PathBuf,
        repository: Option<Repository>,
        auto: Autonomy,
        parent: Option<Arc<Self>>,
        temporary: &Path,
    ) -> Self {
        let root = project.ancestors().nth(project_policy.depth).unwrap_or(&project).to_owned();
        let temporary = project_policy.user_environment.troupe_home.join(temporary);
        let inherited = parent.as_ref().map(|parent| &parent.paths);
        let session_paths = SessionPaths::new(
            project.clone(),
            repository,
            project_policy.user_environment.clone(),
            temporary,
            inherited,
        );

        let parent_in_same_folder =
            parent.as_ref().filter(|parent| parent.paths.project() == project);
        let sandbox =
            parent_in_same_folder.map(|parent| parent.sandbox.clone()).unwrap_or_default();
        Self {
            policy: project_policy,
            paths: session_paths,
            autonomy: auto.into(),
            parent,
            bases: [project, root],
            sandbox,
            worktree_variables: OnceLock::new(),
        }
    }

    /// The session's current autonomy level, which is never above its parent's.
    pub fn autonomy(&self) -> Autonomy {
        let own = *lock(&self.autonomy);
        self.parent.as_ref().map_or(own, |parent| own.min(parent.autonomy()))
    }

    /// Changes the autonomy level for all later permission checks, including those of sub-agents.
    pub fn set_autonomy(&self, auto: Autonomy) {
        *lock(&self.autonomy) = auto.min(self.policy.ceiling);
    }

    /// The folder with the project's settings, or its counterpart in the session's worktree.
    pub(crate) fn settings_root(&self) -> &Path {
        &self.bases[1]
    }

    pub(crate) fn checker(&self) -> PermissionChecker<'_> {
        PermissionChecker {
            autonomy: self.autonomy(),
            max_autonomy: self.policy.ceiling,
            rules: &self.policy.rules,
            base_folders: &self.bases,
            paths: &self.paths,
            is_confined: self.is_confined(),
        }
    }

    /// Whether an allowed search that began at `start` may enter the real `path`.
    pub(crate) fn may_search(&self, path: &Path, start: &Path) -> bool {
        self.policy.rules.allows_search_into(path, start, &self.bases)
            && !self.paths.is_hidden_from_search(path, start, self.autonomy())
    }

    /// Whether the real `path` is hidden from the session.
    pub fn is_hidden(&self, path: &Path) -> bool {
        self.paths.is_hidden_from_search(path, self.paths.project(), self.autonomy())
    }

    /// Whether the real `path` is hidden, or a rule forbids reading it without approval.
    pub fn is_unreadable(&self, path: &Path) -> bool {
        !self.may_search(path, self.paths.project())
    }

    /// Maps paths in the user's checkout to the session's worktree, if the session has one.
    pub fn worktree_mapping(&self) -> Option<PathMapping> {
        Some(PathMapping {
            from: self.paths.main_checkout()?.to_owned(),
            to: self.paths.repository()?.root.clone(),
            troupe_home: self.policy.user_environment.troupe_home.clone(),
        })
    }

    /// Whether the session's commands run in a sandbox.
    pub(crate) fn is_confined(&self) -> bool {
        self.policy.mode != ConfinementMode::Off && Sandbox::unavailable_reason().is_none()
    }

    /// Makes the `verdict` on a command stricter if the command should be confined but this system
    /// has no sandbox.
    pub(crate) fn fail_closed(&self, verdict: PermissionVerdict) -> PermissionVerdict {
        if verdict.decision == PermissionDecision::Deny
            || verdict.confinement_level >= Autonomy::High
            || self.policy.mode == ConfinementMode::Off
        {
            return verdict;
        }
        let Some(why) = Sandbox::unavailable_reason() else { return verdict };

        if self.policy.mode == ConfinementMode::Required {
            let reason = format!("confinement is required, and this system has none ({why})");
            PermissionVerdict {
                decision: PermissionDecision::Deny,
                rule: "confinement required".into(),
                reason,
                ..verdict
            }
        } else if verdict.decision == PermissionDecision::Allow
            && verdict.required_level > Autonomy::ReadOnly
        {
            let reason = format!(
                "it may do more than read, and this system cannot confine it ({why}); \
                confinement.mode = \"off\" would allow it"
            );
            PermissionVerdict {
                decision: PermissionDecision::Ask,
                rule: "no confinement".into(),
                reason,
                ..verdict
            }
        } else {
            verdict
        }
    }

    /// Allows a command that the user wrote. The command may still run code that the agent wrote,
    /// so below `high` it is confined as at `medium`.
    pub(crate) fn allow_user_command(&self, command: &str, folder: &Path) -> PermissionVerdict {
        let request = PermissionRequest::Command { text: command.into(), folder: folder.into() };
        let level = self.autonomy().max(Autonomy::Medium);
        PermissionVerdict {
            decision: PermissionDecision::Allow,
            confinement_level: level,
            ..self.checker().decide("Execute", &[request])
        }
    }

    /// The verdict on a task's `setup` or `verify` command, or why the command may not run. An
    /// untrusted command is checked like an agent's, at the level of the cap.
    pub fn check_task_command(
        &self,
        command: &str,
        folder: &Path,
    ) -> Result<PermissionVerdict, String> {
        let mut verdict = self.allow_user_command(command, folder);
        if let Some(cap) = self.policy.untrusted_command_cap {
            let checker =
                PermissionChecker { autonomy: cap.min(self.policy.ceiling), ..self.checker() };
            let request =
                PermissionRequest::Command { text: command.into(), folder: folder.into() };
            let capped = checker.decide("Execute", &[request]);
            // The command would fail for lack of write access, and the task would get the blame.
            if capped.is_forced_read_only {
                return Err(format!("`{command}` needs `--auto medium`, and this run has `{cap}`"));
            }
            verdict = PermissionVerdict {
                confinement_level: verdict.confinement_level.min(capped.confinement_level),
                ..capped
            };
        }

        match self.fail_closed(verdict) {
            verdict if verdict.decision == PermissionDecision::Allow => Ok(verdict),
            verdict => Err(verdict.reason),
        }
    }
}

impl ProjectFiles for SessionPermissions {
    fn project(&self) -> &Path {
        self.paths.project()
    }

    fn may_open(&self, path: &Path) -> bool {
        // Checking the real path keeps a link from bringing in a forbidden file.
        path.canonicalize().is_ok_and(|real| real.is_file() && self.may_search(&real, "/".as_ref()))
    }

    fn may_hold_secrets(&self, path: &Path) -> bool {
        // A repository's config may have a token in the URL of a remote.
        is_dotenv_file(path) || path.iter().any(|part| part == ".git")
    }
}
