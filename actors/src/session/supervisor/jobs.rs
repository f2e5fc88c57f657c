//! Background work: turning a call into a job, the `Jobs` tool, and waking the model.

use std::time::Duration;

use serde_json::{Value, json};
use troupe_core::state::{JobStatus, Phase};
use troupe_core::{CallId, Digest, Event, JobId, Output, Payload, Timestamp, rules, text};
use troupe_tools::control::{JOBS, JobsRequest, SCRIPT};

use super::work::{Pulse, Wait, Worker};
use super::{Handled, Supervision};
use crate::calls::status_line;
use crate::session::watchdog::Alarm;

/// How long the model still waits for a Script that is over but for calls it did not await.
const LINGER: Duration = Duration::from_secs(2);
/// How long one job's end waits for others, so that they share a wake.
const GATHER: Duration = Duration::from_millis(500);
/// A shorter wait is a poll, and counts as a repeat.
const SHORTEST_BLOCK: Duration = Duration::from_secs(1);
/// A Script that sleeps for longer is taken to be waiting for ever, as with `sleep(Infinity)`.
const LONGEST_SLEEP: Duration = Duration::from_hours(7 * 24);
/// How much of each job's output a long sleep is woken with.
const PEEK_CHARS: usize = 500;

impl Supervision {
    /// Answers the caller with a job's id, and lets the call go on.
    pub(super) fn detach(&mut self, call: CallId, wake: bool) -> Handled {
        self.detach_with_note(call, wake, "")
    }

    /// The same, and tells the model `note` too.
    pub(super) fn detach_with_note(&mut self, call: CallId, wake: bool, note: &str) -> Handled {
        let state = self.log.state();
        let Some(worker) = self.work.running.get(&call).filter(|_| state.is_open(call)) else {
            return Ok(());
        };
        let known = state.jobs.of_call(call).map(|job| job.id);
        let (job, tool, label) =
            (known.unwrap_or(state.jobs.next_id()), worker.tool.clone(), worker.label.clone());
        let summary = format!("running as job {job}");
        let agent = state.agents.of_call(call);
        let mut output = if call.parent().is_some() {
            let value =
                agent.map_or(json!({"job": job}), |id| json!({"job": job, "session_id": id}));
            Output { value: Some(Payload::Inline(value)), ..Output::default() }
        } else if let Some(agent) = agent {
            let text = format!("Started as job {job}; session_id: {agent}");
            Output { gist: Some(Digest::of("")), ..Output::text(text) }
        } else if tool == SCRIPT {
            let status = status_line(&format!("still {summary}"), worker.calls, &worker.capture);
            so_far(call, worker, |printed| format!("{printed}{}{status}", worker.remark))
        } else {
            let text = format!("Started as job {job}; log: {}", worker.capture.path().display());
            Output { gist: Some(Digest::of("")), ..Output::text(text) }
        };
        if !note.is_empty() {
            output.text = format!("{}\n{note}", output.text).trim_start().into();
        }
        if known.is_none() {
            self.record(Event::JobStarted { job, call, label, wake })?;
        }
        self.give_result(call, tool, Output { summary, changed: true, ..output })
    }

    pub(super) fn lingering(&mut self, call: CallId, remark: String) -> Handled {
        if let Some(worker) = self.work.running.get_mut(&call) {
            worker.remark = remark + "\n";
            self.set_alarm(Alarm::Patience(call), LINGER);
        }
        Ok(())
    }

    /// A Script waits for nothing but a timer. Short sleeps are how it polls, and are no progress.
    pub(super) fn script_sleeps(&mut self, call: CallId, until: Timestamp) {
        let length = until.since(self.services.clock.now());
        if let Some(worker) = self.work.running.get_mut(&call)
            && (self.services.config.limits.sleep..=LONGEST_SLEEP).contains(&length)
        {
            worker.sleeps_until = until;
        }
    }

    /// Ends every call of `Jobs` that waits.
    pub(super) fn stop_all_waiting(&mut self) -> Handled {
        let waiting = Vec::from_iter(self.work.waits.keys().copied());
        waiting.into_iter().try_for_each(|call| {
            self.clear_alarm(Alarm::Patience(call));
            self.stop_waiting(call)
        })
    }

