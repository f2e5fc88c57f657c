//! Each mistake gets one message that names its cause and its fix.

use serde_json::json;
use troupe_testkit::{Fault, RunningProcess, Turn, assert_has};

use crate::{done, on_every_api, world};

#[test]
fn mistakes_on_the_command_line_cost_nothing() {
    let world = world();
    let cases: [(&[&str], &str); _] = [
        (&["hi"], "no API key found; set one of ANTHROPIC_API_KEY, OPENAI_API_KEY"),
        (&["-m", "openai/gpt-5.5", "hi"], "no API key for openai; set OPENAI_API_KEY"),
        (&["-m", "antropic/x", "hi"], "did you mean `anthropic`?"),
        (&["-m", "opus", "hi"], "PROVIDER/MODEL, such as"),
        (&["-m", "scripted/none.toml", "hi"], "none.toml: No such file"),
        (&["-m", "anthropic/claude-opus-5-5", "-r", "minimal", "hi"], "use one of low, medium"),
        (&["--auto", "yes", "hi"], "one of read-only, low, medium, high"),
        (&["--cwd", "nowhere", "hi"], "cannot work in nowhere"),
        (&["-s", "../../x", "hi"], "there is no session"),
        (&["-c", "hi"], "no session has run in"),
        (&["-f", "none.md"], "cannot read none.md"),
        (&[" "], "the prompt is empty"),
        (&[], "the prompt is empty"),
        (&["--set", "limits.retrys=1", "hi"], "did you mean `retries`?"),
        (&["--set", "limits.script_wait=5", "hi"], "such as \"90s\""),
        (&["--set", "limits.script_concurrency=0", "hi"], "a whole number above 0"),
        (&["--set", "limits.script_memory=256", "hi"], "such as \"256MiB\""),
        (&["--set", "limits.stream_silence=0s", "hi"], "must be more than zero"),
        (&["--max-cost", "2,50", "hi"], "such as 2.50"),
        (&["-m", "ollama/x", "--max-cost", "1", "hi"], "the price of ollama/x is not known"),
        (&["fix", "it"], "put the prompt in quotes"),
        (
            &["-m", "ollama/x", "--set", "providers.ollama.base_url=localhost:1", "hi"],
            "not an http://",
        ),
    ];
    for (args, message) in cases {
        let run =
            RunningProcess::start(world.troupe_without_keys(&["exec", "-o", "json"]).args(args))
                .wait()
                .expect(2);
        assert_has!(run.stderr, message);
        assert_eq!(
            (run.stderr.matches("error:").count(), &run.json()["subtype"]),
            (1, &json!("error"))
        );
    }
    assert!(!world.home.join(".troupe").exists());
}

#[test]
fn a_bad_config_line_is_named() {
    let world = world();
    for (config, message) in [
        (
            "# mine\n\nmodle = 'a/b'",
            "config.toml, line 3 (`modle`): `modle` is not known; did you mean `model`?",
        ),
        ("[limits]\nretries = 'many'", "line 2 (`retries`): invalid type"),
        ("auto = low", "line 1 (`auto`)"),
        ("[providers.x]\napi = 'chats'", "did you mean `chat`?"),
    ] {
        world.configure(config);
        assert_has!(world.exec(&["hi"], []).expect(2).stderr, message);
    }
}

#[test]
fn a_config_as_windows_saves_it_works() {
    let text = "\u{feff}# mine\r\nauto = \"Medium\"\r\n";
    for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))] {
        let world = world();
        world.configure(bytes);
        assert_has!(world.exec(&["hi"], [done()]).expect(0).stderr, "auto: medium");
    }
}

#[test]
fn a_wrong_key_an_unknown_model_and_a_wrong_server_are_not_retried() {
    let page =
        Fault::Status(200, vec![("content-type", "text/html")], "<html>Sign in</html>".into());
    for (turn, cause, fix) in [
        (
            Turn::error(401, json!({"message": "bad dummy-ANTHROPIC-key"})),
            "rejected the API key: bad [key]",
            "Check ANTHROPIC_API_KEY",
        ),
        (
            Turn::error(404, json!({"message": "model: x"})),
            "does not know the model `claude-opus-5-5`",
            "-m",
        ),
        (
            Turn::default().with_fault(Fault::Status(200, vec![], "<p>Hi".into())),
            "no stream but <p>Hi",
            "Check ANTHROPIC_BASE_URL",
        ),
        (Turn::default().with_fault(page), "as a model server", "Check ANTHROPIC_BASE_URL"),
    ] {
        let run = world().exec(&["hi"], [turn]).expect(1);
        assert_has!(run.stderr, cause, fix);
        assert_eq!((run.stderr.matches(cause).count(), run.stdout.as_str()), (1, ""));
    }
}

