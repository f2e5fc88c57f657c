//! Amazon Bedrock: Claude on the runtime endpoint, and OpenAI's models on that or on mantle.

use serde_json::Value;
use troupe_core::model::{Api, ModelFamily, Profile};

use super::{Endpoint, Host, check_dns_label, percent_encode, trim_url};
use crate::aws::{self, SigningScope};
use crate::env::Setting;
use crate::error::malformed;
use crate::{ProviderError, api};

/// The runtime endpoint's name for the version of Messages that Troupe uses.
const VERSION: &str = "bedrock-2023-05-31";

pub(super) fn endpoint(
    host: &Host<'_>,
    id: &str,
    profile: &Profile,
) -> Result<Endpoint, ProviderError> {
    let api = match (host.config.api, profile.family) {
        (Some(api), _) => api,
        (None, ModelFamily::Claude) => Api::Messages,
        (None, ModelFamily::Gpt) => Api::Responses,
        (None, _) => {
            let problem = format!(
                "is not known to be Claude or GPT; use an id that `troupe models` lists, or say \
                 which it is, as in providers.bedrock.deployments.\"{id}\" = \"claude-opus-5-6\""
            );
            return Err(malformed(&format!("bedrock/{id}"), problem));
        }
    };

    let region = find_region(host)?;
    // Only the runtime endpoint knows inference profiles, such as `global.openai.…`.
    let (service, variables, default_host): (_, &[_], _) = if id.starts_with("openai.") {
        ("bedrock-mantle", &["AWS_BEDROCK_BASE_URL"], format!("bedrock-mantle.{region}.api.aws"))
    } else {
        let variables = &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"];
        ("bedrock", variables, format!("bedrock-runtime.{region}.amazonaws.com"))
    };
    let chosen = host.user_base_url().or_else(|| host.env.first_set(variables).map(trim_url));
    let mut base_url =
        chosen.unwrap_or(Setting::new("the region", format!("https://{default_host}")));
    base_url.value = base_url.value.trim_end_matches("/openai/v1").to_owned();
    let base = &base_url.value;

    let uses_event_stream = api == Api::Messages;
    let (url, body) = if uses_event_stream {
        let body = [
            ("anthropic_version", VERSION.into()),
            ("model", Value::Null),
            ("stream", Value::Null),
        ];
        let url = format!("{base}/model/{}/invoke-with-response-stream", percent_encode(id));
        (url, body.map(|(field, value)| (field.into(), value)).into_iter().collect())
    } else {
        (api::dialect(api).url(&format!("{base}/openai/v1")), Default::default())
    };
    let scope = Some(SigningScope { service, region });
    Ok(Endpoint { body, scope, uses_event_stream, ..Endpoint::new(api, base_url, url) })
}

fn find_region(host: &Host<'_>) -> Result<String, ProviderError> {
    let configured = host.setting("region", &host.config.region);
    let region =
        match configured.or_else(|| host.env.first_set(&["AWS_REGION", "AWS_DEFAULT_REGION"])) {
            Some(region) => region,
            None => region_from_profile(host)?,
        };
    check_dns_label(&region, "us-east-1")?;
    Ok(region.value)
}

fn region_from_profile(host: &Host<'_>) -> Result<Setting, ProviderError> {
    match aws::profile_region(host.env, host.config.aws_profile.as_deref()) {
        Ok(Some(region)) => Ok(Setting::new("your AWS profile's region", region)),
        Ok(None) => Err(ProviderError::MissingSetting {
            provider: host.name.into(),
            what: "region",
            settings: "AWS_REGION, providers.bedrock.region, or `region` in your AWS profile",
        }),
        Err(problem) => Err(malformed("your AWS config", format!("is wrong: {problem}"))),
    }
}
