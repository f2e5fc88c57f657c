//! What a program may choose of a runtime.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;
use troupe_core::config::{Config, ListedPath};
use troupe_core::journal::{JournalStore, Store};
use troupe_core::rules::{Moment, Rule, Verdict};
use troupe_mcp::config::{Dial, Entry};
use troupe_providers::{Catalog, Model, Provider};
use troupe_tools::{Access, Context, Tool, ToolError, Toolbox};

use crate::api::engine::EngineOptions;
use crate::base::real_folder;
use crate::mcp::Sources;
use crate::session::opening::ProjectPolicyCache;
use crate::trust::{self, Trust};
use crate::{Commons, Error};

type AddProvider = Box<dyn FnOnce(&mut Catalog) + Send + Sync>;

/// What a runtime is made from. It takes nothing else from the process, so several can share one.
pub struct RuntimeOptions {
    pub(super) home: PathBuf,
    pub(super) config: Config,
    pub(super) env: HashMap<OsString, OsString>,
    pub(super) toolbox: Toolbox,
    /// The names of the tools that were added.
    pub(super) own_tools: Vec<String>,
    pub(super) providers: Vec<AddProvider>,
    pub(super) rules: Vec<Box<Rule>>,
    pub(super) raises_file_limit: bool,
    pub(super) wipes_keys: bool,
    /// What is kept from agents as a key is.
    pub(super) secret: Option<String>,
    pub(super) project_policies: ProjectPolicyCache,
    pub(super) mcp: Sources,
    pub(super) base: PathBuf,
    pub(super) commons: Commons,
    pub(crate) engine: EngineOptions,
    /// Answers in place of every provider.
    pub(crate) stand_in: Option<Arc<dyn Model>>,
    /// Where sessions are kept.
    pub(super) store: Store,
}

impl RuntimeOptions {
    /// Sessions are kept in `home`. Keys come from `env`, and commands get the rest of it, less
    /// its secrets below `high`.
    pub fn new(
        home: impl Into<PathBuf>,
        config: Config,
        env: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let (home, env) = (home.into(), env.into_iter().collect());
        let home = std::path::absolute(&home).unwrap_or(home);
        let (toolbox, engine) = Default::default();
        let (own_tools, providers, rules, raises_file_limit, stand_in) = Default::default();
        Self {
            store: Store::new(&home),
            home,
            config,
            env,
            toolbox,
            own_tools,
            providers,
            rules,
            raises_file_limit,
            wipes_keys: false,
            secret: None,
            project_policies: ProjectPolicyCache::default(),
            mcp: Sources::default(),
            base: PathBuf::new(),
            commons: Commons::default(),
            engine,
            stand_in,
        }
    }

    /// As the `troupe` command has it: this process's environment, `$TROUPE_HOME` or `~/.troupe`,
    /// and the config file there, with `KEY=VALUE` settings on top.
    pub fn from_env(settings: &[String]) -> Result<Self, Error> {
        let home = Self::home_from_env()?;
        Ok(Self::new(&home, Config::load(&home, settings)?, std::env::vars_os()))
    }

    /// The same, with the config of the trusted project in `folder` between that file and the settings.
    /// A project's rules, confinement and hooks apply to its sessions however the runtime was made.
    pub fn for_project(folder: &Path, trust: Trust, settings: &[String]) -> Result<Self, Error> {
        let home = Self::home_from_env()?;
        Self::for_client(&home, std::env::vars_os(), folder, trust, settings)
    }

    /// The same for a process that serves others: it takes nothing from this process.
    pub fn for_client(
        home: &Path,
        env: impl IntoIterator<Item = (OsString, OsString)>,
        folder: &Path,
        trust: Trust,
        settings: &[String],
    ) -> Result<Self, Error> {
        let mut project_policies = ProjectPolicyCache::default();
        let folder = real_folder(Some(folder))?;
        let project = trust::settings(home, &folder, trust, None)?;
        let config = Config::load_with(home, project.as_ref().map(|it| &it.layer), settings)?;
        (project_policies.trust, project_policies.own) = (trust, project);
        let mcp = Sources { folder: Some(folder), ..Sources::default() };
        Ok(Self { project_policies, mcp, ..Self::new(home, config, env) })
    }

