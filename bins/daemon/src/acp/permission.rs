//! Approvals, as an editor asks for them.

use agent_client_protocol_schema::v1::{self as acp, PermissionOptionKind as Kind};
use troupe_actors::{Approval, Decision};

use super::calls::{describe, id_of};
use super::content::fenced;
use super::narrator::Voice;
use crate::protocol::Cause;
use crate::rpc;

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";
const NO: &str = "reject_once";

/// `seq` is that of the record that asks.
pub(super) fn ask(voice: &Voice, seq: u64, approval: &Approval) {
    let call = describe(voice, id_of(voice, approval), &approval.tool, &approval.input);
    // A title has only the start of a command.
    let exactly = match (&approval.diff, approval.input["command"].as_str()) {
        (Some(diff), _) => fenced("diff", diff),
        (None, Some(command)) => fenced("sh", command),
        (None, None) => fenced("json", &format!("{:#}", approval.input)),
    };
    let fields = acp::ToolCallUpdateFields::new()
        .title(call.title)
        .kind(call.kind)
        .raw_input(call.raw_input)
        .content(vec![exactly.into(), fenced("", &approval.reason).into()]);
    let always = approval.always.as_ref().map(|what| format!("Always allow {what}"));
    let options = [
        Some(acp::PermissionOption::new(ONCE, "Allow", Kind::AllowOnce)),
        always.map(|name| acp::PermissionOption::new(ALWAYS, name, Kind::AllowAlways)),
        Some(acp::PermissionOption::new(NO, "Reject", Kind::RejectOnce)),
    ];
    let (session, call) =
        (voice.session.clone(), acp::ToolCallUpdate::new(call.tool_call_id, fields));
    let options = options.into_iter().flatten().collect();
    let request = acp::RequestPermissionRequest::new(session.id().to_string(), call, options);
    let answer = voice.editor.call("session/request_permission", rpc::json(&request));
    tokio::spawn(async move {
        let decision = match answer.await.map(|it: acp::RequestPermissionResponse| it.outcome) {
            Ok(acp::RequestPermissionOutcome::Selected(chosen)) => match &*chosen.option_id.0 {
                ONCE => Decision::Allow,
                ALWAYS => Decision::AllowAlways,
                _ => Decision::Deny,
            },
            // Another client of the daemon may answer it.
            Err(fault) if fault.data == Cause::Gone => return,
            _ => Decision::Deny,
        };
        // By now it may wait no longer.
        let _ = session.approve(seq, decision).await;
    });
}
