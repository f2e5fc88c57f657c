//! Starting a project's servers, to report which of them work.

use std::path::PathBuf;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_mcp::config::ServerEntry;
use troupe_tools::ProjectPolicy;
use troupe_tools::server::{Server, list_prompts, list_resources};

use super::{ConfiguredServer, McpRegistry};
use crate::base::Error;

/// The result of checking one MCP server.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerReport {
    /// The server's name in the config.
    pub name: String,
    /// The file that lists the server.
    pub file: PathBuf,
    /// Its command line or URL, with no variable filled in.
    pub target: String,
    /// Whether the server can be used.
    pub status: Status,
    /// Why the server cannot be used.
    pub problem: Option<String>,
    /// Its tools, by the names that rules and hooks know them by.
    pub tools: Vec<String>,
    /// Its prompts, as commands with their arguments.
    #[serde(default)]
    pub prompts: Vec<String>,
    /// The URIs on the first page of its resources.
    #[serde(default)]
    pub resources: Vec<String>,
    /// The templates for its other resources' URIs.
    #[serde(default)]
    pub resource_templates: Vec<String>,
    /// Whether it has more resources than are given here.
    #[serde(default)]
    pub has_more_resources: bool,
    /// A line for each tool or list that is left out, with the reason.
    pub dropped: Vec<String>,
}

/// Whether a server can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ServerStatus")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The server has listed its tools.
    Connected,
    /// The server could not be started, or the policy forbids it.
    Failed,
    /// The server's entry turns it off.
    Disabled,
    /// The project is not trusted, so the server was not tried.
    Untrusted,
}

/// Starts the servers of the project that `project_policy` is for, and reports on each.
pub(crate) async fn check_servers(
    registry: &McpRegistry,
    project_policy: &ProjectPolicy,
) -> Result<Vec<ServerReport>, Error> {
    let untrusted = registry.untrusted_entries(project_policy)?;
    let servers = registry.configured_servers(project_policy)?;

    let mut reports = join_all(servers.iter().map(|server| check_server(registry, server))).await;
    for entry in untrusted {
        let mut report = ServerReport::new(registry, &entry, Status::Untrusted);
        report.problem = Some("look it over, then run `troupe trust`".into());
        reports.push(report);
    }
    Ok(reports)
}

async fn check_server(registry: &McpRegistry, server: &ConfiguredServer) -> ServerReport {
    let report = |status| ServerReport::new(registry, &server.entry, status);
    if server.entry.is_disabled() {
        return report(Status::Disabled);
    }
    let handle = registry.get_or_start(server);
    let list = match handle.wait_for_listing().await {
        Ok(list) => list,
        Err(reason) => {
            return ServerReport { problem: Some(reason.to_string()), ..report(Status::Failed) };
        }
    };

    let mut report = report(Status::Connected);
    report.tools = list.tools.iter().map(|tool| tool.full_name.clone()).collect();
    report.dropped.clone_from(&list.dropped);
    let (prompts, resources) =
        tokio::join!(list_prompts(&*handle, &list), list_resources(&*handle, &list));
    match prompts {
        Ok(prompts) => {
            let usages = prompts.iter().map(|prompt| prompt.to_command(handle.name()).usage());
            report.prompts = usages.collect();
        }
        Err(error) => report.dropped.push(format!("its prompts: {error}")),
    }
    match resources {
        Ok(resources) => {
            report.resources = resources.uris;
            report.resource_templates = resources.templates;
            report.has_more_resources = resources.has_more;
        }
        Err(error) => report.dropped.push(format!("its resources: {error}")),
    }
    for line in &mut report.dropped {
        registry.host_env().secrets.mask(line);
    }
    report
}

impl ServerReport {
    fn new(registry: &McpRegistry, entry: &ServerEntry, status: Status) -> Self {
        let mut target = entry.command_or_url();
        registry.host_env().secrets.mask(&mut target);
        Self {
            name: entry.name.clone(),
            file: entry.file.to_string_lossy().into_owned().into(),
            target,
            status,
            problem: None,
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            resource_templates: Vec::new(),
            has_more_resources: false,
            dropped: Vec::new(),
        }
    }
}
