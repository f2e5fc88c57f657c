//! What one session is held to: its project's guard, and its own places and level.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use troupe_core::config::ConfinementMode;
use troupe_core::{Autonomy, Leave};
use troupe_permissions::{Confinement, Demand, Judge, Places, Repository};

use crate::{Guard, lock};

impl Guard {
    /// What the user should know of the confinement of commands that run in `folder` at `auto`.
    pub(crate) fn confinement_warning(&self, folder: &Path, auto: Autonomy) -> Option<String> {
        let home = &self.surroundings.troupe_home;
        match (self.mode, Confinement::obstacle()) {
            _ if auto == Autonomy::High => None,
            (ConfinementMode::Off, _) => None,
            (ConfinementMode::Required, Some(why)) => Some(format!(
                "no command will run, since confinement is required and this system has none ({why})"
            )),
            (_, Some(why)) => Some(format!(
                "this system cannot confine commands ({why}), so they are only judged by their words"
            )),
            _ if auto >= Autonomy::Medium && home.starts_with(folder) => Some(format!(
                "{} is inside the project, so commands can change Troupe's own settings",
                home.display()
            )),
            _ => None,
        }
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
    bases: [PathBuf; 2],
}

/// How a command is held.
pub(crate) struct Hold {
    pub(crate) confinement: Confinement,
    pub(crate) temporary: PathBuf,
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
        let places =
            Places::new(project.clone(), repository, guard.surroundings.clone(), temporary);
        Self { guard, places, auto: auto.into(), parent, bases: [project, root] }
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
        self.guard.rules.let_search(path, start, &self.bases) && !self.places.hides(path)
    }

    /// Whether `path` leads to a file that may be shown unasked. A link must not bring in any other.
    pub(crate) fn may_open(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.is_file() && self.may_search(&real, "/".as_ref()))
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.guard.mode != ConfinementMode::Off && Confinement::obstacle().is_none()
    }

    /// Why no command may run at `level`, if none may.
    pub(crate) fn lacks_confinement(&self, level: Autonomy) -> Option<String> {
        let is_needed = level < Autonomy::High && self.guard.mode == ConfinementMode::Required;
        let why = Confinement::obstacle().filter(|_| is_needed)?;
        Some(format!("confinement is required, and this system has none ({why})"))
    }

    /// How to hold `command`, which runs at `level`, if it is to be held.
    pub(crate) fn hold(&self, level: Autonomy, command: &str) -> io::Result<Option<Hold>> {
        if let Some(why) = self.lacks_confinement(level) {
            return Err(io::Error::other(why));
        } else if level == Autonomy::High || !self.is_confined() {
            return Ok(None);
        }
        let temporary = self.places.temporary(level).to_owned();
        self.places.prepare(level, command)?;
        Ok(Some(Hold { confinement: self.places.confinement(level), temporary }))
    }

    /// The same for a command that the user wrote, which may still run code that the agent did.
    pub(crate) fn hold_hook(&self, command: &str) -> io::Result<Option<Hold>> {
        self.hold(self.auto().max(Autonomy::Medium), command)
    }

    /// The same for one that a task names.
    pub(crate) fn hold_check(&self, command: &str, folder: &Path) -> io::Result<Option<Hold>> {
        self.hold(self.vet_check(command, folder).map_err(io::Error::other)?, command)
    }

    /// The level that such a command runs at, or why it may not. A stranger's is judged as an agent's
    /// would be at the cap.
    pub fn vet_check(&self, command: &str, folder: &Path) -> Result<Autonomy, String> {
        let usual = self.auto().max(Autonomy::Medium);
        let Some(cap) = self.guard.strangers_cap else { return Ok(usual) };
        let judge = Judge { auto: cap.min(self.guard.ceiling), ..self.judge() };
        let demand = Demand::Command { text: command.into(), folder: folder.into() };
        match judge.decide("Execute", &[demand]) {
            verdict if verdict.leave == Leave::Allow => Ok(usual.min(verdict.level)),
            verdict => Err(verdict.reason),
        }
    }
}
