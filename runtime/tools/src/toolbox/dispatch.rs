//! The one path that every call takes: secrets, hooks, permissions, and then the tool.

use std::sync::Arc;

use serde_json::Value;
use troupe_core::{FilePlan, JOBS, Output, Secrets};
use troupe_hooks::InputOrigin;

use super::render_result::{mask_output, render_error, render_success};
use super::rule_variant::rule_variant;
use super::{Access, Context, file_changes, hooks, mcp_call, permission, terminal_input};
use crate::error::ToolError;
use crate::mcp::server;
use crate::secrets::{Rescan, is_dotenv_file};

/// Runs a call of one of the tools in `context.toolbox`.
pub(super) async fn call(input: Value, origin: InputOrigin, context: Context) -> Output {
    let workspace = context.workspace.clone();
    let output = try_call(input, origin, context).await.unwrap_or_else(render_error);
    mask_output(output, &workspace.host_env.secrets)
}

/// Finishes a file change that a crash interrupted. Only the hooks after the call run.
pub(super) async fn finish_file_change(
    plan: Arc<FilePlan>,
    input: &Value,
    mut context: Context,
) -> Result<Output, ToolError> {
    hooks::keep_input_for_hooks(&mut context, input);
    let done = file_changes::finish_plan(context.clone(), plan).await?;
    render_success(done, true, std::convert::identity, context).await
}

async fn try_call(
    input: Value,
    origin: InputOrigin,
    mut context: Context,
) -> Result<Output, ToolError> {
    mask_named_secrets(&context, &input).await;
    refuse_writing_a_mask(&context, &input)?;

    let name = context.tool.clone();
    let toolbox = context.toolbox.clone();
    let Some(tool) = toolbox.find(&name) else {
        if name.starts_with(server::PREFIX) {
            return Box::pin(mcp_call::call(input, origin, context)).await;
        }
        if *name == *JOBS {
            return Box::pin(terminal_input::call(input, origin, context)).await;
        }
        return Err(ToolError::Failed(format!("There is no tool {name}.")));
    };

    let input = hooks::before_call(&mut context, input, origin).await?;
    if let Some(variant) = rule_variant(&name, &input)
        && context.workspace.permissions.policy.rules.restricts_variant(&variant)
    {
        let as_variant = context.with_tool_name(variant.into());
        Box::pin(permission::require(&as_variant, vec![Access::Reads.permission_request()]))
            .await?;
    }
    if !tool.checks_own_permissions {
        permission::require(&context, vec![tool.access.permission_request()]).await?;
    }
    hooks::with_failure_hooks(context, |context| (tool.run)(input, context)).await
}

/// Brings the masks up to date, including for any `.env` file that `input` names.
async fn mask_named_secrets(context: &Context, input: &Value) {
    let workspace = &context.workspace;
    let folder = workspace.absolute(input["cwd"].as_str().unwrap_or("."));
    let field = if *context.tool == *JOBS { "input" } else { "command" };
    let command = input[field].as_str().unwrap_or_default();
    let words = command.split(|character: char| " \t\n\"'<>|;&()=".contains(character));

    let mut named = Vec::new();
    for path in words.chain(input["file_path"].as_str()) {
        if is_dotenv_file(path.as_ref()) {
            named.push(if path.starts_with('~') {
                workspace.absolute(path)
            } else {
                folder.join(path)
            });
        }
    }
    workspace.update_masks(named, Rescan::IfDue).await;
}

/// Refuses a call that could write the mask over the secret that the mask stands for.
fn refuse_writing_a_mask(context: &Context, input: &Value) -> Result<(), ToolError> {
    let access = context.toolbox.access(&context.tool).unwrap_or(Access::RunsCommands);
    let may_write = matches!(access, Access::WritesFiles | Access::RunsCommands);
    if may_write && context.workspace.host_env.secrets.has_masked_values() && contains_mask(input) {
        return Err(ToolError::Failed(format!(
            "Not run: {} stands for a value that you are not shown, and writing it would \
            destroy that value. Edit around it, append, or copy the file with a command.",
            Secrets::VALUE_MASK
        )));
    }
    Ok(())
}

fn contains_mask(input: &Value) -> bool {
    match input {
        Value::String(text) => text.contains(Secrets::VALUE_MASK),
        Value::Array(items) => items.iter().any(contains_mask),
        Value::Object(fields) => fields.values().any(contains_mask),
        _ => false,
    }
}
