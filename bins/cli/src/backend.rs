//! Where a front end's sessions run: in this process, or in the daemon. It talks to both alike.

use std::path::{Path, PathBuf};

use clap::Args;
use troupe_actors::RuntimeOptions;
use troupe_daemon::protocol::{Cause, Context, Fault};
use troupe_daemon::{Client, Host};

use crate::daemon;
use crate::error::CliError;
use crate::signals::Interruption;

/// The flags that choose.
#[derive(Args, Clone, Copy)]
pub(crate) struct Place {
    /// Run in the daemon, which is started if need be, so that the work outlives this terminal
    #[arg(long)]
    pub(crate) daemon: bool,

    /// The same, and return as soon as the work has begun
    #[arg(long)]
    pub(crate) detach: bool,
}

pub(crate) struct Backend {
    pub(crate) client: Client,
    pub(crate) home: PathBuf,
    own: Option<Host>,
}

/// What the command line adds to this process's folder and environment.
pub(crate) fn context(settings: &[String], trust: bool, mcp_config: &[PathBuf]) -> Context {
    Context {
        settings: settings.into(),
        trust,
        mcp_config: mcp_config.into(),
        ..Context::default()
    }
}

impl Backend {
    pub(crate) async fn reach(place: Place, context: Context) -> Result<Self, CliError> {
        let home = RuntimeOptions::home_from_env()?;
        let home = std::path::absolute(&home).unwrap_or(home);
        match place.daemon || place.detach {
            true => Ok(Self { client: daemon::join(&home, context).await?, home, own: None }),
            false => Self::own(&home, context).await,
        }
    }

    pub(crate) async fn own(home: &Path, context: Context) -> Result<Self, CliError> {
        let host = Host::new(home);
        let client = Client::of(&host);
        client.hello(context).await?;
        Ok(Self { client, home: home.into(), own: Some(host) })
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.own.is_none()
    }

    /// The signals that interrupt the work. Any other ends only this process.
    pub(crate) fn interruption(&self) -> Result<Interruption, CliError> {
        if self.is_daemon() { Interruption::by_keys() } else { Interruption::listen() }
    }

    /// Says how to reach a session or a fleet that another process has, if that may be the daemon.
    pub(crate) async fn explain(&self, mut fault: Fault) -> CliError {
        if fault.data == Cause::InUse
            && !self.is_daemon()
            && matches!(Client::connect(&self.home).await, Ok(Some(_)))
        {
            fault.message += ". If that is the daemon, add --daemon";
        }
        fault.into()
    }

    /// Ends all work that is in this process.
    pub(crate) async fn leave(self) {
        if let Some(host) = self.own {
            host.shut_down().await;
        }
    }
}
