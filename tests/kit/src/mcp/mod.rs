//! An MCP server whose tools are closures, reached over stdio or HTTP.

mod http;
mod oauth;
mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

pub use oauth::browse;
use serde_json::{Value, json};

use crate::eventually;

/// A mock MCP server. Clones share state. Each request is answered on its own thread.
#[derive(Clone, Default)]
pub struct MockMcpServer(Arc<Mutex<State>>);

/// How a mock tool responds to a call.
pub enum MockToolResult {
    Text(String),
    /// Structured content, repeated as text.
    Json(Value),
    /// A result with `isError` set.
    Failure(String),
    /// This exact value as the result.
    Raw(Value),
    /// A JSON-RPC error.
    Error(i64, String),
    /// This exact value as the JSON-RPC error.
    RawError(Value),
    /// Asks the client with these parameters of `elicitation/create`, in the way that the protocol's
    /// version does. The client's answer is then the result's structured content.
    Elicit(Value),
    /// No response is ever sent.
    Never,
    /// The server's process is killed, or its HTTP connection is dropped.
    Die,
}

type Tool = Arc<dyn Fn(&Value) -> MockToolResult + Send + Sync>;
type Action = Arc<dyn Fn() + Send + Sync>;
type Listener = Box<dyn FnMut(&Value) + Send>;

#[derive(Default)]
struct State {
    tools: Vec<(Value, Tool)>,
    /// What answers the methods that are not about tools.
    methods: HashMap<String, Tool>,
    capabilities: Option<Value>,
    /// For each question that was asked, its call's id and where that call's response goes.
    questions: Vec<(Value, mpsc::Sender<Value>)>,
    page: Option<usize>,
    is_modern: bool,
    before: HashMap<String, Action>,
    received: Vec<Value>,
    /// One callback for each client that receives notifications.
    listeners: Vec<Listener>,
    subscription: Value,
    stdio: stdio::State,
    http: http::State,
    oauth: Option<oauth::State>,
}

impl MockMcpServer {
    /// Adds a tool that takes any object, and is not marked as read-only.
    pub fn tool(
        &self,
        name: &str,
        run: impl Fn(&Value) -> MockToolResult + Send + Sync + 'static,
    ) -> &Self {
        self.declare(json!({"name": name, "inputSchema": {"type": "object"}}), run)
    }

