//! What Troupe tells a model: the prompt, the user's instructions, skills and agent types.
//!
//! This crate reads files and builds text. It runs no tools and checks no permissions: the caller
//! supplies both through [`ToolCatalog`] and [`ProjectFiles`].
//! Programs embed `troupe-actors`; this crate is one of its internals.

pub mod agent_type;
pub mod folders;
mod host;
pub mod instructions;
mod markdown;
pub mod prompt;
pub mod skills;
pub mod tool_patterns;

pub use host::{HomeFolders, ProjectFiles, ToolCatalog};
