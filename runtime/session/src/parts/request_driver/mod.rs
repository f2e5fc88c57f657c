//! The life of each request to the model: admission, streaming, retries, failover and cache renewal.

mod outage;
mod routing;
mod run_clock;
mod streamed_output;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use troupe_core::gate::RateFeedback;
use troupe_core::router::Candidate;
use troupe_core::rules::{self, OutageDecision, OutageWait, RuleOutcome};
use troupe_core::state::Phase;
use troupe_core::{Event, Failure, FailureKind, ModelResponse, Outcome, Record, ToolMode};

use self::outage::OutageTracker;
use self::routing::Routing;
use self::run_clock::RunClock;
use self::streamed_output::StreamedOutput;
use crate::context::Context;
use crate::{
    Alarm, BudgetDecision, BudgetEffect, Environment, Outage, Progress, PublishEffect,
    RequestEffect, StreamPart, TurnLoopEffect,
};

/// Where the run's next or current request stands.
#[derive(Default)]
enum AdmissionState {
    #[default]
    None,
    Waiting,
    /// It may be sent, once the hooks around a summary have run.
    Granted(BudgetDecision),
    /// It keeps its room in the budgets until it has been charged.
    Sent,
}

/// What the run should do after an attempt at a request.
#[must_use]
pub(crate) enum RequestDecision {
    Continue,
    Apply(RuleOutcome),
    /// End the run so that a resume can take up all its work.
    Suspend(Outcome),
}

#[derive(Default)]
pub(crate) struct RequestDriver {
    admission: AdmissionState,
    /// How many times admission has been asked for. An answer to an earlier number is stale.
    admission_number: u64,
    streamed: StreamedOutput,
    routing: Routing,
    outage: OutageTracker,
    clock: RunClock,
}

impl RequestDriver {
    pub(crate) fn set_candidates(&mut self, candidates: Option<Vec<Candidate>>) {
        self.routing = Routing::new(candidates);
    }

    /// Whether a request waits to be sent.
    pub(crate) fn is_queued(&self) -> bool {
        matches!(self.admission, AdmissionState::Waiting | AdmissionState::Granted(_))
    }

    pub(crate) fn is_granted(&self) -> bool {
        matches!(self.admission, AdmissionState::Granted(_))
    }

    /// Whether this session or a sub-agent waits for a provider.
    pub(crate) fn is_clock_paused(&self) -> bool {
        self.clock.is_paused()
    }

    /// Why the session's own request waits for an outage to end, if it does.
    pub(crate) fn outage_cause(
        &self,
        provider: &str,
        environment: &dyn Environment,
    ) -> Option<&Failure> {
        let health = self.routing.provider_health(provider, environment);
        let (_, cause) = self.outage.current_wait(health)?;
        Some(cause)
    }

    pub(crate) fn route_run(&self, prompt: Option<&str>, context: &mut Context) {
        self.routing.route_run(prompt, context);
    }

    /// Queues the next request, unless it is queued already.
    pub(crate) fn queue_request(&mut self, context: &mut Context) {
        if !self.is_queued() {
            self.routing.escalate_if_stuck(context);
            self.request_admission(context);
        }
    }

    /// Queues the request that failed, unless it is queued already.
    pub(crate) fn queue_retry(&mut self, context: &mut Context) {
        if context.state().phase == Phase::BackingOff && !self.is_queued() {
            self.request_admission(context);
        }
    }

    fn request_admission(&mut self, context: &mut Context) {
        self.admission = AdmissionState::Waiting;
        self.admission_number += 1;
        self.clock.pause(context);
        let model = context.model();
        let need = rules::request_need(context.state(), model.profile(), model.output());
        context.emit(RequestEffect::Admit { number: self.admission_number, need });
    }

    /// Takes an admission, and gives whether it is the one that is waited for.
    pub(crate) fn grant(&mut self, number: u64, budget: BudgetDecision) -> bool {
        let is_awaited =
            number == self.admission_number && matches!(self.admission, AdmissionState::Waiting);
        if is_awaited {
            self.admission = AdmissionState::Granted(budget);
        }
        is_awaited
    }

