//! Logging in to a server with OAuth, and out again.

use troupe_mcp::config::{HttpConfig, Transport};
use troupe_mcp::oauth;
use troupe_tools::ProjectPolicy;

use super::{ConfiguredServer, McpRegistry};
use crate::base::Error;

/// `show_url` is given the URL that the user must open.
pub(crate) async fn log_in(
    registry: &McpRegistry,
    project_policy: &ProjectPolicy,
    name: &str,
    show_url: impl FnOnce(&str),
) -> Result<(), Error> {
    let remote = find_remote(registry, project_policy, name)?;
    let login = Box::pin(oauth::login(&remote, registry.host_env(), show_url));
    login.await.map_err(|error| login_error(registry, name, &error))
}

/// Returns whether there were any tokens to forget.
pub(crate) fn log_out(
    registry: &McpRegistry,
    project_policy: &ProjectPolicy,
    name: &str,
) -> Result<bool, Error> {
    let remote = find_remote(registry, project_policy, name)?;
    oauth::logout(&remote, registry.host_env()).map_err(|error| login_error(registry, name, &error))
}

fn find_remote(
    registry: &McpRegistry,
    project_policy: &ProjectPolicy,
    name: &str,
) -> Result<HttpConfig, Error> {
    let servers = registry.configured_servers(project_policy)?;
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
    registry.host_env().secrets.mask(&mut problem);
    Error::McpLogin { name: name.into(), problem }
}
