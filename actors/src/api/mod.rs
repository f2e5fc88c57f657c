//! The runtime and its options, and what can be done to stored sessions.

mod changes;
pub(crate) mod engine;
mod models;
mod options;
mod prompt_preview;
mod rewind;
mod runtime;
mod shared_resources;
pub(crate) mod stored;

pub use engine::serve_if_script_worker;
pub use models::{KnownModel, Rates};
pub use options::RuntimeOptions;
pub use prompt_preview::PromptPreview;
pub use rewind::{Restore, RestoredFiles, Rewound};
pub use runtime::Runtime;
pub use shared_resources::SharedResources;
