//! The `model` of an agent definition.

use troupe_core::{ModelName, ParseError};

/// The short names that Claude Code takes.
const CLAUDE_FAMILIES: [&str; 4] = ["fable", "haiku", "opus", "sonnet"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum ModelChoice {
    #[default]
    Inherit,
    Named(ModelName),
    /// A Claude model with no provider: its family, and the name as it was written.
    Claude {
        family: &'static str,
        written: String,
    },
}

impl ModelChoice {
    pub(super) fn parse(text: &str) -> Result<Self, ParseError> {
        let written = text.to_lowercase();
        let family = CLAUDE_FAMILIES.into_iter().find(|family| written.contains(family));
        match (&*written, family) {
            ("" | "inherit" | "default" | "best", _) => Ok(Self::Inherit),
            (_, Some(family)) if !text.contains('/') => Ok(Self::Claude { family, written }),
            _ => text.parse().map(Self::Named),
        }
    }

    /// Chooses the model. A short name never switches provider, and never picks a model that the
    /// provider's server may lack.
    pub(super) fn resolve(
        &self,
        parent_model: &ModelName,
        usable: impl FnOnce() -> Vec<ModelName>,
    ) -> ModelName {
        match self {
            Self::Named(model) => model.clone(),
            Self::Claude { family, written } if parent_model.model().contains("claude") => {
                let mut candidates = [vec![parent_model.clone()], usable()].concat();
                candidates.retain(|model| model.provider() == parent_model.provider());
                let find_containing =
                    |part: &str| candidates.iter().find(|model| model.model().contains(part));
                find_containing(written)
                    .or_else(|| find_containing(family))
                    .unwrap_or(parent_model)
                    .clone()
            }
            _ => parent_model.clone(),
        }
    }
}
