//! The user's hooks, as real commands.

use serde_json::{Value, json};
use troupe_testkit::{Turn, World, assert_has};

use crate::{assert_ends, create, done, execute, orchestrate, requests_of, run_top, world};

fn hook(point: &str, more: &str, command: &str) -> String {
    format!("[[hooks.{point}]]\n{more}\ncommand = '''{command} '''\n")
}

fn told(world: &World) -> Vec<Value> {
    world.read("../told").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_point_is_told_what_the_convention_says() {
    let world = world();
    let points = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    let command = r#"cat >> "$TROUPE_PROJECT_DIR/../told"; echo printed"#;
    world.configure(points.map(|point| hook(point, "", command)).concat());
    let hostile = "echo '$(touch planted)'";
    world.results("medium", [execute(hostile)]);
    let first = told(&world);
    assert_eq!(Vec::from_iter(first.iter().map(|it| it["hook_event_name"].clone())), points);
    for input in &first {
        assert_eq!(
            [&input["session_id"], &input["cwd"], &input["transcript_path"]],
            [&json!(world.session_id()), &json!(world.project), &json!(world.journal())]
        );
    }
    assert_eq!([&first[0]["source"], &first[1]["prompt"]], ["startup", "go"]);
    assert_eq!([&first[2]["tool_name"], &first[2]["tool_input"]["command"]], ["Execute", hostile]);
    assert_eq!(first[3]["tool_response"]["stdout"], "$(touch planted)\n");
    assert_eq!(
        [&first[4]["stop_hook_active"], &first[4]["last_assistant_message"]],
        [&json!(false), &json!("done")]
    );
    // Only the first two speak to the model by printing.
    assert_eq!(
        json!(world.server.last().items()).to_string().matches("hooks:\\nprinted").count(),
        2
    );
    assert!(world.events("hook").len() == 5 && !world.path("planted").exists());

    world.exec(&["-c", "more"], [done()]).expect(0);
    assert_eq!(told(&world)[5]["source"], "resume");
}

#[test]
fn direct_nested_and_delegated_calls_meet_the_same_hooks() {
    let world = world();
    let guard = "if grep -q forbidden; then echo not that >&2; exit 2; fi";
    world.configure(
        format!("[[hooks.PreToolUse]]\nmatcher = 'Bash|Write'\nhooks = [{{type = 'command', command = '{guard}', timeout = 30}}]\n")
            + &hook("PostToolUse", "matcher = 'Create'", "echo badly formatted >&2; exit 2")
            + &hook("Stop", "", "cat >> ../told"),
    );
    let script =
        "await tools.Execute({command: 'touch forbidden'}).catch(error => text(error.message))
                  text(await tools.Create({file_path: 'fine', content: ''}))";
    orchestrate(&world, &format!("{script}\nawait tools.Task({{prompt: 'child'}})"), |request| {
        match request.turn() {
            1 => {
                create("forbidden", "").and("Create", json!({"file_path": "other", "content": ""}))
            }
            _ => done(),
        }
    });
    run_top(&world, &["--auto", "high"]).expect(0);
    for name in ["top", "child"] {
        let request = requests_of(&world, name).pop().unwrap();
        assert_has!(
            request.results().concat(),
            "Blocked by one of the user's hooks: not that",
            "Created"
        );
        assert_has!(request.news(), "A hook says of Create", "badly formatted");
    }
    assert_eq!((world.path("forbidden").exists(), told(&world).len()), (false, 1));
}

#[test]
fn a_hook_for_edits_hears_of_each_file_in_a_patch() {
    let world = world();
    let guard = r#"if grep -q '"file_path":"locked"'; then exit 2; fi"#;
    world.configure(
        hook("PreToolUse", "matcher = 'Edit|Write'", guard)
            + &hook("PreToolUse", "matcher = 'bash'", "true"),
    );
    let patch = "*** Begin Patch\n*** Add File: free\n+a\n*** Add File: locked\n+a\n*** End Patch";
    let run = world.exec(
        &["--auto", "low", "--tool-mode", "both", "go"],
        [Turn::call("ApplyPatch", json!({"input": patch})), done()],
    );
    assert_has!(run.expect(0).stderr, "Blocked", "its matcher fits no tool");
    assert_eq!(world.project.read_dir().unwrap().count(), 0);
}

#[test]
fn a_reply_in_json_can_deny_or_ask_but_never_grant() {
    let world = world();
    world.configure(hook("PreToolUse", "", "cat ../reply"));
    for (decision, auto, expected) in [
        ("deny", "high", "Blocked by one of the user's hooks: because"),
        ("ask", "high", "Refused: a hook wants the user to be asked (because)"),
        ("allow", "read-only", "needs `--auto low`"),
    ] {
        let reply = json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": "because"}});
        world.write("../reply", reply.to_string());
        assert_has!(world.results(auto, [execute("touch made")])[0], expected);
        assert_eq!(world.events("permission")[0]["decision"], "deny");
    }
    assert!(!world.path("made").exists());
}

#[test]
fn one_that_fails_or_hangs_is_reported_and_blocks_only_if_it_is_told_to() {
    let world = world();
    let hang = "echo $$ > pid; exec sleep 600";
    world.configure(
        hook("PreToolUse", "", "no-such-program") + &hook("PreToolUse", "timeout = 1", hang),
    );
    let run = world.exec(
        &["--auto", "low", "--tool-mode", "both", "go"],
        [create("made", &"x".repeat(200_000)), done()],
    );
    assert_has!(
        run.expect(0).stderr,
        "PreToolUse hook `no-such-program",
        "exit 127",
        "took over 1s"
    );
    assert!(world.path("made").exists());
    assert_ends(&world.await_line("pid"));

    world.configure(hook("PreToolUse", "fail_closed = true", "exit 1"));
    assert_has!(world.results("low", [create("other", "")])[0], "Blocked", "exit 1");
    world.configure(hook(
        "PreToolUse",
        "fail_closed = true",
        r#"echo hello; echo '{"decision": "block"}'"#,
    ));
    assert_has!(world.results("low", [create("other", "")])[0], "Blocked", "not one JSON object");
}

#[test]
fn a_prompt_that_is_blocked_or_not_yet_passed_is_never_sent() {
    let world = world();
    let command = "case $(cat) in *password*) echo no secrets >&2; exit 2;; *slow*) echo $$ > pid; exec sleep 600;; esac";
    world.configure(hook("UserPromptSubmit", "", command));
    let result = world.exec(&["-o", "json", "my password"], []).expect(3).json();
    assert_eq!(
        [&result["stop_reason"], &result["message"]],
        ["hook", "a hook refused the prompt: no secrets"]
    );
    let running = world.start(&["-c", "slow"], []);
    let pid = world.await_line("pid");
    running.interrupt().expect(130);
    assert_ends(&pid);
    world.exec(&["-c", "fine"], [done()]).expect(0);
    assert_eq!((world.events("prompt").len(), world.server.requests().len()), (1, 1));
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let world = world();
    world.configure(hook(
        "Stop",
        "",
        "cat >> ../told; test -e tested || { echo run the tests >&2; exit 2; }",
    ));
    world.results("low", [Turn::text("finished"), create("tested", "")]);
    assert_has!(world.server.requests()[1].news(), "run the tests");
    assert_eq!(
        Vec::from_iter(told(&world).iter().map(|it| it["stop_hook_active"].clone())),
        [false, true]
    );

    world.sh("rm tested");
    world.server.follow(|_| done());
    let result = world.exec(&["-o", "json", "go"], []).expect(3).json();
    assert_eq!([&result["stop_reason"], &result["num_turns"]], [&json!("hook"), &json!(9)]);
}

#[test]
fn a_wrong_hook_is_named_with_its_line() {
    let world = world();
    for (config, cause) in [
        (hook("PreTooluse", "", "true"), "PreToolUse"),
        (hook("PreToolUse", "matcher = 'a('", "true"), "not a regular expression"),
        (hook("Stop", "timeout = 0", "true"), "positive number"),
        ("[[hooks.Stop]]\ncomand = 'true'".into(), "command"),
        ("[[hooks.Stop]]\nhooks = [{type = 'prompt'}]".into(), "only type"),
    ] {
        world.configure(config);
        assert_has!(world.exec(&["go"], []).expect(2).stderr, "config.toml, line", cause);
    }
}
