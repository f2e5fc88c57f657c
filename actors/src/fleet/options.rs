//! The options for starting or resuming a fleet.

use std::num::NonZeroUsize;
use std::sync::Arc;

use ractor::ActorCell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::SessionId;
use troupe_core::limits::Budget;
use troupe_fleet::FleetPlan;

use super::Steward;

/// How to start or resume a fleet.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FleetOptions {
    /// What to call a new fleet. The default is a random name.
    pub id: Option<String>,
    /// How many tasks run at once. Overrides the plan's concurrency.
    pub concurrency: Option<NonZeroUsize>,
    /// Limits that override the plan's. What the fleet spent in earlier runs counts towards them.
    pub budget: Budget,
    /// Whether a resume starts the tasks that failed afresh.
    pub failed: bool,
    /// Whether a resume drops the rules, hooks and confinement that the fleet was given before, so
    /// that its tasks are held only to this runtime's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lift_restrictions: bool,
    /// An actor of your own to link the fleet under, instead of the runtime's root.
    #[serde(skip)]
    pub supervisor: Option<ActorCell>,
    /// Prepares and evaluates the tasks. A fleet that started with a steward needs one to resume.
    #[serde(skip)]
    pub steward: Option<Arc<dyn Steward>>,
}

impl FleetOptions {
    pub(super) fn id_or_random(&self) -> String {
        self.id.clone().unwrap_or_else(|| SessionId::random().to_string())
    }

    pub(super) fn apply_to(&self, plan: &mut FleetPlan) {
        plan.concurrency = self.concurrency.or(plan.concurrency);
        plan.budget = self.budget.or(plan.budget);
        plan.resumed_by = self.steward.as_ref().map(|steward| steward.resume_command());
    }
}
