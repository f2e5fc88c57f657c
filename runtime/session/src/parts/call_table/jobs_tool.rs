//! The `Jobs` tool, for the model and for Scripts.

use std::time::Duration;

use troupe_core::{CallId, Event, JOBS, JobId, JobsRequest, Output, Timestamp};

use super::CallTable;
use super::job_reports::{self, JobReport};
use super::job_waits::{JobWait, OutputWait, WaitGoal, counts_as_any};
use super::running_call::ProgressCounters;
use crate::Alarm;
use crate::context::Context;

/// Output is no input of the core, so a call that waits for output looks for it this often.
const OUTPUT_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const OWN_JOB_MESSAGE: &str = "That job is this Script, which cannot wait for or stop itself.";

impl CallTable {
    /// Runs any request but one that types into a running job, which needs an actor.
    pub(super) fn run_jobs_tool(
        &mut self,
        call: CallId,
        request: JobsRequest,
        context: &mut Context,
    ) {
        let (id, goal, timeout) = match request {
            JobsRequest::List => {
                return self.answer(call, job_reports::list(call, context), context);
            }
            JobsRequest::Output(id) => return self.answer_with_job(call, id, context),
            JobsRequest::Write(id) => {
                return self.answer(call, job_reports::refused_input(id, context), context);
            }
            JobsRequest::Wait(None, timeout) => return self.wait_for_any(call, timeout, context),
            JobsRequest::Wait(Some(id), timeout) => (id, WaitGoal::End, timeout),
            JobsRequest::WaitForOutput(id, text, timeout) => {
                (id, WaitGoal::Output(OutputWait::new(text, context.now.uptime + timeout)), timeout)
            }
            JobsRequest::Stop(id) => (id, WaitGoal::Stop, Duration::MAX),
        };

        let target = context.state().jobs.running().find(|job| job.id == id).map(|job| job.call);
        match target {
            None => self.answer_with_job(call, id, context),
            Some(target) if Some(target) == call.parent() => {
                self.answer(call, Output::error(OWN_JOB_MESSAGE).into(), context);
            }
            Some(target) => {
                let is_stop = matches!(goal, WaitGoal::Stop);
                self.begin_wait(call, Some(id), goal, timeout, context);
                if is_stop {
                    self.stop_job(target, context);
                }
            }
        }
    }

    fn wait_for_any(&mut self, call: CallId, timeout: Duration, context: &mut Context) {
        let state = context.state();
        let ended = state.jobs.undelivered().find(|(job, _)| counts_as_any(job, call, state));
        if let Some((job, _)) = ended {
            self.answer(
                call,
                job_reports::any_job(call, Some(job.id), &self.running, context),
                context,
            );
        } else if state.jobs.running().any(|job| counts_as_any(job, call, state)) {
            self.begin_wait(call, None, WaitGoal::End, timeout, context);
        } else {
            self.answer(call, job_reports::any_job(call, None, &self.running, context), context);
        }
    }

    fn begin_wait(
        &mut self,
        call: CallId,
        job: Option<JobId>,
        goal: WaitGoal,
        timeout: Duration,
        context: &mut Context,
    ) {
        match goal {
            WaitGoal::End => context.set_alarm(Alarm::CallWait(call), timeout),
            WaitGoal::Output(_) => context.set_alarm(Alarm::CallWait(call), Duration::ZERO),
            WaitGoal::Stop => {}
        }

        // As with a Script's sleeps, a long wait counts as progress and a short one is a poll.
        let started = context.now.timestamp;
        if let Some(script) = call.parent().and_then(|script| self.script_mut(script))
            && !matches!(goal, WaitGoal::Stop)
            && timeout >= context.limits().sleep
        {
            let end = Timestamp(started.0 + timeout.as_millis() as u64);
            script.waits_until = script.waits_until.max(end);
        }
        let progress_at_start = ProgressCounters::read(&self.running, context);
        self.job_waits.insert(call, JobWait { job, goal, progress_at_start, started, timeout });
    }

