//! Background work: turning a call into a job, the `Jobs` tool, and waking the model.

use std::time::Duration;

use serde_json::{Value, json};
use troupe_core::state::{JobStatus, Phase};
use troupe_core::{CallId, Event, JobId, Output, Payload, rules};
use troupe_tools::control::{JOBS, JobsRequest, SCRIPT};

use super::{Handled, Supervision};
use crate::script::status_line;
use crate::watchdog::Alarm;

/// How long the model still waits for a Script that is over but for calls it did not await.
const LINGER: Duration = Duration::from_secs(2);
/// How long one job's end waits for others, so that they share a wake.
const GATHER: Duration = Duration::from_millis(500);

impl Supervision {
    /// Answers the caller with a job's id, and lets the call go on.
    pub(super) fn detach(&mut self, call: CallId, wake: bool) -> Handled {
        let state = self.ledger.state();
        let Some(worker) = self.work.running.get(&call).filter(|_| state.is_open(call)) else {
            return Ok(());
        };
        let (job, tool, label) = (state.jobs.next_id(), worker.tool.clone(), worker.label.clone());
        let summary = format!("running as job {job}");
        let output = if call.parent().is_some() {
            Output { value: Some(Payload::Inline(json!({"job": job}))), ..Output::default() }
        } else if tool == SCRIPT {
            let status = status_line(&format!("still {summary}"), worker.calls, &worker.capture);
            Output::text(format!("{}{}{status}", worker.capture.take(), worker.remark))
        } else {
            Output::text(format!("Started as job {job}; log: {}", worker.capture.path().display()))
        };
        self.record(Event::JobStarted { job, call, label, wake })?;
        self.give_result(call, tool, Output { summary, changed: true, ..output })
    }

    pub(super) fn lingering(&mut self, call: CallId, remark: String) -> Handled {
        if let Some(worker) = self.work.running.get_mut(&call) {
            worker.remark = remark + "\n";
            self.set_alarm(Alarm::Patience(call), LINGER);
        }
        Ok(())
    }

    /// Gives the model what there is so far of a Script or a job that it is waiting for.
    pub(super) fn stop_waiting(&mut self, call: CallId) -> Handled {
        match self.work.waits.remove(&call) {
            Some(job) => self.report_on(call, job),
            None if self.is_working() => self.detach(call, true),
            None => Ok(()),
        }
    }

    pub(super) fn call_jobs(&mut self, call: CallId, input: Value) -> Handled {
        let jobs = &self.ledger.state().jobs;
        let running = |id| jobs.running().find(|job| job.id == id).map(|job| job.call);
        let is_news = jobs.undelivered().next().is_some();
        match JobsRequest::parse(input) {
            Err(error) => self.give_result(call, JOBS.into(), Output::error(error.to_string())),
            Ok(JobsRequest::List) => self.report_on(call, None),
            Ok(JobsRequest::Stop(id)) if let Some(target) = running(id) => {
                self.work.waits.insert(call, Some(id));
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
                self.work.waits.insert(call, id);
                self.set_alarm(Alarm::Patience(call), patience);
                Ok(())
            }
            Ok(JobsRequest::Output(id) | JobsRequest::Stop(id)) => self.report_on(call, Some(id)),
        }
    }

    /// Answers a call of `Jobs` with the news of one job, or with the list of all.
    fn report_on(&mut self, call: CallId, id: Option<JobId>) -> Handled {
        let (jobs, now) = (&self.ledger.state().jobs, self.shared.now());
        let list = || match jobs.all() {
            [] => "There are no jobs.".into(),
            all => Vec::from_iter(all.iter().map(|job| job.describe(now))).join("\n"),
        };
        let chars = self.shared.config.limits.output_chars.get();
        let list = || troupe_core::text::clip(&list(), chars);
        let mut delivers = None;
        let output = match (id, id.and_then(|id| jobs.get(id))) {
            (None, _) => Output::text(list()),
            (Some(id), None) => Output::error(format!("There is no job {id}.\n{}", list())),
            (Some(id), Some(job)) => match &job.status {
                JobStatus::Running => {
                    let news = self.work.running.get(&job.call).map(|it| it.capture.take());
                    let news = news.filter(|news| !news.is_empty());
                    let news = news.as_deref().unwrap_or("(no new output)");
                    Output::text(format!("{}\n{news}", job.describe(now)))
                }
                JobStatus::Ended(output) => {
                    delivers = Some(id);
                    Output {
                        images: output.images.clone(),
                        ..Output::text(job.report(&output.text))
                    }
                }
                JobStatus::Delivered(_) => {
                    let log = self.ledger.files().log(job.call, "log");
                    Output::text(format!(
                        "{}\nYou have had its result; log: {}",
                        job.describe(now),
                        log.display()
                    ))
                }
            },
        };
        self.record(Event::ToolResult { call, tool: JOBS.into(), output, delivers })
    }

    pub(super) fn job_ended(&mut self, job: JobId, output: Output) -> Handled {
        self.record(Event::JobEnded { job, output })?;
        let waiting = self.work.waits.extract_if(.., |_, wanted| wanted.is_none_or(|it| it == job));
        for (call, _) in Vec::from_iter(waiting) {
            self.clear_alarm(Alarm::Patience(call));
            self.report_on(call, Some(job))?;
        }
        if self.ledger.state().jobs.running().any(|job| job.wake) {
            self.set_alarm(Alarm::Wake, GATHER);
            return Ok(());
        }
        self.wake()
    }

    pub(super) fn wake(&mut self) -> Handled {
        if self.ledger.state().phase != Phase::Asleep || !self.is_working() {
            return Ok(());
        }
        self.decide(|situation| rules::wake(situation).unwrap_or_default())
    }
}
