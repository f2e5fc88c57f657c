//! The rules and hooks of each project. What is trusted is read once for a runtime, so nothing that
//! its agents then do to the files changes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use troupe_core::{Autonomy, Restrictions, State, text};
use troupe_permissions::Project;
use troupe_tools::{Guard, GuardSources, Rights};

use crate::Error;
use crate::base::actor::lock;
use crate::session::Services;
use crate::trust::{self, Trust};

#[derive(Default)]
pub(crate) struct ProjectPolicyCache {
    pub(crate) trust: Trust,
    /// The project that the runtime's own config was taken from, as it was then.
    pub(crate) own: Option<Project>,
    pub(crate) strangers_cap: Option<Autonomy>,
    known: Mutex<HashMap<PathBuf, Arc<Guard>>>,
    /// The latest that was made with more restrictions, and those. A fleet's tasks all ask for it.
    stricter: Mutex<Option<(Restrictions, Arc<Guard>)>>,
}

impl Services {
    /// The guard of the project in the real `folder`.
    pub(crate) fn guard(&self, folder: &Path) -> Result<Arc<Guard>, Error> {
        let mut known = lock(&self.project_policies.known);
        let project = match known.get(folder) {
            Some(guard) if !guard.is_outdated() => return Ok(guard.clone()),
            Some(guard) => guard.project.clone(),
            None => {
                let ProjectPolicyCache { trust, own, .. } = &self.project_policies;
                trust::settings(self.machine.home(), folder, *trust, own.as_ref())?
            }
        };
        *lock(&self.project_policies.stricter) = None;
        let is_trust_stored = self.project_policies.trust == Trust::Granted;
        let sources = GuardSources::read(&self.machine, folder, project, is_trust_stored)?;
        let guard = self.make_guard(sources, &Restrictions::default())?;
        known.insert(folder.into(), guard.clone());
        Ok(guard)
    }

    /// The same for a session or a fleet that has `kept` restrictions from before.
    pub(crate) fn guard_with_kept_restrictions(
        &self,
        folder: &Path,
        kept: &Restrictions,
    ) -> Result<Arc<Guard>, Error> {
        let usual = self.guard(folder)?;
        if *kept == *usual.restrictions || *kept == Restrictions::default() {
            return Ok(usual);
        }
        let mut latest = lock(&self.project_policies.stricter);
        match &*latest {
            Some((known, guard)) if known == kept && guard.folder == folder => Ok(guard.clone()),
            _ => {
                let guard = self.make_guard(usual.sources(), kept)?;
                *latest = Some((kept.clone(), guard.clone()));
                Ok(guard)
            }
        }
    }

    fn make_guard(&self, sources: GuardSources, kept: &Restrictions) -> Result<Arc<Guard>, Error> {
        let mut guard = Guard::new(&self.machine, &self.config, &self.policy, sources, kept)?;
        guard.strangers_cap = self.project_policies.strangers_cap;
        Ok(guard.into())
    }

    /// The rights of work at `auto` in the real `folder` that is no session's.
    pub(crate) fn rights(&self, folder: &Path, auto: Autonomy) -> Result<Rights, Error> {
        let (guard, auto) = (self.guard(folder)?, auto.min(self.policy.ceiling()));
        Ok(Rights::new(guard, folder.into(), None, auto, None, &folder.join("tmp")))
    }

    /// What the user should know before an agent that was given `auto` works under `guard`.
    pub(crate) fn warnings(&self, guard: &Guard, auto: Autonomy) -> Vec<String> {
        let ceiling = self.policy.ceiling();
        let capped = (auto > ceiling).then(|| {
            format!("your organisation's policy allows at most --auto {ceiling}, so that is used")
        });
        let tools = Vec::from_iter(self.toolbox.names());
        let mut warnings = Vec::from_iter(capped);
        warnings.extend(guard.warnings(auto.min(ceiling), &tools));
        warnings.extend(self.kept_restrictions(guard));
        warnings.extend(self.telemetry.warnings());
        warnings
    }

    /// Names what holds only because it was given before, since no file or flag shows it.
    fn kept_restrictions(&self, guard: &Guard) -> Option<String> {
        let usual = self.guard(&guard.folder).ok()?;
        if Arc::ptr_eq(&usual.restrictions, &guard.restrictions) {
            return None;
        }
        let (mut kept, usual) = (guard.restrictions.names(), usual.restrictions.names());
        kept.retain(|name| !usual.contains(name));
        (!kept.is_empty()).then(|| {
            format!("still in force from before: {}. --lift-restrictions drops them", listed(&kept))
        })
    }

    /// Names the hooks that guarded a session's last run, and that it could not keep.
    pub(super) fn lost_hooks(&self, guard: &Guard, state: &State) -> Option<String> {
        let mut lost = state.restriction_names.clone();
        lost.retain(|name| name.starts_with("hook "));
        for mut name in guard.restriction_names() {
            self.machine.secrets.mask(&mut name);
            lost.retain(|lost| *lost != name);
        }
        (!lost.is_empty()).then(|| {
            format!("these guarded the last run, and are no longer set: {}", listed(&lost))
        })
    }
}

fn listed(names: &[String]) -> String {
    const MOST_NAMED: usize = 8;
    let named =
        Vec::from_iter(names.iter().take(MOST_NAMED).map(|name| text::first_line(name, 100)));
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
