//! What a request waits for before it is sent: its turn in an agent slot, room in every budget that it
//! draws on, and the provider's rate limiter. They are always taken in that order, so they cannot
//! deadlock.
//!
//! All this comes before the request is journalled, so no deadline runs while it waits.

mod admission;
mod budget;
mod outage;
mod pauses;
mod rate_limiter;
mod slots;

pub(crate) use admission::{Admission, AdmissionRequest, RequestLimits};
#[cfg(feature = "nats")]
pub(crate) use budget::BudgetGrant;
#[cfg(feature = "nats")]
pub(crate) use budget::RemoteBudget;
pub(crate) use budget::{BudgetMembership, BudgetRefusal, BudgetReservation, SharedBudget};
pub(crate) use outage::{LastResponses, Outage, OutageListener};
pub(crate) use rate_limiter::{RateLimiterRegistry, RateLimiters};
pub(crate) use slots::AgentSlot;
