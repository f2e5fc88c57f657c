//! What one session is held to: its project's guard, and its own places and level.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use troupe_core::config::ConfinementMode;
use troupe_core::{Autonomy, Leave};
use troupe_git::worktree::PathMapping;
use troupe_permissions::{Demand, Judge, Places, Repository, Verdict};
use troupe_process::Sandbox;

use crate::{Guard, lock};

impl Guard {
    /// What the user should know of the confinement of commands that run at `auto`.
    pub(crate) fn confinement_warning(&self, auto: Autonomy) -> Option<String> {
        if auto == Autonomy::High || self.mode == ConfinementMode::Off {
            let warning = "commands are not confined, so Network rules bind only FetchUrl";
            return self.rules.restrict_network().then(|| warning.into());
        }
        let why = Sandbox::obstacle()?;
        Some(match self.mode {
            ConfinementMode::Required => format!(
                "no command will run, since confinement is required and this system has none ({why})"
            ),
            _ => format!(
                "this system cannot confine commands ({why}), so those that may do more than read need an approval. \
                 If it is a sandbox itself, set confinement.mode = \"off\""
            ),
        })
    }
}

/// One session's rights.
pub struct Rights {
    /// Its project's rules.
    pub guard: Arc<Guard>,
    /// Where it may write.
    pub places: Places,
    auto: Mutex<Autonomy>,
    /// Those of the session whose sub-agent it is, which it never passes.
    parent: Option<Arc<Self>>,
    /// The project's folder, and the one that stands for the folder with its settings.
    pub(crate) bases: [PathBuf; 2],
    /// The sandbox of its commands, while there is one. Sub-agents in the same folder share it.
    pub(crate) sandbox: Arc<Mutex<Weak<Sandbox>>>,
    /// The variables that differ in its worktree.
    pub(crate) worktree_variables: OnceLock<HashMap<OsString, OsString>>,
}

impl Rights {
    /// `project` must have its links resolved. `temporary` is a folder for it alone.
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
        let beside = parent.as_ref().filter(|parent| parent.places.project() == project);
        let sandbox = beside.map(|parent| parent.sandbox.clone()).unwrap_or_default();
        Self {
            guard,
            places,
            auto: auto.into(),
            parent,
            bases: [project, root],
            sandbox,
            worktree_variables: OnceLock::new(),
        }
    }

    /// Its level at this moment.
    pub fn auto(&self) -> Autonomy {
        let own = *lock(&self.auto);
        self.parent.as_ref().map_or(own, |parent| own.min(parent.auto()))
    }

    /// Changes the level for all calls that are yet to be judged, its sub-agents' too.
    pub fn set_auto(&self, auto: Autonomy) {
        *lock(&self.auto) = auto.min(self.guard.ceiling);
    }

    /// The folder with the project's settings, or its counterpart in the session's worktree.
    pub(crate) fn root(&self) -> &Path {
        &self.bases[1]
    }

    pub(crate) fn judge(&self) -> Judge<'_> {
        let Guard { ceiling, rules, .. } = &*self.guard;
        let (auto, bases, places) = (self.auto(), &self.bases, &self.places);
        Judge { auto, ceiling: *ceiling, rules, bases, places, is_confined: self.is_confined() }
    }

    /// Whether a search from `start`, which has been allowed, may go into the real `path`.
    pub(crate) fn may_search(&self, path: &Path, start: &Path) -> bool {
        self.guard.rules.let_search(path, start, &self.bases)
            && !self.places.hides(path, start, self.auto())
    }

    /// Whether the real `path` is hidden from it.
    pub fn is_hidden(&self, path: &Path) -> bool {
        self.places.hides(path, self.places.project(), self.auto())
    }

    /// Whether that is so, or a rule keeps it from reading the file unasked.
    pub fn is_unreadable(&self, path: &Path) -> bool {
        !self.may_search(path, self.places.project())
    }

    /// From the user's checkout to its worktree, if it works in one.
    pub fn worktree_mapping(&self) -> Option<PathMapping> {
        Some(PathMapping {
            from: self.places.main_checkout()?.to_owned(),
            to: self.places.repository()?.top.clone(),
            troupe_home: self.guard.surroundings.troupe_home.clone(),
        })
    }

    /// Whether `path` leads to a file that may be shown unasked. A link must not bring in any other.
    pub(crate) fn may_open(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.is_file() && self.may_search(&real, "/".as_ref()))
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.guard.mode != ConfinementMode::Off && Sandbox::obstacle().is_none()
    }

    /// The `verdict` on a command, made stricter if it should be confined and this system cannot do that.
    pub(crate) fn fail_closed(&self, verdict: Verdict) -> Verdict {
        let is_wanted = verdict.leave != Leave::Deny
            && verdict.level < Autonomy::High
            && self.guard.mode != ConfinementMode::Off;
        let Some(why) = is_wanted.then(Sandbox::obstacle).flatten() else { return verdict };
        if self.guard.mode == ConfinementMode::Required {
            let reason = format!("confinement is required, and this system has none ({why})");
            Verdict { leave: Leave::Deny, rule: "confinement required".into(), reason, ..verdict }
        } else if verdict.leave == Leave::Allow && verdict.needs > Autonomy::ReadOnly {
            let reason = format!(
                "it may do more than read, and this system cannot confine it ({why}); confinement.mode = \"off\" would allow it"
            );
            Verdict { leave: Leave::Ask, rule: "no confinement".into(), reason, ..verdict }
        } else {
            verdict
        }
    }

    /// What a command that the user wrote is judged to do. It may still run code that the agent wrote,
    /// so below `high` it is confined as at `medium`.
    pub(crate) fn judge_users_command(&self, command: &str, folder: &Path) -> Verdict {
        let demand = Demand::Command { text: command.into(), folder: folder.into() };
        let level = self.auto().max(Autonomy::Medium);
        Verdict { leave: Leave::Allow, level, ..self.judge().decide("Execute", &[demand]) }
    }

    /// The same for a command that a task names, or why it may not run. A stranger's is judged as an
    /// agent's would be at the cap.
    pub fn vet_check(&self, command: &str, folder: &Path) -> Result<Verdict, String> {
        let mut verdict = self.judge_users_command(command, folder);
        if let Some(cap) = self.guard.strangers_cap {
            let judge = Judge { auto: cap.min(self.guard.ceiling), ..self.judge() };
            let demand = Demand::Command { text: command.into(), folder: folder.into() };
            let capped = judge.decide("Execute", &[demand]);
            // It would fail for want of writes, and be taken for the task's fault.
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