    /// Ends the wait of a granted request, and gives what the budgets allow it.
    pub(crate) fn take_grant(&mut self, context: &mut Context) -> Option<BudgetDecision> {
        let AdmissionState::Granted(budget) = &self.admission else { return None };
        let budget = budget.clone();
        self.admission = AdmissionState::Sent;
        self.streamed = StreamedOutput::default();
        if context.state().phase == Phase::BackingOff {
            self.set_backing_off(false, context);
        } else {
            self.resume_clock(context);
        }
        Some(budget)
    }

    pub(crate) fn release(&mut self, context: &mut Context) {
        if !matches!(self.admission, AdmissionState::None) {
            self.admission = AdmissionState::None;
            context.emit(RequestEffect::Release);
        }
    }

    /// Makes room for another session's request, if this session's is over.
    pub(crate) fn release_if_over(&mut self, context: &mut Context) {
        if matches!(self.admission, AdmissionState::Sent) && !context.is_streaming() {
            self.release(context);
        }
    }

    pub(crate) fn on_streamed(&mut self, request: u64, part: StreamPart, context: &mut Context) {
        // The model takes longer to write a Script than a worker takes to start.
        let has_scripts = context.model().setup().tool_mode != ToolMode::Direct;
        if has_scripts && matches!(part, StreamPart::Began) {
            context.emit(RequestEffect::PrepareScriptEngine);
        }
        if context.state().phase != Phase::Streaming(request) {
            return;
        }
        context.emit(RequestEffect::MarkPrefixCached);

        match &part {
            StreamPart::Began => {}
            StreamPart::CallInput(bytes) => self.streamed.add(*bytes, context),
            StreamPart::Text(text) | StreamPart::Reasoning(text) => {
                self.streamed.add(text.len(), context);
            }
        }
        if context.state().run.summary.is_some() {
            return;
        }
        match part {
            StreamPart::Text(text) if !text.is_empty() => {
                context.emit(PublishEffect::Text(text));
            }
            StreamPart::Reasoning(text) => context.emit(PublishEffect::Reasoning(text)),
            _ => {}
        }
    }

    /// Fails a request whose response has passed a deadline.
    pub(crate) fn on_timeout(
        &mut self,
        request: u64,
        failure: Failure,
        context: &mut Context,
    ) -> RequestDecision {
        let failure = self.streamed.with_estimate(failure, context);
        self.on_answered(request, Err(failure), context)
    }

    pub(crate) fn on_answered(
        &mut self,
        request: u64,
        result: Result<ModelResponse, Failure>,
        context: &mut Context,
    ) -> RequestDecision {
        if context.state().phase != Phase::Streaming(request) {
            return RequestDecision::Continue;
        }
        context.clear_alarm(Alarm::StreamSilence(request));
        context.clear_alarm(Alarm::ResponseDeadline(request));
        context.emit(RequestEffect::Feedback(RateFeedback::from_result(&result)));

        match result {
            Ok(response) => self.on_response(request, response, context),
            Err(failure) => {
                let failure = self.streamed.with_unreported_usage(failure, context);
                self.on_failure(failure, context)
            }
        }
    }

    fn on_response(
        &mut self,
        request: u64,
        response: ModelResponse,
        context: &mut Context,
    ) -> RequestDecision {
        tracing::debug!(request, "request answered");
        context.emit(RequestEffect::NoteAnswer(context.model().setup().model.clone()));
        self.outage.stop_waiting(context);
        self.end_outage(true, context);

        let state = context.state();
        let profile = context.model().profile();
        match rules::check_response(state, profile, response) {
            Ok(summary) if state.run.summary.is_some() => {
                let rule_outcome = context.evaluate(|input| rules::after_summary(input, &summary));
                RequestDecision::Apply(rule_outcome)
            }
            Ok(response) => {
                let response = rules::check_cache(state, profile, response);
                context.record(Event::Response(response.into()));
                RequestDecision::Continue
            }
            Err(failure) => self.on_failure(failure, context),
        }
    }

