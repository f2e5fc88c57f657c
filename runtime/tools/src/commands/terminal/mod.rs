//! A command's terminal: typing into it, and reading its answer.
//!
//! The call that runs the command keeps the screen up to date. Other calls take turns, in each of
//! which one types, waits for the answer and takes it.

mod echo;
mod keys;
mod quiet;
mod registry;
mod screen;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use registry::Terminals;
use rustix::process::Pid;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use troupe_core::state::Job;
use troupe_core::{Autonomy, Secrets, TerminalReport, text};
use troupe_permissions::{PermissionRequest, TypingState};
use troupe_process::deadline::timeout;
use troupe_process::{PseudoTerminal, TerminalActivity};

use self::quiet::{DEFAULT_LIMIT, QuietDetector, Sample, WaitEnd};
use self::screen::Screen;
use super::OutputCapture;
use super::confinement::SandboxReport;
use crate::lock;

pub(super) const COLUMNS: u16 = 120;
pub(super) const ROWS: u16 = 40;

const READ_BYTES: usize = 4096;
/// How many reads empty a terminal's buffer. A process that is left over may keep on filling it.
const DRAIN_READS: usize = 64;
/// Nothing signals that a program has begun to wait for input, so it is looked at this often.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);
/// How much of the end of the unread output is looked at during a wait.
const PEEK_CHARS: usize = 20_000;
/// More lines than this are pasted. Fewer are typed one by one, each when the program asks for it.
const MAX_TYPED_LINES: usize = 100;
/// If a line keeps the program busy for longer, the other lines are typed ahead.
const NEXT_LINE_WAIT: Duration = Duration::from_secs(3);
/// The least time for typing, however soon the caller wants the answer.
const MIN_TYPING_LIMIT: Duration = Duration::from_secs(5);
const BUSY_NOTE: &str = "it is still busy; to wait on, write \"\" with `seconds`";

/// The command that runs on a terminal.
pub(crate) struct TerminalCommand {
    pub(crate) text: String,
    pub(crate) folder: PathBuf,
    pub(crate) confinement_level: Autonomy,
    pub(crate) session: Option<Pid>,
    pub(crate) sandbox_report: Arc<SandboxReport>,
}

/// What to type, and how long to wait for the answer.
#[derive(Default)]
pub(crate) struct TerminalInput {
    pub(crate) text: String,
    pub(crate) limit: Option<Duration>,
    /// The text that completes the answer, in place of the program going quiet.
    pub(crate) until: Option<String>,
}

/// How a terminal's command ended.
pub(crate) struct TerminalEnding {
    pub(crate) status: String,
    pub(crate) note: Option<String>,
}

pub(crate) struct Terminal {
    device: PseudoTerminal,
    command: TerminalCommand,
    screen: Mutex<Screen>,
    capture: OutputCapture,
    turns: tokio::sync::Mutex<TurnState>,
    ending: SetOnce<TerminalEnding>,
}

/// What one turn leaves for the next.
#[derive(Default)]
struct TurnState {
    typing: TypingState,
    /// What the model has been told that the sandbox denied.
    reported_denials: Option<String>,
}

/// The sole right to type into a terminal and to take its answer.
pub(crate) struct TerminalTurn<'a> {
    terminal: &'a Arc<Terminal>,
    state: tokio::sync::MutexGuard<'a, TurnState>,
}

impl Terminal {
    pub(crate) fn new(
        device: PseudoTerminal,
        command: TerminalCommand,
        capture: OutputCapture,
        secrets: Secrets,
    ) -> Arc<Self> {
        let screen = Screen::new(capture.clone(), secrets).into();
        let turns = tokio::sync::Mutex::default();
        Arc::new(Self { device, command, screen, capture, turns, ending: SetOnce::new() })
    }

