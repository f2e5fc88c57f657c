//! Starting each MCP server, and listing its tools.

use std::path::Path;

use troupe_core::text;

use super::{Finding, Status};
use crate::mcp::{self, ServerReport};
use crate::{Error, Runtime};

pub(super) async fn examine(runtime: &Runtime, folder: &Path) -> Vec<Finding> {
    match runtime.check_mcp_servers(folder).await {
        Ok(reports) => reports.into_iter().filter_map(finding).collect(),
        Err(error @ Error::McpFile(_)) => vec![Status::Failed.of("mcp", error)],
        // The project's settings have a check of their own.
        Err(_) => Vec::new(),
    }
}

fn finding(
    ServerReport { name, status, problem, tools, dropped, .. }: ServerReport,
) -> Option<Finding> {
    let (name, tools) = (format!("mcp {name}"), text::count(tools.len(), "tool"));
    match status {
        mcp::Status::Connected if dropped.is_empty() => Some(Status::Ok.of(name, tools)),
        mcp::Status::Connected => {
            Some(Status::Warning.of(name, format!("{tools}; left out {}", dropped.join("; "))))
        }
        mcp::Status::Failed => Some(Status::Failed.of(name, problem?)),
        mcp::Status::Untrusted => Some(Status::Skipped.of(name, "until the project is trusted")),
        mcp::Status::Disabled => None,
    }
}
