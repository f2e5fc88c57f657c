//! The methods of the daemon as a whole, and of a connection to it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use troupe_actors::KnownModel;
use troupe_actors::cleanup::CleanupReport;
use troupe_actors::mcp::ServerReport;

use super::{HandleRequest, Requester};
use crate::protocol::*;

/// The connection handles the first `hello` itself.
impl HandleRequest for Hello {
    async fn handle(self, _: &Requester) -> Result<DaemonInfo, Fault> {
        Err(FaultKind::InvalidRequest.with_message("a connection has one `hello`"))
    }
}

impl HandleRequest for DaemonStatus {
    async fn handle(self, requester: &Requester) -> Result<DaemonStatusReport, Fault> {
        Ok(requester.host.status())
    }
}

impl HandleRequest for DaemonStop {
    async fn handle(self, requester: &Requester) -> Result<StopSummary, Fault> {
        Ok(requester.host.stop(self.into()).await)
    }
}

impl HandleRequest for DaemonInspect {
    async fn handle(self, requester: &Requester) -> Result<DaemonTree, Fault> {
        let sessions = requester.host.sessions.all();
        let fleets = requester.host.fleets.running();
        let session_nodes = join_all(sessions.iter().map(|session| session.handle().inspect()));
        let fleet_nodes = join_all(fleets.iter().map(|fleet| fleet.inspect()));
        // Holding a closed session would make it look followed once it is reopened.
        drop(sessions);

        let (session_nodes, fleet_nodes) = tokio::join!(session_nodes, fleet_nodes);
        Ok(DaemonTree {
            sessions: session_nodes.into_iter().flatten().collect(),
            fleets: fleet_nodes,
        })
    }
}

impl HandleRequest for DaemonToken {
    async fn handle(self, requester: &Requester) -> Result<WebCredentials, Fault> {
        if requester.has_token {
            let message = "only a client on the Unix socket may make a token";
            return Err(FaultKind::Forbidden.with_message(message));
        }
        let Some(address) = requester.host.address else {
            return Err(FaultKind::Refused.with_message("this host has no WebSocket"));
        };

        let tokens = &requester.host.tokens;
        let context = requester.client.context().clone();
        let token = if self.ticket {
            tokens.issue_ticket(context)?
        } else {
            tokens.issue_token(context)?
        };
        Ok(WebCredentials { token, address: connectable_address(address).to_string() })
    }
}

/// The address at which a client on this machine reaches a listener that is bound to `address`.
fn connectable_address(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

impl HandleRequest for DaemonGc {
    async fn handle(self, requester: &Requester) -> Result<CleanupReport, Fault> {
        let project = requester.client.runtime_in(None).await?;
        let age = Duration::from_millis(self.older_than_ms);
        Ok(project.runtime().collect_garbage(age, self.dry_run).await?)
    }
}

impl HandleRequest for ModelsList {
    async fn handle(self, requester: &Requester) -> Result<Vec<KnownModel>, Fault> {
        let project = requester.client.runtime_in(self.cwd.as_deref()).await?;
        Ok(project.runtime().models())
    }
}

impl HandleRequest for McpCheck {
    async fn handle(self, requester: &Requester) -> Result<Vec<ServerReport>, Fault> {
        let project = requester.client.runtime_in(self.cwd.as_deref()).await?;
        Ok(project.runtime().check_mcp_servers(&project.key().folder).await?)
    }
}

impl HandleRequest for McpSend {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        requester.client.mcp_bridge().send(self.link, &self.message).await
    }
}

impl HandleRequest for TextMask {
    async fn handle(self, requester: &Requester) -> Result<String, Fault> {
        let project = requester.client.runtime_in(self.cwd.as_deref()).await?;
        Ok(project.runtime().mask_secrets(self.text))
    }
}
