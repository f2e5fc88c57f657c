//! The built-in profiles against LiteLLM's table of models. `.ci/profiles` fetches that and runs these.

use serde_json::{Map, Value};
use troupe_config::Config;
use troupe_core::model::{ModelFamily, Prices, Profile};
use troupe_core::{Effort, Usage};

use crate::world;

/// Models that are newer than the table, each with an older model that its vendor gives the same
/// facts.
const NOT_YET_IN_TABLE: [(&str, &str); 2] =
    [("claude-opus-5-6", "claude-opus-5-5"), ("claude-sonnet-5-6", "claude-sonnet-5-5")];

/// A prompt's size on each side of every threshold at which a price changes.
const PROMPT_TOKENS: [u64; 5] = [1_000, 100_001, 128_001, 200_001, 272_001];

fn table() -> Map<String, Value> {
    let path = std::env::var_os("LITELLM_TABLE").expect("LITELLM_TABLE is not set");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Returns Troupe's name for the table's entry `key`, if a preset serves that model.
fn our_name(key: &str, entry: &Value) -> Option<String> {
    let id = key.split_once('/').map_or(key, |(_, id)| id);
    let is_claude_or_gpt = id.contains("anthropic.claude-") || id.contains("openai.gpt-");
    // Bedrock's two endpoints have different prices, and the id decides which we use.
    let endpoint = if id.starts_with("openai.") { "bedrock_mantle" } else { "bedrock_converse" };
    let provider = match entry["litellm_provider"].as_str()? {
        name if name == endpoint && is_claude_or_gpt && !id.contains('/') => "bedrock",
        "vertex_ai" | "vertex_ai-anthropic_models" | "vertex_ai-language-models"
            if id.starts_with("claude-") || id.starts_with("gemini-") =>
        {
            "vertex"
        }
        name @ ("anthropic" | "openai" | "openrouter" | "gemini" | "deepseek" | "moonshot"
        | "zai") => name,
        _ => return None,
    };
    matches!(entry["mode"].as_str()?, "chat" | "responses").then(|| format!("{provider}/{id}"))
}

fn profile(name: &str) -> Profile {
    Config::default().profile(&name.parse().unwrap())
}

#[test]
#[ignore = "needs LiteLLM's table"]
fn every_profile_agrees_with_the_table() {
    let mut differences = Vec::new();
    let mut priced = 0;
    for (key, entry) in &table() {
        let Some(name) = our_name(key, entry) else { continue };
        let profile = profile(&name);
        let mut found = Vec::new();
        if let Some(prices) = profile.prices {
            priced += 1;
            found.extend(excesses(&profile, entry));
            found.extend(omissions(&profile, entry));
            // OpenRouter's prices follow its routes, and it reports what each request cost.
            if !name.starts_with("openrouter/") {
                found.extend(wrong_prices(prices, entry));
            }
        } else if entry["deprecation_date"].is_null() {
            // Only patterns know this model, and they may be cautious.
            found.extend(excesses(&profile, entry));
        }
        differences.extend(found.iter().map(|difference| format!("{name}: {difference}")));
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
    assert!(priced > 50, "only {priced} of the table's models have a price");
}

#[test]
#[ignore = "needs LiteLLM's table"]
fn every_listed_model_is_in_the_table_and_not_deprecated() {
    let table = table();
    let listed = world().run(&["models", "-o", "json"]).expect(0).json();
    let mut faults = Vec::new();
    for model in listed.as_array().unwrap() {
        let name = model["model"].as_str().unwrap();
        if name.ends_with('*') {
            continue;
        }
        match entry_of(&table, name) {
            None => faults.push(format!("{name} is not in the table")),
            Some(entry) if !entry["deprecation_date"].is_null() => {
                faults.push(format!("{name} is deprecated from {}", entry["deprecation_date"]));
            }
            Some(entry) => {
                let profile = profile(name);
                let mut found = excesses(&profile, entry);
                found.extend(omissions(&profile, entry));
                found.extend(wrong_prices(profile.prices.expect(name), entry));
                faults.extend(found.iter().map(|difference| format!("{name}: {difference}")));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Returns the entry of the model `name`, or else of the model whose facts it shares.
fn entry_of<'a>(table: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let own = table.iter().find(|(key, entry)| our_name(key, entry).as_deref() == Some(name));
    let equivalent = || match name.strip_prefix("openrouter/anthropic/") {
        // OpenRouter passes on the maker's limits and prices.
        Some(id) => table.get(&id.replace('.', "-")),
        None => table.get(NOT_YET_IN_TABLE.iter().find(|(new, _)| name.ends_with(new))?.1),
    };
    own.map(|(_, entry)| entry).or_else(equivalent)
}

/// Lists where the profile asks for more than the model has, so that a request would fail.
fn excesses(profile: &Profile, entry: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let has_own_window = profile.window != Profile::default().window;
    for (what, ours, field) in [
        ("window", has_own_window.then_some(profile.window), "max_input_tokens"),
        ("output limit", profile.output_tokens, "max_output_tokens"),
    ] {
        if let Some((ours, theirs)) = ours.zip(entry[field].as_u64())
            && ours > theirs
        {
            found.push(format!("the {what} is {ours}, over {theirs}"));
        }
    }
    if profile.vision && entry["supports_vision"] == false {
        found.push("it has no vision".into());
    }
    for effort in profile.efforts.iter().chain(&profile.effort) {
        if takes_effort(entry, *effort) == Some(false) {
            found.push(format!("it does not take the effort {effort}"));
        }
    }

    found
}

/// Lists where the profile of a model that is known by name leaves out something that the model
/// has.
fn omissions(profile: &Profile, entry: &Value) -> Vec<String> {
    let mut found = Vec::new();
    // Some hosts count the output in their figure.
    let window = entry["max_input_tokens"].as_u64().unwrap_or_default();
    if profile.window + entry["max_output_tokens"].as_u64().unwrap_or_default().min(128_000)
        < window
    {
        found.push(format!("the window is {}, under {window}", profile.window));
    }
    // Some hosts count in units of 1,024 where the maker has 1,000.
    let ceiling = entry["max_output_tokens"].as_u64().unwrap_or_default();
    let is_near = |ours: u64| (ours..=ours * 1024 / 1000).contains(&ceiling);
    if profile.output_tokens.is_none() && !profile.output_ceiling.is_some_and(is_near) {
        found.push(format!("the output ceiling is {:?}, not {ceiling}", profile.output_ceiling));
    }
    if profile.vision != (entry["supports_vision"] == true) {
        found.push(format!("vision is {}", profile.vision));
    }
    for name in ["none", "minimal", "low", "medium", "high", "xhigh", "max"] {
        let effort: Effort = name.parse().unwrap();
        match takes_effort(entry, effort) {
            // LiteLLM translates this effort, which the Messages API does not have.
            Some(true) if effort == Effort::Minimal && profile.family == ModelFamily::Claude => {}
            Some(true) if !profile.efforts.is_empty() && !profile.efforts.contains(&effort) => {
                found.push(format!("it also takes the effort {effort}"));
            }
            Some(false)
                if profile.efforts.is_empty() && entry["litellm_provider"] != "openrouter" =>
            {
                found.push(format!("no efforts are listed, and it does not take {effort}"));
            }
            _ => {}
        }
    }

    found
}

/// Whether the model accepts `effort`, or `None` if the table does not say.
fn takes_effort(entry: &Value, effort: Effort) -> Option<bool> {
    match entry["reasoning_effort_levels"].as_array() {
        Some(levels) => Some(levels.contains(&effort.to_string().into())),
        None => entry[format!("supports_{effort}_reasoning_effort")].as_bool(),
    }
}

/// Compares the cost of each kind of token, in prompts of each size.
fn wrong_prices(prices: Prices, entry: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for tokens in PROMPT_TOKENS {
        let none = Usage::default();
        let prompt = Usage { input_tokens: tokens, ..none };
        let output_cost =
            prices.cost(Usage { output_tokens: tokens, ..prompt }) - prices.cost(prompt);
        for (field, cost) in [
            ("input_cost_per_token", prices.cost(prompt)),
            ("output_cost_per_token", output_cost),
            (
                "cache_read_input_token_cost",
                prices.cost(Usage { cache_read_input_tokens: tokens, ..none }),
            ),
            (
                "cache_creation_input_token_cost",
                prices.cost(Usage { cache_creation_input_tokens: tokens, ..none }),
            ),
        ] {
            let ours = cost / tokens as f64 * 1e6;
            if let Some(theirs) = price_at(entry, field, tokens)
                && (ours - theirs).abs() > theirs * 0.001
            {
                found.push(format!("{field} at {tokens} tokens is {ours:.4}, not {theirs:.4}"));
            }
        }
    }

    found
}

/// Returns dollars per million tokens in a prompt of `tokens`. The table's zero means no such
/// charge.
fn price_at(entry: &Value, field: &str, tokens: u64) -> Option<f64> {
    let mut price = entry[field].as_f64();
    for threshold in PROMPT_TOKENS.into_iter().filter(|&threshold| threshold <= tokens) {
        price = entry[format!("{field}_above_{}k_tokens", threshold / 1000)].as_f64().or(price);
    }

    price.filter(|&price| price > 0.0).map(|price| price * 1e6)
}
