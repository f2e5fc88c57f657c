//! What the model and its Scripts are told of background jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use troupe_core::state::{Job, JobStatus};
use troupe_core::{
    CallId, Digest, JobId, KILLED_COMMAND_MESSAGE, Output, Payload, TerminalReport, Timestamp,
    ended_job_message, script_status_line, text,
};

use super::running_call::RunningCall;
use crate::context::Context;

/// How much of each job's output the model is shown after a long sleep.
const OUTPUT_TAIL_CHARS: usize = 500;

const STOPPED_COMMAND_LINE: &str = "[stopped; its processes were killed]";
const QUEUED_NOTE: &str = "This command is queued: `ulimit -n` or `ulimit -u` leaves it no room \
                           until other background commands end.";

/// The result of a call of `Jobs`.
pub(super) struct JobReport {
    pub(super) output: Output,
    /// The job whose final result this is.
    pub(super) delivers: Option<JobId>,
}

impl From<Output> for JobReport {
    fn from(output: Output) -> Self {
        Self { output, delivers: None }
    }
}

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

/// The result of a call whose command goes on as `job` on a terminal, or has already ended there.
pub(super) fn terminal_started(
    call: CallId,
    job: JobId,
    report: TerminalReport,
    context: &Context,
) -> Output {
    let status_line = report.status_line(job);
    let output = if call.parent().is_some() {
        // A Script may print only the output, and the model must still learn of a failure.
        let has_failed = report.has_ended() && report.status != "exit 0";
        let note = if has_failed || !report.notes.is_empty() { status_line } else { String::new() };
        let printed = masked(&report.output, context);
        let value = json!({"job": job, "status": report.status, "output": printed});
        Output { text: note, ..for_script(value, Output::default()) }
    } else {
        let repeat_key = Some(Digest::of(&report.output));
        Output { repeat_key, ..Output::text(report.output + &status_line) }
    };
    Output { summary: format!("running as job {job}"), changed: true, ..output }
}

/// The result of a job that failed with `output` only because it was told to stop.
pub(super) fn stopped_job(output: Output) -> Output {
    let text = match output.text.strip_prefix(KILLED_COMMAND_MESSAGE) {
        Some(printed) => format!("{printed}\n{STOPPED_COMMAND_LINE}"),
        None => output.text + "\n[stopped]",
    };
    let text = text.trim_start_matches('\n').into();
    Output { is_error: false, unknown: false, summary: Job::STOPPED.into(), text, ..output }
}

/// The result of a call that was cancelled because its Script was told to stop.
pub(super) fn stopped_call(output: Output) -> Output {
    let Some(printed) = output.text.strip_prefix(KILLED_COMMAND_MESSAGE) else { return output };
    let text = format!("The command was stopped with its Script.{printed}");
    Output { summary: Job::STOPPED.into(), text, ..output }
}

/// The report for `call` on the job `id`, with the output that has not been read.
pub(super) fn one_job(
    call: CallId,
    id: JobId,
    running: &BTreeMap<CallId, RunningCall>,
    context: &Context,
) -> JobReport {
    let Some(job) = context.state().jobs.get(id) else { return no_such_job(id, context) };
    let status = job.short_status();

    let (output, printed) = match (&job.status, running.get(&job.call)) {
        (JobStatus::Ended(result) | JobStatus::Excerpted(result), _) => {
            let output = Output {
                images: result.images.clone(),
                repeat_key: Some(result.repeat_key(job.call)),
                ..Output::text(job.format_result(&result.text))
            };
            (output, without_status_line(&result.text, status).to_owned())
        }
        (JobStatus::Running, Some(running_call)) => {
            let heading = describe_running(job, running_call, context.now.timestamp);
            let mut unread = String::new();
            let output = unread_output(job.call, context, |printed| {
                unread = printed.into();
                let shown = if printed.is_empty() { "(no new output)" } else { printed };
                format!("{heading}\n{shown}")
            });
            (output, unread)
        }
        _ => {
            let heading = job.describe(context.now.timestamp);
            (Output::text(format!("{heading}\nYou have had its result.")), String::new())
        }
    };

    let delivers = matches!(job.status, JobStatus::Ended(_)).then_some(id);
    if call.parent().is_none() {
        return JobReport { output, delivers };
    }
    let value = json!({"status": status, "output": masked(&printed, context)});
    let output = Output { summary: format!("{id}: {status}"), ..for_script(value, output) };
    JobReport { output, delivers }
}

/// The report for a call that waited for any job, of which `ended` has ended.
pub(super) fn any_job(
    call: CallId,
    ended: Option<JobId>,
    running: &BTreeMap<CallId, RunningCall>,
    context: &Context,
) -> JobReport {
    match ended {
        Some(id) => {
            let mut report = one_job(call, id, running, context);
            if let Some(Payload::Inline(value)) = &mut report.output.value {
                value["job"] = json!(id);
            }
            report
        }
        None if call.parent().is_some() => {
            for_script(Value::Null, Output::text("no job has ended")).into()
        }
        None => list(call, context),
    }
}

/// The list of all jobs, for `call`.
pub(super) fn list(call: CallId, context: &Context) -> JobReport {
    if call.parent().is_none() {
        return job_list("", context).into();
    }
    let jobs = context.state().jobs.all();
    let entry = |job: &Job| json!({"job": job.id, "label": masked(&job.label, context), "status": job.short_status()});
    for_script(jobs.iter().map(entry).collect(), Output::text(text::count(jobs.len(), "job")))
        .into()
}

/// The error for input to the job `id`, which is not running. It holds any unread result.
pub(super) fn refused_input(id: JobId, context: &Context) -> JobReport {
    let Some(job) = context.state().jobs.get(id) else { return no_such_job(id, context) };
    let message = ended_job_message(id, job.short_status());
    match &job.status {
        JobStatus::Ended(result) => {
            let output = Output::error(format!("{message}\n{}", result.text));
            JobReport { output, delivers: Some(id) }
        }
        _ => Output::error(message).into(),
    }
}

/// The result of a Script's wait for `job`, or for any job, when the Script itself is over.
pub(super) fn abandoned_wait(job: Option<JobId>) -> JobReport {
    let value = job.map_or(Value::Null, |_| json!({"status": Job::RUNNING, "output": ""}));
    for_script(value, Output::text("the Script ended first")).into()
}

fn no_such_job(id: JobId, context: &Context) -> JobReport {
    Output { is_error: true, ..job_list(&format!("There is no job {id}.\n"), context) }.into()
}

/// Makes `output` into a result that gives a Script `value`, and the model nothing.
fn for_script(value: Value, output: Output) -> Output {
    let Output { summary, read_up_to, .. } = output;
    Output { summary, read_up_to, value: Some(Payload::Inline(value)), ..Output::default() }
}

fn masked(text: &str, context: &Context) -> String {
    let mut text = text.to_owned();
    context.environment.mask_secrets(&mut text);
    text
}

/// A job's result without its last line, if that line says no more than `status` does.
fn without_status_line<'a>(text: &'a str, status: &str) -> &'a str {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    let is_redundant = last_line == format!("[{status}]") || last_line == STOPPED_COMMAND_LINE;
    if is_redundant { &text[..text.len() - last_line.len()] } else { text }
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
