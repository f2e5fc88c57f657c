//! HTTP on the port: the page, tickets, and the way up to the WebSocket.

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
use tokio_util::task::TaskTracker;

use super::admission::Admission;
use super::{page, websocket};
use crate::Host;
use crate::protocol::Context;

/// Connections that have shown no token yet. With the patience, this bounds what a stranger can hold.
const STRANGERS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);
const TICKET_BYTES: usize = 1024;
const SUBPROTOCOL: &str = "troupe";
const NO_TOKEN: &str = "The token is missing, wrong, or of an earlier daemon. \
                        `troupe daemon token` makes one, and `troupe daemon open` opens the page.";

type Response = hyper::Response<Full<Bytes>>;

pub(super) struct Web {
    host: Host,
    admission: Admission,
    strangers: Semaphore,
}

impl Web {
    pub(super) fn new(host: Host, admission: Admission) -> Arc<Self> {
        Arc::new(Self { host, admission, strangers: Semaphore::new(STRANGERS) })
    }

    pub(super) async fn serve(self: Arc<Self>, stream: TcpStream, clients: TaskTracker) {
        let Ok(_place) = self.strangers.try_acquire() else { return };
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| {
            let (web, clients) = (self.clone(), clients.clone());
            async move { Ok::<_, Infallible>(guarded(web.answer(request, &clients).await)) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        let _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn answer(&self, request: Request<Incoming>, clients: &TaskTracker) -> Response {
        if let Err(why) = self.admission.check(request.headers()) {
            return words(StatusCode::FORBIDDEN, why);
        }
        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        match (request.method(), request.uri().path()) {
            (&Method::GET, "/") if is_upgrade => self.upgrade(request, clients),
            (&Method::GET, "/token") => match self.context_of(&request) {
                Some(_) => words(StatusCode::NO_CONTENT, ""),
                None => words(StatusCode::UNAUTHORIZED, NO_TOKEN),
            },
            (&Method::POST, "/token") => match self.redeem(request.into_body()).await {
                Some(token) => words(StatusCode::OK, &token),
                None => words(StatusCode::UNAUTHORIZED, "This link is used up, or too old."),
            },
            (&Method::GET | &Method::HEAD, path) if let Some((kind, bytes)) = page::file(path) => {
                response(StatusCode::OK, kind, bytes.into_owned())
            }
            _ => words(StatusCode::NOT_FOUND, "There is nothing here."),
        }
    }

    async fn redeem(&self, body: Incoming) -> Option<String> {
        let body =
            timeout(PATIENCE, Limited::new(body, TICKET_BYTES).collect()).await.ok()?.ok()?;
        self.host.tokens.redeem(str::from_utf8(&body.to_bytes()).ok()?)
    }

    /// A browser can set no header on a WebSocket, but for its list of subprotocols.
    fn context_of(&self, request: &Request<Incoming>) -> Option<Arc<Context>> {
        let authorization = request.headers().get(header::AUTHORIZATION);
        let bearer = authorization.and_then(|it| it.to_str().ok()?.split_once(' '));
        let bearer = bearer.filter(|it| it.0.eq_ignore_ascii_case("bearer")).map(|it| it.1);
        let listed = || subprotocols(request).find_map(|it| it.strip_prefix("token."));
        self.host.tokens.context_of(bearer.or_else(listed)?)
    }

    fn upgrade(&self, request: Request<Incoming>, clients: &TaskTracker) -> Response {
        let Some(context) = self.context_of(&request) else {
            return words(StatusCode::UNAUTHORIZED, NO_TOKEN);
        };
        let mut response = match create_response_with_body(&request, Full::default) {
            Ok(response) => response,
            Err(error) => return words(StatusCode::BAD_REQUEST, &error.to_string()),
        };
        if subprotocols(&request).any(|it| it == SUBPROTOCOL) {
            let chosen = HeaderValue::from_static(SUBPROTOCOL);
            response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, chosen);
        }
        clients.spawn(websocket::serve(self.host.clone(), context, hyper::upgrade::on(request)));
        response
    }
}

fn subprotocols(request: &Request<Incoming>) -> impl Iterator<Item = &str> {
    let lists = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter();
    lists.flat_map(HeaderValue::to_str).flat_map(|list| list.split(',')).map(str::trim)
}

fn words(status: StatusCode, text: &str) -> Response {
    response(status, "text/plain; charset=utf-8", text.into())
}

fn response(status: StatusCode, kind: &'static str, body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn guarded(mut response: Response) -> Response {
    let guards = [
        (header::CONTENT_SECURITY_POLICY, page::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Unlike `no-referrer`, this leaves the page's own POST its Origin.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(guards.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}
