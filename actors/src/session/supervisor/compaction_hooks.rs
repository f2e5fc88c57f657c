//! The hooks around a summary. They run while the next request waits with its admission.

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use troupe_core::rules::Ruling;
use troupe_core::{Event, HookPoint};
use troupe_tools::Heard;

use super::hooks::{background_note, stopped_by};
use super::{Handled, InternalMsg, Supervision};
use crate::base::actor::send_to;
use crate::limits::Admission;

/// Which of them have run.
#[derive(Default)]
pub(super) struct CompactionHooks {
    /// Whether the PreCompact hooks have, for the summary that is being asked for.
    is_announced: bool,
    /// What the PostCompact hooks are yet to be told.
    untold: Option<Value>,
    /// The latest compaction that the SessionStart hooks have run after.
    restarted_after: Option<u64>,
}

/// The hooks of one point that are to run.
pub(super) struct DueHooks {
    pub(super) point: HookPoint,
    pub(super) name: Option<String>,
    pub(super) fields: Value,
}

impl CompactionHooks {
    /// A run that was cut short may have left its summary unmade.
    pub(super) fn begin_run(&mut self) {
        self.is_announced = false;
    }

    /// The PostCompact hooks, if they have yet to run.
    pub(super) fn take_untold(&mut self) -> Option<DueHooks> {
        let fields = self.untold.take()?;
        let name = fields["trigger"].as_str().map(Into::into);
        Some(DueHooks { point: HookPoint::PostCompact, name, fields })
    }
}

impl Supervision {
    /// Notes a summary that is about to be recorded.
    pub(super) fn expect_compaction(&mut self, summary: &str) {
        let trigger = self.compaction_trigger();
        let is_wanted = self.has_compaction_hooks(HookPoint::PostCompact, trigger);
        self.compaction_hooks.is_announced = false;
        self.compaction_hooks.untold =
            is_wanted.then(|| json!({"trigger": trigger, "compact_summary": summary}));
    }

    /// The hooks that must run before the request that the rules would `decide` on.
    pub(super) fn take_due_compaction_hooks(
        &mut self,
        decide: impl FnOnce(&Self) -> Ruling,
    ) -> Vec<DueHooks> {
        let mut due = Vec::from_iter(self.compaction_hooks.take_untold());
        let state = self.log.state();
        if let Some(compaction) = state.fresh_compaction.filter(|_| !state.run.only_compacts)
            && self.compaction_hooks.restarted_after.replace(compaction) != Some(compaction)
            && self.has_compaction_hooks(HookPoint::SessionStart, "compact")
        {
            let (name, fields) = (Some("compact".into()), json!({"source": "compact"}));
            due.push(DueHooks { point: HookPoint::SessionStart, name, fields });
        }
        let trigger = self.compaction_trigger();
        if !self.compaction_hooks.is_announced
            && self.has_compaction_hooks(HookPoint::PreCompact, trigger)
            && matches!(decide(self).events.last(), Some(Event::Request { summary: Some(_), .. }))
        {
            self.compaction_hooks.is_announced = true;
            let fields = json!({"trigger": trigger, "custom_instructions": ""});
            due.push(DueHooks { point: HookPoint::PreCompact, name: Some(trigger.into()), fields });
        }
        due
    }

    /// Runs the `due` hooks, and then hands back the `admission` of that `application`.
    pub(super) fn start_compaction_hooks(
        &self,
        due: Vec<DueHooks>,
        application: u64,
        admission: Admission,
    ) -> AbortOnDropHandle<()> {
        let (workspace, myself) = (self.workspace.clone(), self.myself.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut heard = Box::<Heard>::default();
            for DueHooks { point, name, fields } in due {
                let mut said = workspace.run_hooks(point, name.as_deref(), fields).await;
                said.context.retain(|_| point == HookPoint::SessionStart);
                heard.extend(said);
            }
            let admission = admission.into();
            send_to(
                &myself,
                InternalMsg::CompactionHooksRan { application, admission, heard }.into(),
            );
        }))
    }

    /// A run cannot go on without a summary that it needs, so an objection stops only a run that is
    /// for nothing else.
    pub(super) fn compaction_hooks_ran(
        &mut self,
        application: u64,
        admission: Admission,
        heard: &Heard,
    ) -> Handled {
        self.record_runs(heard)?;
        if !self.is_working() {
            return Ok(());
        }
        self.record_news(background_note(heard))?;
        let only_compacts = self.log.state().run.only_compacts;
        let refusal =
            heard.objection().filter(|run| run.point == HookPoint::PreCompact && only_compacts);
        match heard.stop_request().or(refusal) {
            Some(run) => self.wind_down(stopped_by(run)),
            None => self.admitted(application, admission),
        }
    }

    fn compaction_trigger(&self) -> &'static str {
        if self.log.state().run.compaction_asked { "manual" } else { "auto" }
    }

    fn has_compaction_hooks(&self, point: HookPoint, name: &str) -> bool {
        self.position.depth == 0 && self.workspace.has_hooks(point, Some(name))
    }
}
