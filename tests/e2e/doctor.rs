//! `troupe doctor` and `troupe models`.

use serde_json::{Value, json};
use troupe_testkit::{MockMcpServer, MockToolResult, RunningProcess, Site, Tls, World, assert_has};

use crate::world;

const KEY: (&str, &str) = ("ANTHROPIC_API_KEY", "dummy-anthropic-key");

/// Runs `troupe doctor`, which must exit with `code`. Returns a line `NAME STATUS: MESSAGE` for
/// each check.
#[track_caller]
fn doctor(world: &World, env: &[(&str, &str)], code: i32) -> String {
    let mut doctor = world.troupe_without_keys(&["doctor", "-o", "json"]);
    // The machine may have no root certificates of its own.
    world.write("root.pem", Tls::in_front_of(&world.server.url).root_pem);
    doctor.env("NODE_EXTRA_CA_CERTS", "root.pem");
    let report = RunningProcess::start(doctor.envs(env.iter().copied())).wait().expect(code).json();
    assert_eq!(report["ok"], code == 0);

    let line = |check: &Value| {
        let [name, status, message] =
            ["name", "status", "message"].map(|field| check[field].as_str().unwrap());
        format!("{name} {status}: {message}\n")
    };
    report["checks"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_working_setup_passes_and_nothing_is_spent_or_stored() {
    let world = world();
    let env = [
        KEY,
        ("OPENROUTER_API_KEY", "dummy"),
        ("AZURE_OPENAI_API_KEY", "dummy"),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_BEARER_TOKEN_BEDROCK", "dummy"),
    ];
    let report = doctor(&world, &env, 0);
    let url = &world.server.url;
    assert_has!(
        report,
        "model ok: anthropic/claude-opus-5-6",
        &format!("provider anthropic ok: {url} accepts ANTHROPIC_API_KEY"),
        &format!("provider bedrock ok: {url} accepts AWS_BEARER_TOKEN_BEDROCK"),
        &format!("provider ollama ok: {url} answers"),
        "provider azure ok",
        "roots ok: the system's, 1 certificate from NODE_EXTRA_CA_CERTS",
        ": a Script ran",
        "git ok: git version",
        "shell ok",
    );
    assert!(!report.contains("provider openai"), "{report}");

    let mut asked = world.server.probe_paths();
    asked.dedup();
    assert_eq!(
        asked,
        [
            "/model/global.anthropic.claude-opus-5-5/invoke-with-response-stream",
            "/openai/v1/models",
            "/v1/key",
            "/v1/models"
        ]
    );
    assert!(world.server.requests().is_empty() && !world.home.join(".troupe").exists());
    assert_has!(world.run(&["doctor"]).stdout, "\nok       provider openai ");
    for command in ["doctor", "models"] {
        assert_has!(world.run(&[command, "-m", "openai/my-own"]).stdout, "openai/my-own");
    }
}

#[test]
fn each_provider_that_does_not_work_is_named_with_its_fix() {
    let world = world();
    let site = Site::start(|path| match path {
        "/page/models" => (200, "Content-Type: text/html".into(), "<h1>Sign in</h1>".into()),
        "/quoting/models" => (401, "X: y".into(), "bad key wrong-key-0123456789".into()),
        _ => (404, "X: y".into(), vec![]),
    });
    let own = |name: &str, url: &str| {
        format!("[providers.{name}]\napi = 'chat'\nbase_url = 'http://{url}/{name}'\n")
    };
    let tables = ["page", "bare", "quoting"].map(|name| own(name, &site.address)).concat();
    world.configure(format!(
        "{tables}api_key_env = 'OPENAI_API_KEY'\n{}{}api_key_env = 'UNSET_KEY'\n[providers.bedrock]\nregion = 'x'",
        own("down", "127.0.0.1:1"),
        own("keyless", &site.address),
    ));
    let report = doctor(&world, &[KEY, ("OPENAI_API_KEY", "wrong-key-0123456789")], 1);
    assert_has!(
        report,
        "provider anthropic ok",
        "provider openai failed: openai rejected the API key",
        "Check OPENAI_API_KEY",
        "provider quoting failed: quoting rejected the API key: bad key [key]",
        "provider down failed: cannot reach down",
        "and providers.down.base_url",
        "provider page failed: cannot use",
        "provider bare warning",
        "provider keyless failed: no API key for keyless; set UNSET_KEY",
        "provider bedrock failed: bedrock: no AWS credentials found",
    );
}

#[test]
fn broken_settings_are_reported_beside_the_machine_and_no_key_is_sent() {
    let world = world();
    let broken = |env: &[(&str, &str)], parts: [&str; 2]| {
        let report = doctor(&world, env, 1);
        assert_has!(report, parts[0], parts[1], "providers skipped", ": a Script ran", "git ok");
    };
    world.configure("modle = 'x'");
    broken(&[KEY], ["config failed", "did you mean `model`"]);
    world.configure("");
    world.write("policy.toml", "max_auto = 3");
    broken(&[KEY, ("TROUPE_POLICY", "policy.toml")], ["policy failed", "policy.toml, line 1"]);
    world.write(".troupe/config.toml", "");
    world.run(&["trust"]).expect(0);
    world.write(".troupe/config.toml", "auto = 'high'");
    broken(&[KEY], ["trust failed", "troupe trust"]);
    assert_eq!(world.server.connections(), 0);
}

#[test]
fn what_is_wrong_with_the_machine_or_the_network_fails_and_what_is_only_odd_warns() {
    let world = world();
    world.write(".troupe/config.toml", "");
    world.configure("script.workers = 0\nconfinement.mode = 'off'\npermissions.deny = ['Exekute']");
    assert_has!(
        doctor(&world, &[KEY, ("HTTPS_PROXY", "me:hunter2@127.0.0.1:1")], 0),
        "trust warning",
        "rules warning: the rule",
        "scripts warning: a Script ran in this process",
        "confinement warning: off",
        "proxy ok: the proxy 127.0.0.1:1 (HTTPS_PROXY)\n",
    );

    world.write("bin/git", "#!/bin/sh\necho no developer tools >&2; exit 1");
    world.sh("chmod +x bin/git");
    let [bin, file] = ["bin", "bin/git"].map(|name| world.path(name).display().to_string());
    let env = [("PATH", &*bin), ("HTTPS_PROXY", "ftp://x"), ("AWS_CA_BUNDLE", &file)];
    assert_has!(
        doctor(&world, &env, 1),
        "model failed: no API key found",
        "proxy failed: HTTPS_PROXY is not",
        "roots failed: AWS_CA_BUNDLE names",
        "shell warning",
        "no developer tools. Install it",
    );
}

#[test]
fn the_routers_models_are_checked_when_it_is_the_default() {
    let world = world();
    world.configure("model = 'auto'\nrouter.models = ['anthropic/claude-opus-5-5', 'zai/glm-5.3']");
    assert_has!(
        doctor(&world, &[KEY], 1),
        "model ok: auto, among 1 model\nmodel warning: the router leaves out zai/glm-5.3",
        "provider zai failed: no API key",
    );
}

#[test]
fn a_provider_that_the_policy_forbids_is_not_asked() {
    let world = world();
    world.write("policy.toml", "providers = ['openai']");
    let report = doctor(&world, &[KEY, ("TROUPE_POLICY", "policy.toml")], 1);
    assert_has!(
        report,
        "model failed: the provider anthropic is not",
        "provider anthropic skipped"
    );
    assert_eq!(world.server.connections(), 0);
}

#[test]
fn models_lists_the_presets_and_the_users_own_with_their_prices_and_keys() {
    let world = world();
    world.write("policy.toml", "models = ['anthropic/*', 'ollama/*']");
    world.configure(
        "providers.azure.deployments.prod = 'gpt-6.2-sol'\nmodels.'ollama/qwen3'.window = 32_000\n\
         models.'bedrock/eu.anthropic.claude-opus-5-5'.window = 5",
    );
    let list = |format| {
        let mut models = world.troupe_without_keys(&["models", "-o", format]);
        // The machine may have a managed identity or the Azure CLI.
        models.env("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
        RunningProcess::start(models.envs([KEY, ("TROUPE_POLICY", "policy.toml")])).wait().expect(0)
    };
    let all = list("json").json();
    let all = all.as_array().unwrap();
    let model_named = |name: &str| all.iter().find(|model| model["model"] == name).unwrap();
    assert_eq!(
        all[0],
        json!({
            "model": "anthropic/claude-opus-5-6", "window": 1_000_000, "tool_mode": "script",
            "prices": {"input": 4.0, "output": 20.0, "cache_read": 0.2, "cache_write": 5.0},
            "key": "present", "key_variable": KEY.0, "is_default": true, "is_allowed": true,
        })
    );
    assert_has!(
        model_named("azure/prod"),
        r#""input":2.0"#,
        r#""missing","key_variable":"AZURE_OPENAI_API_KEY""#
    );
    assert_has!(
        model_named("ollama/qwen3"),
        r#""window":32000"#,
        r#""prices":null,"key":"not_needed""#
    );
    assert_has!(
        model_named("bedrock/eu.anthropic.claude-opus-5-5"),
        r#""input":4.4"#,
        r#""is_allowed":false"#
    );

    for model in all.iter().filter(|model| model["key"] != "not_needed") {
        assert!(model["prices"].is_object(), "{model}");
    }

    let table = Vec::from_iter(list("text").stdout.split_whitespace().map(str::to_owned)).join(" ");
    assert_has!(table, "anthropic/claude-opus-5-6 1000k script 4.00 0.20 20.00 present (default)");
    assert_eq!(world.server.connections(), 0);
}

#[test]
fn each_mcp_server_is_started_and_a_broken_list_is_named() {
    let world = world();
    let mock = MockMcpServer::default();
    mock.tool("a", |_| MockToolResult::Never);
    world.add_servers(json!({"good": mock.stdio(), "bad": {"command": "no-such-program"}}));
    assert_has!(doctor(&world, &[KEY], 1), "mcp good ok: 1 tool", "mcp bad failed: cannot run");

    world.add_servers(json!([]));
    assert_has!(doctor(&world, &[KEY], 1), "mcp failed", "mcp.json", "git ok");
}
