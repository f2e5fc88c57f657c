use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;
use troupe_core::{Autonomy, Event};
use troupe_permissions::{Demand, Verdict};

use crate::deadline::timeout;
use crate::process::{Launch, Process, Sinks};
use crate::resources::{Backoff, Permit, WorkKind};
use crate::sandboxing::{AllowedCommand, CallLink, SandboxReport};
use crate::{Access, Context, Done, Tool, ToolError, Workspace};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// What a Script gets of each stream.
const SCRIPT_CHARS: usize = 4_000_000;
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;
/// How programs report what confinement has refused.
const DENIALS: [&str; 4] =
    ["ermission denied", "EACCES", "nvalid cross-device link", "peration not permitted"];
/// How they report that they could open no socket.
const NETWORK_FAILURES: [&str; 4] = ["not resolve", "name resolution", "EAI_AGAIN", "t connect"];
/// Begins the output of a job that could not start at once, so that its silence is understood.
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
}

/// In the background the caller gets `{job}` instead, from the supervisor.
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
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<Exit>, ToolError> {
        let limit = input.time_limit()?;
        let folder = input.folder(&context.workspace)?;
        let context = Arc::new(context);
        let demand = Demand::Command { text: input.command.clone(), folder: folder.clone() };
        let verdict = context.permit_with_verdict(vec![demand.clone()]).await?;
        let mut exit = input.execute(&context, &folder, limit, &verdict).await?;
        // It could change nothing, so it is safe to run it again with more rights, if the user agrees.
        if verdict.is_held_to_reading && context.asker.is_some() && exit.was_denied(verdict.level) {
            let demands = vec![demand, Demand::Level(Autonomy::Medium)];
            let verdict = context.permit_with_verdict(demands).await?;
            exit = input.execute(&context, &folder, limit, &verdict).await?;
        }
        let summary = exit.status();
        Ok(Done::new(exit, summary))
    }

    fn render(exit: Exit) -> String {
        format!("{}\n[{}]", exit.stdout.trim_end(), exit.status()).trim_start_matches('\n').into()
    }
}

impl Exit {
    fn says(&self, words: &str) -> bool {
        self.stdout.contains(words) || self.stderr.contains(words)
    }

    /// Whether it failed, and in a way that confinement at `level` may have caused.
    fn was_denied(&self, level: Autonomy) -> bool {
        let offline = NETWORK_FAILURES.iter().filter(|_| level < Autonomy::Medium);
        self.exit_code != 0 && DENIALS.iter().chain(offline).any(|words| self.says(words))
    }

    /// What confinement may have to do with how `command` went.
    fn explain_confinement(&self, command: &str, verdict: &Verdict) -> Option<String> {
        let level = verdict.level;
        let is_denied = self.was_denied(level) || self.says("ermission denied");
        Some(match level {
            _ if command.split(|letter: char| !letter.is_alphanumeric()).any(|word| ["lsof", "fuser"].contains(&word)) => {
                "a command cannot see which files and ports another has open; find a server with pgrep, or stop its job".into()
            }
            Autonomy::ReadOnly if is_denied || verdict.is_held_to_reading && self.exit_code != 0 => {
                "it ran with no writes but in $TMPDIR, no network and no credentials; writing or connecting needs `--auto medium`".into()
            }
            _ if is_denied => format!(
                "at `{level}` a command can write only in the project, $TMPDIR, tools' caches and `confinement.writable`, \
                 and reads no credentials unless `confinement.readable` lists them"
            ),
            _ => return None,
        })
    }

    fn status(&self) -> String {
        let note = self.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
        format!("exit {}{note}", self.exit_code)
    }
}

