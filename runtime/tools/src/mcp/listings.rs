//! The pages in which a server's resources and prompts are listed, and reading several of them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::server::{McpCaller, McpRequest, McpToolList, Server, ServerToolKind};
use crate::error::ToolError;

/// How many pages are read of a list that is wanted whole.
const MAX_PAGES: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResourcePage {
    templates: Vec<ResourceTemplate>,
    resources: Vec<Resource>,
    next_cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ResourceTemplate {
    uri_template: String,
    #[serde(flatten)]
    _details: ResourceDetails,
}

#[derive(Deserialize, JsonSchema)]
struct Resource {
    uri: String,
    #[serde(flatten)]
    _details: ResourceDetails,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the fields declare the type for Scripts")]
struct ResourceDetails {
    name: Option<String>,
    description: Option<String>,
    mime_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PromptPage {
    prompts: Vec<McpPrompt>,
    next_cursor: Option<String>,
}

/// One prompt of a server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct McpPrompt {
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) arguments: Vec<PromptArgument>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub(super) struct PromptArgument {
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) required: bool,
}

/// The start of a server's list of resources.
#[derive(Debug, Default)]
pub struct McpResources {
    /// The resources' URIs.
    pub uris: Vec<String>,
    /// The templates for further URIs.
    pub templates: Vec<String>,
    /// Whether the list goes on.
    pub has_more: bool,
}

/// The first page of the resources of `server`, whose tools are `tool_list`.
pub async fn list_resources(
    server: &dyn Server,
    tool_list: &McpToolList,
) -> Result<McpResources, ToolError> {
    if tool_list.find_kind(ServerToolKind::ListResources).is_none() {
        return Ok(McpResources::default());
    }
    let page: ResourcePage = read_page(server, McpRequest::ListResources { cursor: None }).await?;
    Ok(McpResources {
        uris: page.resources.into_iter().map(|resource| resource.uri).collect(),
        templates: page.templates.into_iter().map(|template| template.uri_template).collect(),
        has_more: page.next_cursor.is_some(),
    })
}

/// The prompts that can be got from `server`, whose tools are `tool_list`.
pub async fn list_prompts(
    server: &dyn Server,
    tool_list: &McpToolList,
) -> Result<Vec<McpPrompt>, ToolError> {
    let mut prompts = Vec::new();
    if tool_list.find_kind(ServerToolKind::GetPrompt).is_none() {
        return Ok(prompts);
    }
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let page: PromptPage = read_page(server, McpRequest::ListPrompts { cursor }).await?;
        prompts.extend(page.prompts);
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    Ok(prompts)
}

async fn read_page<T: DeserializeOwned>(
    server: &dyn Server,
    request: McpRequest,
) -> Result<T, ToolError> {
    let result = match server.call(request, &McpCaller::default()).await {
        // Listing has no effects, so its outcome is never in doubt.
        Err(ToolError::Unknown(why) | ToolError::Partial(why)) => Err(ToolError::Failed(why)),
        result => result,
    }?;
    serde_json::from_value(result.structured.unwrap_or_default()).map_err(ToolError::failed)
}
