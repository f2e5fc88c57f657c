//! The HTTP client. Reading the system's root certificates takes longer than all the rest of
//! start-up, so that happens on another thread while the first connection is being made.

mod roots;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Proxy, Response, Url, redirect};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use rustls_platform_verifier::Verifier;
use troupe_config::network::{ConnectDiagnosis, Proxies, ROOT_CERTIFICATE_VARIABLES};

use self::roots::RootSource;
use crate::env::Env;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Adds a response's body to `body`, and stops once that is longer than `max_bytes`. After an error
/// or a timeout, `body` has what arrived before it.
pub(crate) async fn read_limited_body(
    response: &mut Response,
    body: &mut Vec<u8>,
    max_bytes: usize,
) -> reqwest::Result<()> {
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(())
}

pub(crate) struct HttpClient {
    pub(crate) proxies: Proxies,
    client: OnceLock<Result<Client, String>>,
    verifier: Arc<LazyVerifier>,
    root_loading_started: OnceLock<()>,
}

impl HttpClient {
    /// Reads the proxies and any extra root certificates from `env`.
    pub(crate) fn new(env: &Env) -> Self {
        let source = |variable| Some(RootSource { variable, value: env.var(variable)?.into() });
        let verifier =
            LazyVerifier::new(ROOT_CERTIFICATE_VARIABLES.into_iter().filter_map(source).collect());
        let proxies = Proxies::from_env(|name| env.var(name));
        Self {
            proxies,
            client: OnceLock::new(),
            verifier: verifier.into(),
            root_loading_started: OnceLock::new(),
        }
    }

    /// Returns the shared client. For an HTTPS `url`, starts to load the root certificates in the
    /// background.
    pub(crate) fn client(&self, url: &Url) -> Result<&Client, String> {
        self.proxies.proxy_for(url).map_err(|error| error.to_string())?;
        if url.scheme() == "https" {
            self.root_loading_started.get_or_init(|| {
                let verifier = self.verifier.clone();
                tokio::task::spawn_blocking(move || verifier.platform().is_ok());
            });
        }
        let client =
            self.client.get_or_init(|| self.builder()?.build().map_err(|error| error.to_string()));
        client.as_ref().map_err(String::clone)
    }

    /// Diagnoses a failure to connect to `url` that involves a proxy or a certificate.
    pub(crate) fn diagnose(&self, url: &Url, error: &reqwest::Error) -> Option<ConnectDiagnosis> {
        self.proxies.diagnose(url, error).filter(|_| error.is_connect())
    }

    pub(crate) fn crypto(&self) -> &CryptoProvider {
        &self.verifier.crypto
    }

    pub(crate) fn root_sources(&self) -> &[RootSource] {
        &self.verifier.sources
    }

    pub(crate) fn load_roots(&self) -> Result<(), Error> {
        self.verifier.platform().map(drop)
    }

    /// A builder with the proxies and root certificates set, for a client that follows no
    /// redirects.
    pub(crate) fn builder(&self) -> Result<ClientBuilder, String> {
        let mut tls = ClientConfig::builder_with_provider(self.verifier.crypto.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier.clone())
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let proxies = self.proxies.clone();
        let proxy = Proxy::custom(move |url| Some(proxies.proxy_for(url).ok()??.url().clone()));
        Ok(Client::builder()
            // Setting a proxy also stops reqwest from reading the process's own proxy variables.
            .proxy(proxy)
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("troupe/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry `x-api-key` to wherever it points.
            .redirect(redirect::Policy::none()))
    }
}

/// The platform's own verifier with the user's roots added, made when it is first needed.
#[derive(Debug)]
struct LazyVerifier {
    crypto: Arc<CryptoProvider>,
    sources: Vec<RootSource>,
    /// The verifier, and the errors of any sources. Those errors are reported only when a server is
    /// not trusted.
    platform: OnceLock<(Result<Verifier, Error>, Vec<String>)>,
}

impl LazyVerifier {
    fn new(sources: Vec<RootSource>) -> Self {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        Self { crypto, sources, platform: OnceLock::new() }
    }

    fn platform(&self) -> Result<&Verifier, Error> {
        let (platform, _) = self.platform.get_or_init(|| {
            let mut roots = Vec::new();
            let mut problems = Vec::new();
            for source in &self.sources {
                match source.load() {
                    Ok(certificates) => roots.extend(certificates),
                    Err(problem) => problems.push(problem),
                }
            }
            (Verifier::new_with_extra_roots(roots, self.crypto.clone()), problems)
        });
        platform.as_ref().map_err(Error::clone)
    }

    fn add_source_errors(&self, error: Error) -> Error {
        match self.platform.get().map(|(_, problems)| problems.join("; ")) {
            Some(problems) if !problems.is_empty() => {
                let combined = Box::<dyn std::error::Error + Send + Sync>::from(format!(
                    "{error}; {problems}"
                ));
                Error::Other(OtherError(combined.into()))
            }
            _ => error,
        }
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify =
            |verifier: &Verifier| verifier.verify_server_cert(leaf, chain, name, ocsp, now);
        self.platform().and_then(verify).map_err(|error| self.add_source_errors(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.crypto.signature_verification_algorithms;
        verify_tls12_signature(message, cert, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.crypto.signature_verification_algorithms;
        verify_tls13_signature(message, cert, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}
