//! Which servers a project has, and the one actor that each distinct server gets in a runtime.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use troupe_mcp::config::{self, Entry, Spec, Variables};
use troupe_mcp::{names, oauth};
use troupe_permissions::{Policy, Project};
use troupe_tools::server::Server;
use troupe_tools::{Guard, Rights};

use super::actor::McpHost;
use super::files::{PROJECTS_FILE, USERS_FILE};
use super::handle::Handle;
use super::worktree_server::WorktreeServer;
use crate::Error;
use crate::base::actor::lock;

/// What a runtime is told of servers, beside its home.
#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) entries: Vec<Entry>,
    /// The folder that the runtime is for. Sessions below it share the servers that work there.
    pub(crate) folder: Option<PathBuf>,
}

/// The user's files are read once for a runtime, so nothing that its agents do to them counts.
pub(crate) struct McpRegistry {
    host: McpHost,
    policy: Arc<Policy>,
    users: Vec<Entry>,
    given: Vec<Entry>,
    folder: Option<PathBuf>,
    /// The variables that were taken out of the environment of commands.
    keys: HashMap<OsString, OsString>,
    running: Mutex<HashMap<Arc<Spec>, Arc<Handle>>>,
}

/// A server of one project.
pub(crate) struct ConfiguredServer {
    pub(crate) entry: Entry,
    /// Or why it cannot be started.
    pub(crate) spec: Result<Arc<Spec>, String>,
}

impl McpRegistry {
    pub(crate) fn load(
        Sources { files, entries, folder }: Sources,
        host: McpHost,
        policy: Arc<Policy>,
        keys: HashMap<OsString, OsString>,
    ) -> Result<Self, Error> {
        let machine = &host.machine;
        oauth::mask_stored_tokens(machine);
        let users = config::read_if_present(&machine.home().join(USERS_FILE))?;
        let given = files.iter().map(|file| config::read(file)).collect::<Result<Vec<_>, _>>()?;
        let given = [given.concat(), entries].concat();
        Ok(Self { host, policy, users, given, folder, keys, running: Mutex::default() })
    }

    /// The servers of the project that `guard` is for. Nothing is started.
    pub(crate) fn listed(&self, guard: &Guard) -> Result<Vec<ConfiguredServer>, Error> {
        let (machine, project) = (&*self.host.machine, guard.project.as_ref());
        let here = self.folder.as_deref().filter(|it| guard.folder.starts_with(it));
        let here = here.unwrap_or(&guard.folder);
        let projects = project.map(entries).transpose()?.unwrap_or_default();
        let layers = [
            (&self.users, here, true),
            (&projects, project.map_or(here, |it| &it.root), false),
            (&self.given, here, true),
        ];
        let mut listed = Vec::<ConfiguredServer>::new();
        for (entries, project, is_users) in layers {
            let variables = Variables { env: &machine.env, keys: &self.keys, is_users, project };
            for entry in entries {
                machine.secrets.add(entry.secrets(&variables).iter().map(String::as_str));
                let spec = self.policy.check_mcp_server(&entry.name).map_err(|it| it.to_string());
                let spec = spec.and_then(|()| {
                    let located = |why| format!("{why} (in {})", entry.file.display());
                    entry.resolve(&variables).map(Arc::new).map_err(located)
                });
                let name = names::server(&entry.name);
                listed.retain(|earlier| names::server(&earlier.entry.name) != name);
                listed.push(ConfiguredServer { entry: entry.clone(), spec });
            }
        }
        Ok(listed)
    }

    /// Starts those of `listed` that are not running, without waiting for any.
    pub(crate) fn start(
        &self,
        listed: &[ConfiguredServer],
        rights: &Rights,
    ) -> Arc<[Arc<dyn Server>]> {
        let mapping = rights.worktree_mapping();
        let server = |listed: &ConfiguredServer| -> Arc<dyn Server> {
            let in_project = self.handle(listed);
            let relocated =
                listed.spec.as_ref().ok().zip(mapping.as_ref()).and_then(|(spec, mapping)| {
                    spec.relocated(&rights.guard.folder, rights.places.project(), |text| {
                        mapping.text(text)
                    })
                });
            match relocated {
                Some(spec) => Arc::new(WorktreeServer {
                    host: self.host.clone(),
                    in_project,
                    spec: spec.into(),
                    in_worktree: Default::default(),
                }),
                None => in_project,
            }
        };
        listed.iter().filter(|listed| !listed.entry.is_disabled()).map(server).collect()
    }

    pub(crate) fn handle(
        &self,
        ConfiguredServer { entry, spec }: &ConfiguredServer,
    ) -> Arc<Handle> {
        match spec {
            Err(why) => Handle::unusable(&entry.name, why).into(),
            Ok(spec) => lock(&self.running)
                .entry(spec.clone())
                .and_modify(|handle| handle.wake())
                .or_insert_with(|| Handle::start(&self.host, spec.clone()).into())
                .clone(),
        }
    }
}

/// The servers that trusting the project would add.
pub(crate) fn untrusted(home: &Path, guard: &Guard) -> Result<Vec<Entry>, Error> {
    let is_untrusted = |root: &&Path| guard.project.as_ref().is_none_or(|it| it.root != *root);
    match Project::root_of(&guard.folder, home).filter(is_untrusted) {
        Some(root) => Project::read(root).ok().as_ref().map_or(Ok(Vec::new()), entries),
        None => Ok(Vec::new()),
    }
}

fn entries(project: &Project) -> Result<Vec<Entry>, Error> {
    let bytes = project.servers.as_deref().unwrap_or_default();
    Ok(config::parse(&project.root.join(PROJECTS_FILE), bytes)?)
}
