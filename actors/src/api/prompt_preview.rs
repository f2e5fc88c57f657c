//! What a new session would be told, without opening one.

use std::sync::Arc;

use troupe_context::prompt::PromptSection;
use troupe_core::model::ModelFamily;
use troupe_core::{ModelName, RequestPrefix};
use troupe_tools::Toolbox;

use crate::base::Error;
use crate::session::opening::{AgentTypeOverrides, ResolvedModel};
use crate::session::{Services, SessionOptions};

/// How one model's requests begin.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PromptPreview {
    /// The system prompt and the tools, as they are sent.
    pub setup: Arc<RequestPrefix>,
    /// The sections of the prompt that a profile can replace.
    pub sections: Vec<PromptSection>,
    /// The family whose conventions the model follows.
    pub family: ModelFamily,
    /// The output limit that the requests ask for.
    pub output_tokens: Option<u64>,
}

impl PromptPreview {
    pub(super) fn new(services: &Services, model: Option<ModelName>) -> Result<Self, Error> {
        let options = SessionOptions { model, ..SessionOptions::default() };
        let model =
            ResolvedModel::choose(services, &options, &AgentTypeOverrides::default(), None)?;
        Ok(Self {
            setup: model.setup.clone(),
            sections: Toolbox::prompt_sections(model.setup.tool_mode, &model.profile),
            family: model.profile.family,
            output_tokens: model.profile.output_tokens,
        })
    }
}
