//! The admission of a session's current request, and what the request tells other sessions.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use troupe_core::reservation::RequestNeed;
use troupe_session::{BudgetDecision, Outage, RequestEffect, RequestInput};

use super::open_session::OpenSession;
use crate::limits::{self, Admission, AdmissionRequest};
use crate::session::internal_message::{InternalMsg, report};

/// Dropping it gives up the wait or the admission.
#[derive(Default)]
pub(super) enum AdmissionSlot {
    #[default]
    Empty,
    Waiting {
        number: u64,
        _task: AbortOnDropHandle<()>,
    },
    Admitted(Box<Admission>),
}

impl AdmissionSlot {
    pub(super) fn run(&mut self, effect: RequestEffect, session: &OpenSession) {
        let services = &session.services;
        match (effect, &mut *self) {
            (RequestEffect::Admit { number, need }, _) => {
                *self = Self::Empty;
                self.request(number, need, session);
            }
            (RequestEffect::Release, _) => *self = Self::Empty,
            (RequestEffect::MarkPrefixCached, Self::Admitted(admission)) => {
                admission.response_started();
            }
            (RequestEffect::Feedback(feedback), Self::Admitted(admission)) => {
                admission.set_feedback(feedback);
            }
            (RequestEffect::ReportOutage(failure), Self::Admitted(admission)) => {
                admission.report_outage(&failure, services.config.limits.retries);
            }
            (
                RequestEffect::MarkPrefixCached
                | RequestEffect::Feedback(_)
                | RequestEffect::ReportOutage(_),
                _,
            ) => {}
            (RequestEffect::NoteAnswer(model), _) => {
                services.last_responses.record(&model, session.now().uptime);
            }
            (RequestEffect::AvoidProvider(provider), _) => {
                services.models.down_providers.mark_down(&provider)
            }
            (RequestEffect::ForgetProvider(provider), _) => {
                services.models.down_providers.forget(&provider)
            }
            (RequestEffect::PrepareScriptEngine, _) => services.engine.prepare(),
        }
    }

    /// Keeps `admission` if it is the one that is waited for, and gives what the budgets decided.
    pub(super) fn accept(&mut self, number: u64, admission: Admission) -> Option<BudgetDecision> {
        if !matches!(self, Self::Waiting { number: awaited, .. } if *awaited == number) {
            return None;
        }
        let budget = admission.budget.clone();
        *self = Self::Admitted(admission.into());
        Some(budget)
    }

    fn request(&mut self, number: u64, need: RequestNeed, session: &OpenSession) {
        let Some(shared_budget) = session.run_budget.clone() else { return };
        let supervisor = session.supervisor.clone();
        let clock = session.services.clock;
        let on_outage = move |outage: Arc<limits::Outage>| {
            let outage = Outage {
                provider: outage.provider.clone(),
                cause: outage.cause.clone(),
                began: clock.since_start(outage.began),
                began_at: outage.began_at.into(),
            };
            report(&supervisor, RequestInput::HeldByOutage(outage.into()));
        };
        let model = &session.settings.resolved_model;
        let request = AdmissionRequest {
            slot: session.position.slot.clone(),
            shared_budget,
            need,
            model: model.setup.model.clone(),
            top_session: session.position.top_session.clone(),
            prefix: model.prefix,
            on_outage: Arc::new(on_outage),
        };
        let services = session.services.clone();
        let _task = session.spawn_reporting(async move {
            let admission = request.wait(&services.limits).await.into();
            InternalMsg::Admitted { number, admission }
        });
        *self = Self::Waiting { number, _task };
    }
}
