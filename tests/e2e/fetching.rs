//! `FetchUrl`, against sites of the test's own on loopback.

use serde_json::json;
use troupe_testkit::{Site, Turn, World, assert_has};

use crate::{done, requests_of, world};

const HTML: &str = "Content-Type: text/html";

fn fetch(url: String) -> Turn {
    Turn::call("FetchUrl", json!({"url": url}))
}

#[test]
fn a_private_address_is_refused_unless_allowed_on_every_redirect_too() {
    let world = world();
    let inner = Site::start(|_| (200, HTML.into(), "inner".into()));
    let port = inner.address.rsplit(':').next().unwrap().to_owned();
    let target = inner.address.clone();
    let outer = Site::start(move |path| match path {
        "/away" => (302, format!("Location: http://{target}/"), vec![]),
        "/file" => (302, "Location: file:///etc/hostname".into(), vec![]),
        "/here" => (301, "Location: page".into(), vec![]),
        "/round" => (307, "Location: /round".into(), vec![]),
        _ => (200, HTML.into(), "outer".into()),
    });
    world.configure(format!("permissions.allow = ['FetchUrl', 'FetchUrl({})']", outer.address));
    let hosts = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"];
    let direct = hosts.map(|host| format!("http://{}@{host}:{port}/", outer.address));
    let led =
        ["away", "file", "round", "here"].map(|path| format!("http://{}/{path}", outer.address));
    let results = world.results("high", direct.into_iter().chain(led).map(fetch));
    for result in &results[..6] {
        assert_has!(result, "Refused", "not a public address");
    }
    assert_has!(results[6], "not an http:// or https:// URL");
    assert_has!(results[7], "over 10 redirects");
    assert_eq!((&*results[8], inner.connections()), ("outer", 0));
}

#[test]
fn a_page_comes_as_markdown_and_within_bounds_whatever_it_holds() {
    let site = Site::start(|path| match path {
        "/page" => {
            let page = b"<head><title>T</title><style>a{}</style></head><h1>Caf\xe9</h1><script>x()</script>\
                         <p>A <a href='/b'>link</a>.<pre><code>a &lt; b</code></pre>";
            (200, format!("{HTML}; charset=ISO-8859-1"), page.into())
        }
        "/json" => (200, "Content-Type: application/json".into(), r#"{"a": "<b>"}"#.into()),
        "/big" => (200, "Content-Type: text/plain".into(), "x".repeat(3 << 20).into()),
        "/deep" => (200, HTML.into(), format!("start{}", "<div>".repeat(300_000)).into()),
        "/image" => (200, "Content-Type: image/png".into(), b"\x89PNG\0\0".into()),
        _ => (404, HTML.into(), vec![]),
    });
    let world = world();
    world.configure("permissions.allow = ['FetchUrl(127.0.0.1)']");
    let url = |path| format!("http://{}/{path}", site.address);
    let script = format!(
        "const page = await tools.FetchUrl({{url: '{}'}}); text(page.indexOf('\\n'), page.slice(-60))",
        url("big")
    );
    let turns = ["page", "json", "deep", "image", "gone"].map(url).map(fetch);
    let results = world.results(
        "read-only",
        turns.into_iter().chain([Turn::script(&script), fetch("example".into())]),
    );
    assert_eq!(results[..2], ["# Café\n\nA [link](/b).\n\n```\na < b\n```", r#"{"a": "<b>"}"#]);
    assert_eq!(results[2], "start\n[Cut here: the page is nested too deeply.]");
    assert_has!(results[3], "image/png, not text");
    assert_has!(results[4], "answered 404");
    assert_has!(results[5], "2097152 x", "only the first 2 MiB");
    assert_has!(results[6], "must start with https://");
}

/// Adds an ask rule for every `.invalid` name, so that no name is ever looked up. A refusal then
/// shows whether the URL was expected: it names that rule only if nothing else stood in the way.
fn world_that_looks_up_no_name() -> World {
    let world = world();
    world.configure(
        "permissions.allow = ['FetchUrl(127.0.0.1)']\npermissions.ask = ['FetchUrl(*.invalid)']",
    );
    world
}

fn is_expected(result: &str) -> bool {
    assert_has!(result, "Refused");
    !result.contains("could carry data out")
}

#[test]
fn a_host_that_the_user_named_is_expected_after_a_compaction_and_a_resume() {
    let world = world_that_looks_up_no_name();
    world.exec(&["--tool-mode", "both", "Read named.invalid."], [done()]).expect(0);
    world.server.allow_rewrite();
    let daemon = world.start_daemon(&[]);
    world.server.enqueue([Turn::text("A summary that names other.invalid")]);
    let mut peer = daemon.connect();
    let session = peer.open(json!({"resume": {"id": world.session_id()}}));
    peer.call("session.compact", json!({"session_id": session}));
    assert_eq!(world.events("compacted").len(), 1);

    world.run(&["daemon", "stop"]).expect(0);

    let urls = ["https://named.invalid/a?b", "https://other.invalid", "https://a.named.invalid"];
    let turns = urls.map(|url| fetch(url.into())).into_iter().chain([done()]);
    world.exec(&["-c", "more"], turns).expect(0);
    let results = world.server.last().results();
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| is_expected(result))),
        [true, false, false]
    );
    assert_has!(results[1], "FetchUrl(other.invalid:443) would allow it");
}

