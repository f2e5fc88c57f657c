//! `troupe exec`: one run, from a prompt to an exit code.

mod args;

use std::process::ExitCode;

pub(crate) use args::ExecArgs;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde_json::json;
use troupe_actors::{Cursor, Event, Outcome, RunResult, Schema};
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{Fault, FaultKind, Prompt, RunOutcome, Update};

use crate::backend::{Backend, Interruption};
use crate::error::CliError;
use crate::output::progress::Progress;
use crate::output::result::print_result;
use crate::output::{self, OutputFormat, console};
use crate::prompt::LateInput;

pub(crate) async fn run(args: ExecArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let schema = args.read_output_schema()?;
    let given = args.read_prompt()?;
    let prompt = build_prompt(&args, given.text, schema)?;
    let format = args.output_format;

    let backend = args.connect(settings).await?;
    let interruption = backend.listen_for_interruption()?;
    let session = match interruption.race(backend.client().open(args.session_options())).await {
        Some(Ok(session)) => session,
        Some(Err(fault)) => return Err(backend.explain_open_failure(fault).await),
        None => {
            backend.shut_down().await;
            return Err(CliError::Interrupted);
        }
    };
    session.opened.warnings.iter().for_each(output::warn);
    if args.backend.detach {
        return run_detached(&session, prompt, format).await;
    }

    let mut progress = (format == OutputFormat::Text).then(Progress::on_stderr);
    let late_input = given.is_stdin_open.then(|| LateInput::forward_to(&session));
    let mut result =
        run_to_end(&backend, &session, prompt, format, progress.as_mut(), &interruption).await;
    if let (Some(late_input), Ok(result)) = (late_input, &mut result) {
        late_input.finish(result).await;
    }

    // The result can name a worktree's branch only once the session has stopped, so a session
    // with a worktree is stopped even if another client is attached.
    let report = if args.worktree {
        session.stop().await.ok()
    } else {
        session.release().await.ok().flatten()
    };
    let kept = report.and_then(|report| report.kept);
    let result = result?;
    let code = print_result(&result, kept.as_ref(), format);
    if let Some(progress) = &mut progress {
        progress.print_result(&result, kept.as_ref());
    }
    code
}

/// Returns `None` if the session's last run is to be finished instead.
fn build_prompt(
    args: &ExecArgs,
    text: String,
    schema: Option<Schema>,
) -> Result<Option<Prompt>, CliError> {
    if !text.trim().is_empty() {
        let schema = schema.map(|schema| json!(schema));
        return Ok(Some(Prompt { schema, verify: args.verification(), ..text.into() }));
    }
    if !args.resumes_without_prompt() {
        return Err(CliError::usage(
            "the prompt is empty; give it as an argument, with -f FILE, or on stdin",
        ));
    }
    if schema.is_some() {
        return Err(CliError::usage(
            "--output-schema needs a prompt; a run that is finished keeps the schema that it had",
        ));
    }
    if args.verification().is_some() {
        return Err(CliError::usage(
            "--verify needs a prompt; a run that is finished keeps the command that it had",
        ));
    }
    Ok(None)
}

/// Starts a run, and returns a future of its end.
///
/// Without a prompt, this attaches to the run under way, repeats the result of a run that is done,
/// or else finishes the run that was cut short.
async fn start_run(
    session: &Session,
    prompt: Option<Prompt>,
) -> BoxFuture<'static, Result<RunOutcome, Fault>> {
    if let Some(mut prompt) = prompt {
        prompt.attach_named_skill(&session.opened.skills);
        return session.run(prompt).boxed();
    }
    if session.opened.is_running {
        let too_late =
            || FaultKind::Gone.with_message("the run ended before this could attach to it");
        return session.wait().map(move |ran| ran?.ok_or_else(too_late)).boxed();
    }
    match session.wait().await {
        Ok(Some(ran)) if ran.result.outcome == Outcome::Done => ready(Ok(ran)).boxed(),
        _ => session.finish().boxed(),
    }
}

