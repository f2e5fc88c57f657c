//! What a tool is, and the path that every call takes.
//!
//! A call enters at [`Toolbox::call`], and `dispatch` takes it through these steps:
//!
//! 1. Secrets that the call may reveal are masked.
//! 2. The PreToolUse hooks run (`hooks`).
//! 3. Its permissions are checked, and the user is asked if necessary (`permission`).
//! 4. The tool runs, or the MCP server is called (`mcp_call`).
//! 5. The PostToolUse hooks run, and the result is rendered for its caller (`render_result`).

mod alternatives;
mod context;
pub mod control;
pub mod delegate;
mod dispatch;
mod file_changes;
mod hooks;
mod mcp_call;
pub(crate) mod permission;
mod registry;
mod render_result;
mod rule_variant;
mod terminal_input;
mod tool;

pub use context::{ApprovalFn, ApprovalRequest, CallSignal, Context};
pub(crate) use file_changes::change_files;
pub use registry::{InvalidTool, Toolbox, UnknownTool};
pub(crate) use tool::plain_text;
pub use tool::{Access, Tool, ToolOutput};
