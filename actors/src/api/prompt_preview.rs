//! What a new session would be told, without opening one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::Family;
use troupe_core::{Autonomy, ModelName, Setup};
pub use troupe_tools::Passage;
use troupe_tools::{Toolbox, briefing};

use crate::base::real_folder;
use crate::session::opening::{AgentTypeOverrides, ResolvedModel};
use crate::{Error, Runtime, SessionOptions};

/// How one model's requests begin.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wording {
    /// As they are sent.
    pub setup: Arc<Setup>,
    /// The pieces of that which a profile can replace.
    pub passages: Vec<Passage>,
    /// Whose conventions the model follows.
    pub family: Family,
    /// The output limit that they ask for.
    pub output_tokens: Option<u64>,
}

impl Runtime {
    /// That of `model`, or of the default one. It fails as opening a session would.
    pub fn wording(&self, model: Option<ModelName>) -> Result<Wording, Error> {
        let options = SessionOptions { model, ..SessionOptions::default() };
        let resolved_model =
            ResolvedModel::choose(&self.services, &options, &AgentTypeOverrides::default(), None)?;
        Ok(Wording {
            setup: resolved_model.setup.clone(),
            passages: Toolbox::passages(resolved_model.setup.tool_mode, &resolved_model.profile),
            family: resolved_model.profile.family,
            output_tokens: resolved_model.profile.output_tokens,
        })
    }

    /// The AGENTS.md files that a session in `project` begins with, the user's own first.
    pub fn instruction_files(&self, project: &Path) -> Result<Vec<PathBuf>, Error> {
        let rights = self.services.rights(&real_folder(Some(project))?, Autonomy::ReadOnly)?;
        Ok(briefing::instruction_files(self.services.machine.home(), &rights))
    }
}
