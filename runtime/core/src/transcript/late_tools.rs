//! Where in the conversation each tool that the model has found is declared.

use std::collections::BTreeMap;

use crate::ToolSpec;

#[derive(Debug, Default)]
pub(super) struct LateTools {
    /// By the index of the message that they follow.
    placed: BTreeMap<usize, Vec<ToolSpec>>,
    waiting: Vec<ToolSpec>,
}

impl LateTools {
    /// The APIs refuse a name twice. If a tool has changed since, the search's answer shows how.
    pub(super) fn add(&mut self, tools: &[ToolSpec]) {
        for tool in tools {
            let mut known = self.placed.values().flatten().chain(&self.waiting);
            if !known.any(|it| it.name == tool.name) {
                self.waiting.push(tool.clone());
            }
        }
    }

    pub(super) fn place(&mut self, index: usize) {
        if !self.waiting.is_empty() {
            self.placed.insert(index, std::mem::take(&mut self.waiting));
        }
    }

    /// The messages are gone, so all tools follow the next one.
    pub(super) fn start_over(&mut self) {
        self.waiting.splice(..0, std::mem::take(&mut self.placed).into_values().flatten());
    }

    pub(super) fn after(&self, index: usize) -> &[ToolSpec] {
        self.placed.get(&index).map_or(&[], Vec::as_slice)
    }
}
