//! The table of calls that have begun and have not ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use ractor::{ActorCell, ActorRef};
use serde_json::{Value, json};
use troupe_core::{CallId, Digest, JobId, Output, Record, Timestamp};
use troupe_tools::Capture;

use crate::base::actor::send_to;
use crate::calls::ExecutorMsg;
use crate::calls::IsolateMsg;
use crate::session::sub_agent::ChildRefSender;

/// How many of a Script's results are remembered, to tell its polling from its progress.
const RECENT_RESULTS: usize = 16;

/// For each running call, a number that grows when it makes progress.
pub(super) type Pulse = BTreeMap<CallId, u64>;

#[derive(Default)]
pub(super) struct Work {
    pub(super) running: BTreeMap<CallId, Worker>,
    /// While a file change runs, later calls wait in the queue. So changes land in the order they
    /// were made, and whatever follows one sees it.
    pub(super) writing: Option<CallId>,
    pub(super) queue: VecDeque<Queued>,
    /// Calls of `Jobs` that wait.
    pub(super) waits: BTreeMap<CallId, Wait>,
    pub(super) pulse_at_sleep: Pulse,
    /// When the last wait that saw no progress ended.
    pub(super) last_vain_wait: Option<Timestamp>,
}

pub(super) struct Queued {
    pub(super) call: CallId,
    pub(super) tool: String,
    pub(super) input: Value,
}

pub(super) struct Wait {
    /// `None` waits for any.
    pub(super) job: Option<JobId>,
    pub(super) pulse: Pulse,
    pub(super) began: Timestamp,
    /// How long it was to last at most.
    pub(super) patience: Duration,
}

pub(super) struct Worker {
    pub(super) actor: WorkerRef,
    pub(super) tool: String,
    pub(super) label: String,
    pub(super) capture: Capture,
    pub(super) cancelled: bool,
    /// For a Script: how many calls it has made.
    pub(super) calls: usize,
    /// What it has said of the calls that it left running.
    pub(super) remark: String,
    /// For a call of `Task`: its sub-agent.
    pub(super) agent: Option<ChildRefSender>,
    /// For a Script: the end of its latest long sleep. Time that passes until then is progress.
    pub(super) sleeps_until: Timestamp,
    /// How many of its results were new, and the latest of those.
    news: (u64, VecDeque<Digest>),
}

pub(super) enum WorkerRef {
    Tool(ActorRef<ExecutorMsg>),
    Script(ActorRef<IsolateMsg>),
}

impl Work {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn pass_to_script(&self, script: CallId, record: &Arc<Record>) {
        if let Some(Worker { actor: WorkerRef::Script(actor), .. }) = self.running.get(&script) {
            send_to(actor, IsolateMsg::Recorded(record.clone()));
        }
    }

    /// Credits the Script that made `call`, if one did, unless it has had this result lately.
    pub(super) fn note_news(&mut self, call: CallId, label: &str, output: &Output) {
        let Some(script) = call.parent().and_then(|it| self.running.get_mut(&it)) else { return };
        let (count, recent) = &mut script.news;
        let print = Digest::of(json!([label, output.text, output.value]).to_string());
        if !recent.contains(&print) {
            recent.truncate(RECENT_RESULTS - 1);
            recent.push_front(print);
            *count += 1;
        }
    }

    pub(super) fn pulse(&self, now: Timestamp, matters: impl Fn(CallId) -> bool) -> Pulse {
        let workers = self.running.iter().filter(|(call, _)| matters(**call));
        workers.map(|(call, worker)| (*call, worker.progress(now))).collect()
    }
}

impl Worker {
    pub(super) fn new(actor: WorkerRef, tool: String, label: String, capture: Capture) -> Self {
        Self {
            actor,
            tool,
            label,
            capture,
            cancelled: false,
            calls: 0,
            remark: String::new(),
            agent: None,
            sleeps_until: Timestamp::default(),
            news: Default::default(),
        }
    }

    fn progress(&self, now: Timestamp) -> u64 {
        self.capture.traffic() + self.news.0 + self.sleeps_until.min(now).0
    }

    pub(super) fn cancel(&mut self) {
        self.cancelled = true;
        match &self.actor {
            WorkerRef::Tool(actor) => send_to(actor, ExecutorMsg::Cancel),
            WorkerRef::Script(actor) => send_to(actor, IsolateMsg::Cancel),
        }
    }
}

impl WorkerRef {
    pub(super) fn cell(&self) -> &ActorCell {
        match self {
            Self::Tool(actor) => actor,
            Self::Script(actor) => actor,
        }
    }
}
