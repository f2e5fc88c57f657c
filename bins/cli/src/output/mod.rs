//! What commands print: results on stdout, and progress, warnings and errors on stderr.

pub(crate) mod browser;
pub(crate) mod cache_report;
pub(crate) mod cleanup_report;
pub(crate) mod console;
pub(crate) mod fleet_progress;
pub(crate) mod fleet_tasks;
pub(crate) mod mcp_servers;
mod print;
pub(crate) mod progress;
pub(crate) mod result;
pub(crate) mod resume_flags;
pub(crate) mod style;
pub(crate) mod table;
pub(crate) mod time;

pub(crate) use print::{
    OutputFormat, ignore_closed_pipe, print_json, print_line, print_stderr_line, print_styled,
    print_update, warn,
};
