//! Readers that stop reading: a pager, Ctrl-S, or a parent that reads only one of the pipes.

use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use troupe_testkit::{Api, Pty, Turn, World, assert_has, eventually};

use crate::{done, execute, world};

const TASKS: usize = 12;
const EXEC_FLAGS: [&str; 4] = ["--auto", "high", "--tool-mode", "direct"];

/// A process that is killed if the test fails.
struct ChildGuard(Child);

impl ChildGuard {
    /// Takes the command by value, so that this process's copies of the pipes are closed.
    fn new(mut command: Command, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> Self {
        Self(command.stdout(stdout).stderr(stderr).spawn().unwrap())
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to exit", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns a pipe that is full of empty lines. It is left non-blocking if `blocks` is false.
fn full_pipe(blocks: bool) -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let error = std::iter::repeat_with(|| writer.write(b"\n")).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);

    rustix::io::ioctl_fionbio(&writer, !blocks).unwrap();
    (reader, writer)
}

fn read_all(mut reader: impl Read) -> String {
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text.trim_start().into()
}

fn exec(world: &World, args: &[&str]) -> Command {
    world.exec_command(&[&EXEC_FLAGS, args, &["go"]].concat())
}

/// A fleet whose every task adds a line to the file `marks`.
fn fleet(world: &World, format: &str) -> Command {
    let task = |number| format!("[[task]]\nid = 't{number}'\nprompt = 'go'\n");
    let defaults = format!("[defaults]\nmodel = '{}'\nauto = 'high'\n", Api::Messages.model());
    world.write("fleet.toml", defaults + &String::from_iter((0..TASKS).map(task)));
    world.write("marks", "");
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script("await tools.Execute({command: 'echo mark >> marks'})"),
        _ => done(),
    });
    world.troupe(&["fleet", "run", "fleet.toml", "-o", format])
}

fn await_marks(world: &World) {
    eventually("every task", || (world.read("marks").lines().count() == TASKS).then_some(()));
}

fn await_end_of_run(world: &World) {
    world.await_line("begun");
    eventually("the run to end", || world.events("run_ended").pop());
}

#[test]
fn an_unread_stderr_holds_up_neither_the_agent_nor_the_answer_nor_the_exit_and_loses_nothing() {
    let world = world();
    world.server.enqueue([execute("true"), done()]);
    let (stderr, writer) = full_pipe(true);
    let mut command = exec(&world, &[]);
    command.env("TROUPE_LOG", "troupe=debug");
    let mut started = ChildGuard::new(command, Stdio::piped(), writer);
    assert_eq!(started.exit_code(), Some(0));
    assert_eq!(read_all(started.0.stdout.take().unwrap()), "done\n");
    assert_has!(read_all(stderr), "auto: high", "call finished", "Done · 2 turns");
}

#[test]
fn an_unread_stderr_holds_up_no_fleet() {
    let world = world();
    let (stderr, writer) = full_pipe(true);
    let (stdout, to_stdout) = std::io::pipe().unwrap();
    let results = std::thread::spawn(|| read_all(stdout));
    let mut started = ChildGuard::new(fleet(&world, "json"), to_stdout, writer);
    assert_eq!(started.exit_code(), Some(0));
    assert_eq!(results.join().unwrap().lines().count(), TASKS);
    assert_has!(read_all(stderr), &format!("t{}", TASKS - 1));
}

#[test]
fn a_pager_gets_every_event_in_order_whenever_it_reads_on() {
    for blocks in [true, false] {
        let world = world();
        world.server.enqueue([execute("echo > begun"), done()]);
        let (stdout, writer) = full_pipe(blocks);
        let mut started =
            ChildGuard::new(exec(&world, &["-o", "stream-json"]), writer, Stdio::null());
        await_end_of_run(&world);
        let events = read_all(stdout);
        assert_eq!(started.exit_code(), Some(0));

        let events =
            Vec::from_iter(events.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
        let numbers = Vec::from_iter(events.iter().filter_map(|event| event["seq"].as_u64()));
        assert!(numbers.len() > 5 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
        assert_eq!(events.last().unwrap()["subtype"], "success");
    }
}

#[test]
fn a_pager_of_both_streams_gets_a_fleets_progress_and_then_its_results() {
    let world = world();
    let (output, writer) = full_pipe(true);
    let mut started = ChildGuard::new(fleet(&world, "csv"), writer.try_clone().unwrap(), writer);
    await_marks(&world);
    let output = read_all(output);
    assert_eq!(started.exit_code(), Some(0));

    let (progress, results) = output.split_once("task,").expect(&output);
    assert_eq!(progress.matches("\ndone ").count(), TASKS, "{output}");
    assert_eq!(results.lines().filter(|line| line.contains(",done,")).count(), TASKS, "{output}");
}

#[test]
fn a_signal_ends_a_command_whose_output_is_blocked() {
    let [running, finished] = [world(), world()];
    running.server.enqueue([execute("echo > begun; sleep 600")]);
    finished.server.enqueue([execute("echo > begun"), done()]);
    for (world, format) in [(&running, "stream-json"), (&finished, "json")] {
        let (_unread, writer) = full_pipe(true);
        let command = exec(world, &["-o", format]);
        let mut started = ChildGuard::new(command, writer.try_clone().unwrap(), writer);
        world.await_line("begun");
        if format == "json" {
            await_end_of_run(world);
        }
        kill_process(Pid::from_child(&started.0), Signal::TERM).unwrap();
        assert_eq!(started.exit_code(), Some(130));
        assert_eq!(world.events("run_ended").len(), 1);
    }
}

#[test]
fn a_fleet_whose_results_a_signal_has_cut_short_is_no_success() {
    let world = world();
    let (_unread, writer) = full_pipe(true);
    let mut started = ChildGuard::new(fleet(&world, "json"), writer, Stdio::null());
    await_marks(&world);
    eventually("the fleet to end", || {
        world.fleet(&["list"]).stdout.contains("12 done").then_some(())
    });
    kill_process(Pid::from_child(&started.0), Signal::TERM).unwrap();
    assert_eq!(started.exit_code(), Some(130));
}

#[test]
fn ctrl_s_stops_only_the_display() {
    const CTRL_S: &str = "\x13";
    const CTRL_Q: &str = "\x11";

    let single = world();
    single.server.enqueue([execute("echo > begun"), Turn::text("the answer")]);
    let mut terminal = Pty::start_with_keys(exec(&single, &[]), 100, 40, CTRL_S);
    await_end_of_run(&single);
    assert_eq!(terminal.written(), "");
    assert_eq!(terminal.send(CTRL_Q).exit_code(), Some(0));
    assert_has!(terminal.text(), "\nthe answer\n", "Done · 2 turns");

    let many = world();
    let mut terminal = Pty::start_with_keys(fleet(&many, "text"), 100, 60, CTRL_S);
    await_marks(&many);
    assert_eq!(terminal.send(CTRL_Q).exit_code(), Some(0));

    let shown = terminal.text();
    assert!(shown.starts_with("fleet ") && !shown.contains("running"), "{shown}");
}
