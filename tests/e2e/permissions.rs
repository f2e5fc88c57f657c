//! `--auto` and the user's rules fail closed, whoever makes the call.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{done, execute, orchestrate, requests_of, run_top, world};

fn create(path: &str) -> Turn {
    Turn::call("Create", json!({"file_path": path, "content": "new"}))
}

#[test]
fn with_no_flag_nothing_changes_and_the_run_goes_on() {
    let world = world();
    world.write("a", "old");
    let script = "for (const [tool, input] of Object.entries({
          Create: {file_path: 'b', content: ''}, Edit: {file_path: 'a', old_str: 'old', new_str: 'new'},
          ApplyPatch: {input: '*** Begin Patch\\n*** Delete File: a\\n*** End Patch'}, Execute: {command: 'rm a'},
        })) await tools[tool](input).catch(error => text(error.message.match(/--auto \\w+/)[0]))
        text(await tools.Read({file_path: 'a'}), await tools.TodoWrite({todos: []}))";
    world.exec(&["go"], [Turn::script(script), done()]).expect(0);
    let expected = "--auto low\n--auto low\n--auto low\n--auto low\nold 0 of 0 to-dos done\n";
    assert!(world.server.last().results()[0].starts_with(expected));
    assert_eq!(world.project.read_dir().unwrap().count(), 1);
}

#[test]
fn below_high_writes_stay_inside_the_project() {
    for auto in ["low", "medium"] {
        let world = world();
        world.sh("mkdir .git ../project2; echo old > ../secret; ln -s .. up; ln -s ../secret link; ln -s ../new dangling");
        let absolute = world.home.join("x");
        let outside = [
            "../secret",
            "../project2/x",
            "up/secret",
            "link",
            "dangling",
            "~/x",
            absolute.to_str().unwrap(),
            ".git/hooks/pre-commit",
            ".troupe/config.toml",
        ];
        let results = world.results(
            auto,
            outside.into_iter().chain(["no/../../x", "up/project/in/side"]).map(create),
        );
        for result in &results[..outside.len()] {
            assert_has!(result, "Refused", "needs `--auto high`");
        }
        assert_eq!(
            (world.read("../secret"), world.read("in/side")),
            ("old\n".into(), "new".into())
        );
        assert!(["../new", "../x", "../home/x"].iter().all(|name| !world.path(name).exists()));
    }
}

#[test]
fn each_level_runs_what_it_promises_and_no_more() {
    let world = world();
    world.write("a", "text\n");
    world.make_repository();
    world.write("a", "more\n");
    let commands = [
        "cat a | wc -l; git diff --stat",
        "echo x > f",
        "git tag --force mark",
        "echo x > ../anywhere",
    ];
    for (level, auto) in ["read-only", "low", "medium", "high"].into_iter().enumerate() {
        let results = world.results(auto, commands.map(execute));
        assert_has!(results[0], "1\n", "1 file changed");
        for (index, result) in results.iter().enumerate() {
            assert_has!(result, if index <= level { "[exit 0]" } else { "Refused" });
        }
        assert_eq!(
            [world.path("f").exists(), world.path("../anywhere").exists()],
            [level > 0, level > 2]
        );
    }

    world.results("high", [create("../anywhere")]);
    assert_eq!(world.read("../anywhere"), "new");
}

#[test]
fn a_denied_command_is_found_in_any_part_and_each_decision_names_its_rule() {
    let world = world();
    world.make_repository();
    world.write("untracked", "");
    world.configure("[permissions]\ndeny = ['Execute(git clean)']\nallow = ['Execute(git clean)', 'Execute(sh build.sh)']");
    let hidden = [
        "git fetch && git clean -fd",
        "git -C . clean -fd",
        "c=clean; git $c -fd",
        "echo git clean -fd | sh",
    ];
    for result in world.results("high", hidden.map(execute)) {
        assert_has!(result, "Refused", "Execute(git clean)");
    }
    assert!(world.path("untracked").exists());

    world.write("build.sh", "touch built");
    let commands = ["echo x > f", "find . -delete", "git clean -fd", "ls", "sh build.sh"];
    world.results("read-only", commands.map(execute));
    let decision = |event: &serde_json::Value| {
        format!("{} {} {}", event["decision"], event["rule"], event["subject"]).replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(world.events("permission").iter().map(decision)),
        [
            "deny auto read-only writing f",
            "deny auto read-only writing ./…",
            "deny permissions.deny Execute(git clean) `git clean -fd`",
            "allow auto read-only Execute",
            "allow permissions.allow Execute(sh build.sh) `sh build.sh`",
        ]
    );
    assert_eq!(
        ["f", "untracked", "built"].map(|name| world.path(name).exists()),
        [false, true, true]
    );
}

