//! How a tool call fails. The messages are written for the model, and say what to do instead.

use std::io;

use troupe_core::Autonomy;

const REFUSED: &str = "Refused: ";
const BLOCKED: &str = "Blocked by one of the user's hooks: ";
const ALLOWED: &str = " Allowed: ";
const REFUSAL_ADVICE: &str =
    " Do not work around a refusal: do what you can without it, and tell the user.";

/// Why a tool call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The input does not match the tool's schema or rules.
    #[error("Invalid input: {0}")]
    Input(String),
    /// The autonomy level, a rule or the user denied the call.
    #[error(
        "{REFUSED}{reason}.{}{REFUSAL_ADVICE}",
        allowed.as_ref().map(|allowed| format!("{ALLOWED}{allowed}.")).unwrap_or_default()
    )]
    #[non_exhaustive]
    Refused {
        /// Why the call was denied.
        reason: String,
        /// The autonomy level that would allow the call, if any would.
        needs: Option<Autonomy>,
        /// What the agent may do instead, if that is known.
        allowed: Option<String>,
    },
    /// One of the user's hooks blocked the call, for this reason.
    #[error("{BLOCKED}{0}")]
    Blocked(String),
    /// The file system failed.
    #[error("{path}: {source}")]
    File {
        /// The path as the model would write it.
        path: String,
        /// The underlying error.
        source: io::Error,
    },
    /// The call failed for this reason, and changed nothing.
    #[error("{0}")]
    Failed(String),
    /// The call failed or was stopped partway, and may have changed something.
    #[error("{0}")]
    Partial(String),
    /// A crash interrupted the call, so its effects are unknown.
    #[error("Interrupted, outcome unknown: {0}")]
    Unknown(String),
    /// The call was cancelled before it changed anything.
    #[error("Interrupted before it changed anything.")]
    Cancelled,
}

impl ToolError {
    /// Creates a [`ToolError::Failed`]. Convenient with `map_err`.
    pub fn failed(reason: impl std::fmt::Display) -> Self {
        Self::Failed(reason.to_string())
    }

    /// If `message` tells of a call that was not allowed, splits it into the reason and the sentences
    /// of advice, which many refusals share. The journal keeps only the message of an error.
    #[doc(hidden)]
    pub fn split_refusal(message: &str) -> Option<(&str, [&str; 2])> {
        if message.starts_with(BLOCKED) {
            return Some((message, ["", ""]));
        }
        let rest = message.strip_suffix(REFUSAL_ADVICE).filter(|_| message.starts_with(REFUSED))?;
        let (reason, allowed) = rest.split_at(rest.find(ALLOWED).unwrap_or(rest.len()));
        Some((reason, [allowed.trim_start(), REFUSAL_ADVICE.trim_start()]))
    }

    /// Returns a function for `map_err` that adds `path` to an I/O error.
    pub(crate) fn at(path: &str) -> impl Fn(io::Error) -> Self + '_ {
        move |source| Self::File { path: path.into(), source }
    }
}
