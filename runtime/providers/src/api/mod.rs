//! The three wire formats. Each encodes messages one at a time, and decodes events one at a time.

mod chat;
mod finish;
mod messages;
mod responses;

use serde_json::{Map, Value};
use troupe_core::model::{Api, Profile};
use troupe_core::rules::ModelOutput;
use troupe_core::{Block, Reply, Stop, ToolSpec, Usage, UserTurn};

use crate::Live;
use crate::body::{Answer, Items, Target};
use crate::problem::Problem;

pub(crate) fn dialect(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Messages => &messages::Messages,
        Api::Responses => &responses::Responses,
        Api::Chat => &chat::Chat,
    }
}

/// How one API spells a request.
pub(crate) trait Dialect: Sync {
    fn url(&self, base: &str) -> String;

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The body's fields but for its list of messages. Null ones are left out.
    fn fields(&self, target: &Target<'_>) -> Map<String, Value>;

    /// How much a response may have when only the profile limits it.
    fn output(&self, _: &troupe_core::Setup, profile: &Profile) -> ModelOutput {
        ModelOutput::of(profile)
    }

    /// The name of that list.
    fn list_field(&self) -> &'static str {
        "messages"
    }

    /// What the list begins with.
    fn opening(&self, _: &Target<'_>, _: &mut Items) {}

    fn user(&self, target: &Target<'_>, answers: &[Answer<'_>], turn: &UserTurn, out: &mut Items);

    /// `blocks` is not empty, and holds nothing that the API would reject.
    fn assistant(&self, target: &Target<'_>, blocks: Vec<Block>, out: &mut Items);

    /// Declares more tools, right after a turn of the user's.
    fn declare(&self, target: &Target<'_>, tools: &[ToolSpec], out: &mut Items);

    /// The `anthropic-beta` that such a declaration needs.
    fn late_tools_beta(&self) -> Option<&'static str> {
        None
    }

    /// Whether only a response may follow such a declaration.
    fn declaration_needs_reply(&self) -> bool {
        false
    }

    fn allows_id(&self, id: &str) -> bool;

    fn has_raw_tools(&self) -> bool {
        false
    }

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Gathers one response. Unknown events and fields are ignored.
pub(crate) trait Decoder: Send {
    fn event(&mut self, event: Value, live: &Live) -> Result<Flow, Problem>;

    /// The stream is over although no event said so. `marked` tells whether `[DONE]` ended it.
    fn closed(&mut self, _marked: bool) -> Result<(), Problem> {
        Err(Problem::broken("the stream closed before its last event"))
    }

    /// What has been gathered.
    fn finish(self: Box<Self>) -> Reply;
}

pub(crate) enum Flow {
    More,
    Done,
}

fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// A string field, where missing and null count as empty.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a fragment to the string field `key`.
fn append(fields: &mut Map<String, Value>, key: &str, fragment: &str) {
    match fields.get_mut(key) {
        Some(Value::String(text)) => text.push_str(fragment),
        _ => drop(fields.insert(key.into(), fragment.into())),
    }
}

/// Counts from an API whose input total includes what was cached.
fn inclusive_usage(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Usage {
    Usage {
        input_tokens: input.saturating_sub(cache_read).saturating_sub(cache_write),
        output_tokens: output,
        cache_read_input_tokens: cache_read,
        cache_creation_input_tokens: cache_write,
    }
}

/// The cost in US dollars that a gateway puts in `usage`.
fn reported_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| value.as_f64().filter(|&cost| cost >= 0.0);
    if usage["is_byok"] != true {
        return dollars(&usage["cost"]);
    }
    // With the user's own key, `cost` is only OpenRouter's fee, and the model's vendor bills the rest.
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"])?;
    Some(upstream + dollars(&usage["cost"]).unwrap_or(0.0))
}

/// A call that ends a cut response is cut, even if a server has repaired its JSON.
fn reply(mut blocks: Vec<Block>, stop: Stop, usage: Usage) -> Reply {
    if let (Stop::Cut, Some(Block::Call(call))) = (stop, blocks.last_mut()) {
        call.cut = true;
    }
    Reply::new(blocks).ended(stop).used(usage)
}

fn is_plain_id(id: &str, longest: usize) -> bool {
    id.len() <= longest && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}
