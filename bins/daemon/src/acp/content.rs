//! An editor's prompts and servers as Troupe takes them, and text as an editor does.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1 as acp;
use serde_json::{Value, json};

use crate::protocol::{Attachment, Cause, Fault, Prompt};

/// A file that is mentioned stands in the words as its path, and any that is embedded follows them.
pub(super) fn prompt(blocks: Vec<acp::ContentBlock>) -> Result<Prompt, Fault> {
    use acp::EmbeddedResourceResource::{BlobResourceContents, TextResourceContents};
    let (mut prompt, mut embedded) = (Prompt::default(), String::new());
    let refusal = || Cause::InvalidParams.because("a prompt may have only text, files and images");
    for block in blocks {
        match block {
            acp::ContentBlock::Text(words) => prompt.text += &words.text,
            acp::ContentBlock::Image(image) => {
                prompt.attachments.push(Attachment::Image(image.data))
            }
            acp::ContentBlock::ResourceLink(link) => mention(&mut prompt.text, &link.uri),
            acp::ContentBlock::Resource(it) => match it.resource {
                TextResourceContents(file) => {
                    mention(&mut prompt.text, &file.uri);
                    embedded += &format!("\n\n{}:\n{}", place(&file.uri), fenced("", &file.text));
                }
                BlobResourceContents(file) => {
                    mention(&mut prompt.text, &file.uri);
                    let is_image = file.mime_type.is_some_and(|it| it.starts_with("image/"));
                    prompt.attachments.extend(is_image.then_some(Attachment::Image(file.blob)));
                }
                _ => return Err(refusal()),
            },
            _ => return Err(refusal()),
        }
    }
    prompt.text += &embedded;
    if prompt.text.trim().is_empty() && !prompt.attachments.is_empty() {
        prompt.text = "(an image)".into();
    }
    Ok(prompt)
}

fn mention(words: &mut String, uri: &str) {
    let gap = if words.ends_with(|it: char| !it.is_whitespace()) { " " } else { "" };
    *words += &format!("{gap}@{} ", place(uri));
}

/// A file's URI as its path, with any range of lines.
fn place(uri: &str) -> String {
    let as_path = |url: url::Url| {
        let range = url.fragment().map(|it| format!("#{it}")).unwrap_or_default();
        Some(format!("{}{range}", url.to_file_path().ok()?.display()))
    };
    let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    url.and_then(as_path).unwrap_or(uri.into())
}

/// Markdown that shows `text` as it is, whatever that holds.
pub(super) fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// An editor sends only the kinds that `initialize` has offered.
pub(super) fn server(server: acp::McpServer) -> Option<(String, Value)> {
    match server {
        acp::McpServer::Stdio(it) => {
            let env = BTreeMap::from_iter(it.env.into_iter().map(|it| (it.name, it.value)));
            Some((it.name, json!({"command": it.command, "args": it.args, "env": env})))
        }
        acp::McpServer::Http(it) => {
            let headers = BTreeMap::from_iter(it.headers.into_iter().map(|it| (it.name, it.value)));
            Some((it.name, json!({"type": "http", "url": it.url, "headers": headers})))
        }
        _ => None,
    }
}
