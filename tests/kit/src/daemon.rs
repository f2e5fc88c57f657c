//! A test's daemon, and a JSON-RPC client that shares no code with the product.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{eventually, is_alive};

/// A handle to a world's daemon. Dropping the handle kills the daemon, if it is running.
pub struct Daemon {
    pub socket: PathBuf,
    context: Value,
}

/// Returns the `context` of a `hello`: the folder, the environment and the settings of `command`.
fn hello_context(command: &Command) -> Value {
    let mut env = HashMap::new();
    for (name, value) in command.get_envs() {
        env.insert(name.to_str().unwrap(), value.unwrap().to_str());
    }

    let args = Vec::from_iter(command.get_args().map(|arg| arg.to_str().unwrap()));
    let settings =
        Vec::from_iter(args.windows(2).filter(|pair| pair[0] == "--set").map(|pair| pair[1]));
    json!({"cwd": command.get_current_dir(), "env": env, "settings": settings})
}

impl Daemon {
    /// Clients say hello with the folder and the environment of `command`.
    pub(crate) fn new(socket: PathBuf, command: &Command) -> Self {
        Self { socket, context: hello_context(command) }
    }

    /// Connects without sending `hello`.
    pub fn connect_without_hello(&self) -> RpcClient {
        RpcClient::new(UnixStream::connect(&self.socket).unwrap())
    }

    /// Connects and sends `hello`, with the folder and the environment of the world's commands.
    pub fn connect(&self) -> RpcClient {
        let mut peer = self.connect_without_hello();
        peer.call("hello", json!({"protocol": 1, "context": self.context}));
        peer
    }

    pub fn status(&self) -> Value {
        self.connect_without_hello().call("daemon.status", json!({}))
    }

    /// Waits until `field` in the daemon's status equals `value`.
    #[track_caller]
    pub fn await_status(&self, field: &str, value: u64) {
        eventually(field, || (self.status()[field] == value).then_some(()));
    }

    /// Sends `signal` to the daemon, and waits until it has exited.
    pub fn signal(&self, signal: Signal) {
        let pid = self.status()["pid"].to_string();
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
        eventually("the daemon to end", || (!is_alive(&pid)).then_some(()));
        // The daemon's other threads may still hold the socket open.
        eventually("its socket to die", || UnixStream::connect(&self.socket).err());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if UnixStream::connect(&self.socket).is_ok() {
            self.signal(Signal::KILL);
        }
    }
}

/// A blocking JSON-RPC connection to the daemon.
pub struct RpcClient {
    stream: BufReader<UnixStream>,
    last_id: u64,
    /// Responses that arrived while the client waited for another, by request id.
    unclaimed: HashMap<u64, Value>,
}

impl RpcClient {
    fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream: BufReader::new(stream), last_id: 0, unclaimed: HashMap::new() }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Returns the next message, or `None` once the daemon has closed the connection.
    pub fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        if self.stream.read_line(&mut line).unwrap() == 0 {
            return None;
        }

        Some(line.parse().unwrap())
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
                + "\n",
        );
        id
    }

    /// Waits for the response to the request `id`.
    pub fn response(&mut self, id: u64) -> Value {
        while !self.unclaimed.contains_key(&id) {
            let response = self.read().expect("the connection ended");
            self.unclaimed.insert(response["id"].as_u64().unwrap(), response);
        }

        self.unclaimed.remove(&id).unwrap()
    }

    /// Waits for the next unclaimed response to any request.
    pub fn any_response(&mut self) -> Value {
        if let Some(&id) = self.unclaimed.keys().next() {
            return self.response(id);
        }

        self.read().expect("the connection ended")
    }

    /// Waits for the result of the request `id`, and panics on an error response.
    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    /// Sends a request, and waits for its result.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// Sends a request that must fail, and returns the error as `KIND: MESSAGE`.
    #[track_caller]
    pub fn call_expecting_error(&mut self, method: &str, params: Value) -> String {
        let id = self.send(method, params);
        let response = self.response(id);
        let error = response.get("error").unwrap_or_else(|| panic!("{response}"));
        format!(
            "{}: {}",
            error["data"]["kind"].as_str().unwrap(),
            error["message"].as_str().unwrap()
        )
    }

    /// Opens a session, and returns its id.
    #[track_caller]
    pub fn open(&mut self, options: Value) -> Value {
        self.call("session.open", json!({"options": options}))["session_id"].take()
    }

    pub fn prompt(&mut self, session: &Value, text: &str) -> u64 {
        self.send("session.prompt", json!({"session_id": session, "prompt": {"text": text}}))
    }

    pub fn subscribe(&mut self, session: &Value, cursor: Value) -> Value {
        let params = json!({"session_id": session, "cursor": cursor});
        self.call("session.subscribe", params)["subscription"].take()
    }

    /// Reads batches of journal records, up to and including the batch with a record of type
    /// `kind`.
    #[track_caller]
    pub fn records_until(&mut self, subscription: &Value, kind: &str) -> Vec<Value> {
        let mut records = Vec::<Value>::new();
        while !records.iter().any(|record| record["type"] == kind) {
            let batch = self.call("session.next", json!({"subscription": subscription}));
            assert_eq!(batch["ended"], false, "no {kind} in {records:?}");

            let updates = batch["updates"].as_array().unwrap().iter();
            records.extend(updates.filter(|update| update["seq"].is_u64()).cloned());
        }

        records
    }
}
