//! Starting a runtime, and opening sessions in it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ractor::{Actor, ActorRef};
use tokio::time::Instant;
use troupe_core::Timestamp;
use troupe_core::config::Config;
use troupe_core::journal::Store;
use troupe_providers::{Catalog, Model};
use troupe_sandbox::{Engine, QuickJs};
use troupe_tools::{Machine, Tool, Toolbox};

use crate::opening::Opening;
use crate::root::{Root, RootMsg};
use crate::tree::ask;
use crate::{Error, SessionHandle, SessionOptions};

/// What a runtime is made from. It takes nothing else from the process, so several can share one.
pub struct RuntimeOptions {
    home: PathBuf,
    config: Config,
    env: HashMap<OsString, OsString>,
    toolbox: Toolbox,
    pub(crate) engine: Arc<dyn Engine>,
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
        let (toolbox, engine) = (Toolbox::default(), Arc::new(QuickJs));
        Self { home, config, env, toolbox, engine, stand_in: None }
    }

    /// As the `troupe` command has it: this process's environment, `$TROUPE_HOME` or `~/.troupe`,
    /// and the config file there, with `KEY=VALUE` settings on top.
    pub fn from_env(settings: &[String]) -> Result<Self, Error> {
        let chosen = std::env::var_os("TROUPE_HOME").filter(|home| !home.is_empty());
        let home =
            chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".troupe")));
        let home = home.ok_or(Error::NoHome)?;
        Ok(Self::new(&home, Config::load(&home, settings)?, std::env::vars_os()))
    }

    /// Offers `tool` beside the built-in ones.
    pub fn tool(self, tool: impl Tool) -> Self {
        Self { toolbox: self.toolbox.with(tool), ..self }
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
    pub(crate) config: Arc<Config>,
    pub(crate) store: Store,
    pub(crate) catalog: Catalog,
    pub(crate) toolbox: Toolbox,
    pub(crate) machine: Arc<Machine>,
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) stand_in: Option<Arc<dyn Model>>,
    pub(crate) span: tracing::Span,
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
    root: ActorRef<RootMsg>,
    pub(crate) shared: Arc<Shared>,
}

impl Runtime {
    /// Starts the root actor on the current Tokio runtime.
    pub async fn start(options: RuntimeOptions) -> Result<Self, Error> {
        let RuntimeOptions { home, config, mut env, toolbox, engine, stand_in } = options;
        let text = |value: &OsStr| value.to_string_lossy().into_owned();
        let config = Arc::new(config);
        let catalog =
            Catalog::new(config.clone(), env.iter().map(|(k, v)| (text(k), text(v))).collect());
        env.retain(|name, _| !catalog.is_secret(&text(name)));
        let store = Store::new(&home);
        let machine = Arc::new(Machine::new(home, env, config.limits.command_slots(), None));
        let span = tracing::info_span!("root");
        let shared = Shared {
            config,
            store,
            catalog,
            toolbox,
            machine,
            engine,
            stand_in,
            span,
            started: (SystemTime::now(), Instant::now()),
            #[cfg(test)]
            tripwire: Default::default(),
        };
        let (root, _) = Actor::spawn(None, Root, ()).await.or(Err(Error::Gone))?;
        Ok(Self { root, shared: Arc::new(shared) })
    }

    /// Creates a session, or takes up a stored one. Nothing runs until it is asked to.
    pub async fn open(&self, options: SessionOptions) -> Result<SessionHandle, Error> {
        let shared = self.shared.clone();
        let opening = tokio::task::spawn_blocking(|| Opening::prepare(shared, options));
        let opening = opening.await.or(Err(Error::Gone))??;
        let (id, damaged) = (opening.journal.files().id().clone(), opening.history.damaged);
        let (setup, auto) = (opening.terms.setup.clone(), opening.terms.auto);
        let supervisor = ask(&self.root, |reply| RootMsg::Supervise(opening.into(), reply)).await?;
        Ok(SessionHandle { supervisor, id, setup, auto, damaged })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.root.kill();
    }
}
