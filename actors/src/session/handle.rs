//! Driving a session from outside the tree.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ractor::ActorRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_core::journal::SessionFiles;
use troupe_core::state::ContextUse;
use troupe_core::{
    Autonomy, JobId, KeptWork, ModelName, Outcome, RefusedCall, SessionId, Setup, State, Stop,
    Tally, Timestamp, Todo,
};
use troupe_tools::skills::{Skill, Skills};
use troupe_tools::{Rights, briefing};

use crate::base::actor::{call_actor, send_to};
use crate::{Cursor, Decision, Error, Node, Prompt, SessionMsg, Status, Updates};

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    /// The session that it ran in.
    pub session_id: SessionId,
    /// How it ended.
    pub outcome: Outcome,
    /// The model's last words, which are its answer if the run is done.
    pub answer: String,
    /// The answer as a value, if the prompt had a schema and the run is done.
    pub structured: Option<Value>,
    /// Whether the answer is a plan for the user to approve, as an
    /// [interactive](crate::SessionOptions::interactive) session makes while it may only read.
    pub is_plan: bool,
    /// The files that this run changed, with its commands, hooks and sub-agents.
    pub files_changed: Vec<PathBuf>,
    /// The calls that were not allowed in this run, its sub-agents' too.
    #[serde(default)]
    pub refused: Vec<RefusedCall>,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// What this run spent, with its sub-agents.
    pub tally: Tally,
    /// What fills its context now.
    pub context: ContextUse,
    /// How long it took.
    #[serde(rename = "duration_ms", with = "crate::base::millis")]
    #[schemars(with = "u64")]
    pub duration: Duration,
    /// Whether it failed only because its provider was not to be had, or its journal could not be
    /// written. [`SessionHandle::finish`] then takes up all its work, as after a crash.
    #[serde(default)]
    pub is_suspended: bool,
    /// Whether it failed because the model refused.
    #[serde(default)]
    pub is_refusal: bool,
    /// Whether it is an earlier run's, given again for a prompt's key.
    #[serde(default)]
    pub is_repeat: bool,
}

impl RunResult {
    /// The result of the latest run in `state`.
    pub(crate) fn of(
        session_id: SessionId,
        state: &State,
        outcome: Outcome,
        is_interactive: bool,
    ) -> Self {
        let run = &state.run;
        let is_done = outcome == Outcome::Done;
        let schema = state.schema.as_ref().filter(|_| is_done);
        let was_refused =
            state.unanswered.as_ref().is_some_and(|reply| reply.stop == Stop::Refused);
        Self {
            session_id,
            answer: run.answer.clone(),
            structured: schema.and_then(|schema| schema.read(&run.answer).ok()),
            is_plan: is_done
                && is_interactive
                && state.auto == Autonomy::ReadOnly
                && !run.only_compacts
                && briefing::is_plan(&run.answer),
            files_changed: Vec::from_iter(run.files.clone()),
            refused: state.refused_in_run().iter().map(|call| RefusedCall::clone(call)).collect(),
            todos: state.todos.clone(),
            tally: run.tally,
            context: state.context.breakdown(),
            duration: run.elapsed(Timestamp::default()),
            is_suspended: false,
            is_refusal: was_refused && matches!(outcome, Outcome::Failed { .. }),
            is_repeat: false,
            outcome,
        }
    }
}

/// What a session left behind when it stopped.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Closed {
    /// Where its work is, if it had a worktree and changed anything there.
    pub kept: Option<KeptWork>,
    /// The files that it changed in all its runs. With a worktree, they are those that git shows changed.
    pub files_changed: Vec<PathBuf>,
    /// The calls that were not allowed, in all its runs.
    #[serde(default)]
    pub refused: Vec<RefusedCall>,
}

/// An open session. Each method that acts sends one [`SessionMsg`], at once, whenever it is awaited.
#[derive(Clone, Debug)]
pub struct SessionHandle {
    pub(crate) actor: ActorRef<SessionMsg>,
    pub(crate) info: Arc<SessionInfo>,
}

/// What was settled when a session was opened.
pub(crate) struct SessionInfo {
    pub(crate) has_worktree: bool,
    pub(crate) files: SessionFiles,
    pub(crate) setup: Arc<Setup>,
    pub(crate) is_routed: Arc<AtomicBool>,
    pub(crate) cwd: PathBuf,
    pub(crate) rights: Arc<Rights>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) warnings: Vec<String>,
}

impl fmt::Debug for SessionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.id().fmt(f)
    }
}

impl SessionHandle {
    /// The session's actor, to message or to link.
    pub fn actor(&self) -> &ActorRef<SessionMsg> {
        &self.actor
    }

    /// The id to resume it by.
    pub fn id(&self) -> &SessionId {
        self.info.files.id()
    }

    /// The model, effort and tools that it was opened with.
    pub fn setup(&self) -> &Setup {
        &self.info.setup
    }