    /// Retries, waits, gives up, or has another provider take the same request.
    fn on_failure(&mut self, mut failure: Failure, context: &mut Context) -> RequestDecision {
        if context.environment.has_answered(&context.model().setup().model) {
            failure.kind = rules::reclassify_for_working_model(&failure);
        }
        tracing::debug!(kind = ?failure.kind, "request failed");
        if failure.kind.is_unavailability() {
            self.set_backing_off(true, context);
        }

        let jitter = context.random().f64();
        let rule_outcome =
            context.evaluate(|input| rules::after_failure(input, failure.clone(), jitter));
        let are_retries_spent = rule_outcome.end.is_some();
        let Some(route) = self.routing.failover(&failure, are_retries_spent, context) else {
            if are_retries_spent {
                return self.on_retries_spent(failure, rule_outcome, context);
            }
            return RequestDecision::Apply(rule_outcome);
        };

        let provider = context.provider().to_owned();
        match failure.kind {
            FailureKind::Quota | FailureKind::Unauthorized => {
                context.emit(RequestEffect::ForgetProvider(provider));
            }
            // A refusal may be about this session alone.
            FailureKind::Permanent | FailureKind::Unusable => {}
            _ => context.emit(RequestEffect::AvoidProvider(provider)),
        }
        context.record(Event::RequestFailed { failure, retry_in_ms: Some(0) });
        routing::take_route(route, context);
        RequestDecision::Continue
    }

    /// Waits or suspends the run where that can mend `failure`, and otherwise gives up.
    fn on_retries_spent(
        &mut self,
        failure: Failure,
        giving_up: RuleOutcome,
        context: &mut Context,
    ) -> RequestDecision {
        let now = context.now.uptime;
        let health = self.routing.provider_health(context.provider(), context.environment);
        let wait = self.outage.current_wait(health).map_or(OutageWait::new(now), |(wait, _)| wait);
        let jitter = context.random().f64();
        let decision = context
            .evaluate(|input| rules::after_giving_up(input, &failure, health, wait, now, jitter));

        match decision {
            OutageDecision::Fail => RequestDecision::Apply(giving_up),
            OutageDecision::Suspend(outcome) => {
                context.record(Event::RequestFailed { failure, retry_in_ms: None });
                RequestDecision::Suspend(outcome)
            }
            OutageDecision::Wait(pause) => {
                tracing::debug!(?pause, "waiting for the provider");
                context.emit(RequestEffect::ReportOutage(failure.clone()));
                self.outage.wait(wait, failure.clone(), health, context);
                let retry_in_ms = Some(pause.as_millis() as u64);
                context.record(Event::RequestFailed { failure, retry_in_ms });
                RequestDecision::Continue
            }
        }
    }

    /// The rate limiter has found the provider unavailable, by this session's request or another's.
    pub(crate) fn on_held(
        &mut self,
        outage: Arc<Outage>,
        run_started: Duration,
        context: &mut Context,
    ) {
        if outage.provider != context.provider() {
            return;
        }
        if self.is_queued() && self.fail_over_while_held(&outage.cause, context) {
            return;
        }
        let health = self.routing.provider_health(context.provider(), context.environment);
        let wait = match self.outage.current_wait(health) {
            Some((wait, _)) => wait,
            // A run that began during the outage gets a whole wait of its own.
            None => OutageWait::new(outage.began.max(run_started)),
        };
        self.outage.wait(wait.held_by_gate(), outage.cause.clone(), health, context);
        self.announce_outage(outage, context);
    }

    /// Has another provider take the request that is held, and gives whether one does.
    fn fail_over_while_held(&mut self, cause: &Failure, context: &mut Context) -> bool {
        let Some(route) = self.routing.failover(cause, true, context) else { return false };
        let held_model = context.model().setup().model.clone();
        if cause.kind.is_transient() {
            context.emit(RequestEffect::AvoidProvider(held_model.provider().into()));
        }
        routing::take_route(route, context);

        let has_switched = context.model().setup().model != held_model;
        if has_switched {
            self.request_admission(context);
        }
        has_switched
    }

    /// A request that is under way may yet be answered, so in that case its failure decides.
    pub(crate) fn check_outage_limit(&mut self, context: &mut Context) -> RequestDecision {
        let health = self.routing.provider_health(context.provider(), context.environment);
        let Some((wait, cause)) = self.outage.current_wait(health) else {
            return RequestDecision::Continue;
        };
        let cause = cause.clone();
        if !outage::time_left(wait, health, context).is_zero() {
            self.outage.wait(wait, cause, health, context);
            RequestDecision::Continue
        } else if context.is_streaming() {
            RequestDecision::Continue
        } else {
            RequestDecision::Suspend(
                context.evaluate(|input| rules::outage_timeout_outcome(input, &cause)),
            )
        }
    }

