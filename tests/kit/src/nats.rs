//! A real `nats-server` on loopback, and workers on it that each have their own home and folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Finished, Running, World};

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
        let (store, flags) =
            (tempfile::tempdir().unwrap(), Vec::from_iter(flags.iter().map(|&it| it.into())));
        let (process, port) = serve(&flags, store.path(), "-1");
        Self { url: format!("nats://127.0.0.1:{port}"), flags, process, store }
    }

    /// Kills it, does `meanwhile`, and starts it again on the same port and store.
    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal(Signal::KILL);
        self.process.child.wait().unwrap();
        meanwhile();
        self.process =
            serve(&self.flags, self.store.path(), self.url.rsplit(':').next().unwrap()).0;
    }

    /// All that it has been sent and still keeps, but for what is in git bundles.
    pub fn stored(&self) -> String {
        let files = Command::new("find")
            .arg(self.store.path())
            .args("-type f -exec cat {} +".split(' '))
            .output();
        String::from_utf8_lossy(&files.unwrap().stdout).into()
    }
}

fn serve(flags: &[String], store: &Path, port: &str) -> (Running, String) {
    // Debian's is not on an ordinary user's PATH.
    let debian = Path::new("/usr/sbin/nats-server");
    let mut server = Command::new(if debian.exists() { debian } else { "nats-server".as_ref() });
    let process =
        Running::start(server.args(flags).args(["-a", "127.0.0.1", "-p", port, "-sd"]).arg(store));
    process.await_stderr("Server is ready");
    let log = process.stderr();
    let port = log
        .split_once("client connections on 127.0.0.1:")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .into();
    (process, port)
}

impl World {
    /// The folder of the worker called `name`. Its home is beside that.
    pub fn folder_of(&self, name: &str) -> PathBuf {
        let folder = self.home.with_file_name(name).join("folder");
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    pub fn worker_command(&self, url: &str, name: &str, flags: &str) -> Command {
        let (folder, model) = (self.folder_of(name), format!("model={}", self.model()));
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

    /// Starts the words of `line` against `nats`, with no keys.
    pub fn start_on(&self, nats: &Nats, line: &str) -> Running {
        Running::start(self.keyless(&[]).args(line.split(' ')).args(["--nats", &nats.url]))
    }

    pub fn on(&self, nats: &Nats, line: &str) -> Finished {
        self.start_on(nats, line).wait()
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
