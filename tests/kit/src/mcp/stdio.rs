//! The mock server's stdio transport. The child process is a shell that connects its standard
//! streams to named pipes, which threads of the test serve.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{MockMcpServer, Response};

/// The child's script. It reports its process id on the pipe `door`, and keeps running after its
/// stdin closes, as badly behaved servers do.
const BRIDGE_SCRIPT: &str = r#"at=$0/$$; env > "$at.env"; mkfifo "$at.in" "$at.out" "$at.err"; echo $$ > "$0/door"
cat "$at.out" & cat "$at.err" >&2 & exec > "$at.in" 2>&1; cat; exec sleep 600"#;

#[derive(Default)]
pub(super) struct State {
    folder: Option<TempDir>,
    pids: Vec<String>,
    /// What each process writes to stdout and to stderr before each answer.
    noise: [String; 2],
}

impl MockMcpServer {
    /// Returns the server's stdio entry for `mcpServers`.
    pub fn stdio(&self) -> Value {
        let mut state = self.state();
        let folder = state.stdio.folder.get_or_insert_with(|| {
            let folder = tempfile::tempdir().unwrap();
            self.accept_processes(folder.path());
            folder
        });
        json!({"command": "sh", "args": ["-c", BRIDGE_SCRIPT, folder.path()]})
    }

    /// Makes each process write this text to stdout and stderr before every answer.
    pub fn with_noise(&self, stdout: &str, stderr: &str) -> &Self {
        self.state().stdio.noise = [stdout.into(), stderr.into()];
        self
    }

    /// Returns the ids of the processes that have been started.
    pub fn pids(&self) -> Vec<String> {
        self.state().stdio.pids.clone()
    }

    /// Returns the environment of the last process, as `env` prints it.
    pub fn environment(&self) -> String {
        let State { folder, pids, .. } = &self.state().stdio;
        let file = folder.as_ref().unwrap().path().join(format!("{}.env", pids.last().unwrap()));
        fs::read_to_string(file).unwrap()
    }

    /// Serves each process that reports its id on the pipe `door` in `folder`.
    fn accept_processes(&self, folder: &Path) {
        let pid_pipe = folder.join("door");
        let folder = folder.to_owned();
        assert!(Command::new("mkfifo").arg(&pid_pipe).status().unwrap().success());

        let pid_pipe = File::options().read(true).write(true).open(pid_pipe).unwrap();
        let state = Arc::downgrade(&self.0);
        thread::spawn(move || {
            for pid in BufReader::new(pid_pipe).lines().map_while(Result::ok) {
                let Some(server) = state.upgrade().map(Self) else { break };
                let pipe_prefix = folder.join(&pid);
                server.state().stdio.pids.push(pid.clone());
                thread::spawn(move || server.serve_pipes(&pid, &pipe_prefix));
            }
        });
    }

    fn serve_pipes(&self, pid: &str, pipe_prefix: &Path) -> std::io::Result<()> {
        let open = |name| File::options().write(true).open(pipe_prefix.with_extension(name));
        let outputs = Arc::new(Mutex::new(Some([open("out")?, open("err")?])));
        let pid = Pid::from_raw(pid.parse().unwrap()).unwrap();
        let listening = outputs.clone();
        let send = |outputs: &Mutex<Option<[File; 2]>>, noise: &[String; 2], message: &Value| {
            if let Some([stdout, stderr]) = &mut *outputs.lock().unwrap() {
                let _ = stderr.write_all(noise[1].as_bytes());
                let _ = stdout.write_all(format!("{}{message}\n", noise[0]).as_bytes());
            }
        };
        self.state().listeners.push(Box::new(move |notification| {
            send(&listening, &Default::default(), notification)
        }));
        for line in BufReader::new(File::open(pipe_prefix.with_extension("in"))?).lines() {
            let Ok(message) = serde_json::from_str(&line?) else { continue };
            let server = self.clone();
            let outputs = outputs.clone();
            thread::spawn(move || match server.respond(&message) {
                Response::Message(answer) => {
                    let noise = server.state().stdio.noise.clone();
                    send(&outputs, &noise, &answer);
                }
                Response::AfterQuestion(question, response) => {
                    for message in [question].into_iter().chain(response.iter().take(1)) {
                        send(&outputs, &Default::default(), &message);
                    }
                }
                Response::Die if outputs.lock().unwrap().take().is_some() => {
                    let _ = kill_process(pid, Signal::KILL);
                }
                _ => {}
            });
        }

        Ok(())
    }
}
