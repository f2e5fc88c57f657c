//! Requests to OAuth token endpoints and metadata servers, through the runtime's proxies and roots.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Url};
use serde_json::Value;
use troupe_core::{Secrets, text};
use troupe_process::deadline;
use url::{Host, form_urlencoded};

use super::token::Token;
use super::{FetchError, MAX_INPUT_BYTES, SourceContext};
use crate::api::stream::root_cause;
use crate::http::read_limited_body;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Most machines have no metadata server, and nothing answers at its address.
const METADATA_TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_DETAIL_CHARS: usize = 300;
const SECRET_FIELDS: [&str; 4] =
    ["client_secret", "client_assertion", "assertion", "refresh_token"];

pub(super) struct ServiceRequest {
    request: Request,
    time_limit: Duration,
    /// The secrets in the request's form, plain and encoded, which an error may echo.
    secrets: Secrets,
}

impl ServiceRequest {
    /// A request that exchanges the secrets in `form` for a token.
    pub(super) fn post_form(url: &str, form: &[(&str, &str)]) -> Result<Self, FetchError> {
        let url = parse_url(url)?;
        if url.scheme() != "https" && !is_loopback(&url) {
            let origin = url.origin().ascii_serialization();
            return Err(FetchError::new(format!("{origin} must use https to be sent a secret")));
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let mut request = Request::new(Method::POST, url);
        let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        *request.body_mut() = Some(body.into());

        let secrets = Secrets::default();
        for (_, value) in form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name)) {
            let encoded = String::from_iter(form_urlencoded::byte_serialize(value.as_bytes()));
            secrets.add_keys([*value, &encoded]);
        }
        Ok(Self { request, time_limit: TIME_LIMIT, secrets })
    }

    /// A request to the machine's own metadata server.
    pub(super) fn get_metadata(url: &str, query: &[(&str, &str)]) -> Result<Self, FetchError> {
        let mut url = parse_url(url)?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = Request::new(Method::GET, url);
        Ok(Self { request, time_limit: METADATA_TIME_LIMIT, secrets: Secrets::default() })
    }

    pub(super) fn with_header(
        mut self,
        name: &'static str,
        value: &str,
    ) -> Result<Self, FetchError> {
        let mut value = HeaderValue::from_str(value)
            .map_err(|_| FetchError::new(format!("the value for the header {name} is invalid")))?;
        value.set_sensitive(true);
        self.request.headers_mut().insert(name, value);
        Ok(self)
    }

    pub(super) async fn fetch_token(self, context: &SourceContext) -> Result<Token, FetchError> {
        let origin = self.origin();
        let body = self.fetch_text(context).await?;
        let token = match serde_json::from_str(&body) {
            Ok(object) => Token::from_json(&object),
            Err(_) => Err(FetchError::new("it is not JSON")),
        };
        token.map_err(|error| error.with_context(&format!("cannot use the answer of {origin}")))
    }

    /// Returns the body of a successful response.
    pub(super) async fn fetch_text(self, context: &SourceContext) -> Result<String, FetchError> {
        let origin = self.origin();
        let sent = deadline::timeout(self.time_limit, send(context, self.request)).await;
        let (status, body) = sent
            .unwrap_or_else(|timed_out| Err(transient(timed_out.to_string())))
            .map_err(|error| error.with_context(&format!("cannot reach {origin}")))?;
        if (200..300).contains(&status) {
            return Ok(body);
        }

        let details = describe_error(&body, [&self.secrets, &context.secrets]);
        let message = format!("{origin} answered HTTP {status}{details}");
        // Azure's metadata server answers 410 while it is being updated.
        Err(FetchError { message, is_transient: matches!(status, 408 | 410 | 429 | 500..) })
    }

    fn origin(&self) -> String {
        self.request.url().origin().ascii_serialization()
    }
}

async fn send(context: &SourceContext, request: Request) -> Result<(u16, String), FetchError> {
    let url = request.url().clone();
    let failure = |error: reqwest::Error| match context.http.diagnose(&url, &error) {
        Some(found) => FetchError { message: found.message, is_transient: !found.is_permanent },
        None => transient(root_cause(&error).to_string()),
    };
    let client = context.http.client(&url).map_err(FetchError::new)?;
    let mut response = client.execute(request).await.map_err(failure)?;
    let mut body = Vec::new();
    read_limited_body(&mut response, &mut body, MAX_INPUT_BYTES).await.map_err(failure)?;
    Ok((response.status().as_u16(), text::decode(&body).into_owned()))
}

/// Quotes only the fields that explain an error, since the rest of a body might hold a token.
fn describe_error(body: &str, secrets: [&Secrets; 2]) -> String {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let fields =
        [&body["error"], &body["error_description"], &body["error"]["message"], &body["message"]];
    let mut details = String::new();
    for detail in fields.into_iter().filter_map(Value::as_str) {
        // This comes after parsing, since JSON may escape a part of a secret.
        let mut detail = detail.to_owned();
        for secrets in secrets {
            secrets.mask(&mut detail);
        }
        details += &format!(": {}", text::first_line(&mask_form_fields(&detail), MAX_DETAIL_CHARS));
    }
    details
}

/// Masks the secret fields of an echoed form, however their values were encoded or cut short.
fn mask_form_fields(detail: &str) -> String {
    let ends_field = |character: char| character == '&' || character.is_whitespace();
    let fields = detail.split_inclusive(ends_field).map(|field| {
        let value_starts = SECRET_FIELDS.iter().filter_map(|name| {
            let label = format!("{name}=");
            Some(field.find(&label)? + label.len())
        });
        let Some(start) = value_starts.min() else { return field.to_owned() };
        let separator = &field[field.trim_end_matches(ends_field).len()..];
        format!("{}{}{separator}", &field[..start], Secrets::MASK)
    });
    fields.collect()
}

fn transient(message: String) -> FetchError {
    FetchError { message, is_transient: true }
}

fn parse_url(url: &str) -> Result<Url, FetchError> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| FetchError::new(format!("`{url}` is not an http:// or https:// URL")))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
