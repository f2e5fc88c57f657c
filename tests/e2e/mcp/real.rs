//! Servers that others wrote. `.ci/run` installs them, and puts them on the PATH.

use std::process::{Command, Stdio};

use serde_json::json;
use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use super::elicitation::{User, start_daemon};
use super::{list, script, search, world_with};
use crate::{done, world};

const EVERYTHING: &str = "mcp-server-everything";
/// Makes the server listen on a free loopback port and print its URL. By default it listens on
/// every interface, and has no option for either.
const ON_LOOPBACK: &str = "const {prototype} = require('net').Server, {listen} = prototype
    prototype.listen = function () {
        return listen.call(this, 0, '127.0.0.1', () => console.error(`http://127.0.0.1:${this.address().port}/mcp`))
    }";

fn assert_everything_works(world: &World) {
    let report = list(world, 0)[0].take();
    assert_eq!(report["dropped"], json!([]));

    let source = "text(await tools.s.echo({message: 'hi'}), await tools.s['get-sum']({a: 2, b: 3}))
                  text(typeof (await tools.s['get-structured-content']({location: 'Chicago'})).temperature)
                  text((await tools.s['get-tiny-image']({})).images.length, 'image')
                  await tools.s['get-sum']({a: 'x'}).catch(() => text('thrown'))";
    let (printed, _) = script(world, &["--auto", "high"], source);
    assert_has!(printed, "Echo: hi", "is 5", "number", "1 image", "thrown");

    // The model server checks each schema that it is sent.
    let names =
        Vec::from_iter(report["tools"].as_array().unwrap().iter().flat_map(|tool| tool.as_str()));
    let echo = Turn::call("mcp__s__echo", json!({"message": "direct"}));
    assert_eq!(world.results("high", [search(&names.join(",")), echo])[1], "Echo: direct");
    assert_eq!(world.server.last().late_tool_names(), names);

    assert_resources_and_prompts_work(world);
    assert_elicitation_works(world);
}

fn assert_resources_and_prompts_work(world: &World) {
    let source = "const {resources, templates} = await tools.s.list_resources({})
        text((await tools.s.read_resource({uri: resources[0].uri})).length > 100, templates[0].uriTemplate)
        const links = await tools.s['get-resource-links']({count: 2})
        for (const [, uri] of links.matchAll(/\\((demo:.+?)\\)/g)) text(await tools.s.read_resource({uri}))
        text(await tools.s.get_prompt({name: 'args-prompt', arguments: {city: 'Oslo'}}))";
    assert_has!(
        script(world, &[], source).0,
        "true demo://resource/dynamic/text/{resourceId}",
        "This is a plaintext resource",
        "This is a base64 blob",
        "weather in Oslo"
    );

    world.exec(&["/mcp__s__args-prompt Austin Texas"], [done()]).expect(0);
    assert_has!(json!(world.server.last().items()).to_string(), "weather in Austin, Texas");
}

fn assert_elicitation_works(world: &World) {
    let form = "text(await tools.s['trigger-elicitation-request']({}))";
    assert_has!(script(world, &["--auto", "high"], form).0, "User declined", "Nobody is there");

    let daemon = start_daemon(world);
    let page = "text(await tools.s['trigger-url-elicitation']({url: 'https://a.invalid', errorPath: true}))";
    let mut user = User::start(&daemon, &format!("{form}; {page}"));
    for answer in [
        "Ada",
        "Yes",
        "(skip)",
        "nobody",
        "ada@a.invalid",
        "(defaults for the rest)",
        "Send",
        "Done",
        "Done",
    ] {
        user.answer(answer);
    }
    assert_has!(
        user.printed(),
        "Name: Ada",
        "Email: ada@a.invalid",
        "Integer: 42",
        "fish-1",
        "User completed"
    );
}

#[test]
#[ignore = "needs @modelcontextprotocol/server-everything"]
fn the_reference_server_works_over_stdio() {
    assert_everything_works(&world_with(json!({"command": EVERYTHING, "args": ["stdio"]})));
}

#[test]
#[ignore = "needs @modelcontextprotocol/server-everything"]
fn the_reference_server_works_over_http() {
    let world = world();
    world.write("../loopback.cjs", ON_LOOPBACK);
    let mut server = Command::new(EVERYTHING);
    server.arg("streamableHttp").current_dir(&world.project).stdin(Stdio::null()).env_clear();
    server.env("PATH", std::env::var_os("PATH").unwrap());
    let server = RunningProcess::start(server.env("NODE_OPTIONS", "--require ../loopback.cjs"));
    world.add_servers(json!({"s": {"url": server.stderr_line("http://")}}));
    assert_everything_works(&world);
}

#[test]
#[ignore = "needs mcp-server-git"]
fn the_git_server_reads_at_any_level_and_writes_only_at_high() {
    let world = world_with(json!({"command": "mcp-server-git", "args": ["--repository", "."]}));
    world.make_repository();
    world.write("new.txt", "");
    let source = "text(await tools.s.git_status({repo_path: '.'}))
                  await tools.s.git_add({repo_path: '.', files: ['new.txt']})";
    assert_has!(script(&world, &[], source).0, "Untracked files", "Refused");
    assert_eq!(world.sh("git status --short"), "?? new.txt");

    script(&world, &["--auto", "high"], source);
    assert_eq!(world.sh("git status --short"), "A  new.txt");
}
