mod on_terminal;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;
use troupe_core::{Autonomy, Event, KILLED_COMMAND_MESSAGE};
use troupe_permissions::{PermissionRequest, PermissionVerdict};
use troupe_process::deadline::timeout;
use troupe_process::resources::{Backoff, Permit, WorkKind};

use crate::commands::confinement::{self, AllowedCommand, SandboxReport};
use crate::commands::{CommandSpec, OutputSinks, Process, environment};
use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};
use crate::workspace::Workspace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// How much of each output stream a Script gets.
const SCRIPT_CHARS: usize = 4_000_000;
/// Linux's limit on the length of one argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// The exit code of `timeout(1)`.
const TIMED_OUT: i32 = 124;
/// Parts of the messages that programs print when the sandbox denies them something. The first
/// letter is left off, because its case varies.
const DENIAL_MESSAGES: [&str; 4] =
    ["ermission denied", "EACCES", "nvalid cross-device link", "peration not permitted"];
/// Parts of the messages that programs print when they have no network.
const OFFLINE_MESSAGES: [&str; 4] = ["not resolve", "name resolution", "EAI_AGAIN", "t connect"];
/// The first output of a job that could not start at once, which explains its silence.
const QUEUED: &str = "[queued until there are descriptors and processes to run it]\n";

pub(super) struct Execute;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    command: String,
    /// The project by default
    cwd: Option<String>,
    timeout: Option<f64>,
    background: Option<bool>,
    wake: Option<bool>,
    terminal: Option<bool>,
}

/// In the background the caller gets `{job}` instead, from the supervisor. On a terminal it gets
/// `{job, status, output}`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Exit {
    exit_code: i32,
    stdout: String,
    stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for Execute {
    type Input = Input;
    type Value = Exit;
    const NAME: &'static str = "Execute";
    const DESCRIPTION: &'static str = include_str!("execute.md");
    const ACCESS: Access = Access::RunsCommands;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<Exit>, ToolError> {
        let context = Arc::new(context);
        let command = Command::new(input, &context)?;
        let request = PermissionRequest::Command {
            text: command.text.clone(),
            folder: command.folder.clone(),
        };
        if command.has_terminal {
            // A terminal's first output is taken before its call becomes a job.
            context.capture.mark_as_job();
            let exit = Box::pin(command.run_on_terminal(request)).await?;
            let summary = exit.status();
            return Ok(ToolOutput::new(exit, summary));
        }

        let verdict = permission::require(&context, vec![request.clone()]).await?;
        let mut exit = command.run(&verdict).await?;

        // The command could not change anything, so it is safe to run it again with more
        // permissions, if the user agrees.
        if verdict.is_forced_read_only
            && context.approver.is_some()
            && exit.was_denied(verdict.confinement_level)
        {
            let requests = vec![request, PermissionRequest::Level(Autonomy::Medium)];
            let verdict = permission::require(&context, requests).await?;
            exit = command.run(&verdict).await?;
        }

        let summary = exit.status();
        Ok(ToolOutput::new(exit, summary))
    }

    fn render(exit: Exit) -> String {
        format!("{}\n[{}]", exit.stdout.trim_end(), exit.status()).trim_start_matches('\n').into()
    }
}

impl Exit {
    fn output_contains(&self, message: &str) -> bool {
        self.stdout.contains(message) || self.stderr.contains(message)
    }

    /// Whether the command failed in a way that confinement at `level` may have caused.
    fn was_denied(&self, level: Autonomy) -> bool {
        let contains_any =
            |messages: &[&str]| messages.iter().any(|message| self.output_contains(message));
        let had_no_network = level < Autonomy::Medium;
        self.exit_code != 0
            && (contains_any(&DENIAL_MESSAGES)
                || (had_no_network && contains_any(&OFFLINE_MESSAGES)))
    }

    /// A hint for the model if confinement may explain the result of `command`.
    fn explain_confinement(&self, command: &str, verdict: &PermissionVerdict) -> Option<String> {
        let mut words = command.split(|character: char| !character.is_alphanumeric());
        if words.any(|word| word == "lsof" || word == "fuser") {
            let hint = "a command cannot see which files and ports another has open; find a server \
            with pgrep, or stop its job";
            return Some(hint.into());
        }

        let level = verdict.confinement_level;
        let is_denied = self.was_denied(level) || self.output_contains("ermission denied");
        let failed_read_only = verdict.is_forced_read_only && self.exit_code != 0;
        if level == Autonomy::ReadOnly && (is_denied || failed_read_only) {
            let hint = "it ran with no writes but in $TMPDIR, no network and no credentials; \
            writing or connecting needs `--auto medium`";
            return Some(hint.into());
        }
        if is_denied {
            return Some(format!(
                "at `{level}` a command can write only in the project, $TMPDIR, tools' caches and \
                `confinement.writable`, and reads no credentials unless `confinement.readable` \
                lists them"
            ));
        }
        None
    }

