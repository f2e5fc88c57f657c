//! Converts a tool's result, a resource or a prompt. Content that a model cannot be shown is
//! replaced by a description.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use rmcp::model::{ClientRequest, ContentBlock, ResourceContents, Role, ServerResult};
use troupe_tools::server::McpCallResult;

use crate::McpError;

enum Content {
    Text(String),
    Link(String),
    Image(Vec<u8>),
}

/// Converts the server's last response to `request`.
pub(crate) fn convert(
    request: &ClientRequest,
    result: ServerResult,
) -> Result<McpCallResult, McpError> {
    let mut converted = McpCallResult::default();
    let mut contents = Vec::new();
    match (request, result) {
        (ClientRequest::CallToolRequest(_), ServerResult::CallToolResult(result)) => {
            converted.is_error = result.is_error == Some(true);
            converted.structured = result.structured_content.filter(|value| !value.is_null());
            contents.extend(result.content.into_iter().map(convert_block));
        }
        (ClientRequest::CallToolRequest(_), result) if has_no_content(&result) => {}
        (ClientRequest::ReadResourceRequest(_), ServerResult::ReadResourceResult(result)) => {
            let has_parts = result.contents.len() > 1;
            for part in result.contents {
                let part = blob_as_text(part);
                if has_parts && let ResourceContents::TextResourceContents { uri, .. } = &part {
                    contents.push(Content::Text(format!("[{uri}]")));
                }
                contents.push(convert_resource(part));
            }
        }
        (ClientRequest::GetPromptRequest(_), ServerResult::GetPromptResult(result)) => {
            let is_dialogue = result.messages.iter().any(|message| message.role != Role::User);
            for message in result.messages {
                if is_dialogue {
                    let role = if message.role == Role::User { "[user]" } else { "[assistant]" };
                    contents.push(Content::Text(role.into()));
                }
                contents.push(convert_block(message.content));
            }
        }
        _ => return Err(McpError::unreadable()),
    }

    for content in contents {
        converted.has_links |= matches!(content, Content::Link(_));
        match content {
            Content::Text(text) | Content::Link(text) => converted.texts.push(text),
            Content::Image(bytes) => converted.images.push(bytes),
        }
    }
    Ok(converted)
}

/// Some tools succeed with an empty result, or with one that has only metadata.
fn has_no_content(result: &ServerResult) -> bool {
    match result {
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => true,
        ServerResult::CustomResult(custom) => {
            custom.0.as_object().is_some_and(|fields| fields.keys().all(|key| key == "_meta"))
        }
        _ => false,
    }
}

fn convert_block(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(block) => Content::Text(block.text),
        ContentBlock::Image(image) => decode_binary(&image.data, &image.mime_type, "An image"),
        ContentBlock::Audio(audio) => decode_binary(&audio.data, &audio.mime_type, "Audio"),
        ContentBlock::ResourceLink(link) => Content::Link(format!("[{}]({})", link.name, link.uri)),
        ContentBlock::Resource(embedded) => convert_resource(blob_as_text(embedded.resource)),
        _ => Content::Text("[Content of an unknown kind]".into()),
    }
}

fn convert_resource(resource: ResourceContents) -> Content {
    match resource {
        ResourceContents::TextResourceContents { text, .. } => Content::Text(text),
        ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
            decode_binary(&blob, mime_type.as_deref().unwrap_or("data"), &uri)
        }
        _ => Content::Text("[A resource of an unknown kind]".into()),
    }
}

/// Turns a blob that holds text into a text resource.
fn blob_as_text(resource: ResourceContents) -> ResourceContents {
    if let ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } = &resource
        && let Ok(bytes) = BASE64_STANDARD.decode(blob)
        && let Some(text) = decode_text(&bytes, mime_type.as_deref().unwrap_or_default())
    {
        return ResourceContents::text(text, uri);
    }
    resource
}

/// The bytes decide, because text has countless types, and servers call any bytes `text/plain`.
fn decode_text(bytes: &[u8], mime_type: &str) -> Option<String> {
    let mime_type = mime_type.to_ascii_lowercase();
    let charset = mime_type.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    let encoding = charset.and_then(|name| Encoding::for_label(name.trim_matches('"').as_bytes()));
    let (text, _, has_errors) = encoding.unwrap_or(UTF_8).decode(bytes);

    let is_binary = |character: char| character < ' ' && !"\t\n\r\x0c\x1b".contains(character);
    let is_text = !text.contains(is_binary)
        && (!has_errors || mime_type.starts_with("text/"))
        && !mime_type.starts_with("application/pdf");
    is_text.then(|| text.into_owned())
}

fn decode_binary(base64: &str, mime_type: &str, label: &str) -> Content {
    match BASE64_STANDARD.decode(base64) {
        Ok(bytes) if mime_type.starts_with("image/") => Content::Image(bytes),
        Ok(bytes) => {
            Content::Text(format!("[{label}: {} bytes of {mime_type}, not shown]", bytes.len()))
        }
        Err(_) => Content::Text(format!("[{label}: not shown, since it is not base64]")),
    }
}
