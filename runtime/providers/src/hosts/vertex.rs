//! Google's Vertex AI: Claude on the Messages API, and Gemini on Chat Completions.

use serde_json::{Map, Value};
use troupe_core::model::{Api, ModelFamily, Profile};

use super::{Endpoint, Host, KeyState, check_dns_label, percent_encode, trim_url};
use crate::credentials::google;
use crate::env::Setting;
use crate::error::malformed;
use crate::{ProviderError, api};

/// Vertex AI's name for the version of Messages that Troupe uses.
const VERSION: &str = "vertex-2023-10-16";
const GLOBAL: &str = "global";
/// What requests cost when they must stay in one region or geography.
const REGIONAL_PRICE_FACTOR: f64 = 1.1;
/// Stands in a URL for the project until the metadata server has named it.
pub(super) const UNKNOWN_PROJECT: &str = "/projects/-/";

pub(super) fn endpoint(
    host: &Host<'_>,
    id: &str,
    profile: &Profile,
) -> Result<Endpoint, ProviderError> {
    let is_claude = is_claude(host, profile);
    let region = find_region(host, is_claude);
    check_dns_label(&region, "global, us or us-east5")?;
    let base_url = base_url(host, &region, is_claude);
    let project = match find_project(host, profile) {
        Some(project) => format!("/projects/{}/", check_project(&project)?),
        None => {
            require_metadata_server(host, profile)?;
            UNKNOWN_PROJECT.into()
        }
    };
    let location = format!("{}{project}locations/{}", base_url.value, region.value);

    let mut body = Map::new();
    let (api, url) = if is_claude {
        body.insert("anthropic_version".into(), VERSION.into());
        body.insert("model".into(), Value::Null);
        let model = percent_encode(id.trim_start_matches("anthropic/")).replace("%40", "@");
        (Api::Messages, format!("{location}/publishers/anthropic/models/{model}:streamRawPredict"))
    } else {
        if !id.contains('/') {
            body.insert("model".into(), format!("google/{id}").into());
        }
        let api = host.config.api.unwrap_or(Api::Chat);
        (api, api::dialect(api).url(&format!("{location}/endpoints/openapi")))
    };
    Ok(Endpoint { body, ..Endpoint::new(api, base_url, url) })
}

/// The factor on the vendor's prices.
pub(super) fn price_factor(host: &Host<'_>, profile: &Profile) -> f64 {
    let region = find_region(host, is_claude(host, profile));
    if region.value == GLOBAL { 1.0 } else { REGIONAL_PRICE_FACTOR }
}

fn is_claude(host: &Host<'_>, profile: &Profile) -> bool {
    host.config.api.map_or(profile.family == ModelFamily::Claude, |api| api == Api::Messages)
}

/// Each model follows the variable of its own vendor's SDK first.
fn find_region(host: &Host<'_>, is_claude: bool) -> Setting {
    let mut variables = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"];
    if is_claude {
        variables.reverse();
    }
    host.setting("region", &host.config.region)
        .or_else(|| host.env.first_set(&variables))
        .unwrap_or(Setting::new("providers.vertex.region", GLOBAL))
}

/// The URL up to and including the API's version.
fn base_url(host: &Host<'_>, region: &Setting, is_claude: bool) -> Setting {
    let variable = if is_claude { "ANTHROPIC_VERTEX_BASE_URL" } else { "GOOGLE_VERTEX_BASE_URL" };
    let chosen = host.user_base_url().or_else(|| host.env.first_set(&[variable]).map(trim_url));
    if let Some(mut url) = chosen {
        // Anthropic's variable includes the version, and Google's does not.
        if url::Url::parse(&url.value).is_ok_and(|url| url.path() == "/") {
            url.value += "/v1";
        }
        return url;
    }
    let domain = match region.value.as_str() {
        GLOBAL => "aiplatform.googleapis.com".into(),
        geography @ ("us" | "eu") => format!("aiplatform.{geography}.rep.googleapis.com"),
        region => format!("{region}-aiplatform.googleapis.com"),
    };
    Setting::new(&region.name, format!("https://{domain}/v1"))
}

pub(super) fn find_project(host: &Host<'_>, profile: &Profile) -> Option<Setting> {
    let mut variables = ["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
    if is_claude(host, profile) {
        variables.rotate_right(1);
    }
    host.setting("project", &host.config.project)
        .or_else(|| host.env.first_set(&variables))
        .or_else(|| google::default_project(host.env))
}

/// An old project's id may begin with a domain and a colon.
fn check_project(Setting { name, value }: &Setting) -> Result<&str, ProviderError> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte);
    if !value.starts_with(char::is_alphanumeric) || !value.bytes().all(is_allowed) {
        return Err(malformed(name, format!("is `{value}`, not an id such as my-project")));
    }
    Ok(value)
}

/// Fails unless the token will come from the metadata server, which also knows the project.
fn require_metadata_server(host: &Host<'_>, profile: &Profile) -> Result<(), ProviderError> {
    if host.key_state(profile) == KeyState::GoogleCredentials {
        if google::credentials_path(host.env).is_none() {
            return Ok(());
        }
        google::check_credentials_file(host.env).map_err(|error| {
            malformed("your Google credentials", format!("are unusable: {}", error.message))
        })?;
    }
    Err(ProviderError::MissingSetting {
        provider: host.name.into(),
        what: "project",
        settings: "GOOGLE_CLOUD_PROJECT or providers.vertex.project",
    })
}
