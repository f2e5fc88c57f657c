//! The messages of a conversation.

use std::sync::Arc;

use crate::{Image, ModelName, ModelResponse, Output};

/// One turn of the user's side or of the model.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What a request added.
    User(UserTurn),
    /// A response of the model.
    Assistant {
        /// The response.
        reply: Arc<ModelResponse>,
        /// The only model that may be sent the response's `native` data. Unset if none may.
        origin: Option<ModelName>,
    },
}

/// Everything that one request adds to the conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserTurn {
    /// Exactly one result for each call of the previous response, in order.
    pub results: Vec<Output>,
    /// Notes and prompts, none of them blank.
    pub texts: Vec<String>,
    /// The images of those notes.
    pub images: Vec<Image>,
}

/// Marks `text` as coming from the runtime rather than from the user.
pub(super) fn runtime_note(text: &str) -> String {
    // A note may quote a commit or a command's output, which must not be able to end the note.
    let text = text.replace("</runtime>", "<\\/runtime>");
    format!("<runtime>\n{text}\n</runtime>")
}
