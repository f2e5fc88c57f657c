//! `troupe exec`: one run, from a prompt to an exit code.

use std::path::PathBuf;
use std::process::ExitCode;

use troupe_actors::journal::{self, Store};
use troupe_actors::{
    Closed, Cursor, Event, Prompt, Resume, RunResult, RuntimeOptions, SessionHandle,
    SessionOptions, Update,
};

use crate::args::{Exec, Format};
use crate::error::CliError;
use crate::progress::Progress;
use crate::signals::Interruption;
use crate::{input, output, trust};

pub(crate) async fn run(exec: Exec, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = runtime_options(&exec, settings)?;
    let schema = exec.output_schema.as_deref().map(input::schema).transpose()?;
    let prompt = match (input::prompt(&exec)?.map(Prompt::new), schema) {
        (Some(prompt), Some(schema)) => Some(prompt.schema(schema)),
        (None, Some(_)) => return Err(CliError::Usage(
            "--output-schema needs a prompt; a run that is finished keeps the schema that it had"
                .into(),
        )),
        (prompt, None) => prompt,
    };
    let session_options = session_options(&exec, &options, settings);
    let runtime = crate::runtime::start(options).await?;
    let interruption = Interruption::listen()?;
    let session = runtime.open(session_options);
    let Some(session) = interruption.unless(session).await.transpose()? else {
        runtime.shut_down().await;
        return Err(CliError::Interrupted);
    };
    session.warnings().iter().for_each(output::warn);
    let format = exec.output_format;
    let mut progress = (format == Format::Text).then(Progress::on_stderr);
    let (result, closed) = drive(session, prompt, format, progress.as_mut(), &interruption).await?;
    let code = output::finish(&result, closed.kept.as_ref(), format);
    progress.iter_mut().for_each(|progress| progress.close(&result, closed.kept.as_ref()));
    code
}

pub(crate) fn runtime_options(
    exec: &Exec,
    settings: &[String],
) -> Result<RuntimeOptions, CliError> {
    let options = trust::options(project(exec, settings)?.as_deref(), exec.trust, settings)?;
    Ok(exec.servers.add_to(options))
}

/// The folder whose config applies, if not this one. What is wrong with it is for the opening to say.
fn project(exec: &Exec, settings: &[String]) -> Result<Option<PathBuf>, CliError> {
    let Some(id) = exec.session_id.as_ref().or(exec.fork.as_ref()).filter(|_| exec.cwd.is_none())
    else {
        return Ok(exec.cwd.clone());
    };
    let files = Store::new(RuntimeOptions::from_env(settings)?.home()).find(id)?;
    Ok(Some(journal::project(&files)?).filter(|folder| folder.is_dir()))
}

/// The command line overrides what a stored session had, and the config file does not.
pub(crate) fn session_options(
    exec: &Exec,
    runtime: &RuntimeOptions,
    settings: &[String],
) -> SessionOptions {
    let is_set = |key| settings.iter().any(|it| it.split('=').next().map(str::trim) == Some(key));
    let (config, mut options) = (runtime.config(), SessionOptions::default());
    let latest = exec.continue_latest.then_some(Resume::Latest);
    options.resume =
        exec.session_id.clone().map(Resume::Id).or(latest).or(exec.fork.clone().map(Resume::Fork));
    options.budget = exec.limits.budget();
    options.worktree = exec.worktree;
    options.cwd = exec.cwd.clone();
    options.auto = exec.auto;
    options.model = exec.model.clone().or(config.model.clone().filter(|_| is_set("model")));
    options.tool_mode = exec.tool_mode.or(config.tool_mode.filter(|_| is_set("tool_mode")));
    options.effort =
        exec.reasoning_effort.or(config.reasoning_effort.filter(|_| is_set("reasoning_effort")));
    options
}

/// Runs `session` to its end and closes it, showing what happens on the way.
pub(crate) async fn drive(
    session: SessionHandle,
    prompt: Option<Prompt>,
    format: Format,
    mut progress: Option<&mut Progress>,
    interruption: &Interruption,
) -> Result<(RunResult, Closed), CliError> {
    progress.iter_mut().for_each(|progress| progress.open(&session));
    let mut updates = session.subscribe(Cursor::Now).await?;
    let (running, interruption) = (session.clone(), interruption.clone());
    let result = tokio::spawn(async move {
        let mut result = std::pin::pin!(async {
            match prompt {
                Some(prompt) => running.run(prompt).await,
                None => running.finish().await,
            }
        });
        let result = match interruption.unless(&mut result).await {
            Some(result) => result,
            None => {
                running.interrupt();
                result.await
            }
        };
        let closed = running.stop().await.unwrap_or_default();
        result.map(|result| (result, closed))
    });
    loop {
        let update = match progress.as_deref_mut() {
            Some(progress) => progress.while_waiting(updates.next()).await?,
            None => updates.next().await?,
        };
        let Some(update) = update else { break };
        progress.iter_mut().for_each(|progress| progress.show(&update));
        if let (Format::Json, Update::Record(record)) = (format, &update)
            && let Event::Warning { message } = &record.event
        {
            output::warn(message);
        }
        let event =
            (format == Format::StreamJson).then(|| output::event_json(&update, session.id()));
        // With nobody left to read the events, nobody wants the run.
        if event.flatten().is_some_and(|event| output::print_json(&event).is_err()) {
            session.interrupt();
        }
    }
    Ok(result.await.unwrap_or(Err(troupe_actors::Error::Gone))?)
}
