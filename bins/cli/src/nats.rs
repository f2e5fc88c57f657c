//! The flags that name a NATS server, as the `nats` command has them.

use std::path::PathBuf;

use clap::Args;
use troupe_actors::fleet::cluster::{Cluster, Server};

use crate::error::CliError;
use crate::output;

const FILE_FLAGS: [&str; 5] = ["--creds", "--nkey", "--tlsca", "--tlscert", "--tlskey"];

#[derive(Args, Default)]
#[command(next_help_heading = "NATS")]
pub(crate) struct Nats {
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

    /// The authority behind the server's certificate [env: NATS_CA]
    #[arg(long, value_name = "FILE")]
    tlsca: Option<PathBuf>,

    /// A client certificate [env: NATS_CERT]
    #[arg(long, value_name = "FILE")]
    tlscert: Option<PathBuf>,

    /// Its key [env: NATS_KEY]
    #[arg(long, value_name = "FILE")]
    tlskey: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

impl Nats {
    /// For a command that also works without a server, which a stray NATS_URL must not redirect.
    pub(crate) fn is_named(&self) -> bool {
        self.url.is_some()
    }

    pub(crate) async fn connect(&self) -> Result<Cluster, CliError> {
        Ok(Cluster::connect(self.server()?, output::warn).await?)
    }

    pub(crate) fn server(&self) -> Result<Server, CliError> {
        let url = self.url.clone().or_else(|| variable("NATS_URL"));
        let mut server = Server::new(
            url.ok_or(CliError::Usage("name the server with --nats URL, or NATS_URL".into()))?,
        );
        let file =
            |flag: &Option<PathBuf>, name| flag.clone().or_else(|| variable(name).map(Into::into));
        (server.user, server.password) = match variable("NATS_USER") {
            None => (variable("NATS_TOKEN"), None),
            user => (user, variable("NATS_PASSWORD")),
        };
        (server.creds, server.nkey) =
            (file(&self.creds, "NATS_CREDS"), file(&self.nkey, "NATS_NKEY"));
        server.ca = file(&self.tlsca, "NATS_CA");
        server.identity = match (file(&self.tlscert, "NATS_CERT"), file(&self.tlskey, "NATS_KEY")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(CliError::Usage("--tlscert and --tlskey go together".into())),
        };
        Ok(server)
    }

    /// The same again, less any password, for a command that is suggested to the user.
    pub(crate) fn flags(&self) -> String {
        let files = [&self.creds, &self.nkey, &self.tlsca, &self.tlscert, &self.tlskey];
        let files = FILE_FLAGS
            .into_iter()
            .zip(files.map(|it| it.as_ref().map(|it| it.display().to_string())));
        let all = [("--nats", self.server().ok().map(|it| it.shown()))].into_iter().chain(files);
        let flag = |(flag, value): (_, Option<String>)| {
            Some(format!(" {flag} {}", shlex::try_quote(&value?).ok()?))
        };
        all.filter_map(flag).collect()
    }
}
