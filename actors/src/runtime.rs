//! Starting a runtime, and opening sessions in it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::join_all;
use ractor::{Actor, ActorRef};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_core::Timestamp;
use troupe_core::config::{Config, ListedPath};
use troupe_core::journal::Store;
use troupe_core::rules::{Moment, Rule, Verdict};
use troupe_mcp::config::{Dial, Entry};
use troupe_permissions::Policy;
use troupe_providers::{Catalog, Model, Provider};
use troupe_sandbox::Engine;
use troupe_telemetry::{Host, Telemetry, Variables};
use troupe_tools::{Access, Context, Machine, Tool, ToolError, Toolbox, wipe_variable};

use crate::admission::{Gates, Pauses};
use crate::engine::{self, EngineOptions};
use crate::fleet::FleetMsg;
use crate::mcp::{Roster, Sources};
use crate::opening::{self, Castings, Guards};
use crate::root::Root;
use crate::tree::ask;
use crate::trust::{self, Trust};
use crate::{Commons, Error, Node, SessionHandle, SessionMsg, SessionOptions, inspection};

type AddProvider = Box<dyn FnOnce(&mut Catalog) + Send + Sync>;

/// What a runtime is made from. It takes nothing else from the process, so several can share one.
pub struct RuntimeOptions {
    home: PathBuf,
    config: Config,
    env: HashMap<OsString, OsString>,
    toolbox: Toolbox,
    /// The names of the tools that were added.
    own_tools: Vec<String>,
    providers: Vec<AddProvider>,
    rules: Vec<Box<Rule>>,
    raises_file_limit: bool,
    wipes_keys: bool,
    /// What is kept from agents as a key is.
    secret: Option<String>,
    guards: Guards,
    mcp: Sources,
    base: PathBuf,
    commons: Commons,
    pub(crate) engine: EngineOptions,
    /// Answers in place of every provider.
    pub(crate) stand_in: Option<Arc<dyn Model>>,
}

impl RuntimeOptions {
    /// Sessions are kept in `home`. Keys come from `env`, and commands get the rest of it.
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
            guards: Guards::default(),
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
        let mut guards = Guards::default();
        let folder = opening::folder(Some(folder))?;
        let project = trust::settings(home, &folder, trust, None)?;
        let config = Config::load_with(home, project.as_ref().map(|it| &it.layer), settings)?;
        (guards.trust, guards.own) = (trust, project);
        let mcp = Sources { folder: Some(folder), ..Sources::default() };
        Ok(Self { guards, mcp, ..Self::new(home, config, env) })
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
    pub(crate) fn for_strangers(
        mut self,
        cap: troupe_core::Autonomy,
        secret: Option<String>,
    ) -> Self {
        for (name, _) in
            self.env.extract_if(|name, _| name.as_encoded_bytes().starts_with(b"NATS_"))
        {
            self.wipes_keys.then(|| wipe_variable(&name));
        }
        self.guards.strangers_cap = Some(cap);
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

/// What all actors of a runtime may use.
pub(crate) struct Shared {
    pub(crate) root: ActorRef<()>,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Policy,
    pub(crate) guards: Guards,
    pub(crate) store: Store,
    pub(crate) catalog: Catalog,
    pub(crate) toolbox: Toolbox,
    pub(crate) castings: Castings,
    pub(crate) gates: Gates,
    pub(crate) pauses: Pauses,
    pub(crate) commons: Commons,
    /// Where a scripted model's file is looked for from; empty for the process's folder.
    pub(crate) base: PathBuf,
    pub(crate) mcp: Roster,
    pub(crate) rules: Vec<Box<Rule>>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) stand_in: Option<Arc<dyn Model>>,
    pub(crate) telemetry: Telemetry,
    pub(crate) span: tracing::Span,
    /// Once it is set, no journal is written to.
    pub(crate) halted: CancellationToken,
    started: (SystemTime, Instant),
    #[cfg(test)]
    pub(crate) tripwire: std::sync::OnceLock<crate::tests::Tripwire>,
}

impl Shared {
    /// The system's time, but never behind the timers', which tests can run ahead.
    pub(crate) fn now(&self) -> Timestamp {
        SystemTime::now().max(self.started.0 + self.started.1.elapsed()).into()
    }
}

/// A tree of sessions. Dropping it kills them; their journals stay whole.
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    openings: TaskTracker,
}

