//! What every step uses to run sessions: runtimes, fleets, the shared budget and progress messages.

pub(crate) mod agents;
mod context;
mod ledger;

use std::path::{Path, PathBuf};

pub(crate) use context::RunContext;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use troupe_actors::RuntimeOptions;
use troupe_actors::fleet::FleetUpdate;

use crate::report::Tone;
use crate::runs::RunStore;

/// Builds a runtime's options from a project folder and `KEY=VALUE` overrides.
type LoadOptions =
    dyn Fn(&Path, &[String]) -> Result<RuntimeOptions, troupe_actors::Error> + Send + Sync;

/// A progress message from the factory.
#[derive(Debug)]
#[non_exhaustive]
pub enum FactoryProgress {
    /// A step begins.
    Step(String),
    /// The fleet with this name has started or resumed.
    Fleet(String),
    /// An update from the running fleet.
    Update(FleetUpdate),
    /// A trial has ended. The fields are the tone and the word for its grade, the trial's name, and
    /// why the trial did not pass.
    Trial(Tone, &'static str, String, String),
    /// Something that the user should know.
    Warning(String),
}

/// The folders and channels that all runs of one factory share.
pub(crate) struct FactoryEnv {
    /// Troupe's home.
    pub(crate) home: PathBuf,
    /// The factory's own folder, which is hidden from agents.
    pub(crate) root: PathBuf,
    pub(crate) load_options: Box<LoadOptions>,
    pub(crate) progress: mpsc::Sender<FactoryProgress>,
    pub(crate) cancel: CancellationToken,
}

impl FactoryEnv {
    pub(crate) fn runs(&self) -> RunStore {
        RunStore::new(&self.root)
    }
}

/// Runs blocking file work off the threads that actors run on.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
