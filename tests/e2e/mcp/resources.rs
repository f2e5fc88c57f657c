//! A server's resources, through the tools that Troupe adds for them.

use std::io::Cursor;

use base64::prelude::*;
use serde_json::{Value, json};
use troupe_testkit::{MockMcpServer, MockToolResult, Turn, assert_has};

use super::{call, list, script, search, world_with};

const RESOURCE_COUNT: usize = 250;

/// A server with no tools. It lists its resources in two pages.
fn resource_server() -> MockMcpServer {
    let mock = MockMcpServer::default();
    mock.with_capabilities(json!({"resources": {}}));
    mock.method("tools/list", |_| MockToolResult::Error(-32601, "Method not found".into()));
    mock.method("resources/templates/list", |_| {
        let templates = json!([{"name": "row", "uriTemplate": "db://row/{id}"}]);
        MockToolResult::Raw(json!({"resourceTemplates": templates}))
    });
    mock.method("resources/list", |params| {
        let resource = |number| json!({"name": "doc", "uri": format!("doc://{number}")});
        MockToolResult::Raw(if params["cursor"] == "a:b" {
            json!({"resources": Vec::from_iter((170..RESOURCE_COUNT).map(resource))})
        } else {
            let mut resources = Vec::from_iter((0..170).map(resource));
            resources.push(json!({"name": "malformed"}));
            json!({"resources": resources, "nextCursor": "a:b"})
        })
    });
    mock.method("resources/read", |params| read(params["uri"].as_str().unwrap()));
    mock
}

