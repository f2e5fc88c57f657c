//! The HTTP client. Reading the system's root certificates takes longer than all the rest of
//! start-up, so that happens on another thread while the first connection is being made.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Url, redirect};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Http {
    client: OnceLock<Result<Client, String>>,
    verifier: Arc<LazyVerifier>,
    loading: OnceLock<()>,
}

impl Http {
    /// The shared client, made ready for `url`.
    pub(crate) fn client(&self, url: &Url) -> Result<&Client, &str> {
        if url.scheme() == "https" {
            self.loading.get_or_init(|| {
                let verifier = self.verifier.clone();
                tokio::task::spawn_blocking(move || verifier.platform().is_ok());
            });
        }
        let client =
            self.client.get_or_init(|| self.builder()?.build().map_err(|error| error.to_string()));
        client.as_ref().map_err(String::as_str)
    }

    /// The start of a client that follows no redirect.
    pub(crate) fn builder(&self) -> Result<ClientBuilder, String> {
        let mut tls = ClientConfig::builder_with_provider(self.verifier.crypto.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier.clone())
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("troupe/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry `x-api-key` to wherever it points.
            .redirect(redirect::Policy::none()))
    }
}

/// The platform's own verifier, made when it is first needed.
#[derive(Debug)]
struct LazyVerifier {
    crypto: Arc<CryptoProvider>,
    platform: OnceLock<Result<Verifier, Error>>,
}

impl Default for LazyVerifier {
    fn default() -> Self {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        Self { crypto, platform: OnceLock::new() }
    }
}

impl LazyVerifier {
    fn platform(&self) -> Result<&Verifier, Error> {
        let platform = self.platform.get_or_init(|| Verifier::new(self.crypto.clone()));
        platform.as_ref().map_err(Error::clone)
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
        self.platform()?.verify_server_cert(leaf, chain, name, ocsp, now)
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
