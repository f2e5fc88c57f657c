//! Driving a session from outside the tree.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use troupe_core::{Autonomy, Outcome, SessionId, Setup, Tally, Todo};

use crate::supervisor::{Command, SupervisorMsg};
use crate::tree::{ask, tell};
use crate::{Error, Updates};

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunResult {
    /// The session that it ran in.
    pub session_id: SessionId,
    /// How it ended.
    pub outcome: Outcome,
    /// The model's last words, which are its answer if the run is done.
    pub answer: String,
    /// The files that the file tools changed in this run.
    pub files_changed: Vec<PathBuf>,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// What this run spent.
    pub tally: Tally,
    /// How long it took.
    pub duration: Duration,
}

/// An open session. Each method is one message to its supervisor.
#[derive(Clone)]
pub struct SessionHandle {
    pub(crate) supervisor: ActorRef<SupervisorMsg>,
    pub(crate) id: SessionId,
    pub(crate) setup: Arc<Setup>,
    pub(crate) auto: Autonomy,
    pub(crate) damaged: usize,
}

impl SessionHandle {
    /// The id to resume it by.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The model, effort and tools that it runs with.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// What it may do.
    pub fn auto(&self) -> Autonomy {
        self.auto
    }

    /// How many lines of its journal were damaged, and skipped, when it was opened.
    pub fn damaged_lines(&self) -> usize {
        self.damaged
    }

    /// Gives the agent a prompt, and waits until it is at rest again.
    pub async fn run(&self, prompt: impl Into<String>) -> Result<RunResult, Error> {
        let prompt = Some(prompt.into());
        ask(&self.supervisor, |reply| Command::Run { prompt, reply }.into()).await?
    }

    /// Finishes a run that was interrupted, stopped or cut short by a crash.
    pub async fn finish(&self) -> Result<RunResult, Error> {
        ask(&self.supervisor, |reply| Command::Run { prompt: None, reply }.into()).await?
    }

    /// Stops the run and all its work. Nothing is lost, and the session can go on later.
    pub fn interrupt(&self) {
        tell(&self.supervisor, Command::Interrupt.into());
    }

    /// Follows what happens from now on.
    pub async fn subscribe(&self) -> Result<Updates, Error> {
        ask(&self.supervisor, |reply| Command::Subscribe(reply).into()).await
    }

    /// Interrupts any run, then frees the session for another process.
    pub async fn close(self) {
        let _ = ask(&self.supervisor, |closed| Command::Close(closed).into()).await;
    }
}