    /// Adds a tool that takes any object, and is marked as read-only.
    pub fn read_only_tool(
        &self,
        name: &str,
        run: impl Fn(&Value) -> MockToolResult + Send + Sync + 'static,
    ) -> &Self {
        let hints = json!({"readOnlyHint": true});
        self.declare(
            json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints}),
            run,
        )
    }

    /// Adds a tool whose entry in `tools/list` is `declaration`.
    pub fn declare(
        &self,
        declaration: Value,
        run: impl Fn(&Value) -> MockToolResult + Send + Sync + 'static,
    ) -> &Self {
        self.state().tools.push((declaration, Arc::new(run)));
        self
    }

    /// Answers the requests for `method`, given their parameters.
    pub fn method(
        &self,
        method: &str,
        run: impl Fn(&Value) -> MockToolResult + Send + Sync + 'static,
    ) -> &Self {
        self.state().methods.insert(method.into(), Arc::new(run));
        self
    }

    /// Declares these capabilities, instead of only tools.
    pub fn with_capabilities(&self, capabilities: Value) -> &Self {
        self.state().capabilities = Some(capabilities);
        self
    }

    /// Lists `size` tools on each page. With 0, the list never ends.
    pub fn with_page_size(&self, size: usize) -> &Self {
        self.state().page = Some(size);
        self
    }

    /// Speaks only the protocol's version 2026-07-28, which has no `initialize`.
    pub fn without_initialize(&self) -> &Self {
        self.state().is_modern = true;
        self
    }

    /// Runs `action` when a request for `method` has arrived, before answering it.
    pub fn on_request(&self, method: &str, action: impl Fn() + Send + Sync + 'static) -> &Self {
        self.state().before.insert(method.into(), Arc::new(action));
        self
    }

    /// Waits until a client is listening, then notifies the clients that the tools have changed.
    pub fn announce_change(&self) {
        eventually("a client to listen", || (!self.state().listeners.is_empty()).then_some(()));
        let mut state = self.state();
        let mut notification =
            json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        if state.is_modern {
            notification["params"] = json!({"_meta": state.subscription});
        }

        for notify in &mut state.listeners {
            notify(&notification);
        }
    }

    /// Returns the messages received so far with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        self.state()
            .received
            .iter()
            .filter(|message| message["method"] == method)
            .cloned()
            .collect()
    }

    /// Waits until `count` messages with this method have arrived, and returns them.
    pub fn await_received(&self, method: &str, count: usize) -> Vec<Value> {
        eventually(method, || {
            Some(self.received(method)).filter(|messages| messages.len() >= count)
        })
    }

    /// Returns all messages received so far.
    pub fn messages(&self) -> Vec<Value> {
        self.state().received.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn respond(&self, message: &Value) -> Response {
        let id = &message["id"];
        let params = &message["params"];
        let method = message["method"].as_str().unwrap_or_default();
        let (action, is_modern) = {
            let mut state = self.state();
            state.received.push(message.clone());
            (state.before.get(method).cloned(), state.is_modern)
        };
        if let Some(action) = action {
            action();
        }

        let info = json!({"name": "mock", "version": "1"});
        let capabilities = self.state().capabilities.clone();
        let capabilities = capabilities.unwrap_or(json!({"tools": {"listChanged": true}}));
        let custom = self.state().methods.get(method).cloned();
        let answer = match method {
            _ if id.is_null() => return Response::None,
            "" => return self.take_answer(message),
            _ if let Some(run) = custom => run(params),
            "initialize" if !is_modern => MockToolResult::Raw(json!({
                "protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info,
            })),
            "server/discover" if is_modern => MockToolResult::Raw(json!({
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
            "tools/list" => MockToolResult::Raw(self.page(params["cursor"].as_str())),
            "tools/call" => self.call(params),
            _ => MockToolResult::Error(-32601, "Method not found".into()),
        };
        let text = |text: &str| json!([{"type": "text", "text": text}]);
        let (key, value) = match answer {
            MockToolResult::Text(output) => ("result", json!({"content": text(&output)})),
            MockToolResult::Json(data) => {
                ("result", json!({"content": text(&data.to_string()), "structuredContent": data}))
            }
            MockToolResult::Failure(reason) => {
                ("result", json!({"content": text(&reason), "isError": true}))
            }
            MockToolResult::Raw(result) => ("result", result),
            MockToolResult::RawError(error) => ("error", error),
            MockToolResult::Error(code, message) => {
                ("error", json!({"code": code, "message": message}))
            }
            MockToolResult::Elicit(question) if !is_modern => return self.ask(id, &question),
            MockToolResult::Elicit(_) if params["requestState"] == "asked" => (
                "result",
                json!({"content": [], "structuredContent": params["inputResponses"]["q"]}),
            ),
            MockToolResult::Elicit(question) => {
                let requests = json!({"q": {"method": "elicitation/create", "params": question}});
                let result = json!({
                    "resultType": "input_required", "inputRequests": requests, "requestState": "asked",
                });
                ("result", result)
            }
            MockToolResult::Never => return Response::Never,
            MockToolResult::Die => return Response::Die,
        };
        Response::Message(json!({"jsonrpc": "2.0", "id": id, key: value}))
    }

    fn ask(&self, call: &Value, question: &Value) -> Response {
        let (sender, response) = mpsc::channel();
        let questions = &mut self.state().questions;
        let request = json!({
            "jsonrpc": "2.0", "id": questions.len(), "method": "elicitation/create", "params": question,
        });
        questions.push((call.clone(), sender));
        Response::AfterQuestion(request, response)
    }

    /// Ends the call whose question `reply` answers.
    fn take_answer(&self, reply: &Value) -> Response {
        let state = self.state();
        let question = reply["id"].as_u64().and_then(|index| state.questions.get(index as usize));
        if let Some((call, sender)) = question {
            let answer = reply.get("result").unwrap_or(&reply["error"]);
            let result = json!({"content": [], "structuredContent": answer});
            let _ = sender.send(json!({"jsonrpc": "2.0", "id": call, "result": result}));
        }
        Response::None
    }

    fn page(&self, cursor: Option<&str>) -> Value {
        let state = self.state();
        let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let end = state.page.map_or(usize::MAX, |size| start + size).min(state.tools.len());
        let mut page = json!({"tools": Vec::from_iter(state.tools[start..end].iter().map(|(declaration, _)| declaration))});
        if end < state.tools.len() {
            page["nextCursor"] = end.to_string().into();
        }

        page
    }

    fn call(&self, params: &Value) -> MockToolResult {
        let tool = self
            .state()
            .tools
            .iter()
            .find(|(declaration, _)| declaration["name"] == params["name"])
            .cloned();
        match tool {
            Some((_, run)) => run(&params["arguments"]),
            None => MockToolResult::Error(-32602, "Unknown tool".into()),
        }
    }
}

enum Response {
    Message(Value),
    /// A request to the client, and the response that follows its answer.
    AfterQuestion(Value, mpsc::Receiver<Value>),
    /// The message was not a request, so it needs no response.
    None,
    Never,
    Die,
}