    /// Keeps the screen up to date until `command` is over.
    pub(crate) async fn show_output_of<T>(&self, command: impl Future<Output = T>) -> T {
        let mut buffer = vec![0; READ_BYTES];
        let mut command = std::pin::pin!(command);
        let reading = async {
            while let Ok(count @ 1..) = self.device.read(&mut buffer).await {
                self.show(&buffer[..count]);
                // Output that never pauses must not delay a timeout or an interrupt.
                tokio::task::yield_now().await;
            }
        };
        let result = tokio::select! {
            result = &mut command => result,
            () = reading => command.await,
        };

        for _ in 0..DRAIN_READS {
            let Ok(count @ 1..) = self.device.try_read(&mut buffer) else { break };
            self.show(&buffer[..count]);
        }
        lock(&self.screen).release_held_output(true);
        result
    }

    fn show(&self, output: &[u8]) {
        let replies = lock(&self.screen).feed(output);
        if !replies.is_empty() {
            // A program whose input is full is not waiting for a reply.
            let _ = self.device.try_write(replies.as_bytes());
        }
    }

    /// Gives `ending` to the turn under way, if any, and returns the output that is left after it.
    pub(crate) async fn finish(&self, ending: TerminalEnding) -> String {
        let _ = self.ending.set(ending);
        let _turn = self.turns.lock().await;
        self.take_output()
    }

    /// The command's final status, once it has ended.
    pub(crate) fn final_status(&self) -> Option<&str> {
        self.ending.get().map(|ending| ending.status.as_str())
    }

    /// Waits for the command's final status.
    pub(crate) async fn ended(&self) -> &str {
        &self.ending.wait().await.status
    }

    /// Waits for the turns that were asked for earlier.
    pub(crate) async fn turn(self: &Arc<Self>) -> TerminalTurn<'_> {
        TerminalTurn { terminal: self, state: self.turns.lock().await }
    }

    /// The end of the output that has not been taken.
    pub(crate) fn peek_output(&self) -> String {
        let screen = self.screen();
        self.capture.peek(PEEK_CHARS) + &screen.unread()
    }

    fn take_output(&self) -> String {
        self.screen().pass_on_unread();
        self.capture.take()
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        let mut screen = lock(&self.screen);
        screen.release_held_output(false);
        screen
    }

    async fn activity(self: &Arc<Self>) -> TerminalActivity {
        let terminal = self.clone();
        let inspect = move || Some(terminal.device.activity(terminal.command.session?));
        let activity = tokio::task::spawn_blocking(inspect).await;
        activity.ok().flatten().unwrap_or(TerminalActivity::Unknown)
    }

    /// Types `lines`, and counts those that are done in `typed`.
    async fn type_lines(self: &Arc<Self>, lines: &[String], typed: &mut usize) {
        let mut waits_for_program = lines.len() <= MAX_TYPED_LINES;
        for line in lines {
            // Lines that are typed ahead are echoed out of order, and a password prompt drops them.
            if *typed > 0 && waits_for_program {
                waits_for_program = timeout(NEXT_LINE_WAIT, self.wait_until_ready()).await.is_ok();
            }

            if *typed + 1 == lines.len() {
                self.screen().mark_input();
            }
            let uses_application_keys = self.screen().uses_application_keys();
            let bytes = keys::encode(line, uses_application_keys, self.device.is_line_buffered());
            let mut rest = bytes.as_slice();
            while !rest.is_empty() {
                let Ok(count) = self.device.write(rest).await else { return };
                rest = &rest[count..];
            }
            *typed += 1;
        }
    }

    async fn wait_until_ready(self: &Arc<Self>) {
        loop {
            sleep(SAMPLE_INTERVAL / 5).await;
            if !matches!(self.activity().await, TerminalActivity::Busy | TerminalActivity::Blocked)
            {
                return;
            }
        }
    }

    /// Whether `text` has appeared in answer to `last_line`, or at all if nothing was typed.
    fn has_shown(&self, text: &str, last_line: Option<&str>) -> bool {
        let since_input = last_line.and_then(|_| self.screen().text_since_input());
        match since_input.zip(last_line) {
            Some((shown, line)) => echo::text_after_echo(&shown, line).contains(text),
            None => self.peek_output().contains(text),
        }
    }

    async fn wait_for_answer(
        self: &Arc<Self>,
        input: &TerminalInput,
        last_line: Option<&str>,
    ) -> WaitEnd {
        let count_lines = |text: &str| text.lines().filter(|line| !line.trim().is_empty()).count();
        let echoed_lines = count_lines(&input.text);
        let mut detector = QuietDetector::new(input.limit.is_some());
        loop {
            sleep(SAMPLE_INTERVAL).await;
            let end = match &input.until {
                Some(text) => self.has_shown(text, last_line).then_some(WaitEnd::Answered),
                None => {
                    let activity = self.activity().await;
                    let has_answer = count_lines(&self.peek_output()) > echoed_lines;
                    let screen = self.screen();
                    let (last_output, shows_prompt) = (screen.last_output(), screen.shows_prompt());
                    detector.check(&Sample { activity, last_output, shows_prompt, has_answer })
                }
            };
            if let Some(end) = end {
                return end;
            }
        }
    }
}

