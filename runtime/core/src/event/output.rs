//! The results of tool calls, and the file changes that calls plan.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, CallId, Digest};

/// The result of one tool call or job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Output {
    /// Whether the call failed. In a Script, a failed call throws `text`.
    pub is_error: bool,
    /// A one-line summary for people.
    pub summary: String,
    /// The text that is sent to the model.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The images that are sent to the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The value that is returned to a Script.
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
    /// The autonomy level that would have allowed a refused call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Autonomy>,
    /// Why the call was refused. The journal stores the reason in a separate record.
    #[serde(skip)]
    #[doc(hidden)]
    pub refusal: Option<String>,
    /// Whether a crash left it unknown what the call did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// The hash that loop detection compares instead of `text`, if the text has job ids or timings.
    #[serde(rename = "gist", skip_serializing_if = "Option::is_none")]
    pub repeat_key: Option<Digest>,
    /// Whether the call was a wait for jobs that returned nothing new.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waited: bool,
    /// A running call, and how many bytes of its output the model has received so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_up_to: Option<(CallId, u64)>,
}

impl Output {
    /// Creates a successful result, summarized by its first line.
    pub fn text(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { summary: crate::text::first_line(&text, 200), text, ..Self::default() }
    }

    /// Creates the result of a call whose effects are unknown.
    pub fn unknown(text: impl Into<String>) -> Self {
        Self { changed: true, unknown: true, ..Self::error(text) }
    }

    /// Returns a hash that is equal for equal results of different calls, for loop detection.
    pub fn repeat_key(&self, call: CallId) -> Digest {
        if let Some(digest) = self.repeat_key {
            return digest;
        }

        // The names of log files contain the call's id.
        let mut content = self.text.replace(&format!("/{call}."), "");
        for image in &self.images {
            content += &image.blob.to_string();
        }
        Digest::of(content)
    }

    /// The exit code, if this is the result of a command. Its summary is `exit N`, and perhaps a
    /// note after a semicolon.
    pub fn exit_code(&self) -> Option<i32> {
        self.summary.strip_prefix("exit ")?.split(';').next()?.parse().ok()
    }

    /// Whether this is the result of a command that exited with a code other than 0.
    pub fn is_failed_command(&self) -> bool {
        self.exit_code().is_some_and(|code| code != 0)
    }

    /// Creates a failed result, summarized by its first line.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A JSON value. A large value is stored as a blob beside the journal.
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
    /// The media type, such as `image/png`.
    pub media_type: String,
    /// The blob that holds the image's bytes.
    pub blob: Digest,
}

/// A file's content at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileVersion {
    /// The real path, with links resolved.
    pub path: PathBuf,
    /// The hash of the file's bytes.
    pub digest: Digest,
}

/// A change to files, journalled before it is made, so that it can be finished or undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FilePlan {
    /// The files that change.
    pub changes: Vec<FileChange>,
    /// The text that the caller gets once the files are written.
    pub report: String,
}

/// The planned change of one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// The real path, with links resolved.
    pub path: PathBuf,
    /// The content before the change. Unset if the file is created.
    pub before: Option<FileBlob>,
    /// The content after the change. Unset if the file is removed.
    pub after: Option<FileBlob>,
}

/// A file's content and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileBlob {
    /// The blob that holds the file's bytes.
    pub blob: Digest,
    /// The Unix mode. If unset, a new file's mode follows the umask. A rewind gives a link the mode
    /// 0o120000.
    pub mode: Option<u32>,
}
