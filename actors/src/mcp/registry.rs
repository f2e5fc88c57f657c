//! Which servers a project has, and the one actor that each distinct server gets in a runtime.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use troupe_mcp::config::{self, ServerEntry, ServerSpec, Variables};
use troupe_mcp::{names, oauth};
use troupe_permissions::{Policy, ProjectSettings};
use troupe_tools::server::Server;
use troupe_tools::{HostEnv, ProjectPolicy, SessionPermissions};

use super::actor::McpHost;
use super::files::{PROJECT_FILE, USER_FILE};
use super::handle::ServerHandle;
use super::worktree_server::WorktreeServer;
use crate::base::Error;

/// The servers that a runtime's options give, beside the user's and the project's.
#[derive(Default)]
pub(crate) struct McpSources {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) entries: Vec<ServerEntry>,
    /// The folder that the runtime is for. Sessions below it share the servers that work there.
    pub(crate) folder: Option<PathBuf>,
}

/// A runtime's MCP servers. The user's files are read once, so that agents cannot change the list.
pub(crate) struct McpRegistry {
    host: McpHost,
    policy: Arc<Policy>,
    user_entries: Vec<ServerEntry>,
    option_entries: Vec<ServerEntry>,
    runtime_folder: Option<PathBuf>,
    /// The variables that were taken out of the environment of commands.
    keys: HashMap<OsString, OsString>,
    running: DashMap<Arc<ServerSpec>, Arc<ServerHandle>>,
}

/// A server of one project.
pub(crate) struct ConfiguredServer {
    pub(super) entry: ServerEntry,
    /// How to start the server, or why it cannot be started.
    pub(super) spec: Result<Arc<ServerSpec>, String>,
}

impl McpRegistry {
    pub(crate) fn load(
        sources: McpSources,
        host: McpHost,
        policy: Arc<Policy>,
        keys: HashMap<OsString, OsString>,
    ) -> Result<Self, Error> {
        oauth::mask_stored_tokens(&host.host_env);
        let user_entries = config::read_if_present(&host.host_env.home().join(USER_FILE))?;

        let mut option_entries = Vec::new();
        for file in &sources.files {
            option_entries.extend(config::read(file)?);
        }
        option_entries.extend(sources.entries);

        Ok(Self {
            host,
            policy,
            user_entries,
            option_entries,
            runtime_folder: sources.folder,
            keys,
            running: DashMap::new(),
        })
    }

    /// The servers of the project that `project_policy` is for. Nothing is started.
    pub(crate) fn configured_servers(
        &self,
        project_policy: &ProjectPolicy,
    ) -> Result<Vec<ConfiguredServer>, Error> {
        let folder = match &self.runtime_folder {
            Some(folder) if project_policy.folder.starts_with(folder) => folder,
            _ => &project_policy.folder,
        };
        let (project_entries, project_root) = match &project_policy.project {
            Some(project) => (parse_project_entries(project)?, &project.root),
            None => (Vec::new(), folder),
        };
        let layers = [
            (&self.user_entries, folder, true),
            (&project_entries, project_root, false),
            (&self.option_entries, folder, true),
        ];

        let env = &self.host_env().env;
        let mut servers = Vec::<ConfiguredServer>::new();
        for (entries, project, is_users) in layers {
            let variables =
                Variables { env, provider_keys: &self.keys, is_user_config: is_users, project };
            for entry in entries {
                let name = names::server_prefix(&entry.name);
                servers.retain(|earlier| names::server_prefix(&earlier.entry.name) != name);
                let spec = self.resolve(entry, &variables);
                servers.push(ConfiguredServer { entry: entry.clone(), spec });
            }
        }
        Ok(servers)
    }

    /// Starts the `servers` that are enabled and not yet running, without waiting for any.
    pub(crate) fn start(
        &self,
        servers: &[ConfiguredServer],
        permissions: &SessionPermissions,
    ) -> Arc<[Arc<dyn Server>]> {
        let mapping = permissions.worktree_mapping();
        let mut started = Vec::<Arc<dyn Server>>::new();
        for server in servers.iter().filter(|server| !server.entry.is_disabled()) {
            let in_project = self.get_or_start(server);
            if let Ok(spec) = &server.spec
                && let Some(mapping) = &mapping
                && let Some(relocated) =
                    spec.relocate(&permissions.policy.folder, permissions.paths.project(), |text| {
                        mapping.map_text(text)
                    })
            {
                started.push(Arc::new(WorktreeServer {
                    host: self.host.clone(),
                    in_project,
                    spec: relocated.into(),
                    in_worktree: OnceLock::new(),
                }));
            } else {
                started.push(in_project);
            }
        }
        started.into()
    }

    pub(super) fn get_or_start(&self, server: &ConfiguredServer) -> Arc<ServerHandle> {
        match &server.spec {
            Err(reason) => ServerHandle::unusable(&server.entry.name, reason).into(),
            Ok(spec) => self
                .running
                .entry(spec.clone())
                .and_modify(|handle| handle.retry_if_down())
                .or_insert_with(|| ServerHandle::start(&self.host, spec.clone()).into())
                .clone(),
        }
    }

    /// The servers that trusting the project would add.
    pub(super) fn untrusted_entries(
        &self,
        project_policy: &ProjectPolicy,
    ) -> Result<Vec<ServerEntry>, Error> {
        let is_trusted = |root: &Path| {
            project_policy.project.as_ref().is_some_and(|project| project.root == root)
        };
        if let Some(root) =
            ProjectSettings::find_root(&project_policy.folder, self.host_env().home())
            && !is_trusted(root)
            && let Ok(project) = ProjectSettings::read(root)
        {
            return parse_project_entries(&project);
        }
        Ok(Vec::new())
    }

    pub(super) fn host_env(&self) -> &Arc<HostEnv> {
        &self.host.host_env
    }

    fn resolve(
        &self,
        entry: &ServerEntry,
        variables: &Variables<'_>,
    ) -> Result<Arc<ServerSpec>, String> {
        self.host_env().secrets.add_keys(entry.secrets(variables).iter().map(String::as_str));
        self.policy.check_mcp_server(&entry.name).map_err(|violation| violation.to_string())?;
        match entry.resolve(variables) {
            Ok(spec) => Ok(Arc::new(spec)),
            Err(reason) => Err(format!("{reason} (in {})", entry.file.display())),
        }
    }
}

fn parse_project_entries(project: &ProjectSettings) -> Result<Vec<ServerEntry>, Error> {
    let bytes = project.mcp_json.as_deref().unwrap_or_default();
    Ok(config::parse(&project.root.join(PROJECT_FILE), bytes)?)
}
