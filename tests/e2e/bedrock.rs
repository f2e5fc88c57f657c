//! Amazon Bedrock, with every source of credentials mocked on loopback.

use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use troupe_testkit::{Fault, FinishedProcess, RunningProcess, Site, Turn, World, assert_has};

use crate::{done, execute, world};

const CLAUDE: &str = "bedrock/global.anthropic.claude-opus-5-5";
const SECRET: &str = "dummy-aws-secret-0123";
const TOKEN: &str = "dummy-aws-token-0123";
const LATER: &str = "2099-01-01T00:00:00Z";
const FROM_ENV: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "FROMENV"),
    ("AWS_SECRET_ACCESS_KEY", SECRET),
    ("AWS_SESSION_TOKEN", TOKEN),
];

fn exec(world: &World, model: &str, env: &[(&str, &str)]) -> Command {
    let mut exec = world.exec_command(&["-m", model, "--auto", "high", "--tool-mode", "both"]);
    // If an endpoint is not mocked by mistake, its request goes no further than this closed port.
    exec.env("HTTPS_PROXY", "127.0.0.1:1");
    exec.args(["-o", "json", "go"]).env("AWS_REGION", "eu-west-1").envs(env.iter().copied());
    exec
}

fn run(
    world: &World,
    exec: &mut Command,
    turns: impl IntoIterator<Item = Turn>,
) -> FinishedProcess {
    world.server.allow_rewrite();
    world.server.enqueue(turns);
    RunningProcess::start(exec).wait()
}

/// Returns the access key that signed each request so far.
fn signing_keys(world: &World) -> Vec<String> {
    let key = |header: &str| header.split(['=', '/']).nth(1).unwrap().to_owned();
    world.server.requests().iter().map(|request| key(&request.headers["authorization"])).collect()
}

fn credentials(id: &str, until: &str) -> Value {
    json!({
        "Version": 1, "Code": "Success", "AccessKeyId": id, "SecretAccessKey": SECRET,
        "SessionToken": TOKEN, "Token": TOKEN, "Expiration": until,
    })
}

/// Gives the default profile a credential process, which issues `KEY1`, `KEY2` and so on.
fn set_credential_process(world: &World, until: &str) {
    let answer = credentials("KEY%d", until);
    world.write("issue.sh", format!("echo >> issued; printf '{answer}' $(wc -l < issued)"));
    world.write("../home/.aws/config", "[default]\ncredential_process = sh issue.sh");
}

#[test]
fn claude_is_streamed_from_the_runtime_endpoint_with_an_api_key() {
    let world = world();
    let model = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0";
    let mut exec = exec(&world, model, &[("AWS_BEARER_TOKEN_BEDROCK", "dummy-bedrock-key")]);
    let turns =
        [done().with_fault(Fault::ErrorEvent), execute("echo [$AWS_BEARER_TOKEN_BEDROCK]"), done()];
    let result = run(&world, &mut exec, turns).expect(0).json();

    let request = world.server.last();
    assert_eq!(
        request.path,
        "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke-with-response-stream"
    );
    assert_eq!(request.headers["authorization"], "Bearer dummy-bedrock-key");
    assert_has!(request.results()[0], "[]");
    assert_has!(world.events("request_failed")[0], "Overloaded (serviceUnavailableException)");
    // Two responses at Haiku's prices, plus a tenth for staying in one geography.
    assert_eq!(result["result"], "done");

    let failed = world.events("request_failed")[0]["failure"]["cost_usd"].as_f64().unwrap_or(0.0);
    let cost = result["cost_usd"].as_f64().unwrap() - failed;
    assert!((cost - 2.0 * 362.5e-6 * 1.1).abs() < 2e-6, "{cost}");
}