fn blob(mime_type: &str, bytes: &[u8]) -> Value {
    json!({"mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes)})
}

fn read(uri: &str) -> MockToolResult {
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let mut content = match uri {
        "doc://png" => {
            json!({"mimeType": "image/png", "blob": BASE64_STANDARD.encode(png.get_ref())})
        }
        "doc://zip" => json!({"mimeType": "application/zip", "blob": "AAAA"}),
        "doc://csv" => blob("text/csv; charset=ISO-8859-1", b"caf\xe9,1"),
        "doc://json" => blob("application/json", "[\"é\"]".as_bytes()),
        "doc://utf16" => blob("text/plain", b"\xff\xfeh\0i\0"),
        "doc://mislabelled" => blob("text/plain", b"\0\x01\x02"),
        "doc://long" => json!({"text": "é".repeat(1000) + "the end"}),
        "doc://absent" => return MockToolResult::Error(-32002, "Resource not found".into()),
        _ => json!({"text": format!("the text of {uri}")}),
    };
    content["uri"] = uri.into();
    MockToolResult::Raw(json!({"contents": [content]}))
}

fn read_call(input: Value) -> Turn {
    Turn::call("mcp__s__read_resource", input)
}

#[test]
fn a_script_pages_through_a_server_that_has_only_resources() {
    let source = "const sizes = [], uris = new Set()
        let cursor
        do {
          const page = await tools.s.list_resources({cursor})
          sizes.push(page.templates.length + page.resources.length)
          page.resources.forEach(resource => uris.add(resource.uri))
          cursor = page.nextCursor
        } while (cursor)
        text(sizes.join(), uris.size, await tools.s.read_resource({uri: 'db://row/7'}))
        text((await tools.s.read_resource({uri: 'doc://png'})).images.length, 'image')
        await tools.s.list_resources({cursor: 'x'}).catch(error => text(error.message))";
    let [older, newer] = [resource_server(), resource_server()];
    for entry in [older.stdio(), older.http(), newer.without_initialize().stdio()] {
        let (printed, _) = script(&world_with(entry), &[], source);
        assert_has!(printed, "100,100,51 250 the text of db://row/7", "1 image", "an earlier page");
    }
}

#[test]
fn a_list_that_never_ends_still_gives_a_page() {
    let mock = resource_server();
    mock.method("resources/list", |_| {
        MockToolResult::Raw(json!({"resources": [], "nextCursor": "on"}))
    });
    assert_has!(world_with(mock.http()).call("mcp__s__list_resources", json!({})), "nextCursor");
}

#[test]
fn a_search_finds_the_tools_and_a_direct_call_describes_what_it_cannot_show() {
    let world = world_with(resource_server().http());
    world.configure("limits.output_chars = 1000");
    let results = world.results(
        "low",
        [
            search("read a resource"),
            read_call(json!({"uri": "doc://zip"})),
            read_call(json!({"uri": "doc://absent"})),
            read_call(json!({"uri": "doc://long"})),
            read_call(json!({"uri": "doc://long", "offset": 1000})),
        ],
    );
    assert_has!(results[0], "mcp__s__read_resource(a:{uri:string");
    assert_eq!(results[1], "[doc://zip: 3 bytes of application/zip, not shown]");
    assert_has!(results[2], "Resource not found");
    assert_has!(results[3], "of 1007 characters. Go on with offset: 1000.");
    assert_eq!(results[4], "the end");
}

#[test]
fn a_link_names_the_tool_that_reads_it_even_if_the_server_has_taken_the_usual_name() {
    let mock = MockMcpServer::default();
    mock.with_capabilities(json!({"tools": {}, "resources": {}}));
    mock.method("resources/read", |params| read(params["uri"].as_str().unwrap()));
    let link = json!({"content": [{"type": "resource_link", "name": "log", "uri": "doc://log"}]});
    mock.read_only_tool("read_resource", move |_| MockToolResult::Raw(link.clone()));

    let follow = Turn::call("mcp__s__mcp_read_resource", json!({"uri": "doc://log"}));
    let results = world_with(mock.http()).results("low", [call("read_resource"), follow]);
    assert_has!(results[0], "[log](doc://log)", "mcp__s__mcp_read_resource({uri}) reads");
    assert_eq!(results[1], "the text of doc://log");
}

#[test]
fn rules_hooks_and_the_list_of_disabled_tools_cover_resources() {
    let mock = resource_server();
    let world = world_with(mock.http());
    let attempt = || world.call("mcp__s__read_resource", json!({"uri": "doc://1"}));
    world.configure("permissions.deny = ['mcp__s']");
    assert_has!(attempt(), "is denied by");
    world.configure(
        "hooks.PreToolUse = [{matcher = 'mcp__s__.*', command = 'echo no >&2; exit 2'}]",
    );
    assert_has!(attempt(), "Blocked");

    world.configure("");
    let mut entry = mock.http();
    entry["disabledTools"] = json!(["read_resource"]);
    world.add_servers(json!({"s": entry}));
    assert_has!(attempt(), "has no tool read_resource");
    assert!(mock.received("resources/read").is_empty());
}

#[test]
fn the_list_command_shows_resources_and_survives_a_list_that_fails() {
    let mock = resource_server();
    let world = world_with(mock.http());
    assert_has!(
        world.run(&["mcp", "list"]).expect(0).stdout,
        "99 resources, 1 resource template, and more"
    );
    assert_eq!(list(&world, 0)[0]["resource_templates"], json!(["db://row/{id}"]));

    mock.method("resources/list", |_| MockToolResult::Error(-32603, "no database".into()));
    assert_has!(list(&world, 0)[0]["dropped"][0], "its resources", "no database");
}

#[test]
fn a_blob_that_holds_text_is_shown_as_text() {
    let world = world_with(resource_server().http());
    let uris = ["doc://csv", "doc://json", "doc://utf16", "doc://mislabelled"];
    let calls = uris.map(|uri| Turn::call("mcp__s__read_resource", json!({"uri": uri})));
    assert_eq!(
        world.results("low", calls),
        ["café,1", r#"["é"]"#, "hi", "[doc://mislabelled: 3 bytes of text/plain, not shown]"]
    );
}
