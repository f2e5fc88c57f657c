//! How MCP tools are written in a list of allowed tools.

/// The start of every MCP tool's name.
pub const MCP_PREFIX: &str = "mcp__";
/// Allows every MCP tool.
pub const ALL_MCP_TOOLS: &str = "mcp__*";
/// Allows every MCP tool that its server marks as read-only.
pub const READ_ONLY_MCP_TOOLS: &str = "mcp__*:read";
/// Starts a pattern that excludes MCP tools.
pub const MCP_EXCLUSION_PREFIX: &str = "mcp__!";
