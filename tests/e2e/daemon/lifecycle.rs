//! Starting, stopping, and whose environment counts.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;
use troupe_testkit::{RunningProcess, Turn, assert_has};

use super::*;
use crate::{done, execute, world};

#[test]
fn the_daemon_starts_once_reports_its_status_and_stops() {
    let world = world();
    let daemon = world.daemon();
    assert_has!(world.run(&["daemon", "status"]).expect(3).stdout, "No daemon is running");
    assert_has!(world.run(&["daemon", "stop"]).expect(0).stdout, "No daemon is running");
    let starts = [(); 4].map(|()| RunningProcess::start(&mut world.troupe(&["daemon", "start"])));
    let said = starts.map(|start| start.wait().expect(0).stdout);
    let status = world.run(&["daemon", "status", "-o", "json"]).expect(0).json();
    said.iter().for_each(|stdout| {
        assert_has!(stdout, &format!("process {} ", status["pid"]), "127.0.0.1:")
    });
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&daemon.socket), mode(daemon.socket.parent().unwrap())], [0o600, 0o700]);
    assert_has!(
        world.run(&["daemon", "start", "--idle", "1s"]).expect(2).stderr,
        "keeps its flags"
    );
    assert_has!(
        world.run(&["daemon", "start", "--foreground"]).expect(1).stderr,
        "running already"
    );

    assert_has!(world.run(&["daemon", "stop"]).expect(0).stdout, "has stopped");
    assert!(!daemon.socket.exists());
    crate::assert_ends(&status["pid"].to_string());
    // An installed page belongs to its port.
    let port = std::fs::read_to_string(daemon.socket.with_file_name("port")).unwrap();
    assert_eq!(status["address"], format!("127.0.0.1:{port}"));
}

#[test]
fn a_session_has_its_own_clients_folder_and_environment_and_nothing_of_the_starters() {
    let world = world();
    let daemon = world.daemon();
    world.write("../other/.troupe/config.toml", "auto = 'high'");
    let mut start = world.troupe(&["daemon", "start"]);
    start.current_dir(world.path("../other")).env("MINE", "starter").env("ONLY_STARTER", "1");
    RunningProcess::start(start.env("ANTHROPIC_API_KEY", "the-starters-key")).wait().expect(0);
    for name in ["first", "second"] {
        world.write(&format!("{name}/file"), "");
        world.server.allow_rewrite();
        world.server.enqueue([execute("echo $MINE ${ONLY_STARTER:-none} $PWD"), done()]);
        let mut exec = world.exec_command(&["--daemon", "--auto=medium", "--tool-mode=both", "go"]);
        let key = format!("the-key-of-{name}");
        exec.current_dir(world.path(name)).env("MINE", name).env("ANTHROPIC_API_KEY", &key);
        RunningProcess::start(&mut exec).wait().expect(0);
        let request = world.server.last();
        assert_has!(request.results()[0], &format!("{name} none {}", world.path(name).display()));
        assert_eq!(request.headers["x-api-key"], key);
    }
    let keyless =
        RunningProcess::start(&mut world.troupe_without_keys(&["exec", "--daemon", "go"])).wait();
    assert_has!(keyless.expect(2).stderr, "ANTHROPIC_API_KEY");
    if let Ok(own) = std::fs::read_to_string(format!("/proc/{}/environ", daemon.status()["pid"])) {
        assert!(!own.contains("starter") && !own.contains("API_KEY"), "{own}");
    }
}

#[test]
fn a_dead_socket_is_cleared_by_the_next_client() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    daemon.signal(Signal::KILL);
    assert!(daemon.socket.exists());
    world.run(&["daemon", "status"]).expect(3);
    assert_eq!(world.exec(&["--daemon", "go"], [Turn::text("Here.")]).expect(0).stdout, "Here.\n");
}

