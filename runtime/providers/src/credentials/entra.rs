//! Microsoft Entra tokens, from the identities that Azure's SDKs find in the environment.

use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use troupe_process::find_program;

use super::token::Token;
use super::token_service::ServiceRequest;
use super::{
    Credential, CredentialSource, FetchError, SourceContext, program, read_file, require_path_in,
};
use crate::env::Env;

const DEFAULT_AUTHORITY: &str = "login.microsoftonline.com";
const INSTANCE_METADATA: &str = "http://169.254.169.254";
const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const SECRET_VARIABLES: [&str; 3] = ["AZURE_CLIENT_SECRET", "IDENTITY_HEADER", "MSI_SECRET"];
/// Every Azure virtual machine has this tag in its firmware.
const ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
const ASSET_TAG_FILE: &str = "/sys/class/dmi/id/chassis_asset_tag";

/// The kinds of identity, in the order in which Azure's SDKs try them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Identity {
    ServicePrincipal,
    Workload,
    Managed,
    AzureCli,
}

impl Identity {
    /// The identities that may work on this machine. Nothing is run or sent.
    pub(crate) fn available(env: &Env) -> Vec<Self> {
        let choice = env.var("AZURE_TOKEN_CREDENTIALS").map(str::to_lowercase);
        let has = |name| env.var(name).is_some();
        let has_application = has("AZURE_TENANT_ID") && has("AZURE_CLIENT_ID");
        let is_set_up = |identity: &Self| match identity {
            Self::ServicePrincipal => has_application && has("AZURE_CLIENT_SECRET"),
            Self::Workload => has_application && has("AZURE_FEDERATED_TOKEN_FILE"),
            Self::Managed => choice.is_some() || has_identity_service(env),
            Self::AzureCli => {
                env.var("PATH").is_some_and(|path| find_program(path.as_ref(), "az").is_some())
            }
        };

        let mut found = vec![Self::ServicePrincipal, Self::Workload, Self::Managed, Self::AzureCli];
        found.retain(|identity| {
            choice.as_deref().is_none_or(|choice| identity.choices().contains(&choice))
        });
        found.retain(is_set_up);
        // An application that cannot log in must not be replaced by some other identity.
        if matches!(found.first(), Some(Self::ServicePrincipal | Self::Workload)) {
            found.truncate(1);
        }
        found
    }

    /// The values of `AZURE_TOKEN_CREDENTIALS` that allow this identity.
    fn choices(self) -> [&'static str; 2] {
        match self {
            Self::ServicePrincipal => ["prod", "environmentcredential"],
            Self::Workload => ["prod", "workloadidentitycredential"],
            Self::Managed => ["prod", "managedidentitycredential"],
            Self::AzureCli => ["dev", "azureclicredential"],
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::ServicePrincipal => "the service principal",
            Self::Workload => "the workload identity",
            Self::Managed => "the managed identity",
            Self::AzureCli => "the Azure CLI",
        }
    }
}

/// Whether something shows that a managed identity can be asked for. Elsewhere the metadata address
/// belongs to another cloud, or to nobody.
fn has_identity_service(env: &Env) -> bool {
    let variables = ["IDENTITY_ENDPOINT", "MSI_ENDPOINT", "AZURE_POD_IDENTITY_AUTHORITY_HOST"];
    env.first_set(&variables).is_some()
        || read_file(Path::new(ASSET_TAG_FILE)).is_ok_and(|tag| tag.trim() == ASSET_TAG)
}

pub(crate) struct EntraTokens {
    context: SourceContext,
    /// The service that the tokens are for, as a URL.
    audience: &'static str,
    /// A token that the user gave, which is used until it has to be renewed.
    given_token: Mutex<Option<String>>,
    /// The first identity that worked. It is kept, so that a run does not change hands.
    identity: OnceLock<Identity>,
}

impl CredentialSource for EntraTokens {
    fn fetch(&self) -> BoxFuture<'_, Result<Credential, FetchError>> {
        self.next_token().map(|token| token.map(Token::into_bearer)).boxed()
    }

    fn name(&self) -> String {
        match self.identity.get() {
            Some(identity) => format!("the Entra token from {}", identity.name()),
            None => "your Entra token".into(),
        }
    }

    fn advice(&self) -> &'static str {
        "Check that the identity is in the resource's tenant, and has a role on it such as \
         Cognitive Services User"
    }
}

impl EntraTokens {
    pub(crate) fn new(
        context: SourceContext,
        audience: &'static str,
        given_token: Option<String>,
    ) -> Self {
        context.secrets.add_keys(SECRET_VARIABLES.iter().filter_map(|name| context.env.var(name)));
        Self { context, audience, given_token: given_token.into(), identity: OnceLock::new() }
    }

