//! Starting each MCP server, and listing its tools.

use std::path::Path;

use troupe_core::text;

use super::{Finding, Status};
use crate::mcp::{self, ServerReport};
use crate::{Error, Runtime};

pub(super) async fn check(runtime: &Runtime, folder: &Path) -> Vec<Finding> {
    match runtime.check_mcp_servers(folder).await {
        Ok(reports) => reports.into_iter().filter_map(to_finding).collect(),
        Err(error @ Error::McpFile(_)) => vec![Finding::new(Status::Failed, "mcp", error)],
        // The project's settings have a check of their own.
        Err(_) => Vec::new(),
    }
}

fn to_finding(report: ServerReport) -> Option<Finding> {
    let ServerReport { name, status, problem, tools, dropped, .. } = report;
    let name = format!("mcp {name}");
    let tools = text::count(tools.len(), "tool");
    match status {
        mcp::Status::Connected if dropped.is_empty() => Some(Finding::new(Status::Ok, name, tools)),
        mcp::Status::Connected => Some(Finding::new(
            Status::Warning,
            name,
            format!("{tools}; left out {}", dropped.join("; ")),
        )),
        mcp::Status::Failed => Some(Finding::new(Status::Failed, name, problem?)),
        mcp::Status::Untrusted => {
            Some(Finding::new(Status::Skipped, name, "until the project is trusted"))
        }
        mcp::Status::Disabled => None,
    }
}
