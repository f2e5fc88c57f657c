//! What a tool call gives back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, CallId, Digest};

/// The result of one tool call or job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// The files that a sub-agent changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PathBuf>,
    /// The autonomy that would have allowed it, if it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Autonomy>,
    /// Why it was refused, if it was. The journal has that in a record of its own.
    #[serde(skip)]
    #[doc(hidden)]
    pub refusal: Option<String>,
    /// Whether a crash left it unknown what the call did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// What to compare in looking for a loop, where `text` holds job ids or timings of our own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gist: Option<Digest>,
    /// Whether this is a blocking wait that brought no news.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waited: bool,
    /// A running call, and how many bytes of its output the model has had with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_up_to: Option<(CallId, u64)>,
}

impl Output {
    /// A success, summarised by its first line.
    pub fn text(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { summary: crate::text::first_line(&text, 200), text, ..Self::default() }
    }

    /// The result of a call whose effects nobody can know.
    pub fn unknown(text: impl Into<String>) -> Self {
        Self { changed: true, unknown: true, ..Self::error(text) }
    }

    /// What `call` returned, less what differs only because it is another call.
    pub fn gist(&self, call: CallId) -> Digest {
        self.gist.unwrap_or_else(|| {
            let without_log_names = self.text.replace(&format!("/{call}."), "");
            let images = self.images.iter().map(|image| image.blob.to_string());
            Digest::of(images.fold(without_log_names, |all, image| all + &image))
        })
    }

    /// A failure, summarised by its first line.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A JSON value, kept beside the journal if it is large.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The value itself.
    Inline(Value),
    /// The blob that holds its JSON text.
    Blob(Digest),
}

/// An image, kept as a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The blob that holds its bytes.
    pub blob: Digest,
}

/// A file's content at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileVersion {
    /// The real path, with links resolved.
    pub path: PathBuf,
    /// The hash of its bytes.
    pub digest: Digest,
}

/// A change to files, journalled before it is made, so that it can be finished or undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FilePlan {
    /// The files that change.
    pub changes: Vec<FileChange>,
    /// What the caller is told once they have.
    pub report: String,
}

/// One file of a [`FilePlan`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// The real path.
    pub path: PathBuf,
    /// `None` if the file does not exist yet.
    pub before: Option<Snapshot>,
    /// `None` if it is removed.
    pub after: Option<Snapshot>,
}

/// A file's content and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// The blob that holds its bytes.
    pub blob: Digest,
    /// `None` leaves a new file's to the umask. A rewind gives a link the mode 0o120000.
    pub mode: Option<u32>,
}
