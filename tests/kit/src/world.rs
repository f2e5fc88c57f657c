//! Runs the real binary with a cleared environment, a temporary home and dummy keys.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::{Api, Server, Turn};

/// Far longer than anything should take, so reaching it means that something hangs.
const TIMEOUT: Duration = Duration::from_secs(60);

/// One test's environment: a home, a project and a model server. Dropping it fails the test if the
/// server rejected a request.
pub struct World {
    pub server: Server,
    pub project: PathBuf,
    pub home: PathBuf,
    binary: PathBuf,
    api: Api,
    _root: TempDir,
}

impl World {
    pub fn new(binary: &str, api: Api) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [project, home] =
            ["project", "home"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&project).unwrap();
        fs::create_dir(&home).unwrap();
        Self { server: Server::start(), project, home, binary: binary.into(), api, _root: root }
    }

    pub(crate) fn model(&self) -> &'static str {
        self.api.model()
    }

    /// Returns a command for the binary with no API keys. Every provider that a test may name
    /// points at the mock server.
    pub fn keyless(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // Otherwise no test that runs a command could pass on a machine without a sandbox.
        if troupe_process::Sandbox::obstacle().is_some() {
            command.args(["--set", "confinement.mode=off"]);
        }

        command.args(args).current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        for name in ["ANTHROPIC", "BEDROCK", "AZURE"] {
            command.env(format!("{name}_BASE_URL"), &self.server.url);
        }

        for name in "OPENAI OPENROUTER DEEPSEEK MOONSHOT ZAI GEMINI OLLAMA LLAMACPP".split(' ') {
            command.env(format!("{name}_BASE_URL"), format!("{}/v1", self.server.url));
        }

        command
    }

    /// Returns a command for the binary, with a dummy key for each provider that needs one.
    pub fn troupe(&self, args: &[&str]) -> Command {
        let mut command = self.keyless(args);
        for name in "ANTHROPIC OPENAI OPENROUTER DEEPSEEK MOONSHOT ZAI GEMINI".split(' ') {
            command.env(format!("{name}_API_KEY"), format!("dummy-{name}-key"));
        }

        command
    }

    /// Returns a `troupe exec` command that uses this world's model, unless `args` name another.
    pub fn exec_command(&self, args: &[&str]) -> Command {
        let mut command = self.troupe(&["exec"]);
        if !args.contains(&"-m") {
            command.args(["-m", self.api.model()]);
        }

        command.args(args);
        command
    }

    /// Runs `troupe exec` to its end, with `turns` as the model's responses.
    pub fn exec(&self, args: &[&str], turns: impl IntoIterator<Item = Turn>) -> Finished {
        self.start(args, turns).wait()
    }

    /// Like [`World::exec`], but does not wait for the process.
    pub fn start(&self, args: &[&str], turns: impl IntoIterator<Item = Turn>) -> Running {
        self.server.will(turns);
        Running::start(&mut self.exec_command(args))
    }

    /// Runs `troupe sessions`.
    pub fn sessions(&self, args: &[&str]) -> Finished {
        Running::start(self.keyless(&["sessions"]).args(args)).wait()
    }

    /// Starts `troupe fleet`, with this world's model as the default.
    pub fn start_fleet(&self, args: &[&str]) -> Running {
        let model = format!("model={}", self.api.model());
        Running::start(self.troupe(&["fleet", "--set", &model]).args(args))
    }

    pub fn fleet(&self, args: &[&str]) -> Finished {
        self.start_fleet(args).wait()
    }

    /// Makes the project a git repository, and commits all its files.
    pub fn make_repository(&self) {
        self.sh("git init -qb main; git add .; git -c user.name=T -c user.email=t@example.com commit -qm start --allow-empty");
    }

    /// Runs a new session at level `auto` with `turns`, and returns the tool results that the model
    /// saw.
    pub fn results(&self, auto: &str, turns: impl IntoIterator<Item = Turn>) -> Vec<String> {
        self.server.allow_rewrite();
        let turns = turns.into_iter().chain([Turn::text("done")]);
        self.exec(&["--auto", auto, "--tool-mode", "both", "go"], turns).expect(0);
        self.server.last().results()
    }

    /// Runs one direct call at `--auto medium`, and returns the result that the model saw.
    pub fn call(&self, tool: &str, input: Value) -> String {
        self.results("medium", [Turn::call(tool, input)]).remove(0)
    }

    /// Runs one Script at `--auto medium`, and returns the result that the model saw.
    pub fn script(&self, source: &str) -> String {
        self.results("medium", [Turn::script(source)]).remove(0)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs the binary with `args`, and waits for it to exit.
    pub fn run(&self, args: &[&str]) -> Finished {
        Running::start(&mut self.troupe(args)).wait()
    }

    /// Replaces the user's `config.toml`.
    pub fn configure(&self, toml: impl AsRef<[u8]>) {
        self.write("../home/.troupe/config.toml", toml);
    }

    /// Replaces the user's MCP servers. `servers` maps names to entries.
    pub fn add_servers(&self, servers: Value) {
        self.write("../home/.troupe/mcp.json", format!(r#"{{"mcpServers": {servers}}}"#));
    }

    /// Runs a shell script in the project, which must succeed, and returns its trimmed stdout.
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.project).stdin(Stdio::null());
        Running::start(shell.env("HOME", &self.home)).wait().expect(0).stdout.trim_end().into()
    }

    /// Waits until the file `name` has a complete first line, and returns that line.
    pub fn await_line(&self, name: &str) -> String {
        eventually(name, || {
            Some(fs::read_to_string(self.path(name)).ok()?.split_once('\n')?.0.into())
        })
    }

    /// Returns the path of the most recently written journal.
    pub fn journal(&self) -> PathBuf {
        let sessions = fs::read_dir(self.home.join(".troupe/sessions")).unwrap();
        let journals = sessions.map(|entry| entry.unwrap().path().join("journal.jsonl"));
        journals.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap()
    }

    /// Returns the session id of the most recently written journal.
    pub fn session_id(&self) -> String {
        self.journal().parent().and_then(Path::file_name).unwrap().to_str().unwrap().into()
    }

    /// Returns the events of type `kind` in the most recently written journal.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let journal = fs::read(self.journal()).unwrap();
        let records = journal
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        records.filter(|record| record["type"] == kind).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let rejections = self.server.take_rejections();
        assert!(rejections.is_empty() || std::thread::panicking(), "rejected: {rejections:?}");
    }
}

