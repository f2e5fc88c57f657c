//! One session's permissions: its project's policy, its writable paths and its autonomy level.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use troupe_context::ProjectFiles;
use troupe_core::policy::ConfinementMode;
use troupe_core::{Autonomy, Leave};
use troupe_git::worktree::PathMapping;
use troupe_permissions::{Demand, Judge, Places, Repository, Verdict};
use troupe_process::Sandbox;

use super::Guard;
use crate::lock;
use crate::secrets::is_dotenv_file;

/// One session's permissions.
pub struct Rights {
    /// The policy of the session's project.
    pub guard: Arc<Guard>,
    /// The paths that the session may write, and the paths hidden from it.
    pub places: Places,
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

impl Rights {
    /// `project` must have its links resolved. `temporary` is the session's own temporary folder.
    pub fn new(
        guard: Arc<Guard>,
        project: PathBuf,
        repository: Option<Repository>,
        auto: Autonomy,
        parent: Option<Arc<Self>>,
        temporary: &Path,
    ) -> Self {
        let root = project.ancestors().nth(guard.depth).unwrap_or(&project).to_owned();
        let temporary = guard.surroundings.troupe_home.join(temporary);
        let inherited = parent.as_ref().map(|parent| &parent.places);
        let places = Places::new(
            project.clone(),
            repository,
            guard.surroundings.clone(),
            temporary,
            inherited,
        );

        let parent_in_same_folder =
            parent.as_ref().filter(|parent| parent.places.project() == project);
        let sandbox =
            parent_in_same_folder.map(|parent| parent.sandbox.clone()).unwrap_or_default();
        Self {
            guard,
            places,
            autonomy: auto.into(),
            parent,
            bases: [project, root],
            sandbox,
            worktree_variables: OnceLock::new(),
        }
    }

    /// The session's current autonomy level, which is never above its parent's.
    pub fn auto(&self) -> Autonomy {
        let own = *lock(&self.autonomy);
        self.parent.as_ref().map_or(own, |parent| own.min(parent.auto()))
    }

    /// Changes the autonomy level for all later permission checks, including those of sub-agents.
    pub fn set_auto(&self, auto: Autonomy) {
        *lock(&self.autonomy) = auto.min(self.guard.ceiling);
    }

    /// The folder with the project's settings, or its counterpart in the session's worktree.
    pub(crate) fn settings_root(&self) -> &Path {
        &self.bases[1]
    }

    pub(crate) fn checker(&self) -> Judge<'_> {
        Judge {
            auto: self.auto(),
            ceiling: self.guard.ceiling,
            rules: &self.guard.rules,
            bases: &self.bases,
            places: &self.places,
            is_confined: self.is_confined(),
        }
    }

    /// Whether an allowed search that began at `start` may enter the real `path`.
    pub(crate) fn may_search(&self, path: &Path, start: &Path) -> bool {
        self.guard.rules.let_search(path, start, &self.bases)
            && !self.places.hides(path, start, self.auto())
    }

    /// Whether the real `path` is hidden from the session.
    pub fn is_hidden(&self, path: &Path) -> bool {
        self.places.hides(path, self.places.project(), self.auto())
    }

    /// Whether the real `path` is hidden, or a rule forbids reading it without approval.
    pub fn is_unreadable(&self, path: &Path) -> bool {
        !self.may_search(path, self.places.project())
    }

    /// Maps paths in the user's checkout to the session's worktree, if the session has one.
    pub fn worktree_mapping(&self) -> Option<PathMapping> {
        Some(PathMapping {
            from: self.places.main_checkout()?.to_owned(),
            to: self.places.repository()?.top.clone(),
            troupe_home: self.guard.surroundings.troupe_home.clone(),
        })
    }

    /// Whether the session's commands run in a sandbox.
    pub(crate) fn is_confined(&self) -> bool {
        self.guard.mode != ConfinementMode::Off && Sandbox::obstacle().is_none()
    }

    /// Makes the `verdict` on a command stricter if the command should be confined but this system
    /// has no sandbox.
    pub(crate) fn fail_closed(&self, verdict: Verdict) -> Verdict {
        if verdict.leave == Leave::Deny
            || verdict.level >= Autonomy::High
            || self.guard.mode == ConfinementMode::Off
        {
            return verdict;
        }
        let Some(why) = Sandbox::obstacle() else { return verdict };

        if self.guard.mode == ConfinementMode::Required {
            let reason = format!("confinement is required, and this system has none ({why})");
            Verdict { leave: Leave::Deny, rule: "confinement required".into(), reason, ..verdict }
        } else if verdict.leave == Leave::Allow && verdict.needs > Autonomy::ReadOnly {
            let reason = format!(
                "it may do more than read, and this system cannot confine it ({why}); \
                confinement.mode = \"off\" would allow it"
            );
            Verdict { leave: Leave::Ask, rule: "no confinement".into(), reason, ..verdict }
        } else {
            verdict
        }
    }

    /// Allows a command that the user wrote. The command may still run code that the agent wrote,
    /// so below `high` it is confined as at `medium`.
    pub(crate) fn allow_user_command(&self, command: &str, folder: &Path) -> Verdict {
        let request = Demand::Command { text: command.into(), folder: folder.into() };
        let level = self.auto().max(Autonomy::Medium);
        Verdict { leave: Leave::Allow, level, ..self.checker().decide("Execute", &[request]) }
    }

    /// The verdict on a task's `setup` or `verify` command, or why the command may not run. An
    /// untrusted command is checked like an agent's, at the level of the cap.
    pub fn vet_check(&self, command: &str, folder: &Path) -> Result<Verdict, String> {
        let mut verdict = self.allow_user_command(command, folder);
        if let Some(cap) = self.guard.strangers_cap {
            let checker = Judge { auto: cap.min(self.guard.ceiling), ..self.checker() };
            let request = Demand::Command { text: command.into(), folder: folder.into() };
            let capped = checker.decide("Execute", &[request]);
            // The command would fail for lack of write access, and the task would get the blame.
            if capped.is_held_to_reading {
                return Err(format!("`{command}` needs `--auto medium`, and this run has `{cap}`"));
            }
            verdict = Verdict { level: verdict.level.min(capped.level), ..capped };
        }

        match self.fail_closed(verdict) {
            verdict if verdict.leave == Leave::Allow => Ok(verdict),
            verdict => Err(verdict.reason),
        }
    }
}

impl ProjectFiles for Rights {
    fn project(&self) -> &Path {
        self.places.project()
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
