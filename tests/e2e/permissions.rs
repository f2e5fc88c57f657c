//! `--auto` fails closed.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{done, execute, world};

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
    let expected = "--auto low\n--auto low\n--auto low\n--auto medium\nold 0 of 0 to-dos done\n";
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
        results[..outside.len()]
            .iter()
            .for_each(|result| assert_has!(result, "Refused", "needs `--auto high`"));
        assert_eq!(
            (world.read("../secret"), world.read("in/side")),
            ("old\n".into(), "new".into())
        );
        assert!(["../new", "../x", "../home/x"].iter().all(|name| !world.path(name).exists()));
    }
}

#[test]
fn commands_need_medium_and_high_writes_anywhere() {
    let world = world();
    assert_has!(
        world.results("low", [execute("touch x")])[0],
        "Execute needs `--auto medium`, and this run has `low`"
    );
    assert!(!world.path("x").exists());
    world.results("high", [create("../anywhere")]);
    assert_eq!(world.read("../anywhere"), "new");
}

#[test]
fn a_projects_own_config_grants_nothing() {
    let world = world();
    world.write(".troupe/config.toml", "auto = 'high'");
    world.exec(&["--tool-mode", "direct", "go"], [execute("touch x"), done()]).expect(0);
    assert!(!world.path("x").exists());
}