#[test]
fn a_client_of_another_protocol_is_told_what_to_do_and_can_still_stop_it() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect_without_hello();
    let hello = json!({"protocol": 2, "context": "of another shape"});
    assert_has!(
        peer.call_expecting_error("hello", hello),
        "version:",
        "protocol 1, not 2",
        "troupe daemon stop"
    );
    assert_has!(peer.call_expecting_error("session.list", json!({})), "send `hello` first");
    assert_eq!(peer.call("daemon.stop", json!({})), json!({"sessions": 0, "fleets": 0}));
    assert_eq!(peer.read(), None);
    troupe_testkit::eventually("its end", || UnixStream::connect(&daemon.socket).err());
}

#[test]
fn a_daemon_of_another_release_is_pointed_out() {
    use std::io::{BufRead, BufReader, Write};
    let world = world();
    let socket = world.home.join(".troupe/daemon/socket");
    std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    let exec = world.start(&["--daemon", "go"], []);
    let (mut stream, _) = listener.accept().unwrap();
    BufReader::new(&stream).read_line(&mut String::new()).unwrap();
    let about = json!({"protocol": 1, "version": "0.0.9", "cwd": "/", "new_field": 1});
    writeln!(stream, "{}", json!({"jsonrpc": "2.0", "id": 1, "result": about})).unwrap();
    exec.await_stderr("the daemon is Troupe 0.0.9");
    drop(stream);
    assert_has!(exec.wait().expect(1).stderr, "what is running goes on", "the daemon has gone");
}

#[test]
fn what_keeps_the_daemon_from_starting_is_named() {
    let world = world();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _daemon = world.daemon();
    let address = taken.local_addr().unwrap().to_string();
    let start = world.run(&["daemon", "start", "--listen", &address]).expect(1);
    assert_has!(start.stderr, &format!("cannot listen on {address}"), "in use");
    let mut deep = world.troupe(&["daemon", "start"]);
    let deep =
        RunningProcess::start(deep.env("TROUPE_HOME", world.home.join("x".repeat(120)))).wait();
    assert_has!(deep.expect(1).stderr, "too long for a Unix socket", "TROUPE_HOME");
    let origin = world.run(&["daemon", "start", "--allow-origin", "localhost:5173"]).expect(2);
    assert_has!(origin.stderr, "a scheme and a host");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock"]
fn an_agents_confined_command_cannot_use_the_daemon() {
    let world = world();
    let _daemon = world.start_daemon(&[]);
    world.write("ask.sh", concat!(env!("CARGO_BIN_EXE_troupe"), " daemon token"));
    for (setting, refusal) in [
        ("permissions.allow = ['Network(unix:*)']", "could start agents with more rights"),
        ("confinement.network = 'open'", "may not use the daemon"),
    ] {
        world.configure(setting);
        assert_has!(world.results("medium", [execute("sh ask.sh")])[0], refusal);
    }
    assert_has!(world.results("high", [execute("sh ask.sh")])[0], r#""token":"#);
}

#[test]
fn the_daemon_keeps_neither_its_starters_descriptors_nor_a_lax_umask() {
    let world = world();
    let _daemon = world.daemon();
    let start =
        concat!("umask 0; env -i HOME=$HOME ", env!("CARGO_BIN_EXE_troupe"), " daemon start");
    // `cat` ends only once nobody has the pipe.
    world.sh(&format!("({start} 3>&1 > /dev/null) | cat"));
    world
        .exec(
            &["--daemon", "--auto=low", "--tool-mode=both", "go"],
            [crate::create("a", ""), done()],
        )
        .expect(0);
    assert_eq!(world.path("a").metadata().unwrap().permissions().mode() & 0o777, 0o644);
}

#[test]
fn a_removed_socket_is_made_again_and_a_removed_home_ends_it() {
    let world = world();
    let daemon = world.start_daemon(&[]);
    let pid = daemon.status()["pid"].to_string();
    std::fs::remove_file(&daemon.socket).unwrap();
    assert_has!(world.run(&["daemon", "start"]).expect(0).stdout, &format!("process {pid} "));
    world.sh("rm -r ~/.troupe");
    crate::assert_ends(&pid);
}
