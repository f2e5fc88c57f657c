//! How to reach a provider.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::{Map, Value};

/// A `[providers.NAME]` table. What it leaves unset comes from the preset of that name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// The API that it speaks.
    pub api: Option<Api>,
    /// The URL that the API's path is added to.
    pub base_url: Option<String>,
    /// The environment variable that holds its key.
    pub api_key_env: Option<String>,
    /// Sent with every request.
    pub headers: BTreeMap<String, String>,
    /// Added to the JSON body of every request.
    pub body: Map<String, Value>,
    /// Whether its Responses API takes raw-text tools. They are used unless this is false.
    pub raw_tools: Option<bool>,
    /// Whether it takes tools that are declared late, for the models that do. Unset, only the models'
    /// own vendors are thought to.
    pub late_tools: Option<bool>,
    /// The most requests that may be under way at once.
    pub concurrency: Option<NonZeroU32>,
    /// The model that each of its own names stands for, whose profile that name then gets.
    pub deployments: BTreeMap<String, String>,
    /// For Bedrock: the AWS region.
    pub region: Option<String>,
    /// For Bedrock: the AWS profile to sign with, whatever the environment says.
    pub aws_profile: Option<String>,
    /// For Azure: the resource's name.
    pub resource: Option<String>,
    /// For Azure: a dated version of its API, which chooses the older form of URL.
    pub api_version: Option<String>,
}

/// A model API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Chat Completions.
    Chat,
}
