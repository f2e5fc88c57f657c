//! Collects what the sandbox denied one command, to explain the command's result.

use std::path::Path;
use std::sync::Mutex;

use crate::lock;

/// The limit for each kind of denial. A command may be denied thousands of times.
const MAX_ENTRIES: usize = 5;

#[derive(Default)]
pub(crate) struct SandboxReport {
    protected: Mutex<Vec<String>>,
    refusals: Mutex<Vec<String>>,
    connections: Mutex<Vec<String>>,
}

impl SandboxReport {
    pub(super) fn add_protected(&self, path: &Path) {
        add_distinct(&self.protected, path.to_string_lossy().into());
    }

    pub(super) fn add_refusal(&self, reason: &str) {
        add_distinct(&self.refusals, reason.into());
    }

    /// Notes an allowed connection of a command that has no journal.
    pub(super) fn add_connection(&self, line: String) {
        lock(&self.connections).push(line);
    }

    /// The connections that were allowed and not journalled.
    pub(crate) fn connections(&self) -> Vec<String> {
        lock(&self.connections).clone()
    }

    /// Describes what the command was denied, if anything.
    pub(crate) fn explanation(&self) -> Option<String> {
        let mut parts = lock(&self.refusals).clone();
        let protected = lock(&self.protected).join(", ");
        if !protected.is_empty() {
            parts.push(format!(
                "it was kept from changing {protected}, since hooks and settings can run commands \
                 outside the sandbox; that needs `--auto high`"
            ));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

fn add_distinct(list: &Mutex<Vec<String>>, entry: String) {
    let mut list = lock(list);
    if list.len() < MAX_ENTRIES && !list.contains(&entry) {
        list.push(entry);
    }
}
