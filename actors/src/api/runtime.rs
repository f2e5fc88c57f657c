//! Starting a runtime, and everything that can be asked of one.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_core::{Autonomy, ModelName, Secrets};
use troupe_git::worktree::all_checkouts;
use troupe_journal::{SessionFiles, Store};
use troupe_permissions::Policy;
use troupe_providers::Catalog;
use troupe_sandbox::WorkerConfinement;
use troupe_telemetry::{ExporterHost, OtelVariables, Telemetry};
use troupe_tools::{HostEnv, ProjectPolicy, context_notes, wipe_variable};

use super::{
    KnownModel, PromptPreview, Restore, RestoredFiles, Rewound, RuntimeOptions, SharedResources,
    changes, engine, models, rewind,
};
use crate::base::actor::call_actor;
use crate::base::{ActorTree, Clock, Error, real_folder};
use crate::cleanup::{self, CleanupReport};
use crate::limits::{LastResponses, RateLimiters, RequestLimits};
use crate::mcp::{self, McpHost, McpRegistry, ServerReport};
use crate::session::opening::{ModelCache, ProjectPolicyCache};
use crate::session::{AgentNode, Services, SessionHandle, SessionMsg, SessionOptions, inspection};

type Environment = HashMap<OsString, OsString>;

/// A tree of sessions. Dropping it kills them, and their journals stay whole.
pub struct Runtime {
    pub(crate) services: Arc<Services>,
    /// Held so that the rate limiters and the pools of Script workers last as long as the runtime.
    _shared_resources: SharedResources,
    /// The tasks of the sessions that are being opened.
    openings: TaskTracker,
}

impl Runtime {
    /// Starts the root actor on the current Tokio runtime.
    pub async fn start(options: RuntimeOptions) -> Result<Self, Error> {
        let shared_resources = options.shared_resources.clone();
        Ok(Self {
            services: Arc::new(start_services(options).await?),
            _shared_resources: shared_resources,
            openings: TaskTracker::new(),
        })
    }

    /// Creates a session, or resumes a stored one. Nothing runs until it is asked to.
    pub async fn open(&self, options: SessionOptions) -> Result<SessionHandle, Error> {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let services = self.services.clone();
        let (reply, receiver) = oneshot::channel();

        // The opening has its own task, so that dropping this future does not leave half a worktree.
        let task = self.openings.spawn(async move {
            let opened = crate::session::open(services, options, None, cancel).await;
            if let Err(Ok(unwanted)) = reply.send(opened) {
                let _ = unwanted.stop().await;
            }
        });
        if let Ok(opened) = receiver.await {
            return opened;
        }
        if let Err(error) = task.await {
            tracing::error!(%error, "opening a session did not finish");
        }
        Err(Error::Gone)
    }

    /// Describes the sessions under the root, fleets' tasks too, each with its live sub-agents.
    pub async fn inspect(&self) -> Vec<AgentNode> {
        inspection::sessions_below(&self.services.tree.root()).await
    }

    /// Stops every session and cancels every fleet under the root, and waits until their runs have
    /// ended and their worktrees are settled.
    pub async fn shut_down(self) {
        self.shut_down_shared().await;
    }

    /// Like [`shut_down`](Self::shut_down), for a runtime that other code holds too. That code should
    /// open nothing more in it.
    pub async fn shut_down_shared(&self) {
        self.openings.close();
        self.openings.wait().await;

        let mut stops = Vec::new();
        for child in self.services.tree.root().get_children() {
            if child.is_message_type_of::<SessionMsg>() == Some(true) {
                stops.push(call_actor(&child.into(), SessionMsg::Stop));
            }
        }
        tokio::join!(join_all(stops), self.services.tree.cancel_all());
        self.services.telemetry.close().await;
    }

    /// Ends all work at once, as a crash would. Nothing more is recorded, so finishing a session or
    /// resuming a fleet takes up its Scripts, sub-agents and budget where they were.
    pub fn halt(&self) {
        self.services.tree.halt();
    }

    /// `text` as a journal would have it, with every key that the runtime knows masked.
    pub fn mask_secrets(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.services.host_env.secrets.mask(&mut text);
        text
    }

