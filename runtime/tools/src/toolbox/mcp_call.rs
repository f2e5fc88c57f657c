//! Calls a tool of an MCP server, through the same hooks and permissions as any other tool.

use serde::Serialize;
use serde_json::{Value, json};
use troupe_core::{Autonomy, Image, Output, PermissionDecision, text};
use troupe_hooks::InputOrigin;
use troupe_permissions::PermissionRequest;
use troupe_process::resources::WorkKind;

use super::render_result::render_success;
use super::{Context, ToolOutput, hooks, permission};
use crate::error::ToolError;
use crate::images::{self, PreparedImage};
use crate::mcp::content::{quote_large_integers, text_and_data, text_not_in_data};
use crate::mcp::server::{
    MAX_IMAGES, McpCallResult, McpCaller, McpRequest, McpToolList, PREFIX, Server, ServerTool,
    ServerToolKind, find_server, list_prompts,
};
use crate::schema::typescript::member;

/// The result of a call: `value` for a Script, and `text` for the model.
#[derive(Serialize)]
#[serde(transparent)]
struct McpResult {
    value: Value,
    #[serde(skip)]
    text: String,
}

pub(super) async fn call(
    input: Value,
    origin: InputOrigin,
    mut context: Context,
) -> Result<Output, ToolError> {
    let called_name = context.tool.clone();
    let workspace = context.workspace.clone();
    let servers = Vec::from_iter(context.toolbox.mcp_servers(&workspace));
    let (server, name) = find_server(&called_name, &servers).map_err(|known| {
        let name = text::head(&called_name, 100);
        ToolError::Failed(format!("There is no tool {name}. The MCP servers are: {known}."))
    })?;
    let listing = context.cancel.run_until_cancelled(server.wait_for_listing()).await;
    let tool_list = listing.ok_or(ToolError::Cancelled)?.map_err(|why| {
        ToolError::Failed(format!("The server {} is not available: {why}", server.name()))
    })?;
    let tool = find_tool(name, &tool_list, &context)?;

    // A deny or ask rule may use the server's own spelling of the name.
    let server_spelling = format!("{PREFIX}{}__{}", server.name(), tool.name);
    let is_restricted = workspace.permissions.checker().decide(&server_spelling, &[]).decision
        != PermissionDecision::Allow;
    context.tool = tool.full_name.as_str().into();
    let input = hooks::before_call(&mut context, input, origin).await?;

    let level = if tool.read_only { Autonomy::ReadOnly } else { Autonomy::High };
    let checked_name = if is_restricted { server_spelling.into() } else { context.tool.clone() };
    permission::require(
        &context.with_tool_name(checked_name),
        vec![PermissionRequest::Level(level)],
    )
    .await?;
    let run = |context| call_server(server, &tool_list, tool, input, context);
    hooks::with_failure_hooks(context, run).await
}

async fn call_server(
    server: &dyn Server,
    tool_list: &McpToolList,
    tool: &ServerTool,
    input: Value,
    context: Context,
) -> Result<Output, ToolError> {
    let (request, offset) = tool.to_request(input)?;
    let caller = McpCaller::new(context.clone());
    let calling = async {
        check_prompt_arguments(server, tool_list, &request).await?;
        server.call(request, &caller).await
    };
    let answer = context.cancel.run_until_cancelled(calling).await;
    let mut remarks = caller.take_remarks();
    let with_remarks = |message: String| [&[message], &remarks[..]].concat().join("\n");

    let failure = if tool.read_only { ToolError::Failed } else { ToolError::Partial };
    let mut answer = match answer {
        None => Err(failure("Interrupted. The server was told to stop the call.".into())),
        // An interrupted read-only call has changed nothing.
        Some(Err(ToolError::Unknown(why))) if !tool.read_only => {
            Err(ToolError::Unknown(with_remarks(why)))
        }
        Some(Err(ToolError::Unknown(why) | ToolError::Partial(why))) => {
            Err(failure(with_remarks(why)))
        }
        Some(Err(ToolError::Failed(why))) => Err(ToolError::Failed(with_remarks(why))),
        Some(answer) => answer,
    }?;

    if answer.is_error {
        let mut message = text_and_data(&answer.texts, answer.structured.as_ref());
        if message.trim().is_empty() {
            message = "The tool failed, and gave no reason.".into();
        }
        return Err(failure(with_remarks(context.clip_error(&message))));
    }

    if tool.kind == ServerToolKind::ReadResource {
        remarks.extend(keep_requested_part(&mut answer, offset, &context)?);
    }
    if answer.has_links
        && let Some(reader) = tool_list.find_kind(ServerToolKind::ReadResource)
        && context.toolbox.offers_mcp_tool(reader)
    {
        let reader = if context.returns_to_script() {
            format!("tools{}{}", member(server.name()), member(&reader.name))
        } else {
            reader.full_name.clone()
        };
        remarks.push(format!("{reader}({{uri}}) reads a linked resource."));
    }

    let mut done = if answer.images.is_empty() {
        to_result(answer, &context)
    } else {
        let convert = |context: &Context| Ok(to_result(answer, context));
        context.clone().run_blocking(WorkKind::FileTool, convert).await?
    };
    for remark in remarks {
        done.note += if done.note.is_empty() { "" } else { "\n" };
        done.note += &remark;
    }
    render_success(done, !tool.read_only, |answer| answer.text, context).await
}

