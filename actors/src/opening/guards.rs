//! The rules and hooks of each project. They are read once for a runtime, so nothing that its agents
//! then do to the files changes them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use troupe_core::Autonomy;
use troupe_permissions::Project;
use troupe_tools::{Guard, Rights};

use crate::Error;
use crate::runtime::Shared;
use crate::tree::lock;
use crate::trust::{self, Trust};

#[derive(Default)]
pub(crate) struct Guards {
    pub(crate) trust: Trust,
    /// The project that the runtime's own config was taken from, as it was then.
    pub(crate) own: Option<Project>,
    pub(crate) strangers_cap: Option<Autonomy>,
    known: Mutex<HashMap<PathBuf, Arc<Guard>>>,
}

impl Shared {
    /// The guard of the project in the real `folder`.
    pub(crate) fn guard(&self, folder: &Path) -> Result<Arc<Guard>, Error> {
        let mut known = lock(&self.guards.known);
        if let Some(guard) = known.get(folder) {
            return Ok(guard.clone());
        }
        let project = trust::settings(
            self.machine.home(),
            folder,
            self.guards.trust,
            self.guards.own.as_ref(),
        )?;
        let mut guard = Guard::new(&self.machine, &self.config, &self.policy, project, folder);
        guard.strangers_cap = self.guards.strangers_cap;
        Ok(known.entry(folder.into()).or_insert(guard.into()).clone())
    }

    /// The rights of work at `auto` in the real `folder` that is no session's.
    pub(crate) fn rights(&self, folder: &Path, auto: Autonomy) -> Result<Rights, Error> {
        let (guard, auto) = (self.guard(folder)?, auto.min(self.policy.ceiling()));
        Ok(Rights::new(guard, folder.into(), None, auto, None, &folder.join("tmp")))
    }

    /// What the user should know before an agent that was given `auto` works in `folder`.
    pub(crate) fn warnings(&self, guard: &Guard, folder: &Path, auto: Autonomy) -> Vec<String> {
        let ceiling = self.policy.ceiling();
        let capped = (auto > ceiling).then(|| {
            format!("your organisation's policy allows at most --auto {ceiling}, so that is used")
        });
        let tools = Vec::from_iter(self.toolbox.names());
        let guard = guard.warnings(folder, auto.min(ceiling), &tools);
        capped.into_iter().chain(guard).chain(self.telemetry.warnings()).collect()
    }
}
