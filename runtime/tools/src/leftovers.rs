//! What finished commands left running, such as a server started with `&`. Later commands may need
//! it, so it lives until the run ends.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;
use troupe_process::{ProcessTree, Sandbox};

use crate::lock;
use crate::process::Process;
use crate::resources::{Permit, Resources, WorkKind};

/// Looking through all processes costs as much as a short command, so one look serves all that end in
/// this time. That is too short for the system to come round to a dead tree's id again.
const SWEEP_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Leftovers {
    kept: Arc<Mutex<Kept>>,
    chores: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct Kept {
    trees: Vec<ProcessTree>,
    is_sweep_due: bool,
    /// Without this, the sandbox ends with the last of its commands, and is made again for the next.
    sandbox: Option<(Arc<Sandbox>, Permit)>,
}

impl Leftovers {
    /// Takes over a process whose shell has exited, and tells whether it plainly left something.
    pub(crate) fn adopt(&self, process: Process) -> bool {
        let (tree, pipes) = process.into_remains();
        let left_something = !pipes.is_empty() || tree.has_group();
        let mut chores = lock(&self.chores);
        while chores.try_join_next().is_some() {}
        // Closing a pipe would kill its writer, and leaving it unread would block it.
        for mut pipe in pipes {
            chores.spawn(async move {
                let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
            });
        }
        let mut kept = lock(&self.kept);
        kept.trees.push(tree);
        if !std::mem::replace(&mut kept.is_sweep_due, true) {
            chores.spawn(sweep(self.kept.clone()));
        }
        left_something
    }

    /// Keeps `sandbox` until the run ends, if the machine has room for its process.
    pub(crate) fn keep_sandbox(&self, sandbox: &Arc<Sandbox>, resources: &Resources) {
        let mut kept = lock(&self.kept);
        if kept.sandbox.is_none() {
            kept.sandbox = resources
                .try_acquire(WorkKind::IdleSandbox)
                .map(|permit| (sandbox.clone(), permit));
        }
    }

    pub(crate) fn end(&self) {
        *lock(&self.chores) = JoinSet::new();
        ProcessTree::kill_all(std::mem::take(&mut *lock(&self.kept)).trees);
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.end();
    }
}

async fn sweep(kept: Arc<Mutex<Kept>>) {
    tokio::time::sleep(SWEEP_DELAY).await;
    tokio::task::spawn_blocking(move || {
        let mut kept = lock(&kept);
        kept.is_sweep_due = false;
        ProcessTree::forget_the_dead(&mut kept.trees);
    });
}
