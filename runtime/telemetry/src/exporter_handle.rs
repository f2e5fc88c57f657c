//! Starts the exporter, and hands spans to it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::sync::oneshot;
use troupe_process::own_executable;
use troupe_providers::Catalog;

use crate::last_error::LastExportError;
use crate::otlp::has_ended;
use crate::{HttpClientFactory, OtelVariables, exporter, frames, lock};

/// A process that is started under this name is an exporter.
const EXPORTER_NAME: &str = "troupe-telemetry";
/// The exporter keeps reading however slow the collector is, so a write blocks only if the
/// exporter has been stopped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exporter in a thread is given to send its last batch.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many times one runtime starts an exporter before it gives up.
const MAX_LAUNCHES: u32 = 3;
/// Unfinished spans are buffered up to this size before the exporter is started, so that its start
/// does not compete with the first request for a core.
const MAX_BUFFERED_BYTES: usize = 32 << 10;

/// Where the exporter runs.
pub enum ExporterHost {
    /// In a copy of this executable, whose `main` calls [`serve_if_exporter`].
    Process,
    /// In a thread, which ends with this process.
    Thread(HttpClientFactory),
}

/// The runtime's end of the socket to the exporter.
pub(crate) struct ExporterHandle {
    variables: OtelVariables,
    last_error: LastExportError,
    env: HashMap<OsString, OsString>,
    host: ExporterHost,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    unsent: Vec<u8>,
    socket: Option<UnixStream>,
    launches: u32,
    /// This channel closes when an exporter in a thread has finished.
    finished: Option<oneshot::Receiver<()>>,
}

impl ExporterHandle {
    pub(crate) fn new(
        variables: OtelVariables,
        last_error: LastExportError,
        env: HashMap<OsString, OsString>,
        host: ExporterHost,
    ) -> Self {
        Self { variables, last_error, env, host, connection: Mutex::default() }
    }

    pub(crate) fn take_last_error(&self) -> Option<String> {
        self.last_error.take()
    }

    /// Sends `span` to the exporter. An ended span is never buffered, so it survives this process.
    pub(crate) fn send(&self, span: &Span) {
        let message = span.encode_to_vec();
        let mut connection = lock(&self.connection);
        frames::append(&mut connection.unsent, &message);
        let may_buffer = !has_ended(span) && connection.unsent.len() < MAX_BUFFERED_BYTES;
        if connection.socket.is_none() && may_buffer {
            return;
        }

        let unsent = std::mem::take(&mut connection.unsent);
        while connection.socket.is_some() || connection.launches < MAX_LAUNCHES {
            match self.write(&mut connection, &unsent) {
                Ok(()) => return,
                Err(error) => self.last_error.store(format!("the exporter failed: {error}")),
            }
        }
    }

    /// After a failed write the socket may hold half a frame, so it is not used again.
    fn write(&self, connection: &mut Connection, frames: &[u8]) -> io::Result<()> {
        let mut socket = match connection.socket.take() {
            Some(socket) => socket,
            None => self.launch(connection)?,
        };
        socket.write_all(frames)?;
        connection.socket = Some(socket);
        Ok(())
    }

    fn launch(&self, connection: &mut Connection) -> io::Result<UnixStream> {
        connection.launches += 1;
        let (mut socket, exporter_socket) = UnixStream::pair()?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;

        let thread = thread::Builder::new().name("telemetry".into());
        match &self.host {
            ExporterHost::Process => {
                let mut child = self.command()?.stdin(OwnedFd::from(exporter_socket)).spawn()?;
                thread.spawn(move || child.wait())?;
            }
            ExporterHost::Thread(http_client) => {
                let http_client = http_client.clone();
                let (finished_sender, finished) = oneshot::channel();
                connection.finished = Some(finished);
                thread.spawn(move || {
                    exporter::serve(exporter_socket, &http_client);
                    drop(finished_sender);
                })?;
            }
        }

        // The variables may hold secret headers. They go through the socket, because other
        // processes can read a process's environment.
        let config = serde_json::to_vec(&(&self.variables, &self.last_error))?;
        let mut first_frame = Vec::new();
        frames::append(&mut first_frame, &config);
        socket.write_all(&first_frame)?;
        Ok(socket)
    }

    fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(own_executable()?);
        command.arg0(EXPORTER_NAME).env_clear().envs(&self.env);
        // The exporter must not get the terminal's Ctrl-C, or hold a pipe that our caller waits on.
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    }

    /// Closes the socket for good, which tells the exporter to finish.
    pub(crate) async fn close(&self) {
        let closed = Connection { launches: MAX_LAUNCHES, ..Connection::default() };
        let Connection { socket, finished, .. } =
            std::mem::replace(&mut *lock(&self.connection), closed);
        drop(socket);
        if let Some(finished) = finished {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, finished).await;
        }
    }
}

/// Returns at once, unless this process was started as an exporter. Then it serves until its parent
/// is gone and the last spans are sent, and exits. It must come first in `main`.
pub fn serve_if_exporter() {
    if env::args_os().next().is_none_or(|name| name != EXPORTER_NAME) {
        return;
    }

    close_inherited_descriptors();
    let lossy = |text: OsString| text.to_string_lossy().into_owned();
    let env = env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
    let http_client: HttpClientFactory =
        Arc::new(Catalog::new(Arc::default(), env).http_client_factory());
    if let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() {
        exporter::serve(File::from(socket), &http_client);
    }
    std::process::exit(0);
}

/// Closes every descriptor but the standard three, because our parent's caller may be waiting for
/// one of them to close.
fn close_inherited_descriptors() {
    // The list is read whole first, since reading it uses a descriptor too.
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let descriptors: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors {
        if descriptor > 2 {
            let _ = nix::unistd::close(descriptor);
        }
    }
}
