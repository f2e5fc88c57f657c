//! An authorization server beside the MCP server, whose user agrees to everything.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::Mcp;
use super::http::{Page, Request};

#[derive(Default)]
pub(super) struct State {
    /// Tokens end with the number of their grant. Only the last refresh token works.
    grants: usize,
    /// Access tokens up to this one have been revoked.
    revoked: usize,
    /// What the last login asked for, and what calls need.
    scope: String,
    needed: Option<String>,
}

impl Mcp {
    /// Has it want a token over HTTP. They are `mock-access-token-1` and so on.
    pub fn protected(&self) -> &Self {
        self.state().oauth = Some(State::default());
        self
    }

    /// Refuses the access tokens that have been issued so far.
    pub fn revoke_tokens(&self) {
        self.state().oauth.iter_mut().for_each(|it| it.revoked = it.grants);
    }

    /// Has calls need a token with this scope.
    pub fn require_scope(&self, scope: &str) {
        self.state().oauth.iter_mut().for_each(|it| it.needed = Some(scope.into()));
    }

    /// The answer to a request that is about a login, or that lacks one.
    pub(super) fn authorize(&self, request: &Request) -> Option<Page> {
        let state = &mut *self.state();
        let (origin, oauth) = (state.http.origin.as_ref()?, state.oauth.as_mut()?);
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let body = match path {
            "/mcp" => return oauth.challenge(request, origin),
            "/.well-known/oauth-protected-resource/mcp" => json!({
                "resource": format!("{origin}/mcp"), "authorization_servers": [origin], "scopes_supported": ["read"],
            }),
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
                "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                json!({"client_id": "client", "client_secret": "mock-client-secret", "redirect_uris": []})
            }
            "/authorize" => {
                let query = form(query);
                assert_eq!(query["code_challenge_method"], "S256");
                oauth.scope = query["scope"].clone();
                let back =
                    format!("{}?code=agreed&state={}", query["redirect_uri"], query["state"]);
                return Some((302, format!("location: {back}\r\n"), Value::Null));
            }
            "/token" => return Some(oauth.grant(request)),
            _ => return None,
        };
        Some((200, String::new(), body))
    }
}

impl State {
    fn challenge(&self, request: &Request, origin: &str) -> Option<Page> {
        let token = request.headers.get("authorization");
        let grant = token.and_then(|it| it.strip_prefix("Bearer mock-access-token-")?.parse().ok());
        let lacking = self
            .needed
            .as_ref()
            .filter(|it| request.body.contains("tools/call") && !self.scope.contains(*it));
        let (status, challenge) = match lacking {
            _ if grant.is_none_or(|it: usize| it <= self.revoked) => (
                401,
                format!(r#"resource_metadata="{origin}/.well-known/oauth-protected-resource/mcp""#),
            ),
            Some(scope) => (403, format!(r#"error="insufficient_scope", scope="{scope}""#)),
            None => return None,
        };
        Some((status, format!("www-authenticate: Bearer {challenge}\r\n"), Value::Null))
    }

    fn grant(&mut self, request: &Request) -> Page {
        let fields = form(&request.body);
        let is_valid = match fields.get("refresh_token") {
            Some(token) => *token == format!("mock-refresh-token-{}", self.grants),
            None => fields["code"] == "agreed" && fields.contains_key("code_verifier"),
        };
        // That is `client:mock-client-secret`.
        let client = request.headers.get("authorization").map(String::as_str);
        if !is_valid || client != Some("Basic Y2xpZW50Om1vY2stY2xpZW50LXNlY3JldA==") {
            return (400, String::new(), json!({"error": "invalid_grant"}));
        }
        self.grants += 1;
        let tokens = json!({
            "access_token": format!("mock-access-token-{}", self.grants), "token_type": "Bearer",
            "refresh_token": format!("mock-refresh-token-{}", self.grants), "expires_in": 3600,
        });
        (200, String::new(), tokens)
    }
}

/// Opens a page on loopback as a browser would, and gives the status that it ends at.
pub fn browse(url: &str) -> u16 {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    assert!(host.starts_with("127.0.0.1:"), "{url}");
    let mut socket = TcpStream::connect(host).unwrap();
    socket.write_all(format!("GET /{path} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes()).unwrap();
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    match head.iter().find_map(|line| line.strip_prefix("location: ")) {
        Some(next) => browse(next),
        None => head[0].split(' ').nth(1).unwrap().parse().unwrap(),
    }
}

fn form(text: &str) -> HashMap<String, String> {
    let decode = |it: &str| it.replace('+', " ").replace("%3A", ":").replace("%2F", "/");
    text.split('&')
        .filter_map(|it| it.split_once('='))
        .map(|(key, it)| (key.into(), decode(it)))
        .collect()
}
