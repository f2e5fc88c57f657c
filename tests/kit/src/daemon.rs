//! A world's daemon, and a client that shares no code with it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{World, eventually, is_alive};

/// Whichever daemon the world has, which is killed when this is dropped.
pub struct Daemon {
    pub socket: PathBuf,
    context: Value,
}

impl World {
    /// For a daemon that some command is yet to start.
    pub fn daemon(&self) -> Daemon {
        let socket = self.home.join(".troupe/daemon/socket");
        Daemon { socket, context: context_of(&self.troupe(&[])) }
    }

    pub fn start_daemon(&self, flags: &[&str]) -> Daemon {
        let daemon = self.daemon();
        self.run(&[&["daemon", "start"], flags].concat()).expect(0);
        daemon
    }
}

fn context_of(command: &Command) -> Value {
    let env = command.get_envs().map(|(name, value)| (name.to_str(), value.unwrap().to_str()));
    let env = HashMap::<_, _>::from_iter(env.map(|(name, value)| (name.unwrap(), value)));
    json!({"cwd": command.get_current_dir(), "env": env})
}

impl Daemon {
    /// A connection that has not said hello.
    pub fn stranger(&self) -> Peer {
        Peer::on(UnixStream::connect(&self.socket).unwrap())
    }

    /// A client that stands where the world's commands do.
    pub fn peer(&self) -> Peer {
        let mut peer = self.stranger();
        peer.call("hello", json!({"protocol": 1, "context": self.context}));
        peer
    }

    pub fn status(&self) -> Value {
        self.stranger().call("daemon.status", json!({}))
    }

    /// Waits until a field of its status has this value.
    #[track_caller]
    pub fn await_status(&self, field: &str, value: u64) {
        eventually(field, || (self.status()[field] == value).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        let pid = self.status()["pid"].to_string();
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
        eventually("the daemon to end", || (!is_alive(&pid)).then_some(()));
        // Its other threads may still hold the socket.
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

pub struct Peer {
    stream: BufReader<UnixStream>,
    last_id: u64,
    early: HashMap<u64, Value>,
}

impl Peer {
    fn on(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream: BufReader::new(stream), last_id: 0, early: HashMap::new() }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next message, or nothing once the daemon has closed the connection.
    pub fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        (self.stream.read_line(&mut line).unwrap() > 0).then(|| line.parse().unwrap())
    }

    /// Gives the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
                + "\n",
        );
        id
    }

    pub fn response(&mut self, id: u64) -> Value {
        while !self.early.contains_key(&id) {
            let response = self.read().expect("the connection ended");
            self.early.insert(response["id"].as_u64().unwrap(), response);
        }
        self.early.remove(&id).unwrap()
    }

    /// A response that has not been taken, whichever request it is to.
    pub fn any_response(&mut self) -> Value {
        let early = self.early.keys().next().copied().and_then(|id| self.early.remove(&id));
        early.or_else(|| self.read()).expect("the connection ended")
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// The kind and the message of the fault that this must give.
    #[track_caller]
    pub fn fault(&mut self, method: &str, params: Value) -> String {
        let id = self.send(method, params);
        let response = self.response(id);
        let error = response.get("error").unwrap_or_else(|| panic!("{response}"));
        format!(
            "{}: {}",
            error["data"]["kind"].as_str().unwrap(),
            error["message"].as_str().unwrap()
        )
    }

    /// Gives the session's id.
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

    /// Whole batches of records, up to one with a record of this type.
    #[track_caller]
    pub fn records_until(&mut self, subscription: &Value, kind: &str) -> Vec<Value> {
        let mut records = Vec::<Value>::new();
        while !records.iter().any(|record| record["type"] == kind) {
            let batch = self.call("session.next", json!({"subscription": subscription}));
            assert_eq!(batch["ended"], false, "no {kind} in {records:?}");
            let updates = batch["updates"].as_array().unwrap().iter();
            records.extend(updates.filter(|it| it["seq"].is_u64()).cloned());
        }
        records
    }
}