    async fn next_token(&self) -> Result<Token, FetchError> {
        let given = self.given_token.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(token) = given {
            return Token::from_output(token.as_bytes())
                .map_err(|error| error.with_context("cannot use your Entra token"));
        }

        let identities = match self.identity.get() {
            Some(&identity) => vec![identity],
            None => Identity::available(&self.context.env),
        };
        let mut problems = Vec::new();
        let mut is_transient = false;
        for identity in identities {
            match self.token_of(identity).await {
                Ok(token) => {
                    self.identity.get_or_init(|| identity);
                    return Ok(token);
                }
                Err(error) => {
                    is_transient |= error.is_transient;
                    problems.push(format!(" from {}: {}", identity.name(), error.message));
                }
            }
        }
        let message = format!("cannot get an Entra token{}", problems.join("; nor"));
        Err(FetchError { message, is_transient })
    }

    async fn token_of(&self, identity: Identity) -> Result<Token, FetchError> {
        let env = &self.context.env;
        let request = match identity {
            Identity::ServicePrincipal => {
                let secret = env.var("AZURE_CLIENT_SECRET").unwrap_or_default();
                self.application_request(&[("client_secret", secret)])?
            }
            Identity::Workload => {
                require_path_in("AZURE_FEDERATED_TOKEN_FILE", env)?;
                // The file is rotated, so it is read for each token.
                let path = env.path("AZURE_FEDERATED_TOKEN_FILE").unwrap_or_default();
                let assertion = read_file(&path)?;
                self.context.secrets.add_temporary_keys([assertion.as_str()]);
                self.application_request(&[
                    ("client_assertion_type", JWT_ASSERTION),
                    ("client_assertion", assertion.trim()),
                ])?
            }
            Identity::Managed => self.managed_identity_request()?,
            Identity::AzureCli => return self.token_from_cli().await,
        };
        request.fetch_token(&self.context).await
    }

    fn application_request(&self, proof: &[(&str, &str)]) -> Result<ServiceRequest, FetchError> {
        let env = &self.context.env;
        let tenant = env.var("AZURE_TENANT_ID").unwrap_or_default();
        if !tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
            return Err(FetchError::new("AZURE_TENANT_ID is not an id or a domain name"));
        }
        let authority = env.var("AZURE_AUTHORITY_HOST").unwrap_or(DEFAULT_AUTHORITY);
        let scheme = if authority.contains("://") { "" } else { "https://" };
        let url = format!("{scheme}{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/'));

        let scope = format!("{}/.default", self.audience);
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", env.var("AZURE_CLIENT_ID").unwrap_or_default()),
            ("scope", &scope),
        ];
        ServiceRequest::post_form(&url, &[&form, proof].concat())
    }

    /// Each of Azure's kinds of host has a protocol of its own.
    fn managed_identity_request(&self) -> Result<ServiceRequest, FetchError> {
        let env = &self.context.env;
        let get = |url: &str, version, client_field| {
            let mut query = vec![("api-version", version), ("resource", self.audience)];
            query.extend(env.var("AZURE_CLIENT_ID").map(|id| (client_field, id)));
            ServiceRequest::get_metadata(url, &query)
        };

        if let Some(url) = env.var("IDENTITY_ENDPOINT") {
            return match (env.var("IDENTITY_HEADER"), env.var("IDENTITY_SERVER_THUMBPRINT")) {
                // App Service, Functions and Container Apps.
                (Some(secret), None) => {
                    get(url, "2019-08-01", "client_id")?.with_header("x-identity-header", secret)
                }
                _ => Err(FetchError::new(
                    "those of Azure Arc and Service Fabric are not supported; use the Azure CLI",
                )),
            };
        }
        match (env.var("MSI_ENDPOINT"), env.var("MSI_SECRET")) {
            // Azure Machine Learning.
            (Some(url), Some(secret)) => {
                get(url, "2017-09-01", "clientid")?.with_header("secret", secret)
            }
            // Cloud Shell.
            (Some(url), None) => ServiceRequest::post_form(url, &[("resource", self.audience)])?
                .with_header("metadata", "true"),
            (None, _) => {
                let host = env.var("AZURE_POD_IDENTITY_AUTHORITY_HOST");
                let host = host.unwrap_or(INSTANCE_METADATA).trim_end_matches('/');
                get(&format!("{host}/metadata/identity/oauth2/token"), "2018-02-01", "client_id")?
                    .with_header("metadata", "true")
            }
        }
    }

    async fn token_from_cli(&self) -> Result<Token, FetchError> {
        let env = &self.context.env;
        let not_found =
            || FetchError::new(format!("`az` is not on PATH ({})", program::SEARCH_NOTE));
        let mut az = program::find(&self.context, "az").ok_or_else(not_found)?;
        az.args(["account", "get-access-token", "--output", "json", "--resource", self.audience]);
        if let Some(tenant) = env.var("AZURE_TENANT_ID") {
            az.args(["--tenant", tenant]);
        }
        Token::from_output(&program::run_tool(&self.context, az).await?)
    }
}
