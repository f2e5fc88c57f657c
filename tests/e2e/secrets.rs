//! A provider's key goes to the provider, and nowhere else. The user's other secrets stay out of
//! commands and of what the model gets.

use serde_json::json;
use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use crate::{create, done, execute, world};

const KEY: &str = "dummy-ANTHROPIC-key";

#[test]
fn a_key_reaches_no_command_script_model_journal_or_log() {
    let world = world();
    world.write(".env", format!("KEY={KEY}\nTOKEN=header-token-0123\n"));
    world.write("AGENTS.md", format!("Use {KEY}."));
    world.configure("providers.anthropic.headers.X-Gateway-Auth = 'Bearer header-token-0123'\n[[hooks.SessionStart]]\ncommand = 'env; cat .env'");
    let script = "const seen = [await tools.Read({file_path: '.env'}), (await tools.Grep({pattern: 'KEY'})).matches[0].text,
                                (await tools.Execute({command: 'cat .env'})).stdout]
                  text(seen.map(it => [...it].reverse().join('')))";
    world.server.enqueue([
        execute("env | rev; cat /proc/$PPID/environ | tr '\\0' '\\n' | rev"),
        execute("cat .env; seq 100000; head -c 12 .env; sleep 0.05; tail -c +13 .env"),
        Turn::call("Read", json!({"file_path": ".env"})),
        Turn::script(script),
        create(".env", "KEY=[key]\n"),
        done(),
    ]);
    let mut exec = world.exec_command(&[
        "--auto",
        "high",
        "--tool-mode",
        "both",
        "-o",
        "stream-json",
        &format!("My key is {KEY}"),
    ]);
    let run =
        RunningProcess::start(exec.env("COPY", format!("is {KEY}")).env("TROUPE_LOG", "trace"))
            .wait()
            .expect(0);

    let results = world.server.last().results();
    assert_has!(results[1], "KEY=[key]\nTOKEN=[key]\n1\n", "100000\nKEY=[key]\n");
    assert_has!(results[4], "holds a provider's key");
    assert_has!(world.read(".env"), KEY);

    let stored = world.sh("find ~/.troupe/sessions -type f -exec cat {} +");
    for place in [stored, run.stdout, run.stderr, json!(world.server.last().items()).to_string()] {
        for secret in [KEY, "header-token-0123"] {
            assert!(
                !place.contains(secret)
                    && !place.contains(&String::from_iter(secret.chars().rev())),
                "{secret}"
            );
        }
    }
}

#[test]
fn all_that_is_stored_is_private_whatever_the_umask() {
    let world = world();
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'go'\nworktree = true");
    world.write(".troupe/config.toml", "");
    world.make_repository();
    world.server.respond_with(|_| done());
    let command = world.troupe(&[]);
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-ec", "umask 0; $0 trust; $0 exec go; $0 fleet run fleet.toml"])
        .arg(command.get_program());
    shell.current_dir(&world.project).stdin(std::process::Stdio::null()).env_clear();
    RunningProcess::start(
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))),
    )
    .wait()
    .expect(0);
    let modes = world.sh("cd ~/.troupe; ls -ld . * | cut -c1-10 | sort -u; ls | xargs");
    assert_eq!(modes, "drwx------\ncheckouts fleets latest sessions trust worktrees");
}

#[test]
fn a_fleet_that_holds_a_key_is_not_stored() {
    let world = world();
    world.write("fleet.toml", format!("[[task]]\nid = 'a'\nprompt = 'use {KEY}'"));
    assert_has!(world.fleet(&["run", "fleet.toml"]).expect(2).stderr, "holds a provider's key");
    assert!(!world.home.join(".troupe/fleets").exists());
}

const VARIABLES: [(&str, &str); 8] = [
    ("GITHUB_TOKEN", "canary-one-5521"),
    ("DATABASE_URL", "postgres://me:canary-two-5521@db/x"),
    ("DEPLOY", "ghp_canarythree5521abcdef"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "http.extraheader"),
    ("GIT_CONFIG_VALUE_0", "Authorization: Bearer canary-four-5521"),
    ("MAX_TOKENS", "4096"),
    ("SSH_AUTH_SOCK", "/tmp/agent.1"),
];

/// Runs `turns` with `VARIABLES` set, and returns the results.
fn results_with_variables(world: &World, args: &[&str], turns: Vec<Turn>) -> Vec<String> {
    world.server.allow_rewrite();
    world.server.enqueue(turns.into_iter().chain([done()]));
    let mut exec = world.exec_command(&[args, &["--tool-mode", "both", "go"]].concat());
    RunningProcess::start(exec.envs(VARIABLES)).wait().expect(0);
    world.server.last().results()
}

fn read(path: &str) -> Turn {
    Turn::call("Read", json!({"file_path": path}))
}

#[test]
fn below_high_commands_lack_secret_variables_and_the_model_knows_their_names() {
    for mode in ["on", "off"] {
        let world = world();
        let args = ["--auto", "medium", "--set", &format!("confinement.mode={mode}")];
        let results =
            results_with_variables(&world, &args, vec![execute("env > seen; git init -q")]);
        assert_eq!(results[0], "[exit 0]");
        assert_has!(world.read("seen"), "MAX_TOKENS=4096", "SSH_AUTH_SOCK=/tmp/agent.1");
        assert!(!world.read("seen").contains("canary"));

        let input = world.server.requests()[0].latest_input();
        assert_has!(input, "confinement.env: ANTHROPIC_API_KEY DATABASE_URL", " GITHUB_TOKEN ");
        assert!(!input.contains("MAX_TOKENS"));
    }
}