impl Runtime {
    /// Starts the root actor on the current Tokio runtime.
    pub async fn start(options: RuntimeOptions) -> Result<Self, Error> {
        let RuntimeOptions {
            home,
            config,
            mut env,
            toolbox,
            providers,
            rules,
            guards,
            engine,
            stand_in,
            ..
        } = options;
        options.own_tools.iter().try_for_each(|name| toolbox.check(name))?;
        let engine = engine.start(&config, &options.commons)?;
        let policy = Policy::load(
            env.get(OsStr::new("TROUPE_POLICY")).filter(|it| !it.is_empty()).map(Path::new),
        )?;
        let config = Arc::new(config);
        let text = |value: &OsStr| value.to_string_lossy().into_owned();
        let mut catalog =
            Catalog::new(config.clone(), env.iter().map(|(k, v)| (text(k), text(v))).collect());
        providers.into_iter().for_each(|add| add(&mut catalog));
        let (secrets, otel) = (catalog.secrets(), Variables::of(&env));
        secrets.add(otel.secrets().iter().chain(&options.secret).map(String::as_str));
        let keys = env.extract_if(|name, value| {
            catalog.is_secret(&text(name))
                || Variables::is_secret(name)
                || secrets.are_in(value.as_encoded_bytes())
        });
        let keys = HashMap::from_iter(keys);
        keys.keys().filter(|_| options.wipes_keys).for_each(|name| wipe_variable(name));
        let host = match engine::has_worker_entry() {
            true => Host::Process,
            false => Host::Thread(Arc::new(catalog.web())),
        };
        let telemetry = Telemetry::new(otel, &home, &env, host);
        let store = Store::new(&home);
        let file_limit = options.raises_file_limit.then(|| options.commons.raise_file_limit());
        let (web, slots) = (Box::new(catalog.web()), config.limits.command_slots());
        let machine = Arc::new(Machine::new(home, env, secrets, web, slots, file_limit));
        let mcp = Roster::load(options.mcp, &machine, keys)?;
        let (root, _) = Actor::spawn(None, Root, ()).await.or(Err(Error::Gone))?;
        let span = tracing::info_span!("root");
        let shared = Shared {
            root,
            castings: Castings::default(),
            gates: Gates::default(),
            pauses: Pauses::default(),
            commons: options.commons,
            base: options.base,
            mcp,
            rules,
            config,
            policy,
            guards,
            store,
            catalog,
            toolbox,
            machine,
            engine,
            stand_in,
            telemetry,
            span,
            halted: CancellationToken::new(),
            started: (SystemTime::now(), Instant::now()),
            #[cfg(test)]
            tripwire: Default::default(),
        };
        Ok(Self { shared: Arc::new(shared), openings: TaskTracker::new() })
    }

    /// Creates a session, or takes up a stored one. Nothing runs until it is asked to.
    pub async fn open(&self, options: SessionOptions) -> Result<SessionHandle, Error> {
        // In a task of its own, so that dropping this future does not leave half a worktree.
        let cancel = CancellationToken::new();
        let _cancels = cancel.clone().drop_guard();
        let (shared, (reply, answer)) = (self.shared.clone(), tokio::sync::oneshot::channel());
        self.openings.spawn(async move {
            if let Err(Ok(unwanted)) =
                reply.send(opening::open(shared, options, None, cancel).await)
            {
                let _ = unwanted.stop().await;
            }
        });
        answer.await.or(Err(Error::Gone))?
    }

    /// Describes the sessions under the root, fleets' tasks too, each with its live sub-agents.
    pub async fn inspect(&self) -> Vec<Node> {
        inspection::sessions_below(&self.shared.root).await
    }

    /// `text` as a journal would have it, with every key that the runtime knows masked.
    pub fn masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.shared.machine.secrets.mask(&mut text);
        text
    }

    /// Stops every session and cancels every fleet under the root, and waits until their runs have
    /// ended and their worktrees are settled.
    pub async fn shut_down(self) {
        self.wind_down().await;
    }

    /// The same for a runtime that others hold too. They should open nothing more in it.
    pub async fn wind_down(&self) {
        self.openings.close();
        self.openings.wait().await;
        let ends = self.shared.root.get_children().into_iter().map(|child| async move {
            if child.is_message_type_of::<SessionMsg>() == Some(true) {
                let _ = ask(&child.into(), SessionMsg::Stop).await;
            } else if child.send_message(FleetMsg::Cancel).is_ok() {
                let _ = child.wait(None).await;
            }
        });
        join_all(ends).await;
        self.shared.telemetry.close().await;
    }

    /// Ends all its work at once, as a crash would: nothing more is recorded, so finishing a session
    /// or resuming a fleet takes up its Scripts, sub-agents and budget where they were.
    pub fn halt(&self) {
        self.shared.halted.cancel();
        self.shared.root.kill();
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.halt();
    }
}
