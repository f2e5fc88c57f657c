//! Carrying out what the router decides.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use troupe_core::journal::JournalError;
use troupe_core::router::{Route, Router};
use troupe_core::{Event, Failure, FailureKind, ModelName, rules};
use troupe_tools::agent_type::EXPLORER;

use super::{Handled, Supervision};
use crate::session::opening::{AgentTypeOverrides, ResolvedModel, RouterCandidates};
use crate::session::turn_loop::TurnMsg;
use crate::{Error, SessionOptions};

/// How often, within `limits.outage`, a provider that was left is tried again.
const RETURNS_IN_AN_OUTAGE: u32 = 6;

impl Supervision {
    /// Settles who answers the run that has just begun.
    pub(super) fn cast_run(&mut self, prompt: Option<&str>) -> Handled {
        let state = self.log.state();
        let explores =
            state.origin.as_ref().is_some_and(|it| it.parent.is_some() && it.name == EXPLORER);
        let route = match &self.settings.candidates {
            Some(_) => self.ask_router(|router| router.for_run(prompt, explores)),
            None => state.routed.map(|_| {
                let from = state.setup.as_ref().map(|setup| setup.model.clone());
                Route::pinned(from, self.settings.resolved_model.setup.model.clone())
            }),
        };
        self.take_route(route)
    }

    /// The next run journals the change.
    pub(super) fn set_model(&mut self, model: ModelName) -> Result<(), Error> {
        if self.run.is_some() || self.parent_budget.is_some() {
            return Err(Error::Busy);
        }
        let (options, is_priced) =
            (SessionOptions::default().model(model), self.settings.budget.limits().cost.is_some());
        let (resolved_model, candidates) = RouterCandidates::choose(
            &self.services,
            &options,
            AgentTypeOverrides::default(),
            self.log.state(),
            is_priced,
        )?;
        self.settings.is_routed.store(candidates.is_some(), Ordering::Relaxed);
        self.settings.candidates = candidates;
        self.recast(resolved_model);
        Ok(())
    }

    fn recast(&mut self, resolved_model: Arc<ResolvedModel>) {
        self.tell_session(TurnMsg::Recast(
            resolved_model.model.clone().converse(self.log.files().clone()),
        ));
        self.settings.resolved_model = resolved_model;
    }

    pub(super) fn move_up_if_stuck(&mut self) -> Handled {
        match self.ask_router(|router| router.if_stuck(&self.services.config.limits)) {
            Some(route) => self.take_route(Some(route)),
            None => Ok(()),
        }
    }

    /// Retries, waits, gives up, or has another provider take the same request.
    pub(super) fn request_failed(&mut self, mut failure: Failure) -> Handled {
        if self.services.last_responses.has_answered(&self.settings.resolved_model.setup.model) {
            failure.kind = rules::kind_for_model_that_worked(&failure);
        }
        if failure.kind.is_unavailability() {
            self.backing_off(true)?;
        }
        let ruling = self.consult(|it| rules::after_failure(it, failure.clone(), fastrand::f64()));
        let Some(route) = self.ask_router(|router| router.if_down(&failure, ruling.end.is_some()))
        else {
            return match ruling.end {
                Some(_) => self.retries_spent(failure, ruling),
                None => self.decide(|_| ruling),
            };
        };
        if matches!(failure.kind, FailureKind::Quota | FailureKind::Unauthorized) {
            self.services
                .models
                .outages
                .forget(self.settings.resolved_model.setup.model.provider());
        }
        // A refusal may be about this session alone.
        if !matches!(
            failure.kind,
            FailureKind::Permanent
                | FailureKind::Unusable
                | FailureKind::Quota
                | FailureKind::Unauthorized
        ) {
            self.services.models.outages.note(self.settings.resolved_model.setup.model.provider());
        }
        self.record(Event::RequestFailed { failure, retry_in_ms: Some(0) })?;
        self.take_route(Some(route))
    }

    /// Has another provider take the request that the gate holds, and gives whether one does.
    pub(super) fn fail_over_while_held(&mut self, cause: &Failure) -> Result<bool, JournalError> {
        let Some(route) = self.ask_router(|router| router.if_down(cause, true)) else {
            return Ok(false);
        };
        let held_model = self.settings.resolved_model.setup.model.clone();
        if cause.kind.passes() {
            self.services.models.outages.note(held_model.provider());
        }
        self.take_route(Some(route))?;
        let has_moved = self.settings.resolved_model.setup.model != held_model;
        if has_moved {
            self.apply_again();
        }
        Ok(has_moved)
    }

    fn ask_router(&self, ask: impl FnOnce(Router<'_>) -> Option<Route>) -> Option<Route> {
        let candidates = &self.settings.candidates.as_ref()?.candidates;
        let down = &self.services.models.outages.current();
        let pause = self.services.config.limits.outage / RETURNS_IN_AN_OUTAGE;
        let formerly_down = &self.services.models.outages.older_than(pause);
        ask(Router {
            state: self.log.state(),
            candidates,
            down,
            formerly_down,
            now: self.services.clock.now(),
        })
    }

    /// Journals `route`, and the setup if that is not the last one.
    fn take_route(&mut self, route: Option<Route>) -> Handled {
        if let Some(route) = route {
            let candidates = self
                .settings
                .candidates
                .as_ref()
                .filter(|_| route.to != self.settings.resolved_model.setup.model);
            match candidates.map(|it| {
                it.resolved_model(&self.services, &route.to, self.log.state().setup.as_deref())
            }) {
                Some(Err(error)) => self.record(Event::Warning { message: error.to_string() })?,
                Some(Ok(resolved_model)) => {
                    self.recast(resolved_model);
                    self.record(Event::Routed(route.into()))?;
                }
                None => self.record(Event::Routed(route.into()))?,
            }
        }
        match self.log.state().setup.as_ref() == Some(&self.settings.resolved_model.setup) {
            true => Ok(()),
            false => self.record(Event::Configured(self.settings.resolved_model.setup.clone())),
        }
    }
}
