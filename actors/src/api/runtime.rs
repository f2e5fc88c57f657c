//! Starting a runtime, and opening sessions in it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troupe_permissions::Policy;
use troupe_providers::Catalog;
use troupe_telemetry::{Host, Telemetry, Variables};
use troupe_tools::{Machine, wipe_variable};

use super::{RuntimeOptions, engine};
use crate::base::actor::call_actor;
use crate::base::{ActorTree, Clock};
use crate::limits::{LastResponses, RateLimiters, RequestLimits};
use crate::mcp::{McpHost, McpRegistry};
use crate::session::opening::{self, ModelCache};
use crate::session::{Services, inspection};
use crate::{Error, Node, SessionHandle, SessionMsg, SessionOptions};

/// A tree of sessions. Dropping it kills them; their journals stay whole.
pub struct Runtime {
    pub(crate) services: Arc<Services>,
    /// Keeps the pools of Script workers alive for other runtimes to find.
    _resources: crate::Commons,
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
            project_policies,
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
        let policy = Arc::new(policy);
        let catalog = Arc::new(catalog);
        let tree = ActorTree::start().await?;
        let host = McpHost { root: tree.root(), machine: machine.clone(), config: config.clone() };
        let mcp = McpRegistry::load(options.mcp, host, policy.clone(), keys)
            .inspect_err(|_| tree.halt())?;
        let rate_limiters = RateLimiters::new(
            options.commons.rate_limiters.clone(),
            config.clone(),
            catalog.clone(),
        );
        let span = tracing::info_span!("root");
        let services = Services {
            tree,
            clock: Clock::start(),
            models: ModelCache::default(),
            limits: RequestLimits::new(rate_limiters),
            last_responses: LastResponses::default(),
            base: options.base,
            mcp,
            rules,
            config,
            policy,
            project_policies,
            store,
            catalog,
            toolbox,
            machine,
            engine,
            stand_in,
            telemetry,
            span,
        };
        Ok(Self {
            services: Arc::new(services),
            _resources: options.commons,
            openings: TaskTracker::new(),
        })
    }

    /// Creates a session, or takes up a stored one. Nothing runs until it is asked to.
    pub async fn open(&self, options: SessionOptions) -> Result<SessionHandle, Error> {
        // In a task of its own, so that dropping this future does not leave half a worktree.
        let cancel = CancellationToken::new();
        let _cancels = cancel.clone().drop_guard();
        let (services, (reply, answer)) = (self.services.clone(), tokio::sync::oneshot::channel());
        self.openings.spawn(async move {
            if let Err(Ok(unwanted)) =
                reply.send(opening::open(services, options, None, cancel).await)
            {
                let _ = unwanted.stop().await;
            }
        });
        answer.await.or(Err(Error::Gone))?
    }

    /// Describes the sessions under the root, fleets' tasks too, each with its live sub-agents.
    pub async fn inspect(&self) -> Vec<Node> {
        inspection::sessions_below(&self.services.tree.root()).await
    }

    /// The stored sessions that this runtime can open.
    pub fn store(&self) -> &troupe_core::journal::Store {
        &self.services.store
    }

    /// `text` as a journal would have it, with every key that the runtime knows masked.
    pub fn masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.services.machine.secrets.mask(&mut text);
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
        let mut stops = Vec::new();
        for child in self.services.tree.root().get_children() {
            if child.is_message_type_of::<SessionMsg>() == Some(true) {
                stops.push(call_actor(&child.into(), SessionMsg::Stop));
            }
        }
        tokio::join!(join_all(stops), self.services.tree.cancel_all());
        self.services.telemetry.close().await;
    }

    /// Ends all its work at once, as a crash would: nothing more is recorded, so finishing a session
    /// or resuming a fleet takes up its Scripts, sub-agents and budget where they were.
    pub fn halt(&self) {
        self.services.tree.halt();
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.halt();
    }
}
