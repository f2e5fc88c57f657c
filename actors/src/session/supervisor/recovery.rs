//! Taking up the work that a crash cut short, without doing any of it twice.

use std::collections::BTreeSet;

use troupe_core::state::Phase;
use troupe_core::{CallId, Event, rules};
use troupe_tools::control::{JOBS, SCRIPT};
use troupe_tools::server;

use super::{Handled, Supervision};
use crate::calls::{Recordings, Unanswered};

impl Supervision {
    /// Whether the last run crashed or was suspended, and this one has its folder and its rights.
    pub(super) fn can_recover(&self) -> bool {
        let state = self.log.state();
        state.phase != Phase::Idle && self.auto() >= state.auto && self.settings.cwd == state.cwd
    }

    /// Whether going on would throw away work that a higher `--auto` could finish.
    pub(super) fn lacks_rights_to_recover(&self) -> bool {
        let state = self.log.state();
        let has_work = !state.scripts.is_empty() || !state.plans.is_empty();
        state.phase != Phase::Idle && has_work && self.auto() < state.auto
    }

    /// Replays Scripts, runs reads again, settles file changes and asks again for leave. Any other call
    /// that had begun has an unknown outcome. Those that had not are run only if `unprompted`, since a
    /// new prompt may well be there to change course.
    pub(super) fn recover(&mut self, unprompted: bool) -> Handled {
        let Recordings { mut calls, acting, unanswered, scripts } = match self.recordings.take() {
            Some(recordings) => recordings,
            None => Recordings::read(self.log.files(), self.log.state())?,
        };
        // First, or after another crash a call that had run since would seem to be waiting still.
        let mut unpermitted = BTreeSet::new();
        for (number, asked) in unanswered {
            self.record(match asked {
                Unanswered::Approval(call) => {
                    unpermitted.extend(call.filter(|_| unprompted));
                    Event::ApprovalAnswered { approval: number, allowed: false }
                }
                Unanswered::Question => Event::QuestionAnswered { question: number, answer: None },
            })?;
        }
        calls.retain(|call, (tool, _)| match call.parent() {
            _ if unpermitted.contains(call) => true,
            None if [SCRIPT, JOBS].contains(&tool.as_str()) => true,
            _ if tool.starts_with(server::PREFIX) => !acting.contains(call),
            _ => self.settings.resolved_model.toolbox.is_resumable(tool),
        });
        let unstarted = self.log.state().calls.iter().filter(|open| !open.started && unprompted);
        let going_on: BTreeSet<_> =
            unstarted.map(|open| open.id).chain(calls.keys().copied()).collect();

        // Scripts come first, so that they hear of every result that follows.
        for (call, recording) in scripts {
            if let Some((_, input)) = calls.remove(&call) {
                self.start_script(call, input, recording)?;
            }
        }
        self.close_open_work(|call| going_on.contains(&call))?;
        // A change that had begun to be written goes before any that waited behind it.
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|(call, _)| !self.log.state().plans.contains_key(call));
        calls.into_iter().try_for_each(|(call, (tool, input))| self.start(call, tool, input))
    }

    /// Gives a result to all open work but what `goes_on`, saying where its output so far is.
    pub(super) fn close_open_work(&mut self, goes_on: impl Fn(CallId) -> bool) -> Handled {
        self.recordings = Some(Recordings::default());
        for mut event in rules::close_open_work(self.log.state(), goes_on) {
            let (call, output) = match &mut event {
                Event::ToolResult { call, output, .. } => (Some(*call), output),
                Event::JobEnded { job, output } => {
                    (self.log.state().jobs.get(*job).map(|it| it.call), output)
                }
                _ => continue,
            };
            let log = call.map(|call| self.log.files().log(call, "log"));
            if let Some(log) = log.filter(|log| log.exists()) {
                output.text += &format!(" Its log so far: {}", log.display());
            }
            self.record(event)?;
        }
        Ok(())
    }
}
