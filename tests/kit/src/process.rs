//! Starting processes, capturing their output, and waiting with a timeout.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Far longer than anything should take, so reaching it means that something hangs.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A process whose output is captured. It is killed when this is dropped.
pub struct RunningProcess {
    pub child: Child,
    /// The files that receive stdout and stderr.
    outputs: [NamedTempFile; 2],
}

impl RunningProcess {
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

    pub fn interrupt(self) -> FinishedProcess {
        self.signal(Signal::INT);
        self.wait()
    }

    pub fn wait(mut self) -> FinishedProcess {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        FinishedProcess { code: status.code(), stdout: self.output(0), stderr: self.output(1) }
    }

    fn output(&self, index: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.outputs[index].path()).unwrap()).into_owned()
    }
}

impl Drop for RunningProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The exit code and the output of a process that has ended.
#[derive(Debug)]
pub struct FinishedProcess {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl FinishedProcess {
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
