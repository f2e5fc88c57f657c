//! What the model is told of its background jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use troupe_core::state::{Job, JobStatus};
use troupe_core::{CallId, Digest, JobId, Output, Payload, Timestamp, script_status_line, text};

use super::running_call::RunningCall;
use crate::context::Context;

/// How much of each job's output the model is shown after a long sleep.
const OUTPUT_TAIL_CHARS: usize = 500;

const QUEUED_NOTE: &str = "This command is queued: `ulimit -n` or `ulimit -u` leaves it no room \
                           until other background commands end.";

/// The result of a call that goes on as `job`.
pub(super) fn job_started(
    call: CallId,
    running_call: &RunningCall,
    job: JobId,
    is_queued: bool,
    context: &Context,
) -> Output {
    let summary = format!("running as job {job}");
    let agent = context.state().agents.for_call(call);
    let log = context.environment.log_path(call);
    // The job's id differs each time, and must not hide that the model repeats itself.
    let started = |text: String| Output { repeat_key: Some(Digest::of("")), ..Output::text(text) };

    let mut output = if call.parent().is_some() {
        let value = match agent {
            Some(agent) => json!({"job": job, "session_id": agent}),
            None => json!({"job": job}),
        };
        Output { value: Some(Payload::Inline(value)), ..Output::default() }
    } else if let Some(agent) = agent {
        started(format!("Started as job {job}; session_id: {agent}"))
    } else if let Some(script) = &running_call.script {
        let status = script_status_line(&format!("still {summary}"), script.calls_made, &log);
        unread_output(call, context, |printed| format!("{printed}{}{status}", script.remark))
    } else {
        started(format!("Started as job {job}; log: {}", log.display()))
    };
    if is_queued {
        output.text = format!("{}\n{QUEUED_NOTE}", output.text).trim_start().into();
    }
    Output { summary, changed: true, ..output }
}

/// The report on one job, or the list of all jobs. The id is given back if the report is that job's
/// final result.
pub(super) fn job_report(
    id: Option<JobId>,
    running: &BTreeMap<CallId, RunningCall>,
    context: &Context,
) -> (Output, Option<JobId>) {
    let Some(id) = id else { return (job_list("", context), None) };
    let Some(job) = context.state().jobs.get(id) else {
        let list = job_list(&format!("There is no job {id}.\n"), context);
        return (Output { is_error: true, ..list }, None);
    };

    match (&job.status, running.get(&job.call)) {
        (JobStatus::Ended(result), _) => {
            let output = Output {
                images: result.images.clone(),
                repeat_key: Some(result.repeat_key(job.call)),
                ..Output::text(job.format_result(&result.text))
            };
            (output, Some(id))
        }
        (JobStatus::Running, Some(running_call)) => {
            let heading = describe_running(job, running_call, context.now.timestamp);
            let output = unread_output(job.call, context, |printed| match printed {
                "" => format!("{heading}\n(no new output)"),
                _ => format!("{heading}\n{printed}"),
            });
            (output, None)
        }
        _ => {
            let heading = job.describe(context.now.timestamp);
            (Output::text(format!("{heading}\nYou have had its result.")), None)
        }
    }
}

/// Each running job with the end of its output, for a model that has slept for long.
pub(super) fn running_jobs(running: &BTreeMap<CallId, RunningCall>, context: &Context) -> String {
    let now = context.now.timestamp;
    let mut lines = Vec::new();
    for job in context.state().jobs.running() {
        let Some(running_call) = running.get(&job.call) else {
            lines.push(job.describe(now));
            continue;
        };
        let mut line = describe_running(job, running_call, now);
        let tail = context.environment.peek_output(job.call, OUTPUT_TAIL_CHARS);
        if !tail.is_empty() {
            line += &format!("; its output ends:\n{}", tail.trim_end());
        }
        lines.push(line);
    }
    text::clip(&lines.join("\n"), context.limits().output_chars.get())
}

fn job_list(heading: &str, context: &Context) -> Output {
    let jobs = context.state().jobs.all();
    let list_at = |time| Vec::from_iter(jobs.iter().map(|job| job.describe(time))).join("\n");
    let list =
        if jobs.is_empty() { "There are no jobs.".into() } else { list_at(context.now.timestamp) };
    let list = text::clip(&list, context.limits().output_chars.get());
    // Running times differ each time, and must not hide that the model repeats itself.
    let without_times = Digest::of(list_at(Timestamp::default()));
    Output { repeat_key: Some(without_times), ..Output::text(format!("{heading}{list}")) }
}

/// The line says if a silent Script is only asleep.
fn describe_running(job: &Job, running_call: &RunningCall, now: Timestamp) -> String {
    let mut line = job.describe(now);
    if let Some(script) = &running_call.script {
        let sleep_left = Duration::from_secs(script.sleeps_until.since(now).as_secs());
        if !sleep_left.is_zero() {
            line += &format!("; it sleeps for another {}", humantime::format_duration(sleep_left));
        }
    }
    line
}

/// The output of a running call since it was last read, inside the text that `describe` makes of it.
fn unread_output(call: CallId, context: &Context, describe: impl FnOnce(&str) -> String) -> Output {
    let (printed, bytes_read) = context.environment.take_output(call).unwrap_or_else(|| {
        let read_before_replay = context.state().scripts.get(&call).map(|script| script.read);
        (String::new(), read_before_replay.unwrap_or_default())
    });
    Output {
        repeat_key: Some(Output::text(&printed).repeat_key(call)),
        read_up_to: Some((call, bytes_read)),
        ..Output::text(describe(&printed))
    }
}
