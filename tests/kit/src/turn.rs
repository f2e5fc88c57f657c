//! How the model server responds to one request.

use std::sync::Arc;

use serde_json::{Value, json};

/// One scripted response of the model: text, tool calls, token usage, or a fault.
#[derive(Clone, Default)]
pub struct Turn {
    pub(crate) text: String,
    /// The name and the arguments of each tool call, as they go on the wire.
    pub(crate) calls: Vec<(String, String)>,
    /// Whether the response ends at the output limit.
    pub(crate) cut: bool,
    /// A finish reason in place of the usual one.
    pub(crate) finish_reason: Option<String>,
    pub(crate) fault: Option<Fault>,
    pub(crate) call_id: Option<String>,
    pub(crate) prompt_tokens: Option<u64>,
    /// Tokens read from the cache, and tokens written to it.
    pub(crate) cache: Option<[u64; 2]>,
    pub(crate) before_response: Option<Arc<dyn Fn() + Send + Sync>>,
}

/// A way for a response to fail.
#[derive(Clone, Debug)]
pub enum Fault {
    /// An HTTP error with these headers and this body.
    Status(u16, Vec<(&'static str, &'static str)>, String),
    /// The stream ends cleanly, but without its last events.
    EndsEarly,
    /// The connection is dropped before the last events.
    Drops,
    /// An overload error replaces the last events, and the connection stays open.
    ErrorEvent,
    /// The last events never come, and the connection stays open.
    Silent,
    /// Keep-alive comments replace the last events, for ever.
    Endless,
}

impl Turn {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn script(source: &str) -> Self {
        Self::call("Script", json!({"script": source}))
    }

    pub fn call(tool: &str, input: Value) -> Self {
        Self::default().and_call(tool, input)
    }

    /// A call whose arguments need not be valid JSON.
    pub fn raw_call(tool: &str, arguments: &str) -> Self {
        Self { calls: vec![(tool.into(), arguments.into())], ..Self::default() }
    }

    pub fn error(status: u16, error: Value) -> Self {
        Self::default().with_fault(Fault::Status(
            status,
            vec![],
            json!({"error": error}).to_string(),
        ))
    }

    /// Adds another tool call to the turn.
    pub fn and_call(mut self, tool: &str, input: Value) -> Self {
        self.calls.push((tool.into(), input.to_string()));
        self
    }

    pub fn with_text(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Ends the turn at the output limit.
    pub fn truncated(self) -> Self {
        Self { cut: true, ..self }
    }

    pub fn with_finish_reason(self, reason: &str) -> Self {
        Self { finish_reason: Some(reason.into()), ..self }
    }

    pub fn with_fault(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }

    /// Gives every call in the turn this id.
    pub fn with_call_id(self, id: &str) -> Self {
        Self { call_id: Some(id.into()), ..self }
    }

    /// Reports this many uncached input tokens.
    pub fn with_prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    /// Reports this many tokens read from the cache and written to it.
    pub fn with_cache(self, read: u64, written: u64) -> Self {
        Self { cache: Some([read, written]), ..self }
    }

    /// Runs `action` when the request has arrived, before answering it.
    pub fn before_response(self, action: impl Fn() + Send + Sync + 'static) -> Self {
        Self { before_response: Some(Arc::new(action)), ..self }
    }
}

impl std::fmt::Debug for Turn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (&self.text, &self.calls, self.cut, &self.fault).fmt(f)
    }
}
