//! Logging in to a server with OAuth, and out again.

use troupe_mcp::config::{HttpConfig, Transport};
use troupe_mcp::oauth;
use troupe_tools::ProjectPolicy;

use super::{ConfiguredServer, McpRegistry};
use crate::base::Error;

/// `show_url` is given the URL that the user must open.
pub(crate) async fn log_in(
    registry: &McpRegistry,
    guard: &ProjectPolicy,
    name: &str,
    show_url: impl FnOnce(&str),
) -> Result<(), Error> {
    let remote = find_remote(registry, guard, name)?;
    let login = Box::pin(oauth::login(&remote, registry.machine(), show_url));
    login.await.map_err(|error| login_error(registry, name, &error))
}

/// Returns whether there were any tokens to forget.
pub(crate) fn log_out(
    registry: &McpRegistry,
    guard: &ProjectPolicy,
    name: &str,
) -> Result<bool, Error> {
    let remote = find_remote(registry, guard, name)?;
    oauth::logout(&remote, registry.machine()).map_err(|error| login_error(registry, name, &error))
}

fn find_remote(
    registry: &McpRegistry,
    guard: &ProjectPolicy,
    name: &str,
) -> Result<HttpConfig, Error> {
    let servers = registry.configured_servers(guard)?;
    let problem = match servers.iter().find(|server| server.entry.name == name) {
        Some(ConfiguredServer { spec: Ok(spec), .. }) => match &spec.transport {
            Transport::Http(remote) => return Ok(remote.clone()),
            _ => "it is a program, and only a server with a URL has a login",
        },
        Some(ConfiguredServer { spec: Err(reason), .. }) => reason,
        None => "there is none of that name in your mcp.json, or in a trusted .mcp.json",
    };
    Err(Error::McpServer { name: name.into(), problem: problem.into() })
}

fn login_error(registry: &McpRegistry, name: &str, error: &oauth::LoginError) -> Error {
    let mut problem = error.to_string();
    registry.machine().secrets.mask(&mut problem);
    Error::McpLogin { name: name.into(), problem }
}
