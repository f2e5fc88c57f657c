//! Entra tokens for Azure.

use serde_json::json;
use troupe_testkit::assert_has;

use super::{TokenService, bearers, doctor, install, jwt, refusal, run, stored};
use crate::{done, execute, world};

const GPT: &str = "azure/gpt-6.2-sol";
const AUDIENCE: &str = "https://cognitiveservices.azure.com";
const SECRET: &str = "dummy+client&secret~1";

fn application<'a>(
    service: &'a TokenService,
    proof: (&'a str, &'a str),
) -> Vec<(&'a str, &'a str)> {
    vec![
        ("AZURE_AUTHORITY_HOST", &service.url),
        ("AZURE_TENANT_ID", "my-tenant"),
        ("AZURE_CLIENT_ID", "my-client"),
        proof,
    ]
}

#[test]
fn a_service_principals_token_is_renewed_for_the_models_audience() {
    for (model, scope) in [
        (GPT, "https://cognitiveservices.azure.com/.default"),
        ("azure/claude-opus-5-5", "https://ai.azure.com/.default"),
    ] {
        let (world, service) = (world(), TokenService::start(3600));
        let mut env = application(&service, ("AZURE_CLIENT_SECRET", SECRET));
        env.push(("TROUPE_LOG", "trace"));
        let finished =
            run(&world, model, &env, [execute("echo $AZURE_CLIENT_SECRET"), refusal(), done()]);
        assert_eq!(bearers(&world), ["dummy-token-1", "dummy-token-1", "dummy-token-2"]);

        let request = service.last_request();
        assert!(request.head.starts_with("POST /my-tenant/oauth2/v2.0/token "));
        assert_eq!(
            json!(request.fields),
            json!({
                "client_id": "my-client", "client_secret": SECRET,
                "grant_type": "client_credentials", "scope": scope,
            })
        );
        let shown = finished.expect(0).stderr + &stored(&world);
        assert!(!shown.contains(SECRET) && !shown.contains("dummy-token"));
    }
}

#[test]
fn a_workload_identitys_file_is_read_for_each_token() {
    let (world, service) = (world(), TokenService::start(0));
    world.write("federated", "first\n");
    let env = application(&service, ("AZURE_FEDERATED_TOKEN_FILE", "federated"));
    run(&world, GPT, &env, [execute("echo second > federated"), done()]).expect(0);

    let fields = service.last_request().fields;
    assert_eq!(fields["client_assertion"], "second");
    assert_has!(fields["client_assertion_type"], "client-assertion-type:jwt-bearer");
}

#[test]
fn a_managed_identity_is_asked_in_its_hosts_protocol() {
    let (world, service) = (world(), TokenService::start(3600));
    let url = service.url.as_str();
    let client = ("AZURE_CLIENT_ID", "mine");
    for (env, head, fields) in [
        (
            &[("AZURE_POD_IDENTITY_AUTHORITY_HOST", url), client][..],
            ["GET /metadata/identity/oauth2/token?", "metadata: true"],
            json!({"api-version": "2018-02-01", "client_id": "mine", "resource": AUDIENCE}),
        ),
        (
            &[("IDENTITY_ENDPOINT", url), ("IDENTITY_HEADER", "proof")],
            ["GET /?", "x-identity-header: proof"],
            json!({"api-version": "2019-08-01", "resource": AUDIENCE}),
        ),
        (
            &[("MSI_ENDPOINT", url), ("MSI_SECRET", "proof"), client],
            ["GET /?", "secret: proof"],
            json!({"api-version": "2017-09-01", "clientid": "mine", "resource": AUDIENCE}),
        ),
        (&[("MSI_ENDPOINT", url)], ["POST / ", "metadata: true"], json!({"resource": AUDIENCE})),
    ] {
        run(&world, GPT, env, [done()]).expect(0);
        assert_eq!(bearers(&world), ["dummy-token-1"]);
        let request = service.last_request();
        assert_has!(request.head, head[0], head[1]);
        assert_eq!(json!(request.fields), fields);
    }
}

