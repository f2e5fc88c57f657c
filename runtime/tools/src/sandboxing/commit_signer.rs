//! Signing a confined command's commits, for a user who has git sign them.
//!
//! The keys are hidden, and their agent would export them or log in with them. So git is given a program
//! that sends the commit here, where the user's own signer gets it if it is a commit or a tag.

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use troupe_git::Git;
use troupe_permissions::{CommitSigning, Surroundings};

use crate::Machine;
use crate::deadline::timeout;

const MOST_BYTES: u64 = 1 << 20;
/// Long enough to touch a key or type a passphrase.
const DEADLINE: Duration = Duration::from_secs(60);

/// Signs for one command, until it is dropped.
pub(crate) struct CommitSigner {
    port: u16,
    /// Other users of the machine can reach the port too.
    ticket: String,
    _task: AbortOnDropHandle<()>,
}

impl CommitSigner {
    pub(super) fn start(machine: &Machine, signing: CommitSigning) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;
        let random = || getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
        let ticket = format!("{:016x}{:016x}", random()?, random()?);
        let service = SigningService { signing, git: machine.git.clone(), ticket: ticket.clone() };
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = timeout(DEADLINE, service.serve(stream)).await;
            }
        });
        Ok(Self { port, ticket, _task: AbortOnDropHandle::new(task) })
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }

    /// These have git use the signer. Git keeps whatever signature its program prints, of any format.
    pub(super) fn variables(
        &self,
        machine: &Machine,
        surroundings: &Surroundings,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        let program = surroundings.provide_file(include_str!("sign_commit.sh"))?;
        let given = machine.var("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        let first: usize = given.unwrap_or(0);
        let variables: [(String, OsString); 7] = [
            ("TROUPE_SIGNER_PORT".into(), self.port.to_string().into()),
            ("TROUPE_SIGNER_TICKET".into(), self.ticket.clone().into()),
            ("GIT_CONFIG_COUNT".into(), (first + 2).to_string().into()),
            (format!("GIT_CONFIG_KEY_{first}"), "gpg.format".into()),
            (format!("GIT_CONFIG_VALUE_{first}"), "openpgp".into()),
            (format!("GIT_CONFIG_KEY_{}", first + 1), "gpg.openpgp.program".into()),
            (format!("GIT_CONFIG_VALUE_{}", first + 1), program.into()),
        ];
        Ok(variables.map(|(name, value)| (name.into(), value)).into())
    }
}

struct SigningService {
    signing: CommitSigning,
    git: Git,
    ticket: String,
}

impl SigningService {
    async fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut request = Vec::new();
        BufReader::new((&mut stream).take(MOST_BYTES)).read_until(0, &mut request).await?;
        let object = request
            .strip_prefix(format!("{}\n", self.ticket).as_bytes())
            .and_then(|rest| rest.strip_suffix(b"\0"));
        let is_gits =
            |object: &&[u8]| object.starts_with(b"tree ") || object.starts_with(b"object ");
        let signed = match object.filter(is_gits) {
            Some(object) => troupe_git::sign(&self.git, &self.signing, object).await,
            None => Err(io::Error::other("only a commit or a tag is signed")),
        };
        let reply = match signed {
            Ok(signature) => [&b"signed\n"[..], &signature].concat(),
            Err(error) => format!("failed\n{}: {error}\n", self.signing.program).into(),
        };
        stream.write_all(&reply).await
    }
}
