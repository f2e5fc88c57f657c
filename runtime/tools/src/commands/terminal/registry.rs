//! The terminals of a session's running commands.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use troupe_core::{CallId, JobId};

use super::Terminal;
use crate::lock;

/// The terminals of a session's running commands, by the call that runs each.
#[derive(Default)]
pub struct Terminals(Mutex<HashMap<CallId, Entry>>);

/// A command that is queued becomes a job before it has its terminal.
#[derive(Default)]
struct Entry {
    job: Option<JobId>,
    terminal: Option<Arc<Terminal>>,
}

/// Keeps a call in the registry until it is dropped.
pub(crate) struct Registration<'a> {
    terminals: &'a Terminals,
    call: CallId,
}

impl Terminals {
    /// Notes that `call` is about to open a terminal.
    pub(crate) fn register(&self, call: CallId) -> Registration<'_> {
        lock(&self.0).insert(call, Entry::default());
        Registration { terminals: self, call }
    }

    /// Lets the terminal of `call`, if it has one, be found by the job that the call has become.
    pub fn set_job(&self, call: CallId, job: JobId) {
        if let Some(entry) = lock(&self.0).get_mut(&call) {
            entry.job = Some(job);
        }
    }

    pub(crate) fn of_job(&self, job: JobId) -> Option<Arc<Terminal>> {
        lock(&self.0).values().find(|entry| entry.job == Some(job))?.terminal.clone()
    }

    /// The unread text on the screen of `call`, which its capture does not have yet.
    pub fn peek_screen(&self, call: CallId) -> String {
        self.of_call(call).map(|terminal| terminal.screen().unread()).unwrap_or_default()
    }

    /// Moves the unread text on the screen of `call` to the call's capture.
    pub fn capture_screen(&self, call: CallId) {
        if let Some(terminal) = self.of_call(call) {
            terminal.screen().pass_on_unread();
        }
    }

    fn of_call(&self, call: CallId) -> Option<Arc<Terminal>> {
        lock(&self.0).get(&call)?.terminal.clone()
    }
}

impl Registration<'_> {
    pub(crate) fn set_terminal(&self, terminal: Arc<Terminal>) {
        lock(&self.terminals.0).entry(self.call).or_default().terminal = Some(terminal);
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        lock(&self.terminals.0).remove(&self.call);
    }
}
