//! What the sandbox did about one command, for whoever reads its result.

use std::path::Path;
use std::sync::Mutex;

use crate::lock;

/// Of each kind. A command may be refused thousands of times.
const MOST_ENTRIES: usize = 5;

#[derive(Default)]
pub(crate) struct SandboxReport {
    protected: Mutex<Vec<String>>,
    refusals: Mutex<Vec<String>>,
    connections: Mutex<Vec<String>>,
}

impl SandboxReport {
    pub(super) fn add_protected(&self, path: &Path) {
        add(&self.protected, path.to_string_lossy().into());
    }

    pub(super) fn add_refusal(&self, reason: &str) {
        add(&self.refusals, reason.into());
    }

    /// For a command that has no journal to record it in.
    pub(super) fn add_connection(&self, line: String) {
        lock(&self.connections).push(line);
    }

    /// The connections that were allowed and not journalled.
    pub(crate) fn connections(&self) -> Vec<String> {
        lock(&self.connections).clone()
    }

    /// What the command was kept from, if anything.
    pub(crate) fn explanation(&self) -> Option<String> {
        let mut parts = lock(&self.refusals).clone();
        let protected = lock(&self.protected).join(", ");
        if !protected.is_empty() {
            parts.push(format!("it was kept from changing {protected}, since hooks and settings can run commands outside the sandbox; that needs `--auto high`"));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

fn add(list: &Mutex<Vec<String>>, entry: String) {
    let mut list = lock(list);
    if list.len() < MOST_ENTRIES && !list.contains(&entry) {
        list.push(entry);
    }
}
