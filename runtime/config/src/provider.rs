//! The settings for reaching a provider.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::{Map, Value};
use troupe_core::model::Api;

/// A `[providers.NAME]` table. Unset fields come from the preset of that name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// The provider's API.
    pub api: Option<Api>,
    /// The URL that the API's path is added to.
    pub base_url: Option<String>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// A shell command that prints the key or a token. It is run again when that expires or is
    /// refused, and takes precedence over every variable. A project's config cannot set it.
    pub api_key_command: Option<String>,
    /// Headers that are sent with every request.
    pub headers: BTreeMap<String, String>,
    /// Fields that are added to the JSON body of every request.
    pub body: Map<String, Value>,
    /// Whether the provider's Responses API accepts raw-text tools. Defaults to true.
    pub raw_tools: Option<bool>,
    /// Whether the provider accepts tools that are declared late, for the models that do. By
    /// default only the models' own vendors do.
    pub late_tools: Option<bool>,
    /// The most requests that may be in flight at once.
    pub concurrency: Option<NonZeroU32>,
    /// The model that each deployment name stands for. The name gets that model's profile.
    pub deployments: BTreeMap<String, String>,
    /// For Bedrock and Vertex AI: the region.
    pub region: Option<String>,
    /// For Bedrock: the AWS profile to sign with, whatever the environment says.
    pub aws_profile: Option<String>,
    /// For Vertex AI: the id of the Google Cloud project.
    pub project: Option<String>,
    /// For Azure: the resource's name.
    pub resource: Option<String>,
    /// For Azure: a dated API version, which selects the older form of URL.
    pub api_version: Option<String>,
}
