//! Azure: a model's name is that of a deployment in the user's resource.

use troupe_core::model::{Api, Family, Profile};

use super::{Address, Host, bearer, escaped, label, tidy};
use crate::remote::Key;
use crate::{ProviderError, api};

const ENTRA_TOKEN: &str = "AZURE_OPENAI_AD_TOKEN";

fn api(host: &Host<'_>, profile: &Profile) -> Api {
    host.config.api.unwrap_or(match profile.family {
        Family::Claude => Api::Messages,
        Family::Gpt if host.config.api_version.is_none() => Api::Responses,
        // Every other deployment speaks this.
        _ => Api::Chat,
    })
}

pub(super) fn address(
    host: &Host<'_>,
    deployment: &str,
    profile: &Profile,
) -> Result<Address, ProviderError> {
    let api = api(host, profile);
    let (setting, root) = root(host, api)?;
    let dialect = api::dialect(api);
    let (url, key_check) = match (api, host.config.api_version.as_deref()) {
        (Api::Messages, _) => (dialect.url(&format!("{root}/anthropic")), None),
        (_, None) => {
            (dialect.url(&format!("{root}/openai/v1")), Some(format!("{root}/openai/v1/models")))
        }
        (_, Some(version)) => {
            let base = match api {
                Api::Chat => format!("{root}/openai/deployments/{}", escaped(deployment)),
                _ => format!("{root}/openai"),
            };
            let query = format!("?api-version={}", escaped(version));
            (dialect.url(&base) + &query, Some(format!("{root}/openai/models{query}")))
        }
    };
    Ok(Address { key_check, ..Address::new(api, (setting, root), url) })
}

/// The resource's URL with no API's path, and the setting that gives it.
fn root(host: &Host<'_>, api: Api) -> Result<(String, String), ProviderError> {
    let is_claude = api == Api::Messages;
    let of_resource = |(setting, name): (String, String)| {
        let name = label((setting.clone(), name), "my-resource")?;
        Ok((setting, format!("https://{name}.openai.azure.com")))
    };
    let from_env = |url, resource| {
        host.env.first(&[url]).map(Ok).or_else(|| host.env.first(&[resource]).map(of_resource))
    };
    let foundry = || from_env("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE");
    let found = (host.chosen_url().map(Ok))
        .or_else(|| host.setting("resource", &host.config.resource).map(of_resource))
        .or_else(|| foundry().filter(|_| is_claude))
        .or_else(|| from_env("AZURE_OPENAI_ENDPOINT", "AZURE_RESOURCE_NAME"));
    let (setting, url) = tidy(found.unwrap_or(Err(ProviderError::Unset {
        provider: host.name.into(),
        what: "resource",
        settings: "AZURE_OPENAI_ENDPOINT or providers.azure.resource",
    }))?);

    // The portal offers whole URLs to copy.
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
    (foundry.filter(|_| api(host, profile) == Api::Messages))
        .or_else(|| host.env.first(&[ENTRA_TOKEN, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY"]))
}

pub(super) fn credential(api: Api, key: &Key) -> (&'static str, String) {
    match api {
        _ if key.variable == ENTRA_TOKEN => bearer(key),
        Api::Messages => ("x-api-key", key.value.clone()),
        Api::Responses | Api::Chat => ("api-key", key.value.clone()),
    }
}