    fn add_note(&mut self, note: String) {
        self.note = Some(match self.note.take() {
            Some(earlier) => format!("{earlier}; {note}"),
            None => note,
        });
    }

    fn status(&self) -> String {
        let note = self.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
        format!("exit {}{note}", self.exit_code)
    }
}

/// The validated input of one call.
struct Command<'a> {
    context: &'a Arc<Context>,
    text: String,
    folder: PathBuf,
    timeout: Duration,
    is_background: bool,
    /// Whether the run waits for the command, if the command is in the background.
    wakes: bool,
    has_terminal: bool,
}

/// A foreground command's slot, and any command's share of the machine.
type Permits<'a> = (Option<SemaphorePermit<'a>>, Permit);

/// How a command ended, unless it was cancelled.
struct Ending {
    exit_code: i32,
    note: Option<String>,
}

impl<'a> Command<'a> {
    fn new(input: Input, context: &'a Arc<Context>) -> Result<Self, ToolError> {
        // Nothing waits for a command with `wake: false`, so that implies the background.
        let has_terminal = input.terminal == Some(true);
        let wakes = input.wake.unwrap_or(true) && !has_terminal;
        let is_background = input.background.unwrap_or(!wakes) || has_terminal;
        let timeout = match input.timeout.map(Duration::try_from_secs_f64) {
            None if is_background => Duration::MAX,
            None => DEFAULT_TIMEOUT,
            Some(Ok(timeout)) if !timeout.is_zero() => timeout,
            Some(_) => {
                return Err(ToolError::Input("`timeout` is a positive number of seconds".into()));
            }
        };

        if input.command.len() > MAX_COMMAND_BYTES {
            let problem = "`command` is over 128 KiB; Create a script file and run that";
            return Err(ToolError::Input(problem.into()));
        }
        let cwd = input.cwd.as_deref().unwrap_or(".");
        let folder = context.workspace.absolute(cwd);
        if !folder.is_dir() {
            return Err(ToolError::Input(format!("`cwd` names no folder: {cwd}")));
        }
        Ok(Self {
            context,
            text: input.command,
            folder,
            timeout,
            is_background,
            wakes,
            has_terminal,
        })
    }

    async fn run(&self, verdict: &PermissionVerdict) -> Result<Exit, ToolError> {
        let sinks = self.sinks();
        let report = Arc::new(SandboxReport::default());
        let host_env = &self.context.workspace.host_env;
        let spawn = |spec: CommandSpec<'_>| Process::spawn(host_env, spec, sinks.clone());
        let (_permits, process) = self.start(verdict, &report, spawn).await?;
        self.detach_if_background(false);

        let ending = self.wait(process).await?;
        let (stdout, stderr) = match sinks {
            OutputSinks::Separate { stdout, stderr } => (stdout.take(), stderr.take()),
            OutputSinks::Merged(capture) => (capture.take(), String::new()),
        };
        let Some(Ending { exit_code, note }) = ending else {
            return Err(self.killed(&(stdout + &stderr)));
        };

        let mut exit = Exit { exit_code, stdout, stderr, note };
        self.explain_denials(&mut exit, verdict, &report);
        Ok(exit)
    }

