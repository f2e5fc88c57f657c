//! Builds a model's profile from the entries in `profiles.toml` and the user's `[models]` table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use troupe_core::ModelName;
use troupe_core::model::{Profile, ProfilePatch};

use super::bedrock;

/// Patches by key. A key is one or more names or glob patterns, separated by `|`.
type PatchTable = BTreeMap<String, ProfilePatch>;

static BUILT_IN: LazyLock<PatchTable> = LazyLock::new(|| {
    toml::from_str(include_str!("profiles.toml")).expect("the tests parse the built-in profiles")
});

/// Returns the profile of `name`. `id` is the model that the name stands for, which differs from
/// the name for a deployment. `factor` multiplies the built-in prices.
pub(super) fn resolve(name: &ModelName, id: &str, user: &PatchTable, factor: f64) -> Profile {
    let id = id.rsplit('/').next().unwrap_or_default().to_lowercase();
    let (vendor_name, price_factor) = match bedrock::parse_model_id(&id) {
        Some(parsed) if name.provider() == "bedrock" => parsed,
        // Vertex AI names a version after an `@`.
        _ if name.provider() == "vertex" => (id.split('@').next().unwrap_or_default(), 1.0),
        _ => (id.as_str(), 1.0),
    };
    let full_name = name.to_string().to_lowercase();
    let names = [full_name.as_str(), &name.model().to_lowercase(), without_date(vendor_name)];

    let mut profile = Profile::default();
    apply_matching(&BUILT_IN, &names, &mut profile);
    profile.prices = profile.prices.map(|prices| prices.scaled(price_factor * factor));
    apply_matching(user, &names, &mut profile);
    profile
}

/// Applies the patches that match any of `names`, from the least specific to the most.
fn apply_matching(table: &PatchTable, names: &[&str], profile: &mut Profile) {
    let mut matching: Vec<_> =
        table.iter().filter_map(|(key, patch)| Some((specificity(key, names)?, patch))).collect();
    matching.sort_by_key(|(specificity, _)| *specificity);

    for (_, patch) in matching {
        // Descriptions accumulate, so that one model's entry does not undo its family's.
        let mut descriptions = std::mem::take(&mut profile.tool_descriptions);
        patch.apply(profile);
        descriptions.append(&mut profile.tool_descriptions);
        profile.tool_descriptions = descriptions;
    }
}

/// Returns how specifically `key` matches any of `names`, if it does. A name beats a pattern, and a
/// long pattern beats a short one.
fn specificity(key: &str, names: &[&str]) -> Option<(bool, usize)> {
    let key = key.to_lowercase();
    let matches = |pattern: &&str| {
        names.contains(pattern)
            || glob::Pattern::new(pattern)
                .is_ok_and(|glob| names.iter().any(|name| glob.matches(name)))
    };
    let patterns = key.split('|').map(str::trim).filter(matches);
    patterns.map(|pattern| (!pattern.contains('*'), pattern.len())).max()
}

/// Removes the date of a model snapshot, such as `-20251001` or `-2026-04-23`.
fn without_date(name: &str) -> &str {
    let Some((undated, date)) = name.split_once("-20") else { return name };
    let digits = date.replace('-', "");
    let is_date = digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_date { undated } else { name }
}

#[cfg(test)]
mod tests {
    use troupe_core::{ToolMode, Usage};

    use super::*;
    use crate::Config;

    fn profile(name: &str) -> Profile {
        Config::default().profile(&name.parse().unwrap())
    }

    #[test]
    fn script_is_the_default_for_the_models_that_are_good_at_it() {
        let script = "claude-opus-5 claude-opus-5-5 claude-opus-5-6 claude-opus-6 claude-fable-5-2 \
                      anthropic/claude-opus-5.5 gpt-5.6-sol gpt-6-luna gpt-6.3-astra gpt-7 kimi-k3 \
                      kimi-k3.1-pro moonshotai/kimi-k4";
        let direct = "claude-opus-4-8 claude-sonnet-5-5 claude-haiku-4-5 gpt-5.5 gpt-4o gpt-oss:20b \
                      kimi-k2.7-code glm-5.3 gemini-4-argon deepseek-v4-pro never-heard-of";
        for (names, mode) in [(script, ToolMode::Script), (direct, ToolMode::Direct)] {
            for name in names.split_whitespace() {
                assert_eq!(profile(&format!("any/{name}")).tool_mode, mode, "{name}");
            }
        }
    }

    #[test]
    fn cost_counts_each_kind_of_token_and_the_long_prompt_surcharge() {
        let cost = |name: &str, input_tokens| {
            let usage = Usage {
                input_tokens,
                output_tokens: 1_000,
                cache_read_input_tokens: 10_000,
                cache_creation_input_tokens: 2_000,
            };
            profile(name).prices.map(|prices| (prices.cost(usage) * 1e6).round())
        };
        assert_eq!(cost("anthropic/claude-opus-5-5", 100), Some(32_400.0));
        assert_eq!(cost("anthropic/claude-haiku-4-5-20251001", 100), Some(8_600.0));
        assert_eq!(cost("openai/gpt-5.5-2026-04-23", 100), Some(45_500.0));
        assert_eq!(cost("openai/gpt-6.2-sol", 260_000), Some(536_000.0));
        assert_eq!(cost("openai/gpt-6.2-sol", 260_001), Some(1_067_004.0));
        for (scope, expected) in [("global", 8_600.0), ("us", 9_460.0), ("us-gov", 10_320.0)] {
            let id = format!("bedrock/{scope}.anthropic.claude-haiku-4-5-20251001-v1:0");
            assert_eq!(cost(&id, 100), Some(expected));
        }
        assert_eq!(cost("bedrock/openai.gpt-5.5", 100), Some(50_050.0));
        assert_eq!(cost("openai/gpt-7", 100), None, "a new model's price is not guessed");
    }

    #[test]
    fn a_users_entry_changes_only_what_it_names() {
        let user =
            toml::from_str("'*'.window = 1\n'anthropic/claude-opus-5-5'.window = 2").unwrap();
        let profile =
            resolve(&"anthropic/claude-opus-5-5".parse().unwrap(), "claude-opus-5-5", &user, 1.0);
        assert_eq!((profile.window, profile.tool_mode), (2, ToolMode::Script));
    }
}
