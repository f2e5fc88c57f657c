//! The mock server's streamable HTTP transport, on loopback and with sessions.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

use super::{MockMcpServer, Response};

const EVENT_STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

#[derive(Default)]
pub(super) struct State {
    pub(super) origin: Option<String>,
    sessions: HashSet<String>,
    sessions_issued: usize,
    /// The HTTP status that a request with an unknown session gets.
    expired_status: u16,
    headers: HashMap<String, String>,
}

pub(super) struct Request {
    pub(super) method: String,
    pub(super) target: String,
    pub(super) headers: HashMap<String, String>,
    pub(super) body: String,
}

/// A status, header lines that each end in CRLF, and a body.
pub(super) type HttpResponse = (u16, String, Value);

impl MockMcpServer {
    /// Starts listening if needed, and returns the server's HTTP entry for `mcpServers`.
    pub fn http(&self) -> Value {
        let mut state = self.state();
        let origin = state.http.origin.get_or_insert_with(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let server = self.clone();
            let origin = format!("http://{}", listener.local_addr().unwrap());
            thread::spawn(move || {
                for socket in listener.incoming().flatten() {
                    let server = server.clone();
                    thread::spawn(move || server.serve_socket(&socket));
                }
            });
            origin
        });
        json!({"type": "http", "url": format!("{origin}/mcp")})
    }

    /// Forgets all sessions. Later requests in those sessions get `status`; the protocol asks for
    /// 404.
    pub fn expire_sessions(&self, status: u16) {
        let http = &mut self.state().http;
        http.sessions.clear();
        http.expired_status = status;
    }

    /// Returns a header of the last message that was posted.
    pub fn header(&self, name: &str) -> Option<String> {
        self.state().http.headers.get(name).cloned()
    }

    fn serve_socket(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        loop {
            let request = read_request(&mut reader)?;
            let page = self.authorize(&request).or_else(|| self.reject_invalid(&request));
            let (status, headers, body) = match (page, request.method.as_str()) {
                (Some(page), _) => page,
                (None, "GET") => {
                    socket.write_all(EVENT_STREAM_HEAD.as_bytes())?;
                    let mut socket = socket.try_clone()?;
                    let notify = move |news: &Value| {
                        _ = socket.write_all(format!("data: {news}\n\n").as_bytes())
                    };
                    self.state().listeners.push(Box::new(notify));
                    return Ok(());
                }
                (None, "POST") => match self.post(request) {
                    (Response::Message(answer), headers) => (200, headers, answer),
                    (Response::AfterQuestion(question, response), _) => {
                        socket.write_all(
                            format!("{EVENT_STREAM_HEAD}data: {question}\n\n").as_bytes(),
                        )?;
                        let response = response.recv().map_err(io::Error::other)?;
                        return socket.write_all(format!("data: {response}\n\n").as_bytes());
                    }
                    (Response::None, _) => (202, String::new(), Value::Null),
                    (Response::Never, _) => {
                        socket.write_all(EVENT_STREAM_HEAD.as_bytes())?;
                        return io::copy(&mut reader, &mut io::sink()).map(drop);
                    }
                    (Response::Die, _) => return socket.write_all(EVENT_STREAM_HEAD.as_bytes()),
                },
                _ => (200, String::new(), Value::Null),
            };
            let body = if body.is_null() { String::new() } else { body.to_string() };
            let head = format!(
                "{headers}content-type: application/json\r\ncontent-length: {}",
                body.len()
            );
            socket.write_all(format!("HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}").as_bytes())?;
        }
    }

    /// Returns the error response for a wrong path or an unknown session.
    fn reject_invalid(&self, request: &Request) -> Option<HttpResponse> {
        let session = request.headers.get("mcp-session-id");
        let http = &self.state().http;
        let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No valid session"}});
        match session {
            _ if request.target != "/mcp" => Some((404, String::new(), Value::Null)),
            Some(id) if !http.sessions.contains(id) => {
                Some((http.expired_status, String::new(), error))
            }
            _ => None,
        }
    }

    fn post(&self, request: Request) -> (Response, String) {
        let message: Value = serde_json::from_str(&request.body).unwrap();
        let mut headers = String::new();
        {
            let http = &mut self.state().http;
            http.headers = request.headers;
            if message["method"] == "initialize" {
                http.sessions_issued += 1;
                http.sessions.insert(http.sessions_issued.to_string());
                headers = format!("mcp-session-id: {}\r\n", http.sessions_issued);
            }
        }
        (self.respond(&message), headers)
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body)?;
    let [method, target] = [0, 1].map(|index| first.split(' ').nth(index).unwrap().to_owned());
    Ok(Request { method, target, headers, body })
}
