//! A server's prompts, which the user runs as `/mcp__SERVER__PROMPT ARGUMENTS`.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Map, Value};
use troupe_core::{PermissionDecision, text};
use troupe_process::deadline::timeout;

use super::listings::{McpPrompt, PromptArgument, list_prompts};
use super::prompt_arguments;
use super::server::{
    MAX_IMAGES, McpCaller, McpRequest, PREFIX, Server, ServerToolKind, find_server,
};
use crate::error::ToolError;
use crate::images::PreparedImage;
use crate::workspace::Workspace;

/// The user waits for a prompt before any run has begun, so it gets less time than a call.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_PROMPT_CHARS: usize = 200_000;
const MAX_LISTED_NAMES: usize = 20;

/// A prompt of an MCP server, as a command for the user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PromptCommand {
    /// `mcp__SERVER__PROMPT`.
    pub name: String,
    /// The arguments in order, as in `<city> [state]`.
    pub arguments: String,
    /// What the prompt is for.
    pub description: String,
}

/// A prompt, filled in.
pub struct PromptContent {
    /// The text of its messages.
    pub text: String,
    /// The images in its messages.
    pub images: Vec<PreparedImage>,
}

impl PromptCommand {
    /// The command with its arguments, as in `/mcp__maps__weather <city> [state]`.
    pub fn usage(&self) -> String {
        format!("/{} {}", self.name, self.arguments).trim_end().into()
    }
}

impl McpPrompt {
    /// The command that runs this prompt of `server`.
    pub fn to_command(&self, server: &str) -> PromptCommand {
        let breaks_word = |character: char| character.is_whitespace() || character.is_control();
        let arguments = self.arguments.iter().map(|argument| {
            let name = argument.name.replace(breaks_word, "_");
            if argument.required { format!("<{name}>") } else { format!("[{name}]") }
        });
        PromptCommand {
            name: format!("{PREFIX}{server}__{}", self.name.replace(breaks_word, "_")),
            arguments: Vec::from_iter(arguments).join(" "),
            description: self.description.clone().unwrap_or_default(),
        }
    }

    /// The server's name for the prompt.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Says which of the required arguments are not among the `given` ones, if any.
    pub(crate) fn describe_missing(&self, given: &Map<String, Value>) -> Option<String> {
        let describe = |argument: &PromptArgument| match &argument.description {
            Some(about) => format!("`{}` ({})", argument.name, text::first_line(about, 100)),
            None => format!("`{}`", argument.name),
        };
        let is_missing =
            |argument: &&PromptArgument| argument.required && !given.contains_key(&argument.name);
        let missing = Vec::from_iter(self.arguments.iter().filter(is_missing).map(describe));
        let noun = match missing.len() {
            0 => return None,
            1 => "argument",
            _ => "arguments",
        };
        let missing = text::list(missing, MAX_LISTED_NAMES);
        Some(format!("the prompt {} needs the {noun} {missing}", self.name))
    }

    fn parse_arguments(&self, typed: &str) -> Map<String, Value> {
        let names = self.arguments.iter().map(|argument| argument.name.as_str());
        prompt_arguments::parse(typed, names.collect())
    }
}

/// The prompts of all the session's servers that work. This waits for the servers to start.
pub async fn prompt_commands(workspace: &Workspace) -> Vec<PromptCommand> {
    let lists = workspace.servers.iter().map(|server| async move {
        let prompts = allowed_prompts(server.as_ref(), workspace).await.unwrap_or_default();
        Vec::from_iter(prompts.iter().map(|prompt| prompt.to_command(server.name())))
    });
    join_all(lists).await.concat()
}

