//! `troupe exec`: one run, from a prompt to an exit code.

use std::io::Write;
use std::process::ExitCode;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::json;
use troupe_actors::{Cursor, Event, Outcome, Resume, RunResult, SessionOptions};
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{Cause, Context, Fault, Prompt, Ran, Update};

use crate::args::{Exec, Format};
use crate::backend::{self, Backend};
use crate::console;
use crate::error::CliError;
use crate::progress::Progress;
use crate::signals::Interruption;
use crate::{input, output};

pub(crate) async fn run(exec: Exec, settings: &[String]) -> Result<ExitCode, CliError> {
    let schema = exec.output_schema.as_deref().map(input::schema).transpose()?;
    let given = input::given(&exec)?;
    let is_stdin_open = given.is_stdin_open;
    let prompt = match (given.into_prompt(&exec)?.map(Prompt::from), schema) {
        (Some(prompt), schema) => Some(Prompt { schema: schema.map(|it| json!(it)), ..prompt }),
        (None, Some(_)) => return Err(CliError::Usage(
            "--output-schema needs a prompt; a run that is finished keeps the schema that it had"
                .into(),
        )),
        (None, None) => None,
    };
    let backend = Backend::reach(exec.place, context(&exec, settings)).await?;
    let interruption = backend.interruption()?;
    let session = match interruption.unless(backend.client.open(session_options(&exec))).await {
        Some(Ok(session)) => session,
        Some(Err(fault)) => return Err(backend.explain(fault).await),
        None => {
            backend.leave().await;
            return Err(CliError::Interrupted);
        }
    };
    session.opened.warnings.iter().for_each(output::warn);
    let format = exec.output_format;
    if exec.place.detach {
        return detach(&session, prompt, format).await;
    }
    let mut progress = (format == Format::Text).then(Progress::on_stderr);
    let late_input = is_stdin_open.then(|| input::LateInput::forward_to(&session));
    let mut result =
        drive(&backend, &session, prompt, format, progress.as_mut(), &interruption).await;
    if let (Some(late_input), Ok(result)) = (late_input, &mut result) {
        late_input.check(result).await;
    }
    // A worktree must be settled for the result to name its branch, whoever else is watching.
    let closed =
        if exec.worktree { session.stop().await.map(Some) } else { session.release().await };
    let (result, kept) = (result?, closed.ok().flatten().and_then(|closed| closed.kept));
    let code = output::finish(&result, kept.as_ref(), format);
    progress.iter_mut().for_each(|progress| progress.close(&result, kept.as_ref()));
    code
}

pub(crate) fn context(exec: &Exec, settings: &[String]) -> Context {
    backend::context(settings, exec.trust, &exec.servers.mcp_config)
}

pub(crate) fn session_options(exec: &Exec) -> SessionOptions {
    let mut options = SessionOptions::default().budget(exec.limits.budget());
    let latest = exec.continue_latest.then_some(Resume::Latest);
    options.resume =
        exec.session_id.clone().map(Resume::Id).or(latest).or(exec.fork.clone().map(Resume::Fork));
    (options.cwd, options.worktree, options.auto) = (exec.cwd.clone(), exec.worktree, exec.auto);
    (options.model, options.effort) = (exec.model.clone(), exec.reasoning_effort);
    options.tool_mode = exec.tool_mode;
    options.lift_restrictions = exec.lift_restrictions;
    options
}

/// Without a prompt: attaches to the run under way, gives the result of one that is done, or else
/// finishes the one that was cut short.
async fn begin(
    session: &Session,
    prompt: Option<Prompt>,
) -> BoxFuture<'static, Result<Ran, Fault>> {
    let ended = || Cause::Gone.because("the run ended before this could attach to it");
    match prompt {
        Some(mut prompt) => {
            prompt.attach_named_skill(&session.opened.skills);
            session.run(prompt).boxed()
        }
        None if session.opened.is_running => {
            session.wait().map(move |it| it?.ok_or_else(ended)).boxed()
        }
        None => match session.wait().await {
            Ok(Some(ran)) if ran.result.outcome == Outcome::Done => ready(Ok(ran)).boxed(),
            _ => session.finish().boxed(),
        },
    }
}

