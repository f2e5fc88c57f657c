//! The model's calls that are still running, which the live area shows.

use std::collections::{BTreeMap, HashMap, HashSet};

use troupe_actors::view::ViewChange;
use troupe_actors::{CallId, Timestamp};

use super::call::{CallEntry, FileDiff};
use crate::tui::text::theme::FAINT;
use crate::tui::text::{Row, row};

/// How many calls the live area shows.
const LIVE_CALLS: usize = 4;

#[derive(Default)]
pub(super) struct RunningCalls {
    entries: BTreeMap<CallId, CallEntry>,
    /// What each call will have changed if it succeeds.
    planned_diffs: HashMap<CallId, String>,
    /// The calls whose diffs the user has seen in an approval.
    previewed: HashSet<CallId>,
}

impl RunningCalls {
    /// Applies a change of the view. Returns the entry that the change has ended, if any.
    pub(super) fn apply(&mut self, change: &ViewChange) -> Option<CallEntry> {
        let call = change.call()?;

        let mut diff = None;
        if !call.is_running() {
            let was_previewed = self.previewed.remove(&call.id);
            let text = self.planned_diffs.remove(&call.id);
            if call.output.as_ref().is_some_and(|output| !output.is_error) {
                diff = text.map(|text| FileDiff { text, was_previewed });
            }
        }

        let entry = match call.parent {
            Some(script) => self.entries.get_mut(&script)?,
            None => self.entries.entry(call.id).or_insert_with(|| CallEntry::new(call.clone())),
        };
        entry.update(call, diff);

        let is_entry_over = call.parent.is_none() && !call.is_running();
        if is_entry_over { self.entries.remove(&call.id) } else { None }
    }

    pub(super) fn set_planned_diff(&mut self, call: CallId, diff: &str) {
        self.planned_diffs.insert(call, diff.into());
    }

    pub(super) fn mark_diff_previewed(&mut self, call: CallId) {
        self.previewed.insert(call);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &CallEntry> {
        self.entries.values()
    }

    /// A blank row and the first few calls, or nothing if no call is running.
    pub(super) fn live_rows(&self, now: Timestamp) -> Vec<Row> {
        if self.entries.is_empty() {
            return Vec::new();
        }

        let mut rows = vec![Row::default()];
        for entry in self.iter().take(LIVE_CALLS) {
            rows.extend(entry.live_rows(now));
        }
        if self.entries.len() > LIVE_CALLS {
            rows.push(row(FAINT, format!("  and {} more", self.entries.len() - LIVE_CALLS)));
        }
        rows
    }
}
