//! Chat Completions: streams, in every vendor's variation.

use serde_json::{Map, Value};
use troupe_core::{Block, FinishReason, ModelResponse, ToolCall, Usage};

use crate::api::{
    Decoder, Flow, append, build_reply, finish_reason, list, object, reported_cost, string,
    usage_from_totals,
};
use crate::api_error::ApiError;
use crate::{Delta, DeltaSink};

/// The fields of a reasoning detail that arrive in pieces.
const STREAMED_DETAIL_FIELDS: [&str; 3] = ["text", "summary", "signature"];

#[derive(Default)]
pub(super) struct ChatDecoder {
    text: String,
    /// Plain reasoning, under the name that the vendor gave it.
    reasoning: Map<String, Value>,
    details: Vec<Map<String, Value>>,
    calls: Vec<(Option<u64>, ToolCall)>,
    stop: Option<FinishReason>,
    /// Why the response is unusable. This is reported only at the end of the stream, which carries
    /// the usage.
    error: Option<ApiError>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Decoder for ChatDecoder {
    fn handle_event(&mut self, chunk: Value, on_delta: &DeltaSink) -> Result<Flow, ApiError> {
        let choice = &chunk["choices"][0];
        self.update_usage(&choice["usage"]);
        self.update_usage(&chunk["usage"]);
        if let Some(failed) = [&chunk, choice].into_iter().find(|value| !value["error"].is_null()) {
            return Err(ApiError::from_stream_event(failed));
        }
        self.apply_delta(&choice["delta"], on_delta);
        let reason = string(&choice["finish_reason"]);
        // Qwen may send the string "null" while there is no finish reason yet.
        if matches!(reason, "" | "null") {
            return Ok(Flow::More);
        }
        match finish_reason::parse_with_native(reason, string(&choice["native_finish_reason"])) {
            Ok(stop) => {
                self.stop =
                    self.stop.filter(|&earlier| earlier != FinishReason::Finished).or(Some(stop));
            }
            Err(error) => self.error = Some(error),
        }
        // Usage often follows the finish reason.
        Ok(Flow::More)
    }

    fn handle_close(&mut self, saw_done_marker: bool) -> Result<(), ApiError> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        // Some routes give no finish reason. The response then counts as complete if all its calls
        // parse.
        let calls_are_complete =
            || self.calls.iter().all(|(_, call)| call.parse_input(None).is_ok());
        if self.stop.is_some() || (saw_done_marker && calls_are_complete()) {
            Ok(())
        } else {
            Err(ApiError::broken_stream("the stream closed before its last event"))
        }
    }

    fn finish(mut self: Box<Self>) -> ModelResponse {
        if !self.details.is_empty() {
            self.reasoning = Map::from_iter([("reasoning_details".into(), self.details.into())]);
        }
        let mut blocks = Vec::new();
        if !self.reasoning.is_empty() {
            blocks.push(Block::Reasoning { native: self.reasoning });
        }
        if !self.text.is_empty() {
            blocks.push(Block::Text { text: self.text, native: Map::new() });
        }
        blocks.extend(self.calls.into_iter().map(|(_, call)| Block::Call(call)));
        let reply = build_reply(blocks, self.stop.unwrap_or(FinishReason::Finished), self.usage);
        reply.with_default_cost(self.cost_usd)
    }
}

impl ChatDecoder {
    fn apply_delta(&mut self, delta: &Value, on_delta: &DeltaSink) {
        let non_empty = |field: &'static str| {
            Some((field, delta[field].as_str().filter(|text| !text.is_empty())?))
        };
        if let Some((field, text)) = non_empty("reasoning_content").or(non_empty("reasoning")) {
            append(&mut self.reasoning, field, text);
            on_delta(Delta::Reasoning(text.into()));
        }
        if let Some((field, text)) = non_empty("content").or(non_empty("refusal")) {
            self.text += text;
            if field == "refusal" {
                self.stop = Some(FinishReason::Refused);
            }
            on_delta(Delta::Text(text.into()));
        }
        for detail in list(&delta["reasoning_details"]) {
            self.merge_reasoning_detail(detail);
        }
        for call in list(&delta["tool_calls"]) {
            self.merge_tool_call(call, on_delta);
        }
    }

    fn merge_reasoning_detail(&mut self, fragment: &Value) {
        let is_same_detail = |last: &&mut Map<_, _>| {
            ["type", "index"].iter().all(|&key| last.get(key) == fragment.get(key))
        };
        let last = self.details.last_mut().filter(is_same_detail);
        // Encrypted details arrive whole.
        let Some(last) = last.filter(|_| fragment["data"].is_null()) else {
            return self.details.push(object(fragment.clone()));
        };
        for (key, value) in object(fragment.clone()) {
            match value {
                Value::Null => {}
                Value::String(text) if STREAMED_DETAIL_FIELDS.contains(&key.as_str()) => {
                    append(last, &key, &text)
                }
                value => {
                    last.insert(key, value);
                }
            }
        }
    }

    fn merge_tool_call(&mut self, fragment: &Value, on_delta: &DeltaSink) {
        let index = fragment["index"].as_u64();
        let id = string(&fragment["id"]);
        // Servers reuse indexes and ids, but not both at once; a missing one matches any.
        let continued = self.calls.iter().rposition(|(known_index, known)| {
            (index.is_none() || *known_index == index)
                && (id.is_empty() || known.id.is_empty() || known.id == id)
        });
        let name = string(&fragment["function"]["name"]);
        let arguments = match &fragment["function"]["arguments"] {
            whole @ Value::Object(_) => whole.to_string(),
            partial => string(partial).to_owned(),
        };
        // Without an index or an id, a name and arguments that follow complete arguments start a
        // new call.
        let starts_new_call = |known: &ToolCall| {
            let is_complete = || known.arguments.ends_with('}') && known.parse_input(None).is_ok();
            !name.is_empty() && arguments.starts_with('{') && is_complete()
        };
        let position = match continued {
            Some(position) if !starts_new_call(&self.calls[position].1) => position,
            _ => {
                self.calls.push((index, ToolCall::default()));
                self.calls.len() - 1
            }
        };

        let call = &mut self.calls[position].1;
        for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                *known = given.into();
            }
        }
        call.arguments += &arguments;
        on_delta(Delta::CallInput(arguments.len()));
        if fragment["extra_content"].is_object() {
            call.native.insert("extra_content".into(), fragment["extra_content"].clone());
        }
    }

    fn update_usage(&mut self, usage: &Value) {
        let Some(input) = usage["prompt_tokens"].as_u64() else { return };
        let details = &usage["prompt_tokens_details"];
        let first_number =
            |values: &[&Value]| values.iter().find_map(|value| value.as_u64()).unwrap_or(0);
        let cache_reads =
            [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
        // Some vendors count reasoning in the total alone.
        let output_from_total = first_number(&[&usage["total_tokens"]]).saturating_sub(input);
        let output = first_number(&[&usage["completion_tokens"]]).max(output_from_total);
        let cache_writes = first_number(&[&details["cache_write_tokens"]]);
        self.usage = usage_from_totals(input, first_number(&cache_reads), cache_writes, output);
        self.cost_usd = reported_cost(usage);
    }
}
