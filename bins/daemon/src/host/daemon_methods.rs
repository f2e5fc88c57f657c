//! The methods of the daemon as a whole.

use std::sync::Arc;

use futures_util::future::join_all;
use troupe_actors::KnownModel;
use troupe_actors::mcp::ServerReport;

use super::Host;
use super::connection::Handle;
use super::patron::Patron;
use crate::lock;
use crate::protocol::{self, *};

impl Host {
    pub(super) fn standing(&self) -> Standing {
        let (residents, clients) = (self.residents(), lock(&self.patrons).len());
        Standing {
            protocol: protocol::VERSION,
            version: crate::VERSION.into(),
            pid: std::process::id(),
            started: self.started,
            address: self.address.get().map(ToString::to_string),
            clients,
            sessions: residents.len(),
            running: residents.iter().filter(|it| it.is_running()).count(),
            fleets: self.running_fleets().len(),
            waiting: self.backlog.waiting(),
        }
    }
}

impl Handle for Hello {
    async fn handle(self, _: &Arc<Patron>) -> Result<About, Fault> {
        Err(Cause::InvalidRequest.because("a connection has one `hello`"))
    }
}

impl Handle for DaemonStatus {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Standing, Fault> {
        Ok(patron.host.standing())
    }
}

impl Handle for DaemonStop {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Stopped, Fault> {
        Ok(patron.host.stop(!self.cancel).await)
    }
}

impl Handle for DaemonInspect {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Tree, Fault> {
        let sessions = join_all(patron.host.residents().iter().map(|it| it.session.inspect()));
        let fleets = patron.host.running_fleets().into_iter().map(|fleet| async move {
            let (agents, progress) = (fleet.handle.inspect().await, *lock(&fleet.progress));
            FleetBranch { fleet_id: fleet.handle.id().into(), progress, agents }
        });
        let (sessions, fleets) = tokio::join!(sessions, join_all(fleets));
        Ok(Tree { sessions: sessions.into_iter().flatten().collect(), fleets })
    }
}

impl Handle for DaemonToken {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Pass, Fault> {
        let (host, context) = (&patron.host, patron.context.clone());
        if patron.came_by_token {
            return Err(
                Cause::Forbidden.because("only a client on the Unix socket may make a token")
            );
        }
        let address =
            host.address.get().ok_or(Cause::Refused.because("this host has no WebSocket"))?;
        let token =
            if self.ticket { host.tokens.ticket(context) } else { host.tokens.token(context) };
        Ok(Pass { token: token?, address: crate::server::reachable(*address).to_string() })
    }
}

impl Handle for ModelsList {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<KnownModel>, Fault> {
        Ok(patron.stage(patron.path(self.cwd.as_deref()), Servers::new()).await?.runtime.models())
    }
}

impl Handle for McpCheck {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Vec<ServerReport>, Fault> {
        let stage = patron.stage(patron.path(self.cwd.as_deref()), Servers::new()).await?;
        Ok(stage.runtime.check_mcp_servers(&stage.recipe.folder).await?)
    }
}

impl Handle for TextMask {
    async fn handle(self, patron: &Arc<Patron>) -> Result<String, Fault> {
        let stage = patron.stage(patron.path(self.cwd.as_deref()), Servers::new()).await?;
        Ok(stage.runtime.masked(self.text))
    }
}
