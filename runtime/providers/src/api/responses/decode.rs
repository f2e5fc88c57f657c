//! OpenAI Responses: streams.

use serde_json::{Map, Value};
use troupe_core::{ArgumentFormat, Block, FinishReason, ModelResponse, ToolCall, Usage};

use crate::api::{
    Decoder, Flow, finish_reason, list, object, reported_cost, string, usage_from_totals,
};
use crate::api_error::{ApiError, ErrorKind};
use crate::{Delta, DeltaSink};

#[derive(Default)]
pub(super) struct ResponsesDecoder {
    items: Vec<Value>,
    stop: Option<FinishReason>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Decoder for ResponsesDecoder {
    fn handle_event(&mut self, event: Value, on_delta: &DeltaSink) -> Result<Flow, ApiError> {
        let response = &event["response"];
        let delta = || string(&event["delta"]).to_owned();
        match string(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                on_delta(Delta::Text(delta()))
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                on_delta(Delta::Reasoning(delta()));
            }
            "response.reasoning_summary_part.added"
                if event["summary_index"].as_u64() > Some(0) =>
            {
                on_delta(Delta::Reasoning("\n\n".into()));
            }
            "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta" => {
                on_delta(Delta::CallInput(string(&event["delta"]).len()));
            }
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" => {
                return self.handle_final_event(
                    response,
                    response["status"].as_str().unwrap_or("completed"),
                );
            }
            "response.incomplete" => return self.handle_final_event(response, "incomplete"),
            "response.failed" => return self.handle_final_event(response, "failed"),
            "error" => return Err(ApiError::from_stream_event(&event)),
            _ if event["error"].is_object() => return Err(ApiError::from_stream_event(&event)),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> ModelResponse {
        let parts = || self.items.iter().flat_map(|item| list(&item["content"]));
        let refused =
            parts().any(|part| part["type"] == "refusal").then_some(FinishReason::Refused);
        let stop = refused.or(self.stop).unwrap_or(FinishReason::Finished);
        // Reasoning that is only an id cannot be replayed, nor can the ids that depend on it.
        let keep_ids = !self.items.iter().any(is_id_only_reasoning);
        let blocks = self.items.iter().filter_map(|item| item_to_block(item, stop, keep_ids));
        ModelResponse::new(blocks)
            .with_stop(stop)
            .with_usage(self.usage)
            .with_default_cost(self.cost_usd)
    }
}

impl ResponsesDecoder {
    fn handle_final_event(&mut self, response: &Value, status: &str) -> Result<Flow, ApiError> {
        self.update_usage(&response["usage"]);
        self.stop = Some(parse_stop(response, status)?);
        // The final event's output only fills gaps: some hosts send it empty, and others send no
        // other items.
        let output = list(&response["output"]);
        if output.len() > self.items.len() {
            self.items = output.to_vec();
        }
        for item in self.items.iter_mut().filter(|item| is_id_only_reasoning(item)) {
            if let Some(whole) = output.iter().find(|other| other["id"] == item["id"]) {
                *item = whole.clone();
            }
        }
        Ok(Flow::Done)
    }

    fn update_usage(&mut self, usage: &Value) {
        let number = |value: &Value| value.as_u64().unwrap_or_default();
        let details = &usage["input_tokens_details"];
        self.usage = usage_from_totals(
            number(&usage["input_tokens"]),
            number(&details["cached_tokens"]),
            number(&details["cache_write_tokens"]),
            number(&usage["output_tokens"]),
        );
        self.cost_usd = reported_cost(usage);
    }
}

fn parse_stop(response: &Value, status: &str) -> Result<FinishReason, ApiError> {
    match (status, string(&response["incomplete_details"]["reason"])) {
        ("completed", "") => Ok(FinishReason::Finished),
        _ if !response["error"].is_null() => Err(ApiError::from_stream_event(response)),
        ("failed", _) => {
            Err(finish_reason::unexpected_end(ErrorKind::Transient, "a failure, with no details"))
        }
        (_, "") => Err(finish_reason::unexpected_end(
            ErrorKind::Unusable,
            &format!("the status `{status}`"),
        )),
        (_, reason) => match finish_reason::parse(reason)? {
            FinishReason::Finished if status != "completed" => {
                Err(finish_reason::unexpected_end(ErrorKind::Unusable, reason))
            }
            stop => Ok(stop),
        },
    }
}

fn is_id_only_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
        && string(&item["encrypted_content"]).is_empty()
        && list(&item["content"]).is_empty()
}

fn item_to_block(item: &Value, stop: FinishReason, keep_ids: bool) -> Option<Block> {
    let native = |keys: &[&str]| -> Map<String, Value> {
        let kept = keys.iter().filter(|&&key| !item[key].is_null() && (keep_ids || key != "id"));
        kept.map(|&key| (key.to_owned(), item[key].clone())).collect()
    };
    let call = |form, field: &str| {
        Block::Call(ToolCall {
            id: string(&item["call_id"]).into(),
            name: string(&item["name"]).into(),
            arguments: string(&item[field]).into(),
            form,
            cut: item["status"] == "incomplete"
                || (stop == FinishReason::Cut && item["status"] != "completed"),
            native: native(&["id", "namespace"]),
        })
    };
    Some(match string(&item["type"]) {
        "reasoning" if !is_id_only_reasoning(item) => {
            Block::Reasoning { native: object(item.clone()) }
        }
        "message" => {
            let parts = list(&item["content"]).iter();
            let text = parts.flat_map(|part| [string(&part["text"]), string(&part["refusal"])]);
            Block::Text { text: text.collect(), native: native(&["id", "phase", "status"]) }
        }
        "function_call" => call(ArgumentFormat::Json, "arguments"),
        "custom_tool_call" => call(ArgumentFormat::Text, "input"),
        _ => return None,
    })
}
