//! The limits on a session: timeouts, caps and budgets.

mod budget;

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use self::budget::{Budget, Dollars, RunBudget};
use crate::parse::positive_duration;

/// The `[limits]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// A stream that sends no bytes for this long counts as broken.
    #[serde(deserialize_with = "positive_duration")]
    pub stream_silence: Duration,
    /// The longest that one response may take.
    #[serde(deserialize_with = "positive_duration")]
    pub response_deadline: Duration,
    /// The most attempts at a response that keeps hitting its deadline.
    pub response_attempts: NonZeroU32,
    /// The most retries of one request after transient failures.
    pub retries: u32,
    /// How long a run waits, after its retries, for a provider that has answered before.
    #[serde(deserialize_with = "positive_duration")]
    pub outage: Duration,
    /// The number of empty or truncated responses in a row that stops the run.
    pub silent_turns: NonZeroU32,
    /// The number of identical calls with identical results that gets a nudge.
    pub repeat_nudge: NonZeroU32,
    /// The number of identical calls with identical results that stops the run.
    pub repeat_stop: NonZeroU32,
    /// The history is compacted when it nears this size. Defaults to the model's context window.
    pub context_tokens: Option<NonZeroU32>,
    /// The most tokens that a summary may have.
    pub summary_tokens: NonZeroU32,
    /// A session asleep this long is woken with the state of its jobs.
    #[serde(deserialize_with = "positive_duration")]
    pub sleep: Duration,
    /// A turn loop that takes this long over one event counts as hung, and is restarted.
    #[serde(deserialize_with = "positive_duration")]
    pub wedged: Duration,
    /// How long the model waits for a Script before the Script becomes a job.
    #[serde(deserialize_with = "positive_duration")]
    pub script_wait: Duration,
    /// Processor time for one Script's JavaScript.
    #[serde(deserialize_with = "positive_duration")]
    pub script_cpu: Duration,
    /// Memory for one Script's JavaScript.
    #[serde(deserialize_with = "heap_size")]
    pub script_memory: ByteSize,
    /// The most calls that one Script may run at once.
    pub script_concurrency: NonZeroU32,
    /// The most characters that one result may add to the context.
    pub output_chars: NonZeroUsize,
    /// The most foreground commands at once in the whole runtime. Defaults to two for each core,
    /// and at least 32.
    pub commands: Option<NonZeroU32>,
    /// How deep sub-agents may nest. 0 allows none.
    pub agent_depth: u8,
    /// The most sub-agents at work at once under one root session.
    pub agents: NonZeroU32,
    /// The longest that a `setup` or `verify` command may take.
    #[serde(deserialize_with = "positive_duration")]
    pub check_time: Duration,
    /// The longest that an MCP server may take to start and list its tools.
    #[serde(deserialize_with = "positive_duration")]
    pub mcp_start: Duration,
    /// The longest that one call of an MCP tool may take.
    #[serde(deserialize_with = "positive_duration")]
    pub mcp_call: Duration,
    /// The most restarts in a row of an MCP server that keeps failing.
    pub mcp_restarts: u32,
    /// The most that one snapshot of the project copies. 0 turns snapshots off.
    pub snapshot_size: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        const fn count(number: u32) -> NonZeroU32 {
            NonZeroU32::new(number).expect("defaults are positive")
        }
        Self {
            stream_silence: Duration::from_mins(4),
            response_deadline: Duration::from_mins(30),
            response_attempts: count(2),
            retries: 8,
            outage: Duration::from_mins(30),
            silent_turns: count(3),
            repeat_nudge: count(3),
            repeat_stop: count(6),
            context_tokens: None,
            summary_tokens: count(16_000),
            sleep: Duration::from_mins(30),
            wedged: Duration::from_secs(60),
            script_wait: Duration::from_mins(5),
            script_cpu: Duration::from_secs(60),
            script_memory: ByteSize::mib(256),
            script_concurrency: count(64),
            output_chars: NonZeroUsize::new(40_000).expect("defaults are positive"),
            commands: None,
            agent_depth: 3,
            agents: count(256),
            check_time: Duration::from_mins(30),
            mcp_start: Duration::from_secs(30),
            mcp_call: Duration::from_mins(10),
            mcp_restarts: 5,
            snapshot_size: ByteSize::gib(1),
        }
    }
}

fn heap_size<'de, D: Deserializer<'de>>(input: D) -> Result<ByteSize, D::Error> {
    let size = ByteSize::deserialize(input)?;
    if size < ByteSize::mb(1) {
        return Err(Error::custom("it must be 1MB or more, with its unit, such as \"256MiB\""));
    }
    Ok(size)
}
