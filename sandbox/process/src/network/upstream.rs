//! Makes an allowed connection, directly or through the user's own proxy.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::select_ok;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;

use super::Route;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address is tried before the next is tried in parallel, as RFC 8305 advises.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Opens a stream to `host` along `route`.
pub(super) async fn connect(route: &Route, host: &str, port: u16) -> io::Result<TcpStream> {
    let connecting = async {
        match route {
            Route::Direct(addresses) => connect_to_any(addresses).await,
            Route::Proxy(proxy) => tunnel(proxy, host, port).await,
        }
    };
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Opens a stream to an HTTP proxy itself, for plain requests without a tunnel.
pub(super) async fn connect_to_proxy(proxy: &Url) -> io::Result<TcpStream> {
    tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address_of(proxy))).await?
}

/// The value of `Proxy-Authorization`, if `proxy` has a user.
pub(super) fn authorization(proxy: &Url) -> Option<HeaderValue> {
    let (user, password) = credentials(proxy)?;
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).try_into().ok()
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::HostUnreachable.into());
    }
    let attempts = addresses.iter().zip(0..).map(|(address, index)| {
        Box::pin(async move {
            if index > 0 {
                tokio::time::sleep(ATTEMPT_DELAY * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    Ok(select_ok(attempts).await?.0)
}

async fn tunnel(proxy: &Url, host: &str, port: u16) -> io::Result<TcpStream> {
    let uri =
        |address: String| format!("http://{address}").parse::<Uri>().map_err(io::Error::other);
    let proxy_uri = uri(address_of(proxy))?;
    let target = uri(format!("{host}:{port}"))?;
    let connector = HttpConnector::new();

    let stream = match proxy.scheme() {
        "http" => {
            let mut tunnel = Tunnel::new(proxy_uri, connector);
            if let Some(value) = authorization(proxy) {
                tunnel = tunnel.with_auth(value);
            }
            tunnel.call(target).await.map_err(io::Error::other)?
        }
        "socks5" | "socks5h" => {
            let mut socks =
                SocksV5::new(proxy_uri, connector).local_dns(proxy.scheme() == "socks5");
            if let Some((user, password)) = credentials(proxy) {
                socks = socks.with_auth(user, password);
            }
            socks.call(target).await.map_err(io::Error::other)?
        }
        "socks4" | "socks4a" => {
            let mut socks =
                SocksV4::new(proxy_uri, connector).local_dns(proxy.scheme() == "socks4");
            socks.call(target).await.map_err(io::Error::other)?
        }
        scheme => return Err(io::Error::other(format!("commands cannot use a {scheme}:// proxy"))),
    };
    Ok(stream.into_inner())
}

fn address_of(proxy: &Url) -> String {
    const SOCKS_PORT: u16 = 1080;
    format!(
        "{}:{}",
        proxy.host_str().unwrap_or_default(),
        proxy.port_or_known_default().unwrap_or(SOCKS_PORT)
    )
}

fn credentials(proxy: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = Some(proxy.username()).filter(|user| !user.is_empty())?;
    Some((decode(user), decode(proxy.password().unwrap_or_default())))
}
