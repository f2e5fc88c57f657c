//! Deadlines and caps.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// The `[limits]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// A stream with no bytes for this long is broken.
    #[serde(deserialize_with = "duration")]
    pub stream_silence: Duration,
    /// The longest that one response may take.
    #[serde(deserialize_with = "duration")]
    pub response_deadline: Duration,
    /// Attempts in all at a response that keeps hitting its deadline.
    pub response_attempts: NonZeroU32,
    /// Retries of one request after passing failures.
    pub retries: u32,
    /// How long work waits for a provider that has answered before, and is away past the retries.
    #[serde(deserialize_with = "duration")]
    pub outage: Duration,
    /// Empty or cut responses in a row that stop the run.
    pub silent_turns: NonZeroU32,
    /// Identical calls with identical results that get a nudge.
    pub repeat_nudge: NonZeroU32,
    /// And that stop the run.
    pub repeat_stop: NonZeroU32,
    /// The history is compacted on nearing this. Unset, it is the model's window.
    pub context_tokens: Option<NonZeroU32>,
    /// The longest that a summary may be.
    pub summary_tokens: NonZeroU32,
    /// A session asleep this long is woken with the state of its jobs.
    #[serde(deserialize_with = "duration")]
    pub sleep: Duration,
    /// A turn loop that takes this long over one event is restarted.
    #[serde(deserialize_with = "duration")]
    pub wedged: Duration,
    /// How long the model waits for a Script before that becomes a job.
    #[serde(deserialize_with = "duration")]
    pub script_wait: Duration,
    /// Processor time for one Script's JavaScript.
    #[serde(deserialize_with = "duration")]
    pub script_cpu: Duration,
    /// Memory for one Script's JavaScript.
    #[serde(deserialize_with = "heap_size")]
    pub script_memory: ByteSize,
    /// Calls in flight for one Script.
    pub script_concurrency: NonZeroU32,
    /// What one result may put in the context.
    pub output_chars: NonZeroUsize,
    /// Foreground commands at once in the whole runtime.
    pub commands: Option<NonZeroU32>,
    /// How deep sub-agents may nest. 0 allows none.
    pub agent_depth: u8,
    /// Sub-agents at work at once under one top session.
    pub agents: NonZeroU32,
    /// The longest that a `setup` or `verify` command may take.
    #[serde(deserialize_with = "duration")]
    pub check_time: Duration,
    /// The longest that an MCP server may take to start and list its tools.
    #[serde(deserialize_with = "duration")]
    pub mcp_start: Duration,
    /// The longest that one call of an MCP tool may take.
    #[serde(deserialize_with = "duration")]
    pub mcp_call: Duration,
    /// Restarts in a row of an MCP server that keeps failing.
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

impl Limits {
    /// [`commands`](Self::commands), or two for each core and at least 32.
    pub fn command_slots(&self) -> usize {
        let by_cores = || std::thread::available_parallelism().map_or(0, |cores| 2 * cores.get());
        self.commands.map_or_else(|| by_cores().max(32), |slots| slots.get() as usize)
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let duration: Duration = humantime_serde::deserialize(input)?;
    Some(duration)
        .filter(|it| !it.is_zero())
        .ok_or_else(|| Error::custom("it must be more than zero"))
}

fn heap_size<'de, D: Deserializer<'de>>(input: D) -> Result<ByteSize, D::Error> {
    let size = Some(ByteSize::deserialize(input)?).filter(|size| *size >= ByteSize::mb(1));
    size.ok_or_else(|| Error::custom("it must be 1MB or more, with its unit, such as \"256MiB\""))
}
