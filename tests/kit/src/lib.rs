//! What the end-to-end tests run against: a loopback model server that is as strict as the real
//! ones, and a throwaway home and project for the real binary.
#![allow(clippy::unwrap_used, missing_docs, reason = "this is test code")]

mod collector;
mod crowd;
mod daemon;
mod factory;
mod frames;
mod mcp;
mod nats;
mod network;
#[cfg(target_os = "linux")]
mod old_kernel;
mod pty;
mod request;
mod server;
mod site;
mod turn;
mod validate;
mod wire;
mod world;

pub use collector::{Collector, Export, Span};
pub use crowd::{Crowd, Latch};
pub use daemon::{Daemon, Peer};
pub use mcp::{Answer, Mcp, browse};
pub use nats::Nats;
pub use network::{Proxy, Tls, certificates};
#[cfg(target_os = "linux")]
pub use old_kernel::{Kernel, without_landlock};
pub use pty::Pty;
pub use request::Request;
pub use rustix::process::Signal;
pub use server::Server;
pub use site::{Site, Visit};
pub use turn::{Fault, Turn};
pub use wire::events;
pub use world::{Finished, Running, World, eventually, is_alive, wrapped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Responses, Self::Chat];

    /// A model on this API that has a price and calls tools by Script.
    pub fn model(self) -> &'static str {
        match self {
            Self::Messages => "anthropic/claude-opus-5-5",
            Self::Responses => "openai/gpt-6.2-sol",
            Self::Chat => "moonshot/kimi-k3.1-pro",
        }
    }
}

/// Asserts that `text` holds every one of the parts.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is not in:\n{:.3000}", $part, text);)+
    }};
}
