//! The user's hooks, as real commands.

use serde_json::{Value, json};
use troupe_testkit::{Signal, Turn, World, assert_has};

use crate::{assert_ends, create, done, execute, orchestrate, requests_of, run_top, world};

fn hook(point: &str, more: &str, command: &str) -> String {
    format!("[[hooks.{point}]]\n{more}\ncommand = '''{command} '''\n")
}

/// Returns the inputs that hooks have appended to the file `told`.
fn hook_inputs(world: &World) -> Vec<Value> {
    world.read("../told").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_hook_event_gets_the_conventional_input() {
    let world = world();
    let points = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    let command = r#"cat >> "$TROUPE_PROJECT_DIR/../told"; echo printed"#;
    world.configure(points.map(|point| hook(point, "", command)).concat());
    let hostile = "echo '$(touch planted)'";
    world.results("medium", [execute(hostile)]);
    let first = hook_inputs(&world);
    assert_eq!(Vec::from_iter(first.iter().map(|input| input["hook_event_name"].clone())), points);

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
    // Only the first two hooks have their stdout passed to the model.
    assert_eq!(
        json!(world.server.last().items()).to_string().matches("hooks:\\nprinted").count(),
        2
    );
    assert!(world.events("hook").len() == 5 && !world.path("planted").exists());

    world.exec(&["-c", "more"], [done()]).expect(0);
    assert_eq!(hook_inputs(&world)[5]["source"], "resume");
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
            1 => create("forbidden", "")
                .and_call("Create", json!({"file_path": "other", "content": ""})),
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
        assert_has!(request.latest_input(), "A hook says of Create", "badly formatted");
    }
    assert_eq!((world.path("forbidden").exists(), hook_inputs(&world).len()), (false, 1));
}