impl TerminalTurn<'_> {
    /// `text`, from the start of the command that it continues.
    pub(crate) fn with_unfinished_command(&self, text: &str) -> String {
        format!("{}{text}", self.state.typing.unfinished_command)
    }

    /// Keeps what the permission check of this turn's input has left for the next.
    pub(crate) fn set_typing(&mut self, typing: TypingState) {
        self.state.typing = typing;
    }

    /// The permission that typing `text` needs.
    pub(crate) fn permission_request(&self, text: &str) -> PermissionRequest {
        let command = &self.terminal.command;
        PermissionRequest::TerminalInput {
            text: self.with_unfinished_command(text),
            current_folder: self.state.typing.folder.clone(),
            command: command.text.clone(),
            folder: command.folder.clone(),
            level: command.confinement_level,
        }
    }

    /// Types `input`, and takes what is new on the screen once the program has answered or ended.
    pub(crate) async fn exchange(mut self, input: &TerminalInput) -> TerminalReport {
        let terminal = self.terminal;
        let lines = keys::split_lines(&input.text);
        let limit = input.limit.unwrap_or(DEFAULT_LIMIT);

        let mut typed = 0;
        let answer = async {
            let typing = terminal.type_lines(&lines, &mut typed);
            timeout(limit.max(MIN_TYPING_LIMIT), typing).await.ok()?;
            let last_line = lines.last().map(String::as_str);
            timeout(limit, terminal.wait_for_answer(input, last_line)).await.ok()
        };
        let end = tokio::select! {
            end = answer => end,
            _ = terminal.ending.wait() => None,
        };

        let mut notes = Vec::new();
        if typed < lines.len() {
            let total = text::count(lines.len(), "line");
            notes
                .push(format!("it stopped reading, so only {typed} of {total} were typed in full"));
        }
        let ending = terminal.ending.get();
        if let Some(ending) = ending {
            notes.extend(ending.note.clone());
        } else {
            if notes.is_empty() && end != Some(WaitEnd::Answered) {
                let missing = input.until.as_ref().map(|_| "the `until` text has not appeared");
                notes.push(missing.unwrap_or(BUSY_NOTE).into());
            }
            notes.extend(self.new_denials());
        }

        terminal.screen().forget_full_screen();
        let status = ending.map_or(Job::RUNNING, |ending| &ending.status).into();
        TerminalReport { status, output: terminal.take_output(), notes }
    }

    fn new_denials(&mut self) -> Option<String> {
        let denials = self.terminal.command.sandbox_report.explanation();
        let reported = std::mem::replace(&mut self.state.reported_denials, denials.clone());
        denials.filter(|denials| Some(denials) != reported.as_ref())
    }
}
