//! The checks that make the real APIs reject a request with a 400.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use crate::request::{list, text_of};
use crate::{Api, Request};

pub(crate) fn validate(request: &Request) -> Result<(), String> {
    let mut history =
        HistoryChecker { request, index: 0, pending_calls: VecDeque::new(), ids: HashSet::new() };
    for (index, item) in request.items().iter().enumerate() {
        history.index = index;
        let checked = match request.api {
            Api::Messages => history.check_message(item),
            Api::Responses => history.check_input_item(item),
            Api::Chat => history.check_chat_message(item),
        };
        checked.map_err(|problem| format!("item {index}: {problem}"))?;
    }

    let names = [request.tool_names(), request.late_tool_names()].concat();
    require(HashSet::<&&str>::from_iter(&names).len() == names.len(), "a tool is declared twice")?;
    let has = |field| request.json.get(field).is_some();
    let fits_bedrock = has("anthropic_version") && !has("model") && !has("stream");
    require(!request.is_bedrock() || fits_bedrock, "its fields are not those of Bedrock")?;
    let fits_vertex = request.json["anthropic_version"] == "vertex-2023-10-16"
        && request.json["stream"] == true
        && !has("model");
    require(
        !request.is_claude_on_vertex() || fits_vertex,
        "its fields are not those of Vertex AI",
    )?;
    let is_eager =
        list(&request.json["tools"]).iter().any(|tool| tool["eager_input_streaming"] == true);
    require(!request.is_bedrock() || !is_eager, "a tool has a field that Bedrock does not permit")?;
    require(history.pending_calls.is_empty(), "a call has no result")?;
    let last = request.items().last().ok_or("there are no messages")?;
    require(last["role"] != "assistant", "the last message is the assistant's")?;
    require(request.body.matches(r#""cache_control":{"#).count() <= 4, "too many cache markers")?;
    require(request.api != Api::Responses || request.json["store"] == false, "it is not stateless")
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn require_content(content: &Value) -> Result<(), String> {
    let blank_part = list(content)
        .iter()
        .any(|part| part["text"].as_str().is_some_and(|text| text.trim().is_empty()));
    let has_image = content.to_string().contains("image");
    require(!blank_part && (has_image || !text_of(content).trim().is_empty()), "empty content")
}

/// Checks a conversation item by item.
struct HistoryChecker<'a> {
    request: &'a Request,
    index: usize,
    /// The ids of the calls that have no result yet, oldest first.
    pending_calls: VecDeque<String>,
    ids: HashSet<String>,
}

impl HistoryChecker<'_> {
    fn check_message(&mut self, message: &Value) -> Result<(), String> {
        let blocks = list(&message["content"]);
        let last = blocks.last().ok_or("a message is empty")?;
        if message["role"] == "system" {
            let [before, after] =
                [self.index - 1, self.index + 1].map(|index| self.request.items().get(index));
            let betas = self.request.headers.get("anthropic-beta");
            require(
                betas.is_some_and(|betas| betas.contains("inline-tools-2026-09-15")),
                "no beta",
            )?;
            require(
                before.is_some_and(|previous| previous["role"] == "user"),
                "tools follow no user turn",
            )?;
            require(
                after.is_none_or(|next| next["role"] == "assistant"),
                "no reply follows tools",
            )?;
        }

        require(last["type"] != "thinking", "a message ends in thinking")?;
        if message["role"] == "assistant" {
            self.require_no_pending_calls()?;
        }

        for block in blocks {
            match block["type"].as_str().unwrap() {
                "thinking" => self.check_signature(&block["signature"])?,
                "tool_use" => {
                    self.check_call(&block["id"], &block["name"], &block["input"].to_string())?
                }
                "tool_result" => self.check_result(&block["tool_use_id"], &block["content"])?,
                "text" => require_content(block).and_then(|()| self.require_no_pending_calls())?,
                _ => {}
            }
        }

        Ok(())
    }

    fn check_input_item(&mut self, item: &Value) -> Result<(), String> {
        match item["type"].as_str().unwrap() {
            "reasoning" => {
                let next =
                    self.request.items().get(self.index + 1).ok_or("reasoning comes last")?;
                require(next.get("id").is_some(), "reasoning lacks the item that followed it")?;
                self.check_signature(&item["encrypted_content"])
            }
            "function_call" => self.check_call(
                &item["call_id"],
                &item["name"],
                item["arguments"].as_str().unwrap(),
            ),
            "custom_tool_call" => self.check_call(&item["call_id"], &item["name"], "{}"),
            "function_call_output" | "custom_tool_call_output" => {
                let call =
                    self.request.items().iter().find(|other| other["call_id"] == item["call_id"]);
                let kind = format!("{}_output", call.unwrap()["type"].as_str().unwrap());
                require(item["type"] == kind.as_str(), "a result is not of its call's kind")?;
                self.check_result(&item["call_id"], &item["output"])
            }
            "additional_tools" => self.require_no_pending_calls(),
            _ => require_content(&item["content"]).and_then(|()| self.require_no_pending_calls()),
        }
    }

    fn check_chat_message(&mut self, message: &Value) -> Result<(), String> {
        if message["role"] == "tool" {
            return self.check_result(&message["tool_call_id"], &message["content"]);
        }

        self.require_no_pending_calls()?;
        if message.get("tools").is_some() {
            return require(message.get("content").is_none(), "late tools come with content");
        }
        if message["reasoning_content"].as_str().is_some_and(|reasoning| !reasoning.is_empty()) {
            self.check_signature(&message["reasoning_content"])?;
        }

        for call in list(&message["tool_calls"]) {
            let function = &call["function"];
            self.check_call(
                &call["id"],
                &function["name"],
                function["arguments"].as_str().unwrap(),
            )?;
        }
        if self.pending_calls.is_empty() { require_content(&message["content"]) } else { Ok(()) }
    }

    fn check_call(&mut self, id: &Value, name: &Value, arguments: &str) -> Result<(), String> {
        let is_plain = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let id = id.as_str().unwrap();
        require(is_plain(id) || (self.request.api == Api::Chat && !id.is_empty()), "a bad id")?;
        require(is_plain(name.as_str().unwrap()), "a bad tool name")?;
        require(self.ids.insert(id.into()), "a call id is repeated")?;
        let input = serde_json::from_str::<Value>(arguments);
        require(input.is_ok_and(|input| input.is_object()), "arguments are not a JSON object")?;
        self.pending_calls.push_back(id.into());
        Ok(())
    }

    fn check_result(&mut self, id: &Value, content: &Value) -> Result<(), String> {
        require(self.pending_calls.pop_front().as_deref() == id.as_str(), "a result has no call")?;
        require_content(content)
    }

    fn require_no_pending_calls(&self) -> Result<(), String> {
        require(self.pending_calls.is_empty(), "a call's result does not follow it")
    }

    fn check_signature(&self, signature: &Value) -> Result<(), String> {
        let matches = *signature == self.request.signature(self.index);
        require(matches, "the signature is bound to a different conversation")
    }
}
