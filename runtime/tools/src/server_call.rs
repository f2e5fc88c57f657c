//! Calling a tool of an MCP server, past the same hooks and permissions as any other.

use serde::Serialize;
use serde_json::{Value, json};
use troupe_core::{Autonomy, Leave, Output, text};
use troupe_permissions::Demand;

use crate::hooks::InputOrigin;
use crate::server::{Offer, PREFIX, Server, ServerAnswer, ServerTool};
use crate::server_content::{quote_large_integers, text_and_data, text_beyond};
use crate::shaping::shape;
use crate::{Context, Done, ToolError, picture};

const MAX_IMAGES: usize = 20;

/// What a Script gets, and what the model reads.
#[derive(Serialize)]
#[serde(transparent)]
struct Answer {
    value: Value,
    #[serde(skip)]
    text: String,
}

pub(crate) async fn call(
    input: Value,
    origin: InputOrigin,
    mut context: Context,
) -> Result<Output, ToolError> {
    let (asked, workspace) = (context.tool.clone(), context.workspace.clone());
    let servers = Vec::from_iter(context.toolbox.servers(&workspace));
    let (server, name) = find_server(&asked, &servers)?;
    let listing = context.cancel.run_until_cancelled(server.listed()).await;
    let offer = listing.ok_or(ToolError::Cancelled)?.map_err(|why| {
        ToolError::Failed(format!("The server {} is not available: {why}", server.name()))
    })?;
    let tool = find_tool(name, &offer, &context)?;

    // A rule that restricts may spell the name as the server does.
    let as_served = format!("{PREFIX}{}__{}", server.name(), tool.name);
    let is_restricted = workspace.rights.judge().decide(&as_served, &[]).leave != Leave::Allow;
    context.tool = tool.full_name.as_str().into();
    let input = context.before_use(input, origin).await?;
    let level = if tool.read_only { Autonomy::ReadOnly } else { Autonomy::High };
    let judged = if is_restricted { as_served.into() } else { context.tool.clone() };
    context.as_tool(judged).permit(vec![Demand::Level(level)]).await?;
    context.watch_for_failure(|context| call_server(server, tool, input, context)).await
}

async fn call_server(
    server: &dyn Server,
    tool: &ServerTool,
    input: Value,
    context: Context,
) -> Result<Output, ToolError> {
    let workspace = &context.workspace;
    let Value::Object(input) = input else {
        return Err(ToolError::Input("it must be an object".into()));
    };
    let failure = if tool.read_only { ToolError::Failed } else { ToolError::Partial };
    let answer = context.cancel.run_until_cancelled(server.call(&tool.name, input)).await;
    let answer = match answer {
        None => Err(failure("Interrupted. The server was told to stop the call.".into())),
        // A read that broke off leaves nothing to check.
        Some(Err(ToolError::Unknown(why) | ToolError::Partial(why))) if tool.read_only => {
            Err(failure(why))
        }
        Some(answer) => answer,
    }?;
    if answer.is_error {
        let mut said = text_and_data(&answer.texts, answer.structured.as_ref());
        if said.trim().is_empty() {
            said = "The tool failed, and gave no reason.".into();
        }
        workspace.machine.secrets.mask(&mut said);
        return Err(failure(text::clip(&said, workspace.output_chars)));
    }
    let done = match answer.images.is_empty() {
        true => keep(answer, &context),
        false => context.clone().blocking(|context| Ok(keep(answer, context))).await?,
    };
    shape(done, !tool.read_only, |answer| answer.text, context).await
}

/// The server that `asked` names, and the rest of the name.
fn find_server<'a, 'b>(
    asked: &'a str,
    servers: &[&'b dyn Server],
) -> Result<(&'b dyn Server, &'a str), ToolError> {
    let tool = |server: &dyn Server| {
        asked.strip_prefix(PREFIX)?.strip_prefix(server.name())?.strip_prefix("__")
    };
    let found = servers.iter().filter_map(|&server| Some((server, tool(server)?)));
    found.min_by_key(|(_, tool)| tool.len()).ok_or_else(|| {
        let names = Vec::from_iter(servers.iter().map(|it| it.name())).join(", ");
        let names = if names.is_empty() { "none" } else { &names };
        ToolError::Failed(format!(
            "There is no tool {}. The MCP servers are: {names}.",
            text::head(asked, 100)
        ))
    })
}

/// By the server's name for it or ours, or else by the only one that makes the same identifier.
fn find_tool<'a>(
    name: &str,
    offer: &'a Offer,
    context: &Context,
) -> Result<&'a ServerTool, ToolError> {
    let tools = offer.tools.iter().filter(|it| context.toolbox.offers(it));
    let identifier = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let alike = || {
        let mut alike = tools.clone().filter(|it| identifier(&it.name) == identifier(name));
        alike.next().filter(|_| alike.next().is_none())
    };
    let exact = tools.clone().find(|it| it.full_name == *context.tool || it.name == name);
    exact.or_else(alike).ok_or_else(|| {
        let meant = text::nearest(name, tools.map(|it| it.name.as_str()));
        let hint = meant.map(|it| format!(" Did you mean {it}?")).unwrap_or_default();
        ToolError::Failed(format!(
            "That server has no tool {}.{hint} ToolSearch finds its tools.",
            text::head(name, 100)
        ))
    })
}

fn keep(
    ServerAnswer { mut texts, mut structured, images, .. }: ServerAnswer,
    context: &Context,
) -> Done<Answer> {
    let (count, usable) = (images.len(), images.into_iter().take(MAX_IMAGES));
    let images = Vec::from_iter(usable.filter_map(|bytes| {
        let format = picture::format_of(&bytes)?;
        picture::Picture::decode(bytes, format, "").ok()?.keep(&context.workspace.files).ok()
    }));
    if images.len() < count {
        texts.push(format!("({} could not be shown.)", text::count(count - images.len(), "image")));
    }
    let mut text = text_and_data(&texts, structured.as_ref());
    let mut note = String::new();
    // A Script gets only the data, so the rest goes to the model beside the Script's own output.
    if let Some(data) = structured.as_mut().filter(|_| context.feeds_script()) {
        note = text_beyond(&texts, data);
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
    // Cutting the line short could leave a part of a key that no longer looks like one.
    context.workspace.machine.secrets.mask(&mut text);
    let summary = text::first_line(&text, 100);
    Done { images, note, ..Done::new(Answer { value, text }, summary) }
}
