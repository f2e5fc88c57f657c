//! Vertex AI, and Google's Application Default Credentials.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use troupe_testkit::{Fault, Turn, World, assert_has};

use super::{TokenService, bearers, default_model, doctor, install, run, stored};
use crate::{done, execute, world};

const CLAUDE: &str = "vertex/claude-opus-5-5";
const GCLOUD_LOGIN: &str = "../home/.config/gcloud/application_default_credentials.json";
const FROM_FILE: (&str, &str) = ("GOOGLE_APPLICATION_CREDENTIALS", "account.json");

/// A key that was made for these tests, and belongs to no account.
fn private_key() -> String {
    let label = "PRIVATE KEY-----";
    format!("-----BEGIN {label}\n{}-----END {label}\n", include_str!("dummy_rsa_key.txt"))
}

fn write_service_account(world: &World, service: &TokenService) {
    let account = json!({
        "type": "service_account", "project_id": "from-file", "private_key_id": "key-id",
        "private_key": private_key(), "client_email": "agent@from-file.test",
        "token_uri": format!("{}/token", service.url),
    });
    world.write("account.json", account.to_string());
}

fn google_error(code: u16, status: &str, message: &str) -> Turn {
    let body = json!([{"error": {"code": code, "message": message, "status": status}}]);
    done().with_fault(Fault::Status(code, vec![], body.to_string()))
}

fn decode(part: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()
}

