//! The library runtimes. Each client gets one for each project, with the client's own environment.

mod cache;
mod factory;
mod mcp_bridge;
mod project;

pub(crate) use cache::RuntimeCache;
pub(crate) use factory::RuntimeFactory;
pub(crate) use mcp_bridge::{ClientMcpBridge, is_client_served};
pub(crate) use project::{ModelChoice, ProjectRuntime, RuntimeKey};
