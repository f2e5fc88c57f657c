//! The daemon's JSON-RPC methods. These types are the wire format, so they change only by addition.

mod daemon;
mod fault;
mod fleet;
#[cfg(test)]
mod schema;
mod session;

pub use daemon::*;
pub use fault::{Fault, FaultKind};
pub use fleet::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use session::*;

/// The protocol's version. It is raised only for a change that would break a client.
pub const VERSION: u32 = 1;
/// The most bytes that a client may send in one message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The JSON Schema of every method.
pub const SCHEMA: &str = include_str!("../../protocol.schema.json");

/// The params of a method.
pub trait Method: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// The method's name on the wire.
    const NAME: &str;
    /// The method's result.
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;
}

/// Passes the list of all methods to the macro `$then`. Each line is a name, params and a result.
macro_rules! with_methods {
    ($then:ident) => {
        $then! {
            "hello": Hello => DaemonInfo,
            "daemon.status": DaemonStatus => DaemonStatusReport,
            "daemon.inspect": DaemonInspect => DaemonTree,
            "daemon.token": DaemonToken => WebCredentials,
            "daemon.stop": DaemonStop => StopSummary,
            "daemon.gc": DaemonGc => troupe_actors::cleanup::CleanupReport,
            "models.list": ModelsList => Vec<troupe_actors::KnownModel>,
            "mcp.check": McpCheck => Vec<troupe_actors::mcp::ServerReport>,
            "mcp.send": McpSend => (),
            "text.mask": TextMask => String,
            "subscription.close": SubscriptionClose => (),

            "session.open": SessionOpen => OpenedSession,
            "session.fork": SessionFork => OpenedSession,
            "session.prompt": SessionPrompt => RunOutcome,
            "session.finish": SessionFinish => RunOutcome,
            "session.compact": SessionCompact => RunOutcome,
            "session.wait": SessionWait => Option<RunOutcome>,
            "session.steer": SessionSteer => (),
            "session.interrupt": SessionInterrupt => (),
            "session.approve": SessionApprove => (),
            "session.respond": SessionRespond => (),
            "session.set_auto": SessionSetAuto => troupe_actors::Autonomy,
            "session.set_model": SessionSetModel => (),
            "session.stop_job": SessionStopJob => (),
            "session.mcp_prompts": SessionMcpPrompts => Vec<Skill>,
            "session.status": SessionStatus => troupe_actors::Status,
            "session.inspect": SessionInspect => troupe_actors::AgentNode,
            "session.subscribe": SessionSubscribe => Subscribed,
            "session.next": SessionNext => Batch<Update>,
            "session.release": SessionRelease => Option<troupe_actors::StopReport>,
            "session.stop": SessionStop => troupe_actors::StopReport,
            "session.list": SessionList => Vec<troupe_actors::journal::Summary>,
            "session.summary": SessionSummary => troupe_actors::journal::Summary,
            "session.prompts": SessionPrompts => Vec<PastPrompt>,
            "session.blob": SessionBlob => String,
            "session.rewind": SessionRewind => troupe_actors::journal::Rewound,
            "session.undo_rewind": SessionUndoRewind => troupe_actors::journal::RestoredFiles,
            "session.diff": SessionDiff => String,
            "session.remove": SessionRemove => (),

            "fleet.start": FleetStart => LaunchedFleet,
            "fleet.resume": FleetResume => LaunchedFleet,
            "fleet.subscribe": FleetSubscribe => Subscribed,
            "fleet.next": FleetNext => Batch<troupe_actors::fleet::FleetUpdate>,
            "fleet.wait": FleetWait => troupe_actors::fleet::FleetResult,
            "fleet.cancel": FleetCancel => (),
            "fleet.inspect": FleetInspect => Vec<troupe_actors::AgentNode>,
            "fleet.status": FleetStatus => FleetStatusReport,
            "fleet.list": FleetList => Vec<FleetStatusReport>,
            "fleet.merge": FleetMerge => Vec<troupe_actors::fleet::Merged>,
            "fleet.remove": FleetRemove => troupe_actors::cleanup::CleanupReport,
        }
    };
}
pub(crate) use with_methods;

macro_rules! declare {
    ($($name:literal: $params:ty => $reply:ty,)*) => {
        $(impl Method for $params {
            const NAME: &str = $name;
            type Reply = $reply;
        })*
    };
}
with_methods!(declare);

/// Declares types of params, in which an unknown field is an error.
macro_rules! params {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $item)*
    };
}
use params;

/// Declares types of results, in which an unknown field is ignored.
macro_rules! results {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $item)*
    };
}
use results;