    /// Whether the router chooses its model. If so, [`setup`](Self::setup) is only the one to begin
    /// with, and [`Event::Configured`](crate::Event::Configured) gives each later one.
    pub fn is_routed(&self) -> bool {
        self.info.is_routed.load(Ordering::Relaxed)
    }

    /// The folder that it works in, which is inside its worktree if it has one.
    pub fn cwd(&self) -> &Path {
        &self.info.cwd
    }

    /// What it may do.
    pub fn auto(&self) -> Autonomy {
        self.info.rights.auto()
    }

    /// The skills that the user can call on, as [`Attachment`](crate::Attachment)s.
    pub fn skills(&self) -> impl Iterator<Item = &Skill> {
        self.info.skills.all()
    }

    /// What the user should know of its opening, such as damaged lines in its journal.
    pub fn warnings(&self) -> &[String] {
        &self.info.warnings
    }

    /// Gives the agent a prompt, and waits until it is at rest again.
    pub fn run<P: Into<Prompt>>(
        &self,
        prompt: P,
    ) -> impl Future<Output = Result<RunResult, Error>> + use<P> {
        let prompt = prompt.into();
        flat(call_actor(&self.actor, |reply| SessionMsg::Prompt(prompt, reply)))
    }

    /// Whether the session has taken a prompt with this key.
    pub fn has_key(&self, key: String) -> impl Future<Output = Result<bool, Error>> + use<> {
        call_actor(&self.actor, |reply| SessionMsg::HasKey(key, reply))
    }

    /// Finishes a run that was interrupted, stopped, suspended or cut short by a crash. It keeps each
    /// of that run's limits for which the session was not opened with another.
    pub fn finish(&self) -> impl Future<Output = Result<RunResult, Error>> + use<> {
        flat(call_actor(&self.actor, SessionMsg::Finish))
    }

    /// Tells the agent something while it runs.
    pub fn steer<P: Into<Prompt>>(
        &self,
        prompt: P,
    ) -> impl Future<Output = Result<(), Error>> + use<P> {
        let prompt = prompt.into();
        flat(call_actor(&self.actor, |reply| SessionMsg::Steer(prompt, reply)))
    }

    /// Stops the run and all its work. Nothing is lost, and the session can go on later.
    pub fn interrupt(&self) {
        send_to(&self.actor, SessionMsg::Interrupt);
    }

    /// Allows or denies the call that the record numbered `approval` asks about.
    pub fn approve(
        &self,
        approval: u64,
        decision: Decision,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        flat(call_actor(&self.actor, move |reply| SessionMsg::Approve {
            approval,
            decision,
            reply,
        }))
    }

    /// Answers the question in the record numbered `question`, or declines to.
    pub fn respond(
        &self,
        question: u64,
        answer: Option<String>,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        flat(call_actor(&self.actor, move |reply| SessionMsg::Respond { question, answer, reply }))
    }

    /// Changes what it may do, even during a run, and gives the level that the policy allows.
    pub fn set_auto(
        &self,
        auto: Autonomy,
    ) -> impl Future<Output = Result<Autonomy, Error>> + use<> {
        flat(call_actor(&self.actor, move |reply| SessionMsg::SetAuto(auto, reply)))
    }

    /// Changes who answers, between runs.
    pub fn set_model(&self, model: ModelName) -> impl Future<Output = Result<(), Error>> + use<> {
        flat(call_actor(&self.actor, |reply| SessionMsg::SetModel(model, reply)))
    }

    /// Stops one background job.
    pub fn stop_job(&self, job: JobId) -> impl Future<Output = Result<(), Error>> + use<> {
        flat(call_actor(&self.actor, move |reply| SessionMsg::StopJob(job, reply)))
    }

    /// Tells how it stands.
    pub fn status(&self) -> impl Future<Output = Result<Status, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Status)
    }

    /// Replaces the history by a summary.
    pub fn compact(&self) -> impl Future<Output = Result<RunResult, Error>> + use<> {
        flat(call_actor(&self.actor, SessionMsg::Compact))
    }

    /// Opens a copy of the session.
    pub fn fork(&self) -> impl Future<Output = Result<Self, Error>> + use<> {
        flat(call_actor(&self.actor, SessionMsg::Fork))
    }

    /// Follows what happens, from `cursor` on.
    pub fn subscribe(
        &self,
        cursor: Cursor,
    ) -> impl Future<Output = Result<Updates, Error>> + use<> {
        flat(call_actor(&self.actor, move |reply| SessionMsg::Subscribe(cursor, reply)))
    }

    /// Describes the session and its live sub-agents.
    pub fn inspect(&self) -> impl Future<Output = Result<Node, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Inspect)
    }

    /// Interrupts any run, settles any worktree, and frees the session for another process.
    pub fn stop(&self) -> impl Future<Output = Result<Closed, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Stop)
    }
}

async fn flat<T>(
    answer: impl Future<Output = Result<Result<T, Error>, Error>>,
) -> Result<T, Error> {
    answer.await?
}
