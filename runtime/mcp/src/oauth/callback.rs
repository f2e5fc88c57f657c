//! The page on loopback that the browser is sent back to.

use std::io;
use std::net::Ipv4Addr;

use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::LoginError;
use crate::config::OAuthClient;

const MOST_BYTES: u64 = 64 << 10;
/// A browser opens more connections than it uses.
const MOST_VISITS: usize = 64;

pub(super) struct Callback {
    listener: TcpListener,
    url: Url,
}

impl Callback {
    pub(super) async fn listen(client: &OAuthClient) -> io::Result<Self> {
        let wanted = client.callback_port;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on port {wanted}: {error}"))
        })?;
        // A client that was registered by hand for Claude Code has the name.
        let host = if wanted == 0 { "127.0.0.1" } else { "localhost" };
        let url = format!("http://{host}:{}/callback", listener.local_addr()?.port());
        Ok(Self { listener, url: url.parse().map_err(io::Error::other)? })
    }

    pub(super) fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Waits for the browser to come back from `page`, and gives the URL that it came to.
    pub(super) async fn answer_to(self, page: &Url) -> Result<Url, LoginError> {
        let (mut visits, state) = (JoinSet::new(), field(page, "state"));
        let answer = loop {
            tokio::select! {
                visitor = self.listener.accept(), if visits.len() < MOST_VISITS => {
                    visits.spawn(receive(visitor?.0, self.url.clone(), state.clone()));
                }
                Some(visit) = visits.join_next() => if let Ok(Some(answer)) = visit {
                    break answer;
                }
            }
        };
        match field(&answer, "error") {
            Some(code) => {
                Err(LoginError::Refused(field(&answer, "error_description").unwrap_or(code)))
            }
            None => Ok(answer),
        }
    }
}

/// Any page can send the browser here, but only the right one knows the `state`.
async fn receive(mut stream: TcpStream, base: Url, state: Option<String>) -> Option<Url> {
    let mut head = BufReader::new((&mut stream).take(MOST_BYTES)).lines();
    let first = head.next_line().await.ok()??;
    while !head.next_line().await.ok()??.is_empty() {}
    let url =
        Some(base.join(first.split(' ').nth(1)?).ok()?).filter(|it| field(it, "state") == state);
    let (status, words) = match url {
        Some(_) => ("200 OK", "You can close this page and go back to Troupe."),
        None => ("404 Not Found", "This is not the login that Troupe is waiting for."),
    };
    let head = format!("Content-Type: text/plain\r\nContent-Length: {}", words.len());
    let _ =
        stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{words}").as_bytes()).await;
    url
}

fn field(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}
