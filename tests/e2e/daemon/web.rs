//! The daemon's TCP port, and the requests that it refuses.

use std::io::{Read, Write};
use std::net::TcpStream;

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};
use troupe_testkit::assert_has;

use super::*;
use crate::world;

struct Port {
    address: String,
    token: String,
    _daemon: Daemon,
}

impl Port {
    fn start(world: &World, flags: &[&str]) -> Self {
        let _daemon = world.start_daemon(flags);
        let credentials = world.run(&["daemon", "token"]).json();
        let [address, token] =
            ["address", "token"].map(|field| credentials[field].as_str().unwrap().into());
        Self { address, token, _daemon }
    }

    /// Returns the HTTP status if the upgrade is refused.
    fn upgrade(&self, headers: &[(&'static str, &str)]) -> Result<WebSocket<TcpStream>, u16> {
        let mut request = format!("ws://{}/", self.address).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        match tungstenite::client(request, TcpStream::connect(&self.address).unwrap()) {
            Ok((socket, _)) => Ok(socket),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn connect(&self) -> WebSocket<TcpStream> {
        self.upgrade(&[("authorization", &format!("Bearer {}", self.token))]).unwrap()
    }

    fn http(&self, start: &str, host: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let head = format!("{start} HTTP/1.1\r\nhost: {host}\r\nconnection: close");
        write!(stream, "{head}\r\ncontent-length: {length}\r\n\r\n{body}").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).map(|_| response).unwrap()
    }
}

fn call(socket: &mut WebSocket<TcpStream>, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    socket.send(request.to_string().into()).unwrap();
    socket.read().unwrap().to_text().unwrap().parse().unwrap()
}

#[test]
fn a_token_carries_its_makers_context_and_makes_no_other() {
    let world = world();
    let port = Port::start(&world, &[]);
    let list = format!("troupe, token.{}", port.token);
    let mut socket = port.upgrade(&[("sec-websocket-protocol", &list)]).unwrap();
    assert_eq!(
        call(&mut socket, "hello", json!({"protocol": 1}))["result"]["cwd"],
        json!(world.project)
    );
    let opened = call(&mut socket, "session.open", json!({"options": session_options()}));
    world.server.enqueue([crate::done()]);
    let prompt = json!({"session_id": opened["result"]["session_id"], "prompt": {"text": "go"}});
    assert_eq!(call(&mut socket, "session.prompt", prompt)["result"]["answer"], "done");
    assert_eq!(call(&mut socket, "daemon.token", json!({}))["error"]["data"]["kind"], "forbidden");
    assert!(!world.sh("grep -rh '' ~/.troupe -D skip").contains(&port.token));
}

#[test]
fn a_wrong_token_a_foreign_origin_and_a_foreign_host_are_refused() {
    let world = world();
    let port = Port::start(&world, &["--allow-origin", "https://app.example"]);
    let bearer = format!("Bearer {}", port.token);
    let own = format!("http://{}", port.address);
    let status = |headers: &[_]| port.upgrade(headers).err().unwrap_or(101);
    assert_eq!(status(&[]), 401);
    for wrong in ["Bearer", "Bearer 0", &bearer[..bearer.len() - 1], &port.token] {
        assert_eq!(status(&[("authorization", wrong), ("origin", &own)]), 401, "{wrong}");
    }
    assert_eq!(status(&[("sec-websocket-protocol", "troupe, token.")]), 401);
    for (name, value, expected) in [
        ("origin", &*own, 101),
        ("origin", "https://app.example", 101),
        ("origin", "https://evil.example", 403),
        ("origin", "http://app.example", 403),
        ("origin", "https://app.example.evil.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("host", "localhost:9999", 101),
        ("host", "[::1]:9999", 101),
        ("host", "evil.example", 403),
        ("host", "127.0.0.1.evil.example", 403),
    ] {
        assert_eq!(status(&[("authorization", &bearer), (name, value)]), expected, "{value}");
    }
    assert_has!(port.http("GET /", "evil.example", ""), " 403 ", "The Host must be");
    world.run(&["daemon", "stop"]).expect(0);
    world.run(&["daemon", "start", "--listen", &port.address]).expect(0);
    assert_eq!(status(&[("authorization", &bearer)]), 401);
}

#[test]
fn an_oversized_or_binary_frame_is_refused_with_its_code() {
    let world = world();
    let port = Port::start(&world, &[]);
    let oversized = (Message::text("x".repeat(17 << 20)), "at most 16 MiB", 1009);
    for (message, words, code) in [oversized, (Message::binary("{}"), "send text", 1003)] {
        let mut socket = port.connect();
        socket.send(message).unwrap();
        assert_has!(socket.read().unwrap(), words);
        let Message::Close(Some(frame)) = socket.read().unwrap() else { panic!("no close frame") };
        assert_eq!(u16::from(frame.code), code);
    }
    assert_eq!(call(&mut port.connect(), "daemon.status", json!({}))["result"]["protocol"], 1);
}

#[test]
fn the_pages_link_works_once_and_is_never_on_a_command_line() {
    let world = world();
    let port = Port::start(&world, &[]);
    world.write("browser", "#!/bin/sh\necho \"$@\" > opened");
    world.sh("chmod +x browser");
    let mut open = world.troupe(&["daemon", "open"]);
    let open =
        troupe_testkit::RunningProcess::start(open.env("BROWSER", world.path("browser"))).wait();
    let ticket = open.expect(0).stdout.trim_end().rsplit_once("#ticket=").unwrap().1.to_owned();
    let file = world.await_line("opened");
    assert!(!file.contains(&ticket) && std::fs::read_to_string(file).unwrap().contains(&ticket));

    assert_eq!(port.upgrade(&[("authorization", &format!("Bearer {ticket}"))]).err(), Some(401));
    let redeemed = port.http("POST /token", "localhost", &ticket);
    let token = redeemed.rsplit_once("\r\n").unwrap().1;
    assert!(port.upgrade(&[("authorization", &format!("Bearer {token}"))]).is_ok());
    assert_has!(port.http("POST /token", "localhost", &ticket), " 401 ");
    assert_has!(port.http("GET /", "localhost", ""), " 200 ", "text/html", "default-src 'none'");
    for path in
        ["/../../../eslint.config.mjs", "/../../../sandbox/script/src/prelude.js", "/none.js"]
    {
        assert_has!(port.http(&format!("GET {path}"), "localhost", ""), " 404 ");
    }
}
