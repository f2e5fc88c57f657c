//! The options that a runtime is started with.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;
use troupe_config::Config;
use troupe_core::policy::ConfigPath;
use troupe_core::rules::{CustomRule, RuleContext, Verdict};
use troupe_journal::{JournalStore, Store};
use troupe_mcp::config::{Connector, ServerEntry};
use troupe_providers::{Catalog, Model, Provider};
use troupe_tools::{Access, Context, Tool, ToolError, Toolbox};

use super::SharedResources;
use super::engine::EngineOptions;
use crate::base::{Error, real_folder};
use crate::mcp::McpSources;
use crate::session::opening::TrustOptions;
use crate::trust::{self, Trust};

type AddProvider = Box<dyn FnOnce(&mut Catalog) + Send + Sync>;

/// What a runtime is made from. A runtime takes nothing else from its process, so one process can have
/// several.
pub struct RuntimeOptions {
    pub(super) home: PathBuf,
    pub(super) config: Config,
    pub(super) env: HashMap<OsString, OsString>,
    pub(super) toolbox: Toolbox,
    /// The names of the tools that were added.
    pub(super) added_tools: Vec<String>,
    pub(super) providers: Vec<AddProvider>,
    pub(super) rules: Vec<Box<CustomRule>>,
    pub(super) raises_file_limit: bool,
    pub(super) wipes_keys: bool,
    /// A secret that is hidden from agents as providers' keys are.
    pub(super) extra_secret: Option<String>,
    pub(super) trust: TrustOptions,
    pub(super) mcp: McpSources,
    pub(super) scripted_model_folder: PathBuf,
    pub(super) shared_resources: SharedResources,
    pub(crate) engine: EngineOptions,
    /// For tests: a model that answers in place of every provider.
    pub(crate) test_model: Option<Arc<dyn Model>>,
    /// Where sessions are kept.
    pub(super) store: Store,
}

impl RuntimeOptions {
    /// Sessions are kept in `home`. Keys come from `env`, and commands get the other variables.
    /// Below the level `high`, commands get no variable that looks like a secret.
    pub fn new(
        home: impl Into<PathBuf>,
        config: Config,
        env: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let home = home.into();
        let home = std::path::absolute(&home).unwrap_or(home);
        Self {
            store: Store::new(&home),
            home,
            config,
            env: env.into_iter().collect(),
            toolbox: Toolbox::default(),
            added_tools: Vec::new(),
            providers: Vec::new(),
            rules: Vec::new(),
            raises_file_limit: false,
            wipes_keys: false,
            extra_secret: None,
            trust: TrustOptions::default(),
            mcp: McpSources::default(),
            scripted_model_folder: PathBuf::new(),
            shared_resources: SharedResources::default(),
            engine: EngineOptions::default(),
            test_model: None,
        }
    }

    /// The options that the `troupe` command uses: this process's environment, `$TROUPE_HOME` or `~/.troupe`,
    /// and the config file there, with `KEY=VALUE` settings on top.
    pub fn from_env(settings: &[String]) -> Result<Self, Error> {
        let home = Self::home_from_env()?;
        Ok(Self::new(&home, Config::load(&home, settings)?, std::env::vars_os()))
    }

    /// Like [`from_env`](Self::from_env), with the config of the trusted project in `folder` between
    /// the user's config file and the settings.
    /// A project's rules, confinement and hooks apply to its sessions however the runtime was made.
    pub fn for_project(folder: &Path, trust: Trust, settings: &[String]) -> Result<Self, Error> {
        let home = Self::home_from_env()?;
        Self::for_client(&home, std::env::vars_os(), folder, trust, settings)
    }

    /// Like [`for_project`](Self::for_project), for a server: nothing is taken from this process.
    pub fn for_client(
        home: &Path,
        env: impl IntoIterator<Item = (OsString, OsString)>,
        folder: &Path,
        trust: Trust,
        settings: &[String],
    ) -> Result<Self, Error> {
        let folder = real_folder(Some(folder))?;
        let project = trust::load_project(home, &folder, trust, None)?;
        let config = Config::load_with_project(
            home,
            project.as_ref().map(|project| &project.layer),
            settings,
        )?;

        let mut options = Self::new(home, config, env);
        options.trust.trust = trust;
        options.trust.runtime_project = project;
        options.mcp.folder = Some(folder);
        Ok(options)
    }

    /// Keeps sessions' journals in `store`, instead of in files under the home. Their blobs and logs
    /// stay under the home.
    pub fn journal_store(self, store: impl JournalStore) -> Self {
        Self { store: Store::with_journals(&self.home, Arc::new(store)), ..self }
    }

