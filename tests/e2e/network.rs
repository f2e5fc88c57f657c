//! Proxies and private root certificates. Everything is on loopback, so `NO_PROXY` is set to send
//! loopback traffic through the proxy too.

use serde_json::json;
use troupe_testkit::{FinishedProcess, Proxy, RunningProcess, Site, Tls, Turn, World, assert_has};

use crate::{done, world};

const PROXY_LOOPBACK: (&str, &str) = ("NO_PROXY", "<-loopback>");
const ROOT: (&str, &str) = ("NODE_EXTRA_CA_CERTS", "root.pem");

/// Returns a world whose model server is behind TLS with a private root.
fn world_behind_tls() -> (World, Tls) {
    let world = world();
    let tls = Tls::in_front_of(&world.server.url);
    world.write("root.pem", &tls.root_pem);
    world.server.respond_with(|_| done());
    (world, tls)
}

fn run(world: &World, url: &str, env: &[(&str, &str)]) -> FinishedProcess {
    let mut exec = world.exec_command(&["--set", "limits.retries=0", "go"]);
    RunningProcess::start(exec.env("ANTHROPIC_BASE_URL", url).envs(env.iter().copied())).wait()
}

#[test]
fn a_private_root_is_trusted_from_any_usual_variable_and_in_any_usual_form() {
    let (world, tls) = world_behind_tls();
    let windows = format!("\u{feff}{}", tls.root_pem.replace('\n', "\r\n"));
    world.write("utf16.pem", Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)));
    world.write("joined.pem", format!("# Ours\n{}{windows}", Tls::in_front_of(":1").root_pem));
    world.write("certs/root.cer", &tls.root_der);
    world.write("certs/README", "not a certificate");
    for setting in [
        ("SSL_CERT_FILE", "root.pem"),
        ("SSL_CERT_DIR", "missing:certs"),
        ("NODE_EXTRA_CA_CERTS", "utf16.pem"),
        ("AWS_CA_BUNDLE", "joined.pem"),
    ] {
        assert_eq!(run(&world, &tls.url, &[setting]).expect(0).stdout, "done\n");
    }
}

#[test]
fn an_untrusted_certificate_is_named_as_the_cause_and_gets_no_request() {
    let (world, tls) = world_behind_tls();
    world.write("other.pem", Tls::in_front_of(":1").root_pem);
    let failure_output = |url, env| run(&world, url, env).expect(1).stderr;
    assert_has!(
        failure_output(&tls.url, &[]),
        "certificate is not trusted",
        "set NODE_EXTRA_CA_CERTS"
    );
    assert_has!(
        failure_output(&tls.url, &[("SSL_CERT_FILE", "other.pem")]),
        "certificate is not trusted"
    );
    assert_has!(
        failure_output(&tls.url, &[("NODE_EXTRA_CA_CERTS", "rot.pem")]),
        "NODE_EXTRA_CA_CERTS names rot.pem, which cannot be read"
    );

    let by_address = tls.url.replace("localhost", "127.0.0.1");
    assert_has!(
        failure_output(&by_address, &[ROOT]),
        "not valid for name",
        "Check the host's name"
    );
    assert!(world.server.requests().is_empty());
    // A file that is not needed does no harm.
    run(&world, &tls.url, &[ROOT, ("AWS_CA_BUNDLE", "missing.pem")]).expect(0);
}

