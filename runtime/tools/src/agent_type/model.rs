//! The `model` of an agent definition.

use troupe_core::{ModelName, ParseError};

/// The short names that Claude Code takes.
const CLAUDE_FAMILIES: [&str; 4] = ["fable", "haiku", "opus", "sonnet"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum ModelChoice {
    #[default]
    Parents,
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
            ("" | "inherit" | "default" | "best", _) => Ok(Self::Parents),
            (_, Some(family)) if !text.contains('/') => Ok(Self::Claude { family, written }),
            _ => text.parse().map(Self::Named),
        }
    }

    /// A short name never moves work to another provider, or to a model that its server may lack.
    pub(super) fn resolve(
        &self,
        parents: &ModelName,
        usable: impl FnOnce() -> Vec<ModelName>,
    ) -> ModelName {
        match self {
            Self::Named(model) => model.clone(),
            Self::Claude { family, written } if parents.model().contains("claude") => {
                let mut candidates = [vec![parents.clone()], usable()].concat();
                candidates.retain(|model| model.provider() == parents.provider());
                let with =
                    |part: &str| candidates.iter().find(|model| model.model().contains(part));
                with(written).or_else(|| with(family)).unwrap_or(parents).clone()
            }
            _ => parents.clone(),
        }
    }
}
