//! Detects a model that is looping.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, ToolCall, text};

/// How many different results are remembered, which is the longest cycle that can be noticed.
const REMEMBERED_RESULTS: usize = 128;

/// Counts identical calls with identical results since anything new was last seen. So a cycle of
/// calls is detected as well as a single call, and any progress resets the count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RepeatCounter {
    recent: VecDeque<(Digest, u32)>,
    /// The highest count of any call.
    pub count: u32,
    /// The tool of the call with the highest count.
    pub tool: String,
    /// Whether the model has been nudged since anything new was seen.
    pub nudged: bool,
}

impl RepeatCounter {
    /// Counts one of the model's calls, and returns whether the call or its result was new.
    pub(super) fn observe_call(&mut self, call: &ToolCall, result: Digest) -> bool {
        let canonical = serde_json::from_str(&call.arguments).map(|mut input: Value| {
            input.sort_all_objects();
            input.to_string()
        });
        let input = canonical.as_deref().unwrap_or(call.arguments.trim());
        let key = Digest::of(format!("{}\n{input}\n{result}", call.name));
        let (is_new, count) = self.observe(key);
        if count > self.count {
            self.count = count;
            self.tool = text::head(&call.name, 100).into();
        }
        is_new
    }

    /// Notes a job's result. It never counts as a repeat, but a new result resets the count.
    pub(super) fn observe_job(&mut self, label: &str, result: Digest) {
        self.observe(Digest::of(format!("{label}\n{result}")));
    }

    /// Returns whether `key` is new, and its count.
    fn observe(&mut self, key: Digest) -> (bool, u32) {
        if let Some((_, count)) = self.recent.iter_mut().find(|(known, _)| *known == key) {
            *count += 1;
            return (false, *count);
        }

        for (_, count) in &mut self.recent {
            *count = 0;
        }
        self.recent.truncate(REMEMBERED_RESULTS - 1);
        self.recent.push_front((key, 1));
        self.count = 0;
        self.nudged = false;
        (true, 1)
    }
}