    /// A Script whose sub-agents wait for their provider is not slow, and telling the model costs a turn.
    pub(super) fn out_of_patience(&mut self, call: CallId) -> Handled {
        if self.is_clock_stopped() && self.work.running.contains_key(&call) {
            self.set_alarm(Alarm::Patience(call), self.services.config.limits.script_wait);
            return Ok(());
        }
        self.stop_waiting(call)
    }

    /// Gives the model what there is so far of a Script or a job that it is waiting for.
    pub(super) fn stop_waiting(&mut self, call: CallId) -> Handled {
        match self.work.waits.remove(&call) {
            Some(wait) => {
                let (mut output, delivers) = self.news_of(wait.job);
                if self.has_progressed(&wait.pulse) || self.was_suspended_during(&wait) {
                    output.gist = Some(Digest::of(call.to_string()));
                } else if wait.patience >= SHORTEST_BLOCK {
                    output.waited = true;
                    self.work.last_vain_wait = Some(self.services.clock.now());
                }
                self.record(Event::ToolResult { call, tool: JOBS.into(), output, delivers })
            }
            None if self.is_working() => self.detach(call, true),
            None => Ok(()),
        }
    }

    /// The rules time a run of vain waits by the clock, so one that the process was away for must
    /// start the count again.
    fn was_suspended_during(&self, wait: &Wait) -> bool {
        let is_in_a_run = self.log.state().run.waiting_since.is_some();
        let since = self.work.last_vain_wait.filter(|_| is_in_a_run).unwrap_or(wait.began);
        let expected = wait.patience.saturating_add(self.services.config.limits.sleep);
        self.services.clock.now().since(since) > expected
    }

    fn begin_wait(&mut self, call: CallId, job: Option<JobId>, patience: Duration) {
        let wait = Wait { job, pulse: self.pulse(), began: self.services.clock.now(), patience };
        self.work.waits.insert(call, wait);
    }

    pub(super) fn call_jobs(&mut self, call: CallId, input: Value) -> Handled {
        let jobs = &self.log.state().jobs;
        let running = |id| jobs.running().find(|job| job.id == id).map(|job| job.call);
        let is_news = jobs.undelivered().next().is_some();
        match JobsRequest::parse(input) {
            Err(error) => self.give_result(call, JOBS.into(), Output::error(error.to_string())),
            Ok(JobsRequest::List) => self.report_on(call, None),
            Ok(JobsRequest::Stop(id)) if let Some(target) = running(id) => {
                self.begin_wait(call, Some(id), Duration::MAX);
                self.cancel(target)
            }
            Ok(JobsRequest::Wait(Some(id), _)) if running(id).is_none() => {
                self.report_on(call, Some(id))
            }
            Ok(JobsRequest::Wait(None, _)) if is_news || jobs.running().next().is_none() => {
                let first = jobs.undelivered().next().map(|(job, _)| job.id);
                self.report_on(call, first)
            }
            Ok(JobsRequest::Wait(id, patience)) => {
                self.begin_wait(call, id, patience);
                self.set_alarm(Alarm::Patience(call), patience);
                Ok(())
            }
            Ok(JobsRequest::Output(id) | JobsRequest::Stop(id)) => self.report_on(call, Some(id)),
        }
    }

    fn report_on(&mut self, call: CallId, id: Option<JobId>) -> Handled {
        let (output, delivers) = self.news_of(id);
        self.record(Event::ToolResult { call, tool: JOBS.into(), output, delivers })
    }

