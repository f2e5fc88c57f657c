//! A real `nats-server` on loopback, and workers on it that each have their own home and folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Finished, Running, World};

/// A running `nats-server`, which is killed when this is dropped.
pub struct Nats {
    pub url: String,
    flags: Vec<String>,
    process: Running,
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
fn start_server(flags: &[String], store: &Path, port: &str) -> (Running, String) {
    // Debian installs the server outside an ordinary user's PATH.
    let debian = Path::new("/usr/sbin/nats-server");
    let mut server = Command::new(if debian.exists() { debian } else { "nats-server".as_ref() });
    let process =
        Running::start(server.args(flags).args(["-a", "127.0.0.1", "-p", port, "-sd"]).arg(store));
    process.await_stderr("Server is ready");
    let log = process.stderr();
    let (_, rest) = log.split_once("client connections on 127.0.0.1:").unwrap();
    let port = rest.lines().next().unwrap().into();
    (process, port)
}

impl World {
    /// Returns the folder of the worker called `name`. The worker's home is beside that folder.
    pub fn worker_folder(&self, name: &str) -> PathBuf {
        let folder = self.home.with_file_name(name).join("folder");
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    pub fn worker_command(&self, url: &str, name: &str, flags: &str) -> Command {
        let folder = self.worker_folder(name);
        let model = format!("model={}", self.model());
        let mut worker =
            self.troupe(&["fleet", "worker", "--nats", url, "--name", name, "--set", &model]);
        worker
            .args(flags.split_whitespace())
            .env("HOME", folder.with_file_name("home"))
            .current_dir(folder);
        worker
    }

    /// Starts a worker, and waits until it is ready.
    pub fn worker(&self, nats: &Nats, name: &str, flags: &str) -> Running {
        let worker = Running::start(&mut self.worker_command(&nats.url, name, flags));
        worker.await_stderr(&format!("worker {name} · "));
        worker
    }

    /// Starts Troupe against `nats`, with `line` split at spaces and no API keys.
    pub fn start_with_nats(&self, nats: &Nats, line: &str) -> Running {
        Running::start(self.keyless(&[]).args(line.split(' ')).args(["--nats", &nats.url]))
    }

    pub fn run_with_nats(&self, nats: &Nats, line: &str) -> Finished {
        self.start_with_nats(nats, line).wait()
    }

    /// Writes `fleet.toml`, with `settings` and the tasks `t1` and so on, whose prompts are their ids.
    pub fn write_fleet(&self, count: usize, settings: &str) {
        self.write(
            "rows.csv",
            String::from_iter(
                ["n\n".into()].into_iter().chain((1..=count).map(|it| format!("{it}\n"))),
            ),
        );
        self.write("fleet.toml", format!("{settings}\n[[task]]\nid = 't{{{{n}}}}'\nprompt = 't{{{{n}}}}'\neach = 'rows.csv'\n"));
    }
}
