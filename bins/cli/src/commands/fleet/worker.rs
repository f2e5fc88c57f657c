//! `troupe fleet worker`: takes tasks from a NATS server, and runs them.

use troupe_actors::fleet::cluster::{WorkerEvent, WorkerOptions};
use troupe_actors::text;

use super::args::WorkerArgs;
use crate::backend::{Interruption, runtime};
use crate::error::CliError;
use crate::output::fleet_tasks::{result_summary, status_label, task_line};
use crate::output::style::{FAINT, WARN, paint};
use crate::output::{print_stderr_line, warn};

/// The first signal lets the running tasks finish. A second signal returns them to the queue.
pub(super) async fn run(args: WorkerArgs, settings: &[String]) -> Result<(), CliError> {
    // A worker has no `--trust`, which would run the hooks of any repository that a task names.
    let runtime_options = runtime::project_options(args.cwd.as_deref(), false, settings)?;
    let runtime_options = runtime::with_process_settings(args.servers.add_to(runtime_options));
    let mut options = WorkerOptions::default();
    options.slots = args.slots;
    options.lease = args.lease;
    options.auto = args.auto;
    options.cwd = args.cwd;
    options.name = args.name;

    let server = args.nats.server()?.redacted_url();
    let worker = args.nats.connect().await?.worker(runtime_options, options, print_event).await?;
    let first_signal = Interruption::on_any_signal()?;
    print_stderr_line(paint(FAINT, format_args!("worker {} · {server}", worker.describe())));
    let mut running = Box::pin(worker.run());
    if let Some(result) = first_signal.race(&mut running).await {
        return Ok(result?);
    }

    let second_signal = Interruption::on_any_signal()?;
    worker.drain();
    print_stderr_line(paint(
        WARN,
        "draining: it takes no more tasks; a second signal returns its running tasks to the queue",
    ));
    if let Some(result) = second_signal.race(&mut running).await {
        return Ok(result?);
    }

    worker.abort();
    Ok(running.await?)
}

fn print_event(event: WorkerEvent) {
    let (label, task, detail) = match event {
        WorkerEvent::Started(task, session) => ((FAINT, "started"), task, session.to_string()),
        WorkerEvent::Ended(task, report) => {
            (status_label(report.status), task, result_summary(&report, 100))
        }
        WorkerEvent::GivenUp(task) => {
            ((WARN, "given up"), task, "it is no longer this worker's".into())
        }
        WorkerEvent::Warning(message) => return warn(message),
        _ => return,
    };
    print_stderr_line(task_line(label, &text::first_line(&task, 100), &detail));
}
