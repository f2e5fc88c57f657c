//! Nothing overrides an organisation's policy.

use serde_json::json;
use troupe_testkit::{FinishedProcess, RunningProcess, Turn, World, assert_has};

use crate::{create, done, execute, world};

fn exec_under_policy(
    policy: &str,
    world: &World,
    args: &[&str],
    turns: impl IntoIterator<Item = Turn>,
) -> FinishedProcess {
    world.write("../policy.toml", policy);
    world.server.allow_rewrite();
    world.server.enqueue(turns);
    let mut exec = world.exec_command(&[args, &["--tool-mode", "both", "go"]].concat());
    RunningProcess::start(exec.env("TROUPE_POLICY", world.path("../policy.toml"))).wait()
}

#[test]
fn no_flag_rule_or_project_gets_past_its_level_or_its_rules() {
    let world = world();
    world.configure("confinement.writable = ['/']\npermissions.allow = ['Execute', 'Execute(make)', 'Edit(/**)']");
    world.write(
        ".troupe/config.toml",
        "auto = 'high'\npermissions.allow = ['Execute(touch denied)']",
    );
    let turns = [
        execute("make"),
        create("../outside", ""),
        execute("touch denied"),
        execute("touch made"),
        done(),
    ];
    let policy = "max_auto = 'low'\ndeny = ['Execute(touch denied)']";
    let run = exec_under_policy(policy, &world, &["--auto", "high", "--trust"], turns).expect(0);
    assert_has!(run.stderr, "allows at most --auto low");

    let rules =
        Vec::from_iter(world.events("permission").into_iter().map(|event| event["rule"].clone()));
    assert_eq!(
        rules,
        [
            "policy.max_auto low",
            "policy.max_auto low",
            "policy.deny Execute(touch denied)",
            "auto low"
        ]
    );
    assert_eq!(
        ["../outside", "denied", "made"].map(|name| world.path(name).exists()),
        [false, false, true]
    );
}

#[test]
fn a_policy_limits_models_providers_and_endpoints_for_sub_agents_too() {
    let world = world();
    for (policy, named) in [
        ("providers = ['openai']", "the provider anthropic"),
        ("models = ['anthropic/*haiku*']", "the model anthropic/claude-opus-5-5"),
        ("endpoints = ['https://gateway.example/*']", "the URL http://127.0.0.1"),
        ("max_auto = 'lwo'", "line 1"),
        ("max_autonomy = 'low'", "max_auto"),
    ] {
        assert_has!(
            exec_under_policy(policy, &world, &[], []).expect(2).stderr,
            "policy.toml",
            named
        );
    }
    assert!(world.server.requests().is_empty());

    let task = Turn::call("Task", json!({"prompt": "child", "model": "openai/gpt-6.2-sol"}));
    exec_under_policy("models = ['anthropic/*']\nmcp_servers = []", &world, &[], [task, done()])
        .expect(0);
    assert_has!(world.server.last().results()[0], "openai/gpt-6.2-sol is not allowed");

    let missing =
        RunningProcess::start(world.exec_command(&["go"]).env("TROUPE_POLICY", "gone.toml")).wait();
    assert_has!(missing.expect(2).stderr, "cannot read gone.toml");
}