    /// Keeps sessions' journals in `store`, instead of in files under the home. Their blobs and logs
    /// stay under the home.
    pub fn journal_store(self, store: impl JournalStore) -> Self {
        Self { store: Store::with_journals(&self.home, Arc::new(store)), ..self }
    }

    /// Looks for scripted models' files from `folder`, and not from the process's.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// `$TROUPE_HOME`, or `~/.troupe`.
    pub fn home_from_env() -> Result<PathBuf, Error> {
        let chosen = std::env::var_os("TROUPE_HOME").filter(|home| !home.is_empty());
        let home =
            chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".troupe")));
        home.ok_or(Error::NoHome)
    }

    /// Offers `tool` beside the built-in ones.
    pub fn tool<T: Tool>(mut self, tool: T) -> Self {
        self.own_tools.push(T::NAME.into());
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
        self.own_tools.push(name.into());
        Self { toolbox: self.toolbox.with_function(name, description, access, function), ..self }
    }

    /// Gives every session the MCP servers in `file`, which has the usual `{"mcpServers": {...}}`.
    pub fn mcp_config(mut self, file: impl Into<PathBuf>) -> Self {
        self.mcp.files.push(file.into());
        self
    }

    /// Gives every session the MCP server `name`. `entry` is what such a file would have for it.
    pub fn mcp_server(mut self, name: impl Into<String>, entry: serde_json::Value) -> Self {
        self.mcp.entries.push(Entry::new(name.into(), "the client's list".as_ref(), entry));
        self
    }

    /// The same for a server that this program reaches itself. Each call of `connect` gives a new
    /// stream, which carries one message a line.
    pub fn mcp_stream(
        mut self,
        name: impl Into<String>,
        connect: impl Fn() -> DuplexStream + Send + Sync + 'static,
    ) -> Self {
        self.mcp.entries.push(Entry::on_stream(name.into(), Dial(Arc::new(connect))));
        self
    }

    /// Adds the absolute `path` to `confinement.hidden`.
    pub fn hide(mut self, path: &Path) -> Self {
        self.config.confinement.hidden.push(ListedPath::exactly(path));
        self
    }

    /// For a worker: tasks' own commands are judged at `cap`, and nothing that reaches its server is
    /// passed on to any command.
    #[cfg(feature = "nats")]
    pub(crate) fn for_untrusted_tasks(
        mut self,
        cap: troupe_core::Autonomy,
        secret: Option<String>,
    ) -> Self {
        for (name, _) in
            self.env.extract_if(|name, _| name.as_encoded_bytes().starts_with(b"NATS_"))
        {
            self.wipes_keys.then(|| troupe_tools::wipe_variable(&name));
        }
        self.project_policies.strangers_cap = Some(cap);
        Self { secret, ..self }
    }

    /// Shares providers' gates and Script workers with the other runtimes that are given `commons`.
    pub fn commons(self, commons: Commons) -> Self {
        Self { commons, ..self }
    }

    /// Has `provider` answer for every model called `name/…`.
    pub fn provider(mut self, name: impl Into<String>, provider: impl Provider) -> Self {
        let name = name.into();
        self.providers.push(Box::new(|catalog| catalog.add(name, provider)));
        self
    }

    /// Adds a rule to every supervisor. It is asked before each request and before a run ends with an
    /// answer, and must not block.
    pub fn rule(
        mut self,
        rule: impl Fn(&Moment<'_>) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Box::new(rule));
        self
    }

    /// Raises the whole process's limit on open files as far as it may go, since each open session
    /// and each request holds one. Commands still get the limit that it had.
    pub fn raise_file_limit(self) -> Self {
        Self { raises_file_limit: true, ..self }
    }

    /// Has the start blank the providers' keys in the whole process's own environment, which a command
    /// at `high` could otherwise read. No other thread may be using the environment then.
    pub fn wipe_keys(self) -> Self {
        Self { wipes_keys: true, ..self }
    }

    /// Where sessions are kept.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }
}