    /// Looks for scripted models' files from `folder`, and not from the process's.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { scripted_model_folder: folder.into(), ..self }
    }

    /// `$TROUPE_HOME`, or `~/.troupe`.
    pub fn home_from_env() -> Result<PathBuf, Error> {
        if let Some(home) = std::env::var_os("TROUPE_HOME").filter(|home| !home.is_empty()) {
            return Ok(home.into());
        }
        Ok(std::env::home_dir().ok_or(Error::NoHome)?.join(".troupe"))
    }

    /// Offers `tool` beside the built-in ones.
    pub fn tool<T: Tool>(mut self, tool: T) -> Self {
        self.added_tools.push(T::NAME.into());
        Self { toolbox: self.toolbox.with(tool), ..self }
    }

    /// Offers an async function as a tool. The model is told its input's and its value's types, with
    /// their doc comments, and an input that does not fit never reaches it.
    pub fn function<I, V, F>(
        mut self,
        name: &str,
        description: &str,
        access: Access,
        function: impl Fn(I, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        V: Serialize + JsonSchema + Send + 'static,
        F: Future<Output = Result<V, ToolError>> + Send + 'static,
    {
        self.added_tools.push(name.into());
        Self { toolbox: self.toolbox.with_function(name, description, access, function), ..self }
    }

    /// Gives every session the MCP servers in `file`, which has the usual `{"mcpServers": {...}}`.
    pub fn mcp_config(mut self, file: impl Into<PathBuf>) -> Self {
        self.mcp.files.push(file.into());
        self
    }

    /// Gives every session the MCP server `name`. `entry` is what such a file would have for it.
    pub fn mcp_server(mut self, name: impl Into<String>, entry: serde_json::Value) -> Self {
        self.mcp.entries.push(ServerEntry::new(name.into(), "the client's list".as_ref(), entry));
        self
    }

    /// Gives every session an MCP server that this program connects to. Each call of `connect` gives a new
    /// stream, which carries one message a line.
    pub fn mcp_stream(
        mut self,
        name: impl Into<String>,
        connect: impl Fn() -> DuplexStream + Send + Sync + 'static,
    ) -> Self {
        self.mcp.entries.push(ServerEntry::in_process(name.into(), Connector(Arc::new(connect))));
        self
    }

    /// Adds the absolute `path` to `confinement.hidden`.
    pub fn hide(mut self, path: &Path) -> Self {
        self.config.confinement.hidden.push(ConfigPath::literal(path));
        self
    }

    /// For a cluster's worker: tasks' own commands are checked at the autonomy `cap`, and no command
    /// gets the address or credentials of the NATS server.
    #[cfg(feature = "nats")]
    pub(crate) fn for_untrusted_tasks(
        mut self,
        cap: troupe_core::Autonomy,
        secret: Option<String>,
    ) -> Self {
        let server_variables =
            self.env.extract_if(|name, _| name.as_encoded_bytes().starts_with(b"NATS_"));
        for (name, _) in server_variables {
            if self.wipes_keys {
                troupe_tools::wipe_variable(&name);
            }
        }
        self.trust.untrusted_task_cap = Some(cap);
        Self { extra_secret: secret, ..self }
    }

    /// Shares rate limiters and Script workers with other runtimes that are given the same resources.
    pub fn shared_resources(self, shared_resources: SharedResources) -> Self {
        Self { shared_resources, ..self }
    }

    /// Makes `provider` answer for every model called `name/…`.
    pub fn provider(mut self, name: impl Into<String>, provider: impl Provider) -> Self {
        let name = name.into();
        self.providers.push(Box::new(|catalog| catalog.register(name, provider)));
        self
    }

    /// Adds a rule to every supervisor. It is asked before each request and before a run ends with an
    /// answer, and must not block.
    pub fn rule(
        mut self,
        rule: impl Fn(&RuleContext<'_>) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Box::new(rule));
        self
    }

    /// Runs Scripts in confined copies of this executable instead of in threads, so that no Script can
    /// crash or exhaust this process. `main` must call
    /// [`serve_if_script_worker`](crate::serve_if_script_worker).
    pub fn script_workers(mut self) -> Self {
        self.engine.has_workers = true;
        self
    }

    /// Raises the whole process's limit on open files as far as it may go, since each open session
    /// and each request holds one. Commands still get the limit that it had.
    pub fn raise_file_limit(self) -> Self {
        Self { raises_file_limit: true, ..self }
    }

    /// Blanks the providers' keys in the process's own environment at the start, since a command
    /// at `high` could read them there. No other thread may be using the environment then.
    pub fn wipe_keys(self) -> Self {
        Self { wipes_keys: true, ..self }
    }

    /// Troupe's home folder, where sessions are kept.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }
}
