//! The processes that finished commands left running, such as a server started with `&`. Later
//! commands may need them, so they live until the run ends.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;
use troupe_process::resources::{Permit, Resources, WorkKind};
use troupe_process::{ProcessTree, Sandbox};

use super::Process;
use crate::lock;

/// Scanning all processes costs as much as a short command, so one scan serves all commands that
/// end within this delay. The delay is too short for the system to reuse a dead tree's id.
const SWEEP_DELAY: Duration = Duration::from_millis(100);

/// One run's orphaned processes. Dropping this kills them.
#[derive(Default)]
pub(crate) struct OrphanProcesses {
    state: Arc<Mutex<OrphanState>>,
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct OrphanState {
    trees: Vec<ProcessTree>,
    is_sweep_scheduled: bool,
    /// Keeps the sandbox alive between commands, so that it is not recreated for each.
    sandbox: Option<(Arc<Sandbox>, Permit)>,
}

impl OrphanProcesses {
    /// Takes over a process whose shell has exited. Returns whether anything is known to be running
    /// still.
    pub(crate) fn adopt(&self, process: Process) -> bool {
        let (tree, pipes) = process.into_orphans();
        let has_orphans = !pipes.is_empty() || tree.is_group_alive();

        let mut tasks = lock(&self.tasks);
        // Free the tasks that have finished.
        while tasks.try_join_next().is_some() {}
        // Closing a pipe would kill its writer, and leaving it unread would block it.
        for mut pipe in pipes {
            tasks.spawn(async move {
                let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
            });
        }

        let mut state = lock(&self.state);
        state.trees.push(tree);
        if !state.is_sweep_scheduled {
            state.is_sweep_scheduled = true;
            tasks.spawn(sweep(self.state.clone()));
        }
        has_orphans
    }

    /// Keeps `sandbox` until the run ends, if the machine has room for its process.
    pub(crate) fn keep_sandbox(&self, sandbox: &Arc<Sandbox>, resources: &Resources) {
        let mut state = lock(&self.state);
        if state.sandbox.is_none() {
            state.sandbox = resources
                .try_acquire(WorkKind::IdleSandbox)
                .map(|permit| (sandbox.clone(), permit));
        }
    }

    pub(crate) fn kill_all(&self) {
        *lock(&self.tasks) = JoinSet::new();
        ProcessTree::kill_all(std::mem::take(&mut *lock(&self.state)).trees);
    }
}

impl Drop for OrphanProcesses {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// Forgets the process trees that have died.
async fn sweep(state: Arc<Mutex<OrphanState>>) {
    tokio::time::sleep(SWEEP_DELAY).await;
    tokio::task::spawn_blocking(move || {
        let mut state = lock(&state);
        state.is_sweep_scheduled = false;
        ProcessTree::remove_exited(&mut state.trees);
    });
}