#[test]
fn claude_runs_on_a_service_account_whose_token_is_renewed() {
    let (world, service) = (world(), TokenService::start(3600));
    write_service_account(&world, &service);
    let expired = google_error(401, "UNAUTHENTICATED", "Request had invalid credentials");
    let env = [FROM_FILE, ("TROUPE_LOG", "trace")];
    let finished = run(&world, CLAUDE, &env, [execute("true"), expired, done()]).expect(0);
    assert_eq!(bearers(&world), ["dummy-token-1", "dummy-token-1", "dummy-token-2"]);
    assert_eq!(
        world.server.last().path,
        "/v1/projects/from-file/locations/global/publishers/anthropic/models/\
         claude-opus-5-5:streamRawPredict"
    );
    assert!(!(finished.stderr + &stored(&world)).contains("dummy-token"));

    let fields = service.last_request().fields;
    assert_eq!(fields["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let parts = Vec::from_iter(fields["assertion"].split('.').map(decode));
    let [header, claims] =
        [0, 1].map(|index| serde_json::from_slice::<Value>(&parts[index]).unwrap());
    assert_eq!(header, json!({"alg": "RS256", "typ": "JWT", "kid": "key-id"}));
    let issued = claims["iat"].as_u64().unwrap();
    assert_eq!(
        claims,
        json!({
            "iss": "agent@from-file.test", "aud": "https://oauth2.googleapis.com/token",
            "scope": "https://www.googleapis.com/auth/cloud-platform",
            "iat": issued, "exp": issued + 3600,
        })
    );
}

#[test]
#[ignore = "needs openssl"]
fn an_assertions_signature_equals_that_of_openssl() {
    let (world, service) = (world(), TokenService::start(3600));
    write_service_account(&world, &service);
    run(&world, CLAUDE, &[FROM_FILE], [done()]).expect(0);

    let fields = service.last_request().fields;
    let (message, signature) = fields["assertion"].rsplit_once('.').unwrap();
    world.write("message", message);
    world.write("key.pem", private_key());
    world.sh("openssl dgst -sha256 -sign key.pem -out signature message");
    assert_eq!(decode(signature), std::fs::read(world.path("signature")).unwrap());
}

#[test]
fn gemini_runs_on_gclouds_login_and_project() {
    let (world, service) = (world(), TokenService::start(3600));
    let login = json!({
        "type": "authorized_user", "client_id": "id", "client_secret": "secret",
        "refresh_token": "1//dummy-refresh", "quota_project_id": "payer", "token_uri": service.url,
    });
    world.write(GCLOUD_LOGIN, login.to_string());
    world.write("../home/.config/gcloud/active_config", "work");
    world.write(
        "../home/.config/gcloud/configurations/config_work",
        "[other]\nproject = no\n[core]\naccount = a\nproject = from-gcloud\n",
    );
    let env = [("GOOGLE_CLOUD_LOCATION", "europe-west4")];
    run(&world, "vertex/gemini-3.8-flash", &env, [execute("true"), done()]).expect(0);

    let request = world.server.last();
    assert_eq!(
        request.path,
        "/v1/projects/from-gcloud/locations/europe-west4/endpoints/openapi/chat/completions"
    );
    assert_eq!(request.json["model"], "google/gemini-3.8-flash");
    assert_eq!(request.headers["x-goog-user-project"], "payer");
    assert_eq!(
        json!(service.last_request().fields),
        json!({
            "client_id": "id", "client_secret": "secret", "grant_type": "refresh_token",
            "refresh_token": "1//dummy-refresh",
        })
    );

    for _ in 0..2 {
        service.fail_next(400, json!({"error": "invalid_grant", "error_description": "Revoked"}));
    }
    let failed = run(&world, CLAUDE, &[], []).expect(1);
    assert_has!(failed.stdout, "invalid_grant: Revoked", "gcloud auth application-default login");
}

#[test]
fn the_metadata_server_gives_a_token_and_the_project_once_vertex_is_chosen() {
    let (world, service) = (world(), TokenService::start(3600));
    let env = [("GCE_METADATA_HOST", service.site.address.as_str()), ("NO_GCE_CHECK", "")];
    assert_eq!(default_model(&world, &env), Value::Null);
    assert!(!doctor(&world, &env).contains("provider vertex"));
    assert_eq!(service.site.connections(), 0);

    run(&world, CLAUDE, &env, [done()]).expect(0);
    assert!(world.server.last().path.starts_with("/v1/projects/from-metadata/locations/"));
    assert_has!(
        service.last_request().head,
        "GET /computeMetadata/v1/instance/service-accounts/default/token?scopes=",
        "metadata-flavor: Google"
    );

    world.configure("providers.vertex.project = 'mine'");
    assert_eq!(default_model(&world, &env)["model"], CLAUDE);
    assert_has!(doctor(&world, &env), "accepts your Google credentials");
}

#[test]
fn other_types_of_file_go_through_gcloud() {
    let world = world();
    world.write("account.json", r#"{"type": "external_account"}"#);
    let env = [FROM_FILE, ("GOOGLE_CLOUD_PROJECT", "mine")];
    assert_has!(run(&world, CLAUDE, &env, []).expect(1).stdout, "needs `gcloud` on PATH");

    install(&world, "gcloud", r#"echo "$@" "$GOOGLE_APPLICATION_CREDENTIALS" > asked; echo token"#);
    run(&world, CLAUDE, &env, [done()]).expect(0);
    assert_eq!(bearers(&world), ["token"]);
    assert_eq!(
        world.read("../home/asked").trim(),
        format!(
            "auth application-default print-access-token {}",
            world.path("account.json").display()
        )
    );
}

#[test]
fn a_regional_endpoint_costs_a_tenth_more() {
    let world = world();
    let cost = |model, region| {
        let env = [
            ("VERTEX_ACCESS_TOKEN", "dummy"),
            ("ANTHROPIC_VERTEX_PROJECT_ID", "mine"),
            ("CLOUD_ML_REGION", region),
        ];
        run(&world, model, &env, [done()]).expect(0).json()["cost_usd"].as_f64().unwrap()
    };
    for model in ["vertex/claude-haiku-4-5@20251001", "vertex/google/gemini-3.8-flash"] {
        assert!((cost(model, "us") / cost(model, "global") - 1.1).abs() < 1e-6, "{model}");
    }

    let env = [("VERTEX_ACCESS_TOKEN", "dummy"), ("CLOUD_ML_REGION", "us-east5")];
    assert_eq!(default_model(&world, &env)["prices"]["input"], 4.4);
}

#[test]
fn anthropics_headers_are_sent_only_to_claude() {
    let world = world();
    let env = [
        ("VERTEX_ACCESS_TOKEN", "dummy"),
        ("GOOGLE_CLOUD_PROJECT", "mine"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: core"),
    ];
    for model in [CLAUDE, "vertex/gemini-3.8-flash"] {
        run(&world, model, &env, [done()]).expect(0);
        assert_eq!(world.server.last().headers.contains_key("x-team"), model == CLAUDE);
    }
}

#[test]
fn missing_or_broken_credentials_are_named() {
    let world = world();
    assert_has!(run(&world, CLAUDE, &[], []).expect(1).stdout, "no Google credentials found");
    let no_server = [("GCE_METADATA_HOST", "127.0.0.1:1"), ("NO_GCE_CHECK", "")];
    assert_has!(run(&world, CLAUDE, &no_server, []).expect(1).stdout, "cannot reach http://127.0");
    assert_has!(run(&world, CLAUDE, &[FROM_FILE], []).expect(2).stderr, "account.json: No such");

    let account = |key: &str, url: &str| {
        json!({
            "type": "service_account", "project_id": "mine", "client_email": "a",
            "private_key": key, "token_uri": url,
        })
    };
    for (file, code, cause) in [
        (json!({"type": "authorized_user"}), 2, "vertex needs a project"),
        (json!({"project_id": "mine"}), 1, "it has no `type`"),
        (account("SECRET", "http://127.0.0.1:1"), 1, "is not an RSA key"),
        (account(&private_key(), "file:///token"), 1, "is not an http:// or https:// URL"),
    ] {
        world.write("account.json", file.to_string());
        let failed = run(&world, CLAUDE, &[FROM_FILE], []).expect(code);
        let shown = failed.stdout + &failed.stderr;
        assert!(shown.contains(cause) && !shown.contains("SECRET"), "{shown}");
    }
}

#[test]
fn a_key_in_place_of_its_path_is_not_quoted() {
    let world = world();
    let key = json!({"type": "service_account", "private_key": "DUMMYKEY"}).to_string();
    for value in [key, "DUMMYKEY".repeat(5), "DUMMYKEY/".repeat(50)] {
        for project in ["", "mine"] {
            let env =
                [("GOOGLE_APPLICATION_CREDENTIALS", &*value), ("GOOGLE_CLOUD_PROJECT", project)];
            let failed = run(&world, CLAUDE, &env, []);
            let shown = failed.stdout + &failed.stderr + &doctor(&world, &env);
            assert_has!(shown, "GOOGLE_APPLICATION_CREDENTIALS must be the path of a file");
            assert!(!shown.contains("DUMMYKEY"), "{shown}");
        }
    }
    assert!(!stored(&world).contains("DUMMYKEY"));
}
