//! Rules and hooks that were written for Claude Code.

use serde_json::{Value, json};
use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use crate::{create, done, execute, orchestrate, requests_of, run_top, world};

const SETTINGS: &str = ".claude/settings.json";

fn read(path: &str) -> Turn {
    Turn::call("Read", json!({"file_path": path}))
}

fn hooks(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// Returns whether each of `turns` is refused or blocked at level `auto`.
fn refusals(world: &World, auto: &str, turns: impl IntoIterator<Item = Turn>) -> Vec<bool> {
    let results = world.results(auto, turns);
    let is_refusal =
        |result: &String| result.starts_with("Refused") || result.starts_with("Blocked");
    results.iter().map(is_refusal).collect()
}

#[test]
fn restrictions_always_count_and_the_rest_once_trusted() {
    let world = world();
    let settings = json!({
        "permissions": {"deny": ["Read(./private)"], "allow": ["Bash(mkdir:*)"]},
        "hooks": hooks("PreToolUse", "Read", "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/guard.sh"),
    });
    world.write(SETTINGS, settings.to_string());
    world.write(".claude/settings.local.json", r#"{"permissions": {"ask": "Read(asked)"}}"#);
    world.write(".claude/hooks/guard.sh", "#!/bin/sh\n! grep -q /hooked || exit 2");
    world.sh("chmod +x .claude/hooks/guard.sh; touch private asked hooked");
    let turns = || [read("private"), read("asked"), read("hooked"), execute("mkdir -p made")];
    assert_eq!(refusals(&world, "read-only", turns()), [true, true, false, true]);
    assert_has!(world.run(&["doctor"]).stdout, "allow rules and hooks in", "troupe trust");

    let trusted = world.run(&["trust"]).expect(0).stdout;
    assert_has!(trusted, SETTINGS, "settings.local.json", ".claude/hooks/guard.sh");

    world.write(".claude/hooks/audit.log", "a hook's own log");
    assert_eq!(refusals(&world, "read-only", turns()), [true, true, true, false]);
    for file in [".claude/hooks/guard.sh", ".claude/hooks/helper.py", SETTINGS] {
        world.sh(&format!("echo >> {file}"));
        assert_has!(world.exec(&["go"], []).expect(2).stderr, file, "changed since you trusted");
    }
}

#[test]
fn the_users_own_settings_need_no_trust() {
    let world = world();
    let settings = json!({
        "permissions": {"deny": ["Read(.env)"], "allow": ["Bash(mkdir *)"]},
        "hooks": hooks("Stop", "", "touch stopped"),
    });
    world.write("../home/.claude/settings.json", settings.to_string());
    world.write("deep/.env", "");
    assert_eq!(
        refusals(&world, "read-only", [read("deep/.env"), execute("mkdir made")]),
        [true, false]
    );
    assert!(world.path("stopped").exists());

    world.write("../elsewhere/settings.json", r#"{"permissions": {"deny": ["Read(other)"]}}"#);
    world.server.allow_rewrite();
    world.server.enqueue([read("deep/.env"), read("other"), done()]);
    let mut command = world.exec_command(&["--tool-mode", "both", "go"]);
    RunningProcess::start(
        command.env("CLAUDE_CONFIG_DIR", world.project.with_file_name("elsewhere")),
    )
    .wait()
    .expect(0);
    let results = world.server.last().results();
    assert_eq!([results[0].contains("Refused"), results[1].contains("Refused")], [false, true]);
}

#[test]
fn a_deny_rule_about_commands_matches_broadly() {
    let world = world();
    for (rule, denied, allowed) in [
        (
            "Bash(echo run test:*)",
            &["echo run test", "echo run test:unit", "true && echo run test -w"][..],
            "echo run tests",
        ),
        ("Bash(echo * main)", &["echo a b main", "/bin/echo x main"], "echo main-line"),
        ("Bash(ls*)", &["ls -l", "env lsfoo"], "echo ls"),
        ("Bash(rm:*)", &["sh -c 'rm x'"], "rmdir x"),
        (
            "Bash(echo * | cat)",
            &["echo a|cat", "echo a | env cat -n", "sh -c 'echo a |  cat'"],
            "echo a | wc",
        ),
        ("Bash(* > out)", &["echo a >out"], "echo a > outer"),
        ("Bash(*private*)", &["cat < my-private-file"], "echo public"),
        ("Bash(MODE=live true:*)", &["MODE=live true now"], "MODE=test true"),
        ("Bash(./bin/*)", &["./bin/deploy now"], "echo bin"),
    ] {
        world.write(SETTINGS, json!({"permissions": {"deny": [rule]}}).to_string());
        let commands = denied.iter().chain([&allowed]).map(|command| execute(command));
        let mut expected = vec![true; denied.len()];
        expected.push(false);
        assert_eq!(refusals(&world, "high", commands), expected, "{rule}");
    }
}

#[test]
fn an_allow_rule_matches_narrowly() {
    let world = world();
    for (rule, allowed, refused) in [
        ("Bash(mkdir a)", execute("mkdir a"), execute("mkdir a b")),
        ("Bash(mkdir -p:*)", execute("mkdir -p c d"), execute("mkdir -pv e")),
        ("Bash(mkdir * main)", execute("mkdir f g main"), execute("mkdir 'h main'")),
        ("Bash(mk*)", execute("mkdir i"), execute("mkdir j && cp a k")),
        ("Edit(/src/**)", create("src/a", ""), create("lib/src/a", "")),
        ("Edit(**)", create("b", ""), create(".git/hooks/pre-commit", "")),
    ] {
        world.write(SETTINGS, json!({"permissions": {"allow": [rule]}}).to_string());
        world.run(&["trust"]).expect(0);
        assert_eq!(refusals(&world, "read-only", [allowed, refused]), [false, true], "{rule}");
    }
}

#[test]
fn rules_about_files_hosts_and_agents_carry_over() {
    let world = world();
    let outside = world.project.with_file_name("outside");
    let deny = [
        format!("Read(/{}/**)", outside.display()),
        "Read(~/notes)".into(),
        "Read(secrets/**)".into(),
        "NotebookEdit".into(),
        "WebFetch(domain:localhost)".into(),
        "Agent(Explore)".into(),
    ];
    world.write(SETTINGS, json!({"permissions": {"deny": deny}}).to_string());
    let turns = [
        read("../outside/a"),
        read("~/notes"),
        read("app/secrets/a"),
        create("a.ipynb", ""),
        Turn::call("FetchUrl", json!({"url": "http://localhost:1/"})),
        Turn::call("Task", json!({"prompt": "look", "subagent_type": "Explorer"})),
    ];
    for (result, rule) in world.results("high", turns).iter().zip(deny) {
        assert_has!(result, "Refused", &rule);
    }
}

#[test]
fn a_path_with_one_slash_binds_from_the_root_in_folders_worktrees_and_sub_agents() {
    for is_claudes in [true, false] {
        let world = world();
        if is_claudes {
            world.write(SETTINGS, r#"{"permissions": {"deny": ["Edit(/app/generated/**)"]}}"#);
        } else {
            world.configure("permissions.deny = ['Edit(/app/generated/**)']");
        }
        world.write("app/file", "");
        world.make_repository();
        orchestrate(&world, "await tools.Task({prompt: 'child'})", |request| {
            match request.turn() {
                1 => create("generated/api", "")
                    .and_call("Create", json!({"file_path": "other", "content": ""})),
                _ => done(),
            }
        });
        for place in [&["--cwd", "app"][..], &["--cwd", "app", "-w"]] {
            world.sh("rm -f app/other");
            run_top(&world, &[place, &["--auto", "low"]].concat()).expect(0);
            let results = requests_of(&world, "child").pop().unwrap().results();
            assert_has!(results[0], "Edit(/app/generated/**)");
            assert_has!(results[1], "Created");
        }
    }
}

#[test]
fn files_are_read_as_people_save_them_and_a_broken_one_stops_the_run() {
    let world = world();
    let text =
        "\u{feff}{\r\n  // mine\r\n  \"permissions\": {\"deny\": [\"Read(private)\",],},\r\n}\r\n";
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), &utf16] {
        world.write(SETTINGS, bytes);
        assert_eq!(refusals(&world, "high", [read("private")]), [true]);
    }

    world.write(SETTINGS, "");
    assert_eq!(refusals(&world, "high", [read("private")]), [false]);
    for broken in [r#"{"permissions": {"deny": ["Read(private)"]"#, r#"{"permissions": []}"#] {
        world.write(SETTINGS, broken);
        assert_has!(world.exec(&["go"], []).expect(2).stderr, SETTINGS, "deny rules");
    }
}

#[test]
fn what_cannot_be_carried_over_is_listed_and_costs_only_itself() {
    let world = world();
    let settings = json!({
        "permissions": {
            "deny": ["Bash(run_in_background:true)", 7, "LSP", "Read(private)"],
            "allow": ["Bash(make && make install)"],
            "defaultMode": "acceptEdits",
        },
        "hooks": {
            "PermissionRequest": [{"hooks": [{"type": "command", "command": "true"}]}],
            "PreToolUse": [{"matcher": "a(", "hooks": [{"type": "command", "command": "true"}]}],
            "Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}, {"type": "command", "command": "touch ran", "novel": 1}]}],
        },
    });
    world.write(SETTINGS, settings.to_string());
    for listing in [world.run(&["trust"]).expect(0).stdout, world.run(&["doctor"]).stdout] {
        let listing = Vec::from_iter(listing.split_whitespace()).join(" ");
        assert_has!(listing, "run_in_background", "LSP", "make && make install", "defaultMode");
        assert_has!(listing, "PermissionRequest", "`a(`", "`prompt`");
    }

    let run = world.exec(&["--tool-mode", "both", "go"], [read("private"), done()]).expect(0);
    assert_has!(run.stderr, "run_in_background", "some hooks", "Read(private)");
    assert!(world.path("ran").exists() && !run.stderr.contains("LSP"));
}

#[test]
fn trust_from_before_these_files_were_read_does_not_cover_them() {
    let world = world();
    world.write(".troupe/config.toml", "tool_mode = 'both'");
    world.run(&["trust"]).expect(0);
    let stored =
        world.home.join(".troupe/trust").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut grant: Value = serde_json::from_slice(&std::fs::read(&stored).unwrap()).unwrap();
    grant.as_object_mut().unwrap().remove("covers_claude").unwrap();
    std::fs::write(stored, grant.to_string()).unwrap();
    let settings = json!({"permissions": {"deny": ["Read(private)"]}, "hooks": hooks("Stop", "", "touch ran")});
    world.write(SETTINGS, settings.to_string());
    world.write(".claude/hooks/guard.sh", "");

    let run = world.exec(&["go"], [read("private"), done()]).expect(0);
    assert_has!(run.stderr, "Read(private)", "settings.json are not used", "troupe trust");
    assert!(!world.path("ran").exists());
}

#[test]
fn hooks_get_claude_codes_names_and_fields_and_obey_their_conditions() {
    let world = world();
    let mut all = hooks("PreToolUse", "", "cat >> told");
    let blocker = json!({"type": "command", "if": "Bash(echo push *)", "command": "sh", "args": ["-c", "echo it\\'s $0 >&2; exit 2", "${CLAUDE_PROJECT_DIR}"]});
    all["PreToolUse"].as_array_mut().unwrap().push(json!({"matcher": "as.", "hooks": [blocker]}));
    world.write(SETTINGS, json!({"hooks": all}).to_string());
    world.run(&["trust"]).expect(0);
    let results = world.results(
        "medium",
        [
            create("a", "old"),
            Turn::call("Edit", json!({"file_path": "a", "old_str": "old", "new_str": "new"})),
            Turn::call("Glob", json!({"patterns": ["*.rs"], "folder": "."})),
            execute("echo pull"),
            execute("true && echo push now"),
        ],
    );
    assert_has!(results[3], "pull");
    assert_has!(results[4], "Blocked", &format!("it's {}", world.project.display()));

    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let text = world.read("told");
    let told = Vec::from_iter(text.lines().map(parse));
    let names = Vec::from_iter(told.iter().map(|input| &input["tool_name"]));
    assert_eq!(names, ["Write", "Edit", "Glob", "Bash", "Bash"]);
    assert_eq!(
        told[1]["tool_input"],
        json!({"file_path": world.path("a"), "old_string": "old", "new_string": "new"})
    );
    assert_eq!(told[2]["tool_input"], json!({"pattern": "*.rs", "path": world.project}));
}

#[test]
fn in_a_worktree_hooks_work_there_with_the_scripts_that_were_trusted() {
    for command in [
        "sh \"$CLAUDE_PROJECT_DIR/tools/guard.sh\"",
        "sh tools/guard.sh",
        "${RUNNER:-sh} \"$CLAUDE_PROJECT_DIR/.claude/hooks/guard.sh\"",
        "sh \"${CLAUDE_PROJECT_DIR:-.}\"/tools/guard.sh",
    ] {
        let world = world();
        world.write("state", "original");
        world.make_repository();
        // None of these files is committed, so the worktree lacks them.
        world.write(SETTINGS, json!({"hooks": hooks("PreToolUse", "Bash", command)}).to_string());
        for script in ["tools/guard.sh", ".claude/hooks/guard.sh"] {
            world.write(script, "cat \"$CLAUDE_PROJECT_DIR/state\" >&2; exit 2");
        }

        let turns = [
            create("state", "changed"),
            execute("ls"),
            create("tools/guard.sh", "exit 0"),
            execute("ls"),
            done(),
        ];
        world
            .exec(&["--trust", "-w", "--auto", "medium", "--tool-mode", "both", "go"], turns)
            .expect(0);
        let results = world.server.last().results();
        assert_has!(results[1], "Blocked", "hooks: changed");
        assert_has!(results[3], "Blocked", "hooks: changed");
    }
}

#[test]
fn a_client_that_stays_sees_a_new_deny_rule_in_its_next_session() {
    let world = world();
    world.configure("tool_mode = 'both'");
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    peer.open(json!({}));
    world.write(SETTINGS, r#"{"permissions": {"deny": ["Read(private)"]}}"#);
    world.server.enqueue([read("private"), done()]);
    let session = peer.open(json!({}));
    let prompt = peer.prompt(&session, "go");
    peer.result(prompt);
    assert_has!(world.server.last().results()[0], "Read(private)");
}