#[test]
fn a_beta_goes_in_the_body_on_the_runtime_endpoint() {
    let world = world();
    world.configure("[providers.bedrock]\nlate_tools = true\nbody.anthropic_beta = ['mine']");
    run(&world, &mut exec(&world, CLAUDE, &FROM_ENV), [done()]).expect(0);
    let request = world.server.last();
    let betas = ["mine", "inline-tools-2026-09-15", "fine-grained-tool-streaming-2025-05-14"];
    assert_eq!(request.json["anthropic_beta"], json!(betas));
    assert!(!request.headers.keys().any(|name| name.starts_with("anthropic")));
}

#[test]
fn a_model_without_the_beta_for_eager_input_is_asked_without_it() {
    let world = world();
    let refusal = Turn::error(400, json!({"message": "invalid beta flag"}));
    world.server.allow_rewrite();
    run(&world, &mut exec(&world, CLAUDE, &FROM_ENV), [refusal, done()]).expect(0);
    assert_eq!(world.server.last().json["anthropic_beta"], Value::Null);
}

#[test]
fn a_model_that_needs_data_retention_is_explained() {
    let world = world();
    let message = "data retention mode 'default' is not available for this model";
    let mut exec = exec(&world, "bedrock/global.anthropic.claude-opus-5-6", &FROM_ENV);
    let run = run(&world, &mut exec, [Turn::error(400, json!({"message": message}))]).expect(1);
    assert_has!(run.json()["result"], message, "another model", "put-account-data-retention");
}

#[test]
fn openai_models_are_signed_for_mantle_in_the_region_of_the_profile() {
    let world = world();
    world.write("../home/.aws/config", "[default]\nregion = ap-south-1");
    let mut exec = exec(&world, "bedrock/openai.gpt-6.2-sol", &FROM_ENV);
    run(&world, exec.env_remove("AWS_REGION"), [done()]).expect(0);
    let request = world.server.last();
    assert_eq!(request.path, "/openai/v1/responses");
    assert_eq!(request.json["model"], "openai.gpt-6.2-sol");
    assert_has!(
        request.headers["authorization"],
        "=FROMENV/",
        "/ap-south-1/bedrock-mantle/aws4_request"
    );
    assert_eq!(request.headers["x-amz-security-token"], TOKEN);
}

#[test]
fn an_inference_profile_of_ones_own_is_used_once_its_model_is_named() {
    let world = world();
    let arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1";
    let mut exec = exec(&world, &format!("bedrock/{arn}"), &FROM_ENV);
    assert_has!(run(&world, &mut exec, []).expect(2).stderr, "providers.bedrock.deployments");

    world.configure(format!("providers.bedrock.deployments.'{arn}' = 'claude-opus-5-6'"));
    assert!(run(&world, &mut exec, [done()]).expect(0).json()["cost_usd"].is_f64());
    assert_has!(world.server.last().path, "%3Aapplication-inference-profile%2Fa1/invoke");
}

