//! Which JavaScript engine runs Scripts, and where.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use troupe_core::config::{Config, ScriptEngine};
use troupe_sandbox::{Confinement, Engine, Kind, Threads, Workers};
use troupe_tools::resources::ThreadLimit;

use crate::{Commons, EngineError, Runtime, RuntimeOptions};

/// A fact about the executable, and so the same for every runtime in it.
static HAS_WORKER_ENTRY: AtomicBool = AtomicBool::new(false);

/// Returns at once, unless this process was started as a Script worker or to export telemetry. Then
/// it serves until its parent is gone, and exits. Call it first in `main`, before any thread or Tokio
/// runtime is started.
///
/// ```no_run
/// use troupe_actors::{Runtime, RuntimeOptions};
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
///     troupe_actors::serve_if_script_worker();
///     let options = RuntimeOptions::from_env(&[])?.script_workers();
///     let runtime = tokio::runtime::Runtime::new()?;
///     let troupe = runtime.block_on(Runtime::start(options))?;
///     println!("{:?}", runtime.block_on(troupe.script_confinement()));
///     Ok(())
/// }
/// ```
pub fn serve_if_script_worker() {
    troupe_sandbox::serve_if_worker();
    troupe_telemetry::serve_if_exporter();
    HAS_WORKER_ENTRY.store(true, Ordering::Relaxed);
}

pub(crate) fn has_worker_entry() -> bool {
    HAS_WORKER_ENTRY.load(Ordering::Relaxed)
}

impl RuntimeOptions {
    /// Runs Scripts in confined copies of this executable instead of in threads, so that none can crash
    /// or exhaust this process. `main` must call [`serve_if_script_worker`].
    pub fn script_workers(mut self) -> Self {
        self.engine.has_workers = true;
        self
    }
}

impl Runtime {
    /// How the operating system confines Scripts here; in threads it does not. It starts a worker if
    /// none has run yet.
    pub async fn script_confinement(&self) -> Confinement {
        let engine = self.services.engine.clone();
        tokio::task::spawn_blocking(move || engine.confinement()).await.unwrap_or_default()
    }
}

/// What the embedding program has asked for.
#[derive(Default)]
pub(crate) struct EngineOptions {
    has_workers: bool,
    /// Takes the place of whatever the config names.
    pub(crate) stand_in: Option<Arc<dyn Engine>>,
}

impl EngineOptions {
    /// With workers if this executable can be one.
    pub(crate) fn usual() -> Self {
        Self { has_workers: HAS_WORKER_ENTRY.load(Ordering::Relaxed), stand_in: None }
    }

    pub(crate) fn start(
        self,
        config: &Config,
        commons: &Commons,
    ) -> Result<Arc<dyn Engine>, EngineError> {
        let kind = match config.script.engine {
            None => Kind::default(),
            Some(ScriptEngine::QuickJs) => Kind::QuickJs,
            #[cfg(feature = "v8")]
            Some(ScriptEngine::V8) => Kind::V8,
            Some(_) => return Err(EngineError::NoV8),
        };
        let memory = config.limits.script_memory.as_u64() as usize;
        if let Some(stand_in) = self.stand_in {
            Ok(stand_in)
        } else if !self.has_workers || config.script.workers == Some(0) {
            Ok(Arc::new(Threads::new(kind, memory)))
        } else if has_worker_entry() {
            let count = config.script.workers.unwrap_or_else(cores);
            let count = count.min(ThreadLimit::of_this_process().script_workers());
            Ok(commons
                .engine((kind, memory, count), || Arc::new(Workers::new(kind, memory, count))))
        } else {
            Err(EngineError::NoWorkerEntry)
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8))
}
