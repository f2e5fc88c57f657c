//! The protocol over the Unix socket, one message a line.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};

use super::{CLOSE_TIMEOUT, peer};
use crate::host::{Host, Transport};
use crate::rpc::Frame;
use crate::sync::block_in_place;

pub(super) struct UnixSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl UnixSocket {
    /// The caller holds the daemon's lock, so any socket that is already there is dead. This
    /// blocks.
    pub(super) fn bind(path: PathBuf) -> io::Result<Self> {
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path })
    }

    pub(super) async fn accept(&self) -> io::Result<UnixStream> {
        let (stream, _) = self.listener.accept().await?;
        Ok(stream)
    }

    pub(super) fn rebind_if_removed(&mut self) {
        block_in_place(|| {
            if !self.path.exists()
                && let Ok(socket) = Self::bind(self.path.clone())
            {
                *self = socket;
            }
        });
    }

    pub(super) fn remove_file(&self) {
        let _ = block_in_place(|| fs::remove_file(&self.path));
    }
}

pub(super) async fn serve(host: Host, mut stream: UnixStream) {
    match peer::check(&stream) {
        Ok(()) => {
            let (reader, writer) = stream.split();
            host.serve_lines(Transport::UnixSocket, reader, writer).await;
        }
        Err(fault) => {
            tracing::info!("a connection was refused: {fault}");
            let refusal = Frame::encode_response(Value::Null, Err(fault)) + "\n";
            let _ = stream.write_all(refusal.as_bytes()).await;
        }
    }

    // A client that is still sending would otherwise see a broken pipe instead of the reason.
    let _ = stream.shutdown().await;
    let mut discard = tokio::io::sink();
    tokio::select! {
        _ = tokio::time::timeout(CLOSE_TIMEOUT, tokio::io::copy(&mut stream, &mut discard)) => {}
        () = host.state().shutdown.finished() => {}
    }
}
