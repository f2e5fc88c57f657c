//! What a new session would be told, without opening one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::Family;
use troupe_core::{Autonomy, ModelName, Setup};
pub use troupe_tools::Passage;
use troupe_tools::{Toolbox, briefing};

use crate::opening::{Cast, Role, folder};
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
        let cast = Cast::choose(&self.shared, &options, &Role::default(), None)?;
        Ok(Wording {
            setup: cast.setup.clone(),
            passages: Toolbox::passages(cast.setup.tool_mode, &cast.profile),
            family: cast.profile.family,
            output_tokens: cast.profile.output_tokens,
        })
    }

    /// The AGENTS.md files that a session in `project` begins with, the user's own first.
    pub fn instruction_files(&self, project: &Path) -> Result<Vec<PathBuf>, Error> {
        let rights = self.shared.rights(&folder(Some(project))?, Autonomy::ReadOnly)?;
        Ok(briefing::instruction_files(self.shared.machine.home(), &rights))
    }
}
