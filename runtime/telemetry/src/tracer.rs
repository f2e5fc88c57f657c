//! Turns one session's records into spans. Only names, ids and numbers are exported, and never
//! what a user, a model or a tool wrote.

use std::collections::HashMap;
use std::sync::Arc;

use troupe_core::{
    CallId, Event, FinishReason, ModelResponse, Record, SessionId, Spend, State, Timestamp,
};
use troupe_view::{CallView, SessionView, ViewChange};

use crate::attributes::{
    AGENT, CACHE_CREATION, CACHE_READ, CALL, CHAT, CONVERSATION, COST, EXECUTE_TOOL,
    FINISH_REASONS, FLEET, FOR_TOOL, INPUT_TOKENS, INVOKE_AGENT, MODEL, OUTPUT_TOKENS, PROVIDER,
    PURPOSE, RENEWAL, TOOL,
};
use crate::otlp::SpanContext;
use crate::span::{ChildKey, OpenSpan, SpanSink, serialized_name};

/// Traces one session. It does nothing if export is off.
pub struct Tracer(Option<Box<(SessionSpans, State)>>);

struct SessionSpans {
    sink: Arc<SpanSink>,
    session: SessionId,
    view: SessionView,
    request: Option<OpenSpan>,
    calls: HashMap<CallId, OpenSpan>,
    /// This field is last so that it is dropped last, and the run's span outlasts its children.
    run: Option<OpenSpan>,
}

impl Tracer {
    pub(crate) fn new(sink: Option<&Arc<SpanSink>>, session: &SessionId, state: &State) -> Self {
        let Some(sink) = sink else { return Self(None) };
        let spans = SessionSpans {
            sink: sink.clone(),
            session: session.clone(),
            view: SessionView::new(session.clone()),
            request: None,
            calls: HashMap::new(),
            run: None,
        };
        Self(Some(Box::new((spans, state.clone()))))
    }

    /// Takes a record that has just been written.
    pub fn observe(&mut self, record: &Record) {
        if let Some((spans, state)) = self.0.as_deref_mut() {
            state.apply(record);
            spans.observe(record, state);
        }
    }
}

impl SessionSpans {
    fn observe(&mut self, record: &Record, state: &State) {
        let at = record.at;
        let mut changes = self.view.apply(record);
        // A run's span starts before the spans of its calls, and ends after them.
        if let Event::RunStarted { recovered, .. } = record.event {
            self.start_run(recovered, state, at);
            // Calls that a crash cut short are continued or closed without being recorded again.
            changes.extend(self.view.adopt_open_calls(state, record));
        }
        for change in &changes {
            self.observe_call(change, at);
        }

        match &record.event {
            Event::Configured(_) => {
                if let Some(run) = &mut self.run {
                    set_model(run, state).send_unfinished();
                }
            }
            Event::Request { attempt, summary, .. } => {
                self.cancel_request(at);
                let mut span = self.start_chat_span(state, at);
                span.set("troupe.request.attempt", u64::from(*attempt));
                span.set(PURPOSE, if summary.is_some() { "summary" } else { "turn" });
                span.send_unfinished();
                self.request = Some(span);
            }
            Event::Restarted { .. } => self.cancel_request(at),
            Event::RunEnded { outcome, .. } => {
                self.cancel_request(at);
                if let Some(run) = self.run.take() {
                    run.end_with_outcome(outcome, state.run.tally, at);
                }
            }
            event if let Some(spent) = event.spending() => {
                self.end_request(event, spent, state, at)
            }
            _ => {}
        }
    }

    /// Starts a span under `parent`, or else under the run, or else under the process's caller.
    fn start_span(
        &self,
        parent: Option<SpanContext>,
        operation: &str,
        subject: &str,
        at: Timestamp,
    ) -> OpenSpan {
        let parent = parent.or(self.run.as_ref().map(OpenSpan::context)).or(self.sink.caller);
        let mut span = OpenSpan::new(&self.sink, parent, operation, subject, at);
        span.set(CONVERSATION, self.session.as_str());
        span
    }

    fn start_run(&mut self, recovered: bool, state: &State, at: Timestamp) {
        let origin = state.origin.as_deref();
        let fleet = origin.and_then(|origin| origin.fleet.as_deref());
        let (name, key) = match fleet {
            // A task's own id as the name would give every task a series in the metrics.
            Some(fleet) => ("task", ChildKey::Fleet(fleet.into())),
            None => {
                let name = origin.map_or("troupe", |origin| &origin.name);
                (name, ChildKey::Agent(self.session.clone()))
            }
        };

        // A run that never ended must not become the new run's parent.
        self.run = None;
        let mut run = self.start_span(self.sink.parent_of(&key), INVOKE_AGENT, name, at);
        run.set(AGENT, name).set("troupe.auto", state.auto.to_string().as_str());
        run.set("troupe.recovered", recovered);
        if let Some(origin) = origin
            && let Some(fleet) = fleet
        {
            run.set(FLEET, fleet).set("troupe.fleet.task", origin.name.as_str());
        }
        set_model(&mut run, state).send_unfinished();
        self.run = Some(run);
    }

