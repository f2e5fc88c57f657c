//! Error messages that say which provider failed, and what the user can do about it.

use std::time::Duration;

use troupe_core::Failure;

use super::RemoteModel;
use crate::api_error::{ApiError, ErrorKind};

/// A shorter key is a placeholder, and could match anything.
const MIN_MASKED_KEY_LENGTH: usize = 8;

/// Turns a provider's error into a failure with advice for the user, and with secrets masked.
pub(super) fn explain(remote: &RemoteModel, error: ApiError) -> Failure {
    let mut message = describe(remote, &error);
    // Some servers quote the key back.
    remote.secrets.mask(&mut message);
    if let Some(key) = &remote.key {
        mask_short_key(&mut message, &key.value);
    }
    ApiError { message, ..error }.into()
}

/// Masks `key` in a provider's words, even if it is too short to be masked everywhere.
pub(super) fn mask_short_key(text: &mut String, key: &str) {
    if key.len() >= MIN_MASKED_KEY_LENGTH {
        *text = text.replace(key, "[key]");
    }
}

fn describe(remote: &RemoteModel, error: &ApiError) -> String {
    let provider = remote.name.provider();
    let setting = &remote.url_setting;
    let url = format!("{}{}", remote.origin(), remote.url.path());
    let detail = error.message.trim_end_matches('.');
    match error.kind {
        ErrorKind::Unreachable => format!(
            "cannot reach {provider} at {url}: {detail}. Check that it is running, your \
             network, and {setting}"
        ),
        ErrorKind::WrongServer => {
            format!("cannot use {url} as a model server: {detail}. Check {setting}")
        }
        ErrorKind::BadKey => describe_bad_key(remote, detail),
        ErrorKind::NoWorkspace => {
            let by_variable = remote
                .headers_variable
                .map(|variable| format!("{variable}='anthropic-workspace-id: wrkspc_…', or set "));
            format!(
                "{provider} must be told which workspace the key acts in: {detail}. Find its id \
                 in the Claude Console, under Settings, Workspaces. Then set {}\
                 providers.{provider}.headers.anthropic-workspace-id. A key that is made for \
                 one workspace needs no id",
                by_variable.unwrap_or_default()
            )
        }
        ErrorKind::NotFound => format!(
            "{provider} does not know the model `{}` at {url}: {detail}. Check the name given \
             to -m, and {setting}",
            remote.name.model()
        ),
        ErrorKind::NeedsDataRetention => {
            let how = match provider {
                "bedrock" => " (`aws bedrock put-account-data-retention`)",
                _ => "",
            };
            format!(
                "{provider} serves `{}` only to accounts that let it retain their data: \
                 {detail}. Choose another model with -m, or opt in{how}",
                remote.name.model()
            )
        }
        ErrorKind::Quota => {
            let remedy = match error.wait {
                Some(wait) => {
                    let wait = Duration::from_secs(wait.as_secs().max(1));
                    format!("It is reset in {}", humantime::format_duration(wait))
                }
                None => "Add credit or raise its limit".into(),
            };
            format!("the {provider} account is out of quota: {detail}. {remedy}")
        }
        ErrorKind::Blocked => format!("{provider} blocked the request under its policy: {detail}"),
        ErrorKind::Overflow => format!("the request does not fit the model's window: {detail}"),
        ErrorKind::Transient
        | ErrorKind::Throttled
        | ErrorKind::Unusable
        | ErrorKind::NoCredentials
        | ErrorKind::CredentialsUnavailable
        | ErrorKind::Denied
        | ErrorKind::StaleReasoning
        | ErrorKind::OptionalFeature
        | ErrorKind::Rejected => format!("{provider}: {detail}"),
    }
}

fn describe_bad_key(remote: &RemoteModel, detail: &str) -> String {
    let provider = remote.name.provider();
    match (&remote.key, &remote.authenticator) {
        (Some(key), _) => {
            format!("{provider} rejected the API key: {detail}. Check {}", key.variable)
        }
        (None, Some(authenticator)) => {
            let source = &authenticator.cache.source;
            format!("{provider} rejected {}: {detail}. {}", source.name(), source.advice())
        }
        (None, None) => format!(
            "{provider} wants an API key: {detail}. Name its variable in \
             providers.{provider}.api_key_env"
        ),
    }
}
