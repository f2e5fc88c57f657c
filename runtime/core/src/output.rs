//! What a tool call gives back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Digest;

/// The result of one tool call or job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// Whether the call failed. In a Script it then throws `text`.
    pub is_error: bool,
    /// One line for people.
    pub summary: String,
    /// What the model reads.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// What the model sees.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// What a Script gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Payload>,
    /// Whether the call changed anything outside the session, or may have.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
    /// The files whose content the agent now knows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<FileVersion>,
}

impl Output {
    /// A success, summarised by its first line.
    pub fn text(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { summary: crate::text::first_line(&text, 200), text, ..Self::default() }
    }

    /// A failure, summarised by its first line.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A JSON value, kept beside the journal if it is large.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The value itself.
    Inline(Value),
    /// The blob that holds its JSON text.
    Blob(Digest),
}

/// An image, kept as a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The blob that holds its bytes.
    pub blob: Digest,
}

/// A file's content at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    /// The real path, with links resolved.
    pub path: PathBuf,
    /// The hash of its bytes.
    pub digest: Digest,
}