#[test]
fn requests_go_through_the_proxy_of_their_scheme_with_its_login() {
    let (world, tls) = world_behind_tls();
    let proxy = Proxy::start(Some("me:p@ss#1"));
    let url = format!("http://me:p@ss%231@{}", proxy.address);
    let plain = &world.server.url;
    let tunnel = tls.url.replace("https://", "CONNECT ");
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        run(&world, &tls.url, &[(variable, &url), PROXY_LOOPBACK, ROOT]).expect(0);
        assert_eq!(proxy.take_seen(), [&*tunnel]);
        assert!(!world.server.last().headers.contains_key("proxy-authorization"));
    }

    run(&world, plain, &[("http_proxy", &url), PROXY_LOOPBACK]).expect(0);
    assert_eq!(proxy.take_seen(), [format!("POST {plain}/v1/messages")]);

    let socks = format!("socks5h://{}", proxy.address);
    run(&world, &tls.url, &[("all_proxy", &socks), PROXY_LOOPBACK, ROOT]).expect(0);
    assert_eq!(proxy.take_seen(), [tls.url.replace("https://localhost:", "SOCKS ")]);

    run(&world, plain, &[("ALL_PROXY", &url)]).expect(0);
    run(&world, plain, &[("HTTPS_PROXY", &url), PROXY_LOOPBACK]).expect(0);
    run(&world, plain, &[("ALL_PROXY", &url), ("no_proxy", "<-loopback>,127.0.0.0/8")]).expect(0);
    assert_eq!(proxy.take_seen(), [""; 0]);
}

#[test]
fn a_proxy_that_is_at_fault_is_named_without_its_password() {
    let (world, tls) = world_behind_tls();
    let proxy = Proxy::start(Some("me:right"));
    let login = |password| format!("http://me:{password}@{}", proxy.address);
    let named = format!("the proxy {} (ALL_PROXY)", proxy.address);
    let closed = "https://localhost:1";
    for (url, proxy, expected) in [
        (&*tls.url, proxy.address.clone(), format!("{named} wants a user and password")),
        (&tls.url, login("hunter2"), format!("{named} refused the user and password")),
        (&world.server.url, login("hunter2"), format!("{named} refused the user and password")),
        (&tls.url, login("right"), format!("If {named} inspects TLS")),
        (closed, login("right"), format!("{named} would not connect to it")),
        (
            &tls.url,
            "me:hunter2@127.0.0.1:1".into(),
            "the proxy 127.0.0.1:1 (ALL_PROXY) failed".into(),
        ),
        (&tls.url, login("hunter2#"), "ALL_PROXY is not a proxy's URL".into()),
    ] {
        let failed = run(&world, url, &[("ALL_PROXY", &proxy), PROXY_LOOPBACK]);
        assert_has!(failed.stderr, &expected);
        assert!(failed.code != Some(0) && !failed.stderr.contains("hunter2"), "{failed:?}");
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn fetch_url_uses_the_proxy_and_the_roots_and_still_refuses_private_addresses() {
    let page = || Site::start(|_| (200, "Content-Type: text/plain".into(), "page".into()));
    let world = world();
    let proxy = Proxy::start(None);
    let [open, closed] = [page(), page()];
    let [tls, untrusted] = [(); 2].map(|()| Tls::in_front_of(&open.address));
    world.write("root.pem", &tls.root_pem);
    let rule = |tls: &Tls| tls.url.replace("https://", "'FetchUrl(") + ")'";
    world.configure(format!("permissions.allow = [{}, {}]", rule(&tls), rule(&untrusted)));
    let by_name = closed.address.replace("127.0.0.1", "http://localhost");
    let urls = [&tls.url, &untrusted.url, &format!("http://{}", closed.address), &by_name];
    world.server.enqueue(urls.map(|url| Turn::call("FetchUrl", json!({"url": url}))));
    world.server.enqueue([done()]);

    let model = world.server.url.replace("http://", "<-loopback>,");
    let mut exec = world.exec_command(&["--tool-mode", "both", "go"]);
    RunningProcess::start(exec.envs([("ALL_PROXY", &*proxy.address), ("NO_PROXY", &model), ROOT]))
        .wait()
        .expect(0);
    let results = world.server.last().results();
    assert_eq!(results[0], "page");
    assert_has!(results[1], "certificate is not trusted", "NODE_EXTRA_CA_CERTS");

    for result in &results[2..] {
        assert_has!(result, "Refused", "not a public address");
    }
    assert_eq!(
        proxy.take_seen(),
        [tls, untrusted].map(|server| server.url.replace("https://", "CONNECT "))
    );
    assert_eq!(closed.connections(), 0);
}
