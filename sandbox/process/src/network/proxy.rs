//! The HTTP proxy that commands are told to use. It does not decrypt TLS, so it sees only hosts and
//! ports.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{ConnectionError, ConnectionGate, Destination, Route, upstream};
use crate::spawn::Program;

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// Sets the variables that make `program` and its children use the proxy at `address` for
/// everything except local servers.
pub(crate) fn set_environment(program: &mut Program, address: SocketAddr) {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        program.env(name, format!("http://{address}"));
    }
    for name in ["NO_PROXY", "no_proxy"] {
        program.env(name, "localhost,127.0.0.1,::1,0.0.0.0");
    }
    program.env_remove("ALL_PROXY").env_remove("all_proxy");
}

/// Serves one connection from a command. `programs` are passed to [`ConnectionGate::permit`].
pub(crate) async fn serve(
    stream: TcpStream,
    gate: Arc<dyn ConnectionGate>,
    programs: Arc<[String]>,
) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(handle(request, &*gate, &programs).await.unwrap_or_else(error_response))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).half_close(true).auto_date_header(false);
    let _ = server.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

async fn handle(
    request: Request<Incoming>,
    gate: &dyn ConnectionGate,
    programs: &[String],
) -> Result<ProxyResponse, ConnectionError> {
    let is_tunnel = request.method() == Method::CONNECT;
    let uri = request.uri();
    // The gate must see a host's canonical form, such as 127.0.0.1 for 0x7f.1.
    let host = uri.host().and_then(|host| url::Host::parse(host).ok());
    let Some(host) = host.filter(|_| is_tunnel || uri.scheme_str() == Some("http")) else {
        return Err(ConnectionError::Failed("This proxy takes CONNECT, or an http:// URL".into()));
    };
    let host = host.to_string();
    let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });

    if !is_tunnel {
        let route = gate.permit(&Destination::Host { host: host.clone(), port }, programs).await?;
        return forward(request, &route, &host, port).await;
    }

    let mut server = super::connect(gate, &host, port, programs).await?;
    tokio::spawn(async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    });
    Ok(Response::new(Either::Right(Full::default())))
}

async fn forward(
    mut request: Request<Incoming>,
    route: &Route,
    host: &str,
    port: u16,
) -> Result<ProxyResponse, ConnectionError> {
    let failed = |error: hyper::Error| ConnectionError::Failed(format!("{host}:{port}: {error}"));
    // A server that hosts many sites chooses by the `Host` header, so the header must name the
    // allowed site.
    let authority = if port == 80 { host.into() } else { format!("{host}:{port}") };
    let headers = request.headers_mut();
    headers.extend(authority.try_into().ok().map(|value| (HOST, value)));
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");

    let stream = match route {
        Route::Proxy(proxy) if proxy.scheme() == "http" => {
            headers
                .extend(upstream::authorization(proxy).map(|value| (PROXY_AUTHORIZATION, value)));
            upstream::connect_to_proxy(proxy).await?
        }
        _ => {
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
            upstream::connect(route, host, port).await?
        }
    };

    let mut client = hyper::client::conn::http1::Builder::new();
    client.preserve_header_case(true);
    let (mut sender, connection) = client.handshake(TokioIo::new(stream)).await.map_err(failed)?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await.map_err(failed)?.map(Either::Left))
}

fn error_response(error: ConnectionError) -> ProxyResponse {
    let mut response = Response::new(Either::Right(Full::from(format!("{error}\n"))));
    *response.status_mut() = match error {
        ConnectionError::Refused(_) => StatusCode::FORBIDDEN,
        ConnectionError::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    response
}