    /// Ends or goes on with the wait of `call`, and gives whether it is a call of `Jobs` that waits.
    pub(crate) fn on_job_wait_alarm(&mut self, call: CallId, context: &mut Context) -> bool {
        let Some(mut wait) = self.job_waits.remove(call) else { return false };
        if let WaitGoal::Output(output_wait) = &mut wait.goal
            && let Some(job) = wait.job.and_then(|id| context.state().jobs.get(id))
        {
            let chars = context.limits().output_chars.get();
            if output_wait.check(&context.environment.peek_output(job.call, chars)) {
                self.answer_with_job(call, job.id, context);
                return true;
            }
            let time_left = output_wait.deadline.saturating_sub(context.now.uptime);
            if !time_left.is_zero() {
                context.set_alarm(Alarm::CallWait(call), time_left.min(OUTPUT_CHECK_INTERVAL));
                self.job_waits.insert(call, wait);
                return true;
            }
        }
        self.answer_unfinished_wait(call, &wait, context);
        true
    }

    /// Answers the calls that wait for the job `id`, which has ended.
    pub(super) fn answer_waits_for(&mut self, id: JobId, context: &mut Context) {
        let state = context.state();
        let Some(job) = state.jobs.get(id) else { return };
        let waits = self.job_waits.take_matching(|call, wait| match wait.job {
            Some(awaited) => awaited == id,
            None => counts_as_any(job, call, state),
        });

        // The first answer uses the result up, so all of them are made before it is recorded.
        let reports = Vec::from_iter(waits.into_iter().map(|(call, wait)| match wait.job {
            Some(_) => (call, job_reports::one_job(call, id, &self.running, context)),
            None => (call, job_reports::any_job(call, Some(id), &self.running, context)),
        }));
        for (call, report) in reports {
            context.clear_alarm(Alarm::CallWait(call));
            self.answer(call, report, context);
        }
    }

    /// Answers the model's own waits with what there is so far.
    pub(crate) fn end_job_waits_of_model(&mut self, context: &mut Context) {
        for (call, wait) in self.job_waits.take_matching(|call, _| call.parent().is_none()) {
            context.clear_alarm(Alarm::CallWait(call));
            self.answer_unfinished_wait(call, &wait, context);
        }
    }

    /// Ends the waits of Scripts that have no more use for them, and leaves the jobs' output unread.
    pub(super) fn abandon_job_waits(
        &mut self,
        matches: impl Fn(CallId, &JobWait) -> bool,
        context: &mut Context,
    ) {
        for (call, wait) in self.job_waits.take_matching(matches) {
            context.clear_alarm(Alarm::CallWait(call));
            self.answer(call, job_reports::abandoned_wait(wait.job), context);
        }
    }

    fn answer_unfinished_wait(&mut self, call: CallId, wait: &JobWait, context: &mut Context) {
        let mut report = match wait.job {
            Some(id) => job_reports::one_job(call, id, &self.running, context),
            None => job_reports::any_job(call, None, &self.running, context),
        };
        if call.parent().is_none() {
            let progress = ProgressCounters::read(&self.running, context);
            self.job_waits.mark_result(call, wait, &progress, &mut report.output, context);
        }
        self.answer(call, report, context);
    }

    fn answer_with_job(&mut self, call: CallId, id: JobId, context: &mut Context) {
        self.answer(call, job_reports::one_job(call, id, &self.running, context), context);
    }

    fn answer(&mut self, call: CallId, report: JobReport, context: &mut Context) {
        let JobReport { output, delivers } = report;
        if let Some(parent) = call.parent() {
            let still_waits = self.job_waits.has_wait_of(parent);
            if let Some(script) = self.script_mut(parent) {
                script.count_result(JOBS, &output);
                if !still_waits {
                    script.waits_until = script.waits_until.min(context.now.timestamp);
                }
            }
        }
        context.record(Event::ToolResult { call, tool: JOBS.into(), output, delivers });
    }
}
