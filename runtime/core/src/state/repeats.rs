//! Noticing that the model goes round in circles.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, ToolCall, text};

/// How many different results are remembered, which is the longest cycle that can be noticed.
const MEMORY: usize = 128;

/// Counts identical calls with identical results since anything new was last seen. So a cycle
/// counts as well as one call, and any progress at all clears the count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repeats {
    recent: VecDeque<(Digest, u32)>,
    /// The highest count.
    pub count: u32,
    /// The tool of the call that has it.
    pub tool: String,
    /// Whether the model has been told since anything was new.
    pub nudged: bool,
}

impl Repeats {
    /// Counts one of the model's calls, and tells whether it was new.
    pub(super) fn observe_call(&mut self, call: &ToolCall, result: Digest) -> bool {
        let canonical = serde_json::from_str(&call.arguments).map(|mut input: Value| {
            input.sort_all_objects();
            input.to_string()
        });
        let input = canonical.as_deref().unwrap_or(call.arguments.trim());
        let (is_new, count) = self.observe(Digest::of(format!("{}\n{input}\n{result}", call.name)));
        if count > self.count {
            (self.count, self.tool) = (count, text::head(&call.name, 100).into());
        }
        is_new
    }

    /// A job's result is not a call, but it may be something new.
    pub(super) fn observe_job(&mut self, label: &str, result: Digest) {
        self.observe(Digest::of(format!("{label}\n{result}")));
    }

    fn observe(&mut self, print: Digest) -> (bool, u32) {
        if let Some((_, count)) = self.recent.iter_mut().find(|(known, _)| *known == print) {
            *count += 1;
            return (false, *count);
        }
        self.recent.iter_mut().for_each(|(_, count)| *count = 0);
        self.recent.truncate(MEMORY - 1);
        self.recent.push_front((print, 1));
        (self.count, self.nudged) = (0, false);
        (true, 1)
    }
}
