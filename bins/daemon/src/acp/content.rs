//! Converts an editor's prompts and MCP servers to Troupe's, and text to Markdown.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1 as acp;
use serde_json::{Value, json};

use crate::protocol::{Attachment, Fault, FaultKind, Prompt};

/// A mentioned file appears in the text as its path. An embedded file's content follows the text.
pub(super) fn parse_prompt(blocks: Vec<acp::ContentBlock>) -> Result<Prompt, Fault> {
    use acp::EmbeddedResourceResource::{BlobResourceContents, TextResourceContents};

    let unsupported =
        || FaultKind::InvalidParams.with_message("a prompt may have only text, files and images");
    let mut prompt = Prompt::default();
    let mut embedded_files = String::new();
    for block in blocks {
        match block {
            acp::ContentBlock::Text(block) => prompt.text += &block.text,
            acp::ContentBlock::Image(image) => {
                prompt.attachments.push(Attachment::Image(image.data))
            }
            acp::ContentBlock::ResourceLink(link) => append_mention(&mut prompt.text, &link.uri),
            acp::ContentBlock::Resource(embedded) => match embedded.resource {
                TextResourceContents(file) => {
                    append_mention(&mut prompt.text, &file.uri);
                    let content = code_block("", &file.text);
                    embedded_files += &format!("\n\n{}:\n{content}", display_uri(&file.uri));
                }
                BlobResourceContents(file) => {
                    append_mention(&mut prompt.text, &file.uri);
                    if file.mime_type.is_some_and(|mime_type| mime_type.starts_with("image/")) {
                        prompt.attachments.push(Attachment::Image(file.blob));
                    }
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        }
    }

    prompt.text += &embedded_files;
    if prompt.text.trim().is_empty() && !prompt.attachments.is_empty() {
        prompt.text = "(an image)".into();
    }
    Ok(prompt)
}

fn append_mention(text: &mut String, uri: &str) {
    if text.ends_with(|last: char| !last.is_whitespace()) {
        text.push(' ');
    }
    *text += &format!("@{} ", display_uri(uri));
}

/// Writes a file's URI as its path, with any range of lines. Other URIs stay as they are.
fn display_uri(uri: &str) -> String {
    if let Ok(url) = url::Url::parse(uri)
        && url.scheme() == "file"
        && let Ok(path) = url.to_file_path()
    {
        let range = url.fragment().map(|range| format!("#{range}")).unwrap_or_default();
        return format!("{}{range}", path.display());
    }
    uri.into()
}

/// A Markdown code block that shows `text` as it is, even if `text` has fences of its own.
pub(super) fn code_block(language: &str, text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// The server's name and config. An editor sends only the transports that `initialize` offers.
pub(super) fn mcp_server_config(server: acp::McpServer) -> Option<(String, Value)> {
    match server {
        acp::McpServer::Stdio(server) => {
            let env: BTreeMap<_, _> =
                server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some((server.name, json!({"command": server.command, "args": server.args, "env": env})))
        }
        acp::McpServer::Http(server) => {
            let headers: BTreeMap<_, _> =
                server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some((server.name, json!({"type": "http", "url": server.url, "headers": headers})))
        }
        _ => None,
    }
}
