//! Running the user's hooks: JSON on stdin, and an exit code of 2 to object.

mod reply;
mod tool_use;

use std::fs::File;
use std::io::{self, Seek, Write};

use serde_json::{Value, json};
use troupe_core::config::Hook;
use troupe_core::{CallId, HookOutcome, HookPoint, HookRun, text};
use troupe_permissions::{PROJECT_VARIABLES, Project};

use crate::process::{Launch, Process, Sinks};
use crate::resources::{WorkKind, retry};
use crate::{Capture, Workspace, sync_journal};

/// What is read of each of a hook's streams, and what the model may be told of either.
const STREAM_CHARS: usize = 200_000;
const MESSAGE_CHARS: usize = 10_000;

/// What the hooks at one point had to say.
#[derive(Debug, Default)]
pub struct Heard {
    /// Each one that ran. None runs after one that blocks.
    pub runs: Vec<HookRun>,
    /// What they have for the model to know.
    pub context: Vec<String>,
}

impl Heard {
    /// The hook that blocked, if one did.
    pub fn objection(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.outcome == HookOutcome::Blocked)
    }
}

impl Workspace {
    /// Whether any hook runs at `point`, for the tool or the kind of start called `name`.
    pub fn has_hooks(&self, point: HookPoint, name: Option<&str>) -> bool {
        self.hooks(point, name).next().is_some()
    }

    /// Runs those hooks in order, the user's first. They are told `fields` beside the usual ones.
    pub async fn run_hooks(
        &self,
        point: HookPoint,
        name: Option<&str>,
        call: Option<CallId>,
        mut fields: Value,
    ) -> Heard {
        for (key, value) in [
            ("hook_event_name", json!(point)),
            ("session_id", json!(self.files.id())),
            ("transcript_path", json!(self.files.journal().to_string_lossy())),
            ("cwd", json!(self.root.to_string_lossy())),
            ("permission_mode", json!(self.rights.auto())),
        ] {
            fields[key] = value;
        }
        self.machine.secrets.mask_json(&mut fields);
        let mut heard = Heard::default();
        for (hook, project) in Vec::from_iter(self.hooks(point, name)) {
            let mut run = HookRun::passed(point, hook.command.clone(), call);
            let changed =
                project.and_then(|it| it.changed_script(&hook.command, self.rights.root()));
            let (outcome, message) = match changed {
                // Or an agent could be rid of a guard by editing it.
                Some(file) => (
                    HookOutcome::Blocked,
                    format!(
                        "The hook was not run, since {file} is missing, or not as it was when the user trusted it."
                    ),
                ),
                None => match self.run_hook(hook, project, &fields, call).await {
                    Ok((code, [stdout, stderr])) => {
                        reply::read(point, code, &stdout, &stderr, &mut heard.context)
                    }
                    Err(error) => (HookOutcome::Failed, error.to_string()),
                },
            };
            (run.outcome, run.message) = match outcome {
                HookOutcome::Failed if hook.fail_closed => {
                    (HookOutcome::Blocked, format!("The hook failed: {message}"))
                }
                _ => (outcome, message),
            };
            run.message = text::clip(run.message.trim(), MESSAGE_CHARS);
            self.machine.secrets.mask(&mut run.command);
            heard.runs.push(run);
            if heard.objection().is_some() {
                break;
            }
        }
        heard.context.iter_mut().for_each(|it| *it = text::clip(it.trim(), MESSAGE_CHARS));
        heard.context.retain(|it| !it.is_empty());
        heard
    }

    /// Each with its project, if it is a project's.
    fn hooks<'a>(
        &'a self,
        point: HookPoint,
        name: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Hook, Option<&'a Project>)> {
        let guard = &self.rights.guard;
        let projects = guard
            .project
            .iter()
            .flat_map(move |it| it.layer.config.hooks.at(point).map(move |hook| (hook, Some(it))));
        let all = guard.hooks.at(point).map(|hook| (hook, None)).chain(projects);
        all.filter(move |(hook, _)| name.is_none_or(|name| hook.matches(name)))
    }

    async fn run_hook(
        &self,
        hook: &Hook,
        project: Option<&Project>,
        fields: &Value,
        call: Option<CallId>,
    ) -> io::Result<(i32, [String; 2])> {
        sync_journal(&self.files).await.map_err(io::Error::other)?;
        self.update_masks(Vec::new(), false).await;
        let _slot = self.machine.command_slots.acquire().await;
        let _permit = self.machine.resources.acquire(WorkKind::Command).await;
        let root =
            self.rights.guard.project.as_ref().map_or(&self.root, |it| &it.root).to_string_lossy();
        let mut variables = self.variables.clone();
        variables.extend(PROJECT_VARIABLES.map(|name| (name.into(), root.to_string())));
        let streams = ["hook.stdout", "hook.stderr"].map(|name| {
            let log = call.map_or_else(
                || self.files.journal().with_file_name(name),
                |call| self.files.log(call, name),
            );
            Capture::new(STREAM_CHARS, log)
        });
        let process = retry(|| {
            let launch = Launch {
                script: &hook.command,
                folder: if project.is_some() { self.rights.root() } else { &self.root },
                environment: match project {
                    Some(_) => self.rights.environment(&self.machine, self.rights.auto()),
                    None => self.machine.full_environment(),
                },
                variables: &variables,
                hold: if project.is_some() { self.rights.hold_hook(&hook.command)? } else { None },
                input: Some(self.hook_input(fields)?),
            };
            let [stdout, stderr] = streams.clone();
            Process::spawn(&self.machine, launch, Sinks::Apart { stdout, stderr })
        })
        .await?;
        let late = || {
            io::Error::other(format!("it took over {}", humantime::format_duration(hook.timeout)))
        };
        let code = process.finish(hook.timeout).await.ok_or_else(late)??;
        Ok((code, streams.map(|stream| stream.take())))
    }

    /// A file, unlike a pipe, does not mind a hook that never reads it.
    fn hook_input(&self, fields: &Value) -> io::Result<File> {
        let mut input = tempfile::tempfile_in(self.files.journal().with_file_name(""))?;
        input.write_all(format!("{fields}\n").as_bytes())?;
        input.rewind()?;
        Ok(input)
    }
}