#[test]
fn credentials_come_from_each_source_in_the_default_chain() {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = asked.clone();
    let aws = Site::start_with_handler(move |visit| {
        log.lock().unwrap().push(format!("{}\n{}", visit.head, visit.body));
        let by_sts = |action: &str, id: &str| {
            format!(
                "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId>\
                 <SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>{TOKEN}</SessionToken>\
                 <Expiration>{LATER}</Expiration></Credentials></{action}Result></{action}Response>"
            )
        };
        let body = match visit.path.split('?').next().unwrap() {
            "/container" => credentials("CONTAINER", LATER).to_string(),
            "/latest/api/token" => "metadata-token".into(),
            "/latest/meta-data/iam/security-credentials/" => "role".into(),
            "/latest/meta-data/iam/security-credentials/role" => {
                credentials("INSTANCE", LATER).to_string()
            }
            "/federation/credentials" => json!({"roleCredentials": {
                "accessKeyId": "SSO", "secretAccessKey": SECRET, "sessionToken": TOKEN,
                "expiration": 4_070_908_800_000_u64,
            }})
            .to_string(),
            "/" if visit.body.contains("WebIdentity") => by_sts("AssumeRoleWithWebIdentity", "WEB"),
            "/" => by_sts("AssumeRole", "ROLE"),
            _ => return (404, "X: y".into(), vec![]),
        };
        (200, "x-aws-ec2-metadata-token-ttl-seconds: 21600".into(), body.into())
    });
    let world = world();
    let url = format!("http://{}", aws.address);
    let role = "arn:aws:iam::1:role/agent";
    world.write("identity", "dummy-identity");
    world.write(
        "../home/.aws/credentials",
        format!("[file]\r\naws_access_key_id = FILE\r\naws_secret_access_key = {SECRET}\r\n"),
    );
    world.write(
        "../home/.aws/config",
        format!(
            "[profile role]\nrole_arn = {role}\nsource_profile = file\n\
             [profile sso]\nsso_session = work\nsso_account_id = 1\nsso_role_name = agent\n\
             [sso-session work]\nsso_region = eu-west-1\nsso_start_url = {url}/start"
        ),
    );
    // The file's name is the SHA-1 of `work`.
    let login = json!({"accessToken": "dummy-sso-login", "expiresAt": LATER});
    world.write(
        "../home/.aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json",
        login.to_string(),
    );

    let container = format!("{url}/container");
    for (expected, env, expected_request) in [
        ("FILE", &[("AWS_PROFILE", "file")][..], ""),
        ("ROLE", &[("AWS_PROFILE", "role")], "Credential=FILE/"),
        ("SSO", &[("AWS_PROFILE", "sso")], "dummy-sso-login"),
        (
            "WEB",
            &[("AWS_WEB_IDENTITY_TOKEN_FILE", "identity"), ("AWS_ROLE_ARN", role)],
            "dummy-identity",
        ),
        ("CONTAINER", &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container)], "GET /container"),
        ("INSTANCE", &[("AWS_EC2_METADATA_DISABLED", "false")], "metadata-token"),
    ] {
        let mut exec = exec(&world, CLAUDE, env);
        for service in
            ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_SSO", "AWS_EC2_METADATA_SERVICE_ENDPOINT"]
        {
            exec.env(service, &url);
        }

        let log = run(&world, exec.env("TROUPE_LOG", "trace"), [done()]).expect(0).stderr;
        assert_eq!(signing_keys(&world).pop().unwrap(), expected);
        assert_has!(std::mem::take(&mut *asked.lock().unwrap()).concat(), expected_request);
        assert!(!log.contains(SECRET) && !log.contains(TOKEN), "{expected}");
    }

    world.configure("providers.bedrock.aws_profile = 'file'");
    run(&world, &mut exec(&world, CLAUDE, &FROM_ENV), [done()]).expect(0);
    assert_eq!(signing_keys(&world).pop().unwrap(), "FILE");
}

#[test]
fn credentials_are_fetched_once_and_again_when_they_are_refused() {
    let world = world();
    set_credential_process(&world, LATER);
    let expired = json!({"message": "The security token included in the request is expired"});
    let refusal = done().with_fault(Fault::Status(403, vec![], expired.to_string()));
    let turns = [execute("true"), refusal.clone(), execute("false"), done()];
    run(&world, &mut exec(&world, CLAUDE, &[]), turns).expect(0);
    assert_eq!(signing_keys(&world), ["KEY1", "KEY1", "KEY2", "KEY2"]);

    let failed = run(&world, &mut exec(&world, CLAUDE, &FROM_ENV), [refusal]).expect(1);
    assert_has!(failed.stdout, "rejected your AWS credentials", "is expired");
}

#[test]
fn credentials_that_are_about_to_expire_are_replaced() {
    let world = world();
    set_credential_process(&world, "SOON");
    let soon = std::time::SystemTime::now() + std::time::Duration::from_mins(4);
    let soon = humantime::format_rfc3339_seconds(soon).to_string();
    world.write("issue.sh", world.read("issue.sh").replace("SOON", &soon));
    // The command runs for longer than the minimum time between two fetches.
    run(&world, &mut exec(&world, CLAUDE, &[]), [execute("sleep 2.1"), done()]).expect(0);
    let signing_keys = signing_keys(&world);
    assert_ne!(signing_keys[0], signing_keys[1]);
}

