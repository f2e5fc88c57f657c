//! `WebSearch`, against a mock provider and mock services on loopback.

use std::sync::mpsc;

use serde_json::{Value, json};
use troupe_testkit::{Api, Fault, Request, RunningProcess, Site, Turn, World, assert_has};

use crate::{done, execute, world, world_on};

const JSON: &str = "Content-Type: application/json";
const PAGES: &str = "One\nhttps://one.invalid/a\nThe first.\n\nhttps://two.invalid/";

fn search(query: &str) -> Turn {
    Turn::call("WebSearch", json!({"query": query}))
}

fn is_search(request: &Request) -> bool {
    request.json["tools"][0]["type"].as_str().is_some_and(|kind| kind.starts_with("web_search"))
}

fn search_requests(world: &World) -> Vec<Request> {
    world.server.requests().into_iter().filter(is_search).collect()
}

/// A provider's answer with two pages. Its text also names a URL that no search found.
fn provider_answer(api: Api) -> Value {
    let text = "The first. (see) https://invented.invalid";
    match api {
        Api::Messages => json!({
            "content": [
                {"type": "server_tool_use", "name": "web_search", "input": {"query": "q"}},
                {"type": "web_search_tool_result", "content": [
                    {"type": "web_search_result", "title": "One", "url": "https://one.invalid/a"},
                    {"type": "web_search_result", "title": "", "url": "https://two.invalid"},
                ]},
                {"type": "text", "text": text, "citations": [
                    {"url": "https://one.invalid/a", "title": null, "cited_text": "The\nfirst."},
                ]},
            ],
            "usage": {"input_tokens": 10_000, "output_tokens": 0, "server_tool_use": {"web_search_requests": 1}},
        }),
        _ => json!({
            "output": [
                {"type": "web_search_call", "status": "completed", "action": {"type": "search", "sources": [
                    {"type": "url", "url": "https://one.invalid/a"},
                    {"type": "url", "url": "https://two.invalid"},
                ]}},
                {"type": "message", "content": [{"type": "output_text", "text": text, "annotations": [
                    {"type": "url_citation", "title": "One", "start_index": 11, "end_index": 16,
                     "url": "https://one.invalid/a?utm_source=openai"},
                ]}]},
            ],
            "usage": {"input_tokens": 20_000, "output_tokens": 0},
        }),
    }
}

/// Makes the model take `turn` and finish, and its provider give `answer` to every search.
fn serve(world: &World, turn: Turn, answer: Value) {
    world.server.respond_with(move |request| {
        if is_search(request) {
            Turn::default().with_fault(Fault::Status(200, vec![], answer.to_string()))
        } else if request.turn() == 1 {
            turn.clone()
        } else {
            done()
        }
    });
}

#[test]
fn the_provider_searches_in_a_request_of_its_own_that_counts_as_spending() {
    for api in [Api::Messages, Api::Responses] {
        let world = world_on(api);
        serve(&world, search("tokio select"), provider_answer(api));
        let result = world.exec(&["--tool-mode", "both", "-o", "json", "private"], []).expect(0);

        let [first, search, last] = world.server.requests().try_into().unwrap();
        assert!(last.extends(&first) && !search.body.contains("private"));
        assert_eq!(search.prompt(), "tokio select");
        assert_eq!(last.results(), [PAGES]);

        // The tokens cost four cents at either model's price, and the search one.
        let cost = |event: &Value| event["cost_usd"].as_f64().unwrap();
        assert!((cost(&world.events("tool_spent")[0]) - 0.05).abs() < 1e-9);
        let turns: f64 = world.events("response").iter().map(cost).sum();
        let total = result.json()["cost_usd"].as_f64().unwrap();
        assert!((total - turns - 0.05).abs() < 1e-6, "{total}");
    }
}

#[test]
fn a_provider_may_open_live_pages_only_where_any_url_may_be_fetched() {
    let world = world_on(Api::Responses);
    serve(&world, search("q"), provider_answer(Api::Responses));
    for auto in ["medium", "high"] {
        world.exec(&["--tool-mode", "both", "--auto", auto, "go"], []).expect(0);
    }
    let requests = search_requests(&world);
    let access = requests.iter().map(|request| &request.json["tools"][0]["external_web_access"]);
    assert_eq!(Vec::from_iter(access), [false, true]);
}

