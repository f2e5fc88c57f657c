//! Sends one session's notifications to the editor.

use agent_client_protocol_schema::v1 as acp;

use super::content::code_block;
use crate::client::Session;
use crate::rpc::{self, Frame, RpcSender};

/// One session, and the connection to the editor that has it open.
#[derive(Clone)]
pub(super) struct AcpSender {
    pub(super) editor: RpcSender,
    pub(super) session: Session,
}

impl AcpSender {
    pub(super) fn send(&self, update: acp::SessionUpdate) {
        let notification = acp::SessionNotification::new(self.session.id().to_string(), update);
        if let Ok(params) = rpc::to_json(&notification) {
            self.editor.send(Frame::encode_request(None, "session/update", params));
        }
    }

    pub(super) fn send_agent_text(&self, text: &str) {
        self.send(acp::SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(text.into())));
    }

    /// Sends a message of the runtime's own, set apart from the model's text.
    pub(super) fn send_notice(&self, heading: &str, text: &str) {
        self.send_agent_text(&format!("\n\n**{heading}**\n{}\n\n", code_block("", text)));
    }
}
