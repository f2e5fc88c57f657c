//! Where a command's sessions run: in a host in this process, or in the daemon. A front end talks
//! to both through the same client.

pub(crate) mod daemon;
pub(crate) mod runtime;
mod signals;

use std::path::{Path, PathBuf};

pub(crate) use signals::Interruption;
use troupe_actors::RuntimeOptions;
use troupe_daemon::protocol::{Context, Fault, FaultKind};
use troupe_daemon::{Client, Host};

use crate::error::CliError;

pub(crate) struct Backend {
    client: Client,
    home: PathBuf,
    /// `None` if the sessions run in the daemon.
    in_process_host: Option<Host>,
}

/// What the command line adds to this process's folder and environment, for the host.
pub(crate) fn client_context(settings: &[String], trust: bool, mcp_config: &[PathBuf]) -> Context {
    Context {
        settings: settings.into(),
        trust,
        mcp_config: mcp_config.into(),
        ..Context::default()
    }
}

impl Backend {
    /// Connects to the daemon, which is started if necessary, or else to a new host in this process.
    pub(crate) async fn connect(use_daemon: bool, context: Context) -> Result<Self, CliError> {
        let home = RuntimeOptions::home_from_env()?;
        let home = std::path::absolute(&home).unwrap_or(home);
        if !use_daemon {
            return Self::in_process(&home, context).await;
        }
        let client = daemon::connect_or_start(&home, context).await?;
        Ok(Self { client, home, in_process_host: None })
    }

    pub(crate) async fn in_process(home: &Path, context: Context) -> Result<Self, CliError> {
        let host = Host::new(home);
        let client = Client::in_process(&host);
        client.hello(context).await?;
        Ok(Self { client, home: home.into(), in_process_host: Some(host) })
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Troupe's home folder.
    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.in_process_host.is_none()
    }

    /// Only a key interrupts work in the daemon. Any other signal ends just this process.
    pub(crate) fn listen_for_interruption(&self) -> Result<Interruption, CliError> {
        if self.is_daemon() { Interruption::on_keyboard() } else { Interruption::on_any_signal() }
    }

    /// Suggests `--daemon` if another process has locked the session or fleet, and a daemon runs.
    pub(crate) async fn explain_open_failure(&self, mut fault: Fault) -> CliError {
        if fault.data == FaultKind::InUse
            && !self.is_daemon()
            && matches!(Client::connect(&self.home).await, Ok(Some(_)))
        {
            fault.message += ". If that is the daemon, add --daemon";
        }
        fault.into()
    }

    /// Stops all the work that runs in this process.
    pub(crate) async fn shut_down(self) {
        if let Some(host) = self.in_process_host {
            host.shut_down().await;
        }
    }
}
