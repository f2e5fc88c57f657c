//! Anthropic Messages: streams.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use troupe_core::{Block, FinishReason, ModelResponse, ToolCall, Usage};

use crate::api::{
    Decoder, Flow, append, build_reply, finish_reason, object, reported_cost, string,
};
use crate::api_error::ApiError;
use crate::{Delta, DeltaSink};

#[derive(Default)]
pub(super) struct MessagesDecoder {
    blocks: BTreeMap<u64, Block>,
    stop: Option<FinishReason>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Decoder for MessagesDecoder {
    fn handle_event(&mut self, event: Value, on_delta: &DeltaSink) -> Result<Flow, ApiError> {
        let index = event["index"].as_u64().unwrap_or_default();
        match string(&event["type"]) {
            "message_start" => self.update_usage(&event["message"]["usage"]),
            "content_block_start" => self.start_block(index, &event["content_block"]),
            "content_block_delta" => self.apply_delta(index, &event["delta"], on_delta),
            "message_delta" => {
                self.update_usage(&event["usage"]);
                self.record_stop(&event["delta"])?;
            }
            "message_stop" => return Ok(Flow::Done),
            "error" => return Err(ApiError::from_stream_event(&event)),
            _ if event["error"].is_object() => return Err(ApiError::from_stream_event(&event)),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> ModelResponse {
        let blocks = self.blocks.into_values().collect();
        build_reply(blocks, self.stop.unwrap_or(FinishReason::Finished), self.usage)
            .with_default_cost(self.cost_usd)
    }
}

impl MessagesDecoder {
    fn start_block(&mut self, index: u64, block: &Value) {
        let block = match string(&block["type"]) {
            "text" => Block::Text { text: string(&block["text"]).into(), native: Map::new() },
            "thinking" | "redacted_thinking" => Block::Reasoning { native: object(block.clone()) },
            "tool_use" => Block::Call(ToolCall {
                id: string(&block["id"]).into(),
                name: string(&block["name"]).into(),
                ..ToolCall::default()
            }),
            _ => return,
        };
        self.blocks.insert(index, block);
    }

    fn apply_delta(&mut self, index: u64, delta: &Value, on_delta: &DeltaSink) {
        match (self.blocks.get_mut(&index), string(&delta["type"])) {
            (Some(Block::Text { text, .. }), "text_delta") => {
                *text += string(&delta["text"]);
                on_delta(Delta::Text(string(&delta["text"]).into()));
            }
            (Some(Block::Reasoning { native }), "thinking_delta") => {
                append(native, "thinking", string(&delta["thinking"]));
                on_delta(Delta::Reasoning(string(&delta["thinking"]).into()));
            }
            (Some(Block::Reasoning { native }), "signature_delta") => {
                append(native, "signature", string(&delta["signature"]));
            }
            (Some(Block::Call(call)), "input_json_delta") => {
                let input = string(&delta["partial_json"]);
                call.arguments += input;
                on_delta(Delta::CallInput(input.len()));
            }
            _ => {}
        }
    }

    fn record_stop(&mut self, delta: &Value) -> Result<(), ApiError> {
        let reason = string(&delta["stop_reason"]);
        if reason.is_empty() {
            return Ok(());
        }
        let stop = finish_reason::parse(reason)?;
        if stop == FinishReason::Refused {
            let text = string(&delta["stop_details"]["explanation"]).into();
            self.blocks.insert(u64::MAX, Block::Text { text, native: Map::new() });
        }
        self.stop = self.stop.filter(|&earlier| earlier != FinishReason::Finished).or(Some(stop));
        Ok(())
    }

    /// The counts are running totals, and any may be missing.
    fn update_usage(&mut self, usage: &Value) {
        for (count, name) in [
            (&mut self.usage.input_tokens, "input_tokens"),
            (&mut self.usage.output_tokens, "output_tokens"),
            (&mut self.usage.cache_read_input_tokens, "cache_read_input_tokens"),
            (&mut self.usage.cache_creation_input_tokens, "cache_creation_input_tokens"),
        ] {
            *count = usage[name].as_u64().unwrap_or(*count);
        }
        self.cost_usd = reported_cost(usage).or(self.cost_usd);
    }
}
