//! Tools that are only named up front. The server fails any request that does not extend the last.

use serde_json::json;
use troupe_testkit::{Api, Turn, assert_has};

use crate::{done, on_every_api, world, world_on};

const DESCRIPTION: &str = "A web page as Markdown";
const DIRECT: [&str; 3] = ["--tool-mode", "direct", "go"];

fn search(query: &str) -> Turn {
    Turn::call("ToolSearch", json!({"query": query}))
}

#[test]
fn a_script_finds_a_tool_and_the_declared_ones_never_change() {
    on_every_api(|world, _| {
        let find = Turn::script("return await tools.ToolSearch({query: 'read a web page'})");
        world.exec(&["go"], [find, done()]).expect(0);
        let [first, last] = &world.server.requests()[..] else { panic!() };
        assert!(first.body.contains("FetchUrl") && !first.body.contains(DESCRIPTION));
        assert_has!(
            last.results()[0],
            DESCRIPTION,
            "tools.FetchUrl(a:{url:string}):Promise<string>"
        );
        assert_eq!((last.tool_names(), last.late_tool_names()), (vec!["Script", "Jobs"], vec![]));
    });
}

#[test]
fn each_api_is_given_a_found_tool_in_its_own_way_and_only_once() {
    on_every_api(|world, _| {
        let fetch = Turn::call("FetchUrl", json!({"url": "nowhere"}));
        world.exec(&DIRECT, [search("FetchUrl"), fetch, search("fetch url"), done()]).expect(0);
        world.exec(&["-c", "more"], [done()]).expect(0);
        let last = world.server.last();
        assert_eq!(last.late_tool_names(), ["FetchUrl"]);
        assert!(
            !last.tool_names().contains(&"CallTool") && !last.tool_names().contains(&"FetchUrl")
        );
        assert_eq!(last.body.matches(DESCRIPTION).count(), 1);
        assert_has!(last.results()[1], "must start with https://");
    });
}

#[test]
fn where_an_api_has_no_such_way_one_fixed_tool_calls_them_all() {
    let off = "providers.openai.late_tools=false";
    for (api, args) in [
        (Api::Messages, ["-m", "anthropic/claude-sonnet-5"]),
        (Api::Responses, ["--set", off]),
        (Api::Chat, ["-m", "openrouter/anthropic/claude-opus-5.5"]),
    ] {
        let world = world_on(api);
        let call = |name: &str, input| ("CallTool", json!({"name": name, "input": input}));
        let calls = [
            call("FetchUrl", json!({"url": "nowhere"})),
            call("FetchUrl", json!(r#"{"url": "nowhere"}"#)),
            call("Script", json!({"script": "1"})),
            ("CallTool", json!({"name": "FetchUrl", "url": "nowhere"})),
        ];
        let calls = calls
            .into_iter()
            .fold(Turn::default(), |turn, (tool, input)| turn.and_call(tool, input));
        world.exec(&[&args[..], &DIRECT].concat(), [search("FetchUrl"), calls, done()]).expect(0);
        let last = world.server.last();
        let results = world.server.last().results();
        assert!(last.late_tool_names().is_empty() && !last.headers.contains_key("anthropic-beta"));
        assert_has!(results[0], DESCRIPTION, "FetchUrl(a:{url:string})");
        assert!(results[1].contains("must start with https://") && results[1] == results[2]);
        assert_has!(results[3], "no tool named `Script`");
        assert_has!(results[4], "expected {name: string, input: object}");
        assert_eq!(world.events("tool_call")[1]["tool"], "FetchUrl");
    }
}

#[test]
fn a_late_tool_is_followed_by_a_reply_even_if_the_model_gave_none() {
    let world = world();
    let refusal = Turn::error(400, json!({"message": "no"}));
    world.exec(&DIRECT, [search("FetchUrl"), refusal]).expect(1);
    world.exec(&["-c", "again"], [search("Skill"), Turn::default(), done()]).expect(0);
    assert_eq!(world.server.last().late_tool_names(), ["FetchUrl", "Skill"]);
}

#[test]
fn found_tools_outlive_a_compaction() {
    on_every_api(|world, _| {
        world.server.allow_rewrite();
        let turns =
            [search("FetchUrl").with_prompt_tokens(45_000), Turn::text("the summary"), done()];
        world
            .exec(&[&["--set", "limits.context_tokens=50000"], &DIRECT[..]].concat(), turns)
            .expect(0);
        assert_eq!(world.events("compacted").len(), 1);

        world.exec(&["-c", "from the checkpoint"], [done()]).expect(0);
        assert_eq!(world.server.last().late_tool_names(), ["FetchUrl"]);
    });
}

#[test]
fn a_search_that_finds_nothing_names_what_there_is_but_for_what_is_denied() {
    let world = world();
    world.configure("permissions.deny = ['Skill']");
    assert_eq!(
        world.call("ToolSearch", json!({"query": "weather"})),
        "Nothing fits. There are: FetchUrl, WebSearch, AskUser."
    );
}