#[test]
fn a_secret_that_is_let_through_is_masked_and_a_key_passes_only_by_name() {
    for (auto, listed) in [("medium", "'GITHUB_*', '*_URL', '*_KEY'"), ("high", "'*'")] {
        let world = world();
        world.configure(format!("confinement.env = [{listed}, 'OPENAI_API_KEY']"));
        let results =
            results_with_variables(&world, &["--auto", auto], vec![execute("env | tee seen")]);
        let seen = world.read("seen");
        assert_has!(seen, "canary-one", "canary-two", "dummy-OPENAI-key");
        assert_eq!((seen.contains("ghp_canary"), seen.contains(KEY)), (auto == "high", false));
        assert_has!(
            results[0],
            "GITHUB_TOKEN=[masked secret]\n",
            "me:[masked secret]@db/x",
            "_KEY=[key]"
        );
        assert!(!world.server.last().body.contains("canary"));

        let input = world.server.requests()[0].latest_input();
        assert!(input.contains("ANTHROPIC_API_KEY") && !input.contains("OPENAI_API_KEY"));
    }
}

#[test]
fn only_the_users_own_hooks_get_secret_variables_below_high() {
    let world = world();
    let hook = |file: &str| format!("[[hooks.SessionStart]]\ncommand = 'env | tee {file}'");
    world.configure(hook("users"));
    world.write(".troupe/config.toml", hook("projects"));
    results_with_variables(&world, &["--auto", "medium", "--trust"], vec![]);
    assert_has!(world.read("users"), "canary-one");
    assert!(
        !world.read("projects").contains("canary") && !world.server.last().body.contains("canary")
    );

    world.write(
        "fleet.toml",
        "[[task]]\nid = 'a'\nprompt = 'go'\nauto = 'medium'\nverify = 'env > verified'",
    );
    world.server.respond_with(|_| done());
    let mut fleet =
        world.troupe(&["fleet", "--set", "model=anthropic/claude-opus-5-5", "run", "fleet.toml"]);
    RunningProcess::start(fleet.envs(VARIABLES)).wait().expect(0);
    assert!(
        world.read("verified").contains("MAX_TOKENS") && !world.read("verified").contains("canary")
    );
}

#[test]
fn the_secrets_of_ignored_dotenv_files_are_masked_and_committed_values_are_not() {
    let world = world();
    world.write(".gitignore", ".env\n.env.local\n");
    world.write("settings.py", "KEY = get('SECRET_KEY', 'django-insecure-4815162342')\n");
    world.write(".env.test", "API_TOKEN=fixture-token-0001\n");
    world.make_repository();
    let lines = [
        "\u{feff}export API_TOKEN=\"canary-a-7731\" # prod",
        "SECRET_KEY=django-insecure-4815162342",
        "APP_NAME=an-ordinary-value-12",
        "DB_PASSWORD = 'canary'",
        "SIGNING=\"-----BEGIN PRIVATE KEY-----\r\ncanaryMIIEvQIBADANBg\r\n-----END PRIVATE KEY-----\"",
    ];
    world.write(".env", lines.join("\r\n"));
    let wide =
        "\u{feff}URL=redis://:canary-b-7731@cache\n".encode_utf16().flat_map(u16::to_le_bytes);
    world.write("api/deep/.env.local", Vec::from_iter(wide));
    world.write("app.log", format!("canary-b-7731\n{}canary-a-7731", "x".repeat(1992)));
    let script = "text([...await tools.Read({file_path: '.env'})].join('_').replaceAll('_', ''))";
    let results = world.results(
        "medium",
        [
            read("app.log"),
            read(".env"),
            Turn::call("Grep", json!({"pattern": "canar|xxx", "include_ignored": true})),
            Turn::script(script),
            execute("cat settings.py .env.test; grep -r 7731 ."),
            execute(
                "mkdir new; echo NEW_TOKEN=can''ary-c-7731 | tee new/.env >> .env; cat new/.e*",
            ),
        ],
    );
    assert!(!results.concat().contains("canary"), "{results:?}");
    assert_has!(
        results[1],
        "API_TOKEN=\"[masked secret]\"",
        "django-insecure-48",
        "an-ordinary-value"
    );
    assert_has!(results[4], "django-insecure-4815162342", "fixture-token-0001");
    assert_has!(results[5], "NEW_TOKEN=[masked secret]");
}

#[test]
fn outside_a_repository_a_templates_default_is_not_masked() {
    let world = world();
    world.write(".env.example", "SECRET_KEY=local-development-1\nAPI_TOKEN=\n");
    world.write(".env", "SECRET_KEY=local-development-1\nAPI_TOKEN=canary-a-7731\n");
    let results = world.results("low", [read(".env")]);
    assert_eq!(results[0], "SECRET_KEY=local-development-1\nAPI_TOKEN=[masked secret]\n");
}

#[test]
fn a_dotenv_file_can_be_edited_and_no_mask_is_ever_written() {
    let world = world();
    world.write(".env", "API_TOKEN=canary-a-7731\nPORT=1\n");
    let copy =
        "await tools.Create({file_path: 'copy', content: await tools.Read({file_path: '.env'})})";
    let results = world.results(
        "medium",
        [
            create(".env", "API_TOKEN=[masked secret]\nPORT=2\n"),
            execute("echo 'API_TOKEN=[masked secret]' > .env"),
            Turn::script(copy),
            Turn::call(
                "Edit",
                json!({"file_path": ".env", "old_str": "PORT=1", "new_str": "PORT=3"}),
            ),
        ],
    );
    for result in &results[..3] {
        assert_has!(result, "would destroy that value");
    }
    assert_eq!(world.read(".env"), "API_TOKEN=canary-a-7731\nPORT=3\n");
    assert!(!world.path("copy").exists() && !world.server.last().body.contains("canary"));
}
