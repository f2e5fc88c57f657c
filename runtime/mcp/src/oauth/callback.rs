//! The loopback server that the browser is redirected to after a login.

use std::io;
use std::net::Ipv4Addr;

use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::LoginError;
use crate::config::OAuthClient;

const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// A browser opens more connections than it uses.
const MAX_CONNECTIONS: usize = 64;

pub(super) struct CallbackServer {
    listener: TcpListener,
    url: Url,
}

impl CallbackServer {
    pub(super) async fn listen(client: &OAuthClient) -> io::Result<Self> {
        let port = client.callback_port;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on port {port}: {error}"))
        })?;
        // A client that was registered by hand for Claude Code has `localhost` in its redirect URL.
        let host = if port == 0 { "127.0.0.1" } else { "localhost" };
        let url = format!("http://{host}:{}/callback", listener.local_addr()?.port());
        Ok(Self { listener, url: url.parse().map_err(io::Error::other)? })
    }

    pub(super) fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Waits for the browser to return from the login `page`, and returns the URL that it was
    /// redirected to.
    pub(super) async fn wait_for_redirect(self, page: &Url) -> Result<Url, LoginError> {
        let state = query_parameter(page, "state");
        let mut connections = JoinSet::new();
        let redirect = loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (stream, _) = accepted?;
                    connections.spawn(handle_connection(stream, self.url.clone(), state.clone()));
                }
                Some(finished) = connections.join_next() => if let Ok(Some(redirect)) = finished {
                    break redirect;
                }
            }
        };
        match query_parameter(&redirect, "error") {
            Some(code) => Err(LoginError::Refused(
                query_parameter(&redirect, "error_description").unwrap_or(code),
            )),
            None => Ok(redirect),
        }
    }
}

/// Answers one request, and returns its URL if it has the expected `state`. Any page can send the
/// browser here, but only the login page knows the `state`.
async fn handle_connection(mut stream: TcpStream, base: Url, state: Option<String>) -> Option<Url> {
    let mut head = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request_line = head.next_line().await.ok()??;
    while !head.next_line().await.ok()??.is_empty() {}
    let url = base.join(request_line.split(' ').nth(1)?).ok()?;
    let url = (query_parameter(&url, "state") == state).then_some(url);

    let (status, body) = match url {
        Some(_) => ("200 OK", "You can close this page and go back to Troupe."),
        None => ("404 Not Found", "This is not the login that Troupe is waiting for."),
    };
    let head = format!("Content-Type: text/plain\r\nContent-Length: {}", body.len());
    let _ = stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes()).await;
    url
}

fn query_parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}
