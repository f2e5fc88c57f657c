//! The command line of `troupe daemon`.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, Subcommand};
use troupe_daemon::ServerOptions;
use url::{Origin, Url};

use crate::output::OutputFormat;

#[derive(Subcommand)]
pub(crate) enum DaemonCommand {
    /// Start the daemon, unless it is running, and resume the last daemon's unfinished work
    Start(StartArgs),
    /// Stop the daemon; its unfinished work resumes at the next start
    Stop {
        /// Do not resume the unfinished work at the next start
        #[arg(long)]
        cancel: bool,
    },
    /// Show whether the daemon is running, and count its sessions and fleets
    #[command(after_help = "Exit codes: 0 it is running, 3 it is not.")]
    Status {
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
    },
    /// Open the daemon's page in your browser; agents started there get this folder and environment
    Open {
        /// Only print the link, which works once
        #[arg(long)]
        print: bool,
    },
    /// Print a token for the daemon's WebSocket; its clients get this folder and environment
    Token,
    /// Print the JSON Schema of the daemon's protocol
    Schema,
    /// Serve the daemon's protocol on stdin and stdout, from a private host
    Stdio,
}

#[derive(Args)]
pub(crate) struct StartArgs {
    /// Stay in this terminal, as under a service manager
    #[arg(long)]
    pub(super) foreground: bool,

    /// The address of the page and the WebSocket [default: 127.0.0.1, at the last port or a free one]
    #[arg(long, value_name = "IP:PORT")]
    pub(super) listen: Option<SocketAddr>,

    /// Also let pages from this origin connect, if they have a token
    #[arg(long, value_name = "URL", value_parser = parse_origin)]
    allow_origin: Vec<Origin>,

    /// How long an idle session stays in memory [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    idle: Option<Duration>,

    /// Marks the background process, whose parent waits for one line on its stdout.
    #[arg(long, hide = true)]
    pub(super) spawned: bool,
}

impl DaemonCommand {
    /// Whether this process becomes a host, and not a client of one.
    pub(crate) fn hosts_sessions(&self) -> bool {
        match self {
            Self::Stdio => true,
            Self::Start(args) => args.foreground || args.spawned,
            _ => false,
        }
    }
}

impl StartArgs {
    pub(super) fn server_options(&self) -> ServerOptions {
        let mut options = ServerOptions::default();
        options.listen = self.listen;
        options.origins = self.allow_origin.clone();
        options.idle_timeout = self.idle.unwrap_or(options.idle_timeout);
        options
    }

    /// The flags that give the background process the same server options.
    pub(super) fn server_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for origin in &self.allow_origin {
            flags.push(format!("--allow-origin={}", origin.ascii_serialization()));
        }
        if let Some(address) = self.listen {
            flags.push(format!("--listen={address}"));
        }
        if let Some(idle) = self.idle {
            flags.push(format!("--idle={}", humantime::format_duration(idle)));
        }
        flags
    }
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    let origin = Url::parse(text).ok().map(|url| url.origin()).filter(Origin::is_tuple);
    origin.ok_or("give a scheme and a host, such as http://localhost:5173")
}
