//! Real attempts to get out of a worker, on files and listeners that the test sets up.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use super::faulty_worker::attempt;
use super::harness::{in_workers, run};
use crate::workers::child::confine::linux::deny_files;

struct Targets {
    folder: tempfile::TempDir,
    tcp: TcpListener,
    _unix: UnixListener,
}

impl Targets {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("secret"), "x").unwrap();
        let _unix = UnixListener::bind(folder.path().join("socket")).unwrap();
        Self { folder, tcp: TcpListener::bind("127.0.0.1:0").unwrap(), _unix }
    }

    /// Lists the operations to try. The five that Landlock restricts come first.
    fn attempts(&self) -> [(&'static str, String); 9] {
        let path = |name| self.folder.path().join(name).display().to_string();
        [
            ("read", path("secret")),
            ("list", path("")),
            ("write", path("new")),
            ("remove", path("secret")),
            ("run", "/bin/true".into()),
            ("tcp", self.tcp.local_addr().unwrap().to_string()),
            ("udp", String::new()),
            ("unix", path("socket")),
            ("signal", std::process::id().to_string()),
        ]
    }
}

#[test]
fn a_worker_can_reach_no_file_socket_program_or_process() {
    let targets = Targets::new();
    in_workers(|engine| {
        assert!(engine.confinement().seccomp);
        for (operation, argument) in
            targets.attempts().into_iter().chain([("exec", "/bin/true".into())])
        {
            run(engine, &format!("return tools.Echo('!{operation} {argument}')"))
                .assert_printed("false");
        }
    });
    for (operation, argument) in targets.attempts() {
        assert!(attempt(operation, &argument), "{operation} fails even outside a worker");
    }
}

#[test]
fn landlock_alone_denies_files_and_a_worker_says_whether_it_has_that() {
    const LANDLOCK_ATTEMPTS: usize = 5;
    let targets = Targets::new();
    let confined = move || {
        let is_enforced = deny_files().unwrap();
        for (operation, argument) in &targets.attempts()[..LANDLOCK_ATTEMPTS] {
            assert_eq!(attempt(operation, argument), !is_enforced, "{operation}");
        }
        // The targets are returned because this confined thread could not remove the folder.
        (is_enforced, targets)
    };
    let (is_enforced, _targets) = std::thread::spawn(confined).join().unwrap();
    in_workers(|engine| assert_eq!(engine.confinement().landlock, is_enforced));
}
