//! The URLs that the clouds' own SDKs make. Nothing is sent.

use troupe_config::{Config, parse_toml};
use troupe_core::ModelName;

use super::*;

/// The URL of `model`, or the error message. `env` holds `NAME=VALUE` words.
fn url(model: &str, env: &str, config: &str) -> String {
    let pairs = env.split_whitespace().filter_map(|pair| pair.split_once('='));
    let env = Env(pairs.map(|(name, value)| (name.into(), value.into())).collect());
    let (config, name): (Config, ModelName) = (parse_toml(config).unwrap(), model.parse().unwrap());
    let host = Host::new(name.provider(), config.providers.get(name.provider()), &env);
    let endpoint = host.endpoint(name.model(), &config.profile(&name)).unwrap();
    endpoint.map_or_else(|error| error.to_string(), |endpoint| endpoint.url)
}

#[test]
fn a_bedrock_id_decides_its_endpoint() {
    let runtime = "https://bedrock-runtime.eu-west-1.amazonaws.com";
    let url = |id| url(&format!("bedrock/{id}"), "AWS_DEFAULT_REGION=eu-west-1", "");
    assert_eq!(
        url("eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
        format!(
            "{runtime}/model/eu.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke-with-response-stream"
        )
    );
    assert_eq!(url("global.openai.gpt-6.2-sol"), format!("{runtime}/openai/v1/responses"));
    assert_eq!(
        url("openai.gpt-6.2-sol"),
        "https://bedrock-mantle.eu-west-1.api.aws/openai/v1/responses"
    );
    assert!(url("amazon.nova-pro-v1:0").contains("is not known to be Claude or GPT"));
}

#[test]
fn a_region_must_be_given_and_cannot_change_the_host() {
    let model = "bedrock/openai.gpt-6.2-sol";
    assert!(url(model, "", "").starts_with("bedrock needs a region; set AWS_REGION"));
    assert!(
        url(model, "AWS_REGION=x.test/", "").starts_with("AWS_REGION is `x.test/`, not a name")
    );
    assert!(url(model, "AWS_REGION=a", "providers.bedrock.region = 'b'").contains("mantle.b.api"));
}

#[test]
fn an_azure_resource_is_found_from_its_name_or_any_url_that_the_portal_gives() {
    for env in [
        "AZURE_RESOURCE_NAME=r",
        "AZURE_OPENAI_ENDPOINT=https://r.openai.azure.com/",
        "AZURE_OPENAI_ENDPOINT=https://r.openai.azure.com/openai/v1",
        "AZURE_BASE_URL=https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=1",
    ] {
        assert_eq!(url("azure/gpt-5.5", env, ""), "https://r.openai.azure.com/openai/v1/responses");
        assert_eq!(
            url("azure/claude-opus-5-5", env, ""),
            "https://r.services.ai.azure.com/anthropic/v1/messages"
        );
    }
    let both = "AZURE_RESOURCE_NAME=r ANTHROPIC_FOUNDRY_RESOURCE=f";
    assert!(url("azure/claude-opus-5-5", both, "").starts_with("https://f.services."));
    assert_eq!(
        url("azure/mine", both, ""),
        "https://r.openai.azure.com/openai/v1/chat/completions"
    );
    assert!(url("azure/mine", "", "").starts_with("azure needs a resource; set AZURE_OPENAI_END"));
}

#[test]
fn a_user_defined_provider_may_have_a_clouds_name() {
    let config = "[providers.bedrock]\napi = 'chat'\nbase_url = 'https://gateway.test/v1'";
    assert_eq!(url("bedrock/any", "", config), "https://gateway.test/v1/chat/completions");
}

#[test]
fn a_vertex_region_decides_its_host() {
    let url = |model, env| url(model, &format!("GOOGLE_CLOUD_PROJECT=p {env}"), "");
    for (env, host, region) in [
        ("", "aiplatform.googleapis.com", "global"),
        ("CLOUD_ML_REGION=eu", "aiplatform.eu.rep.googleapis.com", "eu"),
        ("GOOGLE_CLOUD_LOCATION=us-east5", "us-east5-aiplatform.googleapis.com", "us-east5"),
    ] {
        let location = format!("https://{host}/v1/projects/p/locations/{region}");
        assert_eq!(
            url("vertex/claude-haiku-4-5@20251001", env),
            format!(
                "{location}/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
            )
        );
        assert_eq!(
            url("vertex/gemini-3.8-flash", env),
            format!("{location}/endpoints/openapi/chat/completions")
        );
    }

    let both = "CLOUD_ML_REGION=eu GOOGLE_CLOUD_LOCATION=us ANTHROPIC_VERTEX_PROJECT_ID=a";
    assert!(url("vertex/claude-opus-5-5", both).contains("/projects/a/locations/eu/"));
    assert!(url("vertex/gemini-3.8-flash", both).contains("/projects/p/locations/us/"));
    for (env, problem) in [
        ("CLOUD_ML_REGION=x.test/", "CLOUD_ML_REGION is `x.test/`, not a name"),
        ("ANTHROPIC_VERTEX_PROJECT_ID=../x", "ANTHROPIC_VERTEX_PROJECT_ID is `../x`, not an id"),
    ] {
        assert!(url("vertex/claude-opus-5-5", env).starts_with(problem));
    }
}
