//! Estimating what a request has spent when its provider has not said.

use troupe_core::{Event, Failure, Spend, rules, text};

use crate::context::Context;

/// How much of the latest response has arrived.
#[derive(Default)]
pub(super) struct StreamedOutput {
    bytes: usize,
}

impl StreamedOutput {
    /// Under a budget, a long response is journalled as it grows, so that a crash cannot hide its cost.
    pub(super) fn add(&mut self, bytes: usize, context: &mut Context) {
        self.bytes += bytes;
        let output_tokens = self.tokens();
        let is_due =
            output_tokens >= context.state().run.streamed_tokens + rules::PROGRESS_INTERVAL_TOKENS;
        if is_due && !context.environment.shared_budgets().is_empty() {
            context.record(Event::ResponseProgress { output_tokens });
        }
    }

    pub(super) fn estimated_spend(&self, context: &Context) -> Spend {
        rules::estimate_spend(context.state(), context.model().profile().prices, self.tokens())
    }

    /// Charges the whole estimate to `failure`.
    pub(super) fn with_estimate(&self, failure: Failure, context: &Context) -> Failure {
        let Spend { usage, cost_usd, .. } = self.estimated_spend(context);
        failure.with_usage(usage, cost_usd)
    }

    /// Adds to `failure` the output that was seen before its stream broke. APIs count output only at
    /// the end of a stream, and some count the input only there too.
    pub(super) fn with_unreported_usage(&self, failure: Failure, context: &Context) -> Failure {
        let mut usage = failure.usage;
        if usage.output_tokens >= self.tokens() || !failure.kind.is_unavailability() {
            return failure;
        }
        if usage.prompt_tokens() == 0 {
            return self.with_estimate(failure, context);
        }
        usage.output_tokens = self.tokens();
        let cost = match context.model().profile().prices {
            Some(prices) => Some(prices.cost(usage)),
            None => failure.cost_usd,
        };
        failure.with_usage(usage, cost)
    }

    fn tokens(&self) -> u64 {
        (self.bytes as f64 / text::BYTES_PER_TOKEN) as u64
    }
}
