//! A request as the server received it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::Api;

const MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;
const FRAMED: &str = "invoke-with-response-stream";
const OUTPUT_LIMITS: [&str; 2] = ["max_tokens", "max_output_tokens"];

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// The body without its cache markers.
    pub json: Value,
}

impl Request {
    pub fn new(path: String, headers: HashMap<String, String>, body: Vec<u8>) -> Self {
        let api = match path.split('?').next().unwrap().rsplit('/').next() {
            Some("messages" | FRAMED) => Api::Messages,
            Some("responses") => Api::Responses,
            _ => Api::Chat,
        };
        let body = String::from_utf8(body).unwrap();
        Self {
            api,
            path,
            headers,
            json: serde_json::from_str(&body.replace(MARKER, "")).unwrap(),
            body,
        }
    }

    /// Whether it is for Bedrock's runtime endpoint.
    pub(crate) fn is_framed(&self) -> bool {
        self.path.ends_with(FRAMED)
    }

    pub fn items(&self) -> &[Value] {
        list(&self.json[if self.api == Api::Responses { "input" } else { "messages" }])
    }

    /// Whether this is `earlier`, byte for byte, with more at the end of its list.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.cached_part().starts_with(earlier.cached_part().strip_suffix("]}").unwrap())
    }

    /// The output limit, which may change without cost.
    pub fn max_tokens(&self) -> Option<u64> {
        OUTPUT_LIMITS.iter().find_map(|&field| self.json[field].as_u64())
    }

    /// The body, less what may change at no cost to a cache.
    pub fn cached_part(&self) -> String {
        let limits = OUTPUT_LIMITS.map(|field| format!("\"{field}\":{},", self.json[field]));
        limits.iter().fold(self.body.replace(MARKER, ""), |body, limit| body.replacen(limit, "", 1))
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = list(&self.json["tools"]).iter();
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
    }

    /// The tools that are declared among the messages, in any API's way.
    pub fn late_tool_names(&self) -> Vec<&str> {
        let tools = self.items().iter().flat_map(|item| {
            let added = list(&item["content"]).iter().map(|block| &block["tool"]["definition"]);
            list(&item["tools"]).iter().chain(added)
        });
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// The session's first prompt.
    pub fn prompt(&self) -> String {
        let first = self.items().iter().find(|item| item["role"] == "user").unwrap();
        // A git status that is late follows it.
        let text = text_of(first);
        let outside = text.split("</runtime>").filter_map(|part| part.split("<runtime>").next());
        outside.map(str::trim).filter(|it| !it.is_empty()).last().unwrap_or_default().into()
    }

    /// Which of its session's responses this asks for, from 1.
    pub fn turn(&self) -> usize {
        let is_response = |item: &&Value| match self.api {
            Api::Responses => item["type"] == "reasoning",
            _ => item["role"] == "assistant",
        };
        self.items().iter().filter(is_response).count() + 1
    }

    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<String> {
        let blocks =
            self.items().iter().flat_map(|item| [item].into_iter().chain(list(&item["content"])));
        let is_result = |block: &&Value| {
            block["role"] == "tool"
                || block["type"] == "tool_result"
                || block.get("output").is_some()
        };
        blocks.filter(is_result).map(text_of).collect()
    }

    /// The text of all that follows the model's last response.
    pub fn news(&self) -> String {
        let is_ours = |item: &&Value| {
            item["role"].is_string() && item["role"] != "assistant" || item.get("output").is_some()
        };
        let ours = self.items().iter().rev().take_while(is_ours).count();
        Vec::from_iter(self.items()[self.items().len() - ours..].iter().map(text_of)).join("\n")
    }

    /// What reasoning is signed with when it follows the first `items`: a hash of all before it.
    pub(crate) fn signature(&self, items: usize) -> String {
        let mut hasher = DefaultHasher::new();
        for field in ["model", "system", "instructions", "tools"] {
            self.json[field].to_string().hash(&mut hasher);
        }
        self.items()[..items].iter().for_each(|item| item.to_string().hash(&mut hasher));
        format!("signed-{:x}", hasher.finish())
    }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(text_of)).join("\n"),
        _ => ["text", "content", "output"]
            .iter()
            .find_map(|key| value.get(key))
            .map(text_of)
            .unwrap_or_default(),
    }
}
