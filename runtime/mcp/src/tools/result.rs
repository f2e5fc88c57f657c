//! Converts a tool's result. Content that a model cannot be shown is replaced by a description.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use troupe_tools::server::McpCallResult;

enum Content {
    Text(String),
    Image(Vec<u8>),
}

pub(crate) fn convert(result: CallToolResult) -> McpCallResult {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match convert_block(block) {
            Content::Text(text) => texts.push(text),
            Content::Image(bytes) => images.push(bytes),
        }
    }
    McpCallResult {
        is_error: result.is_error == Some(true),
        texts,
        structured: result.structured_content.filter(|value| !value.is_null()),
        images,
    }
}

fn convert_block(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(block) => Content::Text(block.text),
        ContentBlock::Image(image) => decode_binary(&image.data, &image.mime_type, "An image"),
        ContentBlock::Audio(audio) => decode_binary(&audio.data, &audio.mime_type, "Audio"),
        ContentBlock::ResourceLink(link) => Content::Text(format!("[{}]({})", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => Content::Text(text),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                decode_binary(&blob, mime_type.as_deref().unwrap_or("data"), &uri)
            }
            _ => Content::Text("[A resource of an unknown kind]".into()),
        },
        _ => Content::Text("[Content of an unknown kind]".into()),
    }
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