    pub(crate) fn announce_outage(&mut self, outage: Arc<Outage>, context: &mut Context) {
        self.clock.pause(context);
        self.outage.announce(outage, context);
    }

    pub(crate) fn end_outage(&mut self, has_own_answer: bool, context: &mut Context) {
        if self.outage.is_announced() {
            self.clock.resume(context);
            self.outage.announce_end(has_own_answer, context);
        }
    }

    /// A request of this session or a sub-agent has begun to wait after a failure, or is sent again.
    pub(crate) fn set_backing_off(&mut self, is_waiting: bool, context: &mut Context) {
        context.report_progress(Progress::BackingOff(is_waiting));
        if is_waiting {
            self.clock.pause(context);
        } else {
            self.resume_clock(context);
        }
    }

    /// In an outage the clock stays paused, since the request that tries the provider may only hang.
    fn resume_clock(&mut self, context: &mut Context) {
        if self.outage.is_announced() {
            self.clock.record_pause(context);
        } else {
            self.clock.resume(context);
        }
    }

    pub(crate) fn record_pause(&mut self, context: &mut Context) {
        self.clock.record_pause(context);
    }

    /// The record that charges the request under way, if there is one and it is given up now.
    pub(crate) fn abandoned_request(&self, context: &Context) -> Option<Event> {
        if !context.is_streaming() {
            return None;
        }
        let spend = self.streamed.estimated_spend(context);
        Some(Event::RequestAbandoned { usage: spend.usage, cost_usd: spend.cost_usd })
    }

    /// Sets the deadlines that a new record calls for, and charges what it cost.
    pub(crate) fn on_record(&self, record: &Record, context: &mut Context) {
        let limits = context.limits();
        match &record.event {
            Event::Request { attempt, .. } => {
                tracing::debug!(request = record.seq, attempt, "request sent");
                context.set_alarm(Alarm::StreamSilence(record.seq), limits.stream_silence);
                context.set_alarm(Alarm::ResponseDeadline(record.seq), limits.response_deadline);
            }
            Event::RequestFailed { retry_in_ms: Some(wait), .. } => {
                context.set_alarm(Alarm::Retry, Duration::from_millis(*wait));
            }
            _ => {}
        }
        if let Some(mut spent) = record.event.spending() {
            if spent.cost_usd.is_none() {
                spent.cost_usd = self.streamed.estimated_spend(context).cost_usd;
            }
            context.emit(BudgetEffect::Charge(spent));
        }
    }

    /// Has the cache entry kept alive while the model waits for its calls or its jobs.
    pub(crate) fn schedule_cache_renewal(&self, context: &mut Context) {
        if let Some(wait) = time_until_renewal(context) {
            context.set_alarm(Alarm::RenewCache, wait);
        }
    }

    /// The alarm is not cleared when the model's wait ends, so it may ring too early or for nothing.
    pub(crate) fn renew_cache_if_due(&self, context: &mut Context) {
        let Some(wait) = time_until_renewal(context) else { return };
        if !wait.is_zero() {
            return context.set_alarm(Alarm::RenewCache, wait);
        }
        // A renewal reserves nothing, and every session that waits may send one at the same moment.
        if context.environment.can_all_sessions_spend(self.streamed.estimated_spend(context)) {
            tracing::debug!("renewing the cache entry");
            context.emit(TurnLoopEffect::RenewCache);
        }
    }

    /// Charges any request that is under way, and ends the run's waits.
    pub(crate) fn close_requests(&mut self, is_suspended: bool, context: &mut Context) {
        if let Some(event) = self.abandoned_request(context) {
            context.record(event);
        }
        self.clock.record_pause(context);
        if self.clock.is_paused() && !is_suspended {
            // The parent must not go on waiting for a provider on this session's behalf.
            context.report_progress(Progress::OutageOver);
            context.report_progress(Progress::BackingOff(false));
        }
    }

    pub(crate) fn end_run(&mut self, context: &mut Context) {
        self.release(context);
        self.streamed = StreamedOutput::default();
        self.outage = OutageTracker::default();
        self.clock = RunClock::default();
    }
}

fn time_until_renewal(context: &Context) -> Option<Duration> {
    let profile = context.model().profile();
    if !profile.keep_alive {
        return None;
    }
    context.evaluate(|input| rules::time_until_renewal(input, profile))
}
