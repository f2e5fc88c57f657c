//! Signs commits with the user's key. The signing program needs its keyring and agent, so it cannot run
//! under git's confinement.

use std::fs::File;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use bstr::ByteSlice;
use tokio::process::Command;
use troupe_permissions::CommitSigning;
use troupe_process::deadline::timeout;

use crate::command::git::Git;
use crate::command::runner::{GitCommand, to_trimmed_string};
use crate::error::{Result, failed_to};

/// Long enough to touch a key or type a passphrase.
const TIMEOUT: Duration = Duration::from_secs(60);
const SHA256_DIGITS: usize = 64;

/// Signs a commit or tag `object`. The signing program gets the arguments that git would pass.
pub async fn sign(git: &Git, signing: &CommitSigning, object: &[u8]) -> io::Result<Vec<u8>> {
    let CommitSigning { program, is_ssh, key } = signing;
    // A command could put a link or another object in the shared temporary folder.
    let folder = tempfile::tempdir_in(git.home())?;
    let object_file = folder.path().join("object");
    File::create_new(&object_file)?.write_all(object)?;

    let mut signer = Command::new(program);
    signer.env_clear().envs(git.env()).current_dir("/").kill_on_drop(true).stdin(Stdio::null());
    if !is_ssh {
        signer.args(["--status-fd=2", "-bsa"]).stdin(File::open(&object_file)?);
        if !key.is_empty() {
            signer.args(["-u", key]);
        }
    } else if let Some(literal) =
        key.strip_prefix("key::").or(key.starts_with("ssh-").then_some(key))
    {
        let key_file = folder.path().join("key");
        File::create_new(&key_file)?.write_all(literal.as_bytes())?;
        signer.args(["-Y", "sign", "-n", "git", "-f"]).arg(key_file).arg("-U").arg(&object_file);
    } else {
        signer.args(["-Y", "sign", "-n", "git", "-f", key]).arg(&object_file);
    }

    let output = timeout(TIMEOUT, signer.output()).await??;
    match (output.status.success(), is_ssh) {
        (false, _) => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())),
        (true, false) => Ok(output.stdout),
        (true, true) => std::fs::read(object_file.with_extension("sig")),
    }
}

/// Signs a series of commits, if the user's config asks for signatures.
#[derive(Default)]
pub(crate) struct CommitSigner {
    signing: Option<CommitSigning>,
    /// Why signing failed. The commits are then left unsigned: a locked key must not keep work off its branch.
    pub(crate) failure: Option<String>,
}

impl CommitSigner {
    pub(crate) fn new(signing: Option<CommitSigning>) -> Self {
        Self { signing, failure: None }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.signing.is_some()
    }

    /// Returns a signed copy of `commit`, or `commit` itself if signing is off.
    pub(crate) async fn sign(&mut self, repository: &GitCommand, commit: String) -> Result<String> {
        if !self.is_enabled() {
            return Ok(commit);
        }
        let object = repository.bytes(&["cat-file", "commit", &commit]).await?;
        self.write(repository, &object).await
    }

    /// Stores the raw commit `object`, signed if possible, and returns its id.
    pub(crate) async fn write(&mut self, repository: &GitCommand, object: &[u8]) -> Result<String> {
        let mut object = object.to_vec();
        if let Some(signing) = self.signing.take() {
            match sign(&repository.git, &signing, &object).await {
                Ok(signature) => {
                    object = with_signature(&object, &signature);
                    self.signing = Some(signing);
                }
                Err(error) => self.failure = Some(failed_to("sign its commits")(error).to_string()),
            }
        }
        let args = ["hash-object", "-t", "commit", "-w", "--stdin"];
        Ok(to_trimmed_string(&repository.run_with_input(&args, &object).await?))
    }
}

/// The signature is the last header, and its later lines begin with a space: gitformat-signature(5).
fn with_signature(object: &[u8], signature: &[u8]) -> Vec<u8> {
    let (headers, message) = object.split_once_str("\n\n").unwrap_or((object, b""));
    let is_sha256 = headers.lines().next().is_some_and(|tree| tree.len() > SHA256_DIGITS);
    let name: &[u8] = if is_sha256 { b"\ngpgsig-sha256 " } else { b"\ngpgsig " };
    let value = bstr::join("\n ", signature.lines());
    [headers, name, &value, b"\n\n", message].concat()
}
