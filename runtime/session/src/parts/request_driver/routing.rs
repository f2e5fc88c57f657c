//! Asking the router which model should answer, and journalling its choice.

use troupe_core::router::{Candidate, Route, Router};
use troupe_core::rules::ProviderHealth;
use troupe_core::{EXPLORER, Event, Failure};

use crate::context::Context;
use crate::{Environment, TurnLoopEffect};

/// How often, within `limits.outage`, a provider that was left is tried again.
const RETURNS_PER_OUTAGE: u32 = 6;

#[derive(Default)]
pub(super) struct Routing {
    /// The models to choose among. It is `None` if the user has pinned one.
    candidates: Option<Vec<Candidate>>,
}

impl Routing {
    pub(super) fn new(candidates: Option<Vec<Candidate>>) -> Self {
        Self { candidates }
    }

    /// Chooses the model for a run that has just begun.
    pub(super) fn route_run(&self, prompt: Option<&str>, context: &mut Context) {
        let state = context.state();
        let route = if self.candidates.is_some() {
            let is_explorer = state
                .origin
                .as_ref()
                .is_some_and(|origin| origin.parent.is_some() && origin.name == EXPLORER);
            self.ask_router(context, |router| router.choose_for_run(prompt, is_explorer))
        } else if state.routed_task.is_some() {
            let previous = state.setup.as_ref().map(|setup| setup.model.clone());
            Some(Route::pinned(previous, context.model().setup().model.clone()))
        } else {
            None
        };
        match route {
            Some(route) => take_route(route, context),
            None => record_setup_if_changed(context),
        }
    }

    /// Moves to a stronger model if the run makes no progress.
    pub(super) fn escalate_if_stuck(&self, context: &mut Context) {
        if let Some(route) =
            self.ask_router(context, |router| router.escalate_if_stuck(context.limits()))
        {
            take_route(route, context);
        }
    }

    /// The route to another provider, if one should take the request that met `failure`.
    pub(super) fn failover(
        &self,
        failure: &Failure,
        are_retries_spent: bool,
        context: &Context,
    ) -> Option<Route> {
        self.ask_router(context, |router| router.fail_over(failure, are_retries_spent))
    }

    pub(super) fn provider_health(
        &self,
        provider: &str,
        environment: &dyn Environment,
    ) -> ProviderHealth {
        let mut health = environment.provider_health(provider);
        // Work that the router has moved to an untried provider is still worth waiting for.
        let mut candidates = self.candidates.iter().flatten();
        if candidates.any(|candidate| environment.has_answered(&candidate.model)) {
            health.last_answer.get_or_insert_default();
        }
        health
    }

    fn ask_router(
        &self,
        context: &Context,
        ask: impl FnOnce(Router<'_>) -> Option<Route>,
    ) -> Option<Route> {
        let candidates = self.candidates.as_ref()?;
        let retry_after = context.limits().outage / RETURNS_PER_OUTAGE;
        ask(Router {
            state: context.state(),
            candidates,
            down: &context.environment.avoided_providers(),
            formerly_down: &context.environment.providers_avoided_since(retry_after),
            now: context.now.timestamp,
        })
    }
}

/// Switches to the model of `route`, and journals that.
pub(super) fn take_route(route: Route, context: &mut Context) {
    if route.to == context.model().setup().model {
        context.record(Event::Routed(route.into()));
    } else {
        match context.environment.candidate_model(&route.to, context.state().setup.as_deref()) {
            Ok(model) => {
                tracing::info!(to = %route.to, reason = ?route.reason, "model switched");
                context.emit(TurnLoopEffect::UseModel(model.setup().clone()));
                context.set_model(model);
                context.record(Event::Routed(route.into()));
            }
            Err(message) => context.warn(message),
        }
    }
    record_setup_if_changed(context);
}

fn record_setup_if_changed(context: &mut Context) {
    let setup = context.model().setup();
    if context.state().setup.as_ref() != Some(setup) {
        context.record(Event::Configured(setup.clone()));
    }
}
