//! Signs a confined command's commits, for a user whose git config asks for signatures.
//!
//! The keys are hidden from the command, and so is the key agent, which could export them or log in
//! with them. Instead, git gets a program that sends the object here. The user's own signer signs
//! the object only if it is a commit or a tag.

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use troupe_git::Git;
use troupe_permissions::{CommitSigning, UserEnvironment};
use troupe_process::deadline::timeout;

use crate::host_env::HostEnv;

const MAX_REQUEST_BYTES: u64 = 1 << 20;
/// Long enough to touch a key or type a passphrase.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A loopback server that signs for one command, until it is dropped.
pub(crate) struct CommitSigner {
    port: u16,
    /// A random token that authenticates requests, because other users can reach the port too.
    token: String,
    _task: AbortOnDropHandle<()>,
}

impl CommitSigner {
    pub(super) fn start(host_env: &HostEnv, signing: CommitSigning) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;

        let random = || getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
        let token = format!("{:016x}{:016x}", random()?, random()?);

        let service = SigningService { signing, git: host_env.git.clone(), token: token.clone() };
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = timeout(TIMEOUT, service.serve(stream)).await;
            }
        });
        Ok(Self { port, token, _task: AbortOnDropHandle::new(task) })
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }

    /// The variables that make git use the signer. Git accepts a signature of any format from its
    /// program.
    pub(super) fn variables(
        &self,
        host_env: &HostEnv,
        user_environment: &UserEnvironment,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        let program = user_environment.write_sandbox_file(include_str!("sign_commit.sh"))?;
        let existing_count =
            host_env.var("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        let first: usize = existing_count.unwrap_or(0);

        let variables: [(String, OsString); 7] = [
            ("TROUPE_SIGNER_PORT".into(), self.port.to_string().into()),
            ("TROUPE_SIGNER_TICKET".into(), self.token.clone().into()),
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
    token: String,
}

impl SigningService {
    async fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut request = Vec::new();
        BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_until(0, &mut request).await?;

        let object = request
            .strip_prefix(format!("{}\n", self.token).as_bytes())
            .and_then(|rest| rest.strip_suffix(b"\0"));
        let is_commit_or_tag =
            |object: &&[u8]| object.starts_with(b"tree ") || object.starts_with(b"object ");
        let signed = match object.filter(is_commit_or_tag) {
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