    fn start_chat_span(&self, state: &State, at: Timestamp) -> OpenSpan {
        let model = state.setup.as_ref().map_or("", |setup| setup.model.model());
        let mut span = self.start_span(None, CHAT, model, at);
        set_model(&mut span, state);
        span
    }

    fn cancel_request(&mut self, at: Timestamp) {
        if let Some(span) = self.request.take() {
            span.end(Some("cancelled"), at);
        }
    }

    fn end_request(&mut self, event: &Event, spent: Spend, state: &State, at: Timestamp) {
        // These have a single record, which may come while another request is under way.
        let purpose = match event {
            Event::CacheRenewed { .. } => Some(RENEWAL),
            Event::ToolSpent { .. } => Some(FOR_TOOL),
            _ => None,
        };
        let started = if purpose.is_some() { None } else { self.request.take() };
        let mut span = started.unwrap_or_else(|| self.start_chat_span(state, at));
        if let Some(purpose) = purpose {
            span.set(PURPOSE, purpose);
        }

        let Spend { usage, cost_usd, .. } = spent;
        if usage.total_tokens() > 0 {
            span.set(INPUT_TOKENS, usage.prompt_tokens())
                .set(OUTPUT_TOKENS, usage.output_tokens)
                .set(CACHE_READ, usage.cache_read_input_tokens)
                .set(CACHE_CREATION, usage.cache_creation_input_tokens);
        }
        if let Some(cost) = cost_usd {
            span.set(COST, cost);
        }
        if let Event::Response(reply) = event {
            span.set(FINISH_REASONS, [finish_reason(reply)]);
        }

        match event {
            Event::RequestFailed { failure, .. } => {
                span.end(Some(&serialized_name(failure.kind)), at)
            }
            Event::RequestAbandoned { .. } => span.end(Some("cancelled"), at),
            _ => span.end(None, at),
        }
    }

    fn observe_call(&mut self, change: &ViewChange, at: Timestamp) {
        match change {
            ViewChange::CallStarted { call } | ViewChange::CallResumed { call } => {
                self.start_call(call, at);
            }
            ViewChange::CallUpdated { call } => {
                if let Some(span) = self.calls.get_mut(&call.id) {
                    link_job_and_agent(span, call);
                }
            }
            ViewChange::CallEnded { call } => self.end_call(call, at),
            _ => {}
        }
    }

    fn start_call(&mut self, call: &CallView, at: Timestamp) {
        let script = call.parent.and_then(|script| self.calls.get(&script));
        let mut span = self.start_span(script.map(OpenSpan::context), EXECUTE_TOOL, &call.tool, at);
        span.set(TOOL, call.tool.as_str()).set(CALL, call.id.to_string().as_str());
        link_job_and_agent(&mut span, call);
        span.send_unfinished();
        self.calls.insert(call.id, span);
    }

    fn end_call(&mut self, call: &CallView, at: Timestamp) {
        let Some(span) = self.calls.remove(&call.id) else { return };
        // A call that was cut short has no output. Dropping its span ends the span as aborted.
        let Some(output) = &call.output else { return };

        let error = if !output.is_error {
            None
        } else if output.unknown {
            Some("outcome_unknown")
        } else if call.is_refused() {
            Some("refused")
        } else {
            Some("tool_error")
        };
        span.end(error, at);
    }
}

fn link_job_and_agent(span: &mut OpenSpan, call: &CallView) {
    if let Some(job) = call.job {
        span.set("troupe.job.id", job.id.to_string().as_str());
    }
    if let Some(agent) = &call.agent {
        span.register_as_parent(ChildKey::Agent(agent.session.clone()));
    }
}

fn set_model<'a>(span: &'a mut OpenSpan, state: &State) -> &'a mut OpenSpan {
    let Some(setup) = &state.setup else { return span };
    // The semantic conventions have other names for these providers.
    let provider = match setup.model.provider() {
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "gemini" => "gcp.gemini",
        "moonshot" => "moonshot_ai",
        "vertex" => "gcp.vertex_ai",
        other => other,
    };
    span.set(PROVIDER, provider).set(MODEL, setup.model.model())
}

fn finish_reason(reply: &ModelResponse) -> &'static str {
    match reply.stop {
        FinishReason::Cut => "length",
        FinishReason::Refused => "content_filter",
        _ if reply.calls().next().is_some() => "tool_call",
        _ => "stop",
    }
}
