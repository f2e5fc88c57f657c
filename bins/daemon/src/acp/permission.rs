//! Puts an approval to the editor's user, as a permission request.

use agent_client_protocol_schema::v1::{
    PermissionOptionKind, {self as acp},
};
use troupe_actors::{Approval, Decision};

use super::content::code_block;
use super::sender::AcpSender;
use super::tool_calls::{approval_call_id, describe_call};
use crate::protocol::FaultKind;
use crate::rpc;
use crate::sync::catch_panic;

const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT_ONCE: &str = "reject_once";

/// Asks the editor, and passes its answer to the session. `seq` is that of the record that asks.
pub(super) fn request_permission(sender: &AcpSender, seq: u64, approval: &Approval) {
    let session = sender.session.clone();
    let request = acp::RequestPermissionRequest::new(
        session.id().to_string(),
        call_to_approve(sender, approval),
        options(approval),
    );
    let response = sender.editor.call("session/request_permission", rpc::to_json(&request));

    tokio::spawn(catch_panic("a permission request", async move {
        let decision = match response.await {
            Ok(response) => decision(&response),
            // The editor has left, but another client of the daemon may still answer.
            Err(fault) if fault.data == FaultKind::Gone => return,
            Err(_) => Decision::Deny,
        };
        // This fails if the approval has been withdrawn or answered meanwhile.
        let _ = session.approve(seq, decision).await;
    }));
}

fn call_to_approve(sender: &AcpSender, approval: &Approval) -> acp::ToolCallUpdate {
    let id = approval_call_id(sender, approval);
    let call = describe_call(sender, id, &approval.tool, &approval.input);
    // The title has only the start of a command, and the user must see all that they approve.
    let details = match (&approval.diff, approval.input["command"].as_str()) {
        (Some(diff), _) => code_block("diff", diff),
        (None, Some(command)) => code_block("sh", command),
        (None, None) => code_block("json", &format!("{:#}", approval.input)),
    };

    let fields = acp::ToolCallUpdateFields::new()
        .title(call.title)
        .kind(call.kind)
        .raw_input(call.raw_input)
        .content(vec![details.into(), code_block("", &approval.reason).into()]);
    acp::ToolCallUpdate::new(call.tool_call_id, fields)
}

fn options(approval: &Approval) -> Vec<acp::PermissionOption> {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};

    let mut options = vec![acp::PermissionOption::new(ALLOW_ONCE, "Allow", AllowOnce)];
    if let Some(scope) = &approval.always {
        let name = format!("Always allow {scope}");
        options.push(acp::PermissionOption::new(ALLOW_ALWAYS, name, AllowAlways));
    }
    options.push(acp::PermissionOption::new(REJECT_ONCE, "Reject", RejectOnce));
    options
}

fn decision(response: &acp::RequestPermissionResponse) -> Decision {
    let acp::RequestPermissionOutcome::Selected(selected) = &response.outcome else {
        return Decision::Deny;
    };
    match &*selected.option_id.0 {
        ALLOW_ONCE => Decision::Allow,
        ALLOW_ALWAYS => Decision::AllowAlways,
        _ => Decision::Deny,
    }
}
