//! What a run may spend.

use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ParseError, Spend};

/// Limits on spending, as in the `[budget]` table. An unset limit is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// The most US dollars.
    pub cost: Option<Dollars>,
    /// The most input and output tokens, including cached tokens.
    pub tokens: Option<NonZeroU64>,
    /// The most responses.
    pub turns: Option<NonZeroU32>,
    /// The most wall-clock time, written as text such as `10m`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
}

impl Budget {
    /// Whether `spent` has reached the cost, token or turn limit. An unknown cost reaches any
    /// limit.
    pub fn is_reached(&self, spent: &Spend) -> bool {
        // A sum of floats may fall just short of a limit that it has reached.
        self.cost.is_some_and(|limit| spent.cost_usd.is_none_or(|cost| cost + 1e-9 >= limit.0))
            || self.tokens.is_some_and(|limit| spent.usage.total_tokens() >= limit.get())
            || self.turns.is_some_and(|limit| spent.all_turns() >= limit.get())
    }

    /// Returns this budget, with its unset limits taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            cost: self.cost.or(other.cost),
            tokens: self.tokens.or(other.tokens),
            turns: self.turns.or(other.turns),
            time: self.time.or(other.time),
        }
    }
}

/// The budget of one run. It is journalled, so that a run that finishes this run can keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct RunBudget {
    /// The limits that were given explicitly for the run.
    pub given: Budget,
    /// The limits from the config, which apply where none is given.
    pub configured: Budget,
    /// Whether the previous run's spending also counts against the limits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continued: bool,
}

impl RunBudget {
    /// Creates the budget of a run that starts with nothing spent.
    pub fn new(given: Budget, configured: Budget) -> Self {
        Self { given, configured, continued: false }
    }

    /// Returns the limits that apply.
    pub fn limits(&self) -> Budget {
        self.given.or(self.configured)
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A positive amount of US dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.0
    }
}

impl TryFrom<f64> for Dollars {
    type Error = ParseError;

    fn try_from(amount: f64) -> Result<Self, ParseError> {
        amount.to_string().parse()
    }
}

impl FromStr for Dollars {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().trim_start_matches('$').parse::<f64>() {
            Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(Self(amount)),
            _ => Err(ParseError::new(text, "an amount of dollars, such as 2.50")),
        }
    }
}
