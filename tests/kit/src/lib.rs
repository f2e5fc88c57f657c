//! Support for the end-to-end tests: a loopback model server that is as strict as the real ones,
//! and a temporary home and project for the real binary. Start with [`World`].
#![allow(clippy::unwrap_used, missing_docs, reason = "this is test code")]

mod collector;
mod concurrency;
mod daemon;
mod frames;
mod mcp;
mod nats;
mod network;
#[cfg(target_os = "linux")]
mod old_kernel;
mod process;
mod pty;
mod request;
mod server;
mod site;
mod turn;
mod validate;
mod wire;
mod world;

pub use collector::{Collector, Export, Span};
pub use concurrency::{InFlightCounter, Latch};
pub use daemon::{Daemon, RpcClient};
pub use mcp::{MockMcpServer, MockToolResult, browse};
pub use nats::Nats;
pub use network::{Proxy, Tls, certificates};
#[cfg(target_os = "linux")]
pub use old_kernel::Kernel;
#[cfg(target_os = "linux")]
pub use old_kernel::without_landlock;
pub use process::{FinishedProcess, RunningProcess, eventually, is_alive, wrap_command};
pub use pty::Pty;
pub use request::Request;
pub use rustix::process::Signal;
pub use server::Server;
pub use site::{Site, SiteRequest};
pub use turn::{Fault, Turn};
pub use wire::events;
pub use world::World;

/// The wire protocols that model providers speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Responses, Self::Chat];

    /// Returns a model on this API that has a price and calls tools through Script.
    pub fn model(self) -> &'static str {
        match self {
            Self::Messages => "anthropic/claude-opus-5-5",
            Self::Responses => "openai/gpt-6.2-sol",
            Self::Chat => "moonshot/kimi-k3.1-pro",
        }
    }
}

/// Asserts that `text` contains every one of the parts.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is not in:\n{:.3000}", $part, text);)+
    }};
}