/// Names the arguments that a request for a prompt lacks, which many servers do not.
async fn check_prompt_arguments(
    server: &dyn Server,
    tool_list: &McpToolList,
    request: &McpRequest,
) -> Result<(), ToolError> {
    let McpRequest::GetPrompt { name, arguments } = request else { return Ok(()) };
    let prompts = list_prompts(server, tool_list).await?;
    let prompt = prompts.iter().find(|prompt| prompt.name() == name);
    match prompt.and_then(|prompt| prompt.describe_missing(arguments)) {
        Some(missing) => Err(ToolError::Input(missing)),
        None => Ok(()),
    }
}

/// Drops the first `offset` characters of a resource, and those that the model has no room for.
/// Returns how to get the rest, if any is left.
fn keep_requested_part(
    resource: &mut McpCallResult,
    offset: usize,
    context: &Context,
) -> Result<Option<String>, ToolError> {
    let mut whole = resource.texts.join("\n");
    context.workspace.host_env.secrets.mask(&mut whole);
    let length = whole.chars().count();
    if offset > length {
        return Err(ToolError::Input(format!("the resource has only {length} characters")));
    }

    let room = if context.returns_to_script() { length } else { context.workspace.output_chars };
    let rest = &whole[text::head(&whole, offset).len()..];
    resource.texts = Vec::from_iter((!rest.is_empty()).then(|| text::head(rest, room).to_owned()));
    let end = offset.saturating_add(room);
    Ok((end < length)
        .then(|| format!("[Cut at {end} of {length} characters. Go on with offset: {end}.]")))
}

/// Finds a tool by its full name or the server's name for it. Failing that, finds the only tool
/// whose name gives the same JavaScript identifier.
fn find_tool<'a>(
    name: &str,
    tool_list: &'a McpToolList,
    context: &Context,
) -> Result<&'a ServerTool, ToolError> {
    let tools = tool_list.tools.iter().filter(|tool| context.toolbox.offers_mcp_tool(tool));
    if let Some(tool) =
        tools.clone().find(|tool| tool.full_name == *context.tool || tool.name == name)
    {
        return Ok(tool);
    }

    let identifier =
        |name: &str| name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let similar =
        Vec::from_iter(tools.clone().filter(|tool| identifier(&tool.name) == identifier(name)));
    if let [tool] = similar[..] {
        return Ok(tool);
    }

    let nearest = text::nearest(name, tools.map(|tool| tool.name.as_str()));
    let hint = nearest.map(|nearest| format!(" Did you mean {nearest}?")).unwrap_or_default();
    let name = text::head(name, 100);
    Err(ToolError::Failed(format!(
        "That server has no tool {name}.{hint} ToolSearch finds its tools."
    )))
}

fn to_result(answer: McpCallResult, context: &Context) -> ToolOutput<McpResult> {
    let McpCallResult { mut texts, mut structured, images, .. } = answer;
    let image_count = images.len();
    let images = Vec::from_iter(
        images.into_iter().take(MAX_IMAGES).filter_map(|bytes| store_image(bytes, context)),
    );
    if images.len() < image_count {
        let dropped = text::count(image_count - images.len(), "image");
        texts.push(format!("({dropped} could not be shown.)"));
    }
    let mut text = text_and_data(&texts, structured.as_ref());

    // A Script gets only the data, so the rest goes to the model beside the Script's own output.
    let mut note = String::new();
    if context.returns_to_script()
        && let Some(data) = &mut structured
    {
        note = text_not_in_data(&texts, data);
        if quote_large_integers(data) {
            note += "\nIntegers that JavaScript would round are given as strings.";
        }
        for image in &images {
            note += &format!("\nThere is an image, which this shows: image({})", json!(image));
        }
    }

    let value = match structured {
        Some(value) => value,
        None if images.is_empty() => text.as_str().into(),
        None => json!({"text": text, "images": images}),
    };
    // Mask first, because cutting the summary could leave an unrecognisable part of a secret.
    context.workspace.host_env.secrets.mask(&mut text);
    let summary = text::first_line(&text, 100);
    ToolOutput { images, note, ..ToolOutput::new(McpResult { value, text }, summary) }
}

fn store_image(bytes: Vec<u8>, context: &Context) -> Option<Image> {
    let format = images::detect_format(&bytes)?;
    PreparedImage::decode(bytes, format, "").ok()?.store(&context.workspace.files).ok()
}
