//! Credentials that are fetched and renewed. Every token service and metadata server is a mock on
//! loopback, and every cloud's tool is a script.

mod entra;
mod key_command;
mod vertex;
mod writable_folders;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use troupe_testkit::{FinishedProcess, RunningProcess, Site, Turn, World};

const CLOSED_URL: &str = "http://127.0.0.1:1";

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A token service that issues `dummy-token-1`, `dummy-token-2` and so on.
struct TokenService {
    site: Site,
    url: String,
    state: Arc<Mutex<ServiceState>>,
}

#[derive(Default)]
struct ServiceState {
    requests: Vec<TokenRequest>,
    /// The answers to the coming requests, last first, in place of a token.
    failures: Vec<(u16, Value)>,
}

struct TokenRequest {
    /// The request line and the headers.
    head: String,
    /// The fields of the query and the form.
    fields: BTreeMap<String, String>,
}

impl TokenService {
    fn start(lifetime_seconds: u64) -> Self {
        let state = Arc::<Mutex<ServiceState>>::default();
        let shared = state.clone();
        let site = Site::start_with_handler(move |request| {
            let json = "content-type: application/json".to_owned();
            if request.path.ends_with("project/project-id") {
                return (200, "content-type: text/plain".into(), "from-metadata".into());
            }
            let query = request.path.split_once('?').unwrap_or_default().1;
            let encoded = format!("{query}&{}", request.body);
            let fields = url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect();

            let mut state = shared.lock().unwrap();
            state.requests.push(TokenRequest { head: request.head.clone(), fields });
            let token = format!("dummy-token-{}", state.requests.len());
            let issued = (200, json!({"access_token": token, "expires_in": lifetime_seconds}));
            let (status, body) = state.failures.pop().unwrap_or(issued);
            (status, json, body.to_string().into())
        });
        Self { url: format!("http://{}", site.address), site, state }
    }

    fn fail_next(&self, status: u16, body: Value) {
        self.state.lock().unwrap().failures.push((status, body));
    }

    fn last_request(&self) -> TokenRequest {
        self.state.lock().unwrap().requests.pop().expect("no token was asked for")
    }
}

fn exec(world: &World, model: &str, env: Variables<'_>) -> Command {
    let mut exec = world.troupe_without_keys(&["exec", "-m", model, "--auto", "high"]);
    exec.args(["--tool-mode", "both", "-o", "json"]);
    // If an endpoint is not mocked by mistake, its request goes no further than this closed port.
    exec.env("HTTPS_PROXY", "127.0.0.1:1").env("AZURE_POD_IDENTITY_AUTHORITY_HOST", CLOSED_URL);
    // The machine's own `az` and `gcloud` must not be found.
    install(world, "bash", "exec /bin/bash \"$@\"");
    exec.env("PATH", world.home.join("bin")).envs(env.iter().copied());
    exec
}

fn run(
    world: &World,
    model: &str,
    env: Variables<'_>,
    turns: impl IntoIterator<Item = Turn>,
) -> FinishedProcess {
    world.server.rewind_to(0);
    world.server.enqueue(turns);
    RunningProcess::start(exec(world, model, env).arg("go")).wait()
}

/// Puts a shell script called `name` on the `PATH` of [`exec`].
fn install(world: &World, name: &str, script: &str) {
    world.write(&format!("../home/bin/{name}"), format!("#!/bin/sh\n{script}"));
    world.sh(&format!("chmod +x ~/bin/{name}"));
}

/// The bearer token of each request of the last run.
fn bearers(world: &World) -> Vec<String> {
    let requests = world.server.requests();
    requests.iter().map(|request| request.headers["authorization"].replace("Bearer ", "")).collect()
}

fn refusal() -> Turn {
    Turn::error(401, json!({"type": "authentication_error", "message": "The token has expired"}))
}

fn jwt(claims: Value) -> String {
    format!("e30.{}.c2lnbmF0dXJl", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Everything that Troupe has stored.
fn stored(world: &World) -> String {
    world.sh("find ~/.troupe -type f ! -name config.toml -exec cat {} + | tr -cd '[:print:]'")
}

fn default_model(world: &World, env: Variables<'_>) -> Value {
    let mut models = world.troupe_without_keys(&["models", "-o", "json"]);
    let models = RunningProcess::start(models.envs(env.iter().copied())).wait().expect(0).json();
    let default = models.as_array().unwrap().iter().find(|model| model["is_default"] == true);
    default.cloned().unwrap_or_default()
}

fn doctor(world: &World, env: Variables<'_>) -> String {
    let mut doctor = world.troupe_without_keys(&["doctor", "-o", "json"]);
    RunningProcess::start(doctor.envs(env.iter().copied())).wait().stdout
}
