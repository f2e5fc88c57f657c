//! What can be asked of a server. Its resources and prompts are offered as further tools of the
//! server, so that searches, Scripts, rules and hooks treat them as they treat its own tools.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::listings::{PromptPage, ResourcePage};
use super::server::ServerTool;
use crate::error::ToolError;
use crate::schema;

/// One request to a server.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are the protocol's")]
pub enum McpRequest {
    /// Calls one of the server's own tools.
    CallTool { name: String, input: Map<String, Value> },
    /// Lists a page of resource templates and resources.
    ListResources { cursor: Option<String> },
    /// Reads a resource.
    ReadResource { uri: String },
    /// Lists a page of prompts.
    ListPrompts { cursor: Option<String> },
    /// Gets a prompt's messages.
    GetPrompt { name: String, arguments: Map<String, Value> },
}

/// Which [`McpRequest`] a tool stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its request")]
pub enum ServerToolKind {
    CallTool,
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListInput {
    /// The nextCursor of the page before
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadResourceInput {
    uri: String,
    /// How many characters to skip
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetPromptInput {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl ServerToolKind {
    /// The tool that Troupe adds for this kind, still without its full name. A server's own tools
    /// have none.
    pub fn added_tool(self) -> Option<ServerTool> {
        let (name, description, input, output) = match self {
            Self::CallTool => return None,
            Self::ListResources => (
                "list_resources",
                "Lists this server's resources (documents, files, data) and its templates for \
                their URIs, a page at a time.",
                schema::of_input::<ListInput>(),
                Some(schema::of_output::<ResourcePage>()),
            ),
            Self::ReadResource => (
                "read_resource",
                "Reads one of this server's resources: a listed uri, a filled-in uriTemplate, or a \
                link in a tool's result.",
                schema::of_input::<ReadResourceInput>(),
                None,
            ),
            Self::ListPrompts => (
                "list_prompts",
                "Lists this server's prompts (instructions for a task) and their arguments, a page \
                at a time.",
                schema::of_input::<ListInput>(),
                Some(schema::of_output::<PromptPage>()),
            ),
            Self::GetPrompt => (
                "get_prompt",
                "Gets the text of one of this server's prompts, filled in with its arguments.",
                schema::of_input::<GetPromptInput>(),
                None,
            ),
        };
        Some(ServerTool {
            name: name.into(),
            full_name: String::new(),
            description: description.into(),
            input,
            output,
            read_only: true,
            kind: self,
        })
    }
}

impl ServerTool {
    /// The request that a call with `input` makes, and how many characters of the text that comes
    /// back are to be skipped.
    pub(crate) fn to_request(&self, input: Value) -> Result<(McpRequest, usize), ToolError> {
        let request = match self.kind {
            ServerToolKind::CallTool => match input {
                Value::Object(input) => McpRequest::CallTool { name: self.name.clone(), input },
                _ => return Err(ToolError::Input("it must be an object".into())),
            },
            ServerToolKind::ListResources => {
                McpRequest::ListResources { cursor: schema::parse::<ListInput>(input)?.cursor }
            }
            ServerToolKind::ReadResource => {
                let ReadResourceInput { uri, offset } = schema::parse(input)?;
                return Ok((McpRequest::ReadResource { uri }, offset));
            }
            ServerToolKind::ListPrompts => {
                McpRequest::ListPrompts { cursor: schema::parse::<ListInput>(input)?.cursor }
            }
            ServerToolKind::GetPrompt => {
                let GetPromptInput { name, mut arguments } = schema::parse(input)?;
                // The protocol's arguments are all strings.
                arguments.retain(|_, value| !value.is_null());
                for value in arguments.values_mut().filter(|value| !value.is_string()) {
                    *value = value.to_string().into();
                }
                McpRequest::GetPrompt { name, arguments }
            }
        };
        Ok((request, 0))
    }
}
