//! The terminal UI, in a pseudo-terminal.

mod agents;
mod approvals;
mod input;
mod screens;
mod sessions;
mod terminal;

use std::process::Command;

use troupe_testkit::{Api, Latch, Pty, Turn, World};

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const LEFT: &str = "\x1b[D";
const ESC: &str = "\x1b";
const SHIFT_TAB: &str = "\x1b[Z";
const BACKSPACE: &str = "\x7f";
/// Text on the screen of a new session.
const NEW: &str = "Describe a task";
/// Text on the screen during a run.
const BUSY: &str = "esc interrupts";

fn ctrl(letter: u8) -> String {
    char::from(letter & 0x1f).into()
}

fn command(world: &World, args: &[&str]) -> Command {
    world.troupe(&[&["-m", Api::Messages.model(), "--tool-mode", "both"], args].concat())
}

fn start(world: &World, args: &[&str]) -> Pty {
    let mut pty = Pty::start(command(world, args), 80, 30);
    pty.wait_for_text("context ");
    pty
}

/// Sends `prompt`, and waits until the run is over and `answer` is visible.
#[track_caller]
fn send_and_await(pty: &mut Pty, prompt: &str, answer: &str) {
    pty.send(&format!("{prompt}\r"));
    await_answer(pty, answer);
}

#[track_caller]
fn await_answer(pty: &mut Pty, answer: &str) {
    pty.wait_until(answer, |screen| screen.contains(answer) && !screen.contains(BUSY));
}

/// Delays `turn` until the returned latch is opened.
fn delayed(turn: Turn) -> (Turn, Latch) {
    let latch = Latch::default();
    let waiting = latch.clone();
    (turn.before_response(move || waiting.wait()), latch)
}

/// The prompts in the latest journal.
fn prompts(world: &World) -> Vec<String> {
    world.events("prompt").iter().map(|event| event["text"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn quit(mut pty: Pty) -> String {
    assert_eq!(pty.send(&ctrl(b'd')).exit_code(), Some(0));
    pty.assert_restored();
    pty.text()
}