    /// Starts the command with `spawn`, once the machine has room for it.
    async fn start<P>(
        &self,
        verdict: &PermissionVerdict,
        report: &Arc<SandboxReport>,
        spawn: impl Fn(CommandSpec<'_>) -> io::Result<P>,
    ) -> Result<(Permits<'a>, P), ToolError> {
        let call = permission::link_to_call(self.context);
        let allowed = AllowedCommand { text: &self.text, verdict, report, call: Some(&call) };
        let start = async {
            let permits = self.acquire_permits().await;
            Ok((permits, self.spawn_with_retries(|| spawn(self.spec(&allowed)?)).await?))
        };
        tokio::select! {
            biased;
            () = self.context.cancelled() => Err(ToolError::Cancelled),
            started = start => started,
        }
    }

    /// The result of a command that was cancelled after it had printed `output`.
    fn killed(&self, output: &str) -> ToolError {
        let output = self.context.clip_error(output);
        ToolError::Partial(format!("{KILLED_COMMAND_MESSAGE}\n{output}").trim_end().into())
    }

    /// Adds a note to `exit` if the sandbox may explain it.
    fn explain_denials(
        &self,
        exit: &mut Exit,
        verdict: &PermissionVerdict,
        report: &SandboxReport,
    ) {
        let was_confined = verdict.confinement_level < Autonomy::High
            && self.context.workspace.permissions.is_confined();
        if let Some(explanation) = report.explanation() {
            exit.add_note(explanation);
        } else if was_confined && let Some(hint) = exit.explain_confinement(&self.text, verdict) {
            exit.add_note(hint);
        }
    }

    /// A Script gets the two streams separately. The model gets them merged.
    fn sinks(&self) -> OutputSinks {
        let context = self.context;
        if self.is_background || !context.returns_to_script() {
            return OutputSinks::Merged(context.capture.clone());
        }
        let capture = |stream| {
            context
                .capture
                .sibling(SCRIPT_CHARS, context.workspace.files.log_path(context.call, stream))
        };
        OutputSinks::Separate { stdout: capture("stdout"), stderr: capture("stderr") }
    }

    /// Waits for the command to exit or time out. Returns `None` if the call is cancelled first.
    async fn wait(&self, mut process: Process) -> Result<Option<Ending>, ToolError> {
        let waited = tokio::select! {
            waited = timeout(self.timeout, process.wait()) => Some(waited),
            () = self.context.cancelled() => None,
        };
        let exit_code = match waited {
            Some(Ok(exit_code)) => {
                exit_code.map_err(|error| ToolError::Partial(error.to_string()))?
            }
            Some(Err(_)) => {
                process.stop().await;
                let note = format!("timed out after {:?}, and was killed", self.timeout);
                return Ok(Some(Ending { exit_code: TIMED_OUT, note: Some(note) }));
            }
            None => {
                process.stop().await;
                return Ok(None);
            }
        };

        let workspace = &self.context.workspace;
        let note = if process.exceeded_memory() {
            Some("it was killed for using more than confinement.memory".into())
        } else if workspace.orphans.adopt(process) {
            workspace.changes.expect_changes_until_run_ends();
            Some("it left processes running".into())
        } else {
            None
        };
        Ok(Some(Ending { exit_code, note }))
    }

    fn detach_if_background(&self, is_queued: bool) {
        if self.is_background {
            // The job's log must exist by the time that the model is told its path.
            self.context.capture.log("");
            self.context.capture.mark_as_job();
            self.context.detach(self.wakes, is_queued);
        }
    }

    /// A background command that has to wait becomes a job first, because the commands ahead of it
    /// may be waiting for whatever its caller does next.
    async fn acquire_permits(&self) -> Permits<'a> {
        let host_env = &self.context.workspace.host_env;
        if !self.is_background {
            let slot = host_env.command_slots.acquire().await.ok();
            return (slot, host_env.resources.acquire(WorkKind::Command).await);
        }
        if let Some(permit) = host_env.resources.try_acquire(WorkKind::BackgroundCommand) {
            return (None, permit);
        }

        self.context.capture.push(QUEUED.as_bytes());
        self.detach_if_background(true);
        (None, host_env.resources.acquire(WorkKind::BackgroundCommand).await)
    }

    /// Retries for as long as the system is short of file descriptors or processes.
    async fn spawn_with_retries<P>(
        &self,
        spawn: impl Fn() -> io::Result<P>,
    ) -> Result<P, ToolError> {
        let mut backoff = Backoff::default();
        let mut has_warned = false;
        loop {
            let error = match spawn() {
                Ok(process) => return Ok(process),
                Err(error) => error,
            };
            let Some(pause) = backoff.pause_after(&error) else {
                return Err(ToolError::Failed(format!(
                    "The command could not be started: {error}"
                )));
            };

            if backoff.is_long() && !has_warned {
                has_warned = true;
                let message = format!(
                    "a command waits to start: {error}. \
                    Raise `ulimit -n` or `ulimit -u` if this lasts"
                );
                drop(self.context.record(Event::Warning { message }));
            }
            self.detach_if_background(true);
            tokio::time::sleep(pause).await;
        }
    }

    fn spec(&self, allowed: &AllowedCommand<'_>) -> io::Result<CommandSpec<'_>> {
        let Workspace { host_env, variables, permissions, orphans, .. } = &*self.context.workspace;
        let limits = confinement::limits_for(host_env, permissions, allowed)?;
        if let Some(confined) = &limits.confined {
            orphans.keep_sandbox(&confined.sandbox, &host_env.resources);
        }

        Ok(CommandSpec {
            script: &self.text,
            folder: &self.folder,
            environment: environment::at_level(
                host_env,
                permissions,
                allowed.verdict.confinement_level,
            ),
            variables,
            limits,
            stdin: None,
        })
    }
}
