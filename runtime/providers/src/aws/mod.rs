//! Signing requests for AWS, and reading its event streams.

mod credentials;
pub(crate) mod event_stream;
mod transport;

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
pub(crate) use credentials::{CredentialChain, profile_region};
use reqwest::Request;
use reqwest::header::{HeaderName, HeaderValue};
use tracing::subscriber::NoSubscriber;

use crate::api_error::{ApiError, ErrorKind};

/// The service and region for which a signature is valid.
#[derive(Clone)]
pub(crate) struct SigningScope {
    pub(crate) service: &'static str,
    pub(crate) region: String,
}

pub(crate) fn sign_request(
    request: &mut Request,
    credentials: &Credentials,
    scope: &SigningScope,
) -> Result<(), ApiError> {
    // The signer's log would hold the session's token.
    let signed = tracing::subscriber::with_default(NoSubscriber::new(), || {
        sign_at(request, credentials, scope, SystemTime::now())
    });
    signed.map_err(|error| ApiError::new(ErrorKind::Rejected, format!("cannot sign: {error}")))
}

fn sign_at(
    request: &mut Request,
    credentials: &Credentials,
    SigningScope { service, region }: &SigningScope,
    time: SystemTime,
) -> Result<(), Box<dyn std::error::Error>> {
    let identity = credentials.clone().into();
    let params = SigningParams::builder().identity(&identity).region(region).name(service);
    let params = params.time(time).settings(SigningSettings::default()).build()?.into();
    // A gateway may strip the headers that are meant for it, so only AWS's headers are signed.
    let headers = request.headers().iter().filter_map(|(name, value)| {
        let is_signed = name == "content-type" || name.as_str().starts_with("x-amz");
        Some((name.as_str(), value.to_str().ok().filter(|_| is_signed)?))
    });
    let body =
        SignableBody::Bytes(request.body().and_then(|body| body.as_bytes()).unwrap_or_default());
    let signable =
        SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)?;
    let (instructions, _) = sign(signable, &params)?.into_parts();
    for (name, value) in instructions.headers() {
        let mut value = HeaderValue::from_str(value)?;
        value.set_sensitive(true);
        request.headers_mut().insert(HeaderName::try_from(name)?, value);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The expected signatures are those of botocore 1.45.8.
    #[test]
    fn signatures_match_botocore() {
        let signed = |service, url: &str, token: Option<&str>| {
            let mut request = Request::new(reqwest::Method::POST, url.parse().unwrap());
            request.headers_mut().insert("content-type", "application/json".parse().unwrap());
            *request.body_mut() = Some(r#"{"text":"é"}"#.into());
            let credentials = Credentials::new(
                "AKIDEXAMPLE",
                "dummy/secret+key",
                token.map(Into::into),
                None,
                "",
            );
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_200_000);
            let scope = SigningScope { service, region: "us-east-1".into() };
            sign_at(&mut request, &credentials, &scope, time).unwrap();
            request.headers()["authorization"].to_str().unwrap().to_owned()
        };
        // The path is encoded once more for the signature.
        let runtime = "https://bedrock-runtime.us-east-1.amazonaws.com/model/arn%3Aaws%3Abedrock%3A\
                       us-east-1%3A1%3Aapplication-inference-profile%2Fa/invoke-with-response-stream";
        assert_eq!(
            signed("bedrock", runtime, Some("dummy-token")),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20261225/us-east-1/bedrock/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, \
             Signature=0d3068b2215e748a16135d6a1af997f7f1ab8868d52de31cdb0235d65ce24b12"
        );
        assert_eq!(
            signed("bedrock-mantle", "https://gateway.test:8443/openai/v1/responses", None),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20261225/us-east-1/bedrock-mantle/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=2cb1008c2e7fd04728f1e54dd5287dc2039a5c84add438b948fae6aaf80d7df9"
        );
    }
}
