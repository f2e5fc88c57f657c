//! Starting a runtime, and opening sessions in it.

mod options;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
pub use options::RuntimeOptions;
use ractor::{Actor, ActorCell, ActorRef, ActorStatus};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_core::config::Config;
use troupe_core::journal::Store;
use troupe_core::rules::Rule;
use troupe_core::{ModelName, Timestamp};
use troupe_permissions::Policy;
use troupe_providers::{Catalog, Model};
use troupe_sandbox::Engine;
use troupe_telemetry::{Host, Telemetry, Variables};
use troupe_tools::{Machine, Toolbox, wipe_variable};

use crate::admission::{Gates, LastAnswers, Pauses};
use crate::fleet::FleetMsg;
use crate::mcp::Roster;
use crate::opening::{self, Castings, Guards};
use crate::root::Root;
use crate::tree::{ask, lock};
use crate::{Commons, Error, Node, SessionHandle, SessionMsg, SessionOptions, engine, inspection};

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
    pub(crate) last_answers: LastAnswers,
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
    /// The sessions and fleets that hang from the user's own actors, and not from the root.
    outside_root: Mutex<Vec<ActorCell>>,
    started: (SystemTime, Instant),
    #[cfg(test)]
    pub(crate) tripwire: std::sync::OnceLock<crate::tests::Tripwire>,
}

impl Shared {
    /// The system's time, but never behind the timers', which tests can run ahead.
    pub(crate) fn now(&self) -> Timestamp {
        SystemTime::now().max(self.started.0 + self.started.1.elapsed()).into()
    }

    /// The time from the runtime's start to `moment`.
    pub(crate) fn since_start(&self, moment: Instant) -> Duration {
        moment.saturating_duration_since(self.started.1)
    }

    /// The well-known models that have a key, and that the organisation's policy allows.
    pub(crate) fn permitted_models(&self) -> Vec<ModelName> {
        let mut models = self.catalog.usable_models();
        models.retain(|model| {
            self.policy.check_model(model, self.catalog.model_endpoint(model).as_deref()).is_ok()
        });
        models
    }

    /// Has `actor` end with the runtime, though it is not linked under the root.
    pub(crate) fn kill_on_halt(&self, actor: ActorCell) {
        let mut actors = lock(&self.outside_root);
        if self.halted.is_cancelled() {
            return actor.kill();
        }
        actors.retain(|actor| actor.get_status() < ActorStatus::Stopped);
        actors.push(actor);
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
            store,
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
        let file_limit = options.raises_file_limit.then(|| options.commons.raise_file_limit());
        let (web, slots) = (Box::new(catalog.web()), config.limits.command_slots());
        let machine =
            Machine::new(home, env, secrets, web, slots, file_limit).with_keys(keys.clone());
        let machine = Arc::new(machine.sharing(options.commons.resources.clone()));
        let mcp = Roster::load(options.mcp, &machine, keys)?;
        let (root, _) = Actor::spawn(None, Root, ()).await.or(Err(Error::Gone))?;
        let span = tracing::info_span!("root");
        let shared = Shared {
            root,
            castings: Castings::default(),
            gates: Gates::default(),
            pauses: Pauses::default(),
            last_answers: LastAnswers::default(),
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
            outside_root: Mutex::default(),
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
        for actor in lock(&self.shared.outside_root).drain(..) {
            actor.kill();
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.halt();
    }
}
