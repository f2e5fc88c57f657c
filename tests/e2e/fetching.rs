//! `FetchUrl`, against sites of the test's own on loopback.

use serde_json::json;
use troupe_testkit::{Site, Turn, assert_has};

use crate::world;

const HTML: &str = "Content-Type: text/html";

fn fetch(url: String) -> Turn {
    Turn::call("FetchUrl", json!({"url": url}))
}

#[test]
fn a_private_address_is_refused_unless_allowed_on_every_redirect_too() {
    let (world, inner) = (world(), Site::start(|_| (200, HTML.into(), "inner".into())));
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
    results[..6].iter().for_each(|result| assert_has!(result, "Refused", "not a public address"));
    assert_has!(results[6], "not an http:// or https:// URL");
    assert_has!(results[7], "over 10 redirects");
    assert_eq!((&*results[8], inner.visits()), ("outer", 0));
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
