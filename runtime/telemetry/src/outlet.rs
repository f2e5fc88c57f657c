//! Starting the exporter, and handing spans to it.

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
use troupe_providers::Catalog;

use crate::span::has_ended;
use crate::trouble::Trouble;
use crate::{Variables, Web, exporter, frames, lock};

/// A process that is started under this name is an exporter.
const EXPORTER_NAME: &str = "troupe-telemetry";
/// The exporter reads whatever the collector does, so a write waits only if it has been stopped.
const WRITE_PATIENCE: Duration = Duration::from_secs(2);
/// How long an exporter in a thread is given for its last batch.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// How many exporters one runtime may lose.
const LAUNCHES: u32 = 3;
/// Beginnings are held back up to this size, so that the first request shares no core with a launch.
const HELD_BYTES: usize = 32 << 10;

/// Where the exporter runs.
pub enum Host {
    /// In a copy of this executable, whose `main` calls [`serve_if_exporter`].
    Process,
    /// In a thread, which ends with this process.
    Thread(Web),
}

pub(crate) struct Outlet {
    variables: Variables,
    trouble: Trouble,
    env: HashMap<OsString, OsString>,
    host: Host,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    unsent: Vec<u8>,
    socket: Option<UnixStream>,
    launches: u32,
    /// Closed when an exporter in a thread has finished.
    finished: Option<oneshot::Receiver<()>>,
}

impl Outlet {
    pub(crate) fn new(
        variables: Variables,
        trouble: Trouble,
        env: HashMap<OsString, OsString>,
        host: Host,
    ) -> Self {
        Self { variables, trouble, env, host, line: Mutex::default() }
    }

    /// Once this returns with a span that has ended, the span no longer depends on this process.
    pub(crate) fn send(&self, span: &Span) {
        let (message, mut line) = (span.encode_to_vec(), lock(&self.line));
        frames::append(&mut line.unsent, &message);
        if line.socket.is_none() && !has_ended(span) && line.unsent.len() < HELD_BYTES {
            return;
        }
        let unsent = std::mem::take(&mut line.unsent);
        while line.socket.is_some() || line.launches < LAUNCHES {
            match self.write(&mut line, &unsent) {
                Ok(()) => return,
                Err(error) => self.trouble.report(format!("the exporter failed: {error}")),
            }
        }
    }

    /// A socket that fails may hold half a frame, so it is not used again.
    fn write(&self, line: &mut Line, frames: &[u8]) -> io::Result<()> {
        let mut socket = line.socket.take().map_or_else(|| self.launch(line), Ok)?;
        socket.write_all(frames)?;
        line.socket = Some(socket);
        Ok(())
    }

    fn launch(&self, line: &mut Line) -> io::Result<UnixStream> {
        line.launches += 1;
        let (mut ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(WRITE_PATIENCE))?;
        let thread = thread::Builder::new().name("telemetry".into());
        match &self.host {
            Host::Process => {
                let mut child = self.command()?.stdin(OwnedFd::from(theirs)).spawn()?;
                thread.spawn(move || child.wait())?;
            }
            Host::Thread(web) => {
                let (web, (finishing, finished)) = (web.clone(), oneshot::channel());
                line.finished = Some(finished);
                thread.spawn(move || {
                    exporter::serve(theirs, &web);
                    drop(finishing);
                })?;
            }
        }
        // The headers go this way because other processes can read an environment.
        let mut terms = Vec::new();
        frames::append(&mut terms, &serde_json::to_vec(&(&self.variables, &self.trouble))?);
        ours.write_all(&terms)?;
        Ok(ours)
    }

    fn command(&self) -> io::Result<Command> {
        // On Linux this is the running executable, even after that has been replaced or deleted.
        let mut command = Command::new(match cfg!(target_os = "linux") {
            true => "/proc/self/exe".into(),
            false => env::current_exe()?,
        });
        command.arg0(EXPORTER_NAME).env_clear().envs(&self.env);
        // It is spared the terminal's Ctrl-C, and holds no pipe that our caller waits on.
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    }

    pub(crate) async fn close(&self) {
        let closed = Line { launches: LAUNCHES, ..Line::default() };
        let Line { socket, finished, .. } = std::mem::replace(&mut *lock(&self.line), closed);
        drop(socket);
        if let Some(finished) = finished {
            let _ = tokio::time::timeout(CLOSE_PATIENCE, finished).await;
        }
    }
}

/// Returns at once, unless this process was started as an exporter. Then it serves until its parent
/// is gone and the last spans are sent, and exits. It must come first in `main`.
pub fn serve_if_exporter() {
    if env::args_os().next().is_none_or(|name| name != EXPORTER_NAME) {
        return;
    }
    disinherit();
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let env = env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    let web: Web = Arc::new(Catalog::new(Arc::default(), env).web());
    if let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() {
        exporter::serve(File::from(socket), &web);
    }
    std::process::exit(0);
}

/// Closes every descriptor but the standard three. Our parent's caller may be waiting on one.
fn disinherit() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());
    for number in Vec::from_iter(numbers.filter(|&number| number > 2)) {
        let _ = nix::unistd::close(number);
    }
}
