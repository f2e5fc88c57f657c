//! The [`Tool`] trait, and what a tool returns.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use troupe_core::{Autonomy, Digest, FileVersion, Image};
use troupe_permissions::PermissionRequest;

use super::Context;
use crate::error::ToolError;

/// Something that a model can call, directly or from a Script.
pub trait Tool: Send + Sync + 'static {
    /// The tool's input. In direct mode, the model is shown the doc comments of its fields.
    type Input: DeserializeOwned + JsonSchema + Send + 'static;
    /// The value that a Script gets from the tool.
    type Value: Serialize + JsonSchema + Send + 'static;

    /// The name that the model calls the tool by.
    const NAME: &'static str;
    /// The description for the model. Every request carries it, so keep it short.
    const DESCRIPTION: &'static str;
    /// The tool's side effects, which decide the autonomy level that it needs.
    const ACCESS: Access;
    /// If true, the prompt only names the tool, and a model gets its description by searching.
    /// This suits a tool that few tasks need.
    const ON_DEMAND: bool = false;
    /// If true, `run` checks permissions from its input, and the check by `ACCESS` is skipped.
    #[doc(hidden)]
    const CHECKS_OWN_PERMISSIONS: bool = false;

    /// Does the work. The future should end soon after [`Context::cancelled`] completes.
    fn run(
        &self,
        input: Self::Input,
        context: Context,
    ) -> impl Future<Output = Result<ToolOutput<Self::Value>, ToolError>> + Send;

    /// Renders the value as text, for a model that called the tool directly.
    fn render(value: Self::Value) -> String {
        plain_text(&value)
    }
}

/// A tool's side effects, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Access {
    /// The tool changes nothing.
    Reads,
    /// The tool changes only the session's own state.
    KeepsNotes,
    /// The tool changes files. A session runs such calls one at a time, in order.
    WritesFiles,
    /// The tool starts sub-agents, which have no more permissions than the caller.
    #[doc(hidden)]
    Delegates,
    /// The tool may do anything.
    RunsCommands,
}

impl Access {
    /// The permission that a tool with this access needs.
    pub(super) fn permission_request(self) -> PermissionRequest {
        PermissionRequest::Level(match self {
            Self::Reads | Self::KeepsNotes | Self::Delegates => Autonomy::ReadOnly,
            Self::WritesFiles => Autonomy::Low,
            Self::RunsCommands => Autonomy::Medium,
        })
    }
}

/// The result of a successful call.
#[derive(Debug)]
pub struct ToolOutput<V> {
    pub(crate) value: V,
    pub(crate) summary: String,
    /// Text that the model must get besides the value, even if the value goes to a Script.
    pub(crate) note: String,
    pub(crate) images: Vec<Image>,
    /// The file versions that the agent has seen through this call.
    pub(crate) seen: Vec<FileVersion>,
    /// The files that a sub-agent changed.
    pub(crate) files: Vec<PathBuf>,
    /// Identifies the result for loop detection, if the value differs even when the call repeats.
    pub(crate) repeat_key: Option<Digest>,
}

impl<V> ToolOutput<V> {
    /// Creates a result. `summary` is one line for the user.
    pub fn new(value: V, summary: impl Into<String>) -> Self {
        Self {
            value,
            summary: summary.into(),
            note: String::new(),
            images: Vec::new(),
            seen: Vec::new(),
            files: Vec::new(),
            repeat_key: None,
        }
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn plain_text(value: &impl Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
