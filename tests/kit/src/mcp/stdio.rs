//! The server as a child process: a shell that joins its standard streams to named pipes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Mcp, Response};

/// It outlives its stdin, as badly behaved servers do.
const BRIDGE: &str = r#"at=$0/$$; env > "$at.env"; mkfifo "$at.in" "$at.out" "$at.err"; echo $$ > "$0/door"
cat "$at.out" & cat "$at.err" >&2 & exec > "$at.in" 2>&1; cat; exec sleep 600"#;

#[derive(Default)]
pub(super) struct State {
    folder: Option<TempDir>,
    pids: Vec<String>,
    /// What each process writes to stdout and to stderr before each answer.
    noise: [String; 2],
}

impl Mcp {
    /// Its entry in `mcpServers`, as a program.
    pub fn stdio(&self) -> Value {
        let mut state = self.state();
        let folder = state.stdio.folder.get_or_insert_with(|| {
            let folder = tempfile::tempdir().unwrap();
            self.open_door(folder.path());
            folder
        });
        json!({"command": "sh", "args": ["-c", BRIDGE, folder.path()]})
    }

    /// Has its processes write these before each answer.
    pub fn noisy(&self, stdout: &str, stderr: &str) -> &Self {
        self.state().stdio.noise = [stdout.into(), stderr.into()];
        self
    }

    /// The processes that have been started.
    pub fn pids(&self) -> Vec<String> {
        self.state().stdio.pids.clone()
    }

    /// The last one's environment, as `env` prints it.
    pub fn environment(&self) -> String {
        let State { folder, pids, .. } = &self.state().stdio;
        let file = folder.as_ref().unwrap().path().join(format!("{}.env", pids.last().unwrap()));
        fs::read_to_string(file).unwrap()
    }

    fn open_door(&self, folder: &Path) {
        let (door, folder) = (folder.join("door"), folder.to_owned());
        assert!(Command::new("mkfifo").arg(&door).status().unwrap().success());
        let door = File::options().read(true).write(true).open(door).unwrap();
        let state = Arc::downgrade(&self.0);
        thread::spawn(move || {
            for pid in BufReader::new(door).lines().map_while(Result::ok) {
                let (Some(server), at) = (state.upgrade().map(Self), folder.join(&pid)) else {
                    break;
                };
                server.state().stdio.pids.push(pid.clone());
                thread::spawn(move || server.serve_pipes(&pid, &at));
            }
        });
    }

    fn serve_pipes(&self, pid: &str, at: &Path) -> std::io::Result<()> {
        let open = |name| File::options().write(true).open(at.with_extension(name));
        let outputs = Arc::new(Mutex::new(Some([open("out")?, open("err")?])));
        let (pid, listening) = (Pid::from_raw(pid.parse().unwrap()).unwrap(), outputs.clone());
        let send = |outputs: &Mutex<Option<[File; 2]>>, noise: &[String; 2], message: &Value| {
            if let Some([stdout, stderr]) = &mut *outputs.lock().unwrap() {
                let _ = stderr.write_all(noise[1].as_bytes());
                let _ = stdout.write_all(format!("{}{message}\n", noise[0]).as_bytes());
            }
        };
        self.state()
            .listeners
            .push(Box::new(move |news| send(&listening, &Default::default(), news)));
        for line in BufReader::new(File::open(at.with_extension("in"))?).lines() {
            let Ok(message) = serde_json::from_str(&line?) else { continue };
            let (server, outputs) = (self.clone(), outputs.clone());
            thread::spawn(move || match server.respond(&message) {
                Response::Message(answer) => {
                    let noise = server.state().stdio.noise.clone();
                    send(&outputs, &noise, &answer);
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
