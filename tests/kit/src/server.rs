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

/// Answers each request with the next of its turns, after checking it as a real server would. It
/// is stricter in one way: each request must extend the last, unless told otherwise.
pub struct Server {
    pub url: String,
    log: Arc<Mutex<Log>>,
}

type Policy = dyn Fn(&Request) -> Turn + Send + Sync;

#[derive(Default)]
struct Log {
    policy: Option<Arc<Policy>>,
    is_forgetful: bool,
    turns: VecDeque<Turn>,
    requests: Vec<Request>,
    rewrites_allowed: usize,
    rejections: Vec<String>,
    connections: usize,
    free_paths: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let log = Arc::<Mutex<Log>>::default();
        let shared = Arc::downgrade(&log);
        thread::spawn(move || {
            while let (Ok((socket, _)), Some(log)) = (listener.accept(), shared.upgrade()) {
                log.lock().unwrap().connections += 1;
                thread::spawn(move || serve(&socket, &log));
            }
        });
        Self { url, log }
    }

    pub fn will(&self, turns: impl IntoIterator<Item = Turn>) {
        self.log.lock().unwrap().turns.extend(turns);
    }

    /// Has `policy` answer from now on, for sessions that run side by side. Signed reasoning still
    /// keeps each from editing its history.
    pub fn follow(&self, policy: impl Fn(&Request) -> Turn + Send + Sync + 'static) {
        self.log.lock().unwrap().policy = Some(Arc::new(policy));
    }

    /// Keeps no requests that a policy answers, for there will be too many.
    pub fn forget(&self) {
        self.log.lock().unwrap().is_forgetful = true;
    }

    /// Lets one more request begin differently from the one before it.
    pub fn allow_rewrite(&self) {
        self.log.lock().unwrap().rewrites_allowed += 1;
    }

    /// Forgets all requests after the first `count`, so that the next must extend that one.
    pub fn rewind_to(&self, count: usize) {
        self.log.lock().unwrap().requests.truncate(count);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.log.lock().unwrap().requests.last().cloned().expect("no request was made")
    }

    pub fn connections(&self) -> usize {
        self.log.lock().unwrap().connections
    }

    /// The sorted paths of the requests that asked nothing of a model.
    pub fn free_paths(&self) -> Vec<String> {
        let mut paths = self.log.lock().unwrap().free_paths.clone();
        paths.sort();
        paths
    }

    /// Why requests were rejected since this was last asked.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap().rejections)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Wakes the listener, which then finds the log gone.
        drop(std::mem::take(&mut self.log));
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Log {
    fn answer(&mut self, request: &Request) -> Turn {
        let extends = self.requests.last().is_none_or(|last| request.extends(last));
        self.requests.push(request.clone());
        let turn = validate(request).and_then(|()| {
            if !extends {
                self.rewrites_allowed =
                    self.rewrites_allowed.checked_sub(1).ok_or("history was edited")?;
            }
            self.turns.pop_front().ok_or("no request was expected".into())
        });
        turn.unwrap_or_else(|problem| self.reject(problem))
    }

    fn reject(&mut self, problem: String) -> Turn {
        self.rejections.push(problem.clone());
        Turn::error(400, json!({"type": "invalid_request_error", "message": problem}))
    }
}

fn answer(log: &Mutex<Log>, request: &Request) -> Turn {
    let mut locked = log.lock().unwrap();
    if request.json == json!({}) {
        locked.free_paths.push(request.path.clone());
        return answer_free(request);
    }
    let Some(policy) = locked.policy.clone() else { return locked.answer(request) };
    if !locked.is_forgetful {
        locked.requests.push(request.clone());
    }
    drop(locked);
    validate(request)
        .map_or_else(|problem| log.lock().unwrap().reject(problem), |()| policy(request))
}

/// Answers a GET or an empty POST. Any key will do but one with `wrong` in it.
fn answer_free(request: &Request) -> Turn {
    if request.headers.values().any(|value| value.contains("wrong")) {
        Turn::error(401, json!({"message": "Incorrect API key"}))
    } else if request.headers.contains_key("content-length") {
        Turn::error(400, json!({"message": "messages: Field required"}))
    } else {
        Turn::default().failing(Fault::Status(200, vec![], r#"{"data":[]}"#.into()))
    }
}

fn serve(socket: &TcpStream, log: &Mutex<Log>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut socket) = (BufReader::new(socket), socket);
    loop {
        let request = read_request(&mut reader)?;
        let turn = answer(log, &request);
        turn.first.iter().for_each(|action| action());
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
            let bytes = if request.is_framed() { frames::of(text) } else { text.into() };
            [format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat()
        };
        let kind = if request.is_framed() { frames::CONTENT_TYPE } else { "text/event-stream" };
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
