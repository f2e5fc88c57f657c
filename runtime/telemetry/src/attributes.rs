//! The names of attributes and operations, and conversions of attribute values. The names under
//! `gen_ai` come from the GenAI semantic conventions.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};

pub(crate) const CHAT: &str = "chat";
pub(crate) const EXECUTE_TOOL: &str = "execute_tool";
pub(crate) const INVOKE_AGENT: &str = "invoke_agent";
pub(crate) const INVOKE_WORKFLOW: &str = "invoke_workflow";

pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(crate) const CONVERSATION: &str = "gen_ai.conversation.id";
pub(crate) const AGENT: &str = "gen_ai.agent.name";
pub(crate) const WORKFLOW: &str = "gen_ai.workflow.name";
pub(crate) const PROVIDER: &str = "gen_ai.provider.name";
pub(crate) const MODEL: &str = "gen_ai.request.model";
pub(crate) const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub(crate) const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub(crate) const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub(crate) const CACHE_READ: &str = "gen_ai.usage.cache_read.input_tokens";
pub(crate) const CACHE_CREATION: &str = "gen_ai.usage.cache_creation.input_tokens";
pub(crate) const TOKEN_TYPE: &str = "gen_ai.token.type";
pub(crate) const TOOL: &str = "gen_ai.tool.name";
pub(crate) const CALL: &str = "gen_ai.tool.call.id";
pub(crate) const ERROR: &str = "error.type";

pub(crate) const COST: &str = "troupe.cost_usd";
pub(crate) const PURPOSE: &str = "troupe.request.purpose";
pub(crate) const RENEWAL: &str = "cache_renewal";
pub(crate) const FOR_TOOL: &str = "tool";
pub(crate) const FLEET: &str = "troupe.fleet.id";

/// A type that can be an attribute's value.
pub(crate) trait IntoValue {
    fn into_value(self) -> Value;
}

impl IntoValue for &str {
    fn into_value(self) -> Value {
        Value::StringValue(self.into())
    }
}

impl IntoValue for u64 {
    fn into_value(self) -> Value {
        Value::IntValue(self.try_into().unwrap_or(i64::MAX))
    }
}

impl IntoValue for f64 {
    fn into_value(self) -> Value {
        Value::DoubleValue(self)
    }
}

impl IntoValue for bool {
    fn into_value(self) -> Value {
        Value::BoolValue(self)
    }
}

impl IntoValue for [&str; 1] {
    fn into_value(self) -> Value {
        let values = self.map(|text| AnyValue { value: Some(text.into_value()) }).into();
        Value::ArrayValue(ArrayValue { values })
    }
}

pub(crate) fn attribute(key: &str, value: impl IntoValue) -> KeyValue {
    let value = Some(AnyValue { value: Some(value.into_value()) });
    KeyValue { key: key.into(), value, ..KeyValue::default() }
}

pub(crate) fn text_attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match find(attributes, key)? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

pub(crate) fn number_attribute(attributes: &[KeyValue], key: &str) -> Option<f64> {
    match *find(attributes, key)? {
        Value::IntValue(number) => Some(number as f64),
        Value::DoubleValue(number) => Some(number),
        _ => None,
    }
}

fn find<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a Value> {
    attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()
}
