//! `api_key_command`.

use serde_json::json;
use troupe_testkit::{Api, RunningProcess, Turn, World, assert_has};

use super::{bearers, default_model, doctor, exec, jwt, refusal, run, stored};
use crate::{assert_ends, done, execute, on_every_api, world};

const MODEL: &str = "anthropic/claude-opus-5-5";

/// Gives `provider` a command that runs `script`, with the number of the run in `$n`.
fn set_command(world: &World, provider: &str, script: &str) {
    world.write("../home/runs", "0");
    world.write("../home/key.sh", format!("read n < runs; n=$((n + 1)); echo $n > runs\n{script}"));
    world.configure(format!("providers.{provider}.api_key_command = '. ./key.sh'"));
}

fn runs(world: &World) -> usize {
    world.read("../home/runs").trim().parse().unwrap()
}

#[test]
fn a_refused_key_is_replaced_and_the_session_sees_nothing() {
    on_every_api(|world, api: Api| {
        let provider = api.model().split('/').next().unwrap();
        set_command(&world, provider, "echo dummy-command-key-$n");
        let forbidden = Turn::error(403, json!({"message": "Forbidden"}));
        let turns = [execute("true"), refusal(), execute("false"), forbidden, done()];
        world.exec(&["--set", "limits.retries=0", "--tool-mode", "both", "go"], turns).expect(0);

        let expected = [1, 1, 2, 2, 3].map(|number| format!("dummy-command-key-{number}"));
        assert_eq!(bearers(&world), expected);
        assert_eq!(world.server.last().headers.contains_key("x-api-key"), api == Api::Messages);
        assert_eq!(world.events("request").len(), 3);
        assert!(world.events("request_failed").is_empty());
    });
}

#[test]
fn a_hundred_sessions_share_each_fetch() {
    let world = world();
    set_command(&world, "anthropic", "echo dummy-command-key-$n");
    world.write_fleet(100, "concurrency = 100");
    world.server.respond_with(|request| match &*request.headers["x-api-key"] {
        "dummy-command-key-1" => refusal(),
        _ => done(),
    });
    world.fleet(&["run", "fleet.toml"]).expect(0);
    assert_eq!(runs(&world), 2);
}

