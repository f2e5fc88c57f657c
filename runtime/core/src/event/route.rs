//! The journal's record of a decision of the router.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ModelName;
use crate::model::TaskKind;

/// One decision of the router.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Route {
    /// The previous model, if there was one.
    pub from: Option<ModelName>,
    /// The model that is used from here on.
    pub to: ModelName,
    /// The kind of task that the model was chosen for.
    pub task: Option<TaskKind>,
    /// What caused the decision.
    pub reason: RouteReason,
    /// The reason as a sentence for people.
    pub message: String,
    /// The extra cost of the next request, in US dollars, for having no cache to read. Unset if
    /// unknown.
    pub cache_cost_usd: Option<f64>,
}

/// What caused a decision of the router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RouteReason {
    /// A task has begun.
    Task,
    /// The agent is stuck.
    Stuck,
    /// The model's provider stayed down.
    Outage,
    /// The user named a model, which turns the router off.
    Pinned,
}

impl Route {
    /// Creates the record of the user's choosing a model by name.
    #[doc(hidden)]
    pub fn pinned(from: Option<ModelName>, to: ModelName) -> Self {
        let message = "it was asked for by name".into();
        Self { from, to, task: None, reason: RouteReason::Pinned, message, cache_cost_usd: None }
    }
}
