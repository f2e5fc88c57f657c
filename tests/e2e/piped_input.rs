//! Stdin that is slow, and stdin that is only held open.
//!
//! Each writer pauses until the command says that it has looked at the idle pipe.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use troupe_testkit::{RunningProcess, World, assert_has, eventually, wrap_command};

use crate::{done, execute, world};

const PAUSE: &str = "until [ -e go ]; do sleep 0.05; done";
const WAITING: &str = "to close stdin";
const NOT_WAITING: &str = "stdin was idle";

/// Starts `script` in bash, where `"$@"` is `troupe exec explain`.
fn start_shell(world: &World, script: &str) -> RunningProcess {
    let shell = ["bash", "-c", script, "bash"];
    RunningProcess::start(&mut wrap_command(&shell, &world.exec_command(&["explain"])))
}

#[track_caller]
fn assert_attached(world: &World, input: &str) {
    assert_has!(
        world.server.last().latest_input(),
        &format!("explain\n\n<stdin>\n{input}\n</stdin>")
    );
}

#[test]
fn a_slow_command_is_waited_for_however_the_shell_connects_it() {
    let slow = format!("{{ {PAUSE}; echo late; }}");
    let cases = [
        (format!(r#"{slow} | "$@""#), "late"),
        (format!(r#"{{ echo early; {slow}; }} | "$@""#), "early\nlate"),
        (format!(r#"{slow} | sh -c '"$@"; true' sh "$@""#), "late"),
        (format!(r#""$@" < <({slow})"#), "late"),
        (format!(r#"mkfifo in; {{ {PAUSE}; echo late >&3; }} 3> in & "$@" < in"#), "late"),
        // Here the writer is the command's parent.
        (format!(r#"exec > >("$@" >&2); {slow}; exec >&-; wait $!"#), "late"),
    ];
    let runs = cases.map(|(script, input)| {
        let world = world();
        world.server.enqueue([done()]);
        (start_shell(&world, &script), world, input)
    });
    for (running, world, input) in runs {
        running.await_stderr(WAITING);
        world.write("go", "");
        running.wait().expect(0);
        eventually("the request", || world.server.requests().pop());
        assert_attached(&world, input);
    }
}

#[test]
fn a_slow_command_on_a_socket_is_waited_for() {
    let world = world();
    world.server.enqueue([done()]);
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut producer = Command::new("sh")
        .args(["-c", &format!("{PAUSE}; echo late")])
        .current_dir(&world.project)
        .stdout(OwnedFd::from(theirs))
        .spawn()
        .unwrap();
    let running =
        RunningProcess::start(world.exec_command(&["explain"]).stdin(OwnedFd::from(ours)));
    running.await_stderr(WAITING);
    world.write("go", "");
    running.wait().expect(0);
    producer.wait().unwrap();
    assert_attached(&world, "late");
}

#[test]
fn a_parent_that_has_begun_to_write_may_pause() {
    let world = world();
    world.server.enqueue([done()]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"early\n").unwrap();
    let running = RunningProcess::start(world.exec_command(&["explain"]).stdin(reader));
    running.await_stderr(WAITING);
    writer.write_all(b"late\n").unwrap();
    drop(writer);
    running.wait().expect(0);
    assert_attached(&world, "early\nlate");
}

#[test]
fn a_socket_or_a_fifo_that_is_only_held_open_hangs_nothing() {
    let [on_socket, on_fifo] = [world(), world()];
    on_socket.server.enqueue([done()]);
    on_fifo.server.enqueue([done()]);
    let (ours, _held) = UnixStream::pair().unwrap();
    let socket_run =
        RunningProcess::start(on_socket.exec_command(&["explain"]).stdin(OwnedFd::from(ours)));
    let fifo_run = start_shell(&on_fifo, r#"mkfifo in; exec 3<> in; echo early >&3; "$@" <&3"#);
    assert_has!(socket_run.wait().expect(0).stderr, NOT_WAITING);
    assert_has!(fifo_run.wait().expect(0).stderr, NOT_WAITING);
    assert_attached(&on_fifo, "early");

    let finishing = RunningProcess::start(on_socket.exec_command(&["-c"]).stdin(Stdio::piped()));
    assert_has!(finishing.wait().expect(0).stderr, NOT_WAITING);
}

#[cfg(target_os = "linux")]
#[test]
fn a_parent_that_writes_and_then_waits_for_the_exit_hangs_nothing() {
    let world = world();
    world.server.enqueue([done()]);
    let script = r#"mkfifo in; exec 3<> in; echo early >&3; "$@" < in 3>&-; exit $?"#;
    assert_has!(start_shell(&world, script).wait().expect(0).stderr, NOT_WAITING);
    assert_attached(&world, "early");
}

#[cfg(target_os = "linux")]
#[test]
fn a_busy_parent_that_writes_and_never_closes_hangs_nothing() {
    let world = world();
    world.server.enqueue([done()]);
    let script = r#"mkfifo in idle; exec 3<> in 4<> idle; echo early >&3; "$@" < in 3>&- &
                    while kill -0 $! 2> /dev/null; do read -t 0.1 <&4; done; wait $!"#;
    assert_has!(start_shell(&world, script).wait().expect(0).stderr, WAITING, NOT_WAITING);
    assert_attached(&world, "early");
}

/// Starts a run with an empty, open stdin, and waits until its first command is running.
fn start_without_input(world: &World) -> RunningProcess {
    world.server.enqueue([execute(&format!("echo > begun; {PAUSE}")), done()]);
    let mut exec = world.exec_command(&["--auto", "high", "--tool-mode", "direct", "explain"]);
    let running = RunningProcess::start(exec.stdin(Stdio::piped()));
    world.await_line("begun");
    running
}

#[test]
fn what_a_parent_writes_late_reaches_the_running_model() {
    let world = world();
    let mut running = start_without_input(&world);
    running.child.stdin.take().unwrap().write_all(b"late-input\n").unwrap();
    eventually("its record", || {
        std::fs::read_to_string(world.journal()).unwrap().contains("late-input").then_some(())
    });
    world.write("go", "");
    running.wait().expect(0);
    assert_has!(world.server.last().latest_input(), "<stdin>\nlate-input\n</stdin>");
}

#[test]
fn a_run_that_ends_in_the_middle_of_late_input_is_no_success() {
    let world = world();
    let mut running = start_without_input(&world);
    running.child.stdin.as_mut().unwrap().write_all(b"the first half").unwrap();
    running.await_stderr(WAITING);
    world.write("go", "");
    assert_has!(running.wait().expect(1).stderr, "ended without input that had begun to come");
}