/// A process whose output is captured. It is killed when this is dropped.
pub struct Running {
    pub child: Child,
    /// The files that receive stdout and stderr.
    outputs: [NamedTempFile; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(outputs[0].reopen().unwrap()).stderr(outputs[1].reopen().unwrap());
        Self { child: command.spawn().unwrap(), outputs }
    }

    /// Starts `command` with `input` on a pipe, which is then closed.
    pub fn start_with_stdin(command: &mut Command, input: &[u8]) -> Self {
        let mut running = Self::start(command.stdin(Stdio::piped()));
        let _ = running.child.stdin.take().unwrap().write_all(input);
        running
    }

    pub fn await_stdout(&self, part: &str) {
        eventually(part, || self.output(0).contains(part).then_some(()));
    }

    /// Waits for a complete line of stderr that begins with `start`, and returns it.
    pub fn stderr_line(&self, start: &str) -> String {
        eventually(start, || {
            let stderr = self.output(1);
            stderr.rsplit_once('\n')?.0.lines().find(|line| line.starts_with(start)).map(Into::into)
        })
    }

    pub fn await_stderr(&self, part: &str) {
        eventually(part, || self.output(1).contains(part).then_some(()));
    }

    pub(crate) fn stderr(&self) -> String {
        self.output(1)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn interrupt(self) -> Finished {
        self.signal(Signal::INT);
        self.wait()
    }

    pub fn wait(mut self) -> Finished {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        Finished { code: status.code(), stdout: self.output(0), stderr: self.output(1) }
    }

    fn output(&self, index: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.outputs[index].path()).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The exit code and the output of a process that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts that the process exited with `code` and did not panic.
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert!(self.code == Some(code) && !self.stderr.contains("panicked"), "{self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Returns a command that runs `wrapper` with `command` as its last arguments, in the same folder
/// and environment.
pub fn wrap_command(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
    outer
}

/// Polls `probe` until it returns a value. On a timeout, panics with `what` in the message.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether the process exists and is not a zombie. A confined command's id is valid only in its own
/// PID namespace, so `pid` may be followed by a space and that namespace, as `readlink
/// /proc/self/ns/pid` prints it.
pub fn is_alive(pid: &str) -> bool {
    if let Some((inner, namespace)) = pid.split_once(' ') {
        return is_alive_in_namespace(inner, namespace);
    }

    match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => {
            rustix::process::test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok()
        }
    }
}

fn is_alive_in_namespace(inner_pid: &str, namespace: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let status = fs::read_to_string(process.path().join("status")).unwrap_or_default();
        let ids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap_or_default();
        let link = process.path().join("ns/pid").read_link();

        ids.rsplit('\t').next() == Some(inner_pid)
            && link.is_ok_and(|link| link == Path::new(namespace))
            && !status.contains("State:\tZ")
    })
}