/// Sees a run to its end, showing what happens on the way.
pub(crate) async fn drive(
    backend: &Backend,
    session: &Session,
    prompt: Option<Prompt>,
    format: Format,
    mut progress: Option<&mut Progress>,
    interruption: &Interruption,
) -> Result<RunResult, CliError> {
    progress.iter_mut().for_each(|progress| progress.open(&session.opened, backend.is_daemon()));
    let (updates, running) = (session.subscribe(Cursor::Now, false), session.clone());
    let mut run =
        interruption.see_through(begin(session, prompt).await, move || running.interrupt());
    let (mut updates, mut ran) = (updates.await?, None::<Ran>);
    let mut seq = updates.began_at();
    while ran.as_ref().is_none_or(|ran| seq < ran.seq) {
        let next = async {
            match progress.as_deref_mut() {
                Some(progress) => progress.while_waiting(updates.next()).await,
                None => updates.next().await,
            }
        };
        let update = tokio::select! {
            biased;
            update = next => update,
            ended = &mut run, if ran.is_none() => {
                ran = Some(ended?);
                continue;
            }
        };
        let update = match update {
            Ok(Some(update)) => update,
            // The run's own answer says why.
            Ok(None) | Err(Fault { data: Cause::Gone, .. }) => break,
            Err(fault) => return Err(fault.into()),
        };
        seq = update.seq().unwrap_or(seq);
        progress.iter_mut().for_each(|progress| progress.show(&update));
        match (format, &update) {
            (Format::Json, Update::Record(it)) if let Event::Warning { message } = &it.event => {
                output::warn(message)
            }
            (Format::StreamJson, _) => match output::print_event(&update, session.id()) {
                // The same signal has stopped the run.
                Err(error) if console::was_interrupted(&error) => {}
                Err(error) if backend.is_daemon() => {
                    return Err(CliError::Io("cannot write the output; the run goes on", error));
                }
                // With nobody left to read the events, nobody wants the run.
                Err(_) => session.interrupt(),
                Ok(()) => {}
            },
            _ => {}
        }
    }
    Ok(if let Some(ran) = ran { ran } else { run.await? }.result)
}

/// Returns once the journal has the prompt, so that a crash from then on cannot lose it.
async fn detach(
    session: &Session,
    prompt: Option<Prompt>,
    format: Format,
) -> Result<ExitCode, CliError> {
    let (id, has_prompt) = (session.id(), prompt.is_some());
    let (updates, run) = (session.subscribe(Cursor::Now, false), begin(session, prompt).await);
    let begun = async {
        let mut updates = updates.await?;
        while (has_prompt || !session.opened.is_running)
            && let Some(update) = updates.next().await?
        {
            let Update::Record(record) = update else { continue };
            match record.event {
                // One that is running will refuse the prompt, and this is somebody else's.
                Event::Prompt { .. } if !session.opened.is_running => break,
                Event::RunStarted { .. } if !has_prompt => break,
                _ => {}
            }
        }
        Ok::<_, Fault>(())
    };
    tokio::select! {
        biased;
        begun = begun => begun?,
        ran = run => {
            let result = ran?.result;
            if result.tally.turns == 0 || !has_prompt {
                return output::finish(&result, None, format);
            }
        }
    }
    let _ =
        writeln!(console::stderr(), "It runs in the daemon. To attach: troupe --daemon -s {id}");
    output::ignore_closed_pipe(match format {
        Format::Text => writeln!(console::stdout(), "{id}"),
        _ => output::print_json(&json!({"type": "detached", "session_id": id})),
    })?;
    Ok(ExitCode::SUCCESS)
}
