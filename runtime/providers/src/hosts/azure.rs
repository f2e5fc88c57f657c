//! Azure: a model's name is that of a deployment in the user's resource.

use troupe_core::config::{Api, Family, Profile};

use super::ApiKey;
use super::{Endpoint, Host, bearer_header, check_dns_label, percent_encode, trim_url};
use crate::{ProviderError, api};

const ENTRA_TOKEN: &str = "AZURE_OPENAI_AD_TOKEN";

fn choose_api(host: &Host<'_>, profile: &Profile) -> Api {
    host.config.api.unwrap_or(match profile.family {
        Family::Claude => Api::Messages,
        Family::Gpt if host.config.api_version.is_none() => Api::Responses,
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
    let (setting, root) = resource_url(host, api)?;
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
    Ok(Endpoint { key_check, ..Endpoint::new(api, (setting, root), url) })
}

/// The setting that gives the resource's URL, and that URL without any API path.
fn resource_url(host: &Host<'_>, api: Api) -> Result<(String, String), ProviderError> {
    let is_claude = api == Api::Messages;
    let url_of_resource = |(setting, name): (String, String)| {
        let name = check_dns_label((setting.clone(), name), "my-resource")?;
        Ok((setting, format!("https://{name}.openai.azure.com")))
    };
    let from_env = |url, resource| {
        host.env.first(&[url]).map(Ok).or_else(|| host.env.first(&[resource]).map(url_of_resource))
    };
    let foundry = || from_env("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE");
    let found = (host.user_base_url().map(Ok))
        .or_else(|| host.setting("resource", &host.config.resource).map(url_of_resource))
        .or_else(|| foundry().filter(|_| is_claude))
        .or_else(|| from_env("AZURE_OPENAI_ENDPOINT", "AZURE_RESOURCE_NAME"));
    let (setting, url) = trim_url(found.unwrap_or(Err(ProviderError::Unset {
        provider: host.name.into(),
        what: "resource",
        settings: "AZURE_OPENAI_ENDPOINT or providers.azure.resource",
    }))?);

    // Users copy whole request URLs from the portal, so the query and the API path are removed.
    let url = format!("{}/", url.split('?').next().unwrap_or_default());
    let paths = ["/openai/", "/anthropic/", "/api/projects/"].map(|path| url.rfind(path));
    let root = &url[..paths.into_iter().flatten().max().unwrap_or(url.len() - 1)];
    Ok(match root.strip_suffix(".openai.azure.com").filter(|_| is_claude) {
        Some(resource) => (setting, format!("{resource}.services.ai.azure.com")),
        None => (setting, root.into()),
    })
}

pub(super) fn key(host: &Host<'_>, profile: &Profile) -> Option<(String, String)> {
    let foundry = host.env.first(&["ANTHROPIC_FOUNDRY_API_KEY"]);
    (foundry.filter(|_| choose_api(host, profile) == Api::Messages))
        .or_else(|| host.env.first(&[ENTRA_TOKEN, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY"]))
}

pub(super) fn auth_header(api: Api, key: &ApiKey) -> (&'static str, String) {
    match api {
        _ if key.variable == ENTRA_TOKEN => bearer_header(key),
        Api::Messages => ("x-api-key", key.value.clone()),
        Api::Responses | Api::Chat => ("api-key", key.value.clone()),
    }
}
