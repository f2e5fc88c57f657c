//! HTTP on the port: the page, the exchange of tickets for tokens, and the upgrade to a WebSocket.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::origin_check::OriginCheck;
use super::{page, websocket};
use crate::host::Host;
use crate::protocol::Context;
use crate::sync::TaskGroup;

/// With [`READ_TIMEOUT`], this bounds what connections that have shown no token can hold.
const MAX_UNAUTHENTICATED: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TICKET_BYTES: usize = 1024;
const SUBPROTOCOL: &str = "troupe";
const NO_TOKEN: &str = "The token is missing, wrong, or of an earlier daemon. \
                        `troupe daemon token` makes one, and `troupe daemon open` opens the page.";

type Response = hyper::Response<Full<Bytes>>;

pub(super) struct WebServer {
    host: Host,
    origin_check: OriginCheck,
    unauthenticated: Semaphore,
    /// Owns the WebSocket connections.
    connections: TaskGroup,
}

impl WebServer {
    pub(super) fn new(host: Host, origin_check: OriginCheck, connections: TaskGroup) -> Self {
        Self {
            host,
            origin_check,
            unauthenticated: Semaphore::new(MAX_UNAUTHENTICATED),
            connections,
        }
    }

    /// Serves one HTTP connection, until it closes or is upgraded.
    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream) {
        let Ok(_permit) = self.unauthenticated.try_acquire() else { return };
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(with_security_headers(server.respond(request).await)) }
        });

        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
        let _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn respond(&self, request: Request<Incoming>) -> Response {
        if let Err(reason) = self.origin_check.check(request.headers()) {
            return text_response(StatusCode::FORBIDDEN, reason);
        }

        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        match (request.method(), request.uri().path()) {
            (&Method::GET, "/") if is_upgrade => self.upgrade(request),
            (&Method::GET, "/token") => match self.authenticate(&request) {
                Some(_) => text_response(StatusCode::NO_CONTENT, ""),
                None => text_response(StatusCode::UNAUTHORIZED, NO_TOKEN),
            },
            (&Method::POST, "/token") => match self.redeem_ticket(request.into_body()).await {
                Some(token) => text_response(StatusCode::OK, &token),
                None => {
                    text_response(StatusCode::UNAUTHORIZED, "This link is used up, or too old.")
                }
            },
            (&Method::GET | &Method::HEAD, path) if let Some(file) = page::file(path) => {
                response(StatusCode::OK, file.media_type, file.bytes.into_owned())
            }
            _ => text_response(StatusCode::NOT_FOUND, "There is nothing here."),
        }
    }

    async fn redeem_ticket(&self, body: Incoming) -> Option<String> {
        let reading = Limited::new(body, MAX_TICKET_BYTES).collect();
        let Ok(Ok(body)) = timeout(READ_TIMEOUT, reading).await else { return None };
        self.host.state().tokens.redeem_ticket(str::from_utf8(&body.to_bytes()).ok()?)
    }

    /// Returns the context of the request's token, if it has a valid one.
    fn authenticate(&self, request: &Request<Incoming>) -> Option<Arc<Context>> {
        // The list of subprotocols is the only header that a browser can set on a WebSocket.
        let token = bearer_token(request)
            .or_else(|| subprotocols(request).find_map(|name| name.strip_prefix("token.")))?;
        self.host.state().tokens.authenticate(token)
    }

    fn upgrade(&self, request: Request<Incoming>) -> Response {
        let Some(context) = self.authenticate(&request) else {
            return text_response(StatusCode::UNAUTHORIZED, NO_TOKEN);
        };
        let mut response = match create_response_with_body(&request, Full::default) {
            Ok(response) => response,
            Err(error) => return text_response(StatusCode::BAD_REQUEST, &error.to_string()),
        };
        if subprotocols(&request).any(|name| name == SUBPROTOCOL) {
            let chosen = HeaderValue::from_static(SUBPROTOCOL);
            response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, chosen);
        }

        let serving = websocket::serve(self.host.clone(), context, hyper::upgrade::on(request));
        self.connections.spawn("WebSocket connection", serving);
        response
    }
}

fn bearer_token(request: &Request<Incoming>) -> Option<&str> {
    let authorization = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn subprotocols(request: &Request<Incoming>) -> impl Iterator<Item = &str> {
    let lists = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter();
    lists.flat_map(HeaderValue::to_str).flat_map(|list| list.split(',')).map(str::trim)
}

fn text_response(status: StatusCode, text: &str) -> Response {
    response(status, "text/plain; charset=utf-8", text.into())
}

fn response(status: StatusCode, media_type: &'static str, body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn with_security_headers(mut response: Response) -> Response {
    let security_headers = [
        (header::CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, the page's own POST would lose its Origin header.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in security_headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
