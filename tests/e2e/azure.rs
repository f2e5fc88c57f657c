//! Azure, whose models are the user's own deployments.

use serde_json::Value;
use troupe_testkit::{Request, RunningProcess, World, assert_has};

use crate::{done, execute, world};

const KEY: (&str, &str) = ("AZURE_OPENAI_API_KEY", "dummy-azure-key");
const ENTRA: (&str, &str) = ("AZURE_OPENAI_AD_TOKEN", "dummy-entra-token");
const DEPLOYMENTS: &str =
    "[providers.azure]\ndeployments = { prod = 'gpt-6.2-sol', big = 'claude-opus-5-6' }\n";

/// Runs a prompt with one tool call. Returns the last request and the run's result.
fn run_prompt(world: &World, model: &str, env: &[(&str, &str)]) -> (Request, Value) {
    world.server.allow_rewrite();
    world.server.enqueue([execute("env"), done()]);
    let mut exec = world.exec_command(&["-m", model, "--auto", "high", "--tool-mode", "both"]);
    exec.args(["-o", "json", "go"]).env_remove("AZURE_BASE_URL").envs(env.iter().copied());
    exec.env("AZURE_OPENAI_ENDPOINT", format!("{}/", world.server.url));
    let result = RunningProcess::start(&mut exec).wait().expect(0).json();
    assert!(!world.server.last().results()[0].contains(env[0].0));
    (world.server.last(), result)
}

#[test]
fn a_deployment_gets_the_api_and_price_of_the_model_that_it_is_said_to_be() {
    let world = world();
    world.configure(DEPLOYMENTS);
    for (name, path, header, is_priced) in [
        ("prod", "/openai/v1/responses", "api-key", true),
        ("gpt-6-luna", "/openai/v1/responses", "api-key", true),
        ("big", "/anthropic/v1/messages", "x-api-key", true),
        ("unsaid", "/openai/v1/chat/completions", "api-key", false),
    ] {
        let (request, result) = run_prompt(&world, &format!("azure/{name}"), &[KEY]);
        assert_eq!((&*request.path, &*request.headers[header]), (path, KEY.1));
        assert_eq!(request.json["model"], name);
        assert!(!request.headers.contains_key("authorization"));
        assert_eq!(result["cost_usd"].is_f64(), is_priced, "{name}");
    }
}

#[test]
fn an_entra_token_is_sent_as_a_bearer_in_place_of_a_key() {
    let world = world();
    world.configure(DEPLOYMENTS);
    for model in ["azure/prod", "azure/big"] {
        let (request, _) = run_prompt(&world, model, &[ENTRA, KEY]);
        assert_eq!(request.headers["authorization"], "Bearer dummy-entra-token");
        assert!(!request.headers.keys().any(|name| name.ends_with("api-key")));
    }
}

#[test]
fn a_dated_version_chooses_the_older_form_of_url() {
    let world = world();
    world.configure(format!("{DEPLOYMENTS}api_version = '2024-10-21'"));
    let (request, _) = run_prompt(&world, "azure/prod", &[KEY]);
    assert_eq!(request.path, "/openai/deployments/prod/chat/completions?api-version=2024-10-21");

    world.configure(format!("{DEPLOYMENTS}api_version = '2025-04-01-preview'\napi = 'responses'"));
    let (request, _) = run_prompt(&world, "azure/prod", &[KEY]);
    assert_eq!(request.path, "/openai/responses?api-version=2025-04-01-preview");
}

#[test]
fn a_missing_key_is_named() {
    let world = world();
    let mut exec = world.exec_command(&["-m", "azure/prod", "go"]);
    // The machine may have a managed identity or the Azure CLI.
    exec.env("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
    let failed = RunningProcess::start(&mut exec).wait().expect(2);
    assert_has!(failed.stderr, "no API key for azure; set AZURE_OPENAI_API_KEY");
}