#[test]
fn an_unreachable_server_is_given_up_on_soon() {
    let world = world();
    // The client end of a connection reserves its port against other tests, and accepts no
    // connections.
    let held = std::net::TcpStream::connect(&world.server.url["http://".len()..]).unwrap();
    let url = format!("http://{}", held.local_addr().unwrap());
    let run = RunningProcess::start(
        world.exec_command(&["-o", "json", "hi"]).env("ANTHROPIC_BASE_URL", &url),
    )
    .wait();
    let result = run.expect(1).json();
    assert_has!(
        result["result"].to_string(),
        &url,
        "Connection refused",
        "ANTHROPIC_BASE_URL",
        "3 attempts"
    );
}

#[test]
fn the_models_mistakes_are_explained_to_the_model() {
    on_every_api(|world, _| {
        let results = world.results(
            "low",
            [
                Turn::raw_call("Read", "{\"file_path\": oops}"),
                Turn::raw_call("Read", "[1]"),
                Turn::call("Edit", json!({"file_path": "a", "old_string": "x", "new_str": "y"})),
                Turn::call("Read", json!({"file_path": "a", "limit": "ten"})),
                Turn::call("functions.Grep", json!({})),
                Turn::call("Script", json!({"code": "1"})),
                Turn::call("Jobs", json!({"action": "stop", "id": "j9"})),
            ],
        );
        assert_has!(results[0], "not a valid JSON object", "You sent: {\"file_path\": oops}");
        assert_has!(results[1], "not a valid JSON object");
        assert_has!(results[2], "did you mean `old_str`?", "Expected {file_path:string,");
        assert_has!(results[3], "`limit`: invalid type");
        assert_has!(results[4], "no tool named `functions.Grep`", "Script, Read, Grep");
        assert_has!(results[5], "Expected {script:string");
        assert_has!(results[6], "There is no job j9");
    });
}

#[test]
fn a_direct_call_in_script_mode_is_pointed_to_script() {
    let world = world();
    world.exec(&["go"], [Turn::call("Read", json!({"file_path": "a"})), done()]).expect(0);
    assert_has!(world.server.last().results()[0], "await tools.Read(");
}

#[test]
fn a_model_that_fills_in_every_field_is_understood() {
    let world = world();
    world.write("a", "hit");
    let calls = Turn::call(
        "Read",
        json!({"file_path": "a", "offset": 0, "limit": 0, "line_numbers": null}),
    )
    .and_call("Grep", json!({"pattern": "hit", "path": "", "glob": "", "context": 0, "limit": 0}))
    .and_call("Execute", json!({"command": "true", "cwd": "", "background": false, "wake": false}))
    .and_call("Jobs", json!({"action": "list", "id": "none", "seconds": 0}));
    assert_eq!(
        world.results("medium", [calls]),
        ["hit", "a\n1:hit\n", "[exit 0]", "There are no jobs."]
    );
}

#[test]
fn a_file_with_no_end_is_refused_wherever_it_is_named() {
    let world = world();
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'b'\neach = '/dev/zero'");
    world.write("schema.toml", "[[task]]\nid = 'a'\nprompt = 'b'\nschema = '/dev/zero'");
    let cases: [&[&str]; _] = [
        &["exec", "-f", "/dev/zero"],
        &["exec", "--mcp-config", "/dev/zero", "hi"],
        &["exec", "--output-schema", "/dev/zero", "hi"],
        &["exec", "-m", "scripted//dev/zero", "hi"],
        &["fleet", "run", "/dev/zero"],
        &["fleet", "run", "fleet.toml"],
        &["fleet", "run", "schema.toml"],
    ];
    for args in cases {
        assert_has!(world.run(args).expect(2).stderr, "/dev/zero", "iB");
    }

    world.sh("mkdir -p ~/.troupe; ln -s /dev/zero ~/.troupe/config.toml");
    assert_has!(world.run(&["exec", "hi"]).expect(2).stderr, "config.toml", "over 64 MiB");
    assert!(world.server.requests().is_empty());
}

#[test]
fn a_word_that_was_meant_as_a_command_is_not_sent_as_a_prompt() {
    for (args, message) in [
        (&["login"][..], "set your provider's key"),
        (&["sesions"], "did you mean `troupe sessions`?"),
        (&["--auto", "high", "exec", "hi"], "after `exec`"),
    ] {
        assert_has!(world().run(args).expect(2).stderr, message);
    }
}
