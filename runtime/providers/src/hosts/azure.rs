//! Azure: a model's name is that of a deployment in the user's resource.

use troupe_core::model::{Api, ModelFamily, Profile};

use super::{ApiKey, Endpoint, Host, bearer_header, check_dns_label, percent_encode, trim_url};
use crate::credentials::entra::Identity;
use crate::env::Setting;
use crate::{ProviderError, api};

pub(super) const ENTRA_TOKEN: &str = "AZURE_OPENAI_AD_TOKEN";

fn choose_api(host: &Host<'_>, profile: &Profile) -> Api {
    host.config.api.unwrap_or(match profile.family {
        ModelFamily::Claude => Api::Messages,
        ModelFamily::Gpt if host.config.api_version.is_none() => Api::Responses,
        // Every other deployment supports Chat Completions.
        _ => Api::Chat,
    })
}

pub(super) fn endpoint(
    host: &Host<'_>,
    deployment: &str,
    profile: &Profile,
) -> Result<Endpoint, ProviderError> {
    let api = choose_api(host, profile);
    let base_url = resource_url(host, api)?;
    let root = &base_url.value;
    let dialect = api::dialect(api);
    let (url, key_check) = match (api, host.config.api_version.as_deref()) {
        (Api::Messages, _) => (dialect.url(&format!("{root}/anthropic")), None),
        (_, None) => {
            (dialect.url(&format!("{root}/openai/v1")), Some(format!("{root}/openai/v1/models")))
        }
        (_, Some(version)) => {
            let base = match api {
                Api::Chat => format!("{root}/openai/deployments/{}", percent_encode(deployment)),
                _ => format!("{root}/openai"),
            };
            let query = format!("?api-version={}", percent_encode(version));
            (dialect.url(&base) + &query, Some(format!("{root}/openai/models{query}")))
        }
    };
    Ok(Endpoint { key_check, ..Endpoint::new(api, base_url, url) })
}

/// The resource's URL, without any API path.
fn resource_url(host: &Host<'_>, api: Api) -> Result<Setting, ProviderError> {
    let is_claude = api == Api::Messages;
    let Setting { name, value: url } = trim_url(find_url(host, is_claude)?);

    // Users copy whole request URLs from the portal, so the query and the API path are removed.
    let url = format!("{}/", url.split('?').next().unwrap_or_default());
    let path_starts = ["/openai/", "/anthropic/", "/api/projects/"].map(|path| url.rfind(path));
    let root = &url[..path_starts.into_iter().flatten().max().unwrap_or(url.len() - 1)];

    if is_claude && let Some(resource) = root.strip_suffix(".openai.azure.com") {
        return Ok(Setting::new(name, format!("{resource}.services.ai.azure.com")));
    }
    Ok(Setting::new(name, root))
}

/// The first setting that gives the resource's URL or its name.
fn find_url(host: &Host<'_>, is_claude: bool) -> Result<Setting, ProviderError> {
    if let Some(url) = host.user_base_url() {
        return Ok(url);
    }
    if let Some(resource) = host.setting("resource", &host.config.resource) {
        return url_of_resource(resource);
    }

    let foundry = ("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE");
    let openai = ("AZURE_OPENAI_ENDPOINT", "AZURE_RESOURCE_NAME");
    let variables: &[_] = if is_claude { &[foundry, openai] } else { &[openai] };
    for (url_variable, resource_variable) in variables {
        if let Some(url) = host.env.first_set(&[url_variable]) {
            return Ok(url);
        }
        if let Some(resource) = host.env.first_set(&[resource_variable]) {
            return url_of_resource(resource);
        }
    }
    Err(ProviderError::MissingSetting {
        provider: host.name.into(),
        what: "resource",
        settings: "AZURE_OPENAI_ENDPOINT or providers.azure.resource",
    })
}

fn url_of_resource(resource: Setting) -> Result<Setting, ProviderError> {
    check_dns_label(&resource, "my-resource")?;
    Ok(Setting::new(resource.name, format!("https://{}.openai.azure.com", resource.value)))
}

pub(super) fn key(host: &Host<'_>, profile: &Profile) -> Option<Setting> {
    if choose_api(host, profile) == Api::Messages
        && let Some(key) = host.env.first_set(&["ANTHROPIC_FOUNDRY_API_KEY"])
    {
        return Some(key);
    }
    host.env.first_set(&[ENTRA_TOKEN, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY"])
}

/// Whether Entra tokens can be fetched, and no key comes before them. A token in the environment
/// does not, since it needs renewing too.
pub(super) fn uses_entra_identity(host: &Host<'_>, profile: &Profile) -> bool {
    key(host, profile).is_none_or(|key| key.name == ENTRA_TOKEN)
        && !Identity::available(host.env).is_empty()
}

/// The service that Entra tokens for `endpoint` must be issued for.
pub(super) fn token_audience(endpoint: &Endpoint) -> &'static str {
    match endpoint.api {
        _ if endpoint.base.ends_with(".azure.us") => "https://cognitiveservices.azure.us",
        _ if endpoint.base.ends_with(".azure.cn") => "https://cognitiveservices.azure.cn",
        Api::Messages => "https://ai.azure.com",
        Api::Responses | Api::Chat => "https://cognitiveservices.azure.com",
    }
}

pub(super) fn auth_header(api: Api, key: &ApiKey) -> (&'static str, String) {
    if key.variable == ENTRA_TOKEN {
        bearer_header(&key.value)
    } else {
        (key_header(api), key.value.clone())
    }
}

pub(super) fn key_header(api: Api) -> &'static str {
    match api {
        Api::Messages => "x-api-key",
        Api::Responses | Api::Chat => "api-key",
    }
}