/// Starts a run, and shows its updates until it ends.
pub(crate) async fn run_to_end(
    backend: &Backend,
    session: &Session,
    prompt: Option<Prompt>,
    format: OutputFormat,
    mut progress: Option<&mut Progress>,
    interruption: &Interruption,
) -> Result<RunResult, CliError> {
    if let Some(progress) = &mut progress {
        progress.print_heading(&session.opened, backend.is_daemon());
    }
    // The subscription is requested before the run, so that it misses no record.
    let updates = session.subscribe(Cursor::Now, false);
    let run = start_run(session, prompt).await;
    let interrupted_session = session.clone();
    let mut run = interruption.spawn_cancellable(run, move || interrupted_session.interrupt());
    let mut updates = updates.await?;

    // The run's result may arrive before its last records, which must still be shown.
    let mut ran: Option<RunOutcome> = None;
    let mut shown_seq = updates.began_at();
    while ran.as_ref().is_none_or(|ran| shown_seq < ran.seq) {
        let next_update = async {
            match progress.as_deref_mut() {
                Some(progress) => progress.while_waiting(updates.try_next()).await,
                None => updates.try_next().await,
            }
        };
        let update = tokio::select! {
            biased;
            update = next_update => update,
            result = &mut run, if ran.is_none() => {
                ran = Some(result?);
                continue;
            }
        };
        let update = match update {
            Ok(Some(update)) => update,
            // The run's own result says why the session has gone.
            Ok(None) | Err(Fault { data: FaultKind::Gone, .. }) => break,
            Err(fault) => return Err(fault.into()),
        };

        shown_seq = update.seq().unwrap_or(shown_seq);
        if let Some(progress) = &mut progress {
            progress.show(&update);
        }
        print_for_json_format(&update, format, backend, session)?;
    }

    match ran {
        Some(ran) => Ok(ran.result),
        None => Ok(run.await?.result),
    }
}

/// `stream-json` prints every update. `json` prints only warnings, on stderr.
fn print_for_json_format(
    update: &Update,
    format: OutputFormat,
    backend: &Backend,
    session: &Session,
) -> Result<(), CliError> {
    match (format, update) {
        (OutputFormat::Json, Update::Record(record))
            if let Event::Warning { message } = &record.event =>
        {
            output::warn(message)
        }
        (OutputFormat::StreamJson, _) => match output::print_update(update, session.id()) {
            Ok(()) => {}
            // The signal that cancelled the write has also stopped the run.
            Err(error) if console::was_interrupted(&error) => {}
            Err(error) if backend.is_daemon() => {
                return Err(CliError::Io("cannot write the output; the run goes on", error));
            }
            // Nobody is left to read the events, so nobody wants the run.
            Err(_) => session.interrupt(),
        },
        _ => {}
    }
    Ok(())
}

/// Returns once the journal has the prompt, so that a later crash cannot lose it.
async fn run_detached(
    session: &Session,
    prompt: Option<Prompt>,
    format: OutputFormat,
) -> Result<ExitCode, CliError> {
    let has_prompt = prompt.is_some();
    let was_running = session.opened.is_running;
    let updates = session.subscribe(Cursor::Now, false);
    let run = start_run(session, prompt).await;

    let started = async {
        let mut updates = updates.await?;
        if was_running && !has_prompt {
            return Ok(());
        }
        while let Some(update) = updates.try_next().await? {
            let Update::Record(record) = update else { continue };
            match record.event {
                // A running session refuses this prompt, so any prompt in it is another client's.
                Event::Prompt { .. } if !was_running => break,
                Event::RunStarted { .. } if !has_prompt => break,
                _ => {}
            }
        }
        Ok::<_, Fault>(())
    };
    tokio::select! {
        biased;
        started = started => started?,
        ran = run => {
            let result = ran?.result;
            if result.tally.turns == 0 || !has_prompt {
                return print_result(&result, None, format);
            }
        }
    }

    let id = session.id();
    output::print_stderr_line(format!("It runs in the daemon. To attach: troupe --daemon -s {id}"));
    if format == OutputFormat::Text {
        output::print_line(id.as_str())?;
    } else {
        let object = json!({"type": "detached", "session_id": id});
        output::ignore_closed_pipe(output::print_json(&object))?;
    }
    Ok(ExitCode::SUCCESS)
}