impl Input {
    async fn execute(
        &self,
        context: &Arc<Context>,
        folder: &Path,
        limit: Duration,
        verdict: &Verdict,
    ) -> Result<Exit, ToolError> {
        let workspace = &context.workspace;
        let capture = |stream| {
            context.capture.sibling(SCRIPT_CHARS, workspace.files.log(context.call, stream))
        };
        let apart = (context.feeds_script() && !self.is_background())
            .then(|| ["stdout", "stderr"].map(capture));
        let sinks = match apart.clone() {
            Some([stdout, stderr]) => Sinks::Apart { stdout, stderr },
            None => Sinks::Merged(context.capture.clone()),
        };
        let report = Arc::new(SandboxReport::default());
        let call = CallLink::new(context);
        let allowed =
            AllowedCommand { text: &self.command, verdict, report: &report, call: Some(&call) };
        let start = async {
            let room = self.wait_for_room(context).await;
            (room, self.spawn(context, folder, &allowed, sinks).await)
        };
        let (_room, process) = tokio::select! {
            biased;
            () = context.cancelled() => return Err(ToolError::Cancelled),
            started = start => started,
        };
        let mut process = process?;
        self.detach_if_background(context, false);

        let ended = tokio::select! {
            ended = timeout(limit, process.wait()) => Some(ended),
            () = context.cancelled() => None,
        };
        let (exit_code, note) = match ended {
            Some(Ok(code)) => {
                let code = code.map_err(|error| ToolError::Partial(error.to_string()))?;
                let note = match process.exceeded_memory() {
                    true => Some("it was killed for using more than confinement.memory"),
                    false if workspace.leftovers.adopt(process) => {
                        workspace.changes.expect_changes_until_run_ends();
                        Some("it left processes running")
                    }
                    false => None,
                };
                (Some(code), note.map(String::from))
            }
            Some(Err(_)) | None => {
                process.stop().await;
                (
                    ended.map(|_| TIMED_OUT),
                    Some(format!("timed out after {limit:?}, and was killed")),
                )
            }
        };
        let [stdout, stderr] = match apart {
            Some(streams) => streams.map(|stream| stream.take()),
            None => [context.capture.take(), String::new()],
        };
        let Some(exit_code) = exit_code else {
            let output = troupe_core::text::clip(&(stdout + &stderr), workspace.output_chars);
            let heading = "Interrupted, outcome unknown: the command was killed partway.";
            return Err(ToolError::Partial(format!("{heading}\n{output}").trim_end().into()));
        };
        let mut exit = Exit { exit_code, stdout, stderr, note: None };
        let is_confined = verdict.level < Autonomy::High && workspace.rights.is_confined();
        let denial = report
            .explanation()
            .or_else(|| exit.explain_confinement(&self.command, verdict).filter(|_| is_confined));
        exit.note =
            note.into_iter().chain(denial).reduce(|first, second| format!("{first}; {second}"));
        Ok(exit)
    }

    /// Nothing waits for a command with `wake: false`, so that implies the background.
    fn is_background(&self) -> bool {
        self.background.unwrap_or(self.wake == Some(false))
    }

    fn time_limit(&self) -> Result<Duration, ToolError> {
        let Some(seconds) = self.timeout else {
            return Ok(if self.is_background() { Duration::MAX } else { DEFAULT_TIMEOUT });
        };
        let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
        limit.ok_or_else(|| ToolError::Input("`timeout` is a positive number of seconds".into()))
    }

    /// Where it starts, if it can.
    fn folder(&self, workspace: &Workspace) -> Result<PathBuf, ToolError> {
        if self.command.len() > MAX_COMMAND_BYTES {
            let problem = "`command` is over 128 KiB; Create a script file and run that";
            return Err(ToolError::Input(problem.into()));
        }
        let name = self.cwd.as_deref().unwrap_or(".");
        let folder = Some(workspace.absolute(name)).filter(|folder| folder.is_dir());
        folder.ok_or_else(|| ToolError::Input(format!("`cwd` names no folder: {name}")))
    }

    fn detach_if_background(&self, context: &Context, is_queued: bool) {
        if self.is_background() {
            context.capture.log("");
            context.detach(self.wake.unwrap_or(true), is_queued);
        }
    }

    /// A background command that must wait does so as a job, since the commands ahead of it may be
    /// waiting for whatever its caller does next.
    async fn wait_for_room<'a>(
        &self,
        context: &'a Context,
    ) -> (Option<SemaphorePermit<'a>>, Permit) {
        let machine = &context.workspace.machine;
        if !self.is_background() {
            let slot = machine.command_slots.acquire().await.ok();
            return (slot, machine.resources.acquire(WorkKind::Command).await);
        }
        if let Some(permit) = machine.resources.try_acquire(WorkKind::BackgroundCommand) {
            return (None, permit);
        }
        context.capture.push(QUEUED.as_bytes());
        self.detach_if_background(context, true);
        (None, machine.resources.acquire(WorkKind::BackgroundCommand).await)
    }

    async fn spawn(
        &self,
        context: &Context,
        folder: &Path,
        allowed: &AllowedCommand<'_>,
        sinks: Sinks,
    ) -> Result<Process, ToolError> {
        let Workspace { machine, variables, rights, leftovers, .. } = &*context.workspace;
        let mut backoff = Backoff::default();
        let mut has_warned = false;
        loop {
            let spawned = rights.limits_for(machine, allowed).and_then(|limits| {
                if let Some(confined) = &limits.confined {
                    leftovers.keep_sandbox(&confined.sandbox, &machine.resources);
                }
                let environment = rights.environment(machine, allowed.verdict.level);
                let launch = Launch {
                    script: &self.command,
                    folder,
                    environment,
                    variables,
                    limits,
                    input: None,
                };
                Process::spawn(machine, launch, sinks.clone())
            });
            let error = match spawned {
                Ok(process) => return Ok(process),
                Err(error) => error,
            };
            let pause = backoff.pause_after(&error).ok_or_else(|| {
                ToolError::Failed(format!("The command could not be started: {error}"))
            })?;
            if backoff.is_long() && !std::mem::replace(&mut has_warned, true) {
                let message = format!(
                    "a command waits to start: {error}. Raise `ulimit -n` or `ulimit -u` if this lasts"
                );
                drop(context.record(Event::Warning { message }));
            }
            self.detach_if_background(context, true);
            tokio::time::sleep(pause).await;
        }
    }
}
