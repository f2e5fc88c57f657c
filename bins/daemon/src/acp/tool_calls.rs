//! Tool calls, as an editor shows them. ACP has no nesting, so a Script's calls stand beside it.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    ToolCallStatus, {self as acp},
};
use base64::prelude::*;
use serde_json::Value;
use troupe_actors::view::{CallStatus, CallView, call_label};
use troupe_actors::{Approval, CallId, Digest, FilePlan, Output, text};

use super::content::code_block;
use super::sender::AcpSender;
use crate::protocol::SessionBlob;

/// After this many calls of one Script, only calls that change a file or need approval are shown.
const NESTED_CALLS_SHOWN: u32 = 50;

/// The calls that the editor shows as unfinished.
pub(super) struct ToolCalls {
    sender: AcpSender,
    /// Each announced call, with the file changes that it has planned.
    announced: HashMap<CallId, Option<Arc<FilePlan>>>,
}

impl ToolCalls {
    pub(super) fn new(sender: AcpSender) -> Self {
        Self { sender, announced: HashMap::new() }
    }

    pub(super) fn start(&mut self, call: &CallView) {
        if call.id.number().is_none_or(|number| number <= NESTED_CALLS_SHOWN) {
            self.announce(call.id, &call.tool, &call.input);
        }
    }

    /// Keeps `plan`, so that the call's result can show its diffs.
    pub(super) fn set_plan(&mut self, call: &CallView, plan: Arc<FilePlan>) {
        self.announce(call.id, &call.tool, &call.input);
        self.announced.insert(call.id, Some(plan));
    }

    /// Shows the interim result of a call that stays in progress as a job.
    pub(super) fn detach(&self, call: &CallView) {
        if self.announced.contains_key(&call.id)
            && let Some(output) = &call.output
        {
            let fields = status_fields(ToolCallStatus::InProgress).content(output_content(output));
            self.update(call.id.to_string(), fields);
        }
    }

    pub(super) async fn end(&mut self, call: &CallView) {
        let Some(plan) = self.announced.remove(&call.id) else { return };
        let has_succeeded = call.status == CallStatus::Succeeded;
        let status = if has_succeeded { ToolCallStatus::Completed } else { ToolCallStatus::Failed };

        let mut fields = status_fields(status);
        if let Some(output) = &call.output {
            let content = match plan {
                Some(plan) if has_succeeded && !plan.changes.is_empty() => self.diffs(&plan).await,
                _ => output_content(output),
            };
            fields = fields.content(content);
        }
        self.update(call.id.to_string(), fields);
    }

    /// Shows that a call of this session or of a sub-agent waits for approval.
    pub(super) fn mark_pending(&mut self, approval: &Approval) {
        let id = approval_call_id(&self.sender, approval);
        if approval.agent == *self.sender.session.id() {
            // An editor that has resumed the session has not seen the call start.
            self.announce(approval.call, &approval.tool, &approval.input);
            self.update(id, status_fields(ToolCallStatus::Pending));
        } else {
            let mut call = describe_call(&self.sender, id, &approval.tool, &approval.input);
            call.title.insert_str(0, "A sub-agent: ");
            self.sender.send(acp::SessionUpdate::ToolCall(call.status(ToolCallStatus::Pending)));
        }
    }

    pub(super) fn mark_answered(&self, approval: &Approval, is_allowed: bool) {
        let status = if !is_allowed {
            ToolCallStatus::Failed
        } else if approval.agent == *self.sender.session.id() {
            ToolCallStatus::InProgress
        } else {
            // A sub-agent's call ends in the sub-agent's own journal, which is not followed here.
            ToolCallStatus::Completed
        };
        self.update(approval_call_id(&self.sender, approval), status_fields(status));
    }

    /// Tells the editor of a call, unless it knows the call already.
    fn announce(&mut self, id: CallId, tool: &str, input: &Value) {
        if self.announced.contains_key(&id) {
            return;
        }
        self.announced.insert(id, None);
        let call = describe_call(&self.sender, id.to_string(), tool, input);
        self.sender.send(acp::SessionUpdate::ToolCall(call));
    }

    fn update(&self, id: String, fields: acp::ToolCallUpdateFields) {
        self.sender.send(acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields)));
    }

    async fn diffs(&self, plan: &FilePlan) -> Vec<acp::ToolCallContent> {
        let mut diffs = Vec::new();
        for change in &plan.changes {
            let old_text = self.read_text(change.before.map(|file| file.blob)).await;
            let new_text = self.read_text(change.after.map(|file| file.blob)).await;
            let diff = acp::Diff::new(&change.path, new_text.unwrap_or_default());
            diffs.push(diff.old_text(old_text).into());
        }
        diffs
    }

    /// The text of a blob, or `None` if there is no blob or it cannot be read.
    async fn read_text(&self, blob: Option<Digest>) -> Option<String> {
        let session = &self.sender.session;
        let request = SessionBlob { session_id: session.id().clone(), digest: blob? };
        let encoded = session.client().call(request).await.ok()?;
        let bytes = BASE64_STANDARD.decode(encoded).ok()?;
        Some(text::decode(&bytes).into_owned())
    }
}

fn status_fields(status: ToolCallStatus) -> acp::ToolCallUpdateFields {
    acp::ToolCallUpdateFields::new().status(status)
}

fn output_content(output: &Output) -> Vec<acp::ToolCallContent> {
    let text = if output.text.is_empty() { &output.summary } else { &output.text };
    if text.is_empty() { Vec::new() } else { vec![code_block("", text).into()] }
}

/// The editor's id for the call that `approval` is about. A sub-agent's call ids repeat its
/// parent's, so they get the sub-agent's session as a prefix.
pub(super) fn approval_call_id(sender: &AcpSender, approval: &Approval) -> String {
    let Approval { agent, call, .. } = approval;
    if agent == sender.session.id() { call.to_string() } else { format!("{agent}/{call}") }
}

pub(super) fn describe_call(
    sender: &AcpSender,
    id: String,
    tool: &str,
    input: &Value,
) -> acp::ToolCall {
    let kind = match tool {
        "Read" | "LS" => acp::ToolKind::Read,
        "Grep" | "Glob" | "ToolSearch" => acp::ToolKind::Search,
        "Create" | "Edit" | "ApplyPatch" => acp::ToolKind::Edit,
        "Execute" => acp::ToolKind::Execute,
        "FetchUrl" | "WebSearch" => acp::ToolKind::Fetch,
        "TodoWrite" => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    };
    let path = input["file_path"].as_str().map(|path| sender.session.opened.cwd.join(path));
    acp::ToolCall::new(id, call_label(tool, input))
        .kind(kind)
        .status(ToolCallStatus::InProgress)
        .locations(path.into_iter().map(acp::ToolCallLocation::new).collect())
        .raw_input(input.clone())
}
