//! An MCP server whose tools are closures, reached over stdio or HTTP.

mod http;
mod oauth;
mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub use oauth::browse;
use serde_json::{Value, json};

use crate::eventually;

/// Clones are the same server. Each request is answered on a thread of its own.
#[derive(Clone, Default)]
pub struct Mcp(Arc<Mutex<State>>);

/// What a tool does with a call.
pub enum Answer {
    Text(String),
    /// Structured content, and the same as text.
    Json(Value),
    /// A result that says that the tool failed.
    Failure(String),
    /// Any result at all.
    Raw(Value),
    /// A JSON-RPC error.
    Error(i64, String),
    Never,
    /// Its process is killed, or its HTTP connection dropped.
    Die,
}

type Tool = Arc<dyn Fn(&Value) -> Answer + Send + Sync>;
type Action = Arc<dyn Fn() + Send + Sync>;
type Listener = Box<dyn FnMut(&Value) + Send>;

#[derive(Default)]
struct State {
    tools: Vec<(Value, Tool)>,
    page: Option<usize>,
    is_modern: bool,
    before: HashMap<String, Action>,
    received: Vec<Value>,
    /// Where notifications go.
    listeners: Vec<Listener>,
    subscription: Value,
    stdio: stdio::State,
    http: http::State,
    oauth: Option<oauth::State>,
}

impl Mcp {
    /// Adds a tool that takes any object, and does not say that it only reads.
    pub fn tool(
        &self,
        name: &str,
        run: impl Fn(&Value) -> Answer + Send + Sync + 'static,
    ) -> &Self {
        self.declare(json!({"name": name, "inputSchema": {"type": "object"}}), run)
    }

    /// Adds one that says so.
    pub fn reader(
        &self,
        name: &str,
        run: impl Fn(&Value) -> Answer + Send + Sync + 'static,
    ) -> &Self {
        let hints = json!({"readOnlyHint": true});
        self.declare(
            json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints}),
            run,
        )
    }

    /// Adds a tool that is listed as `declaration`.
    pub fn declare(
        &self,
        declaration: Value,
        run: impl Fn(&Value) -> Answer + Send + Sync + 'static,
    ) -> &Self {
        self.state().tools.push((declaration, Arc::new(run)));
        self
    }

    /// Lists so many tools at a time. With 0 the list never ends.
    pub fn paged(&self, size: usize) -> &Self {
        self.state().page = Some(size);
        self
    }

    /// Speaks only the protocol's version 2026-07-28, which has no `initialize`.
    pub fn modern(&self) -> &Self {
        self.state().is_modern = true;
        self
    }

    /// Runs `action` when a request for `method` has arrived, before answering it.
    pub fn before(&self, method: &str, action: impl Fn() + Send + Sync + 'static) -> &Self {
        self.state().before.insert(method.into(), Arc::new(action));
        self
    }

    /// Tells the clients that the tools have changed, once one is listening.
    pub fn announce_change(&self) {
        eventually("a client to listen", || (!self.state().listeners.is_empty()).then_some(()));
        let mut state = self.state();
        let mut news = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        if state.is_modern {
            news["params"] = json!({"_meta": state.subscription});
        }
        state.listeners.iter_mut().for_each(|tell| tell(&news));
    }

    /// The messages that have come with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        self.state().received.iter().filter(|it| it["method"] == method).cloned().collect()
    }

    /// The same, once there are `count`.
    pub fn await_received(&self, method: &str, count: usize) -> Vec<Value> {
        eventually(method, || Some(self.received(method)).filter(|it| it.len() >= count))
    }

    /// All messages that have come.
    pub fn messages(&self) -> Vec<Value> {
        self.state().received.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn respond(&self, message: &Value) -> Response {
        let (id, params) = (&message["id"], &message["params"]);
        let method = message["method"].as_str().unwrap_or_default();
        let (action, is_modern) = {
            let mut state = self.state();
            state.received.push(message.clone());
            (state.before.get(method).cloned(), state.is_modern)
        };
        action.iter().for_each(|action| action());
        let (info, capabilities) =
            (json!({"name": "mock", "version": "1"}), json!({"tools": {"listChanged": true}}));
        let answer = match method {
            _ if id.is_null() || method.is_empty() => return Response::None,
            "initialize" if !is_modern => Answer::Raw(json!({
                "protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info,
            })),
            "server/discover" if is_modern => Answer::Raw(json!({
                "supportedVersions": ["2026-07-28"], "capabilities": capabilities,
                "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
            })),
            "subscriptions/listen" if is_modern => {
                let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
                self.state().subscription = meta.clone();
                return Response::Message(json!({
                    "jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged",
                    "params": {"_meta": meta, "notifications": params["notifications"]},
                }));
            }
            "tools/list" => Answer::Raw(self.page(params["cursor"].as_str())),
            "tools/call" => self.call(params),
            _ => Answer::Error(-32601, "Method not found".into()),
        };
        let text = |text: &str| json!([{"type": "text", "text": text}]);
        let (key, value) = match answer {
            Answer::Text(it) => ("result", json!({"content": text(&it)})),
            Answer::Json(it) => {
                ("result", json!({"content": text(&it.to_string()), "structuredContent": it}))
            }
            Answer::Failure(it) => ("result", json!({"content": text(&it), "isError": true})),
            Answer::Raw(it) => ("result", it),
            Answer::Error(code, message) => ("error", json!({"code": code, "message": message})),
            Answer::Never => return Response::Never,
            Answer::Die => return Response::Die,
        };
        Response::Message(json!({"jsonrpc": "2.0", "id": id, key: value}))
    }

    fn page(&self, cursor: Option<&str>) -> Value {
        let (state, start) = (self.state(), cursor.map_or(0, |it| it.parse().unwrap()));
        let end = state.page.map_or(usize::MAX, |size| start + size).min(state.tools.len());
        let mut page =
            json!({"tools": Vec::from_iter(state.tools[start..end].iter().map(|it| &it.0))});
        if end < state.tools.len() {
            page["nextCursor"] = end.to_string().into();
        }
        page
    }

    fn call(&self, params: &Value) -> Answer {
        let tool = self.state().tools.iter().find(|it| it.0["name"] == params["name"]).cloned();
        tool.map_or(Answer::Error(-32602, "Unknown tool".into()), |it| it.1(&params["arguments"]))
    }
}

enum Response {
    Message(Value),
    /// It was no request.
    None,
    Never,
    Die,
}