/// Gets the prompt whose command is `name`, with the arguments that the user `typed`.
pub async fn run_prompt_command(
    workspace: &Workspace,
    name: &str,
    typed: &str,
) -> Result<PromptContent, ToolError> {
    let servers = Vec::from_iter(workspace.servers.iter().map(AsRef::as_ref));
    let (server, _) = find_server(name, &servers).map_err(|known| {
        let name = text::head(name, 100);
        ToolError::Failed(format!("there is no command /{name}. The MCP servers are: {known}"))
    })?;
    let result = timeout(COMMAND_TIMEOUT, async {
        let prompts = allowed_prompts(server, workspace).await?;
        let prompt = find_prompt(server, &prompts, name)?;
        let arguments = prompt.parse_arguments(typed.trim());
        if let Some(missing) = prompt.describe_missing(&arguments) {
            let usage = prompt.to_command(server.name()).usage();
            return Err(ToolError::Failed(format!("{missing}. Usage: {usage}")));
        }

        let caller = McpCaller::default();
        let request = McpRequest::GetPrompt { name: prompt.name.clone(), arguments };
        let mut result = server.call(request, &caller).await?;
        result.texts.extend(caller.take_remarks());
        Ok(result)
    });
    let secrets = &workspace.host_env.secrets;
    let result = match result.await {
        Ok(Ok(result)) => result,
        Ok(Err(
            ToolError::Unknown(mut why) | ToolError::Partial(mut why) | ToolError::Failed(mut why),
        )) => {
            secrets.mask(&mut why);
            return Err(ToolError::Failed(why));
        }
        Ok(Err(error)) => return Err(error),
        Err(_) => {
            let name = server.name();
            return Err(ToolError::Failed(format!(
                "the MCP server {name} did not answer in a minute"
            )));
        }
    };

    let mut text = result.texts.join("\n");
    if text.chars().count() > MAX_PROMPT_CHARS {
        return Err(ToolError::Failed(format!("/{name} is over {MAX_PROMPT_CHARS} characters")));
    }
    secrets.mask(&mut text);

    let image_count = result.images.len();
    let decode = move || {
        let images = result.images.into_iter().take(MAX_IMAGES);
        Vec::from_iter(images.flat_map(|bytes| PreparedImage::from_bytes(bytes, "An image")))
    };
    let images = tokio::task::spawn_blocking(decode).await.map_err(ToolError::failed)?;
    if images.len() < image_count {
        text += &format!(
            "\n({} could not be shown.)",
            text::count(image_count - images.len(), "image")
        );
    }
    Ok(PromptContent { text, images })
}

fn find_prompt<'a>(
    server: &dyn Server,
    prompts: &'a [McpPrompt],
    name: &str,
) -> Result<&'a McpPrompt, ToolError> {
    let names = Vec::from_iter(prompts.iter().map(|prompt| prompt.to_command(server.name()).name));
    if let Some(index) = names.iter().position(|known| known == name) {
        return Ok(&prompts[index]);
    }
    let known = text::list(names.iter().map(|known| format!("/{known}")), MAX_LISTED_NAMES);
    let known = if known.is_empty() { "none" } else { &known };
    let name = text::head(name, 100);
    Err(ToolError::Failed(format!(
        "there is no command /{name}. That server's prompts are: {known}"
    )))
}

/// The prompts of `server`, unless a rule denies getting them.
async fn allowed_prompts(
    server: &dyn Server,
    workspace: &Workspace,
) -> Result<Vec<McpPrompt>, ToolError> {
    let tool_list = server.wait_for_listing().await.map_err(|why| {
        ToolError::Failed(format!("the MCP server {} is not available: {why}", server.name()))
    })?;
    if let Some(tool) = tool_list.find_kind(ServerToolKind::GetPrompt) {
        let verdict = workspace.permissions.checker().decide(&tool.full_name, &[]);
        if verdict.decision == PermissionDecision::Deny {
            return Err(ToolError::Failed(verdict.reason));
        }
    }
    list_prompts(server, &tool_list).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(names: &[&str], typed: &str) -> Value {
        let arguments =
            Vec::from_iter(names.iter().map(|name| json!({"name": name, "required": true})));
        let prompt: McpPrompt =
            serde_json::from_value(json!({"name": "p", "arguments": arguments})).unwrap();
        prompt.parse_arguments(typed).into()
    }

    #[test]
    fn words_fill_the_arguments_that_are_not_named() {
        let names = ["city", "state"];
        assert_eq!(parse(&names, "'New York' NY"), json!({"city": "New York", "state": "NY"}));
        assert_eq!(parse(&names, "TX city=Austin"), json!({"city": "Austin", "state": "TX"}));
        assert_eq!(parse(&names, "a=b New Mexico"), json!({"city": "a=b", "state": "New Mexico"}));
        assert_eq!(parse(&names, "#12"), json!({"city": "#12"}));
        assert_eq!(parse(&[], "anything"), json!({}));
    }

    #[test]
    fn a_lone_argument_takes_the_text_as_it_is() {
        let code = "print(\"a\\n\")\n  pass";
        assert_eq!(parse(&["code"], code), json!({"code": code}));
        assert_eq!(parse(&["code"], "'a b'"), json!({"code": "a b"}));
        assert_eq!(parse(&["code"], ""), json!({}));
    }
}
