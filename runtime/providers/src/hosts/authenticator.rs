//! Chooses the source of a provider's renewed credential, and puts that credential on requests.

use std::sync::Arc;

use reqwest::Request;
use troupe_core::model::{Api, Profile};

use super::preset::Cloud;
use super::{Endpoint, Host, KeyState, add_header, azure, bearer_header, percent_encode, vertex};
use crate::api_error::{ApiError, ErrorKind};
use crate::aws::{self, CredentialChain, SigningScope};
use crate::credentials::entra::EntraTokens;
use crate::credentials::google::GoogleTokens;
use crate::credentials::key_command::KeyCommand;
use crate::credentials::{
    Credential, CredentialCache, CredentialCaches, Secret, SourceContext, jwt_expiry,
};

/// Authenticates one model's requests with a credential that is renewed.
pub(crate) struct Authenticator {
    pub(crate) cache: Arc<CredentialCache>,
    cloud: Option<Cloud>,
    api: Api,
    scope: Option<SigningScope>,
}

impl Host<'_> {
    /// The authenticator of a model at `endpoint`, or `None` if it has a fixed key or needs none.
    pub(crate) fn authenticator(
        &self,
        endpoint: &Endpoint,
        profile: &Profile,
        caches: &CredentialCaches,
        context: impl Fn() -> SourceContext,
    ) -> Option<Authenticator> {
        let name = self.name.to_owned();
        let cache = match self.key_state(profile) {
            KeyState::Command => {
                let command = self.key_command()?;
                caches.get_or_start(name, context(), |context| KeyCommand { command, context })
            }
            KeyState::AwsCredentials => {
                let region = endpoint.scope.as_ref()?.region.clone();
                caches.get_or_start(name, context(), |context| {
                    CredentialChain::new(context, self.config.aws_profile.as_deref(), region)
                })
            }
            KeyState::EntraIdentity => {
                let audience = azure::token_audience(endpoint);
                let given_token = self.env.var(azure::ENTRA_TOKEN).map(Into::into);
                caches.get_or_start(format!("{name} {audience}"), context(), |context| {
                    EntraTokens::new(context, audience, given_token)
                })
            }
            KeyState::GoogleCredentials => caches.get_or_start(name, context(), |context| {
                GoogleTokens { context, needs_project: self.project(profile).is_none() }
            }),
            KeyState::Present(_) | KeyState::Missing(_) | KeyState::NotNeeded => return None,
        };
        let scope = endpoint.scope.clone();
        Some(Authenticator { cache, cloud: self.cloud(), api: endpoint.api, scope })
    }
}

impl Authenticator {
    /// Adds `credential` to a request that is otherwise complete. The user's own headers stay.
    pub(crate) fn apply(
        &self,
        request: &mut Request,
        credential: &Credential,
    ) -> Result<(), ApiError> {
        let mut headers = match (&credential.secret, &self.scope) {
            (Secret::Key(key), _) => self.key_headers(key),
            (Secret::Token(token), _) => vec![bearer_header(token)],
            (Secret::Aws(keys), Some(scope)) => return aws::sign_request(request, keys, scope),
            (Secret::Aws(_), None) => Vec::new(),
        };
        headers.extend(credential.quota_project.clone().map(|id| ("x-goog-user-project", id)));
        for (name, value) in headers {
            if !request.headers().contains_key(name) {
                add_header(request.headers_mut(), name, &value).ok_or_else(|| {
                    let problem = format!("the value for the header {name} is invalid");
                    ApiError::new(ErrorKind::NoCredentials, problem)
                })?;
            }
        }

        if let Some(project) = &credential.project {
            let project = format!("/projects/{}/", percent_encode(project));
            let path = request.url().path().replacen(vertex::UNKNOWN_PROJECT, &project, 1);
            request.url_mut().set_path(&path);
        }
        Ok(())
    }

    /// Where to put what a command printed, which may be a key or a token.
    fn key_headers(&self, key: &str) -> Vec<(&'static str, String)> {
        match (self.cloud, self.api) {
            // Every Entra token is a JWT, and none of Azure's keys is.
            (Some(Cloud::Azure), _) if jwt_expiry(key).is_none() => {
                vec![(azure::key_header(self.api), key.into())]
            }
            // Gateways differ in which of the two they read.
            (None, Api::Messages) => vec![("x-api-key", key.into()), bearer_header(key)],
            _ => vec![bearer_header(key)],
        }
    }
}
