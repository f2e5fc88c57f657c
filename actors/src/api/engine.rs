//! Which JavaScript engine runs Scripts, and where.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use troupe_config::{Config, ScriptEngine};
use troupe_process::resources::ThreadLimit;
use troupe_sandbox::{Engine, EngineKind, ThreadEngine};

use super::SharedResources;
use crate::base::EngineError;

/// Whether `main` has called [`serve_if_script_worker`], so that this executable can be a worker.
static HAS_WORKER_ENTRY: AtomicBool = AtomicBool::new(false);

/// Returns at once, unless this process was started as a Script worker, to export telemetry or to
/// read a PDF. Then it does that work, and exits. Call it first in `main`, before any thread or Tokio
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
    troupe_tools::serve_if_pdf_reader();
    HAS_WORKER_ENTRY.store(true, Ordering::Relaxed);
}

pub(crate) fn has_worker_entry() -> bool {
    HAS_WORKER_ENTRY.load(Ordering::Relaxed)
}

/// How the embedding program wants Scripts to be run.
#[derive(Default)]
pub(crate) struct EngineOptions {
    pub(super) has_workers: bool,
    /// For tests: replaces the engine that the config names.
    pub(crate) test_engine: Option<Arc<dyn Engine>>,
}

impl EngineOptions {
    /// Uses workers if this executable can be one.
    pub(crate) fn with_workers_if_possible() -> Self {
        Self { has_workers: has_worker_entry(), test_engine: None }
    }

    pub(crate) fn start(
        self,
        config: &Config,
        resources: &SharedResources,
    ) -> Result<Arc<dyn Engine>, EngineError> {
        let kind = match config.script.engine {
            None => EngineKind::default(),
            Some(ScriptEngine::QuickJs) => EngineKind::QuickJs,
            #[cfg(feature = "v8")]
            Some(ScriptEngine::V8) => EngineKind::V8,
            Some(_) => return Err(EngineError::NoV8),
        };
        if let Some(engine) = self.test_engine {
            return Ok(engine);
        }

        let memory_limit = config.limits.script_memory.as_u64() as usize;
        if !self.has_workers || config.script.workers == Some(0) {
            return Ok(Arc::new(ThreadEngine::new(kind, memory_limit)));
        }
        if !has_worker_entry() {
            return Err(EngineError::NoWorkerEntry);
        }
        let wanted = config.script.workers.unwrap_or_else(default_worker_count);
        let workers = wanted.min(ThreadLimit::for_current_process().script_workers());
        Ok(resources.worker_pool(kind, memory_limit, workers))
    }
}

fn default_worker_count() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8))
}
