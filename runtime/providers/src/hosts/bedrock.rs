//! Amazon Bedrock: Claude on the runtime endpoint, and OpenAI's models on that or on mantle.

use serde_json::Value;
use troupe_core::model::{Api, Family, Profile};

use super::{Address, Host, escaped, label, tidy};
use crate::aws::{
    Scope, {self},
};
use crate::catalog::malformed;
use crate::{ProviderError, api};

/// The runtime endpoint's name for the version of Messages that we speak.
const VERSION: &str = "bedrock-2023-05-31";

pub(super) fn address(
    host: &Host<'_>,
    id: &str,
    profile: &Profile,
) -> Result<Address, ProviderError> {
    let api = match (host.config.api, profile.family) {
        (Some(api), _) => api,
        (None, Family::Claude) => Api::Messages,
        (None, Family::Gpt) => Api::Responses,
        (None, _) => {
            let problem = format!(
                "is not known to be Claude or GPT; use an id that `troupe models` lists, or say \
                 which it is, as in providers.bedrock.deployments.\"{id}\" = \"claude-opus-5-6\""
            );
            return Err(malformed(&format!("bedrock/{id}"), problem));
        }
    };
    let region = region(host)?;
    // Only the runtime endpoint knows inference profiles, such as `global.openai.…`.
    let (service, variables, usual): (_, &[_], _) = if id.starts_with("openai.") {
        ("bedrock-mantle", &["AWS_BEDROCK_BASE_URL"], format!("bedrock-mantle.{region}.api.aws"))
    } else {
        let variables = &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"];
        ("bedrock", variables, format!("bedrock-runtime.{region}.amazonaws.com"))
    };
    let chosen = host.chosen_url().or_else(|| host.env.first(variables).map(tidy));
    let (setting, base) = chosen.unwrap_or(("the region".into(), format!("https://{usual}")));
    let base = base.trim_end_matches("/openai/v1").to_owned();

    let is_framed = api == Api::Messages;
    let (url, body) = if is_framed {
        let body = [
            ("anthropic_version", VERSION.into()),
            ("model", Value::Null),
            ("stream", Value::Null),
        ];
        let url = format!("{base}/model/{}/invoke-with-response-stream", escaped(id));
        (url, body.map(|(field, value)| (field.into(), value)).into_iter().collect())
    } else {
        (api::dialect(api).url(&format!("{base}/openai/v1")), Default::default())
    };
    let scope = Some(Scope { service, region });
    Ok(Address { body, scope, is_framed, ..Address::new(api, (setting, base), url) })
}

fn region(host: &Host<'_>) -> Result<String, ProviderError> {
    let given = (host.setting("region", &host.config.region))
        .or_else(|| host.env.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
    let found = match given {
        Some(given) => Some(given),
        None => aws::profile_region(host.env, host.config.aws_profile.as_deref())
            .map_err(|problem| malformed("your AWS config", format!("is wrong: {problem}")))?
            .map(|region| ("your AWS profile's region".into(), region)),
    };
    let unset = || ProviderError::Unset {
        provider: host.name.into(),
        what: "region",
        settings: "AWS_REGION, providers.bedrock.region, or `region` in your AWS profile",
    };
    label(found.ok_or_else(unset)?, "us-east-1")
}
