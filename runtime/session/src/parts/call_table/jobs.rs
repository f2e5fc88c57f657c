//! How a call becomes a job, how a job ends, and the model's sleep meanwhile.

use troupe_core::rules::{self, RuleOutcome};
use troupe_core::{CallId, Event, JobId, Output, TerminalReport};

use super::running_call::ProgressCounters;
use super::{CallTable, job_reports};
use crate::context::Context;
use crate::{Alarm, CallEffect};

impl CallTable {
    /// Answers the caller with a job's id, and lets the call go on.
    pub(crate) fn detach(&self, call: CallId, wake: bool, is_queued: bool, context: &mut Context) {
        let Some(job) = self.start_job(call, wake, context) else { return };
        let running = &self.running[&call];
        let output = job_reports::job_started(call, running, job, is_queued, context);
        super::record_result(call, running.tool.clone(), output, context);
    }

    /// Answers the caller with a job's id and what its terminal shows. No run waits for such a job.
    pub(crate) fn detach_terminal(
        &mut self,
        call: CallId,
        report: TerminalReport,
        context: &mut Context,
    ) {
        match self.running.get_mut(&call) {
            Some(running) if report.has_ended() => running.held_report = Some(report),
            _ => self.answer_with_terminal(call, report, context),
        }
    }

    /// Keeps a caller from hearing of a job's end before that is recorded, since its next call would
    /// find the job running. Gives back the `output` of `call`, unless that has to wait.
    pub(super) fn order_with_job_end(
        &mut self,
        call: CallId,
        output: Output,
        context: &mut Context,
    ) -> Option<Output> {
        let running = self.running.get_mut(&call)?;
        if context.state().jobs.running().any(|job| Some(job.id) == running.delivers) {
            running.held_result = Some(output);
            return None;
        }
        if let Some(report) = running.held_report.take() {
            self.answer_with_terminal(call, report, context);
        }
        Some(output)
    }

    fn answer_with_terminal(&self, call: CallId, report: TerminalReport, context: &mut Context) {
        let Some(job) = self.start_job(call, false, context) else { return };
        let tool = self.running[&call].tool.clone();
        let delivers = report.has_ended().then_some(job);
        let output = job_reports::terminal_started(call, job, report, context);
        context.record(Event::ToolResult { call, tool, output, delivers });
    }

    /// Makes `call` a job, if it is running and its caller has yet to be answered.
    fn start_job(&self, call: CallId, wake: bool, context: &mut Context) -> Option<JobId> {
        let running = self.running.get(&call).filter(|_| context.state().is_open(call))?;
        let jobs = &context.state().jobs;
        if let Some(known) = jobs.running_for_call(call) {
            return Some(known.id);
        }

        let job = jobs.next_id();
        tracing::debug!(%call, %job, "call goes on as a job");
        context.record(Event::JobStarted { job, call, label: running.label.clone(), wake });
        context.emit_for_call(call, CallEffect::BecomeJob(job));
        Some(job)
    }

    /// Notes that the result of `call` will hold the final result of `job`.
    pub(crate) fn set_delivered_job(&mut self, call: CallId, job: JobId) {
        if let Some(running) = self.running.get_mut(&call) {
            running.delivers = Some(job);
        }
    }

    /// Cancels the job that `target` became, because the model or the user has asked for that.
    pub(crate) fn stop_job(&mut self, target: CallId, context: &mut Context) {
        self.cancel(target, context);
        for (call, running) in &mut self.running {
            let belongs_to_job = *call == target || call.parent() == Some(target);
            running.is_stopped |= belongs_to_job && running.is_cancelled;
        }
    }

    /// Cancels the jobs that are left when the model has finished its work.
    pub(crate) fn stop_all(&mut self, context: &mut Context) {
        self.cancel_all(context);
        for running in self.running.values_mut() {
            running.is_stopped = true;
        }
    }

    /// Notes that the actor of `call` has crashed, so that even a stop under way is not a clean one.
    pub(crate) fn mark_crashed(&mut self, call: CallId) {
        if let Some(running) = self.running.get_mut(&call) {
            running.is_stopped = false;
        }
    }

    pub(super) fn end_job(&mut self, job: JobId, output: Output, context: &mut Context) {
        context.record(Event::JobEnded { job, output });
        self.answer_waits_for(job, context);

        let mut calls = self.running.iter_mut();
        if let Some((&call, running)) = calls.find(|(_, running)| running.delivers == Some(job))
            && let Some(result) = running.held_result.take()
        {
            self.finish(call, result, context);
        }
    }

    /// The model has gone to sleep until a job ends, with the record `seq`.
    pub(crate) fn on_asleep(&mut self, seq: u64, context: &mut Context) {
        context.set_alarm(Alarm::LongSleep(seq), context.limits().sleep);
        self.progress_at_sleep = ProgressCounters::read(&self.running, context);
    }

    /// What the rules make of a sleep that no job has ended.
    pub(crate) fn after_long_sleep(&self, context: &Context) -> RuleOutcome {
        let report = job_reports::running_jobs(&self.running, context);
        let progress = ProgressCounters::read(&self.running, context);
        let has_progressed = progress.has_grown_since(&self.progress_at_sleep);
        context.evaluate(|input| {
            rules::wake(input)
                .unwrap_or_else(|| rules::after_long_sleep(input, has_progressed, &report))
        })
    }
}