    /// The presets' models and the models that the config names, by provider. Nothing is sent.
    pub fn models(&self) -> Vec<KnownModel> {
        models::list(&self.services)
    }

    /// How the requests of `model`, or of the default model, would begin. This fails as opening a
    /// session would.
    pub fn wording(&self, model: Option<ModelName>) -> Result<PromptPreview, Error> {
        PromptPreview::new(&self.services, model)
    }

    /// The AGENTS.md files that a session in `project` begins with, the user's own first.
    pub fn instruction_files(&self, project: &Path) -> Result<Vec<PathBuf>, Error> {
        let permissions =
            self.services.permissions(&real_folder(Some(project))?, Autonomy::ReadOnly)?;
        Ok(context_notes::instruction_files(self.services.host_env.home(), &permissions))
    }

    /// How the operating system confines Scripts here. Scripts in threads are not confined. This starts
    /// a worker if none has run yet.
    pub async fn script_confinement(&self) -> WorkerConfinement {
        let engine = self.services.engine.clone();
        tokio::task::spawn_blocking(move || engine.confinement()).await.unwrap_or_default()
    }

    /// The stored sessions that this runtime can open.
    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Takes a session that is not open back to just before its `number`th prompt, or its last. The next
    /// request extends the last request before that, and the journal keeps what was taken back.
    pub async fn rewind(
        &self,
        files: &SessionFiles,
        number: Option<usize>,
        restore: Restore,
    ) -> Result<Rewound, Error> {
        rewind::rewind(&self.services, files, number, restore).await
    }

    /// Puts files back as they were before the latest rewind that restored any. The conversation stays
    /// where it is. Without `force`, nothing is done if one of the files has changed since.
    pub async fn undo_rewind(
        &self,
        files: &SessionFiles,
        force: bool,
    ) -> Result<RestoredFiles, Error> {
        rewind::undo(&self.services, files, force).await
    }

    /// All that a session has changed, with its commands, hooks and sub-agents, as a patch for
    /// `git apply`. Its paths start at the top of the repository. The session may be running.
    pub async fn session_diff(&self, files: &SessionFiles) -> Result<Vec<u8>, Error> {
        changes::session_diff(&self.services, files).await
    }

    /// The folder of a session's worktree, unless that has been freed.
    pub fn checkout_folder(&self, files: &SessionFiles) -> Option<PathBuf> {
        let id = files.id().as_str();
        let mut checkouts = all_checkouts(&self.services.host_env.git).into_iter();
        Some(checkouts.find(|checkout| checkout.session.as_deref() == Some(id))?.folder)
    }

    /// Removes what has not been used for `age`. A session or a fleet with unmerged work stays, except
    /// for its merged branches and the checkouts that hold nothing more. A `dry_run` only reports.
    pub async fn collect_garbage(
        &self,
        age: Duration,
        dry_run: bool,
    ) -> Result<CleanupReport, Error> {
        cleanup::collect_garbage(&self.services, age, dry_run).await
    }

    /// Removes the fleet called `id`, with its sessions, checkouts and merged branches. Its unmerged work
    /// is removed only with `force`.
    pub async fn remove_fleet(&self, id: &str, force: bool) -> Result<CleanupReport, Error> {
        cleanup::remove_fleet(&self.services, id, force).await
    }

    /// Starts the MCP servers that a session in `project` would have, and reports on each.
    pub async fn check_mcp_servers(&self, project: &Path) -> Result<Vec<ServerReport>, Error> {
        let project_policy = self.load_project_policy(project)?;
        mcp::check_servers(&self.services.mcp, &project_policy).await
    }

    /// Logs in to the MCP server `name` of `project`. `show` is given the URL that the user must open.
    pub async fn mcp_login(
        &self,
        project: &Path,
        name: &str,
        show: impl FnOnce(&str),
    ) -> Result<(), Error> {
        let project_policy = self.load_project_policy(project)?;
        mcp::login::log_in(&self.services.mcp, &project_policy, name, show).await
    }

    /// Forgets the tokens for the MCP server `name`, and returns whether there were any.
    pub fn mcp_logout(&self, project: &Path, name: &str) -> Result<bool, Error> {
        let project_policy = self.load_project_policy(project)?;
        mcp::login::log_out(&self.services.mcp, &project_policy, name)
    }

