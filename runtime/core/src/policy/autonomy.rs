//! The autonomy levels.

use crate::parse::{ParseError, keywords, serde_as_text};

keywords! {
    /// What an agent may do without asking. Each level includes those before it.
    #[derive(Default)]
    Autonomy {
        /// Change nothing.
        #[default]
        ReadOnly = "read-only",
        /// Write files inside the project.
        Low = "low",
        /// Also build, test, install and use git, within the project.
        Medium = "medium",
        /// Anything that no rule denies.
        High = "high",
    }
}
