//! Reads a key or token, and its expiry, from what a program or a token service gave.
//!
//! The input may hold a secret anywhere, so no error quotes any of it.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;
use troupe_core::text;

use super::{Credential, FetchError, Secret};

/// Fields are compared in lower case and without underscores, so `accessToken` matches too.
const TOKEN_FIELDS: [&str; 4] = ["accesstoken", "token", "apikey", "key"];
const EXPIRY_FIELDS: [&str; 5] = ["expireson", "expiresat", "expiry", "expiration", "tokenexpiry"];
/// As seconds since 1970 this is in the year 5138, so a greater number is milliseconds.
const MAX_EPOCH_SECONDS: f64 = 1e11;

pub(super) struct Token {
    pub(super) value: String,
    pub(super) expires_at: Option<SystemTime>,
    /// Whether the value came with the prefix `Bearer`.
    pub(super) is_bearer: bool,
}

impl Token {
    /// Parses a program's output: one line with the token, or a JSON object.
    pub(super) fn from_output(output: &[u8]) -> Result<Self, FetchError> {
        let output = text::decode(output);
        let output = output.trim_start_matches('\u{feff}').trim();
        match serde_json::from_str(output) {
            Ok(object @ Value::Object(_)) => Self::from_json(&object),
            Ok(Value::String(quoted)) => Self::new(&quoted, None),
            Ok(Value::Null) => Err(FetchError::new("it printed `null`")),
            _ if output.is_empty() => Err(FetchError::new("it printed nothing")),
            _ if output.starts_with(['{', '[']) => {
                Err(FetchError::new("it printed something other than a key or one JSON object"))
            }
            _ if output.contains(['\n', '\r']) => Err(FetchError::new(
                "it printed several lines; print only the key, and send the rest to stderr",
            )),
            _ => Self::new(output, None),
        }
    }

    pub(super) fn from_json(object: &Value) -> Result<Self, FetchError> {
        let Some(value) = TOKEN_FIELDS.iter().find_map(|name| field(object, name)?.as_str()) else {
            return Err(FetchError::new("its JSON has no `access_token`, `token` or `api_key`"));
        };
        // A lifetime comes first, since it is right even if this machine's clock is not.
        let from_lifetime =
            || SystemTime::now().checked_add(seconds(number(field(object, "expiresin")?)?)?);
        let stated = || EXPIRY_FIELDS.iter().find_map(|name| parse_time(field(object, name)?));
        Self::new(value, from_lifetime().or_else(stated))
    }

    fn new(value: &str, stated_expiry: Option<SystemTime>) -> Result<Self, FetchError> {
        let value = value.trim();
        let bearer = value.strip_prefix("Bearer ");
        let value = bearer.unwrap_or(value).trim();
        if value.is_empty() {
            return Err(FetchError::new("it gave an empty key"));
        }
        if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(FetchError::new("it gave spaces or other characters that no key has"));
        }
        let expires_at = stated_expiry.or_else(|| jwt_expiry(value));
        Ok(Self { value: value.into(), expires_at, is_bearer: bearer.is_some() })
    }

    pub(super) fn into_bearer(self) -> Credential {
        Credential::new(Secret::Token(self.value), self.expires_at)
    }
}

/// The `exp` claim of `token`, if it is a JWT that has one.
pub(crate) fn jwt_expiry(token: &str) -> Option<SystemTime> {
    let [_, claims, _] = Vec::from_iter(token.split('.')).try_into().ok()?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
    parse_time(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])
}

fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let mut fields = object.as_object()?.iter();
    let (_, value) = fields.find(|(key, value)| {
        // The Azure CLI has a local time in `expiresOn`, beside a usable `expires_on`.
        let is_local_time = *key == "expiresOn" && parse_time(value).is_none();
        key.replace('_', "").eq_ignore_ascii_case(name) && !is_local_time
    })?;
    Some(value)
}

/// Azure gives its numbers as strings.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count).ok()
}

/// Reads RFC 3339, or seconds or milliseconds since 1970.
fn parse_time(value: &Value) -> Option<SystemTime> {
    let since_epoch = match number(value) {
        Some(count) if count > MAX_EPOCH_SECONDS => seconds(count / 1000.0)?,
        Some(count) => seconds(count)?,
        None => value.as_str()?.parse::<Timestamp>().ok()?.as_duration().try_into().ok()?,
    };
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_read_in_the_forms_that_tools_print() {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1798761600}"#);
        let expected = SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_761_600);
        for output in [
            &format!("e30.{claims}.c2ln"),
            &format!(r#"{{"token": "e30.{claims}.c2ln", "expires_at": null}}"#),
            r#"{"accessToken": "k", "expiresOn": "2027-01-01 09:00:00.000000", "expires_on": 1798761600}"#,
            r#"{"access_token": "k", "expires_on": "1798761600"}"#,
            r#"{"apiKey": "k", "expiresAt": 1798761600000}"#,
            r#"{"Token": "k", "Expiration": "2027-01-01T01:00:00+01:00"}"#,
        ] {
            let token = Token::from_output(output.as_bytes()).unwrap();
            assert_eq!(token.expires_at, Some(expected), "{output}");
        }
        for output in ["a.b.c", "123456", r#"{"key": "k", "expires_in": 1e300}"#] {
            assert_eq!(Token::from_output(output.as_bytes()).unwrap().expires_at, None, "{output}");
        }
    }
}