    /// The news of one job, or the list of all; and the job, if that is its final result.
    fn news_of(&self, id: Option<JobId>) -> (Output, Option<JobId>) {
        let (jobs, now) = (&self.log.state().jobs, self.services.clock.now());
        let list = |heading: &str| {
            let at =
                |now| Vec::from_iter(jobs.all().iter().map(|job| job.describe(now))).join("\n");
            let list = if jobs.all().is_empty() { "There are no jobs.".into() } else { at(now) };
            let list = text::clip(&list, self.services.config.limits.output_chars.get());
            let untimed = Digest::of(at(Timestamp::default()));
            Output { gist: Some(untimed), ..Output::text(format!("{heading}{list}")) }
        };
        let job = match id.map(|id| jobs.get(id).ok_or(id)) {
            Some(Ok(job)) => job,
            Some(Err(id)) => {
                return (
                    Output { is_error: true, ..list(&format!("There is no job {id}.\n")) },
                    None,
                );
            }
            None => return (list(""), None),
        };
        match (&job.status, self.work.running.get(&job.call)) {
            (JobStatus::Ended(output), _) => {
                let (images, gist) = (output.images.clone(), Some(output.gist(job.call)));
                (Output { images, gist, ..Output::text(job.report(&output.text)) }, id)
            }
            (JobStatus::Running, Some(worker)) => {
                let tell = |news: &str| {
                    format!(
                        "{}{}\n{}",
                        job.describe(now),
                        sleep_left(worker, now),
                        if news.is_empty() { "(no new output)" } else { news }
                    )
                };
                (so_far(job.call, worker, tell), None)
            }
            _ => (Output::text(format!("{}\nYou have had its result.", job.describe(now))), None),
        }
    }

    pub(super) fn job_ended(&mut self, job: JobId, output: Output) -> Handled {
        self.record(Event::JobEnded { job, output })?;
        let waiting = self.work.waits.extract_if(.., |_, wait| wait.job.is_none_or(|it| it == job));
        for (call, _) in Vec::from_iter(waiting) {
            self.clear_alarm(Alarm::Patience(call));
            self.report_on(call, Some(job))?;
        }
        if self.log.state().jobs.running().any(|job| job.wake) {
            self.set_alarm(Alarm::Wake, GATHER);
            return Ok(());
        }
        self.wake()
    }

    pub(super) fn wake(&mut self) -> Handled {
        if !matches!(self.log.state().phase, Phase::Asleep(_)) || !self.is_working() {
            return Ok(());
        }
        self.decide(|situation| rules::wake(situation).unwrap_or_default())
    }

    pub(super) fn overslept(&mut self, since: u64) -> Handled {
        if self.log.state().phase != Phase::Asleep(since) || !self.is_working() {
            return Ok(());
        }
        let (jobs, now) = (self.log.state().jobs.running(), self.services.clock.now());
        let lines = jobs.map(|job| {
            let Some(worker) = self.work.running.get(&job.call) else { return job.describe(now) };
            let line = job.describe(now) + &sleep_left(worker, now);
            match worker.capture.peek(PEEK_CHARS) {
                end if end.is_empty() => line,
                end => format!("{line}; its output ends:\n{}", end.trim_end()),
            }
        });
        let report = text::clip(
            &Vec::from_iter(lines).join("\n"),
            self.services.config.limits.output_chars.get(),
        );
        let progress = self.has_progressed(&self.work.pulse_at_sleep);
        self.decide(|it| {
            rules::wake(it).unwrap_or_else(|| rules::after_long_sleep(it, progress, &report))
        })
    }

    /// How far along the work is that the run waits for.
    pub(super) fn pulse(&self) -> Pulse {
        let jobs = &self.log.state().jobs;
        self.work
            .pulse(self.services.clock.now(), |call| jobs.of_call(call).is_none_or(|job| job.wake))
    }

    fn has_progressed(&self, earlier: &Pulse) -> bool {
        self.pulse().iter().any(|(call, now)| earlier.get(call).is_some_and(|then| now > then))
    }
}

/// Tells the model that a silent Script is only asleep.
fn sleep_left(worker: &Worker, now: Timestamp) -> String {
    match worker.sleeps_until.since(now).as_secs() {
        0 => String::new(),
        seconds => {
            format!(
                "; it sleeps for another {}",
                humantime::format_duration(Duration::from_secs(seconds))
            )
        }
    }
}

/// The output of a running call since it was last read, inside the words that `tell` gives it.
fn so_far(call: CallId, worker: &Worker, tell: impl FnOnce(&str) -> String) -> Output {
    let (news, length) = worker.capture.take_up_to();
    let gist = Some(Output::text(&news).gist(call));
    Output { gist, read_up_to: Some((call, length)), ..Output::text(tell(&news)) }
}