#[test]
fn scripts_and_sub_agents_meet_the_same_rules_and_nobody_waits_for_an_answer() {
    let world = world();
    world.configure("[permissions]\ndeny = ['Execute(touch denied)']\nask = ['Edit(asked)']");
    let tries = "for (const call of [tools.Execute({command: 'touch denied'}), tools.Create({file_path: 'asked', content: ''})])
                   await call.catch(error => text(error.message))";
    orchestrate(
        &world,
        &format!("{tries}\nawait tools.Task({{prompt: 'child'}})"),
        move |request| match request.turn() {
            1 => execute("touch denied")
                .and_call("Create", json!({"file_path": "asked", "content": ""})),
            2 => Turn::script(tries),
            _ => done(),
        },
    );
    let top = run_top(&world, &["--auto", "high"]).expect(0).json()["result"].to_string();
    let child = requests_of(&world, "child").pop().unwrap().results();
    for told in [top, child[..2].concat(), child[2].clone()] {
        assert_has!(
            told,
            "denied by the user's rule Execute(touch denied)",
            "needs the user's permission, by the rule Edit(asked)"
        );
    }
    assert!(!world.path("denied").exists() && !world.path("asked").exists());
}

#[test]
fn a_file_that_may_not_be_read_is_kept_from_every_tool() {
    let world = world();
    world.sh("mkdir app; echo hidden > app/.env; echo hidden nothing > open; ln -s app/.env alias; ln -s alias AGENTS.md");
    world.configure("permissions.deny = ['Read(.env)']");
    let turns = [
        Turn::call("Read", json!({"file_path": "alias"})),
        execute("cd app; cat .e*"),
        Turn::call("Edit", json!({"file_path": "app/.env", "old_str": "hiden", "new_str": "x"})),
        Turn::call("Grep", json!({"pattern": "hidden", "path": "app/.env"})),
        Turn::call("Grep", json!({"pattern": "hidden"})),
    ];
    let results = world.results("high", turns);
    for result in &results[..4] {
        assert_has!(result, "Refused", "Read(.env)");
    }
    assert_eq!(results[4].trim(), "open\n1:hidden nothing");
    assert!(!world.server.requests()[0].latest_input().contains("hidden"));
}

#[test]
fn rules_as_people_save_them_hold_and_a_wrong_one_is_named() {
    let world = world();
    let saved = "# Mine\r\n[permissions]\r\ndeny = [\r\n  \" Bash(touch:*) \", # no\r\n]\r\n";
    let wide = saved.encode_utf16().flat_map(u16::to_le_bytes);
    for bytes in
        [format!("\u{feff}{saved}").into_bytes(), [0xff, 0xfe].into_iter().chain(wide).collect()]
    {
        world.configure(bytes);
        world.server.allow_rewrite();
        // A later layer adds rules, and takes none away.
        let args = [
            "--auto",
            "high",
            "--tool-mode",
            "both",
            "--set",
            "permissions.deny=['Execute(ls)']",
            "go",
        ];
        world.exec(&args, [execute("touch x"), execute("ls"), done()]).expect(0);
        for result in world.server.last().results() {
            assert_has!(result, "Refused");
        }
    }

    for (rule, cause) in [
        ("Exectue(rm)", "did you mean Execute?"),
        ("Execute(rm", "must end with `)`"),
        ("Execute(a && b)", "one for each part"),
        ("rm -rf", "TOOL(PATTERN)"),
        ("Read([a)", "unclosed"),
        ("FetchUrl(https://example.com/)", "the host alone"),
    ] {
        world.configure(format!("\n[permissions]\ndeny = ['{rule}']"));
        assert_has!(world.exec(&["go"], []).expect(2).stderr, "config.toml, line 3", rule, cause);
    }

    world.configure("confinement.writable = ['../build']");
    assert_has!(
        world.exec(&["go"], []).expect(2).stderr,
        "`../build` must be a path that starts with /"
    );

    world.configure("permissions.deny = ['Exectue']");
    world.server.allow_rewrite();
    assert_has!(world.exec(&["go"], [done()]).expect(0).stderr, "the rule Exectue has no effect");
}
