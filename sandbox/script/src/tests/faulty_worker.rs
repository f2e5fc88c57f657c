//! The worker that the tests run. It is the real worker, except that a call whose input is
//! `"!ACT ARGUMENT"` makes it do what a program could do after breaking out of its engine.

use std::io::Write;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::process::{Pid, test_kill_process};

use crate::workers::frame;
use crate::workers::message::WorkerToHost;
use crate::{Event, ProgramOutcome};

/// The arguments that make the test binary run only the test below.
pub(super) const ARGUMENTS: [&str; 3] =
    ["--exact", "tests::faulty_worker::only_a_worker_stays_in_the_entry_point", "--test-threads=1"];

#[test]
fn only_a_worker_stays_in_the_entry_point() {
    crate::workers::child::serve_with(event_hook);
    assert_ne!(std::env::args().next().unwrap(), "troupe-script-worker");
}

#[allow(unsafe_code, reason = "it raises signals")]
fn event_hook(event: &mut Event) {
    assert_ne!(*event, Event::Print("!panic\n".into()), "the engine's own bug");
    let Event::Call { call, input, .. } = event else { return };
    let Some(instruction) = input.strip_prefix("\"!") else { return };
    let instruction = instruction.trim_end_matches('"');
    let (operation, argument) = instruction.split_once(' ').unwrap_or((instruction, ""));
    // SAFETY: `raise` touches no memory.
    let raise = |signal| unsafe { libc::raise(signal) }.to_string();
    let outcome = match operation {
        "pid" => std::process::id().to_string(),
        "abort" => std::process::abort(),
        "kill" => raise(libc::SIGKILL),
        "freeze" => raise(libc::SIGSTOP),
        "garble" => forge(&[3, 0, 0, 0, 0xff, 0xff, 0xff]),
        "promise" => forge(&u32::MAX.to_le_bytes()),
        "impersonate" => forge_event("999", Event::Idle),
        "miscount" => return *call += 1,
        "ramble" => {
            let error = Some("語".repeat(1 << 20));
            let warnings = vec![String::new(); 1000];
            forge_event(argument, Event::Ended(ProgramOutcome { error, warnings }))
        }
        "flood" => loop {
            let (id, kind) = argument.split_once(' ').unwrap();
            forge_event(
                id,
                match kind {
                    "prints" => Event::Print("x".repeat(1 << 20)),
                    "stores" => Event::Store { key: "k".into(), json: "0".repeat(1 << 20) },
                    "images" => Event::Image(String::new()),
                    _ => Event::Call {
                        call: std::mem::replace(call, *call + 1),
                        tool: kind.into(),
                        input: "0".into(),
                    },
                },
            );
        },
        "swell" => "x".repeat(frame::MAX_FRAME_BYTES),
        _ => attempt(operation, argument).to_string(),
    };
    *input = format!("\"{outcome}\"");
}

/// Writes directly to the host's socket. Seccomp would refuse to duplicate the descriptor.
fn forge(bytes: &[u8]) -> String {
    rustix::io::write(std::io::stdin().as_fd(), bytes).unwrap().to_string()
}

fn forge_event(id: &str, event: Event) -> String {
    forge(&frame::encode(&WorkerToHost::Event(id.parse().unwrap(), event)).unwrap())
}

/// Tries the operation `operation`, and returns whether it succeeded.
pub(super) fn attempt(operation: &str, argument: &str) -> bool {
    match operation {
        "read" => std::fs::read(argument).is_ok(),
        "list" => std::fs::read_dir(argument).is_ok(),
        "write" => std::fs::File::create(argument).and_then(|mut file| file.write(b"x")).is_ok(),
        "remove" => std::fs::remove_file(argument).is_ok(),
        "tcp" => std::net::TcpStream::connect(argument).is_ok(),
        "udp" => std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        "unix" => std::os::unix::net::UnixStream::connect(argument).is_ok(),
        "run" => Command::new(argument).status().is_ok(),
        "exec" => {
            // `exec` returns only on failure. On success the worker is gone, and the test fails.
            let _ = std::os::unix::process::CommandExt::exec(&mut Command::new(argument));
            false
        }
        "signal" => test_kill_process(Pid::from_raw(argument.parse().unwrap()).unwrap()).is_ok(),
        _ => panic!("there is no operation called {operation}"),
    }
}
