//! The rules and hooks of each project. Trusted settings are read once for a runtime, so that agents
//! cannot change their own rules by editing the files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use troupe_config::Config;
use troupe_core::{Autonomy, Restrictions, State, text};
use troupe_permissions::{Policy, ProjectSettings};
use troupe_providers::Catalog;
use troupe_tools::{HostEnv, PolicySources, ProjectPolicy};

use crate::base::Error;
use crate::base::actor::lock;
use crate::trust::{self, Trust};

/// The most restrictions that one warning names.
const MAX_NAMED: usize = 8;

/// How far a runtime trusts projects and tasks.
#[derive(Default)]
pub(crate) struct TrustOptions {
    pub(crate) trust: Trust,
    /// The project that the runtime's own config was taken from, as it was then.
    pub(crate) runtime_project: Option<ProjectSettings>,
    /// On a cluster's worker, the autonomy at which tasks' own commands are checked.
    pub(crate) untrusted_task_cap: Option<Autonomy>,
}

pub(crate) struct ProjectPolicyCache {
    options: TrustOptions,
    host_env: Arc<HostEnv>,
    config: Arc<Config>,
    policy: Arc<Policy>,
    /// It is told where the agents of each project can write.
    catalog: Arc<Catalog>,
    by_folder: DashMap<PathBuf, Arc<ProjectPolicy>>,
    /// The latest policy that was made with kept restrictions. A fleet's tasks all ask for the same.
    latest_restricted: Mutex<Option<(Restrictions, Arc<ProjectPolicy>)>>,
}

impl ProjectPolicyCache {
    pub(crate) fn new(
        options: TrustOptions,
        host_env: Arc<HostEnv>,
        config: Arc<Config>,
        policy: Arc<Policy>,
        catalog: Arc<Catalog>,
    ) -> Self {
        let by_folder = DashMap::new();
        Self {
            options,
            host_env,
            config,
            policy,
            catalog,
            by_folder,
            latest_restricted: Mutex::default(),
        }
    }

    /// The policy of the project in the canonical `folder`.
    pub(crate) fn get(&self, folder: &Path) -> Result<Arc<ProjectPolicy>, Error> {
        // The entry stays locked, so that sessions that open together read the project once.
        let entry = self.by_folder.entry(folder.to_owned());
        let TrustOptions { trust, runtime_project, .. } = &self.options;
        let project = match &entry {
            Entry::Occupied(known) if !known.get().is_outdated() => return Ok(known.get().clone()),
            Entry::Occupied(outdated) => outdated.get().project.clone(),
            Entry::Vacant(_) => {
                trust::load_project(self.host_env.home(), folder, *trust, runtime_project.as_ref())?
            }
        };

        *lock(&self.latest_restricted) = None;
        let is_trust_stored = *trust == Trust::Granted;
        let sources = PolicySources::read(&self.host_env, folder, project, is_trust_stored)?;
        let project_policy = self.build(sources, &Restrictions::default())?;
        entry.insert(project_policy.clone());
        Ok(project_policy)
    }

    /// The project's policy, with the `kept` restrictions added.
    pub(crate) fn get_with_kept_restrictions(
        &self,
        folder: &Path,
        kept: &Restrictions,
    ) -> Result<Arc<ProjectPolicy>, Error> {
        let usual = self.get(folder)?;
        if *kept == *usual.restrictions || *kept == Restrictions::default() {
            return Ok(usual);
        }

        let mut latest = lock(&self.latest_restricted);
        if let Some((restrictions, project_policy)) = &*latest
            && restrictions == kept
            && project_policy.folder == folder
        {
            return Ok(project_policy.clone());
        }
        let project_policy = self.build(usual.sources(), kept)?;
        *latest = Some((kept.clone(), project_policy.clone()));
        Ok(project_policy)
    }

    /// A warning that names the restrictions which hold only because they were kept from before, since
    /// no file or flag shows them.
    pub(crate) fn describe_kept_restrictions(
        &self,
        project_policy: &ProjectPolicy,
    ) -> Option<String> {
        let usual = self.get(&project_policy.folder).ok()?;
        if Arc::ptr_eq(&usual.restrictions, &project_policy.restrictions) {
            return None;
        }
        let usual_names = usual.restrictions.names();
        let mut kept_names = project_policy.restrictions.names();
        kept_names.retain(|name| !usual_names.contains(name));

        let names = join_names(&kept_names)?;
        Some(format!("still in force from before: {names}. --lift-restrictions drops them"))
    }

    /// A warning that names the hooks which guarded a session's last run, and could not be kept.
    pub(super) fn describe_lost_hooks(
        &self,
        project_policy: &ProjectPolicy,
        state: &State,
    ) -> Option<String> {
        let mut lost = state.restriction_names.clone();
        lost.retain(|name| name.starts_with("hook "));
        for mut current in project_policy.restriction_names() {
            // The journal has the names with their secrets masked.
            self.host_env.secrets.mask(&mut current);
            lost.retain(|name| *name != current);
        }

        let names = join_names(&lost)?;
        Some(format!("these guarded the last run, and are no longer set: {names}"))
    }

    fn build(
        &self,
        sources: PolicySources,
        kept: &Restrictions,
    ) -> Result<Arc<ProjectPolicy>, Error> {
        let mut project_policy =
            ProjectPolicy::new(&self.host_env, &self.config, &self.policy, sources, kept)?;
        project_policy.untrusted_command_cap = self.options.untrusted_task_cap;
        self.catalog.add_writable_folders(project_policy.writable_folders());
        Ok(project_policy.into())
    }
}

/// Returns `None` if there are no names.
fn join_names(names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let shown: Vec<_> =
        names.iter().take(MAX_NAMED).map(|name| text::first_line(name, 100)).collect();
    Some(match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    })
}
