//! Runs the real binary with a cleared environment, a temporary home and dummy keys.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Api, Daemon, FinishedProcess, Nats, RunningProcess, Server, Turn, eventually};

/// The instruction and the test script of each task that `write_tasks` makes.
const INSTRUCTION: &str = "Copy the clue to /app/answer.txt. This is ";
const TEST: &str =
    "cmp -s /app/answer.txt /tests/expected.txt && reward=1 || echo 'the answer is wrong'
echo ${reward:-0} > /logs/verifier/reward.txt
";

const NO_CHECK_RULES: &str = r#"models."*".disabled_rules=["unchecked_changes","failed_check"]"#;

/// One test's environment: a home, a project and a model server. Dropping it fails the test if the
/// server rejected a request.
pub struct World {
    pub server: Server,
    pub project: PathBuf,
    pub home: PathBuf,
    binary: PathBuf,
    api: Api,
    /// Whether an answer is sent back for a check. Most tests' fixed turns have no room for that.
    pub asks_for_checks: bool,
    _root: TempDir,
}

impl World {
    pub fn new(binary: &str, api: Api) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [project, home] =
            ["project", "home"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&project).unwrap();
        fs::create_dir(&home).unwrap();
        let server = Server::start();
        let binary = binary.into();
        Self { server, project, home, binary, api, asks_for_checks: false, _root: root }
    }

    fn model(&self) -> &'static str {
        self.api.model()
    }

    /// Returns a command for the binary with no API keys. Every provider that a test may name
    /// points at the mock server.
    pub fn troupe_without_keys(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // Otherwise no test that runs a command could pass on a machine without a sandbox.
        if troupe_process::Sandbox::unavailable_reason().is_some() {
            command.args(["--set", "confinement.mode=off"]);
        }

        // A daemon takes its settings from its clients.
        if !self.asks_for_checks && args.first() != Some(&"daemon") {
            command.args(["--set", NO_CHECK_RULES]);
        }

        command.args(args).current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("NO_GCE_CHECK", "true");
        for name in ["ANTHROPIC", "BEDROCK", "AZURE", "VERTEX"] {
            command.env(format!("{name}_BASE_URL"), &self.server.url);
        }

        for name in "OPENAI OPENROUTER DEEPSEEK MOONSHOT ZAI GEMINI OLLAMA LLAMACPP".split(' ') {
            command.env(format!("{name}_BASE_URL"), format!("{}/v1", self.server.url));
        }

        command
    }

    /// Returns a command for the binary, with a dummy key for each provider that needs one.
    pub fn troupe(&self, args: &[&str]) -> Command {
        let mut command = self.troupe_without_keys(args);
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
    pub fn exec(&self, args: &[&str], turns: impl IntoIterator<Item = Turn>) -> FinishedProcess {
        self.start(args, turns).wait()
    }

    /// Like [`World::exec`], but does not wait for the process.
    pub fn start(&self, args: &[&str], turns: impl IntoIterator<Item = Turn>) -> RunningProcess {
        self.server.enqueue(turns);
        RunningProcess::start(&mut self.exec_command(args))
    }

    /// Runs `troupe sessions`.
    pub fn sessions(&self, args: &[&str]) -> FinishedProcess {
        RunningProcess::start(self.troupe_without_keys(&["sessions"]).args(args)).wait()
    }

    /// Starts `troupe fleet`, with this world's model as the default.
    pub fn start_fleet(&self, args: &[&str]) -> RunningProcess {
        let model = format!("model={}", self.api.model());
        RunningProcess::start(self.troupe(&["fleet", "--set", &model]).args(args))
    }

    pub fn fleet(&self, args: &[&str]) -> FinishedProcess {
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
    pub fn run(&self, args: &[&str]) -> FinishedProcess {
        RunningProcess::start(&mut self.troupe(args)).wait()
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
        RunningProcess::start(shell.env("HOME", &self.home))
            .wait()
            .expect(0)
            .stdout
            .trim_end()
            .into()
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

    /// Returns a handle to the daemon without starting it, for tests in which a command starts it.
    pub fn daemon(&self) -> Daemon {
        let socket = self.home.join(".troupe/daemon/socket");
        Daemon::new(socket, &self.troupe(&[]))
    }

    pub fn start_daemon(&self, flags: &[&str]) -> Daemon {
        let daemon = self.daemon();
        self.run(&[&["daemon", "start"], flags].concat()).expect(0);
        daemon
    }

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
    pub fn worker(&self, nats: &Nats, name: &str, flags: &str) -> RunningProcess {
        let worker = RunningProcess::start(&mut self.worker_command(&nats.url, name, flags));
        worker.await_stderr(&format!("worker {name} · "));
        worker
    }

    /// Starts Troupe against `nats`, with `line` split at spaces and no API keys.
    pub fn start_with_nats(&self, nats: &Nats, line: &str) -> RunningProcess {
        RunningProcess::start(
            self.troupe_without_keys(&[]).args(line.split(' ')).args(["--nats", &nats.url]),
        )
    }

    pub fn run_with_nats(&self, nats: &Nats, line: &str) -> FinishedProcess {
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

    /// Writes `count` tasks in Harbor's layout, as `tasks/task-1` and so on.
    pub fn write_tasks(&self, count: usize) {
        for number in 1..=count {
            let task = format!("task-{number}");
            let clue = format!("clue-of-{number}\n");
            let write = |name, content: &str| self.write(&format!("tasks/{task}/{name}"), content);
            write("task.toml", "");
            write("instruction.md", &format!("{INSTRUCTION}{task}."));
            write("environment/clue.txt", &clue);
            write("tests/expected.txt", &clue);
            write("tests/test.sh", TEST);
            write("solution/solve.sh", "cp /app/clue.txt /app/answer.txt");
        }
    }

    /// Starts `troupe factory` with `line` split at spaces, and this world's model as the default.
    pub fn start_factory(&self, line: &str) -> RunningProcess {
        let model = format!("model={}", self.model());
        RunningProcess::start(self.troupe(&["factory", "--set", &model]).args(line.split(' ')))
    }

    pub fn factory(&self, line: &str) -> FinishedProcess {
        self.start_factory(line).wait()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let rejections = self.server.take_rejections();
        assert!(rejections.is_empty() || std::thread::panicking(), "rejected: {rejections:?}");
    }
}
