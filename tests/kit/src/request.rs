//! A request as the model server received it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{Api, Turn};

const CACHE_MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;
const BEDROCK_STREAM_PATH: &str = "invoke-with-response-stream";
const VERTEX_STREAM_METHOD: &str = ":streamRawPredict";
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
            Some("messages" | BEDROCK_STREAM_PATH) => Api::Messages,
            Some(last) if last.ends_with(VERTEX_STREAM_METHOD) => Api::Messages,
            Some("responses") => Api::Responses,
            _ => Api::Chat,
        };
        let body = String::from_utf8(body).unwrap();
        let json = serde_json::from_str(&body.replace(CACHE_MARKER, "")).unwrap();
        Self { api, path, headers, body, json }
    }

    /// Whether the request is for Bedrock's runtime endpoint.
    pub(crate) fn is_bedrock(&self) -> bool {
        self.path.ends_with(BEDROCK_STREAM_PATH)
    }

    /// Whether the request is for Claude on Vertex AI.
    pub(crate) fn is_claude_on_vertex(&self) -> bool {
        self.path.ends_with(VERTEX_STREAM_METHOD)
    }

    /// Returns the conversation: the messages, or the input items on the Responses API.
    pub fn items(&self) -> &[Value] {
        list(&self.json[if self.api == Api::Responses { "input" } else { "messages" }])
    }

    /// Whether this request equals `earlier` byte for byte, apart from added items at the end.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.cached_part().starts_with(earlier.cached_part().strip_suffix("]}").unwrap())
    }

    /// Returns the output limit, which may change without breaking the prompt cache.
    pub fn max_tokens(&self) -> Option<u64> {
        OUTPUT_LIMITS.iter().find_map(|&field| self.json[field].as_u64())
    }

    /// Returns the body without the parts that a prompt cache ignores: markers and the output
    /// limit.
    pub fn cached_part(&self) -> String {
        let mut body = self.body.replace(CACHE_MARKER, "");
        for field in OUTPUT_LIMITS {
            let limit = format!("\"{field}\":{},", self.json[field]);
            body = body.replacen(&limit, "", 1);
        }

        body
    }

    pub fn tool_names(&self) -> Vec<&str> {
        // The search that OpenAI runs itself has no name.
        let tools = list(&self.json["tools"]).iter().filter(|tool| tool["type"] != "web_search");
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
    }

    /// Returns the tools that are declared among the messages, in the format of any API.
    pub fn late_tool_names(&self) -> Vec<&str> {
        let tools = self.items().iter().flat_map(|item| {
            let added = list(&item["content"]).iter().map(|block| &block["tool"]["definition"]);
            list(&item["tools"]).iter().chain(added)
        });
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// Returns the session's first prompt, without the runtime's notes.
    pub fn prompt(&self) -> String {
        let first = self.items().iter().find(|item| item["role"] == "user").unwrap();
        // A git status that arrives late comes after the prompt.
        let text = text_of(first);
        let outside = text.split("</runtime>").filter_map(|part| part.split("<runtime>").next());
        outside.map(str::trim).filter(|part| !part.is_empty()).last().unwrap_or_default().into()
    }

    /// Returns the number of the response that this request asks for. A session's first is 1.
    pub fn turn(&self) -> usize {
        let is_response = |item: &&Value| match self.api {
            Api::Responses => item["type"] == "reasoning",
            _ => item["role"] == "assistant",
        };
        self.items().iter().filter(is_response).count() + 1
    }

    /// Returns the text of every tool result, oldest first.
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

    /// Returns the text of everything that follows the model's last response.
    pub fn latest_input(&self) -> String {
        let is_input = |item: &&Value| {
            item["role"].is_string() && item["role"] != "assistant" || item.get("output").is_some()
        };
        let input_count = self.items().iter().rev().take_while(is_input).count();
        Vec::from_iter(self.items()[self.items().len() - input_count..].iter().map(text_of))
            .join("\n")
    }

    /// Returns the signature of reasoning that follows the first `items` items: a hash of
    /// everything before that reasoning.
    pub(crate) fn signature(&self, items: usize) -> String {
        let mut hasher = DefaultHasher::new();
        for field in ["model", "system", "instructions", "tools"] {
            self.json[field].to_string().hash(&mut hasher);
        }

        for item in &self.items()[..items] {
            item.to_string().hash(&mut hasher);
        }

        format!("signed-{:x}", hasher.finish())
    }

    /// Returns the number of the task, if this request belongs to a trial.
    pub fn task_number(&self) -> Option<usize> {
        self.prompt().rsplit_once("task-")?.1.strip_suffix('.')?.parse().ok()
    }

    /// Returns the next turn of a trial. The first turn writes a right or a wrong answer.
    pub fn trial_turn(&self, is_right: bool) -> Turn {
        let answer =
            if is_right { format!("clue-of-{}", self.task_number().unwrap()) } else { "?".into() };
        match self.turn() {
            1 => Turn::script(&format!(
                r"await tools.Create({{file_path: 'answer.txt', content: '{answer}\n'}})"
            )),
            _ => Turn::text("done"),
        }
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
