//! A model server on loopback that speaks all three APIs.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::validate::validate;
use crate::{Fault, Request, Turn, frames, wire};

/// A mock model server. It validates each request as a real server would, and answers with the next
/// queued turn. It is stricter in one way: each request must extend the previous one, unless
/// [`Server::allow_rewrite`] was called.
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

type Policy = dyn Fn(&Request) -> Turn + Send + Sync;

#[derive(Default)]
struct State {
    policy: Option<Arc<Policy>>,
    skips_recording: bool,
    turns: VecDeque<Turn>,
    requests: Vec<Request>,
    rewrites_allowed: usize,
    rejections: Vec<String>,
    connections: usize,
    probe_paths: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            while let (Ok((socket, _)), Some(state)) = (listener.accept(), shared.upgrade()) {
                state.lock().unwrap().connections += 1;
                thread::spawn(move || serve(&socket, &state));
            }
        });
        Self { url, state }
    }

    /// Queues `turns`, one for each coming request.
    pub fn enqueue(&self, turns: impl IntoIterator<Item = Turn>) {
        self.state.lock().unwrap().turns.extend(turns);
    }

    /// Answers every later request by calling `policy`, which suits sessions that run concurrently.
    /// Signed reasoning still stops each session from editing its history.
    pub fn respond_with(&self, policy: impl Fn(&Request) -> Turn + Send + Sync + 'static) {
        self.state.lock().unwrap().policy = Some(Arc::new(policy));
    }

    /// Stops recording the requests that a policy answers, for tests that send very many.
    pub fn stop_recording(&self) {
        self.state.lock().unwrap().skips_recording = true;
    }

    /// Allows one more request that does not extend the previous one.
    pub fn allow_rewrite(&self) {
        self.state.lock().unwrap().rewrites_allowed += 1;
    }

    /// Forgets all requests after the first `count`, so that the next must extend the last one
    /// kept.
    pub fn rewind_to(&self, count: usize) {
        self.state.lock().unwrap().requests.truncate(count);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.state.lock().unwrap().requests.last().cloned().expect("no request was made")
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// Returns the sorted paths of the probes: requests that check a key and ask nothing of a
    /// model.
    pub fn probe_paths(&self) -> Vec<String> {
        let mut paths = self.state.lock().unwrap().probe_paths.clone();
        paths.sort();
        paths
    }

    /// Returns the reasons for the requests that were rejected since the last call.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().rejections)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The connection wakes the listener thread, which finds the state gone and exits.
        drop(std::mem::take(&mut self.state));
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Turn {
        let extends = self.requests.last().is_none_or(|last| request.extends(last));
        self.requests.push(request.clone());
        self.next_turn(request, extends).unwrap_or_else(|problem| self.reject(problem))
    }

    /// Returns the next queued turn, or the reason to reject `request`.
    fn next_turn(&mut self, request: &Request, extends_previous: bool) -> Result<Turn, String> {
        validate(request)?;
        if !extends_previous {
            self.rewrites_allowed =
                self.rewrites_allowed.checked_sub(1).ok_or("history was edited")?;
        }

        self.turns.pop_front().ok_or("no request was expected".into())
    }

    fn reject(&mut self, problem: String) -> Turn {
        self.rejections.push(problem.clone());
        Turn::error(400, json!({"type": "invalid_request_error", "message": problem}))
    }
}

fn answer(state: &Mutex<State>, request: &Request) -> Turn {
    let mut locked = state.lock().unwrap();
    if request.json == json!({}) {
        locked.probe_paths.push(request.path.clone());
        return answer_probe(request);
    }

    let Some(policy) = locked.policy.clone() else { return locked.answer(request) };
    if !locked.skips_recording {
        locked.requests.push(request.clone());
    }

    drop(locked);

    match validate(request) {
        Ok(()) => policy(request),
        Err(problem) => state.lock().unwrap().reject(problem),
    }
}

/// Answers a probe, which is a GET or an empty POST. Every key is valid unless it contains `wrong`.
fn answer_probe(request: &Request) -> Turn {
    if request.headers.values().any(|value| value.contains("wrong")) {
        Turn::error(401, json!({"message": "Incorrect API key"}))
    } else if request.headers.contains_key("content-length") {
        Turn::error(400, json!({"message": "messages: Field required"}))
    } else {
        Turn::default().with_fault(Fault::Status(200, vec![], r#"{"data":[]}"#.into()))
    }
}

fn serve(mut socket: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let request = read_request(&mut reader)?;
        let turn = answer(state, &request);
        if let Some(action) = &turn.before_response {
            action();
        }

        if let Some(Fault::Status(status, headers, body)) = &turn.fault {
            let headers: String =
                headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let length = body.len();
            let response =
                format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n{body}");
            socket.write_all(response.as_bytes())?;
            continue;
        }

        let signature = request.signature(request.items().len());
        let mut events = wire::events(
            request.api,
            &turn,
            &signature,
            request.json["tools"][0]["type"] == "custom",
        );
        events.truncate(events.len() - if turn.fault.is_some() { 2 } else { 0 });
        let chunk = |text: &str| {
            let bytes = if request.is_bedrock() { frames::encode(text) } else { text.into() };
            [format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat()
        };
        let kind = if request.is_bedrock() { frames::CONTENT_TYPE } else { "text/event-stream" };
        let head = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n"
        );
        let tail = match turn.fault {
            None | Some(Fault::EndsEarly) => chunk(""),
            Some(Fault::ErrorEvent) => chunk(&wire::overload_event(request.api)),
            _ => Vec::new(),
        };
        socket.write_all(&[head.into_bytes(), chunk(&events.concat()), tail].concat())?;
        match turn.fault {
            Some(Fault::Drops) => return Ok(()),
            Some(Fault::Endless) => loop {
                thread::sleep(Duration::from_millis(10));
                socket.write_all(&chunk(": still here\n\n"))?;
            },
            _ => {}
        }
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let mut body = b"{}".to_vec();
    if !first.starts_with("GET ") {
        let length = headers.get("content-length").ok_or(io::ErrorKind::UnexpectedEof)?;
        body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body)?;
    }

    Ok(Request::new(first.split(' ').nth(1).unwrap().into(), headers, body))
}