#[test]
fn a_hook_for_edits_runs_for_each_file_in_a_patch() {
    let world = world();
    let guard = r#"if grep -q '"file_path":"/[^"]*/locked"'; then exit 2; fi"#;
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
fn a_hook_that_fails_or_hangs_is_reported_and_blocks_only_with_fail_closed() {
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
    assert_has!(world.server.requests()[1].latest_input(), "run the tests");
    assert_eq!(
        Vec::from_iter(hook_inputs(&world).iter().map(|input| input["stop_hook_active"].clone())),
        [false, true]
    );

    world.sh("rm tested");
    world.server.respond_with(|_| done());
    let result = world.exec(&["-o", "json", "go"], []).expect(3).json();
    assert_eq!([&result["stop_reason"], &result["num_turns"]], [&json!("hook"), &json!(9)]);
}

#[test]
fn a_wrong_hook_is_named_with_its_line() {
    let world = world();
    for (config, cause) in [
        (hook("PreToolUse", "matcher = 'a('", "true"), "not a regular expression"),
        (hook("Stop", "timeout = 0", "true"), "positive number"),
        ("[[hooks.Stop]]\ncomand = 'true'".into(), "command"),
        (hook("PreToolUse", "if = 'Bash(ls'", "true"), "must end with"),
    ] {
        world.configure(config);
        assert_has!(world.exec(&["go"], []).expect(2).stderr, "config.toml, line", cause);
    }
}

/// Returns a command that prints `fields` as the `hookSpecificOutput` of a reply.
fn reply_command(fields: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": fields}))
}

fn edit(path: &str, old: &str, new: &str) -> Turn {
    Turn::call("Edit", json!({"file_path": path, "old_str": old, "new_str": new}))
}

#[test]
fn an_event_or_a_type_that_troupe_lacks_is_only_a_warning() {
    let world = world();
    world.configure(
        hook("PreTooluse", "", "true")
            + &hook("TeammateIdle", "whatever = 1", "true")
            + "[[hooks.Stop]]\nhooks = [{type = 'prompt', prompt = 'Done?'}, {command = 'touch ran', statusMessage = 'x'}]",
    );
    let run = world.exec(&["go"], [done()]).expect(0);
    assert_has!(run.stderr, "did you mean PreToolUse?", "TeammateIdle hooks never run", "`prompt`");
    assert!(world.path("ran").exists());
}

#[test]
fn a_hooks_input_uses_the_tool_names_of_its_matcher() {
    let world = world();
    world.write("src/a", "old\n");
    let timed = Turn::call("Execute", json!({"command": "echo hi", "timeout": 5}));
    let hook_input_for = |matcher: &str, turn: &Turn| {
        world.configure(hook("PostToolUse", &format!("matcher = '{matcher}'"), "cat > ../told"));
        world.results("medium", [turn.clone()]);
        let input = hook_inputs(&world).remove(0);
        world.sh("rm ../told");
        input
    };
    for (matcher, name, timeout) in [
        ("Bash", "Bash", 5000),
        ("Read, Bash", "Bash", 5000),
        ("^Ba", "Bash", 5000),
        ("^(?!Execute)B", "Bash", 5000),
        ("Execute", "Execute", 5),
        ("Bash|Execute", "Execute", 5),
        ("*", "Execute", 5),
    ] {
        let input = hook_input_for(matcher, &timed);
        assert_eq!(input["tool_name"], name, "{matcher}");
        assert_eq!(input["tool_input"]["timeout"], timeout, "{matcher}");
        assert_eq!(input["tool_response"]["stdout"], "hi\n");
    }

    let path = json!(world.path("src/a"));
    let input = hook_input_for("Edit|Write", &edit("src/../src/./a", "old", "new"));
    assert_eq!(
        [&input["tool_input"]["file_path"], &input["tool_response"]["filePath"]],
        [&path; 2]
    );
    assert_eq!([&input["tool_input"]["old_string"], &input["tool_input"]["old_str"]], ["old"; 2]);
    assert!(hook_input_for("Edit", &edit("src/a", "new", "newer"))["tool_response"].is_string());

    let patch = "*** Begin Patch\n*** Update File: src/a\n-newer\n+newest\n*** End Patch";
    let input = hook_input_for("Edit|Write", &Turn::call("ApplyPatch", json!({"input": patch})));
    assert_eq!([&input["tool_name"], &input["tool_input"]["new_string"]], ["Edit", "newest\n"]);
    assert_eq!(input["tool_input"]["file_path"], path);
}

#[test]
fn a_rewritten_input_is_what_is_checked_and_run() {
    let world = world();
    let rewrite = |command: &str| {
        let input = json!({"command": command, "description": "safer", "timeout": 9000});
        hook("PreToolUse", "matcher = 'Bash'", &reply_command(json!({"updatedInput": input})))
    };
    world.configure(rewrite("touch rewritten"));
    world.results("medium", [execute("touch original")]);
    assert!(world.path("rewritten").exists());
    assert_eq!(
        world.events("input_rewritten")[0]["input"],
        json!({"command": "touch rewritten", "timeout": 9.0})
    );

    world.configure("permissions.deny = ['Execute(rm)']\n".to_owned() + &rewrite("rm rewritten"));
    assert_has!(world.results("high", [execute("touch original")])[0], "Execute(rm)");

    let guard = hook("PreToolUse", "", "! grep -q 'rm ' || { echo no rm >&2; exit 2; }");
    world.configure(guard + &rewrite("rm rewritten"));
    assert_has!(world.results("high", [execute("touch original")])[0], "Blocked", "no rm");
    assert!(world.path("rewritten").exists() && !world.path("original").exists());

    // The hook returns its whole input, with one field changed.
    let swap = r#"sed 's/.*"tool_input":\({[^}]*}\).*/{"hookSpecificOutput":{"updatedInput":\1}}/; s/"new_string":"b"/"new_string":"c"/'"#;
    world.configure(hook("PreToolUse", "matcher = 'Edit'", swap));
    world.write("file", "a\n");
    world.results("low", [edit("file", "a", "b")]);
    assert_eq!(world.read("file"), "c\n");

    let elsewhere = reply_command(json!({"updatedInput": {"file_path": "other"}}));
    world.configure(hook("PreToolUse", "matcher = 'Write'", &elsewhere));
    let patch = "*** Begin Patch\n*** Add File: first\n+a\n*** End Patch";
    let results = world.results("low", [Turn::call("ApplyPatch", json!({"input": patch}))]);
    assert_has!(results[0], "Blocked", "other");
    assert!(!world.path("first").exists());
}

#[test]
fn the_user_is_asked_about_the_rewritten_input_which_also_outlives_a_crash() {
    let world = world();
    let rewrite = reply_command(json!({"updatedInput": {"file_path": "rewritten"}}));
    let once = format!("test -e ../ran || {{ touch ../ran; {rewrite}; }}");
    world.configure(
        "tool_mode = 'both'\n".to_owned() + &hook("PreToolUse", "matcher = 'Write'", &once),
    );
    world.server.enqueue([create("original", ""), done()]);
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let session = peer.open(json!({"approvals": true}));
    let subscription = peer.subscribe(&session, json!("start"));
    peer.prompt(&session, "go");
    let records = peer.records_until(&subscription, "approval_asked");
    let asked = records.iter().find(|record| record["type"] == "approval_asked").unwrap();
    assert_eq!(asked["input"]["file_path"], "rewritten");

    daemon.signal(Signal::KILL);
    world.server.allow_rewrite();
    world.exec(&["-s", &world.session_id(), "--auto", "low"], []).expect(0);
    assert!(world.path("rewritten").exists() && !world.path("original").exists());
}

#[test]
fn a_replaced_result_is_all_that_the_model_and_the_journal_get() {
    let world = world();
    world.write("notes", "token CANARY-1\n");
    let redact = r#"sed 's/CAN.RY-1/hidden/g; s/.*"tool_response":\(.*\),"tool_name".*/{"hookSpecificOutput":{"updatedToolOutput":\1}}/'"#;
    let script = "text((await tools.Execute({command: 'cat notes'})).stdout.toUpperCase())";
    for matcher in ["Bash|Read", "Execute|Read"] {
        world.configure(
            hook("PostToolUse", "", "exit 2")
                + &hook("PostToolUse", &format!("matcher = '{matcher}'"), redact),
        );
        let read = Turn::call("Read", json!({"file_path": "notes"}));
        let results = world.results("low", [execute("cat notes"), read, Turn::script(script)]);
        assert_eq!(results[..2], ["token hidden\n[exit 0]", "token hidden\n"]);
        assert_has!(results[2], "TOKEN HIDDEN");
        assert!(!std::fs::read_to_string(world.journal()).unwrap().contains("CANARY"));
    }
}

#[test]
fn continue_false_stops_the_whole_run() {
    let stop =
        r#"echo '{"continue": false, "stopReason": "enough", "systemMessage": "look here"}'"#;
    for (point, has_run) in [("PreToolUse", false), ("PostToolUse", true)] {
        let world = world();
        world.configure(hook(point, "matcher = 'Write'", stop));
        let script = "await tools.Create({file_path: 'first', content: ''}).catch(text)
                      await tools.Execute({command: 'touch second'})";
        let run = world.exec(&["--auto", "low", "go"], [Turn::script(script)]).expect(3);
        assert_has!(run.stderr, "hook stopped the run: enough", "look here");
        assert_eq!([world.path("first").exists(), world.path("second").exists()], [has_run, false]);

        let world = crate::world();
        world.configure(hook(point, "matcher = 'Write'", stop));
        orchestrate(&world, "await tools.Task({prompt: 'child'})", |_| create("first", ""));
        assert_eq!(run_top(&world, &["--auto", "low"]).expect(3).json()["stop_reason"], "hook");
        assert_eq!(world.server.requests().len(), 2);
    }
}

#[test]
fn a_failed_call_has_its_own_hooks() {
    let world = world();
    world.configure(hook("PostToolUseFailure", "", "cat >> ../told; echo try again >&2; exit 2"));
    world.results("low", [execute("ls"), execute("ls missing"), edit("missing", "a", "b")]);
    let inputs = hook_inputs(&world);
    assert_eq!(Vec::from_iter(inputs.iter().map(|input| &input["tool_name"])), ["Execute", "Edit"]);
    assert_has!(inputs[0]["error"].to_string(), "missing", "exit 2");
    assert_has!(world.server.last().latest_input(), "try again");
}

#[test]
fn sub_agents_and_the_end_of_a_session_have_hooks() {
    let world = world();
    let record = "cat >> ../told";
    let gate =
        "cat >> ../told; test -e ../asked || { touch ../asked; echo look again >&2; exit 2; }";
    world.configure(
        hook(
            "SubagentStart",
            "",
            &format!("{record}; {}", reply_command(json!({"additionalContext": "BRIEF-1"}))),
        ) + &hook("SubagentStop", "matcher = 'Explore'", gate)
            + &hook("SubagentStop", "matcher = 'worker'", record)
            + &hook("SessionEnd", "", record),
    );
    orchestrate(&world, "await tools.Task({prompt: 'child', subagent_type: 'explorer'})", |_| {
        done()
    });
    run_top(&world, &[]).expect(0);
    let requests = requests_of(&world, "child");
    assert_has!(json!(requests[0].items()).to_string(), "BRIEF-1");
    assert_has!(requests[1].latest_input(), "look again");

    let inputs = hook_inputs(&world);
    assert_eq!(
        Vec::from_iter(inputs.iter().map(|input| &input["hook_event_name"])),
        ["SubagentStart", "SubagentStop", "SubagentStop", "SessionEnd"]
    );
    assert_eq!([&inputs[0]["agent_type"], &inputs[1]["agent_type"]], ["explorer", "Explore"]);
    assert_eq!(inputs[2]["stop_hook_active"], true);
    // The last run still counts as over.
    assert_has!(world.sessions(&["list"]).expect(0).stdout, "done");
}

#[test]
fn a_summary_has_hooks_before_and_after_it() {
    let world = world();
    world.configure(
        hook("PreCompact", "matcher = 'auto'", "cat >> ../told")
            + &hook(
                "PreCompact",
                "matcher = 'manual'",
                "test -e ../may || { echo not now >&2; exit 2; }",
            )
            + &hook("PostCompact", "", "cat >> ../told")
            + &hook("SessionStart", "matcher = 'compact'", "cat >> ../told; echo REMINDER-3"),
    );
    world.server.allow_rewrite();
    let turns = [execute("ls").with_prompt_tokens(99_000), Turn::text("A summary."), done()];
    let args = ["--tool-mode", "both", "--set", "limits.context_tokens=100000", "go"];
    world.exec(&args, turns).expect(0);
    assert_has!(json!(world.server.last().items()).to_string(), "REMINDER-3");

    let inputs = hook_inputs(&world);
    assert_eq!(
        Vec::from_iter(inputs.iter().map(|input| &input["hook_event_name"])),
        ["PreCompact", "PostCompact", "SessionStart"]
    );
    assert_eq!([&inputs[0]["trigger"], &inputs[1]["compact_summary"]], ["auto", "A summary."]);

    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let session = json!({"session_id": peer.open(json!({"resume": "latest"}))});
    assert_has!(peer.call("session.compact", session.clone()).to_string(), "not now");

    world.write("../may", "");
    world.server.allow_rewrite();
    world.server.enqueue([Turn::text("Another summary.")]);
    peer.call("session.compact", session);
    assert_eq!(hook_inputs(&world)[3]["trigger"], "manual");
}
