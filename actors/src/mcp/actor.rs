//! The actor that keeps one server running, for all the sessions that use it.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use troupe_core::config::Config;
use troupe_core::text;
use troupe_mcp::config::Spec;
use troupe_mcp::{Connection, Failure, News};
use troupe_tools::Machine;
use troupe_tools::server::{Listing, Offer};

use crate::base::actor::send_to;

/// Before the first restart. It doubles with each one after that.
const BACK_OFF: Duration = Duration::from_millis(100);
/// A server that has run for this long has its restarts forgiven. One that has been given up for this
/// long is tried again when it is wanted.
const CALM: Duration = Duration::from_mins(1);

/// What a runtime starts its servers with.
#[derive(Clone)]
pub(crate) struct McpHost {
    /// The actor that the servers' actors are linked under.
    pub(crate) root: ActorCell,
    pub(crate) machine: Arc<Machine>,
    pub(crate) config: Arc<Config>,
}

pub(super) struct McpServer;

type Loan = Result<Arc<Connection>, Arc<str>>;

pub(super) enum McpMsg {
    /// A call wants the connection, and waits for a start that is under way.
    Lend(RpcReplyPort<Loan>),
    /// Another session is to use it.
    Wake,
    /// These three are from its own task.
    Opened(Arc<Connection>, Offer),
    Changed(Offer),
    Failed(Failure),
}

pub(super) struct McpServerState {
    spec: Arc<Spec>,
    machine: Arc<Machine>,
    config: Arc<Config>,
    listing: watch::Sender<Option<Listing>>,
    phase: Phase,
    waiting: Vec<RpcReplyPort<Loan>>,
    restarts: u32,
    /// Opens a connection, and then follows it.
    task: Option<AbortOnDropHandle<()>>,
}

enum Phase {
    Starting,
    Up(Arc<Connection>, Instant),
    Down(Arc<str>, Instant),
}

impl Actor for McpServer {
    type Msg = McpMsg;
    type State = McpServerState;
    type Arguments = McpServerState;

    async fn pre_start(
        &self,
        myself: ActorRef<McpMsg>,
        mut keeping: McpServerState,
    ) -> Result<McpServerState, ActorProcessingErr> {
        keeping.start(myself, Duration::ZERO);
        Ok(keeping)
    }

    async fn handle(
        &self,
        myself: ActorRef<McpMsg>,
        message: McpMsg,
        this: &mut McpServerState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            McpMsg::Lend(reply) => {
                this.wake(myself);
                this.lend(reply);
            }
            McpMsg::Wake => this.wake(myself),
            McpMsg::Opened(connection, offer) => {
                this.listing.send_replace(Some(Ok(offer.into())));
                this.enter(Phase::Up(connection, Instant::now()));
            }
            McpMsg::Changed(offer) => drop(this.listing.send_replace(Some(Ok(offer.into())))),
            McpMsg::Failed(failure) => this.failed(myself, &failure),
        }
        Ok(())
    }
}

impl McpServerState {
    pub(super) fn new(
        host: &McpHost,
        spec: Arc<Spec>,
        listing: watch::Sender<Option<Listing>>,
    ) -> Self {
        let (machine, config) = (host.machine.clone(), host.config.clone());
        let phase = Phase::Starting;
        Self { spec, machine, config, listing, phase, waiting: Vec::new(), restarts: 0, task: None }
    }

    fn start(&mut self, myself: ActorRef<McpMsg>, delay: Duration) {
        self.enter(Phase::Starting);
        let (spec, machine, config) =
            (self.spec.clone(), self.machine.clone(), self.config.clone());
        let task = tokio::spawn(async move {
            sleep(delay).await;
            let (connection, offer) = match Connection::open(spec, machine, &config.limits).await {
                Ok((connection, offer)) => (Arc::new(connection), offer),
                Err(failure) => return send_to(&myself, McpMsg::Failed(failure)),
            };
            send_to(&myself, McpMsg::Opened(connection.clone(), offer));
            loop {
                match connection.news().await {
                    News::Changed(offer) => send_to(&myself, McpMsg::Changed(offer)),
                    News::Ended(failure) => return send_to(&myself, McpMsg::Failed(failure)),
                }
            }
        });
        self.task = Some(AbortOnDropHandle::new(task));
    }

    fn wake(&mut self, myself: ActorRef<McpMsg>) {
        if matches!(self.phase, Phase::Down(_, since) if since.elapsed() >= CALM) {
            self.restarts = 0;
            self.start(myself, Duration::ZERO);
        }
    }

    fn lend(&mut self, reply: RpcReplyPort<Loan>) {
        match &self.phase {
            Phase::Up(connection, _) if !connection.is_over() => {
                drop(reply.send(Ok(connection.clone())))
            }
            Phase::Down(why, _) => drop(reply.send(Err(why.clone()))),
            // A call can learn of a connection's end, and be made again, before word of that is here.
            Phase::Starting | Phase::Up(..) => self.waiting.push(reply),
        }
    }

    fn failed(&mut self, myself: ActorRef<McpMsg>, failure: &Failure) {
        let mut why = failure.to_string();
        self.machine.secrets.mask(&mut why);
        tracing::warn!(server = self.spec.name, why, "an MCP server failed");
        if matches!(self.phase, Phase::Up(_, since) if since.elapsed() >= CALM) {
            self.restarts = 0;
        }
        // What never worked is a fault in its set-up, which trying again will not mend.
        if !matches!(*self.listing.borrow(), Some(Ok(_))) {
            self.listing.send_replace(Some(Err(why.as_str().into())));
        } else if self.restarts < self.config.limits.mcp_restarts {
            let delay = BACK_OFF.saturating_mul(2u32.saturating_pow(self.restarts)).min(CALM);
            self.restarts += 1;
            return self.start(myself, delay);
        } else {
            why = format!("after {}, {why}", text::count(self.restarts as usize, "restart"));
        }
        self.enter(Phase::Down(why.into(), Instant::now()));
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        std::mem::take(&mut self.waiting).into_iter().for_each(|reply| self.lend(reply));
    }
}
