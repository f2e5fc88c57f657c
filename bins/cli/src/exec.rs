//! `troupe exec`: one run, from a prompt to an exit code.

use std::io::IsTerminal;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use troupe_actors::{
    Resume, RunResult, Runtime, RuntimeOptions, SessionHandle, SessionOptions, text,
};

use crate::args::{Exec, Format};
use crate::error::CliError;
use crate::progress::Progress;
use crate::{input, output};

pub(crate) async fn run(exec: Exec, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let prompt = input::prompt(&exec)?;
    let session_options = session_options(&exec, &options, settings);
    let runtime = Runtime::start(options).await?;
    let session = runtime.open(session_options).await?;
    if session.damaged_lines() > 0 {
        let lines = text::count(session.damaged_lines(), "damaged line");
        output::warn(format_args!("skipped {lines} in the journal; every whole record was loaded"));
    }
    let format = exec.output_format;
    let mut progress = (format == Format::Text).then(Progress::on_stderr);
    let result = drive(session, prompt, format, progress.as_mut()).await?;
    let code = output::finish(&result, format);
    progress.iter_mut().for_each(|progress| progress.close(&result));
    code
}

/// The command line overrides what a stored session had, and the config file does not.
fn session_options(exec: &Exec, runtime: &RuntimeOptions, settings: &[String]) -> SessionOptions {
    let is_set = |key| settings.iter().any(|it| it.split('=').next().map(str::trim) == Some(key));
    let (config, mut options) = (runtime.config(), SessionOptions::default());
    let latest = exec.continue_latest.then_some(Resume::Latest);
    options.resume =
        exec.session_id.clone().map(Resume::Id).or(latest).or(exec.fork.clone().map(Resume::Fork));
    options.budget.cost = exec.max_cost;
    options.budget.tokens = exec.max_tokens;
    options.budget.turns = exec.max_turns;
    options.budget.time = exec.max_time;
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
    prompt: Option<String>,
    format: Format,
    mut progress: Option<&mut Progress>,
) -> Result<RunResult, CliError> {
    interrupt_on_signals(session.clone()).map_err(CliError::io("cannot listen for signals"))?;
    progress.iter_mut().for_each(|progress| progress.open(&session));
    let mut updates = session.subscribe().await?;
    let running = session.clone();
    let result = tokio::spawn(async move {
        let result = match prompt {
            Some(prompt) => running.run(prompt).await,
            None => running.finish().await,
        };
        running.close().await;
        result
    });
    loop {
        let update = match progress.as_deref_mut() {
            Some(progress) => progress.while_waiting(updates.next()).await?,
            None => updates.next().await?,
        };
        let Some(update) = update else { break };
        progress.iter_mut().for_each(|progress| progress.show(&update));
        let event =
            (format == Format::StreamJson).then(|| output::event_json(&update, session.id()));
        // With nobody left to read the events, nobody wants the run.
        if event.flatten().is_some_and(|event| output::print_json(&event).is_err()) {
            session.interrupt();
        }
    }
    Ok(result.await.unwrap_or(Err(troupe_actors::Error::Gone))?)
}

/// A supervisor kills what ignores an interrupt within seconds, so a second signal adds nothing.
fn interrupt_on_signals(session: SessionHandle) -> std::io::Result<()> {
    // `nohup` leaves no terminal on stderr, and listening for a hang-up would undo it.
    let hangup = std::io::stderr().is_terminal().then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()]
        .into_iter()
        .chain(hangup)
    {
        let (mut signals, session) = (signal(kind)?, session.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                session.interrupt();
            }
        });
    }
    Ok(())
}
