//! Tool calls, as an editor shows them. A Script's calls stand beside it.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol_schema::v1::{self as acp, ToolCallStatus as Status};
use base64::prelude::*;
use serde_json::Value;
use troupe_actors::tools::call_label;
use troupe_actors::{Approval, CallId, Digest, Event, FilePlan, Output, text};

use super::content::fenced;
use super::narrator::Voice;
use crate::protocol::SessionBlob;

/// Of a Script's further calls, only those that change a file or ask for leave are shown.
const NESTED_SHOWN: usize = 50;

pub(super) struct Calls {
    voice: Voice,
    running: HashMap<CallId, Call>,
}

struct Call {
    /// Until the editor has had it.
    unshown: Option<acp::ToolCall>,
    nested: usize,
    plan: Option<Arc<FilePlan>>,
}

impl Calls {
    pub(super) fn new(voice: Voice) -> Self {
        Self { voice, running: HashMap::new() }
    }

    pub(super) async fn follow(&mut self, event: &Event) {
        match event {
            Event::ToolCall { call, tool, input } => {
                let unshown = Some(describe(&self.voice, call.to_string(), tool, input));
                self.running.insert(*call, Call { unshown, nested: 0, plan: None });
                let script = call.parent().and_then(|parent| self.running.get_mut(&parent));
                let count = |script: &mut Call| {
                    script.nested += 1;
                    script.nested
                };
                if script.map_or(0, count) <= NESTED_SHOWN {
                    self.show(*call);
                }
            }
            Event::FilesPlanned { call: Some(call), plan } => {
                self.running.entry(*call).and_modify(|it| it.plan = Some(plan.clone()));
                self.show(*call);
            }
            Event::ToolResult { call, output, .. } => {
                if let Some(Call { unshown: None, plan, .. }) = self.running.remove(call) {
                    let status = if output.is_error { Status::Failed } else { Status::Completed };
                    let content = self.content(output, plan.filter(|_| !output.is_error)).await;
                    self.update(call.to_string(), fields(status).content(content));
                }
            }
            _ => {}
        }
    }

    pub(super) fn await_leave(&mut self, approval: &Approval) {
        let (id, is_own) =
            (id_of(&self.voice, approval), approval.agent == *self.voice.session.id());
        if is_own {
            // An editor that has resumed has not been told of it.
            let unshown = Some(describe(&self.voice, id.clone(), &approval.tool, &approval.input));
            self.running.entry(approval.call).or_insert(Call { unshown, nested: 0, plan: None });
            self.show(approval.call);
            self.update(id, fields(Status::Pending));
        } else {
            let mut call = describe(&self.voice, id, &approval.tool, &approval.input);
            call.title.insert_str(0, "A sub-agent: ");
            self.voice.say(acp::SessionUpdate::ToolCall(call.status(Status::Pending)));
        }
    }

    /// How a sub-agent's call ends is in its own journal.
    pub(super) fn answered(&self, approval: &Approval, is_allowed: bool) {
        let status = match (is_allowed, approval.agent == *self.voice.session.id()) {
            (false, _) => Status::Failed,
            (true, true) => Status::InProgress,
            (true, false) => Status::Completed,
        };
        self.update(id_of(&self.voice, approval), fields(status));
    }

    pub(super) fn abandon(&mut self) {
        for (id, _) in std::mem::take(&mut self.running).iter().filter(|it| it.1.unshown.is_none())
        {
            self.update(id.to_string(), fields(Status::Failed));
        }
    }

    fn show(&mut self, id: CallId) {
        if let Some(call) = self.running.get_mut(&id).and_then(|it| it.unshown.take()) {
            self.voice.say(acp::SessionUpdate::ToolCall(call));
        }
    }

    fn update(&self, id: String, fields: acp::ToolCallUpdateFields) {
        self.voice.say(acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields)));
    }

    async fn content(
        &self,
        output: &Output,
        plan: Option<Arc<FilePlan>>,
    ) -> Vec<acp::ToolCallContent> {
        let mut content = Vec::new();
        for change in plan.iter().flat_map(|plan| &plan.changes) {
            let old = self.text(change.before.map(|it| it.blob)).await;
            let new = self.text(change.after.map(|it| it.blob)).await.unwrap_or_default();
            content.push(acp::Diff::new(&change.path, new).old_text(old).into());
        }
        let words = if output.text.is_empty() { &output.summary } else { &output.text };
        if content.is_empty() && !words.is_empty() {
            content.push(fenced("", words).into());
        }
        content
    }

    async fn text(&self, blob: Option<Digest>) -> Option<String> {
        let session = &self.voice.session;
        let read =
            session.client().call(SessionBlob { session_id: session.id().clone(), digest: blob? });
        Some(text::decode(&BASE64_STANDARD.decode(read.await.ok()?).ok()?).into_owned())
    }
}

fn fields(status: Status) -> acp::ToolCallUpdateFields {
    acp::ToolCallUpdateFields::new().status(status)
}

pub(super) fn id_of(voice: &Voice, Approval { agent, call, .. }: &Approval) -> String {
    if agent == voice.session.id() { call.to_string() } else { format!("{agent}/{call}") }
}

pub(super) fn describe(voice: &Voice, id: String, tool: &str, input: &Value) -> acp::ToolCall {
    let kind = match tool {
        "Read" | "LS" => acp::ToolKind::Read,
        "Grep" | "Glob" | "ToolSearch" => acp::ToolKind::Search,
        "Create" | "Edit" | "ApplyPatch" => acp::ToolKind::Edit,
        "Execute" => acp::ToolKind::Execute,
        "FetchUrl" => acp::ToolKind::Fetch,
        "TodoWrite" => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    };
    let path = input["file_path"].as_str().map(|path| voice.session.opened.cwd.join(path));
    acp::ToolCall::new(id, call_label(tool, input))
        .kind(kind)
        .status(Status::InProgress)
        .locations(path.into_iter().map(acp::ToolCallLocation::new).collect())
        .raw_input(input.clone())
}
