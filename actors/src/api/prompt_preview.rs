//! What a new session would be told, without opening one.

use std::sync::Arc;

use troupe_context::prompt::Passage;
use troupe_core::model::Family;
use troupe_core::{ModelName, Setup};
use troupe_tools::Toolbox;

use crate::base::Error;
use crate::session::opening::{AgentTypeOverrides, ResolvedModel};
use crate::session::{Services, SessionOptions};

/// How one model's requests begin.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wording {
    /// The system prompt and the tools, as they are sent.
    pub setup: Arc<Setup>,
    /// The sections of the prompt that a profile can replace.
    pub passages: Vec<Passage>,
    /// The family whose conventions the model follows.
    pub family: Family,
    /// The output limit that the requests ask for.
    pub output_tokens: Option<u64>,
}

impl Wording {
    pub(super) fn new(services: &Services, model: Option<ModelName>) -> Result<Self, Error> {
        let options = SessionOptions { model, ..SessionOptions::default() };
        let model =
            ResolvedModel::choose(services, &options, &AgentTypeOverrides::default(), None)?;
        Ok(Self {
            setup: model.setup.clone(),
            passages: Toolbox::passages(model.setup.tool_mode, &model.profile),
            family: model.profile.family,
            output_tokens: model.profile.output_tokens,
        })
    }
}