#[test]
fn no_search_is_sent_that_a_budget_cannot_pay_for() {
    let one_by_one = "for (let n = 0; n < 60; n++) await tools.WebSearch({query: 'q' + n})";
    let all_at_once =
        "await Promise.all([...Array(60).keys()].map(n => tools.WebSearch({query: 'q' + n})))";
    for source in [one_by_one, all_at_once] {
        // A search takes five cents and 10,000 tokens, and reserves over twice as much.
        for limit in ["budget.cost=1", "budget.tokens=200000"] {
            let world = world();
            serve(&world, Turn::script(source), provider_answer(Api::Messages));
            world.exec(&["--tool-mode", "both", "--set", limit, "go"], []);
            let sent = search_requests(&world).len();
            assert!((16..20).contains(&sent), "{sent} searches with {limit}: {source}");
            assert_eq!(world.events("tool_spent").len(), sent);
            assert_has!(world.server.last().results()[0], "not sent: the budget is spent");
        }
    }
}

#[test]
fn a_search_that_is_cut_off_is_charged_an_estimate() {
    for turn in [search("q"), Turn::script("await tools.WebSearch({query: 'q'})")] {
        let world = world();
        let (sender, searches) = mpsc::channel();
        world.server.respond_with(move |request| {
            if !is_search(request) {
                return turn.clone();
            }
            sender.send(()).unwrap();
            Turn::text("never").with_fault(Fault::Silent)
        });
        let running =
            RunningProcess::start(&mut world.exec_command(&["--tool-mode", "both", "go"]));
        searches.recv_timeout(std::time::Duration::from_mins(1)).unwrap();
        running.interrupt();

        let [spent] = world.events("tool_spent").try_into().unwrap();
        assert_eq!(spent["usage"]["input_tokens"], 20_000);
        assert!(spent["cost_usd"].as_f64().unwrap() > 0.09);
    }
}

#[test]
fn a_search_that_the_provider_rejects_is_an_error_and_is_still_paid_for() {
    let world = world();
    let error = json!({"type": "web_search_tool_result_error", "error_code": "query_too_long"});
    let answer = json!({
        "content": [{"type": "web_search_tool_result", "content": error}],
        "usage": {"input_tokens": 500, "output_tokens": 20},
    });
    serve(&world, search("q"), answer);
    world.exec(&["--tool-mode", "both", "go"], []).expect(0);
    assert_has!(world.server.last().results()[0], "failed: query_too_long");
    assert_eq!(world.events("tool_spent")[0]["usage"]["input_tokens"], 500);
}

#[test]
fn each_service_gets_its_own_form_of_request_and_a_key_that_commands_do_not() {
    let pages = |field: &str| {
        json!([
            {"title": "One", "url": "https://one.invalid/a", field: "The\u{1b} first."},
            {"title": "Script", "url": "javascript:alert(1)"},
            {"url": "https://two.invalid"},
        ])
    };
    let key = "dummy-search-key";
    let services = [
        (
            "brave",
            json!({"web": {"results": pages("description")}}),
            "GET /res/v1/web/search?q=a+%26+b&",
            "x-subscription-token: ",
        ),
        (
            "searxng",
            json!({"results": pages("content")}),
            "GET /search?q=a+%26+b&format=json ",
            "authorization: Bearer ",
        ),
        (
            "tavily",
            json!({"results": pages("content")}),
            r#"{"query":"a & b","#,
            "authorization: Bearer ",
        ),
    ];
    for (service, answer, query, key_header) in services {
        let (sender, requests) = mpsc::channel();
        let site = Site::start_with_handler(move |request| {
            sender.send(format!("{}\n{}", request.head, request.body)).unwrap();
            (200, JSON.into(), answer.to_string().into())
        });
        let world = world();
        world.configure(format!(
            "[web_search]\nservice = '{service}'\nbase_url = 'http://{}/'\napi_key_env = 'FINDER'",
            site.address
        ));
        let script = Turn::script("text((await tools.WebSearch({query: 'a & b'}))[0])");
        world.server.enqueue([search("a & b"), script, execute("echo \"[$FINDER]\""), done()]);
        let mut command = world.exec_command(&["--tool-mode", "both", "--auto", "high", "go"]);
        RunningProcess::start(command.env("FINDER", key)).wait().expect(0);

        let results = world.server.last().results();
        assert_eq!(results[0], PAGES);
        assert_has!(
            results[1],
            r#"{"title":"One","url":"https://one.invalid/a","snippet":"The first."}"#
        );
        assert_has!(results[2], "[]");
        assert_has!(requests.recv().unwrap(), query, &format!("{key_header}{key}"));
    }
}

