//! An OAuth authorization server beside the mock MCP server. Its user approves every login.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::MockMcpServer;
use super::http::{HttpResponse, Request};

#[derive(Default)]
pub(super) struct State {
    /// The number of grants so far. A token ends with the number of its grant, and only the latest
    /// refresh token works.
    grants: usize,
    /// Access tokens up to this number have been revoked.
    revoked: usize,
    /// The scope that the last login asked for.
    scope: String,
    /// The scope that tool calls require.
    required_scope: Option<String>,
    /// The issuer in the metadata, if that is not the origin.
    issuer: Option<String>,
    /// The path of the authorization server that the MCP server names.
    advertised_path: String,
}

impl MockMcpServer {
    /// Requires an access token over HTTP. Tokens are `mock-access-token-1` and so on.
    pub fn require_oauth(&self) -> &Self {
        self.state().oauth = Some(State::default());
        self
    }

    /// Refuses the access tokens that have been issued so far.
    pub fn revoke_tokens(&self) {
        if let Some(oauth) = &mut self.state().oauth {
            oauth.revoked = oauth.grants;
        }
    }

    /// Names the authorization server at `path`, whose metadata calls it `issuer`.
    pub fn publish_issuer(&self, path: &str, issuer: &str) {
        if let Some(oauth) = &mut self.state().oauth {
            oauth.advertised_path = path.into();
            oauth.issuer = Some(issuer.into());
        }
    }

    /// Makes tool calls require a token with this scope.
    pub fn require_scope(&self, scope: &str) {
        if let Some(oauth) = &mut self.state().oauth {
            oauth.required_scope = Some(scope.into());
        }
    }

    /// Answers a request to an OAuth endpoint, or one that lacks a valid token. Returns `None` for
    /// any other request.
    pub(super) fn authorize(&self, request: &Request) -> Option<HttpResponse> {
        let state = &mut *self.state();
        let origin = state.http.origin.as_ref()?;
        let oauth = state.oauth.as_mut()?;
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let body = match path {
            "/mcp" => return oauth.challenge(request, origin),
            "/.well-known/oauth-protected-resource/mcp" => json!({
                "resource": format!("{origin}/mcp"), "authorization_servers": [format!("{origin}{}", oauth.advertised_path)],
                "scopes_supported": ["read"],
            }),
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": oauth.issuer.as_ref().unwrap_or(origin),
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
                "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                json!({"client_id": "client", "client_secret": "mock-client-secret", "redirect_uris": []})
            }
            "/authorize" => {
                let query = parse_form(query);
                assert_eq!(query["code_challenge_method"], "S256");

                oauth.scope = query["scope"].clone();
                let mut back =
                    format!("{}?code=agreed&state={}", query["redirect_uri"], query["state"]);
                back.extend(oauth.issuer.iter().map(|issuer| format!("&iss={issuer}")));
                return Some((302, format!("location: {back}\r\n"), Value::Null));
            }
            "/token" => return Some(oauth.grant(request)),
            _ => return None,
        };
        Some((200, String::new(), body))
    }
}

impl State {
    fn challenge(&self, request: &Request, origin: &str) -> Option<HttpResponse> {
        let token = request.headers.get("authorization");
        let grant =
            token.and_then(|header| header.strip_prefix("Bearer mock-access-token-")?.parse().ok());
        let missing_scope = self
            .required_scope
            .as_ref()
            .filter(|scope| request.body.contains("tools/call") && !self.scope.contains(*scope));
        let (status, challenge) = match missing_scope {
            _ if grant.is_none_or(|number: usize| number <= self.revoked) => (
                401,
                format!(r#"resource_metadata="{origin}/.well-known/oauth-protected-resource/mcp""#),
            ),
            Some(scope) => (403, format!(r#"error="insufficient_scope", scope="{scope}""#)),
            None => return None,
        };
        Some((status, format!("www-authenticate: Bearer {challenge}\r\n"), Value::Null))
    }

    fn grant(&mut self, request: &Request) -> HttpResponse {
        let fields = parse_form(&request.body);
        let is_valid = match fields.get("refresh_token") {
            Some(token) => *token == format!("mock-refresh-token-{}", self.grants),
            None => fields["code"] == "agreed" && fields.contains_key("code_verifier"),
        };
        // The expected header is `client:mock-client-secret` in base64.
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

/// Opens a loopback URL and follows its redirects, as a browser would. Returns the final status.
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

fn parse_form(text: &str) -> HashMap<String, String> {
    let decode = |encoded: &str| encoded.replace('+', " ").replace("%3A", ":").replace("%2F", "/");
    text.split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.into(), decode(value)))
        .collect()
}
