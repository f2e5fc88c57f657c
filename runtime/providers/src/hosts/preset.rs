//! The providers that need no config. The facts themselves are in `presets.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use troupe_core::model::Api;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    pub(crate) name: String,
    pub(crate) api: Option<Api>,
    pub(crate) base_url: Option<String>,
    /// Replaces `api` and `base_url` for providers where they depend on the model and the account.
    pub(crate) cloud: Option<Cloud>,
    pub(crate) api_key_env: String,
    /// Other variables that may hold the provider's key.
    #[serde(default)]
    pub(crate) other_key_envs: Vec<String>,
    /// The variable with a bearer token, which is used when there is no key.
    pub(crate) token_env: Option<String>,
    /// The variable with more headers, a `Name: value` on each line.
    pub(crate) headers_env: Option<String>,
    #[serde(default)]
    pub(crate) late_tools: bool,
    /// The known models; the first is the default. A provider that lists any is hosted, and needs a
    /// key.
    #[serde(default)]
    pub(crate) models: Vec<String>,
    /// The path that checks a key, for providers that list their models without one.
    pub(crate) key_check: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    Bedrock,
    Azure,
    Vertex,
}

pub(crate) static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let tables = toml::from_str::<BTreeMap<String, Vec<Preset>>>(include_str!("../presets.toml"));
    tables.expect("the tests parse the presets").into_values().flatten().collect()
});

impl Preset {
    pub(crate) fn key_variables(&self) -> impl Iterator<Item = &str> {
        let others = self.other_key_envs.iter().chain(&self.token_env);
        [&self.api_key_env].into_iter().chain(others).map(String::as_str)
    }
}