fn use_searxng(world: &World, site: &Site, more: &str) {
    let address = &site.address;
    world.configure(format!(
        "{more}\n[web_search]\nservice = 'searxng'\nbase_url = 'http://{address}'"
    ));
}

#[test]
fn a_result_can_be_fetched_unless_the_query_named_its_host() {
    let site = Site::start(|path| {
        let page = if path.contains("site%3A") { "narrowed" } else { "found" };
        let host = if path.contains("echoed") { "echoed" } else { "one" };
        let results = json!({"results": [{"url": format!("http://{host}.invalid/{page}")}]});
        (200, JSON.into(), results.to_string().into())
    });
    // The rule refuses every fetch before its name is looked up, but an unlisted URL says so first.
    let world = world();
    use_searxng(&world, &site, "permissions.ask = ['FetchUrl(*.invalid)']");
    let queries = ["words", "site:one.invalid words", "echoed.invalid/found"];
    let urls =
        ["one.invalid/found", "one.invalid/narrowed", "echoed.invalid/found", "one.invalid/other"];
    let fetch = |url| Turn::call("FetchUrl", json!({"url": format!("http://{url}")}));
    let results =
        world.results("read-only", queries.map(search).into_iter().chain(urls.map(fetch)));
    let is_unlisted = results[3..].iter().map(|result| result.contains("could carry data out"));
    assert_eq!(Vec::from_iter(is_unlisted), [false, false, true, true]);
}

#[test]
fn rules_stop_a_query_before_it_is_sent() {
    let site = Site::start(|_| (200, JSON.into(), r#"{"results": []}"#.into()));
    let world = world();
    for rule in ["deny = ['WebSearch']", "ask = ['WebSearch']", "deny = ['Network(*)']"] {
        use_searxng(&world, &site, &format!("permissions.{rule}"));
        assert_has!(world.results("high", [search("q")])[0], "Refused");
    }
    use_searxng(&world, &site, "");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["WebSearch"]}}"#);
    assert_has!(world.results("high", [search("q")])[0], "Refused");
    assert_eq!(site.connections(), 0);
}

#[test]
fn a_busy_service_is_tried_again_and_a_broken_one_is_explained() {
    let was_busy = std::sync::atomic::AtomicBool::new(false);
    let site = Site::start(move |path| match path.split(['=', '&']).nth(1).unwrap() {
        "busy" if !was_busy.swap(true, std::sync::atomic::Ordering::SeqCst) => {
            (429, "Retry-After: 0".into(), vec![])
        }
        "busy" => (200, JSON.into(), r#"{"results": []}"#.into()),
        "forbidden" => (403, JSON.into(), vec![]),
        _ => (200, "Content-Type: text/html".into(), "<html>".into()),
    });
    let world = world();
    use_searxng(&world, &site, "");
    let results = world.results("read-only", ["busy", "forbidden", "page", " "].map(search));
    assert_eq!(results[0], "Nothing was found.");
    assert_has!(results[1], "`search.formats`");
    assert_has!(results[2], "`web_search.base_url`");
    assert_has!(results[3], "1 to 400 characters");
}

#[test]
fn without_a_search_the_error_says_what_to_set_and_an_untrusted_project_cannot_set_it() {
    let site = Site::start(|_| (200, JSON.into(), r#"{"results": []}"#.into()));
    let world = world_on(Api::Chat);
    let table = format!("[web_search]\nservice = 'searxng'\nbase_url = 'http://{}'", site.address);
    world.write(".troupe/config.toml", table);
    assert_has!(world.results("high", [search("q")])[0], "set `web_search.service`");
    assert_eq!(site.connections(), 0);

    world.configure("web_search.service = 'brave'");
    assert_has!(world.results("high", [search("q")])[0], "BRAVE_API_KEY must hold");
}