#[test]
fn the_azure_cli_is_used_if_there_is_no_managed_identity() {
    let world = world();
    install(&world, "az", r#"echo "$@" > asked; echo '{"accessToken": "from-az"}'"#);
    run(&world, GPT, &[], [done()]).expect(0);
    assert_eq!(bearers(&world), ["from-az"]);
    assert_eq!(
        world.read("../home/asked").trim(),
        format!("account get-access-token --output json --resource {AUDIENCE}")
    );

    install(&world, "az", "echo \"ERROR: Please run 'az login'\" >&2; exit 1");
    let failed = run(&world, GPT, &[("AZURE_TOKEN_CREDENTIALS", "dev")], []).expect(1);
    assert_has!(failed.stdout, "cannot get an Entra token from the Azure CLI", "run 'az login'");
}

#[test]
fn a_key_comes_first_and_a_given_token_is_used_until_it_is_refused() {
    let (world, service) = (world(), TokenService::start(3600));
    let env = application(&service, ("AZURE_CLIENT_SECRET", SECRET));
    let with_key = [&env[..], &[("AZURE_OPENAI_API_KEY", "dummy-key")]].concat();
    run(&world, GPT, &with_key, [done()]).expect(0);
    assert_eq!(world.server.last().headers["api-key"], "dummy-key");
    assert_eq!(service.site.connections(), 0);

    let given = jwt(json!({"exp": 9_000_000_000_u64}));
    let with_token = [&env[..], &[("AZURE_OPENAI_AD_TOKEN", &given)]].concat();
    run(&world, GPT, &with_token, [refusal(), done()]).expect(0);
    assert_eq!(bearers(&world), [&given, "dummy-token-1"]);
}

#[test]
fn a_token_service_that_is_down_is_retried_and_one_that_refuses_is_quoted() {
    let (world, service) = (world(), TokenService::start(3600));
    let env = application(&service, ("AZURE_CLIENT_SECRET", SECRET));
    install(&world, "az", r#"echo '{"accessToken": "somebody-else"}'"#);
    service.fail_next(503, json!({}));
    run(&world, GPT, &env, [done()]).expect(0);
    assert_eq!(bearers(&world), ["dummy-token-2"]);

    let description = format!("AADSTS7000215: Invalid client secret {SECRET}.\r\nTrace ID: 1");
    for _ in 0..2 {
        service
            .fail_next(401, json!({"error": "invalid_client", "error_description": description}));
    }
    let failed = run(&world, GPT, &env, []).expect(1);
    assert_has!(failed.stdout, "from the service principal", "Invalid client secret [key].");
}

#[test]
fn an_identity_is_used_only_once_azure_is_chosen() {
    let (world, service) = (world(), TokenService::start(3600));
    let env = [("AZURE_POD_IDENTITY_AUTHORITY_HOST", service.url.as_str())];
    assert!(!doctor(&world, &env).contains("provider azure"));
    assert_eq!(service.site.connections(), 0);

    world.configure("providers.azure.deployments.prod = 'gpt-6.2-sol'");
    assert_has!(doctor(&world, &env), "accepts the Entra token from the managed identity");
}

#[test]
fn an_error_that_echoes_the_request_does_not_show_the_secret() {
    let (world, service) = (world(), TokenService::start(3600));
    let env = application(&service, ("AZURE_CLIENT_SECRET", "DUMMYVALUE~a+b&c\"d"));
    let echo = "Expired: DUMMYVALUE~a+b&c\"d, DUMMYVALUE%7Ea%2Bb%26c%22d, \
                scope=x&client_secret=DUMMYVALUE~a%2bb&last=1";
    for _ in 0..2 {
        service.fail_next(401, json!({"error": "invalid_client", "error_description": echo}));
    }
    let failed = run(&world, GPT, &env, []).expect(1);
    assert_has!(failed.stdout, "Expired: [key], [key], scope=x&client_secret=[key]&last=1");
    assert!(!(failed.stderr + &stored(&world)).contains("DUMMYVALUE"));
}