#[test]
fn commands_keep_aws_credentials_and_those_that_troupe_signs_with_are_masked() {
    let show =
        || [execute("echo $AWS_SECRET_ACCESS_KEY ${#AWS_SESSION_TOKEN}; cat issue.sh"), done()];
    let world = world();
    set_credential_process(&world, LATER);
    run(&world, &mut exec(&world, CLAUDE, &FROM_ENV), show()).expect(0);
    assert_has!(world.server.last().results()[0], "[key] 20\n");

    run(&world, &mut exec(&world, CLAUDE, &[]), show()).expect(0);
    assert_has!(
        world.server.last().results()[0],
        r#""SecretAccessKey":"[key]","SessionToken":"[key]""#
    );
    assert!(!world.sh("find ~/.troupe -type f -exec cat {} +").contains("dummy-aws"));

    run(&world, &mut exec(&world, "anthropic/claude-opus-5-6", &FROM_ENV), show()).expect(0);
    assert_has!(world.server.last().results()[0], "[masked secret] 20\n");
}

#[test]
fn missing_or_failing_credentials_end_the_run_with_the_fix() {
    let world = world();
    let failure_output = |env| run(&world, &mut exec(&world, CLAUDE, env), []).expect(1).stdout;
    assert_has!(
        failure_output(&[]),
        "no AWS credentials found; set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE"
    );

    world.write("../home/.aws/config", "[default]\ncredential_process = echo locked >&2; false");
    assert_has!(failure_output(&[]), "cannot get AWS credentials", "locked");
    assert_has!(failure_output(&[("AWS_PROFILE", "mistyped")]), "mistyped");
    for (config, cause) in [
        (
            "\u{feff}[default]",
            ".aws/config on line 1: Expected a profile definition. It must be UTF-8",
        ),
        ("[default]\nlogin_session = arn", "aws configure export-credentials"),
    ] {
        world.write("../home/.aws/config", config);
        assert_has!(failure_output(&[]), cause);
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn bedrock_is_the_default_only_with_its_own_key_and_no_other() {
    let world = world();
    let default = |env: &[(&str, &str)]| {
        let mut models = world.troupe_without_keys(&["models", "-o", "json"]);
        let models =
            RunningProcess::start(models.envs(env.iter().copied())).wait().expect(0).json();
        let default = models.as_array().unwrap().iter().find(|model| model["is_default"] == true);
        default.map(|model| model["model"].as_str().unwrap().to_owned())
    };
    let key = ("AWS_BEARER_TOKEN_BEDROCK", "dummy");
    assert_eq!(default(&FROM_ENV), None);
    assert_eq!(default(&[key]).unwrap(), CLAUDE);
    assert_eq!(default(&[key, ("GEMINI_API_KEY", "dummy")]).unwrap(), "gemini/gemini-3.8-flash");
}

#[test]
fn a_policy_checks_the_endpoint_that_the_model_uses() {
    let world = world();
    world.write("policy.toml", format!("endpoints = ['{}']", world.server.url));
    let env = [
        ("TROUPE_POLICY", "policy.toml"),
        ("BEDROCK_BASE_URL", ""),
        ("AWS_BEARER_TOKEN_BEDROCK", "dummy"),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &world.server.url),
        ("AWS_BEDROCK_BASE_URL", &format!("{}/mantle/openai/v1", world.server.url)),
    ];
    run(&world, &mut exec(&world, CLAUDE, &env), [done()]).expect(0);
    let refused = run(&world, &mut exec(&world, "bedrock/openai.gpt-6.2-sol", &env), []).expect(2);
    assert_has!(refused.stderr, "/mantle is not allowed");
}