    fn load_project_policy(&self, project: &Path) -> Result<Arc<ProjectPolicy>, Error> {
        self.services.project_policy(&real_folder(Some(project))?)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.halt();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("store", self.store()).finish_non_exhaustive()
    }
}

async fn start_services(options: RuntimeOptions) -> Result<Services, Error> {
    let RuntimeOptions { home, mut env, shared_resources, .. } = options;
    for name in &options.added_tools {
        options.toolbox.validate(name)?;
    }
    let config = Arc::new(options.config);
    let engine = options.engine.start(&config, &shared_resources)?;
    let policy_file = env.get(OsStr::new("TROUPE_POLICY")).filter(|path| !path.is_empty());
    let policy = Arc::new(Policy::load(policy_file.map(Path::new))?);

    let env_as_text = env.iter().map(|(name, value)| (to_text(name), to_text(value))).collect();
    let mut catalog = Catalog::new(config.clone(), env_as_text);
    for add_provider in options.providers {
        add_provider(&mut catalog);
    }
    let catalog = Arc::new(catalog);

    let telemetry_variables = OtelVariables::from_env(&env);
    let secrets = catalog.secrets();
    secrets.add_keys(
        telemetry_variables.secrets().iter().chain(&options.extra_secret).map(String::as_str),
    );
    let keys = extract_keys(&mut env, &catalog, &secrets);
    if options.wipes_keys {
        for name in keys.keys() {
            wipe_variable(name);
        }
    }
    let telemetry = Telemetry::new(telemetry_variables, &home, &env, exporter_host(&catalog));

    let file_limit = options.raises_file_limit.then(|| shared_resources.raise_file_limit());
    let command_slots = config.command_slots();
    let host_env = HostEnv::new(
        home,
        env,
        secrets,
        Box::new(catalog.http_client_factory()),
        command_slots,
        file_limit,
    );
    let host_env = Arc::new(
        host_env.with_provider_keys(keys.clone()).with_resources(shared_resources.resources),
    );

    let tree = ActorTree::start().await?;
    let mcp_host =
        McpHost { root: tree.root(), host_env: host_env.clone(), config: config.clone() };
    let mcp = McpRegistry::load(options.mcp, mcp_host, policy.clone(), keys);
    let mcp = mcp.inspect_err(|_| tree.halt())?;

    let rate_limiters =
        RateLimiters::new(shared_resources.rate_limiters, config.clone(), catalog.clone());
    let project_policies = ProjectPolicyCache::new(
        options.trust,
        host_env.clone(),
        config.clone(),
        policy.clone(),
        catalog.clone(),
    );
    Ok(Services {
        tree,
        clock: Clock::start(),
        journal_threads: Semaphore::new(Services::JOURNAL_THREADS),
        config,
        policy,
        project_policies,
        store: options.store,
        catalog,
        toolbox: options.toolbox,
        models: ModelCache::default(),
        limits: RequestLimits::new(rate_limiters),
        last_responses: LastResponses::default(),
        scripted_model_folder: options.scripted_model_folder,
        mcp,
        rules: options.rules,
        host_env,
        engine,
        test_model: options.test_model,
        telemetry,
        span: tracing::info_span!("root"),
    })
}

/// Takes the variables that hold keys out of `env`, so that no command gets them.
fn extract_keys(env: &mut Environment, catalog: &Catalog, secrets: &Secrets) -> Environment {
    let keys = env.extract_if(|name, value| {
        catalog.is_secret_variable(&to_text(name))
            || OtelVariables::is_secret(name)
            || secrets.has_key_in(value.as_encoded_bytes())
    });
    keys.collect()
}

/// Telemetry is exported by a copy of this executable if that can be one, and else by a thread.
fn exporter_host(catalog: &Catalog) -> ExporterHost {
    if engine::has_worker_entry() {
        ExporterHost::Process
    } else {
        ExporterHost::Thread(Arc::new(catalog.http_client_factory()))
    }
}

fn to_text(text: &OsStr) -> String {
    text.to_string_lossy().into_owned()
}
