//! `troupe mcp add`, `list` and `remove`.

use serde_json::{Value, json};
use troupe_testkit::{RunningProcess, World, assert_has};

use super::{echo_server, list};
use crate::world;

const USER_FILE: &str = "../home/.troupe/mcp.json";

fn saved(world: &World, file: &str) -> Value {
    serde_json::from_str::<Value>(&world.read(file)).unwrap()["mcpServers"].take()
}

#[test]
fn a_server_is_added_as_other_clients_write_it_then_listed_and_removed() {
    let world = world();
    let mock = echo_server();
    assert_has!(world.run(&["mcp", "list"]).expect(0).stdout, "No MCP servers");

    let url = mock.http()["url"].as_str().unwrap().to_owned();
    for args in [
        &["a", "-e", "A=${B}=c", "--", "run-it", "-y", "two words"][..],
        &["b", "run-it -y 'two words'", "--env", "A=${B}=c"],
        &["--transport", "http", "web", &url, "--header", "X-Team: a:b"],
    ] {
        world.run(&[&["mcp", "add"], args].concat()).expect(0);
    }

    let program = json!({"type": "stdio", "command": "run-it", "args": ["-y", "two words"], "env": {"A": "${B}=c"}});
    let web = json!({"type": "http", "url": url, "headers": {"X-Team": "a:b"}});
    assert_eq!(saved(&world, USER_FILE), json!({"a": program, "b": program, "web": web}));
    assert_eq!(world.sh("ls -l ~/.troupe/mcp.json | cut -c1-10"), "-rw-------");

    let listed = world.run(&["mcp", "list"]).expect(1).stdout;
    assert_has!(
        listed,
        "a    failed     run-it -y",
        "B is not set",
        &format!("web  1 tool     {url}")
    );
    assert_eq!(mock.header("x-team").unwrap(), "a:b");
    for name in ["a", "b"] {
        world.run(&["mcp", "remove", name]).expect(0);
    }
    assert_eq!(saved(&world, USER_FILE), json!({"web": web}));
}

#[test]
fn a_wrong_command_changes_nothing() {
    let world = world();
    world.add_servers(json!({"a": {"command": "x"}}));
    let before = world.read(USER_FILE);
    for (args, problem) in [
        (&["add", "a", "y"][..], "already"),
        (&["add", "a.b", "y"], "letters, digits"),
        (&["add", "b", "y", "--env", "A"], "NAME=VALUE"),
        (&["add", "b", "y", "--header", "A: b"], "with a URL"),
        (&["add", "b", "y", "--type", "http"], "must start with"),
        (&["add", "b", "y 'z"], "open quote"),
        (&["remove", "b"], "no server b"),
        (&["login", "a"], "it is a program"),
        (&["logout", "b"], "none of that name"),
    ] {
        assert_has!(world.run(&[&["mcp"], args].concat()).expect(2).stderr, problem);
        assert_eq!(world.read(USER_FILE), before);
    }

    world.write(USER_FILE, "{\"mcpServers\": {\n\"a\": ");
    assert_has!(world.run(&["mcp", "add", "b", "y"]).expect(2).stderr, "mcp.json", "end of input");
    assert_eq!(world.read(USER_FILE), "{\"mcpServers\": {\n\"a\": ");
}

#[test]
fn saving_keeps_comments_other_keys_and_a_link() {
    let world = world();
    let text = "{\r\n  // why\r\n  \"other\": 1.0,\r\n  \"mcpServers\": {\r\n    \"a\": {\"x\": 1}, /* kept */\r\n  },\r\n}\r\n";
    world.write("dotfile", text);
    world.sh("mkdir ~/.troupe; ln -s \"$PWD/dotfile\" ~/.troupe/mcp.json");
    world.run(&["mcp", "add", "b", "y"]).expect(0);
    assert_has!(world.read("dotfile"), "\"command\": \"y\",\r\n");

    world.run(&["mcp", "remove", "b"]).expect(0);
    assert_eq!(world.read("dotfile"), text);
}

#[test]
fn processes_that_save_at_once_lose_nothing() {
    let world = world();
    let add = |index| {
        RunningProcess::start(&mut world.troupe(&["mcp", "add", &format!("s{index}"), "x"]))
    };
    for run in Vec::from_iter((0..12).map(add)) {
        run.wait().expect(0);
    }
    assert_eq!(saved(&world, USER_FILE).as_object().unwrap().len(), 12);
}

#[test]
fn changing_a_projects_file_keeps_trust_but_never_grants_it() {
    let world = world();
    let mock = echo_server();
    let url = mock.http()["url"].as_str().unwrap().to_owned();
    let add = |name| world.run(&["mcp", "add", "-s", "project", name, &url]).expect(0).stdout;
    assert_has!(add("a"), ".mcp.json", "troupe trust");
    assert_eq!(list(&world, 0)[0]["status"], "untrusted");

    world.run(&["trust"]).expect(0);
    assert!(!add("b").contains("troupe trust"));
    assert_eq!(list(&world, 0)[1]["status"], "connected");

    world.write(".troupe/config.toml", "auto = 'high'");
    assert_has!(add("c"), "troupe trust");
    assert_has!(world.run(&["mcp", "list"]).expect(2).stderr, "changed since you trusted");
}
