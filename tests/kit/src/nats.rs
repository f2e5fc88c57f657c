//! A real `nats-server` on loopback.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::RunningProcess;

/// A running `nats-server`, which is killed when this is dropped.
pub struct Nats {
    pub url: String,
    flags: Vec<String>,
    process: RunningProcess,
    store: TempDir,
}

impl Nats {
    pub fn start() -> Self {
        Self::with(&["-js"])
    }

    pub fn with(flags: &[&str]) -> Self {
        let store = tempfile::tempdir().unwrap();
        let flags = Vec::from_iter(flags.iter().map(|&flag| flag.into()));
        let (process, port) = start_server(&flags, store.path(), "-1");
        Self { url: format!("nats://127.0.0.1:{port}"), flags, process, store }
    }

    /// Kills the server, runs `meanwhile`, and starts the server again on the same port and store.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal(Signal::KILL);
        self.process.child.wait().unwrap();
        meanwhile();
        let port = self.url.rsplit(':').next().unwrap();
        (self.process, _) = start_server(&self.flags, self.store.path(), port);
    }

    /// Returns the contents of the server's store as text. Data inside git bundles is not readable.
    pub fn stored(&self) -> String {
        let files = Command::new("find")
            .arg(self.store.path())
            .args("-type f -exec cat {} +".split(' '))
            .output();
        String::from_utf8_lossy(&files.unwrap().stdout).into()
    }
}

/// Starts a server, and returns it with the port that it listens on.
fn start_server(flags: &[String], store: &Path, port: &str) -> (RunningProcess, String) {
    // Debian installs the server outside an ordinary user's PATH.
    let debian = Path::new("/usr/sbin/nats-server");
    let mut server = Command::new(if debian.exists() { debian } else { "nats-server".as_ref() });
    let process = RunningProcess::start(
        server.args(flags).args(["-a", "127.0.0.1", "-p", port, "-sd"]).arg(store),
    );
    process.await_stderr("Server is ready");
    let log = process.stderr();
    let (_, rest) = log.split_once("client connections on 127.0.0.1:").unwrap();
    let port = rest.lines().next().unwrap().into();
    (process, port)
}