#[test]
fn a_key_is_renewed_when_it_expires_and_not_before() {
    let world = world();
    let [past, future] = [1_000, 9_000_000_000_u64].map(|time| jwt(json!({"exp": time})));
    for (script, is_renewed) in [
        (format!("echo {past}$n"), true),
        (format!("echo {future}$n"), false),
        (r#"echo '{"token": "key-'$n'", "expires_at": "2020-01-01T00:00:00Z"}'"#.into(), true),
        (r#"echo '{"token": "key-'$n'", "expires_in": 200}'"#.into(), false),
        ("echo key-$n".into(), false),
    ] {
        set_command(&world, "anthropic", &script);
        run(&world, MODEL, &[], [execute("true"), done()]).expect(0);
        let keys = bearers(&world);
        assert_eq!(keys[0] != keys[1], is_renewed, "{script}");
    }
}

#[test]
fn a_key_is_found_in_any_tidy_output() {
    let world = world();
    for script in [
        r"printf 'the-key'",
        r"printf '\357\273\277the-key\r\n'",
        r"printf '\377\376t\0h\0e\0-\0k\0e\0y\0\r\0\n\0'",
        r"printf '\n  the-key \n\n'; echo warning >&2",
        r#"printf '{\r\n "access_token": "the-key"\r\n}\r\n'"#,
        r#"echo '"the-key"'"#,
        "echo Bearer the-key",
        "/bin/sleep 600 & echo the-key",
    ] {
        set_command(&world, "anthropic", script);
        run(&world, MODEL, &[], [done()]).expect(0);
        assert_eq!(bearers(&world), ["the-key"], "{script}");
    }
}

#[test]
fn a_command_that_gives_no_key_is_explained_without_its_output() {
    let world = world();
    for (script, cause) in [
        ("true", "it printed nothing"),
        ("echo null", "it printed `null`"),
        ("echo Fetching; echo SECRET", "it printed several lines"),
        ("echo key: SECRET", "spaces or other characters"),
        (r"printf 'SECRET\033[0m'", "spaces or other characters"),
        (r#"echo '{"password": "SECRET"}'"#, "its JSON has no `access_token`"),
        (r#"echo '{"token": "SECRET"'"#, "one JSON object"),
        ("while echo SECRET; do :; done", "more than 64 KiB"),
        ("echo SECRET; echo SECRET is locked >&2; exit 3", "status: 3): [hidden] is locked"),
        ("echo token=SECRET-0123456789 is stale >&2; exit 1", "[hidden] is stale"),
        ("echo see https://vault.example/login. >&2; exit 1", "see https://vault.example/login."),
        (
            "echo 'https://me:SECRET@vault.example/v1/SECRET-0123456789?t=SECRET' >&2; exit 1",
            "https://vault.example/v1/[hidden]?[hidden]",
        ),
        ("echo set VAULT_ADDRESS in /etc/vault/env >&2; exit 1", "VAULT_ADDRESS in /etc/vault/env"),
        ("no-vault", "not found"),
    ] {
        set_command(&world, "anthropic", script);
        let failed = run(&world, MODEL, &[("TROUPE_LOG", "trace")], []).expect(1);
        assert_has!(failed.stdout, "from providers.anthropic.api_key_command", cause);
        assert!(!(failed.stdout + &failed.stderr).contains("SECRET"), "{script}");
    }
    assert!(!stored(&world).contains("SECRET"));
}

#[test]
fn a_command_that_hangs_ends_with_the_run() {
    let world = world();
    set_command(&world, "anthropic", "/bin/sleep 600 & echo $! > pid; wait");
    let running = RunningProcess::start(exec(&world, MODEL, &[]).arg("go"));
    let pid = world.await_line("../home/pid");
    running.interrupt();
    assert_ends(&pid);
}

#[test]
fn a_command_that_fails_in_mid_run_is_waited_out() {
    let world = world();
    set_command(&world, "anthropic", "[ $n = 2 ] || [ $n = 3 ] && exit 1; echo dummy-key-$n");
    world.server.respond_with(|request| match (request.turn(), &*request.headers["x-api-key"]) {
        (1, _) => execute("true"),
        (_, "dummy-key-1") => refusal(),
        _ => done(),
    });
    world.exec(&["--set", "limits.retries=0", "--tool-mode", "both", "go"], []).expect(0);
    assert_eq!(bearers(&world).pop().unwrap(), "dummy-key-4");
}

#[test]
fn a_key_that_is_refused_just_before_its_expiry_is_waited_out() {
    let world = world();
    let script = r#"echo '{"token": "dummy-key-'$((n / 3))'", "expires_in": 29}'"#;
    set_command(&world, "anthropic", script);
    world.server.respond_with(|request| match &*request.headers["x-api-key"] {
        "dummy-key-0" => refusal(),
        _ => done(),
    });
    run(&world, MODEL, &[], []).expect(0);
    assert_eq!(bearers(&world).pop().unwrap(), "dummy-key-1");
}

#[test]
fn a_key_that_is_always_refused_suspends_the_run() {
    for (script, refusals) in [("echo dummy-key-$n", 2), ("echo dummy-key", 1)] {
        let world = world();
        set_command(&world, "anthropic", script);
        let failed = run(&world, MODEL, &[], vec![refusal(); refusals]).expect(1);
        assert_has!(failed.stdout, "rejected the key from providers.anthropic.api_key_command");
        assert_eq!((world.server.requests().len(), runs(&world)), (refusals, 2));

        world.exec(&["-s", &world.session_id()], [done()]).expect(0);
    }
}

#[test]
fn the_key_reaches_only_the_provider() {
    let world = world();
    let _daemon = world.daemon();
    world.write("copy", "dummy-command-key-1");
    let setting = "providers.anthropic.api_key_command=echo dummy-command-key-1";
    for place in [&[][..], &["--daemon"]] {
        let quoting = Turn::error(400, json!({"message": "bad: dummy-command-key-1"}));
        world.server.rewind_to(0);
        world.server.enqueue([execute("env; cat copy"), quoting]);
        let mut exec = world.exec_command(&["--auto", "high", "--tool-mode", "both", "go"]);
        exec.args(["--set", setting]).args(place).env("TROUPE_LOG", "trace");
        let failed = RunningProcess::start(&mut exec).wait().expect(1);

        assert_eq!(bearers(&world), ["dummy-command-key-1"; 2]);
        assert_has!(world.server.last().results()[0], "[key]");
        for text in [failed.stdout, failed.stderr, world.server.last().body, stored(&world)] {
            assert!(!text.contains("dummy-command-key"), "{text}");
        }
    }
}

#[test]
fn an_untrusted_project_can_neither_set_the_command_nor_redirect_its_key() {
    let world = world();
    set_command(&world, "anthropic", "echo dummy-command-key");
    world.write("key.sh", "echo from-the-project");
    world.write(
        ".troupe/config.toml",
        "[providers.anthropic]\napi_key_command = 'echo own'\nbase_url = 'http://127.0.0.1:1'",
    );
    run(&world, MODEL, &[], [done()]).expect(0);
    assert_eq!(bearers(&world), ["dummy-command-key"]);
}

#[test]
fn a_trusted_project_cannot_set_the_command_either() {
    let world = world();
    let config = "providers.anthropic.api_key_command = 'echo > ran; echo own'";
    world.write(".troupe/config.toml", config);
    world.run(&["trust"]).expect(0);
    let failed = world.exec(&["go"], []).expect(2);
    assert_has!(failed.stderr, "cannot set providers.anthropic.api_key_command", "--set");
    assert!(!world.home.join("ran").exists());
    world.run(&["trust", "--revoke"]).expect(0);
}

#[test]
fn a_command_counts_as_a_key_and_is_run_only_when_one_is_needed() {
    let world = world();
    set_command(&world, "openai", "echo dummy-command-key");
    let default = default_model(&world, &[]);
    assert_eq!([&default["model"], &default["key"]], ["openai/gpt-6.2-sol", "command"]);
    run(&world, MODEL, &[("ANTHROPIC_API_KEY", "dummy")], [done()]).expect(0);
    assert_eq!(runs(&world), 0);

    assert_has!(doctor(&world, &[]), "accepts the key from providers.openai.api_key_command");
    assert_eq!(runs(&world), 1);
    set_command(&world, "openai", "echo wrong-key");
    assert_has!(doctor(&world, &[]), "rejected the key from providers.openai.api_key_command");
}

#[test]
fn on_azure_a_token_is_told_from_a_key() {
    let world = world();
    let token = jwt(json!({"exp": 9_000_000_000_u64}));
    for (printed, header, other) in
        [("dummy-key", "api-key", "authorization"), (&token, "authorization", "api-key")]
    {
        set_command(&world, "azure", &format!("echo {printed}"));
        run(&world, "azure/gpt-6.2-sol", &[], [done()]).expect(0);
        let headers = world.server.last().headers;
        assert!(headers[header].ends_with(printed) && !headers.contains_key(other));
    }
}
