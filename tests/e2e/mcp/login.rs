//! OAuth, against the mock's own authorization server.

use serde_json::json;
use troupe_testkit::{
    MockMcpServer, MockToolResult, RunningProcess, Turn, World, assert_has, browse,
};

use super::{echo_server, list, script, world_with};
use crate::done;

const ECHO: &str = "return tools.s.echo({n: 1})";

fn world_with_oauth() -> (World, MockMcpServer) {
    let mock = echo_server();
    (world_with(mock.require_oauth().http()), mock)
}

/// Starts a login, and returns the process and the URL that it prints.
fn start_login(world: &World) -> (RunningProcess, String) {
    let login = RunningProcess::start(&mut world.troupe(&["mcp", "login", "s"]));
    let page = login.stderr_line("http://");
    (login, page)
}

fn log_in(world: &World) -> String {
    let (login, page) = start_login(world);
    assert_eq!(browse(&page), 200);

    login.wait().expect(0);
    page
}

#[test]
fn a_run_goes_on_without_a_server_until_the_user_has_logged_in() {
    let (world, mock) = world_with_oauth();
    assert_has!(script(&world, &[], ECHO).1, "s is left out", "run `troupe mcp login s`");

    log_in(&world);
    assert_has!(script(&world, &[], ECHO).0, r#"{"n":1}"#);
    assert_eq!(mock.header("authorization").unwrap(), "Bearer mock-access-token-1");

    let modes = world.sh("cd ~/.troupe/mcp-logins; ls -ld . *.json | cut -c1-10 | xargs");
    assert_eq!(modes, "drwx------ -rw-------");
    assert_has!(world.run(&["mcp", "logout", "s"]).expect(0).stdout, "Logged out");
    assert_has!(list(&world, 1)[0]["problem"], "needs a login");
}

#[test]
fn tokens_are_refreshed_by_themselves_and_reach_no_model() {
    let (world, mock) = world_with_oauth();
    log_in(&world);
    let revoking = mock.clone();
    mock.read_only_tool("revoke", move |_| {
        revoking.revoke_tokens();
        MockToolResult::Text("revoked".into())
    });
    let read = "return tools.Execute({command: 'cat ~/.troupe/mcp-logins/*.json'})";
    let source = format!("await tools.s.revoke({{}}); await tools.s.echo({{}}); {read}");
    let during = script(&world, &["--auto", "high"], &source).0;
    assert!(mock.header("authorization").unwrap() != "Bearer mock-access-token-1");

    // An expired token is refreshed without being tried.
    let before = mock.header("authorization");
    world.sh("cd ~/.troupe/mcp-logins; for f in *.json; do sed 's/_at\": [0-9]*/_at\": 1/' $f > t; mv t $f; done");
    list(&world, 0);
    assert!(mock.header("authorization") != before);

    world.add_servers(json!({}));
    for printed in [during, script(&world, &["--auto", "high"], read).0] {
        assert!(printed.matches("[key]").count() == 3 && !printed.contains("mock-"), "{printed}");
    }
}

#[test]
fn the_next_login_asks_for_a_scope_that_a_call_lacked() {
    let (world, mock) = world_with_oauth();
    mock.require_scope("write");
    assert_has!(log_in(&world), "scope=read&");
    assert_has!(script(&world, &[], ECHO).0, "troupe mcp login s");
    assert_has!(log_in(&world), "scope=read+write");
    assert_has!(script(&world, &[], ECHO).0, r#"{"n":1}"#);
}

#[test]
fn a_callback_with_the_wrong_state_is_ignored_and_a_refusal_is_reported() {
    let (world, _mock) = world_with_oauth();
    let (login, page) = start_login(&world);
    let field = |name| page.split(['?', '&']).find_map(|part| part.strip_prefix(name)).unwrap();
    let back = field("redirect_uri=").replace("%3A", ":").replace("%2F", "/");
    assert_eq!(browse(&format!("{back}?code=agreed&state=other")), 404);

    browse(&format!("{back}?error=access_denied&state={}", field("state=")));
    assert_has!(login.wait().expect(1).stderr, "refused: access_denied");
    assert_has!(list(&world, 1)[0]["problem"], "needs a login");
}

#[test]
fn a_header_that_is_refused_is_not_taken_for_a_missing_login() {
    let mock = echo_server();
    let mut entry = mock.require_oauth().http();
    entry["headers"] = json!({"Authorization": "Bearer wrong"});
    assert_has!(list(&world_with(entry), 1)[0]["problem"], "does not accept the Authorization");
}

#[test]
fn a_run_that_prints_json_says_so_too_and_a_fleet_says_so_once() {
    let (world, _mock) = world_with_oauth();
    world.write(
        "fleet.toml",
        "[[task]]\nid = 'a'\nprompt = 'go'\n[[task]]\nid = 'b'\nprompt = 'go'",
    );
    world
        .server
        .respond_with(|request| if request.turn() == 1 { Turn::script(ECHO) } else { done() });
    for run in [world.exec(&["-o", "json", "go"], []), world.fleet(&["run", "fleet.toml"])] {
        assert_eq!(run.expect(0).stderr.matches("troupe mcp login s").count(), 1);
    }
}

const ISSUER: &str = "https://issuer.invalid/tenant";

fn trust_issuer(world: &World, mock: &MockMcpServer, issuer: &str) {
    let mut entry = mock.http();
    entry["oauth"] = json!({"trustedIssuer": issuer});
    world.add_servers(json!({"s": entry, "other": mock.http()}));
}

fn refused_login(world: &World, server: &str) -> String {
    world.run(&["mcp", "login", server]).expect(1).stderr
}

#[test]
fn a_mismatched_issuer_is_accepted_only_as_named_and_only_for_its_server() {
    let (world, mock) = world_with_oauth();
    mock.publish_issuer("", ISSUER);
    let advice = format!(r#""oauth": {{"trustedIssuer": "{ISSUER}"}}"#);
    assert_has!(refused_login(&world, "s"), &advice);

    trust_issuer(&world, &mock, "https://issuer.invalid");
    assert_has!(refused_login(&world, "s"), ISSUER, "but `oauth.trustedIssuer` is");

    trust_issuer(&world, &mock, ISSUER);
    assert_has!(refused_login(&world, "other"), &advice);
    log_in(&world);
    mock.revoke_tokens();
    assert_has!(script(&world, &[], ECHO).0, r#"{"n":1}"#);
    assert_eq!(mock.header("authorization").unwrap(), "Bearer mock-access-token-2");
}

#[test]
fn a_trusted_issuer_rules_out_one_that_would_otherwise_pass() {
    let (world, mock) = world_with_oauth();
    trust_issuer(&world, &mock, ISSUER);
    assert_has!(refused_login(&world, "s"), "but `oauth.trustedIssuer` is");
}

#[test]
fn tokens_do_not_follow_a_trusted_issuers_name_to_another_authorization_server() {
    let (world, mock) = world_with_oauth();
    mock.publish_issuer("", ISSUER);
    trust_issuer(&world, &mock, ISSUER);
    log_in(&world);

    mock.publish_issuer("/elsewhere", ISSUER);
    assert_has!(list(&world, 1)[0]["problem"], "needs a login");
}

#[test]
fn an_untrusted_project_cannot_name_an_issuer_but_the_add_command_can() {
    let (world, mock) = world_with_oauth();
    mock.publish_issuer("", ISSUER);
    let url = mock.http()["url"].take();
    let entry = json!({"url": url, "oauth": {"trustedIssuer": ISSUER}});
    world.write(".mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    assert_has!(refused_login(&world, "s"), "if you trust that issuer");

    world.add_servers(json!({}));
    world.run(&["mcp", "add", "s", url.as_str().unwrap(), "--trusted-issuer", ISSUER]).expect(0);
    log_in(&world);
}
