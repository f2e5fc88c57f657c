//! Driving a session from outside the tree.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ractor::ActorRef;
use troupe_context::skills::{Skill, Skills};
use troupe_core::{Autonomy, JobId, ModelName, RequestPrefix, SessionId};
use troupe_journal::SessionFiles;
use troupe_tools::SessionPermissions;

use super::{
    AgentNode, Cursor, Decision, Prompt, RunResult, SessionMsg, Status, StopReport, Updates,
};
use crate::base::Error;
use crate::base::actor::{call_actor, send_to};

/// An open session. Each method that acts sends one [`SessionMsg`] when it is called, not when its
/// future is first polled.
#[derive(Clone, Debug)]
pub struct SessionHandle {
    pub(crate) actor: ActorRef<SessionMsg>,
    pub(crate) info: Arc<SessionInfo>,
}

/// What was fixed when a session was opened.
pub(crate) struct SessionInfo {
    pub(crate) has_worktree: bool,
    pub(crate) files: SessionFiles,
    pub(crate) setup: Arc<RequestPrefix>,
    pub(crate) is_routed: Arc<AtomicBool>,
    pub(crate) cwd: PathBuf,
    pub(crate) permissions: Arc<SessionPermissions>,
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

    /// The id to resume the session by.
    pub fn id(&self) -> &SessionId {
        self.info.files.id()
    }

    /// The model, effort and tools that the session was opened with.
    pub fn setup(&self) -> &RequestPrefix {
        &self.info.setup
    }

    /// Whether the router chooses the model. If so, [`setup`](Self::setup) has only the first model,
    /// and [`Event::Configured`](crate::Event::Configured) gives each later choice.
    pub fn is_routed(&self) -> bool {
        self.info.is_routed.load(Ordering::Relaxed)
    }

    /// The folder that the session works in, which is inside its worktree if it has one.
    pub fn cwd(&self) -> &Path {
        &self.info.cwd
    }

    /// The session's autonomy level.
    pub fn auto(&self) -> Autonomy {
        self.info.permissions.autonomy()
    }

    /// The skills that the user can call on, as [`Attachment`](crate::Attachment)s.
    pub fn skills(&self) -> impl Iterator<Item = &Skill> {
        self.info.skills.all()
    }

    /// Warnings from opening the session, such as damaged lines in its journal.
    pub fn warnings(&self) -> &[String] {
        &self.info.warnings
    }

    /// Gives the agent a prompt, and waits until the run ends.
    pub fn run<P: Into<Prompt>>(
        &self,
        prompt: P,
    ) -> impl Future<Output = Result<RunResult, Error>> + use<P> {
        let prompt = prompt.into();
        flatten(call_actor(&self.actor, |reply| SessionMsg::Prompt(prompt, reply)))
    }

    /// Whether the session has taken a prompt with this key.
    pub fn has_key(&self, key: String) -> impl Future<Output = Result<bool, Error>> + use<> {
        call_actor(&self.actor, |reply| SessionMsg::HasKey(key, reply))
    }

    /// Finishes a run that was interrupted, stopped, suspended or cut short by a crash. That run's
    /// budget still holds, except for the limits that the session was opened with.
    pub fn finish(&self) -> impl Future<Output = Result<RunResult, Error>> + use<> {
        flatten(call_actor(&self.actor, SessionMsg::Finish))
    }

    /// Adds a prompt to the run under way.
    pub fn steer<P: Into<Prompt>>(
        &self,
        prompt: P,
    ) -> impl Future<Output = Result<(), Error>> + use<P> {
        let prompt = prompt.into();
        flatten(call_actor(&self.actor, |reply| SessionMsg::Steer(prompt, reply)))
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
        flatten(call_actor(&self.actor, move |reply| SessionMsg::Approve {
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
        flatten(call_actor(&self.actor, move |reply| SessionMsg::Respond {
            question,
            answer,
            reply,
        }))
    }

    /// Sets the autonomy level, even during a run, and returns the level that the policy allows.
    pub fn set_auto(
        &self,
        auto: Autonomy,
    ) -> impl Future<Output = Result<Autonomy, Error>> + use<> {
        flatten(call_actor(&self.actor, move |reply| SessionMsg::SetAuto(auto, reply)))
    }

    /// Sets the model, between runs.
    pub fn set_model(&self, model: ModelName) -> impl Future<Output = Result<(), Error>> + use<> {
        flatten(call_actor(&self.actor, |reply| SessionMsg::SetModel(model, reply)))
    }

    /// Stops one background job.
    pub fn stop_job(&self, job: JobId) -> impl Future<Output = Result<(), Error>> + use<> {
        flatten(call_actor(&self.actor, move |reply| SessionMsg::StopJob(job, reply)))
    }

    /// Returns the model, autonomy level, context use, spend and running jobs.
    pub fn status(&self) -> impl Future<Output = Result<Status, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Status)
    }

    /// Replaces the history by a summary.
    pub fn compact(&self) -> impl Future<Output = Result<RunResult, Error>> + use<> {
        flatten(call_actor(&self.actor, SessionMsg::Compact))
    }

    /// Opens a copy of the session.
    pub fn fork(&self) -> impl Future<Output = Result<Self, Error>> + use<> {
        flatten(call_actor(&self.actor, SessionMsg::Fork))
    }

    /// Follows what happens, from `cursor` on.
    pub fn subscribe(
        &self,
        cursor: Cursor,
    ) -> impl Future<Output = Result<Updates, Error>> + use<> {
        flatten(call_actor(&self.actor, move |reply| SessionMsg::Subscribe(cursor, reply)))
    }

    /// Describes the session and its live sub-agents.
    pub fn inspect(&self) -> impl Future<Output = Result<AgentNode, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Inspect)
    }

    /// Interrupts any run, settles any worktree, and frees the session for another process.
    pub fn stop(&self) -> impl Future<Output = Result<StopReport, Error>> + use<> {
        call_actor(&self.actor, SessionMsg::Stop)
    }
}

async fn flatten<T>(
    reply: impl Future<Output = Result<Result<T, Error>, Error>>,
) -> Result<T, Error> {
    reply.await?
}
