//! How the session stands, for those who ask.

use ractor::RpcReplyPort;
use troupe_core::state::{Job, Phase};
use troupe_core::{Outcome, text};

use super::Supervision;
use super::commands::send;
use crate::{Activity, Node, RunningJob, Status};

const OUTPUT_CHARS: usize = 200;

impl Supervision {
    pub(super) fn status(&self) -> Status {
        let (state, resolved_model) = (self.log.state(), &self.settings.resolved_model);
        let describe = |job: &Job| {
            let output = self.work.running.get(&job.call).map(|it| it.capture.peek(OUTPUT_CHARS));
            let (id, label, started) = (job.id, job.label.clone(), job.started);
            RunningJob { id, label, started, output: output.unwrap_or_default() }
        };
        let was_cut_short = state.phase != Phase::Idle
            || state.outcome.as_ref().is_some_and(|it| *it != Outcome::Done);
        let limit = self.services.config.limits.context_tokens;
        Status {
            cwd: self.settings.cwd.clone(),
            model: resolved_model.setup.model.clone(),
            effort: resolved_model.setup.effort,
            is_routed: self.settings.candidates.is_some(),
            auto: self.auto(),
            is_unfinished: self.run.is_none() && was_cut_short && !state.prompts.is_empty(),
            context: state.context.breakdown(),
            window: limit.map_or(resolved_model.profile.window, |tokens| tokens.get().into()),
            total: state.total,
            todos: state.todos.clone(),
            jobs: state.jobs.running().filter(|_| self.run.is_some()).map(describe).collect(),
        }
    }

    pub(super) fn inspect(&self, reply: RpcReplyPort<Node>) {
        let state = self.log.state();
        let outage = self.outage_wait().and(self.run.as_ref()).and_then(|run| run.outage.cause());
        let activity = match state.phase {
            _ if self.run.is_none() => Activity::Idle,
            Phase::Working | Phase::BackingOff if outage.is_some() => Activity::Outage,
            _ if self.is_queued() => Activity::Queued,
            Phase::Streaming(_) => Activity::Thinking,
            Phase::BackingOff => Activity::BackingOff,
            Phase::Asleep(_) => Activity::Asleep,
            Phase::Working | Phase::Idle => Activity::Working,
        };
        let node = Node {
            session_id: self.log.files().id().clone(),
            name: state.origin.as_ref().map(|origin| origin.name.clone()),
            actor: Some(self.myself.clone()),
            activity,
            title: state.prompts.first().map(|it| text::first_line(it, 100)).unwrap_or_default(),
            asking: self.asking.count(),
            doing: outage
                .map_or_else(|| self.doing.clone(), |cause| text::first_line(&cause.message, 120)),
            last_active: self.log.last_written,
            tally: state.total,
            children: Vec::new(),
        };
        let children = self.inspect_agents();
        tokio::spawn(async move { send(reply, Node { children: children.await, ..node }) });
    }
}