#[test]
fn a_sub_agent_goes_by_the_users_prompt_and_not_by_its_own() {
    let world = world_that_looks_up_no_name();
    world.server.respond_with(|request| {
        match (request.prompt().starts_with("top"), request.turn()) {
            (true, 1) => Turn::call("Task", json!({"prompt": "child: https://models.invalid"})),
            (false, 1) => fetch("https://users.invalid".into()),
            (false, 2) => fetch("https://models.invalid".into()),
            _ => done(),
        }
    });
    world.exec(&["--tool-mode", "both", "top: https://users.invalid"], []).expect(0);
    let results = requests_of(&world, "child")[2].results();
    assert!(is_expected(&results[0]) && !is_expected(&results[1]), "{results:?}");
}

#[test]
fn a_tasks_prompt_names_hosts_and_the_results_of_other_tasks_do_not() {
    let world = world_that_looks_up_no_name();
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'a'\nprompt = 'first'\n[[task]]\nid = 'b'\nneeds = ['a']\ntool_mode = 'both'\nprompt = 'second https://users.invalid'",
    );
    world.server.respond_with(|request| {
        match (request.prompt().starts_with("second"), request.turn()) {
            (true, 1) => fetch("https://users.invalid".into()),
            (true, 2) => fetch("https://models.invalid".into()),
            _ => Turn::text("see https://models.invalid now"),
        }
    });
    world.fleet(&["run", "fleet.toml"]);
    let results = requests_of(&world, "second")[2].results();
    assert!(is_expected(&results[0]) && !is_expected(&results[1]), "{results:?}");
}

#[test]
fn only_the_exact_links_that_a_page_chose_are_expected() {
    let site = Site::start(|path| match path.split_once("?to=") {
        Some(("/search", url)) => (200, HTML.into(), format!("No results for {url}").into()),
        Some((_, url)) => (302, format!("Location: {url}"), vec![]),
        None if path == "/moved" => (301, "Location: https://new.invalid/home".into(), vec![]),
        None => {
            let page =
                "<a href='//a.invalid/x_(y)?p=1&amp;q=2#top'>A</a> or https://b.invalid/a_b_c.";
            (200, HTML.into(), page.into())
        }
    });
    let world = world_that_looks_up_no_name();
    let local = |path: &str| format!("http://{}/{path}", site.address);
    world.results("low", ["page", "search?to=https://c.invalid/data"].map(local).map(fetch));
    let cases = [
        ("http://a.invalid/x_(y)?p=1&q=2#other".into(), true),
        ("https://b.invalid/a_b_c".into(), true),
        (local("moved"), true),
        ("http://a.invalid/x_(y)?p=1&q=data".into(), false),
        ("https://b.invalid/".into(), false),
        ("https://c.invalid/data".into(), false),
        (local("redirect?to=https://d.invalid/data"), false),
    ];
    let turns = cases.iter().map(|(url, _)| fetch(url.clone())).chain([done()]);
    world.exec(&["-c", "more"], turns).expect(0);
    for ((url, expected), result) in cases.iter().zip(&world.server.last().results()[2..]) {
        assert_eq!(is_expected(result), *expected, "{url}: {result}");
    }
}
