//! A small corporate network: a proxy, and TLS under a private root certificate. Both connect only
//! to loopback, whatever host is requested.

use std::io;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// A proxy that speaks HTTP, including CONNECT, and SOCKS 5.
pub struct Proxy {
    /// Such as `127.0.0.1:4000`.
    pub address: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Starts a proxy. If `login` is given, as `USER:PASSWORD`, HTTP clients must send it.
    pub fn start(login: Option<&str>) -> Self {
        let login =
            login.map(|login| format!("basic {}", BASE64_STANDARD.encode(login)).to_lowercase());
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        let port = listen(move |socket| relay(socket, login.clone(), log.clone()));
        Self { address: format!("127.0.0.1:{port}"), seen }
    }

    /// Returns what each connection since the last call asked for, such as `CONNECT
    /// localhost:4000`.
    pub fn take_seen(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

async fn relay(
    mut client: TcpStream,
    login: Option<String>,
    seen: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut head = vec![client.read_u8().await?];
    if head == [5] {
        let port = socks_port(&mut client).await?;
        seen.lock().unwrap().push(format!("SOCKS {port}"));
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        return copy_bidirectional(&mut client, &mut server).await.map(drop);
    }

    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }

    let head = String::from_utf8(head).unwrap();
    let target = head.split(" HTTP/").next().unwrap();
    seen.lock().unwrap().push(target.into());
    let refusal =
        |status| format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    if login.is_some_and(|it| !head.to_lowercase().contains(&format!("proxy-authorization: {it}")))
    {
        client.write_all(refusal(407).as_bytes()).await?;
        // Closing with a body unread would reset the connection.
        return client.read_to_end(&mut Vec::new()).await.map(drop);
    }

    let port = target.rsplit(':').next().unwrap().split('/').next().unwrap().parse().unwrap();
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
        return client.write_all(refusal(502).as_bytes()).await;
    };
    if target.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Completes a SOCKS 5 handshake that asks for a host by name, and returns the requested port.
async fn socks_port(client: &mut TcpStream) -> io::Result<u16> {
    let methods = client.read_u8().await?;
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[5, 0]).await?;
    assert_eq!(client.read_u32().await?.to_be_bytes(), [5, 1, 0, 3]);

    let name = client.read_u8().await?;
    client.read_exact(&mut vec![0; name.into()]).await?;
    client.read_u16().await
}

/// A TLS endpoint for `localhost` in front of a plain server, with a new root certificate.
pub struct Tls {
    /// Such as `https://localhost:4000`.
    pub url: String,
    pub root_pem: String,
    pub root_der: Vec<u8>,
}

impl Tls {
    /// Starts an endpoint that forwards to the port at the end of `server`, an address or a URL.
    pub fn in_front_of(server: &str) -> Self {
        let (root, leaf, key) = issue_certificates(server, "localhost");
        #[allow(deprecated, reason = "it is the provider that Troupe is built with")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(vec![leaf.into()], key)
            });
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let backend_port: u16 = server.rsplit(':').next().unwrap().parse().unwrap();
        let port = listen(move |socket| {
            let accepting = acceptor.accept(socket);
            async move {
                let mut client = accepting.await?;
                let mut server = TcpStream::connect(("127.0.0.1", backend_port)).await?;
                server.set_nodelay(true)?;
                copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
        });
        let url = format!("https://localhost:{port}");
        Self { url, root_pem: root.pem(), root_der: root.der().to_vec() }
    }
}

/// Serves a new loopback port until the test process exits, and returns the port.
fn listen<F: Future<Output = io::Result<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                tokio::spawn(serve(socket));
            }
        });
    });
    port
}

fn issue_certificates(
    authority: &str,
    host: &str,
) -> (CertifiedIssuer<'static, KeyPair>, rcgen::Certificate, KeyPair) {
    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.distinguished_name.push(DnType::CommonName, format!("Root before {authority}"));
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &root).unwrap();
    (root, leaf, key)
}

/// Returns a new root certificate, a certificate that it signed for `host`, and the host's key, all
/// as PEM.
pub fn certificates(host: &str) -> [String; 3] {
    let (root, leaf, key) = issue_certificates(host, host);
    [root.pem(), leaf.pem(), key.serialize_pem()]
}
