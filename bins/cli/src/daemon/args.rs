//! The command line of `troupe daemon`.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, Subcommand};
use troupe_daemon::ServerOptions;
use url::{Origin, Url};

use crate::args::Format;

#[derive(Subcommand)]
pub(crate) enum Daemon {
    /// Start it, unless it is running, and go on with what the last one was running
    Start(Start),
    /// Stop it; what it is running goes on at its next start
    Stop {
        /// Leave that work interrupted instead
        #[arg(long)]
        cancel: bool,
    },
    /// Tell whether it is running, and what it holds
    #[command(after_help = "Exit codes: 0 it is running, 3 it is not.")]
    Status {
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: Format,
    },
    /// Open its page in your browser; agents started there get this folder and environment
    Open {
        /// Only print the link, which works once
        #[arg(long)]
        print: bool,
    },
    /// Print a token for its WebSocket, which carries this folder and environment
    Token,
    /// Print the JSON Schema of its protocol
    Schema,
    /// Serve that protocol on stdin and stdout, from a process of the caller's own
    Stdio,
}

#[derive(Args)]
pub(crate) struct Start {
    /// Stay in this terminal, as under a service manager
    #[arg(long)]
    pub(super) foreground: bool,

    /// Where the page and the WebSocket are [default: 127.0.0.1, at the last port or a free one]
    #[arg(long, value_name = "IP:PORT")]
    pub(super) listen: Option<SocketAddr>,

    /// Let pages of this site connect too, given a token
    #[arg(long, value_name = "URL", value_parser = origin)]
    allow_origin: Vec<Origin>,

    /// How long an idle session stays in memory [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    idle: Option<Duration>,

    /// This is the process that another has started, and that it waits for.
    #[arg(long, hide = true)]
    pub(super) spawned: bool,
}

impl Daemon {
    pub(crate) fn threads(&self, cores: usize) -> usize {
        match self {
            Self::Stdio
            | Self::Start(Start { foreground: true, .. } | Start { spawned: true, .. }) => cores,
            _ => 1,
        }
    }
}

impl Start {
    pub(super) fn options(&self) -> ServerOptions {
        let mut options = ServerOptions::default();
        (options.listen, options.origins) = (self.listen, self.allow_origin.clone());
        options.idle = self.idle.unwrap_or(options.idle);
        options
    }

    /// The flags that give those.
    pub(super) fn flags(&self) -> Vec<String> {
        let origins = self.allow_origin.iter().map(Origin::ascii_serialization);
        (origins.map(|origin| format!("--allow-origin={origin}")))
            .chain(self.listen.map(|address| format!("--listen={address}")))
            .chain(self.idle.map(|idle| format!("--idle={}", humantime::format_duration(idle))))
            .collect()
    }
}

fn origin(text: &str) -> Result<Origin, &'static str> {
    let origin = Url::parse(text).ok().map(|url| url.origin()).filter(Origin::is_tuple);
    origin.ok_or("give a scheme and a host, such as http://localhost:5173")
}
