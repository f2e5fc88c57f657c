//! How the commands that are suggested to the user refer to a fleet.

use crate::commands::flags::NatsFlags;

/// A fleet's name, and where the fleet is.
pub(super) struct FleetTarget {
    id: String,
    /// The flags for the fleet's NATS server, each after a space. Empty for a local fleet.
    server_flags: String,
}

impl FleetTarget {
    pub(super) fn local(id: &str) -> Self {
        Self { id: id.into(), server_flags: String::new() }
    }

    pub(super) fn remote(id: &str, nats: &NatsFlags) -> Self {
        Self { id: id.into(), server_flags: nats.to_command_line() }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn is_local(&self) -> bool {
        self.server_flags.is_empty()
    }

    /// The command line that applies `subcommand` to this fleet.
    pub(super) fn command(&self, subcommand: &str) -> String {
        format!("troupe fleet {subcommand} {}{}", self.id, self.server_flags)
    }

    /// The command line that starts a worker for this fleet's server.
    pub(super) fn worker_command(&self) -> String {
        format!("troupe fleet worker{}", self.server_flags)
    }
}
