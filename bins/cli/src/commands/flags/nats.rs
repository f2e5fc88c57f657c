//! The flags that name a NATS server, with the same names as in the `nats` command.

use std::path::PathBuf;

use clap::Args;
use troupe_actors::fleet::cluster::{Cluster, Server};

use crate::error::CliError;
use crate::output;

#[derive(Args, Default)]
#[command(next_help_heading = "NATS")]
pub(crate) struct NatsFlags {
    /// The NATS server of a fleet on many machines. A login is taken from the URL, NATS_USER and
    /// NATS_PASSWORD, or NATS_TOKEN
    #[arg(long = "nats", value_name = "URL")]
    url: Option<String>,

    /// A credentials file [env: NATS_CREDS]
    #[arg(long, value_name = "FILE")]
    creds: Option<PathBuf>,

    /// A file with an NKey's seed [env: NATS_NKEY]
    #[arg(long, value_name = "FILE")]
    nkey: Option<PathBuf>,

    /// The CA certificate that verifies the server [env: NATS_CA]
    #[arg(long, value_name = "FILE")]
    tlsca: Option<PathBuf>,

    /// A client certificate [env: NATS_CERT]
    #[arg(long, value_name = "FILE")]
    tlscert: Option<PathBuf>,

    /// The client certificate's private key [env: NATS_KEY]
    #[arg(long, value_name = "FILE")]
    tlskey: Option<PathBuf>,
}

impl NatsFlags {
    /// Whether `--nats` is given. A command that also works locally asks this, so that a stray
    /// NATS_URL does not redirect it.
    pub(crate) fn has_url_flag(&self) -> bool {
        self.url.is_some()
    }

    pub(crate) async fn connect(&self) -> Result<Cluster, CliError> {
        Ok(Cluster::connect(self.server()?, output::warn).await?)
    }

    /// The server's settings, from the flags or else from the environment.
    pub(crate) fn server(&self) -> Result<Server, CliError> {
        let Some(url) = self.url.clone().or_else(|| env_var("NATS_URL")) else {
            return Err(CliError::usage("name the server with --nats URL, or NATS_URL"));
        };
        let mut server = Server::new(url);
        (server.user, server.password) = match env_var("NATS_USER") {
            Some(user) => (Some(user), env_var("NATS_PASSWORD")),
            None => (env_var("NATS_TOKEN"), None),
        };

        let file = |flag: &Option<PathBuf>, variable| {
            flag.clone().or_else(|| env_var(variable).map(Into::into))
        };
        server.creds = file(&self.creds, "NATS_CREDS");
        server.nkey = file(&self.nkey, "NATS_NKEY");
        server.ca = file(&self.tlsca, "NATS_CA");
        server.identity = match (file(&self.tlscert, "NATS_CERT"), file(&self.tlskey, "NATS_KEY")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(CliError::usage("--tlscert and --tlskey go together")),
        };
        Ok(server)
    }

    /// These flags without any password, each after a space, for a command to suggest to the user.
    pub(crate) fn to_command_line(&self) -> String {
        let path = |file: &Option<PathBuf>| file.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("--nats", self.server().ok().map(|server| server.redacted_url())),
            ("--creds", path(&self.creds)),
            ("--nkey", path(&self.nkey)),
            ("--tlsca", path(&self.tlsca)),
            ("--tlscert", path(&self.tlscert)),
            ("--tlskey", path(&self.tlskey)),
        ];

        let mut line = String::new();
        for (flag, value) in flags {
            if let Some(value) = value
                && let Ok(quoted) = shlex::try_quote(&value)
            {
                line += &format!(" {flag} {quoted}");
            }
        }
        line
    }
}

/// An empty variable counts as unset.
fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
