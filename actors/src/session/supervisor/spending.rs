//! What a request may spend, and what is charged for one whose provider did not say.

use troupe_core::reservation::RequestNeed;
use troupe_core::state::Phase;
use troupe_core::{Event, Failure, Tally, rules};
use troupe_providers::Delta;

use super::{Handled, Supervision};

impl Supervision {
    pub(super) fn request_need(&self) -> RequestNeed {
        let resolved_model = &self.settings.resolved_model;
        let output = resolved_model.model.output(&resolved_model.setup, &resolved_model.profile);
        rules::request_need(self.log.state(), &resolved_model.profile, output)
    }

    /// What the latest request is likely to have spent.
    pub(super) fn likely_spend(&self) -> Tally {
        let prices = self.settings.resolved_model.profile.prices;
        rules::likely_spend(self.log.state(), prices, self.streamed_tokens())
    }

    /// The charge for the request under way, if there is one and it is given up now.
    pub(super) fn abandonment(&self) -> Option<Event> {
        let is_streaming = matches!(self.log.state().phase, Phase::Streaming(_));
        let Tally { usage, cost_usd, .. } = self.likely_spend();
        is_streaming.then_some(Event::RequestAbandoned { usage, cost_usd })
    }

    /// The same as a failure, for a request that is sent again.
    pub(super) fn abandoned(&self, failure: Failure) -> Failure {
        let Tally { usage, cost_usd, .. } = self.likely_spend();
        failure.spent(usage, cost_usd)
    }

    /// Adds to `failure` the output that was seen before its stream broke. APIs count that only at
    /// the end, and some the input too.
    pub(super) fn with_streamed_output(&self, failure: Failure) -> Failure {
        let mut usage = failure.usage;
        if usage.output_tokens >= self.streamed_tokens() || !failure.kind.is_unavailability() {
            return failure;
        }
        if usage.prompt_tokens() == 0 {
            return self.abandoned(failure);
        }
        usage.output_tokens = self.streamed_tokens();
        let cost = self.settings.resolved_model.profile.prices.map(|prices| prices.cost(usage));
        let cost = cost.or(failure.cost_usd);
        failure.spent(usage, cost)
    }

    /// Counts a part of the response under way. Under a budget, a long one is journalled as it grows.
    pub(super) fn count_streamed(&mut self, delta: &Delta) -> Handled {
        let Some(run) = &mut self.run else { return Ok(()) };
        run.streamed_bytes += match delta {
            Delta::Text(text) | Delta::Reasoning(text) => text.len(),
            Delta::CallInput(bytes) => *bytes,
            Delta::Bytes | Delta::Began => return Ok(()),
        };
        let output_tokens = self.streamed_tokens();
        let is_due = output_tokens >= self.log.state().run.streamed_tokens + rules::PROGRESS_TOKENS;
        if is_due
            && self
                .shared_budget()
                .is_some_and(|shared_budget| !shared_budget.allowances().is_empty())
        {
            self.record(Event::ResponseProgress { output_tokens })?;
        }
        Ok(())
    }

    fn streamed_tokens(&self) -> u64 {
        let bytes = self.run.as_ref().map_or(0, |run| run.streamed_bytes);
        (bytes as f64 / troupe_core::text::BYTES_PER_TOKEN) as u64
    }
}
